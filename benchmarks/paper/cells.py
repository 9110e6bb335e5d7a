"""The experiments, as cells: one model each, with what is measured on it."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from benchmarks.resume import read_rows
from lipcore import AttackOptions, Options, attack, certify, fit, read_graph

BOUNDS = (30, 20, 10, 5, 3)
DEPTHS = tuple(range(2, 11))
ACTIVATIONS = ("relu", "leaky_relu", "tanh", "sigmoid", "silu")
BUDGETS = (10, 30, 100)
ATTACK: dict[str, Any] = {"epsilons": BUDGETS, "method": "smooth", "steps": 100}

_EVERY: dict[str, Any] = {"input_scale": "standard", "lipschitz_bound": None, "epochs": 400, "patience": 100}
_NONNEGATIVE = {"weights": "nonnegative"}
_ORTHOGONAL = {"weights": "orthogonal", "lipschitz_bound": 3, "patience": 400}

OURS: dict[str, dict[str, Any]] = {
    "Non-negative, bound 10": {**_NONNEGATIVE, "lipschitz_bound": 10},
    "Signed, bound 10": {"lipschitz_bound": 10},
    "Orthogonal 64-64, bound 3": {**_ORTHOGONAL, "hidden": [64, 64]},
    "Orthogonal 64-64-64, bound 3": {**_ORTHOGONAL, "hidden": [64, 64, 64]},
}
OTHERS: dict[str, dict[str, Any]] = {
    "No defence": {},
    "Adversarial training": {"defence": "adversarial"},
    "Spectral normalisation, bound 10": {"defence": "spectral", "lipschitz_bound": 10},
    "Randomised smoothing": {"defence": "smoothing"},
    "GCN-Jaccard": {"defence": "jaccard"},
    "SVD-GCN": {"defence": "svd"},
    "RGCN": {"defence": "rgcn"},
}
_ONLY_GCN = ("Orthogonal", "RGCN")


@dataclass(frozen=True)
class Cell:
    dataset: str
    options: dict[str, Any]
    attack: dict[str, Any] | None

    @property
    def key(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)


def read_results(path: Path) -> dict[str, dict[str, Any]]:
    """Figures by cell."""
    return {Cell(row["dataset"], row["options"], row["attack"]).key: row["figures"] for row in read_rows(path)}


def cells(dataset: str, architecture: str, seed: int) -> Iterator[tuple[str, Any, Cell]]:
    """Each cell, after its experiment and its place in it. Experiments share the cells that they have in common."""
    attacked = list((OURS | OTHERS).values())

    def cell(options: dict[str, Any]) -> Cell:
        whole = _EVERY | {"architecture": architecture, "seed": seed} | options
        return Cell(dataset, whole, ATTACK if options in attacked else None)

    yield "clean", "plain", cell({})
    yield "clean", "non-negative", cell(_NONNEGATIVE)
    for name, options in (OURS | OTHERS).items():
        if architecture == "gcn" or not name.startswith(_ONLY_GCN):
            yield "defence", name, cell(options)
    for bound in BOUNDS:
        yield "bound", bound, cell({**_NONNEGATIVE, "lipschitz_bound": bound})
    for name in ACTIVATIONS:
        yield (
            "activation",
            name,
            cell({**_NONNEGATIVE, "lipschitz_bound": 10} | ({} if name == "relu" else {"activation": name})),
        )
    for depth in DEPTHS:
        yield "depth", depth, cell({**_NONNEGATIVE, "hidden": [16] * (depth - 1), "epochs": 100})


_graph = lru_cache(1)(read_graph)


def measure(cell: Cell, folder: Path, device: str) -> dict[str, Any]:
    began = time.perf_counter()
    graph = _graph(folder / f"{cell.dataset}.npz")
    model = fit(graph, Options(**cell.options), device=device)
    assert model.training and model.training.metrics["test"]
    certificate = certify(model)
    figures = {
        "accuracy": model.training.metrics["test"]["accuracy"],
        "envelope": certificate.envelope_bound,
        "product": certificate.product_bound,
        "attained": certificate.attained,
    }
    if cell.attack:
        figures["curve"] = attack(model, graph, AttackOptions(**cell.attack), device=device).curve
    return asdict(cell) | {"figures": figures, "seconds": round(time.perf_counter() - began)}
