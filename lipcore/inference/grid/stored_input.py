"""A `GridInput` as JSON, which a job keeps in its request. The job's tolerance names its features."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from lipcore.inference.grid.readings import GridInput
from lipcore.inference.grid.results import FromCase
from lipcore.models.matching import MatchedInput
from lipcore.models.model import Model
from lipcore.models.power_flow import schedule_graph


def to_document(grid_input: GridInput) -> dict[str, Any]:
    """`x` has every bus in the case's order, with null for a missing reading, and bus types only if they differ."""
    graph = grid_input.graph
    x = graph.x.astype(np.float64).astype(object)
    if graph.missing is not None:
        x[graph.missing] = None
    return {
        "x": (x if grid_input.retyped.any() else x[..., :3]).tolist(),
        "timestamps": graph.timestamps,
        "order": grid_input.matched.order.tolist(),
        "reordered": graph.reordered_from is not None,
        "from_case": asdict(grid_input.from_case),
        "warnings": [*grid_input.matched.warnings, *graph.warnings],
    }


def from_stored(model: Model, document: dict[str, Any]) -> GridInput:
    whole = schedule_graph(model)
    sent = np.array(document["x"], np.float64)
    x = np.broadcast_to(whole.x, (*sent.shape[:-1], whole.features)).copy()
    x[..., : sent.shape[-1]] = sent
    missing = np.isnan(x)
    graph = replace(
        whole,
        x=np.where(missing, 0, x),
        missing=missing if missing.any() else None,
        timestamps=document["timestamps"] and tuple(document["timestamps"]),
        reordered_from=() if document["reordered"] else None,
    )
    order = np.array(document["order"], np.int64)
    return GridInput(
        matched=MatchedInput(model=model, graph=graph, order=order, columns=None, warnings=tuple(document["warnings"])),
        from_case=FromCase(**{name: tuple(names) for name, names in document["from_case"].items()}),
    )
