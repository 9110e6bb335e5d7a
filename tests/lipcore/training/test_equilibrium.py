import numpy as np
import pytest
import torch

from benchmarks.depth import kept_bytes
from lipcore import InputError, Options, certify, fit, predict
from lipcore.models.storage import from_bytes, to_bytes
from lipcore.training.objectives.lagrangian import CONSTRAINT_FUNCTIONS, EPSILON
from tests.oracle import Dense
from tests.samples import communities, joined, waves


def options(**changes):
    return Options(**{"architecture": "equilibrium", "epochs": 40, "message_width": 8, "hidden": [4], **changes})


@pytest.mark.parametrize(
    "changes",
    [
        *({"constraint_function": name} for name in CONSTRAINT_FUNCTIONS),
        {"solver": "fixed_point", "aggregation": "mean"},
        {"hidden": [4, 3], "contraction": 0.3},
        {"aggregation": "sum", "input_scale": "standard", "trusted_features": [3]},
    ],
    ids=str,
)
def test_it_learns_under_its_contraction_and_its_bound(changes):
    graph = communities(nodes=45)
    model = from_bytes(to_bytes(fit(graph, options(lipschitz_bound=20, **changes))))
    certificate = certify(model)
    oracle = Dense.of(to_bytes(model), graph)
    assert model.training.metrics["train"]["accuracy"] > 0.85
    assert certificate.q <= changes.get("contraction", 0.7) and certificate.converged
    slope = oracle.jacobian_norm(oracle.units(graph["x"]), model.network.trusted)
    assert 0 < certificate.attained <= certificate.lipschitz_bound <= 20 and slope <= certificate.lipschitz_bound
    assert np.linalg.norm(predict(model, graph).scores - oracle(graph["x"])) <= certificate.solver_error < 1e-5


def test_the_constraint_functions():
    t = torch.tensor([-2, EPSILON / 2, 3], dtype=torch.float64)
    wanted = {
        "lin": [-2, EPSILON / 2, 3],
        "lin-eps": [EPSILON - 2, 0, 3 - EPSILON],
        "abs": [2, EPSILON / 2, 3],
        "abs-eps": [2 - EPSILON, 0, 3 - EPSILON],
        "squared": [4, EPSILON**2 / 4, 9],
    }
    assert {name: pytest.approx(one(t).tolist()) for name, one in CONSTRAINT_FUNCTIONS.items()} == wanted


@pytest.mark.parametrize("solver", ["lagrangian", "fixed_point"])
def test_a_label_travels_further_than_one_hop(solver):
    """Only the first node of each chain has a reading, and all five must say what it is."""
    signs = np.arange(60) % 2
    chain = {"edges": [[node, node + 1] for node in range(4)], "directed": True}
    graph = joined([chain | {"x": [[2.0 * sign - 1], *[[0]] * 4]} for sign in signs])
    y = np.where(np.arange(300) % 5, np.repeat(signs, 5), -1)
    model = fit(graph | {"y": y}, options(solver=solver, lipschitz_bound=None, epochs=80))
    assert model.training.metrics["test"]["accuracy"] == 1


def test_it_learns_from_edge_labels_alone():
    kinds = np.arange(60) % 2
    graph = joined([{"x": [[1], [1]], "edges": [[0, 1]]}] * 60) | {"edge_attr": 1000 + 5.0 * kinds[:, None]}
    model = from_bytes(to_bytes(fit(graph | {"y": kinds}, options(lipschitz_bound=5))))
    assert predict(model, graph).predictions.tolist() == kinds.tolist()


def test_lagrangian_memory_does_not_grow_with_the_steps_and_the_baselines_does():
    graph = communities()
    few, many = (
        {s: kept_bytes(graph, options(solver=s, solver_steps=steps)) for s in ("lagrangian", "fixed_point")}
        for steps in (4, 16)
    )
    assert few["lagrangian"] == many["lagrangian"] < few["fixed_point"] < many["fixed_point"] / 2


def test_a_forecast_with_intervals():
    graph = waves(snapshots=100)
    model = fit(graph, options(window=2, horizon=1, lipschitz_bound=10, epochs=8))
    assert model.training.metrics["test"]["rmse"] < model.training.baselines["persistence"]["test"]["rmse"]
    answer = predict(model, graph, tolerance={"absolute": 0.5})
    for change in (-0.5, 0.5):
        moved = predict(model, graph | {"x": graph["x"] + change}).predictions
        assert (answer.lower <= moved).all() and (moved <= answer.upper).all()


def test_an_automatic_bound_ends_with_a_certificate():
    model = fit(communities(nodes=45), options(epochs=20))
    assert certify(model).q <= 0.7 and len(model.training.sweep) > 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"architecture": "gcn", "message_width": None, "solver": "lagrangian"}, 'is for architecture "equilibrium"'),
        ({"solver": "fixed_point", "constraint_function": "abs"}, "with this solver"),
        ({"activation": "relu"}, "activation is"),
        ({"hidden": []}, "one layer of states"),
        ({"contraction": 1}, "contraction is 1"),
    ],
)
def test_options_that_do_not_fit_are_explained(changes, words):
    with pytest.raises(InputError, match=words):
        options(**changes)
