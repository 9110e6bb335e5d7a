"""Radii, intervals and verdicts hold for the floats that are served, in cases built to break them."""

from fractions import Fraction

import numpy as np
import pytest

from lipcore import predict
from tests.samples import model_of

LEAVES = 100_000


@pytest.mark.parametrize("aggregation", ["sum", "mean", "sym"])
def test_a_hub_whose_neighbours_cancel(aggregation):
    random = np.random.default_rng(0)
    half = 1e9 * random.random(LEAVES // 2)
    x = np.concatenate([[0], half, 1e-3 - half])[:, None]
    graph = {"x": x, "edge_index": np.stack([np.arange(1, LEAVES + 1), np.zeros(LEAVES, int)]), "directed": True}
    model = model_of([({1: [[1], [0]]}, [0, 0])], architecture="sage", aggregation=aggregation)
    answer = predict(model, graph, nodes=[0], tolerance={"absolute": 1e-9})
    entry = {"sum": 1, "mean": 1 / LEAVES, "sym": LEAVES**-0.5}[aggregation]
    exact = float(sum(map(Fraction, x[:, 0]))) * entry
    assert answer.scores[0, 0] != exact and answer.lower[0, 0] < exact < answer.upper[0, 0]
    # The same readings in another order are summed with other roundings.
    for _ in range(3):
        other = predict(model, graph | {"x": np.vstack([x[:1], random.permutation(x[1:])])}, nodes=[0])
        assert answer.lower[0, 0] <= other.scores[0, 0] <= answer.upper[0, 0]
    assert answer.radius[0] <= exact / entry / LEAVES**0.5


@pytest.mark.parametrize("offset", [0, 1e6, 2.0**40])
@pytest.mark.parametrize("activation", ["relu", "tanh", "silu"])
def test_a_margin_of_a_few_ulps_and_up(activation, offset):
    bias, level = (0.5, np.tanh(0.5)) if activation == "tanh" else (1e3, 1e3)
    layers = [({1: [[0.3]]}, [bias]), ({1: [[0.7], [0]]}, [-0.7 * level, 0])]
    model = model_of(layers, activation=activation, offset=offset, scale=0.1)

    def served(x, **options):
        return predict(model, {"x": np.reshape(x, (-1, 1)), "edges": []}, **options)

    low = offset - 1
    high = offset + 1
    while low < (middle := (low + high) / 2) < high and high - low > 1e-18:
        low, high = (middle, high) if served(middle).predictions[0] else (low, middle)
    step = max(np.spacing(abs(high)), 1e-17)
    x = high + step * np.concatenate([np.arange(-4, 5), 4.0 ** np.arange(2, 20), -(4.0 ** np.arange(2, 20))])
    answer = served(x, tolerance={"absolute": 8 * step})
    assert not answer.radius[:9].any() and answer.radius.any() and "stable" in answer.verdict
    for fraction in np.linspace(-1, 1, 41):
        inside = x + fraction * answer.radius * float(np.float32(0.1))
        assert (served(inside).predictions == answer.predictions).all()
        moved = served(x + fraction * 8 * step)
        assert (answer.lower <= moved.scores).all() and (moved.scores <= answer.upper).all()
        assert (moved.predictions == answer.predictions)[answer.verdict == "stable"].all()


def test_a_limit_within_rounding_of_the_output_is_undecided():
    # Each sum has two terms, so 0.3 is rounded to 0.25 in whatever order a processor adds.
    model = model_of([({1: [[1, 1]]}, [0]), ({1: [[1]]}, [-(2.0**50)])], classify=False)
    graph = {"x": [[2.0**50, 0.3]], "edges": []}
    verdicts = [predict(model, graph, tolerance={"absolute": 0}, limits={"max": top}).verdict for top in (0.28, 1e3)]
    assert predict(model, graph).predictions < 0.28 and verdicts == [[["undecided"]], [["within"]]]
