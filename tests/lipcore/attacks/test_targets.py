"""Each target's own errors under an attack, against the served model on the perturbed readings."""

import numpy as np
import pytest

import lipcore
from tests.samples import flows

DATA = flows(snapshots=40)
SNAPSHOTS = (35, 38)


@pytest.fixture(scope="module")
def model():
    options = lipcore.Options(lipschitz_bound=5, epochs=5, input_scale="standard", output_scale="standard")
    return lipcore.fit(DATA, options, device="cpu")


@pytest.mark.parametrize(
    "threat",
    [
        {"epsilons": (0.5, 0.1), "norm": "l2", "method": "pgd"},
        {"epsilons": (0.5, 0.1), "norm": "linf", "method": "pgd"},
        {"faulty": 2, "faulty_range": (-3, 3)},
    ],
)
def test_each_target_has_its_own_curve(model, threat):
    result = lipcore.attack(model, DATA, lipcore.AttackOptions(snapshots=SNAPSHOTS, **threat), device="cpu")
    x = np.asarray(DATA["x"])[list(SNAPSHOTS)]
    truth = np.asarray(DATA["y"])[list(SNAPSHOTS)]

    def rmse(delta):
        graph = {name: value for name, value in DATA.items() if name not in ("y", "target_names", "timestamps")}
        errors = lipcore.predict(model, graph | {"x": x + delta}, device="cpu").predictions - truth
        return np.sqrt(np.nanmean(np.square(errors), axis=(0, 1)))

    assert [target["name"] for target in result.per_target] == list(DATA["target_names"])
    assert [target["clean"]["rmse"] for target in result.per_target] == pytest.approx(rmse(0), rel=1e-3)
    for row, pooled in enumerate(result.curve):
        rows = [target["curve"][row] for target in result.per_target]
        assert {one["epsilon"] for one in rows} == {pooled["epsilon"]}
        assert [one["attacked_rmse"] for one in rows] == pytest.approx(rmse(result.delta(row)), rel=1e-3)
        for sign in (1, -1) if "norm" in threat else (1,):
            assert (rmse(sign * result.delta(row)) <= [one["certified_rmse"] for one in rows]).all()
