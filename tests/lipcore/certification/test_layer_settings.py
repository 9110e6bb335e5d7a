"""Every proof, for steep activations, layers with no activation and a head after the pooling."""

import json
from dataclasses import asdict, replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import torch

from lipclient import checker
from lipcore import InputError, Options, certify, fit, predict, to_pyg
from lipcore.models.model import function_hash
from lipcore.models.storage import from_bytes, to_bytes
from lipcore.networks.layered import layer_settings
from tests.lipcore.pyg.test_export import edges_of
from tests.oracle import Dense
from tests.samples import joined, model_of, molecules, random_graph

SLOPES = [("leaky_relu", 0.01), ("leaky_relu", 7), ("elu", None), ("elu", 6), ("sigmoid", None)]
POOLED = {"task": "graph_classification", "architecture": "sage"}


def case(seed):
    """Odd seeds have no negative weight and negative inputs, so that the steep side makes the bounds nearly tight."""
    random = np.random.default_rng(seed)
    activation, slope = SLOPES[seed % 5]
    head = seed % 3
    graph = joined([random_graph(random, kind) for kind in ("weighted", "path")])
    options = {"activation": activation, "negative_slope": slope, "architecture": "sage"}
    options |= {"linear_layers": [seed % 4] if seed % 4 < 3 else None}
    options |= POOLED | {"head_layers": head, "pooling": ["sum", "mean"][seed // 3 % 2]} if head else {}
    draw = (lambda *shape: 0.1 * random.random(shape)) if seed % 2 else (lambda *shape: random.normal(size=shape) / 2)
    layers = [
        ({hop: draw(outputs, inputs) for hop in range(1 if position >= 4 - head else 2)}, -0.1 * draw(outputs))
        for position, (inputs, outputs) in enumerate(pairwise([3, 4, 2, 4, 3]))
    ]
    graph["x"] = -0.2 * np.abs(graph["x"]) if seed % 2 else np.array(graph["x"])
    model = from_bytes(to_bytes(model_of(layers, **options)))
    return graph, model, Dense.of(to_bytes(model), graph), graph["x"]


def proven(model, graph, **changes):
    return checker.check(json.dumps(asdict(certify(model, graph)) | changes).encode(), to_bytes(model))


@pytest.mark.parametrize("seed", range(20))
def test_bounds_radii_and_intervals_hold_against_the_oracle_and_attacks(seed):
    graph, model, oracle, x = case(seed)
    answer = predict(model, graph, tolerance={"absolute": 0.1}, tighten=None if model.options.pooling else True)
    np.testing.assert_allclose(answer.scores, oracle(x), rtol=1e-9, atol=1e-9)
    assert oracle.jacobian_norm(oracle.units(x)) <= answer.lipschitz_bound
    assert answer.radius.all() and (oracle.attack(x, answer.radius, steps=5) > 0).all()
    values = oracle(oracle.extremes(x - 0.1, x + 0.1, steps=3))
    assert (answer.lower <= values).all() and (values <= answer.upper).all()
    assert (values.argmax(axis=-1) == answer.predictions)[:, answer.verdict == "stable"].all()
    faulty = predict(model, graph, tolerance={"faulty": 1, "faulty_range": [-2, 3]})
    values = oracle([np.where((np.arange(len(x)) == v)[:, None], end, x) for v in range(len(x)) for end in (-2, 3)])
    assert (faulty.lower <= values).all() and (values <= faulty.upper).all()
    assert proven(model, graph)
    exported = to_pyg(model)(torch.tensor(x), *edges_of(graph), torch.tensor(graph["graph_index"]))
    np.testing.assert_allclose(exported.detach(), answer.scores, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "gain"),
    [
        ({"activation": "leaky_relu", "negative_slope": 3}, 9),
        ({"activation": "leaky_relu", "negative_slope": 3, "linear_layers": [1]}, 3),
        ({"activation": "elu", "negative_slope": 0.5}, 1),
        ({"activation": "elu", "negative_slope": 2}, 4),
        ({"activation": "sigmoid", "linear_layers": [0]}, 0.25),
    ],
)
def test_the_bound_of_a_chain_is_exact_and_the_checker_takes_no_less(settings, gain):
    model = model_of([({1: [[1]]}, [0])] * 3, classify=False, **settings)
    graph = {"x": [[-1e-3]], "edges": []}
    certificate = certify(model, graph)
    assert gain <= certificate.lipschitz_bound == pytest.approx(gain) == pytest.approx(certificate.attained, rel=0.02)
    assert proven(model, graph)
    claims = dict.fromkeys(("lipschitz_bound", "envelope_bound", "product_bound"), 0.99 * gain)
    with pytest.raises(checker.RefusedError, match="above product_bound"):
        proven(model, graph, **claims, attained=None)
    assert function_hash(model) != function_hash(
        model_of([({1: [[1]]}, [0])] * 3, classify=False, activation=settings["activation"])
    )


def test_tightening_follows_a_steep_slope():
    layers = [({1: [[1], [1]]}, [0, 0]), ({1: [[1, -0.9]]}, [0])]
    model = model_of(layers, classify=False, activation="leaky_relu", negative_slope=50)
    answer = predict(model, {"x": [[-2]], "edges": []}, tolerance={"absolute": 1}, tighten=True)
    np.testing.assert_allclose([answer.lower[0, 0], answer.upper[0, 0]], [-15, -5], rtol=1e-5)


def test_rounding_before_the_pooling_is_covered_after_a_steep_head():
    half = 1e9 * np.random.default_rng(0).random(500)
    x = np.concatenate([half, -1e-3 - half])[:, None]
    layers = [({0: [[1]]}, [0]), ({0: [[1]]}, [0]), ({0: [[1], [0]]}, [0, 0])]
    options = {"pooling": "sum", "head_layers": 2, "linear_layers": [0], "negative_slope": 1000}
    model = model_of(layers, activation="leaky_relu", **POOLED, **options)
    answer = predict(model, {"x": x, "edges": []}, tolerance={"absolute": 0})
    exact = 1000 * float(sum(map(Fraction, x[:, 0])))
    assert answer.scores[0, 0] != exact and answer.lower[0, 0] < exact < answer.upper[0, 0]


def test_such_a_model_trains_under_its_bound():
    graph = molecules()
    settings = {"activation": "elu", "negative_slope": 2, "linear_layers": [0], "head_layers": 2, "pooling": "mean"}
    model = fit(graph, Options(architecture="sage", hidden=[8] * 3, lipschitz_bound=100, epochs=60, **settings))
    assert layer_settings(model.options).items() <= vars(model.network).items()
    assert model.training.metrics["test"]["accuracy"] > 0.9
    assert 50 < certify(model, graph).lipschitz_bound <= 100


def test_a_head_that_reads_neighbours_is_refused():
    model = model_of([({0: [[1]]}, [0]), ({1: [[1], [2]]}, [0, 0])], **POOLED, pooling="sum")
    with pytest.raises(InputError, match="after the pooling reads neighbours"):
        from_bytes(to_bytes(replace(model, options=replace(model.options, head_layers=1))))


@pytest.mark.parametrize(
    "options",
    [
        {"negative_slope": 0.2},
        {"negative_slope": -0.2, "activation": "elu"},
        {"linear_layers": [1], "hidden": [4]},
        {"linear_layers": [0, 0], "hidden": [4, 4]},
        {"linear_layers": [0], "hidden": [4], "architecture": "equilibrium"},
        {"head_layers": 1, "hidden": [4], "architecture": "sage"},
        {"head_layers": 2, "hidden": [4], "architecture": "sage", "pooling": "sum"},
        {"head_layers": 1, "hidden": [4], "architecture": "gcn", "pooling": "sum"},
    ],
)
def test_settings_that_do_not_fit_are_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Options(**options)
