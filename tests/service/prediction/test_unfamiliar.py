"""Input that is unlike the training data is reported by every way in."""

import io
import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.samples import ROOT
from tests.servers import command, train

IDS = [f"s{number}" for number in range(8)]
SPEEDS = 55 + 3 * np.sin(np.arange(200) / 8)[:, None, None] + np.random.default_rng(0).normal(size=(200, 8, 1))
USUAL = SPEEDS[100]
IN_KMH = USUAL * 1.609344
ASKED = {"tolerance": {"absolute": 0.1}, "limits": {"min": 0}}


@pytest.fixture(scope="module")
def model(stack):
    edges = [list(pair) for pair in itertools.pairwise(IDS)]
    graph = {"x": SPEEDS.tolist(), "y": SPEEDS.tolist(), "edges": edges, "node_ids": IDS, "feature_names": ["speed"]}
    return train(stack, graph=graph, lipschitz_bound=2, epochs=3, linear_path=True)["model"]


def counted(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = {sample.name: sample.value for family in families for sample in family.samples}
    return samples["lipserve_unfamiliar_predictions_total"]


def test_the_verdict_stays_but_the_band_is_void_and_the_cause_is_named(http, model):
    before = counted(http)
    # The second round is answered from the cache of prepared requests.
    for _ in range(2):
        usual = http.post("/predict", json={"model": model, "x": USUAL.tolist(), **ASKED}).json()
        assert (usual["unfamiliar"], usual["unfamiliar_nodes"], usual["warnings"]) == (False, [], [])
        assert usual["statistical"]["verdict"] == usual["verdict"] == [["within"]] * 8
        odd = http.post("/predict", json={"model": model, "x": IN_KMH.tolist(), **ASKED}).json()
        assert odd["unfamiliar"] is True and set(odd["unfamiliar_nodes"]) == set(IDS)
        assert (odd["verdict"], odd["statistical"]["verdict"]) == ([["within"]] * 8, [["undecided"]] * 8)
        assert "km/h for mph?" in odd["warnings"][0]
    assert counted(http) == before + 2


def test_each_snapshot_has_its_own_flag_in_json_npz_and_kserve(http, model):
    broken = USUAL.copy()
    broken[3] = 5
    x = np.stack([USUAL, broken, IN_KMH])
    times = [f"2024-03-01T{hour}:00:00" for hour in (11, 12, 13)]
    request = {"model": model, "x": x.tolist(), "timestamps": times}
    answer = http.post("/predict", json=request).json()
    assert answer["snapshot_times"] == times
    assert answer["unfamiliar"] == [False, False, True]
    assert answer["unfamiliar_nodes"][:2] == [[], ["s3"]]

    arrays = np.load(io.BytesIO(http.post("/predict", json=request, headers={"accept": "application/x-npz"}).content))
    assert arrays["unfamiliar"].tolist() == answer["unfamiliar"]
    assert [[node for node in row if node] for row in arrays["unfamiliar_nodes"]] == answer["unfamiliar_nodes"]

    before = counted(http)
    inputs = [{"name": "x", "shape": x.shape, "datatype": "FP64", "data": x.tolist()}]
    inferred = http.post(f"/v2/models/{model}/infer", json={"inputs": inputs}).json()
    outputs = {output["name"]: output["data"] for output in inferred["outputs"]}
    assert outputs["unfamiliar"] == answer["unfamiliar"] and inferred["parameters"]["unfamiliar"] == "true"
    assert outputs["unfamiliar_nodes"] == arrays["unfamiliar_nodes"].ravel().tolist()
    assert counted(http) == before + 1


@pytest.mark.parametrize(
    ("x", "flags", "code"),
    [
        (USUAL, ["--check", "--min", 0], 0),
        (IN_KMH, ["--min", 0], 0),
        (IN_KMH, ["--check", "--min", 0], 8),
        (IN_KMH, ["--check", "--min", 0, "--allow-unfamiliar"], 0),
        (IN_KMH, ["--check", "--min", 1000], 7),
    ],
)
def test_check_fails_on_unfamiliar_input_unless_it_is_allowed(stack, model, tmp_path, x, flags, code):
    pd.DataFrame(x, pd.Index(IDS, name="sensor"), ["speed"]).assign(time="2024-03-01").to_csv(tmp_path / "now.csv")
    done = command("predict", model, tmp_path / "now.csv", "--tolerance", 0.1, *flags, "--url", stack.http.base_url)
    assert done.exit_code == code, done.output
    assert ("km/h for mph?" in " ".join(done.output.split())) == (x is IN_KMH)


def test_a_released_model_gets_its_profile_from_its_data_set(alone, tmp_path):
    shutil.copytree(ROOT / "tests/stored/format-2/data", tmp_path / "data")
    client = alone()
    weights = client.get("/models/path/weights").content
    assert client.post("/predict", json={"model": "path"}).json()["unfamiliar"] is False
    assert client.post("/predict", json={"model": "path", "x": [[4e3, 4e3]] * 3}).json()["unfamiliar"] is True
    assert client.get("/models/path/weights").content == weights


def test_a_damaged_data_set_leaves_a_released_model_unable_to_tell(alone, tmp_path):
    shutil.copytree(ROOT / "tests/stored/format-2/data", tmp_path / "data")
    for path in tmp_path.glob("data/datasets/*/graph.safetensors"):
        path.write_bytes(b"damaged")
    graph = {"x": [[1.0, 2.0]] * 2, "edges": [[0, 1]]}
    answer = alone().post("/predict", json={"model": "pooled", "graph": graph}).json()
    assert len(answer["predictions"]) == 1 and answer["unfamiliar"] is None
