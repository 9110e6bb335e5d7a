"""A request that is asked again skips its preparation, but no check and no look-up."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lipcore import InputError, predict, read_graph
from lipcore.graph.nodes import with_readings
from lipcore.inference.request import PredictionRequest
from lipcore.models.matching import match
from lipcore.models.storage import to_bytes
from service.http.keys import ApiKeys
from service.prediction import prepared
from tests.samples import model_of, random_case
from tests.servers import refused

DOCUMENT, MODEL = random_case(1)
TOLERANCE = {"absolute": 0.1}


def imported(client, model, document=DOCUMENT):
    dataset = client.post("/datasets", json=document).json()["id"]
    sent = client.post("/models", params={"dataset": dataset, "name": "m"}, content=to_bytes(model))
    return sent.raise_for_status().json()["id"]


def ask(client, x=DOCUMENT["x"], **fields):
    return client.post("/predict", json={"model": "m", "x": x, "tolerance": TOLERANCE, "tighten": False} | fields)


def test_each_client_gets_the_answer_to_its_own_readings_and_options(alone, monkeypatch):
    imported(client := alone(), MODEL)
    ask(client).raise_for_status()
    wider = ask(client, tolerance={"absolute": 1}).json()["upper"]
    assert (np.array(wider) > ask(client).json()["upper"]).any()
    monkeypatch.setattr("service.prediction.predict._prepare_and_run", None)
    xs = np.random.default_rng(0).normal(size=(12, *np.shape(DOCUMENT["x"]))).tolist()
    with ThreadPoolExecutor(6) as pool:
        for x, response in zip(xs, pool.map(lambda x: ask(client, x), xs), strict=True):
            expected = predict(MODEL, DOCUMENT | {"x": x}, tolerance=TOLERANCE, tighten=False)
            assert np.array(response.json()["upper"]) == pytest.approx(expected.upper, rel=1e-12)
    refused(ask(client, (1e39 * np.ones_like(xs[0])).tolist()), 422, "must be finite")


def test_kserve_shares_the_cache_and_tensors_that_differ_in_a_late_digit_are_kept_apart(alone, monkeypatch):
    model = model_of([({1: [[1.0], [1.0]]}, [0, 0])], classify=False)
    imported(client := alone(), model, {"x": [[0.0]], "edges": []})

    def applied_limits(limits):
        inputs = [
            {"name": "x", "datatype": "FP64", "shape": [1, 1], "data": [1.0]},
            {"name": "limits_max", "datatype": "FP64", "shape": [2], "data": limits},
        ]
        parameters = {"tolerance_absolute": 0.1, "tighten": False}
        body = {"inputs": inputs, "parameters": parameters, "outputs": [{"name": "limits_max"}]}
        return client.post("/v2/models/m/infer", json=body).raise_for_status().json()["outputs"][0]["data"]

    alike = [[5.0, 6.0], [5.0, 6.0 + 1e-12]]
    assert [applied_limits(limits) for limits in alike] == alike
    monkeypatch.setattr("service.prediction.predict._prepare_and_run", None)
    assert [applied_limits(limits) for limits in alike] == alike


def test_a_promotion_a_deletion_and_a_revoked_key_count_at_once(alone):
    client = alone()
    first = imported(client, MODEL)
    second = imported(client, random_case(5)[1])
    assert [ask(client).json()["model"] for _ in range(2)] == [first, first]
    client.post("/models/m:2/promote").raise_for_status()
    assert [ask(client).json()["model"] for _ in range(2)] == [second, second]
    client.delete(f"/models/{first}").raise_for_status()
    refused(ask(client, model=first), 404)
    keys = ApiKeys(client.app.state.context.folder)
    (key, secret) = keys.create("default", ["predict"])
    (_, stranger) = keys.create("other", ["predict"])
    client.headers["x-api-key"] = stranger
    refused(ask(client, model=second), 404)
    client.headers["x-api-key"] = secret
    assert ask(client).is_success
    keys.revoke(key["id"])
    refused(ask(client), 401)


LONG = "a" * 2**20


@pytest.mark.parametrize(
    ("stored", "sent", "kept"),
    [
        ({}, {}, 1),
        ({}, {"feature_names": [LONG, "b", "c"]}, 0),
        ({"node_ids": [LONG, *map(str, range(1, len(DOCUMENT["x"])))]}, {"nodes": []}, 0),
    ],
    ids=["small", "long names", "long ids"],
)
def test_nothing_large_is_kept(alone, stored, sent, kept):
    imported(client := alone(), random_case(0)[1], DOCUMENT | stored)
    ask(client, **sent).raise_for_status()
    assert len(client.app.state.context.loaded.prepared) == kept


def test_one_bad_input_does_not_fail_its_batch(monkeypatch):
    model = model_of([({1: [[1e30]]}, [0])] * 6, classify=False)
    graph = read_graph({"x": [[0.0]], "edges": []})
    kept = prepared.PreparedRequest(
        graph, PredictionRequest(match(model, graph), {"tolerance": TOLERANCE, "tighten": False})
    )
    sizes = []
    real = prepared.run_predictions
    monkeypatch.setattr(
        prepared, "run_predictions", lambda batch, device: sizes.append(len(batch)) or real(batch, device)
    )

    async def together():
        asked = (kept.request.with_input(match(model, *with_readings(graph, {"x": [[x]]}))) for x in (1, 1e38, 2))
        return await asyncio.gather(*map(kept.run, asked), return_exceptions=True)

    one, bad, two = asyncio.run(together())
    assert sizes == [3] and isinstance(bad, InputError) and two.predictions == pytest.approx(2 * one.predictions)
