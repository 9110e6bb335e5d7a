"""The faster surrogates compute the same function as the served model, and give attacks of the same strength."""

import numpy as np
import pytest
import torch

from lipcore import AttackOptions, Options, attack, fit, predict, read_graph
from lipcore.attacks import attacker
from lipcore.attacks.plan import plan_attack
from lipcore.attacks.surrogate import basis_of, surrogate_of
from lipcore.networks.base import CPU
from tests.samples import communities

GRAPH = communities() | {"directed": True}
GRAPH["x"] = X = np.hstack([GRAPH["x"], np.random.default_rng(0).normal(size=(90, 8))])


def trained(**options):
    return fit(GRAPH, Options(**{"lipschitz_bound": 5, "epochs": 20, "hidden": [3, 4]} | options))


@pytest.mark.parametrize(
    "options",
    [{}, {"architecture": "sage", "trusted_features": [1]}, {"architecture": "poly", "hops": [0, 1, 3], "hidden": [3]}],
    ids=str,
)
def test_the_restricted_surrogate_matches_the_served_model(options):
    model = trained(**options)
    plan = plan_attack(model, read_graph(GRAPH), AttackOptions(epsilons=[1], nodes="test", attacked_nodes="train"))
    basis = basis_of(plan)
    x = X.copy()
    perturbation = torch.randn(plan.free.shape, generator=torch.Generator().manual_seed(0))
    x[plan.sources] += (perturbation.numpy() * plan.free)[0] * model.input_units.scale
    served = predict(model, GRAPH | {"x": x}, nodes=plan.targets).scores
    np.testing.assert_allclose(surrogate_of(plan, CPU, 0)(perturbation)[0], served, atol=1e-4)
    np.testing.assert_allclose(surrogate_of(plan, CPU, 0, basis)(perturbation @ basis.float())[0], served, atol=1e-4)


@pytest.mark.parametrize("method", ["pgd", "apgd", "smooth"])
def test_a_search_in_the_basis_finds_the_same_perturbation(method, monkeypatch):
    model = trained()
    options = AttackOptions(epsilons=[10, 20], method=method, steps=6, nodes="all")
    in_basis = attack(model, GRAPH, options)
    monkeypatch.setattr(attacker, "basis_of", lambda _: None)
    assert in_basis.delta(1).any()
    np.testing.assert_allclose(in_basis.delta(1), attack(model, GRAPH, options).delta(1), atol=1e-2)


def test_there_is_no_basis_for_linf_or_with_missing_values():
    model = trained()
    missing = np.arange(X.size).reshape(X.shape) == 5
    for graph, norm in ((GRAPH, "linf"), (GRAPH | {"missing": missing}, "l2")):
        options = AttackOptions(epsilons=[1], norm=norm, nodes="all")
        assert basis_of(plan_attack(model, read_graph(graph), options)) is None
