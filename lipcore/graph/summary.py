"""Summary statistics of a data set, which its owner can compare with the source."""

from datetime import datetime
from itertools import pairwise
from statistics import mode
from typing import Any

import numpy as np

from lipcore.graph.arrays import Array, Bools, reduce_columns
from lipcore.graph.graph import Graph

_MAX_LISTED = 100


def summarise(graph: Graph) -> dict[str, Any]:
    """Return the summary as JSON values. Ranges are in raw units, and exclude missing readings."""
    labels = graph.labels
    isolated = isolated_nodes(graph)
    targets = labels if labels and labels.classes is None else None
    return {
        "nodes": graph.nodes,
        "edges": len(graph.edges),
        "features": graph.features,
        "snapshots": graph.snapshots,
        "graphs": graph.graphs,
        "directed": graph.edges.directed,
        "classes": labels and labels.classes,
        "targets": targets and targets.outputs,
        "feature_names": graph.feature_names,
        "target_names": targets and targets.names,
        "feature_ranges": _ranges(graph.x, graph.missing, graph.feature_names),
        "target_ranges": targets and _ranges(targets.values, np.isnan(targets.values), targets.names),
        "missing_readings": 0 if graph.missing is None else int(graph.missing.sum()),
        "unlabelled": labels and int((~labels.known).sum()),
        "time": _time_span(graph.timestamps) if graph.timestamps else None,
        "isolated_nodes": len(isolated),
        "isolated_node_ids": isolated[:_MAX_LISTED],
    }


def isolated_nodes(graph: Graph) -> list[int | str]:
    """Return the nodes that have no edge but a self-loop: their ids, or their positions if there are no ids."""
    sources, targets = graph.edges.index
    loops = sources[sources == targets]
    degrees = np.bincount(graph.edges.index.ravel(), minlength=graph.nodes)
    degrees[loops] -= 2
    return [graph.node_ids[node] if graph.node_ids else int(node) for node in np.flatnonzero(degrees == 0)]


def _ranges(values: Array, missing: Bools | None, names: tuple[str, ...] | None) -> list[dict[str, Any]]:
    rows = values.reshape(-1, values.shape[-1])
    counts = np.full(rows.shape[1], len(rows))
    if missing is not None:
        rows = np.where(missing.reshape(rows.shape), np.nan, rows)
        counts -= reduce_columns(np.add, missing)
    lows = reduce_columns(np.fmin, rows)
    highs = reduce_columns(np.fmax, rows)
    return [
        {
            "name": names and names[column],
            "min": float(lows[column]) if count else None,
            "max": float(highs[column]) if count else None,
            "missing": len(rows) - int(count),
        }
        for column, count in enumerate(counts)
    ]


def _time_span(timestamps: tuple[str, ...]) -> dict[str, Any]:
    steps = [(later - earlier).total_seconds() for earlier, later in pairwise(map(datetime.fromisoformat, timestamps))]
    return {"start": timestamps[0], "end": timestamps[-1], "step_seconds": mode(sorted(steps)) if steps else None}
