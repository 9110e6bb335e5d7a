import io
import json

import jsonschema
import numpy as np
import pytest

from tests.samples import flows, npz, waves
from tests.servers import refused, train

WAVES = waves(minutes=30)
WINDOW = {"x": WAVES["x"][-3:].tolist(), "timestamps": WAVES["timestamps"][-3:]}
ASKED = {"tolerance": {"absolute": 1, "faulty": 1, "faulty_range": [0, 90]}, "limits": {"min": 35}, "explain": True}


@pytest.fixture(scope="module", autouse=True)
def result(stack):
    graph = WAVES | {"x": WAVES["x"].tolist()}
    return train(stack, name="waves", graph=graph, window=3, horizon=2, lipschitz_bound=2, epochs=10)


def ask(http, **request):
    response = http.post("/predict", json={"model": "waves", **request})
    assert response.status_code == 200, response.text
    return response.json()


def test_the_result_has_the_simple_alternatives(http, result):
    assert result["options"]["task"] == "forecast" and list(result["baselines"]) == [
        "persistence",
        "node_mean",
        "ridge",
    ]
    assert [one["name"] for one in result["baselines"]["ridge"]["test"]["per_output"]] == ["step 1", "step 2"]
    assert http.get("/models/waves").json()["baselines"] == result["baselines"]
    assert http.get("/models/waves/split").json()["test"] == list(range(239, 298))
    certificate = http.get("/certificate/waves").json()
    assert certificate["nodes"] == 6 and certificate["input_scale"] == [1] and certificate["lipschitz_bound"] <= 2


def test_no_input_means_the_latest_window(http):
    answer = ask(http, **ASKED)
    assert answer == ask(http, **WINDOW, **ASKED) and np.shape(answer["verdict"]) == (6, 2)
    assert answer["timestamps"] == ["2024-03-07T06:00:00", "2024-03-07T06:30:00"]
    assert answer["statistical"]["coverage"] == 0.9 and np.shape(answer["explain"]["node_ids"]) == (6, 2, 5)
    components = http.get("/openapi.json").json()["components"]
    jsonschema.validate(answer, {"$ref": "#/components/schemas/Prediction", "components": components})


def test_rows_and_their_limits_keep_the_order_in_which_they_were_sent(http):
    order = [4, 2, 0, 5, 1, 3]
    asked = {"tolerance": {"absolute": 1}}
    sent = WINDOW | {"x": WAVES["x"][-3:, order].tolist(), "node_ids": [f"n{node}" for node in order]}
    answer = ask(http, **sent, **asked, limits={"max": [[0, 0], *[[999, 999]] * 5]}, nodes=[1, "n4"])
    assert answer["node_ids"] == ["n2", "n4"] and answer["verdict"] == [["within"] * 2, ["outside"] * 2]
    assert answer["lower"] == ask(http, **asked, nodes=[2, 4])["lower"]


def test_a_null_reading_is_a_faulty_sensor(http):
    x = WAVES["x"][-3:].tolist()
    x[2][1][0] = None
    assert ask(http, **WINDOW | {"x": x})["filled"] == [node == 1 for node in range(6)]
    answer = ask(http, **WINDOW | {"x": x}, tolerance={"faulty_range": [0, 90]})
    for reading in (0, 45, 90):
        x[2][1][0] = reading
        values = np.array(ask(http, **WINDOW | {"x": x})["predictions"])
        assert (answer["lower"] <= values).all() and (values <= answer["upper"]).all()


def test_an_npz_takes_its_question_in_the_query_string(http):
    query = {"model": "waves", **{name: json.dumps(value) for name, value in ASKED.items()}}
    response = http.post("/predict", params=query, content=npz(**WINDOW), headers={"accept": "application/x-npz"})
    arrays = np.load(io.BytesIO(response.content))
    answer = ask(http, **ASKED)
    assert arrays["verdict"].tolist() == answer["verdict"]
    assert arrays["statistical_lower"].tolist() == answer["statistical"]["lower"]
    refused(http.post("/predict?model=waves&tolerance=two", content=npz(**WINDOW)), 422, "tolerance is 'two'")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"timestamps": None}, "Send timestamps"),
        ({name: WINDOW[name][1:] for name in WINDOW}, "[3, 6, 1]"),
        ({"x": WAVES["x"][:4].tolist(), "timestamps": WAVES["timestamps"][:4]}, "Send the latest 3"),
        ({"snapshot": "yesterday"}, "one of the timestamps"),
        ({"tolerance": {"absolute": -1}}, "absolute is -1"),
    ],
)
def test_a_bad_request_is_explained(http, change, words):
    refused(http.post("/predict", json={"model": "waves", **WINDOW, **change}), 422, words)


def test_an_attack_on_a_forecast(stack, http):
    job = http.post("/attack", json={"model": "waves", "epsilons": [2], "steps": 5}).json()["id"]
    result = stack.finished(job)["result"]
    assert result["clean"]["rmse"] < result["curve"][0]["attacked_rmse"] <= result["curve"][0]["certified_rmse"]
    arrays = np.load(io.BytesIO(http.get(f"/jobs/{job}/perturbations").content))
    assert arrays["delta"].shape == (1, result["snapshots"], 3, 6, 1) and len(arrays["snapshots"]) == 59


def test_numbers_over_snapshots(stack, http):
    graph = flows()
    dataset = http.post("/datasets", content=npz(**graph)).json()["id"]
    train(stack, name="flows", dataset=dataset, lipschitz_bound=1000, epochs=1)
    latest = ask(http, model="flows")
    every = ask(http, model="flows", dataset=dataset)
    np.testing.assert_allclose(latest["predictions"], every["predictions"][-1])
    np.testing.assert_allclose(every["predictions"], graph["y"], atol=2)
    assert http.get("/certificate/flows").json()["linear_path_bound"] > 0
