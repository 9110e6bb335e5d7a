"""These need LIPSERVE_TEST_DATA to name the folder of real data sets.

They train for fewer epochs than the defaults, whose figures come from the benchmarks.
"""

import io

import numpy as np

from tests.servers import train


def test_every_npz_uploads_as_it_is(http, real_data):
    for file in sorted(real_data.rglob("*.npz")):
        response = http.post("/datasets", content=file.read_bytes(), headers={"content-type": "application/x-npz"})
        assert response.status_code == 201, (file.name, response.text)
        arrays, answer = np.load(file), response.json()
        assert (answer["nodes"], answer["features"]) == arrays["x"].shape[-2:]
        assert answer["edges"] == np.unique(np.sort(arrays["edge_index"], axis=0), axis=1).shape[1]


def test_facebook_from_upload_to_certified_predictions(stack, http, real_data):
    file = real_data / "facebook.npz"
    dataset = http.post("/datasets", content=file.read_bytes()).json()["id"]
    options = {"architecture": "gcn", "lipschitz_bound": 10, "input_scale": "standard", "epochs": 100}
    result = train(stack, name="pages", dataset=dataset, **options)
    response = http.post("/predict?model=pages", content=file.read_bytes(), headers={"accept": "application/x-npz"})
    answer, test = np.load(io.BytesIO(response.content)), http.get("/models/pages/split").json()["test"]
    correct = answer["predictions"] == np.load(file)["y"]
    assert correct[test].mean() == result["metrics"]["test"]["accuracy"] > 0.9
    assert (correct & (answer["radius"] > 1))[test].mean() > 0.7
    assert 5 < http.get("/certificate/pages").json()["attained"] <= answer["lipschitz_bound"] <= 10


def test_traffic_from_its_files_to_intervals(stack, http, real_data):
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


def test_the_grid_model_beats_ridge_regression(stack, http, real_data):
    dataset = http.post("/datasets", content=(real_data / "grid-ieee118.npz").read_bytes()).json()["id"]
    result = train(
        stack, dataset=dataset, lipschitz_bound=25, input_scale="standard", output_scale="standard", epochs=4
    )
    ours, ridge = (scores["test"]["per_output"] for scores in (result["metrics"], result["baselines"]["ridge"]))
    assert round(ridge[1]["rmse"], 3) == 0.052 and result["options"]["linear_path"]
    assert all(one["rmse"] < other["rmse"] for one, other in zip(ours, ridge, strict=True))
