"""Graph-level tasks, with sum and mean pooling, against the dense oracle."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lipcore import AttackOptions, InputError, attack, certify, predict
from lipcore.models.storage import from_bytes, to_bytes
from lipcore.operators import pooling
from tests.oracle import Dense
from tests.samples import (
    ACTIVATION_NAMES,
    GRAPH_KINDS,
    joined,
    model_of,
    random_equilibrium,
    random_graph,
    random_model,
)


def case(seed):
    random = np.random.default_rng(seed)
    graph = joined([random_graph(random, kind) for kind in (GRAPH_KINDS[seed % 7], "one node", "weighted")])
    task = {"task": "graph_classification", "pooling": ["mean", "sum"][seed % 2]}
    if seed % 5 == 4:
        model = random_equilibrium(random, graph, q=0.2, **task)
    else:
        model = random_model(random, activation=ACTIVATION_NAMES[seed // 2 % 6], nonnegative=seed % 3 == 0, **task)
    if task["pooling"] == "sum":
        network = model.network
        constant = torch.tensor(5 * random.normal(size=3)).float()
        last = replace(getattr(network, "readout", network), pooled_bias=constant)
        model = replace(model, network=replace(network, readout=last) if seed % 5 == 4 else last)
    return graph, model, Dense.of(to_bytes(model), graph), np.array(graph["x"])


@pytest.mark.parametrize("seed", range(20))
def test_bounds_radii_and_intervals_hold_for_each_graph(seed):
    graph, model, oracle, x = case(seed)
    answer = predict(model, graph, tolerance={"absolute": 0.05}, explain=True)
    np.testing.assert_allclose(answer.scores, oracle(x), rtol=1e-8, atol=1e-8)
    certificate = certify(from_bytes(to_bytes(model)), graph)
    steepest = max(oracle.jacobian_norm(oracle.units(x)), certificate.attained)
    assert steepest <= answer.lipschitz_bound <= certificate.lipschitz_bound
    margins = oracle.attack(x, np.minimum(answer.radius, 1e6), steps=8)
    assert answer.radius.any() and (margins[answer.radius > 0] > 0).all()
    values = oracle(oracle.extremes(x - 0.05, x + 0.05, steps=3))
    assert (answer.lower <= values).all() and (values <= answer.upper).all()
    assert (values.argmax(axis=-1) == answer.predictions)[:, answer.verdict == "stable"].all()
    faulty = predict(model, graph, tolerance={"faulty": 1, "faulty_range": [-2, 3]})
    values = oracle([np.where((np.arange(len(x)) == v)[:, None], end, x) for v in range(len(x)) for end in (-2, 3)])
    assert (faulty.lower <= values).all() and (values <= faulty.upper).all()


@pytest.mark.parametrize("kind", ["mean", "sum"])
def test_the_radius_of_a_linear_model_is_exact(kind):
    random = np.random.default_rng(0)
    graph = joined([random_graph(random, "directed weighted") for _ in range(3)])
    model = random_model(random, depth=1, architecture="gcn", task="graph_classification", pooling=kind)
    oracle = Dense.of(to_bytes(model), graph)
    radius = predict(model, graph).radius
    assert (oracle.attack(graph["x"], radius) > 0).all() and (oracle.attack(graph["x"], radius * 1.000001) < 0).all()


def test_the_bound_of_a_sum_grows_with_the_graph_and_the_certificate_says_so():
    model = model_of([({1: [[1]]}, [0])], classify=False, task="graph_regression", pooling="sum")
    small, large = ({"x": np.ones((nodes, 1)), "edges": []} for nodes in (4, 100))
    assert [predict(model, graph).lipschitz_bound for graph in (small, large)] == pytest.approx([2, 10])
    certificate = certify(model, small)
    assert certificate.largest_graph == 4 and certificate.graphs != "any" and "up to 4 nodes" in certificate.statement


def test_the_certificate_of_a_mean_holds_for_a_graph_of_one_node():
    model = model_of([({1: [[1]]}, [0])], classify=False, task="graph_regression", pooling="mean")
    certificate = certify(model, {"x": np.ones((100, 1)), "edges": []})
    assert certificate.graphs == "any" and certificate.lipschitz_bound == pytest.approx(1)


def test_nodes_picks_graphs():
    graph, model, *_ = case(0)
    np.testing.assert_allclose(predict(model, graph, nodes=[2, 0]).radius, predict(model, graph).radius[[2, 0]])
    with pytest.raises(InputError, match="picks graphs"):
        predict(model, graph, nodes=[3])


@pytest.mark.parametrize("norm", ["l2", "linf"])
@pytest.mark.parametrize("seed", [1, 2, 4])
def test_an_attack_on_graphs_replays(seed, norm):
    graph, model, oracle, x = case(seed)
    options = AttackOptions(epsilons=[0.01, 3], norm=norm, method="pgd", steps=8)
    y = oracle(x).argmax(axis=1)
    result = attack(model, graph | {"y": y}, options)
    for position, row in enumerate(result.curve):
        assert row["certified_accuracy"] <= row["attacked_accuracy"]
        assert (oracle(x + result.delta(position)).argmax(axis=1) == y).mean() == row["attacked_accuracy"]
    regressor = replace(model, classes=None, options=replace(model.options, task="graph_regression"))
    curve = attack(regressor, graph | {"y": oracle(x)}, options).curve
    assert all(0 < row["attacked_rmse"] <= row["certified_rmse"] for row in curve)


def test_a_table_past_its_cap_gives_smaller_radii(monkeypatch):
    graph, model, *_ = case(4)
    whole = predict(model, graph).radius
    monkeypatch.setattr(pooling, "TABLE_ENTRIES", 1)
    graph["edges"] = [[u, v, 2 * w] for u, v, w in graph["edges"]]  # The same `sym` operator, under another key.
    capped = predict(model, graph).radius
    assert (capped > 0).all() and (capped <= whole * (1 + 1e-9)).all() and (capped < 0.999 * whole).any()


def test_the_graphs_hash_covers_which_nodes_are_pooled():
    model = model_of([({1: [[1]]}, [0])], classify=False, task="graph_regression", pooling="sum")
    graphs = [{"x": np.ones((3, 1)), "edges": [], "graph_index": index} for index in ([0, 0, 1], [0, 0, 0])]
    assert len({certify(model, graph).graph_sha256 for graph in graphs}) == 2
