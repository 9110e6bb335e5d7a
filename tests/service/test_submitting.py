import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from fastapi import HTTPException, Request

from benchmarks.stack import wait_for
from service.caching import loaded_once
from service.http import bodies
from tests.samples import roads
from tests.servers import refused, work_on

TRAIN = {"name": "roads", "graph": roads(), "lipschitz_bound": 1, "epochs": 2}
ONCE = {"Idempotency-Key": "night-run"}


def test_one_key_makes_one_job_across_api_processes(alone):
    clients = [alone(), alone()]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda client: client.post("/train", json=TRAIN, headers=ONCE), clients * 4))
    assert len({(one.status_code, one.headers["location"]) for one in answers}) == 1
    assert sum("idempotent-replayed" in one.headers for one in answers) == 7
    client = clients[0]
    job = work_on(client, answers[0])
    again = client.post("/train", content=json.dumps(dict(reversed(TRAIN.items())), indent=1), headers=ONCE)
    assert (again.status_code, again.json()["id"], again.json()["status"]) == (202, job, "succeeded")
    attack = {"model": "roads", "epsilons": [1]}
    refused(client.post("/train", json=TRAIN | {"epochs": 3}, headers=ONCE), 422, "night-run", job, "new key")
    refused(client.post("/attack", json=attack, headers=ONCE), 422, job)
    assert [one["id"] for one in client.get("/jobs").json()["items"]] == [job]
    client.delete(f"/jobs/{job}")
    refused(client.post("/attack", json=attack | {"seed": 2**70, "x": 1}, headers=ONCE), 422)
    assert len({client.post("/attack", json=attack, headers=ONCE).json()["id"] for _ in range(2)} - {job}) == 1
    refused(client.post("/attack", json=attack, headers={"Idempotency-Key": "k" * 256}), 422, "Idempotency-Key", "255")


def test_a_full_queue_refuses_new_jobs_and_stores_nothing_of_them(alone):
    client = alone(max_queued_jobs=2)
    first, _ = (client.post("/train", json=TRAIN, headers=headers) for headers in (ONCE, {}))
    other = TRAIN | {"graph": roads() | {"directed": True}}
    refusal = client.post("/train", json=other)
    refused(refusal, 429, "limit is 2", "LIPSERVE_MAX_QUEUED_JOBS")
    assert int(refusal.headers["retry-after"]) > 0 and len(client.get("/datasets").json()["items"]) == 1
    assert client.post("/train", json=TRAIN, headers=ONCE).json() == first.json()
    work_on(client, first)
    assert client.post("/train", json=other).status_code == 202


@pytest.mark.parametrize("redis", ["gone", "silent"])
def test_without_redis_it_predicts_and_refuses_jobs(alone, redis):
    client = alone()
    work_on(client, client.post("/train", json=TRAIN))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://127.0.0.1:{silent.getsockname()[1]}"
        if redis == "gone":
            silent.close()
        cut_off = alone(redis_url=url)
        for request in (lambda c: c.post("/predict", json={"model": "roads"}), lambda c: c.get("/certificate/roads")):
            assert request(cut_off).raise_for_status().json() == request(client).json()
        refusal = cut_off.post("/train", json=TRAIN)
        refused(refusal, 503, "Redis")
        assert int(refusal.headers["retry-after"]) > 0 and "lipserve_redis_up 0.0" in cut_off.get("/metrics").text
    assert len(client.get("/jobs").json()["items"]) == 1


def test_a_retry_finds_its_job_whichever_of_redis_and_the_ticket_was_lost(alone, monkeypatch):
    monkeypatch.setattr("worker.jobs.maintenance.Maintenance.steps", lambda _: [])
    client = alone()
    context = client.app.state.context
    job = client.post("/train", json=TRAIN, headers=ONCE).json()
    for lose in ((context.folder.root / f"tickets/{job['id']}.json").unlink, context.jobs.redis.flushall):
        lose()
        assert client.post("/train", json=TRAIN, headers=ONCE).json() == job
    context.jobs.redis.flushall()
    assert client.get(f"/jobs/{job['id']}").json() == job
    context.jobs.redis.flushall()
    assert client.post(f"/jobs/{job['id']}/cancel").json()["status"] == "cancelled"


def test_predictions_do_not_wait_for_requests_that_wait_for_the_folder(alone):
    client = alone()
    work_on(client, client.post("/train", json=TRAIN))
    context = client.app.state.context
    with ThreadPoolExecutor(11) as pool, context.folder.locked():
        waiting = [pool.submit(client.post, "/train", json=TRAIN) for _ in range(10)]
        wait_for(lambda: context._storing.statistics().tasks_waiting)
        assert pool.submit(client.post, "/predict", json={"model": "roads"}).result(60).is_success
    assert {one.result().status_code for one in waiting} == {202}


@pytest.mark.parametrize("pause", [0.01, 1e6], ids=["trickles", "stalls"])
def test_a_body_that_does_not_arrive_is_given_up(monkeypatch, pause):
    async def receive():
        await anyio.sleep(pause)
        return {"type": "http.request", "body": b" ", "more_body": True}

    async def read():
        return [chunk async for chunk in bodies._chunks(Request({"type": "http"}, receive))]

    monkeypatch.setattr(bodies, "_STALL_SECONDS", 0.1)
    with pytest.raises(HTTPException, match="408"):
        anyio.run(read)


def test_requests_that_come_together_share_one_load():
    loads = []
    get = loaded_once(2, lambda key: time.sleep(0.05) or loads.append(key))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(get, "abababab"))
    assert sorted(loads) == ["a", "b"]
