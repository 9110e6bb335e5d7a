"""Dead, absent and broken sensors, and known features, through every way in to the service."""

import io
import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

from lipclient import Client
from lipclient.checker import check
from tests.samples import corridor, npz, ring
from tests.servers import refused, train

DATA = corridor(snapshots=300)
RAIN = np.random.default_rng(0).random(DATA["x"].shape)
X = DATA["x"][-4:]
TIMES = DATA["timestamps"][-4:]
IDS = DATA["node_ids"]
SMALL = {"window": 4, "horizon": 2, "lipschitz_bound": 3, "epochs": 2}


@pytest.fixture(scope="module", autouse=True)
def models(stack):
    train(stack, name="corridor", graph=DATA | {"x": DATA["x"].tolist()}, faults=1, **SMALL)
    rainy = DATA | {"x": np.concatenate([DATA["x"], RAIN], axis=-1).tolist(), "feature_names": ["speed", "rain"]}
    train(stack, name="rainy", graph=rainy, target="speed", known_features=["rain"], **SMALL)


@pytest.fixture(scope="module")
def client(http):
    with Client(str(http.base_url)) as client:
        yield client


def ask(http, model="corridor", **request):
    response = http.post("/predict", json={"model": model, **request})
    assert response.status_code == 200, response.text
    return response.json()


def test_a_table_with_a_skipped_poll_an_absent_sensor_and_a_new_one(http, client):
    x = X.astype(object)
    x[1] = x[:, 2] = None
    expected = ask(http, x=x.tolist(), timestamps=TIMES, tolerance={"absolute": 1})
    table = pd.DataFrame(X[..., 0], pd.Index(TIMES, name="time"), IDS).drop(index=TIMES[1], columns="n2")
    answer = client.predict("corridor", table.assign(new=50).iloc[:, ::-1].to_csv().encode(), tolerance={"absolute": 1})
    assert answer.node_ids == IDS and answer.filled.tolist() == expected["filled"] == [name == "n2" for name in IDS]
    np.testing.assert_allclose(answer.lower, expected["lower"])
    for words in ("lacks 1 sensor(s)", "does not know 1 sensor(s)", "lacks 1 poll(s)", "11 missing reading(s)"):
        assert any(words in warning for warning in answer.warnings), words
    assert answer.to_frame().groupby("node")["sensor"].first()["n2"] == "filled"


def test_a_prepared_request_is_not_reused_for_a_skipped_poll_or_other_sensors(http):
    whole = {"x": X.tolist(), "timestamps": TIMES, "node_ids": IDS, "tolerance": {"absolute": 1}}
    assert ask(http, **whole) == ask(http, **whole)
    assert "lacks 1 poll(s)" in str(
        ask(http, **whole | {"timestamps": [DATA["timestamps"][-6], *TIMES[:1], *TIMES[2:]]})
    )
    assert ask(http, **whole | {"node_ids": [*IDS[:-1], "other"]})["filled"][-1]
    assert not ask(http, **whole)["warnings"]


def test_kserve_names_the_suspect(http):
    x = X.copy()
    x[-1, 5] += 40 * np.sign(35 - x[-1, 5])
    inputs = [
        {"name": "x", "shape": list(x.shape), "datatype": "FP64", "data": x.ravel().tolist()},
        {"name": "timestamps", "shape": [4], "datatype": "BYTES", "data": TIMES},
        {"name": "tolerance_reliable", "shape": [1], "datatype": "BYTES", "data": ["n1"]},
    ]
    parameters = {"tolerance_faulty": 1, "tolerance_faulty_range": "[0, 80]"}
    answer = http.post("/v2/models/corridor/infer", json={"inputs": inputs, "parameters": parameters}).json()
    outputs = {output["name"]: output["data"] for output in answer["outputs"]}
    tolerance = {"faulty": 1, "faulty_range": [0, 80], "reliable": ["n1"]}
    expected = ask(http, x=x.tolist(), timestamps=TIMES, tolerance=tolerance)
    assert outputs["suspects"] == expected["suspects"] == ["n5"] and outputs["filled"] == [False] * 8
    assert outputs["upper"] == np.ravel(expected["upper"]).tolist()


def test_the_future_comes_as_json_in_an_npz_or_as_the_last_rows_of_a_table(http, client):
    both = np.concatenate([DATA["x"], RAIN], axis=-1)[-6:]
    times = DATA["timestamps"][-6:]
    window = {"x": both[:4], "timestamps": times[:4]}
    expected = ask(http, "rainy", **window | {"x": both[:4].tolist()}, future=RAIN[-2:].tolist())["predictions"]
    post = partial(http.post, "/predict?model=rainy", headers={"Content-Type": "application/x-npz"})
    assert post(content=npz(**window, future=RAIN[-2:])).json()["predictions"] == expected
    assert client.predict("rainy", window, future=RAIN[-2:]).predictions.tolist() == expected
    assert ask(http, "rainy")["predictions"] == expected
    rows = pd.MultiIndex.from_product([times, IDS], names=["time", "sensor"])
    table = pd.DataFrame(both.reshape(-1, 2), rows, ["speed", "rain"])
    table.loc[times[4:], "speed"] = np.nan
    np.testing.assert_allclose(client.predict("rainy", table.to_csv().encode()).predictions, expected)
    refused(post(content=npz(**window)), 422, "Send future as [2, 8, 1]")
    request = {"model": "corridor", "future": RAIN[-2:].tolist()}
    refused(http.post("/predict", json=request), 422, "no known_features")


def test_the_attack_and_the_certificate_of_a_model_with_faults(http, client):
    job = client.wait(client.start_attack("corridor", faulty=1, faulty_range=[0, 80], snapshots=[280]), progress=False)
    (row,) = job.result.curve
    assert 0 < row["attacked_half_width"] <= row["certified_half_width"]
    delta = np.load(io.BytesIO(http.get(f"/jobs/{job.id}/perturbations").content))["delta"]
    assert delta.shape == (1, 1, 4, 8, 1) and np.count_nonzero(delta.any(axis=2)) == 1
    proven = check(client.signed_certificate("corridor"), client.weights("corridor"))
    assert "2 estimates" in proven and "filled in counts as an input" in proven
    assert json.loads(http.get("/certificate/corridor").text)["faults"] == 1


@pytest.mark.parametrize("ids", [IDS[:-1], [*IDS, "new"]])
def test_a_request_can_be_repeated_on_a_data_set_with_other_sensors(http, ids):
    x = np.resize(X, (4, len(ids), 1)).tolist()
    graph = {"x": x, "timestamps": TIMES, **ring(len(ids)), "node_ids": ids}
    request = {"dataset": http.post("/datasets", json=graph).json()["id"], "x": x, "timestamps": TIMES}
    assert ask(http, **request) == ask(http, **request)


@pytest.mark.parametrize("ids", [IDS[::-1], ["new", *IDS[:0:-1]]])
def test_the_future_follows_the_order_of_a_long_table(http, client, ids):
    x = np.concatenate([X, RAIN[-4:]], axis=-1)
    table = pd.DataFrame(x.reshape(-1, 2), pd.MultiIndex.from_product([TIMES, ids], names=["time", "sensor"]))
    answer = client.predict("rainy", table.to_csv(header=["speed", "rain"]).encode(), future=RAIN[:2])
    expected = ask(http, "rainy", x=x.tolist(), timestamps=TIMES, node_ids=ids, future=RAIN[:2].tolist())
    by_id = dict(zip(expected["node_ids"], expected["predictions"], strict=True))
    np.testing.assert_allclose(answer.predictions, [by_id[node] for node in answer.node_ids])
    assert any(warning.startswith("future has a list by position") for warning in answer.warnings)
