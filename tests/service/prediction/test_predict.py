import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fastapi.testclient import TestClient

from lipcore.inference.predict import run_prediction
from service.app import create_app
from tests.oracle import Dense
from tests.samples import npz, roads, star
from tests.servers import refused, train
from worker.config.settings import Settings

ROADS = roads()
pytestmark = pytest.mark.usefixtures("trained")


@pytest.fixture
def ask(http):
    return lambda **request: http.post("/predict", json={"model": "roads"} | request).raise_for_status().json()


def test_every_form_of_input_gives_one_answer(http, ask, dataset, trained):
    answer = ask()
    assert ask(dataset=dataset) == ask(graph=ROADS) == ask(x=ROADS["x"]) == answer
    for content in (npz(**ROADS), npz(x=ROADS["x"]), b""):
        assert http.post("/predict?model=roads", content=content).json() == answer
    expected = {"model": trained["model"], "node_ids": ROADS["node_ids"], "classes": ["free", "jam"]}
    assert answer.items() >= expected.items()
    assert answer["lipschitz_bound"] <= 5 and min(answer["radius"]) > 0
    dense = Dense.of(http.get("/models/roads/weights").content, ROADS)
    np.testing.assert_allclose(answer["scores"], dense(ROADS["x"]), atol=1e-10)


def test_a_radius_holds_against_an_attack(http, ask):
    graph = {"x": ROADS["x"][:8], "edges": [[node, node + 1] for node in range(7)]}
    dense = Dense.of(http.get("/models/roads/weights").content, graph)
    radius = np.array(ask(graph=graph)["radius"])
    assert (dense.attack(graph["x"], radius) > 0).all()
    assert (dense.attack(graph["x"], 3 * radius) < 0).any()


def test_rows_in_another_order_are_matched_by_id(ask):
    order = np.random.default_rng(0).permutation(120)
    sent = {"x": [ROADS["x"][row] for row in order], "node_ids": [ROADS["node_ids"][row] for row in order]}
    whole = ask()
    answer = ask(**sent)
    assert answer["node_ids"] == sent["node_ids"]
    assert answer["scores"] == [whole["scores"][row] for row in order]
    part = ask(**sent, nodes=[3, "s5"])
    assert (part["node_ids"], part["scores"]) == (
        [sent["node_ids"][3], "s5"],
        [answer["scores"][3], whole["scores"][5]],
    )


@pytest.mark.parametrize("query", ["nodes=0,s17", "nodes=0&nodes=17", 'nodes=[0, "s17"]'])
def test_arrays_in_and_out(http, ask, query):
    headers = {"content-type": "application/x-npz", "accept": "application/x-npz"}
    response = http.post(f"/predict?model=roads&{query}", content=npz(x=ROADS["x"]), headers=headers)
    arrays = np.load(io.BytesIO(response.content))
    expected = {name: value for name, value in ask(nodes=[0, 17]).items() if value is not None}
    assert {name: array.tolist() for name, array in arrays.items()} == expected


def test_snapshots_and_lone_nodes(ask):
    assert ask(x=[ROADS["x"]] * 2, nodes=[4])["radius"] == [ask(nodes=[4])["radius"]] * 2
    assert ask(graph={"x": [[20, 50]], "edges": []})["predictions"] == ["jam"]


def test_a_position_that_looks_like_an_id_gets_a_warning(ask):
    graph = {"x": [[60, 5], [20, 50]], "node_ids": ["1", "2"], "edges": []}
    assert "positions" in ask(graph=graph, nodes=[1])["warnings"][0]
    assert ask(graph=graph, nodes=["1"])["warnings"] == []


def test_regression_answers_with_the_bound_of_the_graph_asked_about(stack, http, ask):
    x = np.random.default_rng(0).normal(size=(30, 1))
    path = {"x": x.tolist(), "edges": [[n, n + 1] for n in range(29)], "y": (np.roll(x, 1) + np.roll(x, -1)).tolist()}
    options = {"architecture": "sage", "aggregation": "mean", "hidden": [], "lipschitz_bound": 2}
    model = train(stack, graph=path | {"target_names": ["load"]}, **options)["model"]
    assert 1 <= http.get(f"/certificate/{model}").json()["graphs"] < 1.2
    here = ask(model=model)
    there = ask(model=model, graph=star(100, features=1))
    assert here["lipschitz_bound"] <= 2 and there["lipschitz_bound"] > 10
    assert (np.shape(here["predictions"]), here["radius"], here["target_names"]) == ((30, 1), None, ["load"])


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"model": None}, 422, "names no model"),
        ({"model": 3}, 422, "model is 3"),
        ({"model": "absent"}, 404, "no model 'absent'"),
        ({"nodez": [0]}, 422, "Did you mean 'nodes'"),
        ({"nodes": [120]}, 422, "from 0 to 119"),
        ({"nodes": "s1"}, 422, "a list"),
        ({"x": [[1, 2, 3]] * 120}, 422, "3 features, but the model expects 2"),
        ({"x": ROADS["x"][1:], "node_ids": ROADS["node_ids"][1:]}, 422, "lacks ['s0']"),
        ({"x": ROADS["x"], "node_ids": ["z", *ROADS["node_ids"][1:]]}, 422, "the id 'z'"),
        ({"x": [[None, 2], *ROADS["x"][1:]]}, 422, "node 0 ('s0'), feature 0"),
        ({"node_ids": ["s1"]}, 422, "use nodes"),
        ({"x": ROADS["x"], "edges": []}, 422, "inside graph"),
        ({"x": ROADS["x"], "graph": ROADS}, 422, "both graph and x"),
    ],
)
def test_a_bad_request_is_explained(http, change, status, words):
    refused(http.post("/predict", json={"model": "roads"} | change), status, words)


def test_a_slow_prediction_holds_up_nothing_and_needs_no_redis(stack, monkeypatch, tmp_path):
    begun = threading.Event()
    go_on = threading.Event()

    def held(*arguments, **options):
        begun.set()
        assert go_on.wait(60)
        return run_prediction(*arguments, **options)

    monkeypatch.setattr("service.prediction.predict.run_prediction", held)
    settings = Settings(data_dir=stack.data_dir, redis_url=f"unix://{tmp_path}/absent.sock")
    with TestClient(create_app(settings)) as client, ThreadPoolExecutor() as pool:
        slow = pool.submit(client.post, "/predict", json={"model": "roads"})
        assert begun.wait(60)
        assert client.get("/healthz").is_success and client.get("/certificate/roads").is_success
        for response in (client.get("/readyz"), client.post("/train", json={"graph": ROADS})):
            refused(response, 503, "Redis")
            assert response.headers["retry-after"]
        assert not slow.done()
        go_on.set()
        assert slow.result().is_success
