from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.optimize import minimize, nnls

from lipcore import read_graph
from lipcore.certification.certifier import certifier_for
from lipcore.certification.robustness import collective
from lipcore.certification.robustness.budget import BudgetBounds
from lipcore.certification.robustness.collective import Hinge, hinge_bound, most_flips
from lipcore.certification.robustness.influence import Influence
from lipcore.models.storage import to_bytes
from lipcore.operators.cache import operator_for
from lipcore.operators.sparse import Normalisation
from tests.oracle import Dense, dense_operator
from tests.samples import ACTIVATION_NAMES, GRAPH_KINDS, model_of, random_graph, random_model

HOPS = (0, 1, 3)


def subsets(count):
    return [list(chosen) for size in range(1, count + 1) for chosen in combinations(range(count), size)]


def least_norm(rows):
    """The least ‖a‖ with rows @ a ≥ 1, as a non-negative least squares problem (Lawson and Hanson)."""
    _, residual = nnls(np.vstack([rows.T, np.ones(len(rows))]), np.eye(rows.shape[1] + 1)[-1], maxiter=1000)
    return np.sqrt(1 / residual**2 - 1) if residual > 1e-9 else np.inf


def relaxed_problem(seed):
    random = np.random.default_rng(seed)
    document = random_graph(random, GRAPH_KINDS[seed % 9])
    nodes = len(document["x"])
    aggregation = ("sym", "mean", "sum")[seed % 3]
    sources = np.sort(random.choice(nodes, random.integers(1, nodes + 1), replace=False))
    powers = [np.linalg.matrix_power(dense_operator(document, aggregation, True), hop) for hop in HOPS]
    weights = random.random((nodes, 3)) ** 2 * random.uniform(0.5, 4) / [np.linalg.norm(power, 2) for power in powers]
    operator = operator_for(read_graph(document).edges, Normalisation(aggregation, 1))
    dense = np.einsum("vk,kvu->vu", weights, powers)[:, sources]
    most = max((len(chosen) for chosen in subsets(nodes) if least_norm(dense[chosen]) <= 1), default=0)
    return Influence(operator, HOPS, sources, np.arange(nodes), weights), dense, most


@pytest.mark.parametrize("seed", range(27))
def test_no_subset_of_nodes_beats_the_bound(seed):
    influence, dense, most = relaxed_problem(seed)
    np.testing.assert_allclose(influence.backward(np.eye(len(dense))), dense.T, atol=1e-12)
    np.testing.assert_allclose(influence.forward(np.ones(dense.shape[1])), dense.sum(axis=1), atol=1e-12)
    assert most <= most_flips(influence) <= most + 2


@pytest.mark.parametrize("seed", range(27))
def test_the_hinge_bound_holds_for_any_proposal_and_matches_its_formula(seed):
    influence, dense, most = relaxed_problem(seed)
    random = np.random.default_rng(seed)
    targets, sources = dense.shape
    for _ in range(10):
        guess = 10 ** random.uniform(-2, 1, sources)
        alpha = random.random(targets)
        knee = 0.9 * random.random(targets)
        multiplier = 10 ** random.uniform(0, 2)
        sizes = np.geomspace(1e-4, 1e3, 5000)
        starts = knee / np.maximum(dense @ guess, 1e-200)
        gains = guess[:, None] * (dense.T @ ((alpha / (1 - knee))[:, None] * (sizes - starts[:, None]).clip(0)))
        formula = (
            (1 - alpha).sum()
            + multiplier
            + (gains - multiplier * np.outer(guess, sizes) ** 2).max(axis=1).clip(0).sum()
        )
        assert most <= formula <= hinge_bound(influence, Hinge(guess, alpha, knee, multiplier)) <= 1.05 * formula


def budget_bounds_of(model, document, norm="l2", sources=None):
    graph = read_graph(document)
    proof = certifier_for(model, graph).evaluate(graph.x, torch.device("cpu")).proof
    nodes = np.arange(graph.nodes)
    return BudgetBounds(**vars(proof), sources=nodes if sources is None else sources, targets=nodes, norm=norm)


def most_flipped(dense, x, sources, budget, norm):
    """One attack for each subset of nodes, which tries to flip just those."""
    start = dense.units(x)
    predicted_classes = dense.net(start).argmax(dim=1)
    is_predicted = torch.nn.functional.one_hot(predicted_classes, 3).bool()
    chosen = torch.tensor([[node in subset for node in range(len(x))] for subset in subsets(len(x))])
    allowed = torch.zeros(len(x), 1).index_fill(0, torch.tensor(sources), 1)
    change = torch.zeros(len(chosen), *start.shape, dtype=torch.float64)
    most = 0
    for step in range(50):
        scores = dense.net(start + change.requires_grad_())
        margins = (scores * is_predicted).sum(dim=2) - scores.masked_fill(is_predicted, -torch.inf).amax(dim=2)
        most = max(most, int((margins < 0).sum(dim=1).max()))
        (gradient,) = torch.autograd.grad(((margins + 1e-3 * margins.detach()[0].abs()).relu() * chosen).sum(), change)
        gradient = gradient * allowed
        size = budget * 0.92**step
        if norm == "linf":
            change = (change.detach() - size * gradient.sign()).clamp(-budget, budget)
        else:
            change = change.detach() - size * gradient / gradient.norm(dim=(1, 2), keepdim=True).clamp(min=1e-300)
            change = change * (budget / change.norm(dim=(1, 2), keepdim=True)).clamp(max=1)
    return most


@pytest.mark.parametrize(("seed", "norm"), [(seed, ("l2", "linf")[(seed + seed // 6) % 2]) for seed in range(18)])
def test_no_search_over_subsets_flips_more_nodes_of_a_real_network(seed, norm):
    random = np.random.default_rng([5, seed])
    document = random_graph(random, GRAPH_KINDS[seed % 9])
    model = random_model(random, activation=ACTIVATION_NAMES[seed % 6], depth=1 + seed % 3, nonnegative=seed % 2)
    nodes = len(document["x"])
    sources = np.arange(0, nodes, 1 + seed // 9)
    bounds = budget_bounds_of(model, document, norm, sources)
    dense = Dense.of(to_bytes(model), document)
    for budget in np.quantile(bounds.radii.clip(1e-6, 1e3), [0.3, 0.8]) * 1.2:
        flipped = most_flipped(dense, document["x"], sources, budget, norm)
        assert flipped <= nodes - bounds.surviving(np.ones(nodes, bool), budget)


def test_isolated_nodes_share_one_budget():
    model = model_of([({1: [[1], [0]]}, [0, 0])])
    bounds = budget_bounds_of(model, {"x": [[1.0]] * 8, "edges": []})
    budgets = [0, 0.99, 1.01, 1.7, 1.75, 3]
    assert [bounds.surviving(np.ones(8, bool), budget) for budget in budgets] == [8, 8, 7, 6, 5, 0]
    box = budget_bounds_of(model, {"x": [[1.0], [2.0]], "edges": []}, "linf")
    assert [box.surviving(np.ones(2, bool), budget) for budget in (0.99, 1.01, 2.01)] == [2, 1, 0]


def test_a_tie_counts_as_flipped():
    bounds = budget_bounds_of(model_of([({1: [[1], [0]]}, [0, 0])]), {"x": [[0.0], [5.0]], "edges": []})
    assert bounds.surviving(np.ones(2, bool), 1e-30) == 1


@pytest.mark.parametrize("seed", range(6))
def test_the_rmse_bound_is_exact_for_a_nonnegative_linear_model(seed):
    random = np.random.default_rng(seed)
    document = random_graph(random, "directed weighted", features=1)
    model = model_of([({0: [[0.5]], 1: [[2]]}, [0])], architecture="sage", classify=False)
    nodes = len(document["x"])
    matrix = 3 * (0.5 * np.eye(nodes) + 2 * dense_operator(document, "sym", False))
    errors = random.random(nodes)
    worst = -minimize(lambda a: -np.linalg.norm(errors + matrix @ a / np.linalg.norm(a)), np.ones(nodes)).fun
    certified_rmse = budget_bounds_of(model, document).largest_rmse(errors[:, None], np.array([3.0]), 1.0)
    assert worst / np.sqrt(nodes) <= certified_rmse <= 1.001 * worst / np.sqrt(nodes)


@pytest.mark.parametrize(("weight", "flips", "searches"), [(0.9, 0, 0), (3.0, 4, 0), (1.5, 2, 1)])
def test_the_hinge_is_skipped_where_the_parabola_is_reached(weight, flips, searches, monkeypatch):
    calls = []
    search = collective._search_hinge
    monkeypatch.setattr(collective, "_search_hinge", lambda *arguments: calls.append(1) or search(*arguments))
    operator = operator_for(read_graph({"x": [[1.0]] * 4, "edges": []}).edges, Normalisation("sym", 1))
    nodes = np.arange(4)
    assert most_flips(Influence(operator, (1,), nodes, nodes, np.full((4, 1), weight))) == flips
    assert len(calls) == searches
