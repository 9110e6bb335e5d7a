import re
from fractions import Fraction

import numpy as np
import pytest
import torch

from lipcore import InputError, certify, predict
from lipcore.models.storage import to_bytes
from tests.oracle import Dense
from tests.samples import ACTIVATION_NAMES, GRAPH_KINDS, model_of, random_graph, random_model, star

ORACLE_NOISE = 1e-12
ONE_NODE = {"x": [[0.0]], "edges": []}


@pytest.mark.parametrize("activation", ACTIVATION_NAMES)
@pytest.mark.parametrize("kind", GRAPH_KINDS)
def test_no_bound_is_below_the_dense_jacobian(kind, activation):
    random = np.random.default_rng([GRAPH_KINDS.index(kind), ACTIVATION_NAMES.index(activation)])
    for trial in range(6):
        graph = random_graph(random, kind)
        model = random_model(random, activation=activation, nonnegative=trial % 2, size=(1, 1e-5, 1e5)[trial // 2])
        dense = Dense.of(to_bytes(model), graph)
        certificate = certify(model, graph)
        shape = np.shape(graph["x"])
        points = [random.normal(size=shape), 1e-3 * random.normal(size=shape), 100 * random.random(shape)]
        slope = max(dense.jacobian_norm(torch.tensor(point)) for point in points)
        served = predict(model, graph).lipschitz_bound
        assert max(slope * (1 - ORACLE_NOISE), certificate.attained) <= served <= certificate.lipschitz_bound
        bounds = [certificate.envelope_bound, certificate.product_bound]
        assert certificate.lipschitz_bound == min(bound for bound in bounds if bound is not None)


@pytest.mark.parametrize("aggregation", ["sym", "sum"])
@pytest.mark.parametrize("architecture", ["gcn", "sage", "poly"])
@pytest.mark.parametrize("kind", ["random", "weighted", "star", "path"])
def test_the_envelope_is_tight_for_nonnegative_relu(kind, architecture, aggregation):
    random = np.random.default_rng(GRAPH_KINDS.index(kind))
    for size in (1, 1e-5, 1e5):
        graph = random_graph(random, kind)
        options = {"architecture": architecture, "aggregation": aggregation, "activation": "relu"}
        model = random_model(random, nonnegative=True, size=size, **options)
        certificate = certify(model, graph)
        all_active = torch.full(np.shape(graph["x"]), 1e30, dtype=torch.float64)
        slope = Dense.of(to_bytes(model), graph).jacobian_norm(all_active)
        assert certificate.lipschitz_bound == pytest.approx(slope, rel=1e-3, abs=0)
        assert certificate.attained == pytest.approx(slope, rel=1e-3, abs=0)


@pytest.mark.parametrize("seed", range(20))
def test_the_witness_proves_the_envelope_in_rationals(seed):
    random = np.random.default_rng(seed)
    model = random_model(random, activation=ACTIVATION_NAMES[seed % 5], size=10.0 ** random.integers(-8, 8))
    model.network.layers[-1].weights[model.options.layer_hops[0]][0] = 0
    certificate = certify(model, random_graph(random, "directed weighted"))
    exact = np.vectorize(lambda number: Fraction(float(number)), otypes=[object])
    mu, slope = (Fraction(certificate.witness[name]) for name in ("operator_norm", "activation_slope"))
    matrix = exact(np.eye(3)) / slope
    for layer in model.network.layers:
        matrix = slope * matrix @ sum(mu**hop * abs(exact(w.numpy().T)) for hop, w in layer.weights.items())
    vector = exact(certificate.witness["envelope_vector"])
    assert all(vector > 0)
    assert all(matrix.T @ (matrix @ vector) <= Fraction(certificate.envelope_bound) ** 2 * vector)


def test_maxmin_never_gets_the_envelope():
    # The envelope of these weights is 0, yet sorting carries the input to the output.
    model = model_of([({1: [[1], [0]]}, [0, 0]), ({1: [[0, 1]]}, [0])], activation="maxmin", classify=False)
    certificate = certify(model, ONE_NODE)
    assert predict(model, {"x": [[-5]], "edges": []}).predictions.item() == -5
    assert (certificate.envelope_bound, certificate.method) == (None, "product")
    assert 1 <= certificate.lipschitz_bound < 1.000001


def test_one_gcn_layer_has_the_norm_of_its_weights():
    weight = np.array([[1.0, 1.0], [1.0, -1.0]])
    certificate = certify(model_of([({1: weight}, [0, 0])]), star(3, features=2))
    assert certificate.lipschitz_bound == pytest.approx(np.sqrt(2), rel=1e-8)
    assert certificate.attained == pytest.approx(np.sqrt(2), rel=1e-4)


@pytest.mark.parametrize(("activation", "slope"), [("silu", 1.0999), ("sigmoid", 0.25), ("tanh", 1)])
def test_each_activation_carries_its_slope(activation, slope):
    model = model_of([({1: [[1]]}, [0])] * 3, activation=activation, classify=False)
    assert certify(model, ONE_NODE).lipschitz_bound == pytest.approx(slope**2, rel=1e-8)
    points = torch.linspace(-8, 8, 16001, dtype=torch.float64, requires_grad=True)
    model.network.activation.apply(points).sum().backward()
    assert 0.9999 * slope < points.grad.abs().max() <= slope


def test_the_bound_comes_from_the_weights_and_not_the_options():
    model = model_of([({1: [[7]]}, [0])], lipschitz_bound=1, classify=False)
    assert certify(model, ONE_NODE).lipschitz_bound == pytest.approx(7)


def test_the_symmetric_sage_bound_is_used_only_where_the_operator_is_symmetric():
    turn = [[0, 1], [-1, 0]]
    model = model_of([({0: np.eye(2), 1: turn}, [0, 0])], architecture="sage")
    cycle = {"x": np.zeros((4, 2)), "edges": [[0, 1], [1, 2], [2, 3], [3, 0]]}
    directed = cycle | {"directed": True}
    assert predict(model, cycle).lipschitz_bound == pytest.approx(np.sqrt(2))
    assert Dense.of(to_bytes(model), directed).jacobian_norm(torch.zeros(4, 2).double()) == pytest.approx(2)
    assert predict(model, directed).lipschitz_bound >= 2
    assert certify(model, cycle).lipschitz_bound >= 2


@pytest.mark.parametrize("aggregation", ["mean", "sum"])
def test_a_star_gets_its_own_larger_bound(aggregation):
    model = model_of([({0: [[0]], 1: [[1]]}, [0])], architecture="sage", aggregation=aggregation, classify=False)
    path = {"x": [[0.0]] * 5, "edges": [[0, 1], [1, 2], [2, 3], [3, 4]]}
    assert certify(model, path).graphs < 2
    assert 10 <= predict(model, star(100, features=1)).lipschitz_bound < 10.001


def test_a_bound_that_overflows_is_no_certificate():
    model = model_of([({1: np.full((2, 2), 1e38)}, [0, 0])] * 12)
    graph = {"x": [[1.0, 2.0]], "edges": []}
    certificate = certify(model, graph)
    answer = predict(model, graph)
    assert certificate.lipschitz_bound is None and answer.lipschitz_bound is None
    assert certificate.statement.startswith("Nothing is promised")
    assert certificate.method is None and certificate.witness["envelope_vector"] is None
    assert answer.radius.tolist() == [0]


def test_a_regression_that_overflows_is_refused():
    model = model_of([({1: [[1e38]]}, [0])] * 12, classify=False)
    with pytest.raises(InputError, match="node 0 overflows"):
        predict(model, {"x": [[1.0]], "edges": []})


def test_the_statement_covers_the_graph_that_it_was_made_on():
    model = model_of([({1: [[1 / 3]]}, [0])], aggregation="sum", classify=False)
    with torch.inference_mode():
        certificate = certify(model, star(7, features=1))
    norm, bound = (float(figure) for figure in re.findall(r"at most ([\d.]+)", certificate.statement))
    assert norm == certificate.graphs >= 1 + np.sqrt(7)
    assert certificate.lipschitz_bound <= bound
