"""An equilibrium's certificate, radii and intervals against the dense oracle."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch

from lipcore import AttackOptions, InputError, attack, certify, predict
from lipcore.certification.equilibrium import contraction, verified_solve
from lipcore.models.storage import from_bytes, to_bytes
from tests.oracle import Dense
from tests.samples import GRAPH_KINDS, random_equilibrium, random_graph, star


def case(seed, **fixed):
    """The seed goes through the graphs, aggregations, depths, edge labels and trusted features."""
    random = np.random.default_rng(seed)
    graph = random_graph(random, GRAPH_KINDS[seed % 9])
    if seed % 4 == 1 and graph["edges"]:
        graph["edge_attr"] = random.normal(size=(len(graph["edges"]), 2)).tolist()
    options = {"aggregation": ["sym", "mean", "sum"][(seed + seed // 9) % 3], "hidden": (3, 2)[: 1 + seed % 2]}
    model = random_equilibrium(random, graph, **{**options, "trusted": [1] if seed % 5 == 2 else None, **fixed})
    exposed = ~np.isin(np.arange(3), model.network.trusted)
    return graph, model, Dense.of(to_bytes(model), graph), np.array(graph["x"]), exposed


def linear_case(seed, **fixed):
    """Weights of one sign, at the point where every tanh is steepest: the bounds have the least room here."""
    graph, model, *_ = case(4 * seed, nonnegative=True, size=1e-3, **fixed)
    graph["x"] = np.zeros_like(graph["x"])
    return graph, model, Dense.of(to_bytes(model), graph), graph["x"]


def norm(jacobian, exposed=(True,) * 3):
    return float(torch.linalg.matrix_norm(jacobian[:, np.resize(exposed, jacobian.shape[1])], 2))


@pytest.mark.parametrize("seed", range(27))
def test_the_bound_is_never_below_the_implicit_jacobian(seed):
    graph, model, oracle, x, exposed = case(seed, q=[0.4, 0.85][seed % 2], size=[1, 1e-5, 1e3][seed // 9])
    answer = predict(model, graph)
    certificate = certify(from_bytes(to_bytes(model)), graph)
    steepest = max(norm(oracle.implicit_jacobian(oracle.units(x * factor)), exposed) for factor in (0, 1))
    assert max(steepest, certificate.attained) <= answer.lipschitz_bound <= certificate.lipschitz_bound
    assert certificate.q == answer.solver.q < 0.86 and certificate.graphs != "any" and certificate.converged
    assert certificate.row_sum >= oracle.operator.sum(dim=1).max() * (1 - 1e-12)


@pytest.mark.parametrize("hidden", [(3,), (3, 2)])
def test_the_bound_is_exact_for_weights_of_one_sign_on_a_regular_graph(hidden):
    graph = {"x": np.zeros((5, 3)), "edges": [[node, (node + 1) % 5] for node in range(5)]}
    model = random_equilibrium(np.random.default_rng(0), graph, nonnegative=True, q=0.8, hidden=hidden)
    oracle = Dense.of(to_bytes(model), graph)
    assert 1 <= certify(model, graph).lipschitz_bound / norm(oracle.implicit_jacobian(oracle.units(graph["x"]))) < 1.001


@pytest.mark.parametrize("steps", [verified_solve._MAX_STEPS, 3])
@pytest.mark.parametrize("seed", range(14))
def test_every_start_reaches_the_answer_within_the_stated_error(seed, steps, monkeypatch):
    monkeypatch.setattr(verified_solve, "_MAX_STEPS", steps)
    graph, model, oracle, x, _ = case(seed, q=0.8)
    answer = predict(model, graph)
    torch.manual_seed(seed)
    for start in (torch.zeros, torch.randn, lambda *shape: 1e6 * torch.randn(*shape)):
        distance = np.linalg.norm(oracle.equilibrium(oracle.units(x), start).numpy() - answer.scores)
        assert distance <= answer.solver.error + 1e-14
    if steps > 3:
        assert answer.solver.converged and answer.solver.error < 1e-4
    elif oracle.operator.matrix_power(3).any():
        assert not answer.solver.converged and "did not converge" in answer.warnings[0]


@pytest.mark.parametrize("seed", range(14))
def test_no_attack_flips_a_node_inside_its_radius(seed):
    graph, model, oracle, x, _ = case(seed, q=0.2)
    radius = predict(model, graph).radius
    assert (radius > 0).all()
    assert (oracle.attack(x, np.minimum(radius, 1e6), steps=5, trusted=model.network.trusted) > 0).all()


@pytest.mark.parametrize("hops", [contraction._MAX_HOPS, 1])
@pytest.mark.parametrize("seed", range(7))
def test_intervals_hold_where_they_are_tight_and_wherever_the_series_is_cut(seed, hops, monkeypatch):
    monkeypatch.setattr(contraction, "_MAX_HOPS", hops)
    graph, model, oracle, x = linear_case(seed, q=0.7, trusted=None)
    box = predict(model, graph, tolerance={"absolute": 1e-2})
    reached = oracle(x + 1e-2)
    assert (reached <= box.upper).all() and (box.lower <= oracle(x - 1e-2)).all()
    if hops > 1:
        assert box.upper.max() <= (1.01 if model.options.aggregation == "mean" else 1.5) * reached.max() + 1e-9
    rows = oracle.implicit_jacobian(oracle.units(x)).norm(dim=1).reshape(box.upper.shape).numpy()
    assert (0.9999 * 1e-2 * rows <= predict(model, graph, tolerance={"l2": 1e-2}).upper).all()
    faulty = predict(model, graph, tolerance={"faulty": 2, "faulty_range": [0, 1]})
    points = [x + np.isin(np.arange(len(x)), pair)[:, None] for pair in combinations(range(len(x)), 2)]
    assert (oracle(np.array(points or [x])) <= faulty.upper).all()
    alone = oracle([x + 1e-2 * (np.arange(len(x)) == node)[:, None] for node in range(len(x))])
    explained = predict(replace(model, classes=None), graph, tolerance={"absolute": 1e-2}, explain=True).explain
    assert (alone.max(axis=0) <= explained.effects[..., 0]).all()


def test_the_tail_of_a_steep_feature_is_not_charged_to_a_wide_one():
    graph, model, _, x = linear_case(1, q=0.7)
    (layer,) = model.network.states
    units = torch.tensor([1e-6, 1, 1])
    layer = replace(layer, own=layer.own * units, neighbour=layer.neighbour * units)
    model = replace(model, network=replace(model.network, states=(layer,)))
    noise = [1e4, 1e-2, 1e-2]
    reached = Dense.of(to_bytes(model), graph)(x + noise)
    upper = predict(model, graph, tolerance={"absolute": noise}).upper
    assert (reached <= upper).all() and upper.max() < 1.01 * reached.max()


@pytest.mark.parametrize("seed", range(12))
def test_no_attack_or_draw_leaves_a_box(seed):
    graph, model, oracle, x, exposed = case(seed, q=0.2)
    noise = np.array([0.03, 0.01, 0.002]) * exposed
    draws = x + noise * np.random.default_rng(seed).choice([-1, 0.3, 1], (30, *x.shape))
    values = oracle(np.concatenate([draws, oracle.extremes(x - noise, x + noise, steps=2)]))
    answer = predict(model, graph, tolerance={"absolute": [0.03, 0.01, 0.002]}, tighten=True, explain=True)
    assert (answer.lower <= values).all() and (values <= answer.upper).all()
    assert (values.argmax(axis=-1) == answer.predictions)[:, answer.verdict == "stable"].all()


@pytest.mark.parametrize("norm", ["l2", "linf"])
@pytest.mark.parametrize("classify", [True, False])
def test_an_attack_stays_between_the_clean_and_the_certified_score(classify, norm):
    graph, model, oracle, x = linear_case(1, q=0.3)
    x = x + 1
    graph["x"] = x
    y = oracle(x).argmax(axis=1) if classify else oracle(x)
    model = model if classify else replace(model, classes=None)
    result = attack(model, graph | {"y": y}, AttackOptions(epsilons=[1e-5, 100], norm=norm, method="pgd", steps=8))
    small, large = result.curve
    if classify:
        assert small["certified_accuracy"] == 1 and large["certified_accuracy"] <= large["attacked_accuracy"] < 1
        assert (oracle(x + result.delta(1)).argmax(axis=1) == y).mean() == large["attacked_accuracy"]
    else:
        assert 0 < small["attacked_rmse"] <= small["certified_rmse"] < large["attacked_rmse"] <= large["certified_rmse"]


def test_a_graph_on_which_it_is_no_contraction_gets_no_certificate():
    path = random_graph(np.random.default_rng(0), "path")
    model = random_equilibrium(np.random.default_rng(0), path, q=0.7, aggregation="sum")
    assert predict(model, path).lipschitz_bound is not None
    answer = predict(model, star(100))
    certificate = certify(model, star(100))
    assert answer.lipschitz_bound is None and not answer.radius.any() and answer.solver.error is None
    assert certificate.lipschitz_bound is None and certificate.q > 1
    assert "contraction factor" in answer.warnings[0] and "contraction factor" in certificate.statement
    with pytest.raises(InputError, match="contraction factor"):
        predict(model, star(100), tolerance={"absolute": 1})


def test_a_hub_raises_the_bound_through_its_row_sum():
    model = random_equilibrium(np.random.default_rng(0), star(1), nonnegative=True)
    hub = star(49) | {"x": np.zeros((50, 3))}
    oracle = Dense.of(to_bytes(model), hub)
    slope = norm(oracle.implicit_jacobian(oracle.units(hub["x"])))
    assert predict(model, star(1)).lipschitz_bound < slope <= predict(model, hub).lipschitz_bound


def test_an_iteration_that_oscillates_is_reported():
    graph = {"x": np.ones((2, 3)), "edges": [[0, 1]]}
    model = random_equilibrium(np.random.default_rng(0), graph, nonnegative=True, size=0.01, q=-30, hidden=(1,))
    answer = predict(model, graph)
    assert not answer.solver.converged and answer.solver.residual > 0.01
    assert any("not that of a fixed point" in warning for warning in answer.warnings)


def test_edge_attributes_must_be_sent():
    graph, model, *_ = case(1)
    del graph["edge_attr"]
    with pytest.raises(InputError, match=r"edge_attr has none. Send \[E, 2\]"):
        predict(model, graph)
