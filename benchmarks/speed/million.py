"""A million nodes over HTTP with default settings: upload, train under a bound, and certify every node.

The memory is the sum of the resident sizes of all the stack's processes, sampled 50 times a second, so pages that they
share count more than once. An edge is an undirected pair.
"""

import io
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import psutil

from benchmarks.processes import resident_bytes
from benchmarks.speed import served
from benchmarks.speed.generated import hub_graph
from benchmarks.speed.rows import Row, Setting, duration
from benchmarks.stack import Stack, wait_for

NODES = 1_000_000
EDGES = 10_000_000
EPOCHS = 30
_BOUND = 10
_MAX_BYTES = 8e9
_MAX_TIMES = 2


@dataclass(frozen=True)
class _Journey:
    dataset: str
    nodes: int
    edges: int
    seconds: dict[str, float]
    """By step."""
    accuracy: float
    radius: float
    """The median."""


@contextmanager
def _watching(stack: Stack) -> Iterator[list[int]]:
    """The samples so far of the stack's memory."""
    samples: list[int] = []
    done = threading.Event()

    def watch() -> None:
        for turn in count():
            if turn % 10 == 0:
                processes = [psutil.Process(stack.process.pid), *stack.processes()]
            samples.append(resident_bytes(processes))
            if done.wait(0.02):
                return

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def _journey(stack: Stack, file: Path, epochs: int) -> _Journey:
    moments = [time.perf_counter()]
    with file.open("rb") as body:
        record = stack.http.post("/datasets", content=body, timeout=600).raise_for_status().json()
    moments.append(time.perf_counter())
    result = served.train(stack, dataset=record["id"], lipschitz_bound=_BOUND, epochs=epochs)
    moments.append(time.perf_counter())
    request = {"model": result["model"]}
    as_npz = {"Accept": "application/x-npz"}
    answer = stack.http.post("/predict", json=request, headers=as_npz, timeout=600).raise_for_status()
    moments.append(time.perf_counter())
    radius = np.load(io.BytesIO(answer.content))["radius"]
    if radius.shape != (record["nodes"],) or result["epochs"] != epochs:
        raise RuntimeError(f"{radius.shape} radii came back, after {result['epochs']} epochs.")
    seconds = dict(zip(("upload", "train", "certify"), (b - a for a, b in pairwise(moments)), strict=True))
    accuracy = result["metrics"]["test"]["accuracy"]
    return _Journey(record["id"], record["nodes"], record["edges"], seconds, accuracy, float(np.median(radius)))


def _epoch(stack: Stack, dataset: str, seconds: float) -> float:
    """The time of one, from the progress of a further job over about that long."""
    request = {"dataset": dataset, "lipschitz_bound": _BOUND, "epochs": 100_000, "patience": 100_000}
    job = stack.http.post("/train", json=request).raise_for_status().json()["id"]

    def after(epoch: int) -> tuple[int, float]:
        while not ((now := stack.job(job))["finished"] or (now["progress"] or {}).get("epoch", -1) > epoch):
            time.sleep(0.05)
        if now["finished"]:
            raise RuntimeError(f"The job ended early: {now['error']}")
        return now["progress"]["epoch"], time.perf_counter()

    try:
        first, began = last, ended = after(0)
        while ended - began < seconds:
            last, ended = after(last)
    finally:
        stack.http.post(f"/jobs/{job}/cancel")
        wait_for(lambda: stack.job(job)["finished"])
    return (ended - began) / (last - first)


def _per_edge(work: str, seconds: list[float], journeys: list[_Journey], peer: str, *, judged: bool = False) -> Row:
    theirs, ours = (taken / journey.edges for taken, journey in zip(seconds, journeys, strict=True))
    return Row(
        work=work,
        ours=f"{duration(seconds[1])}, {1e6 * ours:.3g} µs an edge",
        peer=f"{duration(seconds[0])}, {1e6 * theirs:.3g} µs an edge, {peer}",
        ratio=f"{ours / theirs:.2f}× per edge",
        target=f"at most {_MAX_TIMES}×" if judged else "",
        met=ours <= _MAX_TIMES * theirs if judged else None,
    )


def rows(setting: Setting) -> Iterator[Row]:
    nodes, edges, epochs = (200, 1000, 2) if setting.small else (NODES, EDGES, EPOCHS)
    with tempfile.TemporaryDirectory() as folder, served.service(setting) as (stack, _):
        tiny = Path(folder, "tiny.npz")
        large = Path(folder, "large.npz")
        np.savez(large, allow_pickle=False, **hub_graph(nodes, edges))
        if not setting.small:  # So that neither graph pays for the start of the worker.
            np.savez(tiny, allow_pickle=False, **hub_graph(200, 1000))
            _journey(stack, tiny, 2)
        with _watching(stack) as samples:
            both = [_journey(stack, file, epochs) for file in (setting.file(), large)]
        alone = [_epoch(stack, one.dataset, 0.01 if setting.small else 4) for one in both]
    peer = setting.graphs[0]
    ours = both[1]
    work = f"{ours.nodes:,} nodes, {ours.edges:,} edges: upload, {epochs} epochs, every radius"
    yield _per_edge(work, [sum(one.seconds.values()) for one in both], both, peer, judged=True)
    for step in ours.seconds:
        yield _per_edge(f"Of that: {step}", [one.seconds[step] for one in both], both, peer)
    yield _per_edge("Of that: one epoch", alone, both, peer)
    yield Row(
        work=f"Its peak memory, all processes (accuracy {ours.accuracy:.1%}, median radius {ours.radius:.2g})",
        ours=f"{max(samples) / 1e9:.2f} GB",
        peer="",
        ratio="",
        target=f"under {_MAX_BYTES / 1e9:g} GB",
        met=max(samples) < _MAX_BYTES,
    )
