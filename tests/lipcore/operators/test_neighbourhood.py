"""A request about a few nodes is answered on their neighbourhood, as the whole graph would answer it."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from lipcore import predict, read_graph
from lipcore.inference.request import PredictionRequest
from lipcore.models.matching import match
from lipcore.models.storage import to_bytes
from lipcore.operators import neighbourhood
from tests.oracle import Dense
from tests.samples import ACTIVATION_NAMES, random_model

NODES = 24
REQUESTED = [13, 12, 13]


@pytest.fixture(autouse=True)
def on_tiny_graphs(monkeypatch):
    for name, value in {"SMALLEST_GRAPH": 0, "_MAX_NODE_FRACTION": 0.95, "_MAX_ENTRY_FRACTION": 1}.items():
        monkeypatch.setattr(neighbourhood, name, value)


def case(seed):
    """A weighted path with some short cuts, so that degrees at the rim count edges that leave the neighbourhood."""
    random = np.random.default_rng(seed)
    pairs = [(u, u + step) for u in range(NODES - 2) for step in (1, 2) if step == 1 or u % 5 == 0]
    edges = [[u, v, float(random.uniform(0.2, 2))] for u, v in pairs]
    document = {"x": random.normal(size=(NODES, 3)).tolist(), "edges": edges, "directed": seed % 2 == 1}
    options = {"activation": ACTIVATION_NAMES[seed % 6], "architecture": ("gcn", "sage", "poly")[seed // 2 % 3]}
    model = random_model(random, size=0.7, depth=1 if options["architecture"] == "poly" else 1 + seed % 3, **options)
    assert PredictionRequest(match(model, read_graph(document)), {"nodes": REQUESTED}).neighbourhood.nodes < NODES
    return document, model


@pytest.mark.parametrize("seed", range(12))
def test_scores_and_radii_are_the_whole_graphs_and_no_attack_beats_them(seed):
    document, model = case(seed)
    few = predict(model, document, nodes=REQUESTED)
    whole = predict(model, document)
    dense = Dense.of(to_bytes(model), document)
    assert few.scores == pytest.approx(dense(document["x"])[REQUESTED], rel=1e-9, abs=1e-12)
    assert (
        few.radius == pytest.approx(whole.radius[REQUESTED], rel=1e-9) and few.lipschitz_bound == whole.lipschitz_bound
    )
    budgets = np.zeros(NODES)
    budgets[REQUESTED] = np.minimum(few.radius, 1e3)
    assert (dense.attack(document["x"], budgets, steps=8)[REQUESTED] > 0).all()


@pytest.mark.parametrize("seed", range(12))
def test_intervals_are_the_whole_graphs_and_hold_the_extremes(seed):
    document, model = case(seed)
    model = replace(model, classes=None)
    x = np.array(document["x"])
    tolerance = [{"absolute": 0.1}, {"absolute": 0.1, "faulty": 1, "faulty_range": [-3, 3]}][seed % 4 == 0]
    options = {"tolerance": tolerance, "tighten": seed % 5 == 0, "explain": True}
    few = predict(model, document, nodes=REQUESTED, **options)
    whole = predict(model, document, **options)
    assert (few.lower >= whole.lower[REQUESTED] - 1e-9).all() and (few.upper <= whole.upper[REQUESTED] + 1e-9).all()
    assert few.explain.effects == pytest.approx(whole.explain.effects[REQUESTED], rel=1e-9, abs=1e-12)
    assert (few.explain.nodes == whole.explain.nodes[REQUESTED])[few.explain.effects > 0].all()
    dense = Dense.of(to_bytes(model), document)
    reached = dense(dense.extremes(x - 0.1, x + 0.1, steps=4))[:, REQUESTED]
    assert (few.lower <= reached).all() and (reached <= few.upper).all()


def test_a_missing_reading_elsewhere_is_still_reported():
    document, model = case(0)
    document["x"][0][0] = None
    assert "1 missing" in predict(model, document, nodes=REQUESTED, tolerance={"faulty_range": [0, 1]}).warnings[0]


def test_no_step_takes_memory_for_every_node():
    nodes = 100_000
    model = case(1)[1]
    edges = np.stack([np.arange(nodes - 1), np.arange(1, nodes)])
    graph = read_graph({"x": np.ones((nodes, 3)), "edge_index": edges, "node_ids": np.arange(nodes)})
    options = {"tolerance": {"absolute": 1}, "explain": True}
    predict(model, graph, nodes=["70", 5000], **options)
    tracemalloc.start()
    try:
        assert predict(model, graph, nodes=["700", 50], **options).node_ids == ("700", "50")
        assert tracemalloc.get_traced_memory()[1] < nodes
    finally:
        tracemalloc.stop()
