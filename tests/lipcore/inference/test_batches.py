"""The quicker ways to an answer: inputs in a batch, a request asked again, and rows in blocks."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lipcore import predict, read_graph
from lipcore.certification.rounding import forward
from lipcore.graph.nodes import with_readings
from lipcore.inference.predict import run_prediction, run_predictions
from lipcore.inference.request import PredictionRequest
from lipcore.models.matching import match
from lipcore.models.storage import to_bytes
from lipcore.networks.base import CPU
from tests.oracle import Dense
from tests.samples import GRAPH_KINDS, random_case, random_graph, random_model


def again(request, graph, x, **fields):
    return request.with_input(match(request.matched.model, *with_readings(graph, {"x": x, **fields})))


@pytest.mark.parametrize("seed", range(15))
def test_each_answer_of_a_batch_is_its_own_and_holds_the_extremes(seed):
    document, model = random_case(seed)
    graph = read_graph(document)
    dense = Dense.of(to_bytes(model), document)
    asked = {"tolerance": {"absolute": 0.2} if seed % 4 else {"l2": 0.2}, "tighten": False}
    first = PredictionRequest(match(model, graph), asked)
    xs = np.random.default_rng(seed).normal(size=(3, *graph.x.shape)) * np.array([1, 1e6, 1])[:, None, None]
    requests = [again(first, graph, x) for x in xs]
    assert all(one.can_share_a_batch for one in requests)
    for x, result in zip(xs, run_predictions(requests, CPU), strict=True):
        # A relative tolerance of 0 adds nothing, but takes the way for one input at a time.
        single = {"tolerance": asked["tolerance"] | ({"relative": 0} if seed % 4 else {})}
        alone = predict(model, document | {"x": x}, **asked | single)
        for name in ("predictions", "lower", "upper"):
            assert getattr(result, name) == pytest.approx(getattr(alone, name), rel=1e-12, abs=1e-13 * abs(x).max())
        if seed % 4:
            size = 0.2 * ~np.isin(np.arange(3), model.network.trusted)
            reached = dense(dense.extremes(x - size, x + size, steps=3))
            assert (result.lower <= reached).all() and (reached <= result.upper).all()


def test_a_question_is_asked_again_only_where_just_the_readings_differ():
    document, model = random_case(0)
    ids = [f"n{node}" for node in range(len(document["x"]))]
    x = np.array(document["x"])
    graph = read_graph(document | {"node_ids": ids})
    first = PredictionRequest(
        match(model, graph), {"nodes": [0], "tolerance": {"absolute": 1, "faulty_range": [-9, 9]}}
    )
    narrow = run_prediction(first, CPU)
    assert again(first, graph, x, node_ids=ids[::-1]) is None and again(first, graph, np.stack([x, x])) is None
    assert again(first, read_graph({"x": x, "edges": [], "node_ids": ids}), x) is None
    assert first.with_input(match(replace(model), graph)) is None
    gaps = again(first, graph, x, missing=np.ones(x.shape, bool))
    wide = run_prediction(gaps, CPU)
    assert not gaps.can_share_a_batch and (wide.upper - wide.lower > narrow.upper - narrow.lower).all()


@pytest.mark.parametrize("seed", range(10))
def test_rows_in_blocks_give_the_same_outputs_and_the_same_bound_on_rounding(seed, monkeypatch):
    random = np.random.default_rng(seed)
    document = random_graph(random, GRAPH_KINDS[seed % 7])
    model = random_model(random, depth=1 + seed % 3)
    graph = read_graph(document)

    def outputs():
        return forward.evaluate(model.network, model.operator(graph), graph.x, units=model.input_units, device=CPU)

    whole = outputs()
    monkeypatch.setattr(forward, "_BLOCK_ENTRIES", 9)
    blocks = outputs()
    assert blocks.values == pytest.approx(Dense.of(to_bytes(model), document)(document["x"]), rel=1e-9, abs=1e-12)
    assert blocks.error.at_input == pytest.approx(whole.error.at_input, rel=1e-12, abs=0)
    assert np.array_equal(blocks.inputs, whole.inputs)


@pytest.mark.parametrize("width", [1, 3, 16, 70])
def test_a_product_keeps_nothing_of_the_memory_that_it_is_written_to(width, monkeypatch):
    document, model = random_case(1)
    operator = model.operator(read_graph(document))
    signal = np.random.default_rng(0).normal(size=(operator.nodes, width))
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda tensor, shape: tensor.new_full(shape, torch.nan))
    assert operator.product(CPU, torch.float64)(torch.from_numpy(signal)).numpy() == pytest.approx(
        operator.matrix @ signal
    )


@pytest.mark.parametrize("tolerance", [{"absolute": 0.2}, {"l2": 0.2}])
@pytest.mark.parametrize("seed", [0, 5, 10])
def test_a_low_rank_operator_takes_a_batch(seed, tolerance):
    document, model = random_case(seed, aggregation="sym", defence="svd", svd_rank=2)
    xs = np.random.default_rng(seed).normal(size=(3, *np.shape(document["x"])))
    stacked = predict(model, document | {"x": xs}, tolerance=tolerance)
    for place, x in enumerate(xs):
        alone = predict(model, document | {"x": x}, tolerance=tolerance, explain=True)
        for name in ("predictions", "lower", "upper"):
            assert getattr(stacked, name)[place] == pytest.approx(getattr(alone, name), rel=1e-12, abs=1e-13)
