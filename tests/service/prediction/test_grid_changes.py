"""Each way of sending a grid to the service meets the comparison with the model's case."""

import pandas as pd

from tests.samples import ROOT
from tests.servers import train

EXAMPLE = ROOT / "examples/grid"


def test_a_changed_case_is_refused_as_a_file_and_as_a_data_set(stack, http):
    grid, history, schedule = ((EXAMPLE / name).read_bytes() for name in ("valley.m", "history.csv", "schedule.csv"))
    files = {"grid": grid, "series": history}
    dataset = http.post("/datasets", files=files, data={"target": "vm_pu,va_degree"}).json()["id"]
    model = {"model": train(stack, dataset=dataset, lipschitz_bound=20, epochs=1)["model"]}
    assert http.post("/predict", params=model, files={"grid": grid, "readings": schedule}).status_code == 200

    readings = pd.read_csv(EXAMPLE / "schedule.csv")[["p_mw", "q_mvar"]].to_numpy().tolist()
    first, again = (http.post("/predict", json=model | {"x": readings}).json() for _ in range(2))
    assert again == first

    shunted = grid.replace(b"60 1 18 6 0 0", b"60 1 18 6 0 -20")
    changed = {"dataset": http.post("/datasets", files={"grid": shunted, "series": schedule}).json()["id"]}
    for response in (
        http.post("/predict", params=model, files={"grid": shunted}),
        http.post("/predict", params=model, files={"grid": shunted, "readings": schedule}),
        http.post("/predict", params=model | changed, files={"readings": schedule}),
        http.post("/predict", json=model | changed),
        http.post("/predict", json=model | changed | {"x": readings}),
    ):
        assert response.status_code == 422
        assert "bus '60' has shunt_mvar -20 in place of 0" in response.text
