"""Selects nodes by position or by id, and permutes the nodes of a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, Ints, as_array, check_shape
from lipcore.graph.document import from_document
from lipcore.graph.edges import read_edges
from lipcore.graph.graph import Graph
from lipcore.graph.splits import splits_nodes


def select_nodes(
    graph: Graph, nodes: Sequence[int | str] | Array | None, *, name: str = "nodes", order: Ints | None = None
) -> Ints:
    """Return the positions of `nodes`, where an integer is a position and a string is an id. None selects all.

    If `order` is given, an integer is an index into it.
    """
    order = graph.positions if order is None else order
    if nodes is None:
        return order.copy()
    array = as_array(name, list(nodes) if isinstance(nodes, range) else nodes)
    check_shape(name, array, (array.size,), "a flat list of positions or ids")
    listed = array.tolist()
    for index, node in enumerate(listed):
        if isinstance(node, str):
            if node not in graph.position_of:
                remedy = "Use one of its node_ids." if graph.node_ids else "It has no node_ids: use positions."
                raise InputError(f"{name}[{index}] is the id {show(node)}, which the graph lacks. {remedy}")
            listed[index] = graph.position_of[node]
        elif isinstance(node, bool) or not isinstance(node, int | np.integer) or not 0 <= node < graph.nodes:
            raise InputError(
                f"{name}[{index}] is {show(node)}, but must be a position from 0 to {graph.nodes - 1}, "
                "or an id as text."
            )
        else:
            listed[index] = order[node]
    return np.array(listed, dtype=np.int64)


def reordered(graph: Graph, positions: Ints) -> Graph:
    """Return the graph with node i moved to positions[i]. Labels and a split that are not per node are unchanged."""
    inverse = np.argsort(positions)
    edges = graph.edges
    labels = graph.labels
    split = graph.split
    listed = {"edge_index": positions[edges.index], "edge_weight": edges.weight, "directed": edges.directed}
    listed |= {} if edges.attr is None else {"edge_attr": edges.attr}
    if labels is not None and labels.values.shape[: graph.x.ndim - 1] == graph.x.shape[:-1]:
        labels = replace(labels, values=labels.values.take(inverse, axis=graph.x.ndim - 2))
    per_node = split is not None and len(split) == graph.nodes and (graph.x.ndim == 2 or splits_nodes(graph))
    return replace(
        graph,
        x=graph.x[..., inverse, :],
        edges=read_edges(listed, nodes=graph.nodes, node_ids=None, warnings=[]),
        labels=labels,
        split=split[inverse] if split is not None and per_node else split,
        missing=None if graph.missing is None else graph.missing[..., inverse, :],
        graph_index=None if graph.graph_index is None else graph.graph_index[inverse],
        node_ids=graph.node_ids and tuple(graph.node_ids[node] for node in inverse),
        pos=None if graph.pos is None else graph.pos[inverse],
    )


def with_readings(graph: Graph, document: Mapping[str, Any]) -> tuple[Graph, Ints]:
    """Put new features on a known graph. Return that graph, and the position in it of each row that was sent.

    `document` has `x`, and also `node_ids` if its rows are not in the graph's order.
    """
    sent = from_document(document, edges=graph.edges)
    order = np.arange(sent.nodes) if sent.node_ids is None else select_nodes(graph, sent.node_ids, name="node_ids")
    if sent.nodes != graph.nodes:
        absent = np.setdiff1d(np.arange(graph.nodes), order)
        which = ""
        if sent.node_ids and graph.node_ids:
            which = f" It lacks {show([graph.node_ids[node] for node in absent[:7]])}."
        raise InputError(
            f"x has {sent.nodes} rows, but the model's graph has {graph.nodes} nodes.{which} "
            "Send one row per node, or send a whole graph."
        )
    if sent.node_ids is not None:
        inverse = np.argsort(order)
        missing = None if sent.missing is None else sent.missing[..., inverse, :]
        sent = replace(sent, x=sent.x[..., inverse, :], missing=missing)
    return replace(sent, node_ids=graph.node_ids, graph_index=graph.graph_index), order
