"""Validates a graph document, a mapping of named lists or arrays, and builds a `Graph`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np

from lipcore.errors import InputError, show, unknown_name
from lipcore.graph.arrays import (
    Array,
    Bools,
    Ints,
    as_array,
    check_finite,
    check_shape,
    finite_copy,
    first,
    flags,
    narrowest_float,
    numbers,
    texts,
    wholes,
)
from lipcore.graph.clock import gap_warnings
from lipcore.graph.coordinates import read_pos
from lipcore.graph.edges import read_edges
from lipcore.graph.graph import TEST, TRAIN, UNUSED, VALIDATION, Edges, Graph
from lipcore.graph.labels import read_labels

FIELDS = {
    "x": "The readings: `[N, F]` for N nodes and F features, or `[S, N, F]` for S snapshots in time order.",
    "edge_index": "`[2, E]`: a row of sources and a row of targets, as positions from 0.",
    "edges": "Instead of `edge_index`: rows of `[source, target]` or `[source, target, weight]`. "
    "A whole number is a position, and text is one of `node_ids`.",
    "edge_weight": "`[E]`, not negative; 1 by default. Kept as float32. An edge of weight 0 is no edge.",
    "edge_attr": "`[E, D]`. Trusted labels of the edges, which only `equilibrium` reads.",
    "directed": "False by default: an edge listed once, twice or both ways is then one edge.",
    "y": "Classes as whole numbers or text: `[N]`, `[S, N]` or `[G]`. Numbers add a last axis of T targets. "
    "null, NaN and class -1 mean unlabelled.",
    "split": "Per node, snapshot or graph: 0 train, 1 validation, 2 test, -1 none of them.",
    "train_mask": "Instead of `split`: true for training.",
    "val_mask": "Instead of `split`: true for validation.",
    "test_mask": "Instead of `split`: true for test.",
    "graph_index": "`[N]`: the graph of each node, from 0, where one document holds G graphs.",
    "missing": "Shaped like `x`: true where a reading is missing. In JSON, null in `x` does the same.",
    "node_ids": "A different id for each node.",
    "feature_names": "A different name for each feature.",
    "target_names": "A different name for each target.",
    "class_names": "A name for each class: by class number, or else in the sorted order of the classes.",
    "timestamps": "ISO 8601, one per snapshot, rising.",
    "pos": "`[N, 2]`: east and north, in one unit. It only places the nodes on the console's map.",
}

_MASKS = {"train_mask": TRAIN, "val_mask": VALIDATION, "test_mask": TEST}


def from_document(document: Mapping[str, Any], *, edges: Edges | None = None, warnings: tuple[str, ...] = ()) -> Graph:
    """Validate a document whose keys are in `FIELDS`. A field that is None counts as absent.

    `edges`, if given, is used in place of the document's edges.
    """
    for name in document:
        if name not in FIELDS:
            refuse_pandapower(document)
            raise unknown_name("graph field", name, FIELDS)
    document = {name: value for name, value in document.items() if value is not None}
    if "x" not in document:
        raise InputError(
            "The graph has no x. Send the readings as x, with one row per node. An npz of readings alone, such as one "
            "of PeMS, is sent as series, beside a file of edges."
        )
    notes = list(warnings)
    x = as_array("x", document["x"])
    if x.ndim not in (2, 3) or not x.size:
        raise InputError(
            f"x has the shape {list(x.shape)}, but must be [nodes, features] or [snapshots, nodes, features], "
            "each at least 1. With one feature, write each reading as a row: [[1.5], [2.0]]."
        )
    nodes = x.shape[-2]

    def names(field: str, count: int, of: str) -> tuple[str, ...] | None:
        return texts(field, document[field], count=count, of=of) if field in document else None

    node_ids = names("node_ids", nodes, "node")
    feature_names = names("feature_names", x.shape[-1], "feature")
    timestamps = names("timestamps", len(x) if x.ndim == 3 else 1, "snapshot")
    _check_timestamps(timestamps or ())
    notes += gap_warnings(timestamps or ())
    x, missing = _read_features(x, document.get("missing"), node_ids, feature_names, notes)
    if edges is None:
        edges = read_edges(document, nodes=nodes, node_ids=node_ids, warnings=notes)

    label_shapes = {x.shape[:-1]: "one per node" if x.ndim == 2 else "one per snapshot and node"}
    split_lengths = {len(x): "snapshot", nodes: "node"}
    graph_index = None
    if "graph_index" in document:
        graph_index = _read_graph_index(document["graph_index"], edges)
        graphs = int(graph_index.max()) + 1
        label_shapes.setdefault((*x.shape[:-2], graphs), "one per graph")
        split_lengths.setdefault(graphs, "graph")
    return Graph(
        x=x,
        edges=edges,
        labels=read_labels(document, shapes=label_shapes, warnings=notes) if "y" in document else None,
        split=_read_split(document, split_lengths),
        missing=missing,
        graph_index=graph_index,
        node_ids=node_ids,
        feature_names=feature_names,
        timestamps=timestamps,
        pos=read_pos(document["pos"], nodes, notes) if "pos" in document else None,
        warnings=tuple(notes),
    )


def refuse_pandapower(document: Mapping[str, Any]) -> None:
    """Say where a pandapower file goes, if that is what a document with unknown fields is."""
    if isinstance(module := document.get("_module"), str) and module.startswith("pandapower"):
        raise InputError(
            "This is a pandapower network, which describes a grid, and is neither a graph nor readings. Send the file "
            "as grid (with curl, -F grid=@FILE)."
        )


def _read_features(
    array: Array,
    marked: Any,
    node_ids: tuple[str, ...] | None,
    feature_names: tuple[str, ...] | None,
    warnings: list[str],
) -> tuple[Array, Bools | None]:
    """Return `x` with 0 for each missing reading, and the mask of those, or None if nothing is missing."""
    x, missing = numbers("x", array)
    if marked is not None:
        mask = flags("missing", marked)
        check_shape("missing", mask, x.shape, "the shape of x")
        missing |= mask
    if count := np.count_nonzero(missing):
        warnings.append(f"{count} reading(s) in x are missing.")
        x = np.where(missing, 0, x)

    def describe(index: tuple[int, ...]) -> str:
        *snapshot, node, feature = index
        return (
            f"x at {f'snapshot {snapshot[0]}, ' if snapshot else ''}"
            f"node {node}{f' ({show(node_ids[node])})' if node_ids else ''}, "
            f"feature {feature}{f' ({show(feature_names[feature])})' if feature_names else ''}"
        )

    if (checked := finite_copy(x)) is None:
        check_finite(x, describe, remedy="Correct the reading.")
        checked = narrowest_float(x)
    return checked, missing if count else None


def _check_timestamps(timestamps: tuple[str, ...]) -> None:
    previous = None
    for position, text in enumerate(timestamps):
        try:
            moment = datetime.fromisoformat(text)
            rises = previous is None or moment > previous
        except (ValueError, TypeError):
            raise InputError(
                f"timestamps[{position}] is {show(text)}, but must be ISO 8601, such as 2012-03-01T08:05:00, "
                "with a time zone on all entries or on none."
            ) from None
        if not rises:
            raise InputError(
                f"timestamps[{position}] is {show(text)}, which is not after the one before it. "
                "Sort the snapshots by time."
            )
        previous = moment


def _read_graph_index(value: Any, edges: Edges) -> Ints:
    graph_index = wholes("graph_index", value)
    check_shape("graph_index", graph_index, (edges.nodes,), "one entry per node")
    used = np.unique(graph_index)
    if used[0] != 0 or used[-1] != len(used) - 1:
        raise InputError(
            f"graph_index has {len(used)} different values from {used[0]} to {used[-1]}. "
            "Number the graphs from 0, with no gaps."
        )
    sources, targets = graph_index[edges.index]
    if (sources != targets).any():
        source, target = edges.index[:, first(sources != targets)[0]]
        raise InputError(
            f"The edge {source} → {target} joins graphs {graph_index[source]} and {graph_index[target]} of "
            "graph_index. Number the nodes over the whole document, not within each graph."
        )
    return graph_index


def _read_split(document: Mapping[str, Any], lengths: Mapping[int, str]) -> Array | None:
    """Read `split` or the three masks. `lengths` maps each allowed length to what it counts, for messages."""
    masks = {name: flags(name, document[name]) for name in _MASKS if name in document}
    if "split" in document and masks:
        raise InputError(f"The graph has both split and {next(iter(masks))}. Send only one of them.")
    given: dict[str, Array] = {"split": wholes("split", document["split"])} if "split" in document else {**masks}
    if not given:
        return None
    for name, array in given.items():
        if array.ndim != 1 or len(array) not in lengths:
            allowed = " or ".join(f"[{length}] (one per {unit})" for length, unit in lengths.items())
            raise InputError(f"{name} has the shape {list(array.shape)}, but must be {allowed}.")
    split = given.get("split", np.full(len(next(iter(given.values()))), UNUSED))
    for name, mask in masks.items():
        check_shape(name, mask, split.shape, "the shape of the other masks")
        if (overlap := mask & (split != UNUSED)).any():
            raise InputError(f"{name}[{first(overlap)[0]}] is true in another mask too. Keep the masks apart.")
        split[mask] = _MASKS[name]
    if (wrong := (split < UNUSED) | (split > TEST)).any():
        (position,) = first(wrong)
        raise InputError(
            f"split[{position}] is {split[position]}, but must be 0 (train), 1 (validation), 2 (test) or -1 (none)."
        )
    return split.astype(np.int8)
