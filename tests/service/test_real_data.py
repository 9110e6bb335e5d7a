"""These need LIPSERVE_TEST_DATA to name the folder of real data sets.

They train for fewer epochs than the defaults, whose figures come from the benchmarks.
"""

import io
import re

import numpy as np
import pandas as pd

from tests.servers import command, train


def test_every_npz_uploads_as_it_is(http, real_data):
    for file in sorted(real_data.rglob("*.npz")):
        response = http.post("/datasets", content=file.read_bytes(), headers={"content-type": "application/x-npz"})
        assert response.status_code == 201, (file.name, response.text)
        arrays = np.load(file)
        answer = response.json()
        assert (answer["nodes"], answer["features"]) == arrays["x"].shape[-2:]
        assert answer["edges"] == np.unique(np.sort(arrays["edge_index"], axis=0), axis=1).shape[1]


def test_facebook_from_upload_to_certified_predictions(stack, http, real_data):
    file = real_data / "facebook.npz"
    dataset = http.post("/datasets", content=file.read_bytes()).json()["id"]
    options = {"architecture": "gcn", "lipschitz_bound": 10, "input_scale": "standard", "epochs": 100}
    result = train(stack, name="pages", dataset=dataset, **options)
    response = http.post("/predict?model=pages", content=file.read_bytes(), headers={"accept": "application/x-npz"})
    answer = np.load(io.BytesIO(response.content))
    test = http.get("/models/pages/split").json()["test"]
    correct = answer["predictions"] == np.load(file)["y"]
    assert correct[test].mean() == result["metrics"]["test"]["accuracy"] > 0.9
    assert (correct & (answer["radius"] > 1))[test].mean() > 0.7
    assert 5 < http.get("/certificate/pages").json()["attained"] <= answer["lipschitz_bound"] <= 10


def test_traffic_from_its_files_to_intervals(stack, http, real_data, tmp_path):
    folder = real_data / "traffic-la"
    files = {"series": (folder / "los_speed.csv").read_bytes(), "edges": (folder / "los_adj.csv").read_bytes()}
    dataset = http.post("/datasets", files=files).json()["id"]
    result = train(stack, name="la", dataset=dataset, lipschitz_bound=2, epochs=8)
    assert (
        result["metrics"]["test"]["rmse"] <= 5.1
        and round(result["baselines"]["persistence"]["test"]["rmse"], 2) == 5.53
    )
    answer = http.post("/predict", json={"model": "la", "tolerance": {"absolute": 1}}).json()
    assert np.shape(answer["upper"]) == (207, 3) and np.mean(np.subtract(answer["upper"], answer["lower"])) <= 3

    last_hour = pd.read_csv(folder / "los_speed.csv").tail(12)
    for factor, unfamiliar in ((1, False), (1.609344, True)):
        (last_hour * factor).to_csv(tmp_path / "now.csv", index=False)
        flags = ["--tolerance", 2, "--min", -100, "--check", "--url", http.base_url]
        done = command("predict", "la", tmp_path / "now.csv", *flags)
        assert done.exit_code == 8 * unfamiliar and ("km/h" in done.output) == unfamiliar


def test_a_grid_from_its_case_to_a_verdict(http, real_data, tmp_path):
    arrays = np.load(real_data / "grid-ieee118.npz")
    hours = pd.date_range("2024-01-01", periods=400, freq="h")
    rows = pd.MultiIndex.from_product([hours, range(1, 119)], names=["time", "bus"])
    values = np.concatenate([arrays["x"][:400, :, :3], arrays["y"][:400]], axis=-1).reshape(-1, 5)
    history = pd.DataFrame(values, rows, ["p_mw", "q_mvar", "vm_setpoint_pu", "vm_pu", "va_degree"])
    history.to_csv(tmp_path / "history.csv")
    case = real_data / "case118.m"
    files = ["--grid", case, "--series", tmp_path / "history.csv", "--target", "vm_pu,va_degree"]
    options = ["--input-scale", "standard", "--output-scale", "standard", "--bound", 25, "--epochs", 1]
    assert command("train", "--name", "ieee", *files, *options, "--url", http.base_url).exit_code == 0

    def check(factor, *flags):
        (history.iloc[-118:, :3] * [factor, factor, 1]).to_csv(tmp_path / "schedule.csv")
        asked = ["--relative", "p_mw=0.02,q_mvar=0.02", "--max", "vm_pu=1000", "--check", "--url", http.base_url]
        done = command("predict", "ieee", tmp_path / "schedule.csv", *asked, *flags)
        return done.exit_code, " ".join(done.output.split())

    assert check(1)[0] == check(1, "--grid", case)[0] == 0
    code, output = check(1000)
    assert code == 8 and "kW for MW" in output
    (tmp_path / "outage.m").write_text(re.sub(r"\t1(\t-360\t360;)", r"\t0\1", case.read_text(), count=1))
    code, output = check(1, "--grid", tmp_path / "outage.m")
    assert code not in (0, 7, 8) and "does not cover outages" in output


def test_the_grid_model_beats_ridge_regression(stack, http, real_data):
    dataset = http.post("/datasets", content=(real_data / "grid-ieee118.npz").read_bytes()).json()["id"]
    result = train(
        stack, dataset=dataset, lipschitz_bound=25, input_scale="standard", output_scale="standard", epochs=4
    )
    ours, ridge = (scores["test"]["per_output"] for scores in (result["metrics"], result["baselines"]["ridge"]))
    assert round(ridge[1]["rmse"], 3) == 0.052 and result["options"]["linear_path"]
    assert all(one["rmse"] < other["rmse"] for one, other in zip(ours, ridge, strict=True))
