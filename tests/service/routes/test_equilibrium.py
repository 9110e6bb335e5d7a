import io

import jsonschema
import numpy as np
import pytest

from tests.samples import molecules, npz
from tests.servers import train


def test_an_equilibrium_classifies_graphs_through_every_route(stack, http):
    options = {"architecture": "equilibrium", "lipschitz_bound": 50, "epochs": 30, "batch_size": 12}
    result = train(stack, name="molecules", graph=molecules(), **options)
    assert result["options"]["solver"] == "lagrangian" and result["metrics"]["test"]["accuracy"] == 1
    certificate = http.get("/certificate/molecules").json()
    assert certificate["q"] <= 0.7 and certificate["residual"] < certificate["solver_error"] < 1e-5
    assert certificate["graphs"] == 1 and certificate["row_sum"] == pytest.approx(0.5 + 0.5**0.5)
    assert len(http.get("/models/molecules/split").json()["test"]) == 12

    new = molecules(4, seed=1)
    answer = http.post("/predict", json={"model": "molecules", "graph": new, "tolerance": {"l2": 1e-4}}).json()
    assert answer["predictions"] == new["y"] and answer["verdict"] == ["stable"] * 4 and answer["solver"]["converged"]
    components = http.get("/openapi.json").json()["components"]
    jsonschema.validate(answer, {"$ref": "#/components/schemas/Prediction", "components": components})
    arrays = http.post("/predict?model=molecules", content=npz(**new), headers={"accept": "application/x-npz"})
    assert np.load(io.BytesIO(arrays.content))["solver_q"] == answer["solver"]["q"]

    request = {"model": "molecules", "epsilons": [1e-4, 5], "method": "pgd", "steps": 10}
    small, large = stack.finished(http.post("/attack", json=request).json()["id"])["result"]["curve"]
    assert small["certified_accuracy"] == 1 and large["certified_accuracy"] <= large["attacked_accuracy"] < 1
