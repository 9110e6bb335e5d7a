"""A forecast's input whose sensors or columns are not those of its model.

What is absent becomes missing readings, which the model fills in. An unknown sensor is left out. Each gets a warning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Ints
from lipcore.graph.document import from_document
from lipcore.graph.edges import read_edges
from lipcore.graph.graph import Edges, Graph
from lipcore.models.model import Model


@dataclass(frozen=True, eq=False)
class Realigned:
    graph: Graph
    sent_rows: Ints
    """As in `MatchedInput`."""
    warnings: tuple[str, ...]


def realigned_graph(model: Model, graph: Graph) -> Realigned | None:
    """A whole graph on the model's sensors, or None if it needs no change or cannot have one."""
    ids = model.node_ids
    if model.imputer is None or ids is None or graph.node_ids is None or set(ids) == set(graph.node_ids):
        return None
    rows = _rows(graph.node_ids, ids)
    edges = graph.edges
    kept = (rows[edges.index] >= 0).all(axis=0)
    listed = {"edge_index": rows[edges.index[:, kept]], "edge_weight": edges.weight[kept], "directed": edges.directed}
    listed |= {} if edges.attr is None else {"edge_attr": edges.attr[kept]}
    return _on_sensors(graph, rows, ids, read_edges(listed, nodes=len(ids), node_ids=None, warnings=[]))


def realigned_readings(model: Model, stored: Graph, document: Mapping[str, Any]) -> Realigned | None:
    """New readings on a stored graph's sensors, or None if they need no change or cannot have one."""
    if model.imputer is None or stored.node_ids is None or "node_ids" not in document:
        return None
    sent = from_document(document, edges=stored.edges)
    if sent.node_ids is None or stored.position_of.keys() == set(sent.node_ids):
        return None
    return _on_sensors(sent, _rows(sent.node_ids, stored.node_ids), stored.node_ids, stored.edges)


def _rows(sent_ids: Sequence[str], ids: Sequence[str]) -> Ints:
    position_of = {node: position for position, node in enumerate(ids)}
    return np.array([position_of.get(node, -1) for node in sent_ids])


def _on_sensors(sent: Graph, rows: Ints, ids: tuple[str, ...], edges: Edges) -> Realigned:
    known = rows >= 0
    absent = [node for node in ids if node not in sent.position_of]
    unknown = [node for node, row in zip(sent.node_ids or (), rows, strict=True) if row < 0]
    if unknown and 2 * len(absent) > len(ids):
        raise InputError(
            f"node_ids has {show(unknown)}, which the model was not trained on, and lacks {len(absent)} of its "
            f"{len(ids)} sensors, such as {show(absent)}. Spell the ids as they were in training."
        )
    shape = (*sent.x.shape[:-2], len(ids), sent.features)
    x = np.zeros(shape, sent.x.dtype)
    x[..., rows[known], :] = sent.x[..., known, :]
    missing = np.ones(shape, bool)
    missing[..., rows[known], :] = False if sent.missing is None else sent.missing[..., known, :]
    warnings = []
    if absent:
        warnings.append(f"The input lacks {len(absent)} sensor(s), whose readings count as missing: {show(absent)}.")
    if unknown:
        warnings.append(
            f"The model does not know {len(unknown)} sensor(s), so they are not read and get no forecast: "
            f"{show(unknown)}. To add them, train with init on data that has them."
        )
    warnings.append("The answer has a row for each of the model's sensors, in the order of its node_ids.")
    graph = Graph(
        x,
        edges,
        missing=missing if missing.any() else None,
        node_ids=ids,
        feature_names=sent.feature_names,
        timestamps=sent.timestamps,
        warnings=sent.warnings,
        reordered_from=sent.reordered_from,
    )
    return Realigned(graph, rows, tuple(warnings))


def may_lack(model: Model, names: Sequence[str] | None) -> list[str]:
    """The model's features that an input with these columns lacks, if they can all count as missing.

    The target cannot. Nor can any while the input has a column that the model does not read, which may be the same one
    under another name.
    """
    wanted = model.feature_names
    if model.imputer is None or wanted is None or names is None:
        return []
    if not set(names) <= set(wanted) or wanted[model.target_feature] not in names:
        return []
    return [name for name in wanted if name not in names]


def with_absent_columns(graph: Graph, absent: list[str]) -> Graph:
    widths = [(0, 0)] * (graph.x.ndim - 1) + [(0, len(absent))]
    missing = np.zeros(graph.x.shape, bool) if graph.missing is None else graph.missing
    return replace(
        graph,
        x=np.pad(graph.x, widths),
        missing=np.pad(missing, widths, constant_values=True),
        feature_names=(*(graph.feature_names or ()), *absent),
    )
