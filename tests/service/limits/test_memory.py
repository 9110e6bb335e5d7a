"""Admission's estimates and the cache's accounts, against the bytes that are really allocated."""

import gc
import weakref

import numpy as np
import pytest

from benchmarks.allocations import allocated_bytes
from benchmarks.memory import BOX, CASES, TIGHTEN, Case, make_graph, make_model, measure
from lipcore import predict
from lipcore.cache import CACHE
from lipcore.errors import TooLargeError
from lipcore.models import examples
from lipcore.models.matching import match
from lipcore.models.model import frozen_network, sealed
from lipcore.models.storage import to_bytes
from lipcore.operators.cache import keep_only_operators_of
from service.caching import LoadedObjects
from service.limits import admission
from worker.config.limits import Limits
from worker.config.settings import Settings

CLASSIFIER = Case("ring", 200, (300, 64, 16), BOX, {"trusted_features": [0]}, classes=True)


@pytest.fixture(autouse=True)
def empty_cache():
    budget = CACHE.budget
    CACHE.resize(1)
    CACHE.resize(budget)
    keep_only_operators_of(())
    yield
    CACHE.resize(budget)


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("plain, wide outputs", 4),
        ("first use of a large model", 2),
        ("radii, star", 8),
        ("box, wide hidden layers", 4),
        ("tighten, wide hidden layers", 4),
        ("tighten, unasked", 2),
        ("faulty, all rows kept", 2),
        ("explain, many rows", 4),
        ("linear path, classes", 3),
        ("low rank, dense SVD", 2),
        ("snapshots, plain", 1),
        ("import, linear path", 3),
        ("attack, numbers", 8),
    ],
)
def test_the_estimate_covers_the_peak(name, factor):
    peak, estimate = measure(CASES[name].smaller(factor))
    assert estimate / 30 < peak <= estimate


def test_the_centre_of_a_star_is_tightened_within_the_limit_or_refused():
    star = CASES["tighten, wide outputs"]
    peak, estimate = measure(star)
    assert peak <= estimate <= 2**28
    matched = match(make_model(star), make_graph(star))
    limits = Limits.model_construct(max_memory_bytes=int(estimate) - 10**6)
    with admission.predicting(matched, BOX | {"nodes": [0]}, limits):
        pass
    with pytest.raises(TooLargeError, match=r"LIPSERVE_MAX_MEMORY_BYTES"):
        admission.predicting(matched, TIGHTEN | {"nodes": [0]}, limits).__enter__()


def test_chunks_do_not_change_a_tightened_interval(monkeypatch):
    case = Case("hubs", 30, (3, 8, 5), path=True)
    model = make_model(case)
    whole = predict(model, make_graph(case), **TIGHTEN)
    monkeypatch.setattr(examples, "_BATCH_ENTRIES", 3 * 30 * 8)
    assert predict(model, make_graph(case), **TIGHTEN).upper == pytest.approx(whole.upper, rel=1e-12)
    assert (whole.upper < predict(model, make_graph(case), **BOX).upper).any()


def test_the_limits_in_an_answer_count_toward_its_size():
    case = Case("ring", 100, (2, 10))
    matched = match(make_model(case), make_graph(case))
    limits = Limits.model_construct(max_document_bytes=400_000)
    with admission.predicting(matched, BOX, limits):
        pass
    with pytest.raises(TooLargeError, match="The answer"):
        admission.predicting(matched, BOX | {"limits": {"max": 1}}, limits).__enter__()


def test_what_is_kept_for_one_graph_or_question_is_not_used_for_another():
    cases = [
        Case(kind, 40, (3, 8, 4), options={"aggregation": "sum", "trusted_features": [0]}, classes=True)
        for kind in ("ring", "star")
    ]
    shared = sealed(make_model(cases[0]))
    for case in cases * 2:
        for tolerance in ({"absolute": 0.01}, {"l2": 0.01}, {"absolute": 0, "faulty": 1, "faulty_range": [-9, 9]}):
            warm = predict(shared, make_graph(case), tolerance=tolerance)
            cold = predict(make_model(case), make_graph(case), tolerance=tolerance)
            assert warm.lipschitz_bound == cold.lipschitz_bound
            for field in ("radius", "lower", "upper", "verdict"):
                assert np.array_equal(getattr(warm, field), getattr(cold, field))


def test_a_cached_classifier_is_counted_as_what_it_holds():
    loaded = LoadedObjects(Settings())
    graph = make_graph(CLASSIFIER)
    stored = len(to_bytes(make_model(CLASSIFIER)))

    def ask():
        result = predict(loaded.model("m", lambda: make_model(CLASSIFIER)), graph, **BOX)
        assert len(set(result.predictions[result.verdict == "undecided"])) >= 12

    ask()
    loaded.clear()
    keep_only_operators_of(())
    held, _ = allocated_bytes(lambda: (ask(), gc.collect()))
    assert 0.85 * held <= CACHE.used_bytes <= 1.3 * held
    assert held < 60 * stored
    loaded.clear()


def uploaded(client, case):
    graph = make_graph(case)
    dataset = client.post("/datasets", json={"x": graph.x.tolist(), "edge_index": graph.edges.index.tolist()})
    dataset = dataset.raise_for_status().json()["id"]
    model = client.post("/models", params={"dataset": dataset}, content=to_bytes(make_model(case)))
    return model.raise_for_status().json()["id"], dataset


def upper(client, model):
    return client.post("/predict", json={"model": model, **BOX}).raise_for_status().json()["upper"]


def test_deleting_a_model_and_its_data_set_frees_them(alone):
    client = alone()
    context = client.app.state.context
    model, dataset = uploaded(client, CLASSIFIER)
    upper(client, model)
    network = weakref.ref(frozen_network(context.model(model)))
    graph = weakref.ref(context.graph(dataset))
    operator = weakref.ref(context.model(model).operator(graph()))
    before = CACHE.used_bytes
    client.delete(f"/models/{model}").raise_for_status()
    assert network() is None
    assert 0 < CACHE.used_bytes < before / 4
    client.delete(f"/datasets/{dataset}").raise_for_status()
    assert (graph(), operator(), CACHE.used_bytes) == (None, None, 0)


@pytest.mark.parametrize("budget", [1, 10**6])
def test_the_budget_is_kept_and_changes_no_answer(alone, budget):
    client = alone(max_cache_bytes=budget)
    model, _ = uploaded(client, CLASSIFIER)
    expected = predict(make_model(CLASSIFIER), make_graph(CLASSIFIER), **BOX).upper
    network = weakref.ref(frozen_network(client.app.state.context.model(model)))
    for _ in range(2):
        assert np.array_equal(upper(client, model), expected)
        assert CACHE.used_bytes <= budget
    gc.collect()
    assert network() is None
