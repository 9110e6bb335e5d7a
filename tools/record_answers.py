"""Writes a line for each of some thousands of requests: a digest of the answer, with its warnings, or the error.

Run it before and after a change that must alter no behaviour, on one machine, and compare the two files:

    python -m tools.record_answers before.txt

It uses only the public interface and the REST API, so the same script runs on any release.
"""

import argparse
import dataclasses
import hashlib
import itertools
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import torch

import lipcore
from benchmarks.stack import running_stack
from lipcore import AttackOptions, Graph, LipcoreError, Model, Options

Case = tuple[str, Callable[[], object]]

EXAMPLES = Path(__file__).parent.parent / "examples"

NOT_COMPARED = ("certificate_seconds", "_plan")

BAD_VALUES: tuple[object, ...] = (
    None,
    True,
    0,
    -1,
    3,
    0.5,
    1e40,
    float("nan"),
    "",
    "3",
    "auto",
    "relu",
    [],
    [2, 2],
    [0.5],
    ["a"],
    {},
)

QUERIES: list[dict[str, Any]] = [
    {},
    {"nodes": [2, 0]},
    {"nodes": [1], "tolerance": {"absolute": 0.1}},
    {"nodes": ["absent"]},
    {"snapshot": -1, "tolerance": {"relative": 0.02}, "tighten": True},
    {"snapshot": -1, "tolerance": {"absolute": 0.05}, "tighten": False, "limits": {"min": 0, "max": 55}},
    {"snapshot": -1, "tolerance": {"faulty": 1, "faulty_range": [-1, 60]}, "explain": True},
    {"tolerance": {"absolute": 0.01}, "coverage": 0.8},
    {"tolerance": {"absolut": 1}},
    {"limits": {"max": 1}},
    {"tighten": True},
]

ATTACKS: list[dict[str, Any]] = [
    {"epsilons": [0.1, 1], "steps": 3},
    {"epsilons": [0.05], "steps": 2, "norm": "linf", "attacked_nodes": [0, 1]},
]


def sample_graphs() -> dict[str, Graph]:
    random = np.random.default_rng(0)
    classes = np.arange(60) % 3
    x = 2 * np.eye(3, 4)[classes] + random.normal(size=(60, 4))
    edges = np.argwhere(np.triu(random.random((60, 60)) < 0.08, 1)).tolist()
    paths = [[node, node + 1] for node in range(59) if node % 3 < 2]
    many = {"x": x, "edges": paths, "graph_index": np.arange(60) // 3}
    documents: dict[str, Any] = {
        "classes": {"x": x, "edges": edges, "y": classes},
        "targets": {"x": x, "edges": edges, "y": x[:, :2] ** 2, "feature_names": list("abcd"), "directed": True},
        "edge labels": {"x": x, "edges": edges, "y": classes, "edge_attr": random.normal(size=(len(edges), 2))},
        "graph classes": many | {"y": np.arange(20) % 2},
        "graph targets": many | {"y": random.normal(size=(20, 1))},
    }
    graphs = {name: lipcore.read_graph(document) for name, document in documents.items()}
    traffic = EXAMPLES / "traffic"
    graphs["traffic"] = lipcore.read_files(series=traffic / "speeds.csv", edges=traffic / "distances.csv")
    grid = EXAMPLES / "grid"
    graphs["grid"] = lipcore.read_files(grid=grid / "valley.m", series=grid / "history.csv", target="vm_pu,va_degree")
    return graphs


def training_runs() -> Iterator[tuple[str, dict[str, Any]]]:
    for architecture, aggregation in itertools.product(("gcn", "sage", "poly", "equilibrium"), ("sym", "mean", "sum")):
        yield "classes", {"architecture": architecture, "aggregation": aggregation, "lipschitz_bound": 3}
    for defence in ("adversarial", "spectral", "smoothing", "jaccard", "svd", "rgcn"):
        yield "classes", {"defence": defence}
        yield "targets", {"defence": defence, "lipschitz_bound": None}
    for weights in ("signed", "nonnegative", "orthogonal", None):
        yield "classes", {"weights": weights}
    for activation in ("leaky_relu", "tanh", "sigmoid", "silu"):
        yield "targets", {"activation": activation, "lipschitz_bound": 2, "trusted_features": ["b"]}
    for solver, bound in itertools.product(("lagrangian", "fixed_point"), (4, None)):
        yield "edge labels", {"architecture": "equilibrium", "solver": solver, "lipschitz_bound": bound}
    yield "targets", {"architecture": "equilibrium", "hidden": [4, 3], "trusted_features": [0]}
    for data, pooling in itertools.product(("graph classes", "graph targets"), ("sum", "mean")):
        yield data, {"pooling": pooling, "lipschitz_bound": 5}
        yield data, {"pooling": pooling, "lipschitz_bound": 5, "architecture": "equilibrium"}
    for per_node in (True, False):
        yield "traffic", {"per_node": per_node, "lipschitz_bound": 2, "epochs": 1}
        yield "grid", {"per_node": per_node, "input_scale": "standard", "output_scale": "standard", "epochs": 1}


def plain(value: Any) -> Any:
    """As JSON, with every bit of an array in its hash."""
    if isinstance(value, Graph):
        return [value.hash, value.warnings]
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    if isinstance(value, Mapping):
        return {str(name): plain(entry) for name, entry in value.items() if name not in NOT_COMPARED}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, np.ndarray):
        return [value.shape, hashlib.sha256(np.ascontiguousarray(value).tobytes()).hexdigest()]
    return value


def describe(call: Callable[[], object]) -> str:
    try:
        result = plain(call())
    except LipcoreError as error:
        return f"{type(error).__name__}: {error}"
    digest = hashlib.sha256(json.dumps(result, sort_keys=True, default=str).encode()).hexdigest()[:16]
    words = [result.get(name) for name in ("warnings", "statement", "detail")] if isinstance(result, dict) else []
    return " ".join([digest, *(str(text) for text in words if text)])


def option_cases() -> Iterator[Case]:
    traffic = EXAMPLES / "traffic"
    read = partial(lipcore.read_files, series=traffic / "last-hour.csv", edges=traffic / "distances.csv")
    makers: list[tuple[Callable[..., object], list[str]]] = [
        (Options, [field.name for field in dataclasses.fields(Options)]),
        (partial(AttackOptions, epsilons=(1,)), [field.name for field in dataclasses.fields(AttackOptions)]),
        (read, ["target", "ignore", "missing_value", "layout", "time_zone", "skip_rows", "encoding", "separater"]),
    ]
    for make, names in makers:
        for name, value in itertools.product(names, BAD_VALUES):
            yield f"option {name}={value!r}", partial(make, **{name: value})
    runs = [options for _, options in training_runs()]
    for first, second in itertools.combinations(runs, 2):
        yield f"options {first | second}", partial(Options, **first | second)


def pyg_outputs(model: Model) -> object:
    return {name: tensor.numpy() for name, tensor in lipcore.to_pyg(model).state_dict().items()}


def library_cases(model: Model, graph: Graph, others: list[Graph]) -> Iterator[Case]:
    yield "certify", partial(lipcore.certify, model)
    yield "certify on the graph", partial(lipcore.certify, model, graph)
    yield "split", partial(lipcore.split_of, model, graph)
    yield "export", partial(pyg_outputs, model)
    yield "init", lambda: lipcore.certify(lipcore.fit(graph, Options(epochs=1, lipschitz_bound=None), init=model))
    for query in QUERIES:
        yield f"predict {query}", partial(lipcore.predict, model, graph, **query)
    for position, other in enumerate(others):
        yield f"predict on graph {position}", partial(lipcore.predict, model, other)
    for options in ATTACKS:
        yield f"attack {options}", partial(lipcore.attack, model, graph, AttackOptions(**options))


def answer(http: httpx.Client, method: str, path: str, **request: Any) -> object:
    """Without what differs from run to run: times, signatures and the ids of requests."""
    text = http.request(method, path, **request).text
    return json.loads(re.sub(r'"(created|request_id|signature|envelope)":"[^"]*"', r'"\1":""', text))


def service_cases(http: httpx.Client, weights: bytes, graph: Graph) -> Iterator[Case]:
    imported = http.post("/models", files={"weights": weights}).json()
    model = imported.get("id", "absent")
    latest = graph.x[-12:].tolist() if graph.x.ndim == 3 else graph.x.tolist()
    fields = {name: getattr(graph, name) for name in ("node_ids", "feature_names", "graph_index")}
    document = {"x": latest, "edge_index": graph.edges.index, "edge_weight": graph.edges.weight, **fields}
    document |= {"directed": graph.edges.directed, "edge_attr": graph.edges.attr}
    document["timestamps"] = graph.timestamps and graph.timestamps[-12:]
    sent = {name: np.asarray(value).tolist() for name, value in document.items() if value is not None}
    yield "certificate", partial(answer, http, "GET", f"/certificate/{model}")
    yield "KServe metadata", partial(answer, http, "GET", f"/v2/models/{model}")
    for query in QUERIES:
        yield f"POST {query}", partial(answer, http, "POST", "/predict", json={"model": model, "graph": sent, **query})


def all_cases(folder: Path, http: httpx.Client) -> Iterator[Case]:
    yield from option_cases()
    graphs = sample_graphs()
    for data, options in training_runs():
        title = f"{data} {options}"
        try:
            model = lipcore.fit(graphs[data], Options(**{"epochs": 4, **options}), device="cpu")
        except LipcoreError as error:
            yield title, partial(dict, detail=str(error))
            continue
        lipcore.save(model, path := folder / "model.safetensors")
        yield title, hashlib.sha256(path.read_bytes()).hexdigest
        local = library_cases(lipcore.load(path), graphs[data], list(graphs.values()))
        for name, call in itertools.chain(local, service_cases(http, path.read_bytes(), graphs[data])):
            yield f"{title}: {name}", call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output: Path = parser.parse_args().output
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, running_stack(Path(folder, "data")) as stack:
        lines = [f"{name}\t{describe(call)}\n" for name, call in all_cases(Path(folder), stack.http)]
    output.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
