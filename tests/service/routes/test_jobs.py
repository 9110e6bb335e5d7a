import json

import pytest

from benchmarks.stack import wait_for
from tests.samples import npz, roads
from tests.servers import FOREVER, first_epoch, is_gone, refused, submit, train, under_way


def events(lines):
    event = {}
    for line in lines:
        name, _, value = line.partition(": ")
        if name:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}


def test_a_job_from_start_to_end(stack, http):
    response = http.post("/train", json={"graph": roads(), "lipschitz_bound": 2, "epochs": 400, "patience": 400})
    assert (response.status_code, response.headers["location"]) == (202, f"/jobs/{response.json()['id']}")
    path = response.headers["location"] + "/events"
    with http.stream("GET", path) as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        seen = list(events(stream.iter_lines()))
    job = stack.job(response.json()["id"])
    assert [one["data"]["status"] for one in seen if one["event"] == "status"] == ["queued", "running", "succeeded"]
    assert seen[-1]["data"] == job
    epochs = [one["data"]["progress"]["epoch"] for one in seen if one["event"] == "progress"]
    assert epochs == sorted(epochs) and (epochs[0], epochs[-1]) == (0, 400)
    result = job["result"]
    assert (job["attempts"], job["error"], result["epochs"]) == (1, None, 400)
    assert result["lipschitz_bound"] <= 2 and result["metrics"]["test"]["accuracy"] > 0.8

    assert list(events(http.get(path, headers={"last-event-id": seen[-3]["id"]}).iter_lines())) == seen[-2:]
    assert http.get(path, headers={"last-event-id": seen[-1]["id"]}).status_code == 204
    refused(http.get(path, headers={"last-event-id": "x"}), 422, "last-event-id")
    refused(http.post(f"/jobs/{job['id']}/cancel"), 409, "already succeeded")
    assert http.get("/jobs").json()["items"][0] == job
    assert http.delete(f"/jobs/{job['id']}").status_code == 204
    refused(http.get(path), 404, "no job")
    assert http.get(f"/models/{result['model']}").is_success


def test_no_options_at_all(stack, dataset):
    result = train(stack, dataset=dataset)
    assert result["lipschitz_bound"] <= result["options"]["lipschitz_bound"]
    assert sum(row["chosen"] for row in result["sweep"]) == 1


def test_a_cancel_stops_the_process_and_leaves_no_model(stack, http, trained):
    dataset = http.post("/datasets", json=roads() | {"directed": True}).json()["id"]
    running, waiting = (submit(stack, dataset=dataset, name="never", **FOREVER) for _ in range(2))
    under_way(stack, running)
    (process,) = stack.job_processes()
    assert http.post("/predict", json={"model": "roads"}).is_success
    refused(http.delete(f"/jobs/{running}"), 409, "Cancel it")
    refused(http.delete(f"/datasets/{dataset}"), 409, running)
    for job in (waiting, running, running):
        assert http.post(f"/jobs/{job}/cancel").json()["status"] == "cancelled"
    wait_for(lambda: is_gone(process))
    train(stack, dataset=trained["dataset"], lipschitz_bound=1, epochs=1)
    assert stack.job(waiting)["attempts"] == 0
    refused(http.get("/models/never"), 404)
    assert http.delete(f"/datasets/{dataset}").status_code == 204


@pytest.mark.parametrize("victim", range(4), ids=["job", "fork server", "supervisor", "worker"])
def test_a_killed_job_goes_on_from_its_checkpoint(stack, http, dataset, victim):
    job = submit(stack, dataset=dataset, **FOREVER)
    wait_for((stack.data_dir / "checkpoints" / f"{job}.state").exists)
    (runner,) = stack.job_processes()
    [runner, *runner.parents()][victim].kill()
    under_way(stack, job, attempt=2)
    assert is_gone(runner) and first_epoch(stack, job, 2) > 0
    assert http.post(f"/jobs/{job}/cancel").is_success
    assert not [*stack.data_dir.glob(f"tickets/{job}*")]


def test_three_crashes_fail_a_job_and_the_next_one_runs(stack, dataset):
    doomed = submit(stack, dataset=dataset, **FOREVER)
    following = submit(stack, dataset=dataset, epochs=1)
    for attempt in (1, 2, 3):
        wait_for(lambda attempt=attempt: stack.job(doomed)["attempts"] == attempt)
        wait_for(stack.job_processes)[0].kill()
    assert "3 times. Last, its process was killed" in stack.finished(doomed)["error"]
    assert stack.finished(following)["status"] == "succeeded"


def test_a_failure_in_training_is_stated(stack):
    graph = roads() | {"y": roads()["x"]}
    job = stack.finished(submit(stack, graph=graph, lipschitz_bound=None, learning_rate=10, hidden=[64] * 30))
    assert (job["status"], job["attempts"], job["result"]) == ("failed", 1, None)
    assert "Lower learning_rate" in job["error"]


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"lipshitz_bound": 1}, 422, "Did you mean 'lipschitz_bound'"),
        ({"lipschitz_bound": -1}, 422, "lipschitz_bound is -1"),
        ({"activation": "maxmin", "lipschitz_bound": 1}, 422, "orthogonal"),
        ({"input_scale": [1]}, 422, "2 features"),
        ({"name": "a/b"}, 422, "name is 'a/b'"),
        ({"name": "m-" + "0" * 32}, 422, "model's id"),
        ({"promote": True}, 422, "Add a name"),
        ({"promote": "yes", "name": "a"}, 422, "true or false"),
        ({"x": [[1]]}, 422, "inside graph"),
        ({"graph": {"x": [[1]]}}, 422, "both graph and dataset"),
        ({"dataset": None}, 422, "nothing to train on"),
        ({"dataset": "d-1"}, 404, "no data set"),
        ({"dataset": None, "graph": "/etc/hostname"}, 422, "an object"),
        ({"dataset": None, "graph": {"x": [[1], [2]], "y": [3, 3]}}, 422, "single class"),
    ],
)
def test_a_bad_request_queues_and_stores_nothing(http, dataset, change, status, words):
    def stored():
        return [[item["id"] for item in http.get(path).json()["items"]] for path in ("/jobs", "/datasets")]

    before = stored()
    refused(http.post("/train", json={"dataset": dataset} | change), status, words)
    assert stored() == before


def test_options_in_the_query_or_an_npz_are_refused(http, dataset):
    refused(http.post("/train?lipschitz_bound=3", json={"dataset": dataset}), 422, "in the body")
    refused(http.post("/train", content=npz(x=[[1]])), 415, "POST /datasets")


def test_jobs_come_in_pages(stack, http, dataset):
    ids = [submit(stack, dataset=dataset, **FOREVER) for _ in range(3)][::-1]
    for job in ids:
        http.post(f"/jobs/{job}/cancel")
    first = http.get("/jobs?limit=2").json()
    assert [job["id"] for job in first["items"] + http.get(first["next"]).json()["items"]][:3] == ids
