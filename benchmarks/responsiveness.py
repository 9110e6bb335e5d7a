"""How long a health check and a small prediction wait while a real server handles one large request.

Each figure is the median, over the repeats, of the longest wait during the large request.
"""

import argparse
import gc
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import orjson

from benchmarks.common import machine, print_header, print_row
from benchmarks.speed.wire import Connection, post
from benchmarks.stack import Stack, running_stack

_HEALTH = b"GET /healthz HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
_PAUSE_SECONDS = 0.02
_SMALL_NODES = 50


def _json(document: Any) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def _ring(nodes: int) -> dict[str, Any]:
    sources = np.arange(nodes)
    x = np.random.default_rng(0).normal(size=(nodes, 2)).round(3)
    return {"x": x, "edges": np.stack([sources, np.roll(sources, 1)], axis=1)}


def _tensor(name: str, datatype: str, array: Any) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": array.shape, "data": array.ravel()}


def large_requests(http: httpx.Client, nodes: int) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The name, the path and the arguments of `httpx.post` for each kind of large request."""
    ring = _ring(nodes)
    one_row = {"model": "ring", "nodes": [0]}
    yield "Rows of numbers", "/predict", {"content": _json({**one_row, "graph": ring})}

    ids = [f"n{node}" for node in range(nodes)]
    named = {"x": ring["x"], "node_ids": ids, "edges": [[ids[one], ids[other]] for one, other in ring["edges"]]}
    yield "Lists of ids", "/datasets", {"content": _json(named)}

    dataset = http.post("/datasets", content=_json(named)).raise_for_status().json()["id"]
    stored = {"model": "ring", "dataset": dataset, "tolerance": {"absolute": 0.1}}
    yield "New readings", "/predict", {"content": _json({**stored, **one_row, "x": ring["x"]})}

    limits = {"nodes": {node: {"min": -9, "max": 9} for node in ids}}
    yield "Objects by id", "/predict", {"content": _json({**stored, **one_row, "limits": limits})}
    yield "A large answer", "/predict", {"content": _json({**stored, "limits": {"max": 9}})}

    inputs = [_tensor("x", "FP64", ring["x"]), _tensor("edge_index", "INT64", ring["edges"].T)]
    yield "KServe JSON", "/v2/models/ring/infer", {"content": _json({"inputs": inputs})}

    node_table = "id,a,b\n" + "".join(f"{node},{a},{b}\n" for node, (a, b) in zip(ids, ring["x"].tolist(), strict=True))
    edge_table = "source,target\n" + "".join(f"{one},{other}\n" for one, other in named["edges"])
    files = {"nodes": ("nodes.csv", node_table.encode()), "edges": ("edges.csv", edge_table.encode())}
    yield "A form of CSV files", "/datasets", {"files": files}


def longest_wait(port: int, request: bytes, large: "Future[httpx.Response]") -> float:
    longest = 0.0
    with closing(Connection(port)) as connection:
        while not large.done():
            began = time.perf_counter()
            connection.ask(request)
            longest = max(longest, time.perf_counter() - began)
            time.sleep(_PAUSE_SECONDS)
    return longest


def measure(port: int, send: Callable[[], httpx.Response]) -> tuple[httpx.Response, list[float]]:
    """The large request's answer. Then its seconds, and the longest waits of a health check and a small prediction."""
    # A prediction on a whole graph runs in a thread, so it waits for the interpreter's lock most often.
    small = post("/predict", _json({"model": "ring", "graph": _ring(_SMALL_NODES), "tolerance": {"absolute": 0.1}}))
    with ThreadPoolExecutor(3) as pool:
        large = pool.submit(send)
        waits = [pool.submit(longest_wait, port, request, large) for request in (_HEALTH, small)]
        return large.result(), [large.result().elapsed.total_seconds(), *(wait.result() for wait in waits)]


def report(stack: Stack, arguments: argparse.Namespace) -> None:
    graph = _ring(_SMALL_NODES)
    training = {"graph": {**graph, "y": graph["x"]}, "name": "ring", "task": "node_regression", "epochs": 2}
    stack.finished(stack.http.post("/train", content=_json(training)).raise_for_status().json()["id"])
    print_header("Request", "Status", "Sent, MB", "Answer, MB", "Seconds", "/healthz, s", "Small /predict, s")
    port = stack.http.base_url.port or 80
    for name, path, content in large_requests(stack.http, arguments.nodes):
        if arguments.only and name not in arguments.only:
            continue
        request = stack.http.build_request("POST", path, **content)
        sent = len(request.read())
        runs = [measure(port, partial(stack.http.send, request)) for _ in range(arguments.repeats)]
        answer = runs[0][0]
        medians = [statistics.median(column) for column in zip(*(figures for _, figures in runs), strict=True)]
        sizes = [f"{size / 1e6:.0f}" for size in (sent, len(answer.content))]
        print_row([name, str(answer.status_code), *sizes, *(f"{seconds:.2f}" for seconds in medians)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_250_000, help="The size of each large request.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", help="The names of the requests to send. By default, all.")
    parser.add_argument("--source", type=Path, nargs="+", default=[Path.cwd()], help="The checkouts to compare.")
    arguments = parser.parse_args()
    gc.disable()  # A collection here would count as a wait for the server.
    print(machine())
    for source in arguments.source:
        print(f"\n{source}\n")
        variables = {"PYTHONPATH": str(source.resolve())}
        with (
            tempfile.TemporaryDirectory() as folder,
            running_stack(Path(folder), cwd=source, environment=variables) as stack,
        ):
            report(stack, arguments)


if __name__ == "__main__":
    main()
