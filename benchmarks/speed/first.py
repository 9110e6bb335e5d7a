"""The first prediction on a new graph with hubs, with every radius, against one with a tenth of the nodes and edges.

Each is `predict` on a graph document in a new process, after one on a tiny graph. So it covers the checks, the hash,
the operator and the table of row products. The memory is how far the process's peak resident size rose.

The exact rows of that table grow faster than the edges until they meet its budget, and then cover fewer hops. So the
ratio is largest between sizes that are both within the budget.
"""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.generated import hub_graph
from benchmarks.speed.rows import Row, Setting, duration
from lipcore import Model, Options, fit, load, predict, save

EDGES = (10_000, 100_000, 1_000_000, 10_000_000)
_EDGES_PER_NODE = 10
_MAX_TIMES = 12


def _resident(name: str) -> int:
    found = re.search(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def _first(model_file: Path, graph_file: Path, threads: int) -> tuple[float, int]:
    """Seconds and bytes."""
    torch.set_num_threads(threads)
    model = load(model_file)
    document = dict(np.load(graph_file))
    predict(model, hub_graph(20, 40, features=model.network.inputs), device="cpu")
    before = _resident("VmRSS")
    began = time.perf_counter()
    predict(model, document, device="cpu")
    return time.perf_counter() - began, max(_resident("VmHWM") - before, 1)


def _measure(setting: Setting, model: Model, document: dict[str, np.ndarray]) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as folder:
        model_file = Path(folder, "model")
        graph_file = Path(folder, "graph.npz")
        save(model, model_file)
        np.savez(graph_file, allow_pickle=False, **document)
        if setting.small:
            return _first(model_file, graph_file, setting.threads)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_first, model_file, graph_file, setting.threads).result()


def rows(setting: Setting) -> Iterator[Row]:
    real = dict(np.load(setting.file()))
    features = real["x"].shape[1]
    sizes = (500, 5000) if setting.small else EDGES
    options = Options(lipschitz_bound=10, epochs=2 if setting.small else 50)
    model = fit(hub_graph(200, 2000, features=features), options, device="cpu")
    seconds, memory = _measure(setting, model, real)
    work = "The first prediction with radii"
    yield Row(
        work=f"{work}, {setting.graphs[0]}",
        ours=f"{duration(seconds)}, {memory / 1e6:,.0f} MB",
        peer="",
        ratio="",
        target="",
        met=None,
    )
    costs = (_measure(setting, model, hub_graph(size // _EDGES_PER_NODE, size, features=features)) for size in sizes)
    for edges, (fewer, ours) in zip(sizes[1:], pairwise(costs), strict=True):
        times = ours[0] / fewer[0]
        memories = ours[1] / fewer[1]
        yield Row(
            work=f"{work}, {edges:,} edges",
            ours=f"{duration(ours[0])}, {ours[1] / 1e6:,.0f} MB",
            peer=f"{duration(fewer[0])}, {fewer[1] / 1e6:,.0f} MB, a tenth of the edges",
            ratio=f"{times:.1f}× the time, {memories:.1f}× the memory",
            target=f"at most {_MAX_TIMES}×",
            met=max(times, memories) <= _MAX_TIMES,
        )
