"""The limits one by one, without a server: what they refuse, and what their defaults let through."""

import json
from concurrent.futures import ThreadPoolExecutor, as_completed

import anyio
import numpy as np
import pytest
from fastapi import HTTPException
from hypothesis import given, settings
from hypothesis import strategies as st

from lipcore import Graph, InputError, Options, read_files
from lipcore.certification.layered import LayeredCertifier
from lipcore.errors import TooLargeError
from lipcore.graph.caps import UNLIMITED
from lipcore.graph.document import from_document
from lipcore.graph.graph import Edges
from lipcore.models.cost import CostModel
from lipcore.models.matching import match
from lipcore.training.setup.plan import plan_training
from service.http.bodies import NPZ, Body
from service.http.scanning import check_json
from service.limits import admission
from service.limits.caps import caps_for
from service.limits.memory_gate import MemoryGate
from tests.files import CASE, EDGES, NODES
from tests.samples import model_of, npz, random_case, random_equilibrium
from worker.config.limits import Limits
from worker.jobs.kinds.train import check_training

DEFAULTS = Limits.model_construct()
TEXTS = st.text('[]{}"\\a≛', max_size=4)
VALUES = st.recursive(TEXTS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2))


def depth(value):
    inner = value.values() if isinstance(value, dict) else value
    return 0 if isinstance(value, str) else 1 + max(map(depth, inner), default=0)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(VALUES, max_size=2), st.sampled_from(["utf-8", "utf-16"]))
def test_nesting_is_counted_outside_text(value, encoding):
    content = json.dumps(value, ensure_ascii=False).encode(encoding)
    check_json(content, "It", deepest=depth(value), memory=UNLIMITED)
    with pytest.raises(InputError, match=f"nested {depth(value)} deep"):
        check_json(content, "It", deepest=depth(value) - 1, memory=UNLIMITED)


def test_a_small_file_unpacks_to_less_than_a_large_one_may():
    with pytest.raises(TooLargeError, match="LIPSERVE_MAX_UNPACK_RATIO"):
        Body(npz(x=np.zeros((40_000, 1000), bool)), NPZ, DEFAULTS.max_body_bytes).arrays()
    assert caps_for(DEFAULTS, 10**7).unpacked.most == DEFAULTS.max_body_bytes


@pytest.mark.parametrize(("name", "value"), [("nodes", 2), ("edges", 1), ("features", 1), ("document_bytes", 999)])
def test_files_are_held_to_each_setting(name, value):
    caps = caps_for(Limits.model_construct(**{f"max_{name}": value}))
    for files in ({"nodes": NODES.encode(), "edges": EDGES.encode()}, {"grid": CASE.encode()}):
        with pytest.raises(TooLargeError, match=f"limit of {value}.*LIPSERVE_MAX_{name.upper()}"):
            read_files(**files, limit=caps)


def test_a_million_nodes_and_ten_million_edges_fit(monkeypatch):
    monkeypatch.setattr(LayeredCertifier, "bound", 1.0)  # To prove it would build the operator.

    def zeros(*shape):
        return np.broadcast_to(np.float32(0), shape)

    x = zeros(10**6, 64)
    index = zeros(2, 10**7)
    caps_for(DEFAULTS).check_document({"x": x, "edge_index": index})
    graph = Graph(x=x, edges=Edges(10**6, index, zeros(10**7), None, False))
    model = model_of([({1: zeros(outputs, 64)}, zeros(outputs)) for outputs in (64, 64, 64, 10)])
    with admission.predicting(match(model, graph), {}, DEFAULTS), pytest.raises(TooLargeError, match="MAX_MEMORY"):
        admission.predicting(match(model, graph), {}, Limits.model_construct(max_memory_bytes=10**9)).__enter__()


def test_every_real_data_set_can_be_sent_and_trained_on(real_data):
    paths = sorted(real_data.rglob("*.npz"))
    assert paths
    for path in paths:
        graph = from_document(Body(path.read_bytes(), NPZ, DEFAULTS.max_body_bytes).arrays()[0])
        check_training(plan_training(graph, Options(hidden=[256] * 3)), DEFAULTS)


@pytest.mark.parametrize("seed", range(10))
def test_the_estimate_of_a_models_size_is_close(seed):
    graph, model = random_case(seed)
    model = model if seed else random_equilibrium(np.random.default_rng(0), graph, hidden=(5, 6))
    real = 4 * sum(tensor.numel() for tensor in model.network.tensors)
    assert 0.7 * real <= CostModel.of(model).stored_bytes <= 3 * real


def test_large_requests_take_turns_and_small_ones_pass():
    gate = MemoryGate(small=10)
    events = []

    async def request(name, size):
        async with gate.reserve(size, 100):
            events.append(name)
            for _ in range(5):
                await anyio.lowlevel.checkpoint()
            events.append(f"{name} ends")

    async def together():
        async with anyio.create_task_group() as group:
            for name, size in (("huge", 500), ("large", 60), ("small", 10)):
                group.start_soon(request, name, size)

    anyio.run(together)
    assert events.index("small") < events.index("huge ends") < events.index("large")


def test_waiting_threads_leave_some_for_small_requests():
    gate = MemoryGate(small=10)

    def request():
        with gate.reserve_in_thread(60, 100):
            return "done"

    with ThreadPoolExecutor(5) as pool:
        with gate.reserve_in_thread(60, 100):
            waiting = [pool.submit(request) for _ in range(5)]
            turned_away = next(as_completed(waiting))
        error = turned_away.exception()
        assert isinstance(error, HTTPException) and error.status_code == 503
        assert [one.result() for one in waiting if one is not turned_away] == ["done"] * 4
