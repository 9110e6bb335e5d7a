"""Choose which nodes and edges of a graph to draw, and where. The size of a drawing is bounded for any graph."""

from typing import Any

import numpy as np

from lipcore.drawing.layout import lay_out
from lipcore.graph.arrays import Bools, Ints
from lipcore.graph.graph import Graph
from lipcore.numerics.rounding import Floats

MAX_NODES = 50_000
MAX_EDGES = 40_000
_MAX_COLLECTION_NODES = 5000
"""The limit for a collection of graphs, where each graph must stay large enough to see."""

_MAX_LAYOUT_EDGES = 400_000


def draw(graph: Graph, coordinates: Floats | None) -> dict[str, Any]:
    """The fields of `GET /datasets/{id}/drawing`."""
    nodes = _select_nodes(graph, has_coordinates=coordinates is not None)
    new_index = np.full(graph.nodes, -1)
    new_index[nodes] = np.arange(len(nodes))
    index = new_index[graph.edges.index]
    index = index[:, (index >= 0).all(axis=0) & (index[0] != index[1])]
    if coordinates is None:
        pos = lay_out(len(nodes), _subsample(index, _MAX_LAYOUT_EDGES))
        unplaced = np.zeros(len(nodes), bool)
    else:
        pos = coordinates[nodes]
        unplaced = np.isnan(coordinates[nodes, 0])
    index = _subsample(index[:, ~unplaced[index].any(axis=0)], MAX_EDGES)
    edge_count = int(np.count_nonzero(graph.edges.index[0] != graph.edges.index[1]))
    return {
        "source": "layout" if coordinates is None else "coordinates",
        "nodes": nodes,
        "node_ids": graph.node_ids and [graph.node_ids[node] for node in nodes],
        "graph_index": None if graph.graph_index is None else graph.graph_index[nodes],
        "pos": np.ascontiguousarray(_in_unit_square(pos, unplaced).round(6)),
        "unplaced": int(unplaced.sum()),
        "edge_index": np.ascontiguousarray(index),
        "edges_left_out": edge_count - index.shape[1],
    }


def _select_nodes(graph: Graph, *, has_coordinates: bool) -> Ints:
    """The first whole graphs of a collection, an even sample of nodes with coordinates, or those of highest degree."""
    if graph.graphs > 1:
        graphs_that_fit = np.searchsorted(
            np.bincount(graph.graph_of_node).cumsum(), _MAX_COLLECTION_NODES, side="right"
        )
        if graphs_that_fit > 1:
            return np.flatnonzero(graph.graph_of_node < graphs_that_fit)
    if has_coordinates or graph.nodes <= MAX_NODES:
        return _subsample(np.arange(graph.nodes), MAX_NODES)
    degree = np.bincount(graph.edges.index.ravel(), minlength=graph.nodes)
    return np.sort(np.argsort(-degree, kind="stable")[:MAX_NODES])


def _subsample(items: Ints, limit: int) -> Ints:
    """At most `limit` evenly spaced entries of the last axis."""
    count = items.shape[-1]
    return items if count <= limit else items[..., np.arange(limit) * count // limit]


def _in_unit_square(pos: Floats, unplaced: Bools) -> Floats:
    """Scale the positions, keeping their aspect ratio. Nodes without coordinates go in a row below the others."""
    pos = np.where(unplaced[:, None], 0, pos)
    if not unplaced.all():
        pos -= pos[~unplaced].min(axis=0)
        pos /= pos[~unplaced].max() or 1
    if unplaced.any():
        pos = 0.92 * pos + (0, 0.08)
        pos[unplaced] = np.linspace((0, 0), (0.92, 0), unplaced.sum())
    return pos
