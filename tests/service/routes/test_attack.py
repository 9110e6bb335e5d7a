import io

import numpy as np
import pytest

from tests.samples import npz, roads
from tests.servers import refused, submit, train, under_way

ROADS = roads()
pytestmark = pytest.mark.usefixtures("trained")


def start(http, **request):
    response = http.post("/attack", json={"model": "roads", "epsilons": [4, 0.5], "steps": 20} | request)
    assert (response.status_code, response.headers.get("location")) == (202, f"/jobs/{response.json().get('id')}")
    return response.json()["id"]


def finished(stack, **request):
    job = stack.finished(start(stack.http, **request))
    assert (job["kind"], job["status"]) == ("attack", "succeeded"), job["error"]
    return job


@pytest.mark.parametrize("norm", ["l2", "linf"])
def test_an_attack_replays_through_predict(stack, http, trained, norm):
    job = finished(stack, norm=norm)
    result = job["result"]
    test = http.get("/models/roads/split").json()["test"]
    assert (result["model"], result["nodes"], result["attacked_nodes"]) == (trained["model"], len(test), len(test))
    assert result["clean"] == {"accuracy": trained["metrics"]["test"]["accuracy"]}
    assert job["progress"]["step"] == job["progress"]["steps"]
    assert job["progress"]["device"] == job["result"]["device"]
    assert '"stage": "certificate"' in http.get(f"/jobs/{job['id']}/events").text
    arrays = np.load(io.BytesIO(http.get(f"/jobs/{job['id']}/perturbations").content))
    assert (arrays["delta"].shape, arrays["epsilons"].tolist()) == ((2, 120, 2), [4, 0.5])
    for row, delta in zip(result["curve"], arrays["delta"], strict=True):
        answer = http.post("/predict?model=roads", content=npz(x=ROADS["x"] + delta)).json()
        accuracy = (np.array(answer["predictions"]) == ROADS["y"])[test].mean()
        assert row["certified_accuracy"] <= row["attacked_accuracy"] == accuracy
    assert result["curve"][0]["attacked_accuracy"] < result["clean"]["accuracy"]
    refused(http.delete(f"/jobs/{job['id']}x"), 404)
    assert http.delete(f"/jobs/{job['id']}").status_code == 204
    assert not list(stack.data_dir.glob(f"attacks/{job['id']}*"))


def test_numbers_get_a_ceiling(stack):
    model = train(stack, graph=ROADS | {"y": [row[:1] for row in ROADS["x"]]}, lipschitz_bound=1, epochs=30)["model"]
    result = finished(stack, model=model, nodes="validation", attacked_nodes="all")["result"]
    row = result["curve"][0]
    assert result["clean"]["rmse"] < row["attacked_rmse"] <= row["certified_rmse"] and "attacked_accuracy" not in row


def test_smoothing_abstains_and_has_no_certificate(stack, http, dataset):
    result = train(stack, dataset=dataset, defence="smoothing", smoothing_noise=40, epochs=60)
    certificate = http.get(f"/certificate/{result['model']}").json()
    assert certificate["lipschitz_bound"] is result["lipschitz_bound"] is None
    assert "no certificate" in certificate["statement"]
    sweep = {"x": np.linspace([65, 8], [15, 53], 200).tolist(), "edges": []}
    answer = http.post("/predict", json={"model": result["model"], "graph": sweep}).json()
    assert [label is None for label in answer["predictions"]] == answer["abstained"]
    assert any(answer["abstained"]) and any(answer["probabilistic_radius"]) and not any(answer["radius"])
    row = finished(stack, model=result["model"], epsilons=[1], method="smooth")["result"]["curve"][0]
    assert row["certified_accuracy"] is None and row["probabilistic_accuracy"] > 0.5


def test_a_running_attack_keeps_its_model_and_can_be_cancelled(stack, http, dataset):
    training = submit(stack, dataset=dataset, lipschitz_bound=1, epochs=7)
    model = stack.finished(training)["result"]["model"]
    job = start(http, model=model, steps=100_000)
    under_way(stack, job)
    refused(http.delete(f"/models/{model}"), 409, job)
    refused(http.get(f"/jobs/{job}/perturbations"), 409, "running")
    refused(http.get(f"/jobs/{training}/perturbations"), 404, "trains a model")
    assert http.post(f"/jobs/{job}/cancel").json()["status"] == "cancelled"
    assert http.delete(f"/models/{model}").status_code == 204


@pytest.mark.parametrize(
    ("request_body", "status", "words"),
    [
        ({"epsilons": [1]}, 422, "names no model"),
        ({"model": "roads"}, 422, "epsilons is missing"),
        ({"model": "roads", "epsilon": [1]}, 422, "Did you mean 'epsilons'"),
        ({"model": "absent", "epsilons": [1]}, 404, "no model"),
        ({"model": "roads", "epsilons": [1], "dataset": "d-0"}, 404, "no data set"),
        ({"model": "roads", "epsilons": [1], "target_class": "slow"}, 422, "('free', 'jam')"),
        ({"model": "roads", "epsilons": [1], "loss": "dlr"}, 422, "two classes"),
        ({"model": "roads", "epsilons": [1], "attacked_nodes": ["s999"]}, 422, "attacked_nodes[0]"),
    ],
)
def test_a_bad_attack_is_refused_before_it_is_queued(http, request_body, status, words):
    refused(http.post("/attack", json=request_body), status, words)
