from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch

from lipcore import Options, fit, predict, read_graph
from lipcore.certification.robustness.radius import radii
from lipcore.certification.rounding.forward import evaluate
from lipcore.models.storage import to_bytes
from tests.oracle import Dense, dense_adjacency
from tests.samples import ACTIVATION_NAMES, GRAPH_KINDS, communities, model_of, random_graph, random_model

CPU = torch.device("cpu")


def single_node(*readings):
    return {"x": [list(readings)], "edges": []}


@pytest.mark.parametrize("activation", ACTIVATION_NAMES)
@pytest.mark.parametrize("kind", GRAPH_KINDS)
def test_no_attack_flips_a_node_inside_its_radius(kind, activation):
    random = np.random.default_rng([1, GRAPH_KINDS.index(kind), ACTIVATION_NAMES.index(activation)])
    for nonnegative in (False, True, False):
        graph = random_graph(random, kind)
        model = random_model(random, activation=activation, nonnegative=nonnegative)
        radius = predict(model, graph).radius
        assert (radius > 0).any()
        margins = Dense.of(to_bytes(model), graph).attack(graph["x"], np.minimum(radius, 1e6))
        assert (margins[radius > 0] > 0).all()


@pytest.mark.parametrize("weights", ["signed", "nonnegative", "orthogonal"])
def test_a_trained_model_holds_inside_its_radius_and_falls_outside(weights):
    graph = communities(nodes=30)
    model = fit(graph, Options(lipschitz_bound=3, weights=weights, hidden=[6], epochs=150))
    dense = Dense.of(to_bytes(model), graph)
    radius = predict(model, graph).radius
    assert (dense.attack(graph["x"], radius) > 0).all()
    assert (dense.attack(graph["x"], 2 * radius) < 0).mean() > 0.8


@pytest.mark.parametrize("kind", ["random", "directed weighted", "star"])
def test_the_radius_of_a_linear_model_is_exact(kind):
    random = np.random.default_rng(3)
    graph = random_graph(random, kind)
    model = random_model(random, depth=1, architecture="gcn")
    dense = Dense.of(to_bytes(model), graph)
    radius = predict(model, graph).radius
    assert (dense.attack(graph["x"], radius) > 0).all()
    assert (dense.attack(graph["x"], radius * (1 + 1e-6)) < 0).all()


def test_a_tie_has_no_radius():
    model = model_of([({1: [[1], [1], [-1]]}, [0, 0, 0])])
    assert predict(model, single_node(2.0)).radius.tolist() == [0]


def test_the_radius_heeds_a_steep_third_class():
    model = model_of([({1: [[0], [0.1], [100]]}, [10, 9, 0])])
    assert predict(model, single_node(0.0)).radius.item() == pytest.approx(0.1)


@pytest.mark.parametrize("score", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_has_no_radius(score):
    model = model_of([({1: [[1], [2], [3]]}, [0, 0, 0])])
    graph = read_graph(single_node(1.0))
    operator = model.operator(graph)
    outputs = evaluate(model.network, operator, graph.x, units=model.input_units, device=CPU)
    broken = replace(outputs, values=np.array([[score, 2, 3]]))
    assert radii(model.network, operator, outputs, np.array([0])).item() > 0
    assert radii(model.network, operator, broken, np.array([0])).item() == 0


def test_a_model_that_ignores_its_input_has_a_finite_radius():
    assert 1e30 < predict(model_of([({1: [[0], [0]]}, [1, 0])]), single_node(1.0)).radius.item() <= 3.4e38


def test_a_margin_within_rounding_has_no_radius():
    model = model_of([({1: [[1, 1, -1], [0, 0, 0]]}, [0, 0])])
    assert predict(model, single_node(1e17, 16.0, 1e17)).radius.item() == 0
    assert predict(model, single_node(1.0, 16.0, 1.0)).radius.item() == pytest.approx(16 / np.sqrt(3))


def test_a_reading_is_not_rounded_to_float32():
    model = model_of([({1: [[1], [0]]}, [0, 0.01])], offset=1e6)
    answer = predict(model, single_node(1000000.03))
    assert answer.predictions.tolist() == [0]
    assert 0.0199 < answer.radius.item() <= 0.02


@pytest.mark.parametrize("seed", range(10))
def test_the_rounding_allowance_covers_exact_arithmetic(seed):
    random = np.random.default_rng(seed)
    document = random_graph(random, "directed weighted")
    document["x"] = np.array(document["x"]) * 10.0 ** random.integers(-3, 9, size=3)
    model = random_model(random, activation="relu", aggregation="mean", architecture="sage")
    exact = np.vectorize(lambda number: Fraction(float(number)), otypes=[object])
    adjacency = exact(dense_adjacency(document, self_loops=False))
    operator = np.array([row / (row.sum() or 1) for row in adjacency])
    signal = (exact(document["x"]) - exact(model.input_units.offset)) / exact(model.input_units.scale)
    for position, layer in enumerate(model.network.layers):
        signal = np.maximum(signal, 0) if position else signal
        self_weight, neighbour_weight = (exact(layer.weights[hop].numpy().T) for hop in (0, 1))
        signal = signal @ self_weight + operator @ signal @ neighbour_weight + exact(layer.bias.numpy())
    graph = read_graph(document)
    outputs = evaluate(model.network, model.operator(graph), graph.x, units=model.input_units, device=CPU)
    errors = np.linalg.norm((exact(outputs.values) - signal).astype(float), axis=1)
    assert errors.any()
    assert (errors <= outputs.error.at_input).all()


def test_a_column_with_a_huge_offset_costs_only_its_own_rounding():
    model = model_of([({1: np.eye(8, 2)}, np.zeros(8)), ({1: np.eye(2, 8)}, [0, 0])], offset=[0, 2.0**41])
    assert 0.99 * np.sqrt(2) < predict(model, single_node(2.0, 2.0**41)).radius.item() < np.sqrt(2)


def test_a_radius_is_never_below_what_the_bound_alone_proves():
    layer = ({0: np.eye(2), 1: [[0, 1], [-1, 0]]}, [0, 0])
    graph = {"x": [[3.0, 0.1], [1, 2]], "edges": [[0, 1]]}
    answer = predict(model_of([layer] * 6, architecture="sage", activation="leaky_relu"), graph)
    margins = np.ptp(answer.scores, axis=1)
    assert (answer.radius > 0.999999 * margins / (np.sqrt(2) * answer.lipschitz_bound)).all()
