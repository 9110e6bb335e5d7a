"""Intervals against the dense oracle, attacks, brute force and exact arithmetic."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
import torch

from lipcore import certify, predict
from lipcore.certification.robustness import intervals
from lipcore.models.model import Units
from lipcore.models.storage import from_bytes, to_bytes
from lipcore.networks.activations import ACTIVATIONS
from tests.oracle import Dense
from tests.samples import model_of, random_case, random_graph, random_model

RANGE = [-2.0, 3.0]


def case(seed, **options):
    graph, model = random_case(seed, **options)
    exposed = ~np.isin(np.arange(3), model.network.trusted)
    return graph, model, Dense.of(to_bytes(model), graph), np.array(graph["x"]), exposed


def assert_inside(answer, model, graph, oracle, points):
    """Both by the oracle, and as they are served."""
    served = predict(model, graph | {"x": points})
    for values in (oracle(points), served.predictions if served.scores is None else served.scores):
        assert (answer.lower <= values).all() and (values <= answer.upper).all()


@pytest.mark.parametrize("seed", range(30))
def test_no_attack_or_draw_leaves_a_box(seed):
    graph, model, oracle, x, exposed = case(seed, size=[0.7, 1e-5, 1e5, 2][seed % 4])
    noise = (np.array([0.3, 0.1, 0]) + 0.05 * np.abs(x)) * exposed
    draws = x + noise * np.random.default_rng(seed).choice([-1, -0.3, 0.6, 1], (50, *x.shape))
    points = np.concatenate([draws, oracle.extremes(x - noise, x + noise)])
    tolerance = {"absolute": [0.3, 0.1, 0], "relative": 0.05}
    loose, tight = (predict(model, graph, tolerance=tolerance, tighten=flag) for flag in (False, True))
    assert_inside(tight, model, graph, oracle, points)
    assert (loose.lower <= tight.lower).all() and (tight.upper <= loose.upper).all()


@pytest.mark.parametrize("seed", range(12))
def test_a_box_is_exact_for_weights_that_are_not_negative(seed):
    graph, model, oracle, x, _ = case(5 * seed, nonnegative=True, activation=["relu", "tanh", "sigmoid"][seed % 3])
    answer = predict(model, graph, tolerance={"absolute": 0.4}, tighten=False)
    np.testing.assert_allclose([answer.lower, answer.upper], [oracle(x - 0.4), oracle(x + 0.4)], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 8, 9, 13, 14])
def test_tightening_is_exact_where_the_network_is_linear(seed):
    graph, model, oracle, x, exposed = case(seed, activation="leaky_relu")
    values = oracle(oracle.extremes(x - 1e-5 * exposed, x + 1e-5 * exposed))
    answer = predict(model, graph, tolerance={"absolute": 1e-5})
    np.testing.assert_allclose(answer.upper - answer.lower, np.ptp(values, axis=0), rtol=0.01, atol=1e-7)


@pytest.mark.parametrize("seed", range(15))
def test_no_attack_leaves_an_l2_interval(seed):
    graph, model, oracle, x, exposed = case(seed)
    slopes = torch.autograd.functional.jacobian(oracle.net, oracle.units(x)).numpy().reshape(-1, *x.shape) * exposed
    steps = 0.4 * slopes * model.input_units.scale / (np.linalg.norm(slopes, axis=(1, 2), keepdims=True) + 1e-300)
    answer = predict(model, graph, tolerance={"l2": 0.4})
    assert_inside(answer, model, graph, oracle, np.concatenate([x + steps, x - steps]))
    assert ((answer.upper - answer.lower) / 2 <= 0.4001 * answer.lipschitz_bound * model.output_units.scale).all()


@pytest.mark.parametrize("budget", [intervals.TERMS_BUDGET, 0])
@pytest.mark.parametrize("seed", range(15))
def test_faulty_and_missing_nodes_by_brute_force(seed, budget, monkeypatch):
    monkeypatch.setattr(intervals, "TERMS_BUDGET", budget)
    graph, model, oracle, x, exposed = case(seed)
    missing = np.zeros(x.shape, bool)
    missing[0, 0] = seed % 2
    points = []
    for broken in combinations(range(len(x)), 1 + seed % 2):
        unbounded = missing | (np.isin(np.arange(len(x)), broken)[:, None] & exposed)
        low = np.where(unbounded, RANGE[0], x - 0.1 * exposed)
        high = np.where(unbounded, RANGE[1], x + 0.1 * exposed)
        points.append(oracle.extremes(low, high, steps=3))
    tolerance = {"absolute": 0.1, "faulty": 1 + seed % 2, "faulty_range": RANGE}
    answer = predict(model, graph | {"missing": missing}, tolerance=tolerance)
    assert_inside(answer, model, graph, oracle, np.concatenate(points))
    filled = np.where(missing, model.input_units.offset, x)
    np.testing.assert_allclose(answer.predictions, oracle(filled), rtol=1e-9, atol=1e-9)


def test_each_output_has_its_own_worst_nodes_in_each_direction():
    graph = {"x": [[1], [9], [5], [0]], "edges": [[0, 3, 1], [1, 3, 2], [2, 3, 3]], "directed": True}
    model = model_of([({1: [[1], [-1]]}, [0, 0])], classify=False, architecture="sage", aggregation="sum")
    answer = predict(model, graph, nodes=[3], tolerance={"faulty": 1, "faulty_range": [0, 10]}, explain=True)
    np.testing.assert_allclose([answer.lower, answer.upper], [[[34 - 18, -34 - 15]], [[34 + 15, -34 + 18]]])
    assert answer.explain.nodes[0, 0].tolist() == [1, 2, 0, 3]
    np.testing.assert_allclose(answer.explain.effects[0, 0], [18, 15, 9, 0])


@pytest.mark.parametrize("seed", range(20))
def test_a_stable_class_survives_every_attack(seed):
    graph, model, oracle, x, exposed = case(seed, classify=True)
    radius = predict(model, graph).radius
    assert (oracle.attack(x, radius, trusted=model.network.trusted)[radius > 0] > 0).all()
    verdicts = set()
    for size in np.geomspace(1e-4, 100, 7):
        answer = predict(model, graph, tolerance={"absolute": size})
        draws = x + size * exposed * np.random.default_rng(seed).choice([-1, 1], (300, *x.shape))
        points = np.concatenate([draws, oracle.extremes(x - size * exposed, x + size * exposed)])
        assert (oracle(points).argmax(axis=-1) == answer.predictions)[:, answer.verdict == "stable"].all()
        assert (answer.lower <= oracle(points)).all() and (oracle(points) <= answer.upper).all()
        verdicts |= set(answer.verdict)
    assert "stable" in verdicts


def test_a_margin_is_bounded_as_one_output():
    model = model_of([({1: [[1, 0.1], [1, -0.1]]}, [1, 0])])
    answer = predict(model, {"x": [[0, 0]], "edges": []}, tolerance={"absolute": 4.9}, explain=True)
    assert answer.lower[0, 0] < answer.upper[0, 1] and answer.verdict == ["stable"]
    np.testing.assert_allclose(answer.explain.effects, [[0.98]], rtol=1e-6)
    assert predict(model, {"x": [[0, 0]], "edges": []}, tolerance={"absolute": 5.1}).verdict == ["undecided"]


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_holds_with_gains_a_path_and_trusted_features(seed):
    graph, model, oracle, x, _ = case(seed)
    certificate = certify(from_bytes(to_bytes(model)), graph)
    random = np.random.default_rng(seed)
    points = [oracle.units(x + random.normal(size=x.shape)) for _ in range(5)]
    steepest = max(oracle.jacobian_norm(point, model.network.trusted) for point in points)
    assert max(steepest, certificate.attained) <= predict(model, graph).lipschitz_bound <= certificate.lipschitz_bound
    assert certificate.trusted_features == model.network.trusted
    if "linear_path" in oracle.tensors:
        rows = ~np.isin(np.arange(x.size) % 3, model.network.trusted)
        assert certificate.linear_path_bound == pytest.approx(np.linalg.norm(oracle.tensors["linear_path"][rows], 2))


@pytest.mark.parametrize("seed", range(6))
def test_a_tolerance_of_zero_gives_an_interval_of_rounding_width(seed):
    graph, model, *_ = case(seed)
    answer = predict(model, graph, tolerance={"absolute": 0, "faulty": 0})
    assert (answer.lower < answer.predictions).all() and (answer.predictions < answer.upper).all()
    assert (answer.upper - answer.lower).max() < 1e-7


@pytest.mark.parametrize("tighten", [False, True])
def test_offsets_that_cancel_do_not_break_an_interval(tighten):
    model = model_of([({1: [[3]]}, [2e7]), ({1: [[0.7]]}, [-1.4e7])], classify=False, offset=1e6, scale=0.3)
    model = replace(model, output_units=Units(np.float32([1e7]), np.float32([0.1])))
    answer = predict(model, {"x": [[1000000.03]], "edges": []}, tolerance={"absolute": 1e-9}, tighten=tighten)
    scale, weight, unit = (Fraction(float(np.float32(number))) for number in (0.3, 0.7, 0.1))
    for change in ("-1e-9", "1e-9"):
        hidden = 3 * (Fraction("0.03") + Fraction(change)) / scale + 20_000_000
        assert answer.lower[0, 0] <= 10**7 + unit * (weight * hidden - 14_000_000) <= answer.upper[0, 0]
    assert answer.upper - answer.lower < 1e-5


def test_silu_intervals_reach_into_the_dip():
    model = model_of([({1: [[1]]}, [0]), ({1: [[1]]}, [0])], classify=False, activation="silu")
    answer = predict(model, {"x": [[-2]], "edges": []}, tolerance={"absolute": 1.5})
    grid = torch.linspace(-3.5, -0.5, 300001, dtype=torch.float64)
    values = grid * grid.sigmoid()
    assert 0 <= values.min() - answer.lower[0, 0] < 1e-8 and 0 <= answer.upper[0, 0] - values.max() < 1e-8


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "silu"])
def test_each_curvature_is_an_upper_bound(name):
    grid = torch.linspace(-20, 20, 400001, dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(ACTIVATIONS[name].apply(grid).sum(), grid, create_graph=True)
    max_curvature = torch.autograd.grad(slope.sum(), grid)[0].abs().max()
    assert max_curvature <= ACTIVATIONS[name].curvature < 1.01 * max_curvature


def test_intervals_hold_for_an_operator_with_negative_entries():
    random = np.random.default_rng(0)
    graph = random_graph(random, "weighted")
    model = replace(random_model(random, aggregation="sym", defence="svd", svd_rank=2), classes=None)
    answer = predict(model, graph, tolerance={"absolute": 0.2, "faulty": 1, "faulty_range": RANGE}, explain=True)
    draws = graph["x"] + 0.2 * random.choice([-1, 1], (400, *np.shape(graph["x"])))
    draws[np.arange(400), random.integers(len(graph["x"]), size=400)] = random.choice(RANGE, (400, 3))
    values = predict(model, graph | {"x": draws}).predictions
    assert (answer.lower <= values).all() and (values <= answer.upper).all()


def test_tightening_covers_underflow_in_the_backward_pass():
    edges = [[node, node + 1, weight] for node, weight in enumerate([1e38] * 5 + [1e9] + [1e-36] * 8 + [1e-37])]
    graph = {"x": np.zeros((16, 1)), "edges": edges, "directed": True}
    model = model_of([({15: [[1]]}, [0])], classify=False, hops=[15], aggregation="sum")
    answer = predict(model, graph, nodes=[15], tolerance={"absolute": 1}, tighten=True)
    assert 0 < predict(model, graph | {"x": np.ones((16, 1))}).predictions[15, 0] <= answer.upper[0, 0]
