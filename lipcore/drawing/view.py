"""What to draw of a graph, and where. A drawing has a bounded size, whatever the graph's."""

from typing import Any

import numpy as np

from lipcore.drawing.layout import lay_out
from lipcore.graph.arrays import Bools, Ints
from lipcore.graph.graph import Graph
from lipcore.numerics.rounding import Floats

MOST_NODES = 50_000
MOST_EDGES = 40_000
_MOST_NODES_OF_MANY = 5000
"""Of a collection of graphs, where each has to stay large enough to be made out."""

_MOST_EDGES_LAID_OUT = 400_000


def draw(graph: Graph, coordinates: Floats | None) -> dict[str, Any]:
    """The fields of `GET /datasets/{id}/drawing`."""
    nodes = _chosen(graph, mapped=coordinates is not None)
    place = np.full(graph.nodes, -1)
    place[nodes] = np.arange(len(nodes))
    index = place[graph.edges.index]
    index = index[:, (index >= 0).all(axis=0) & (index[0] != index[1])]
    if coordinates is None:
        pos = lay_out(len(nodes), _thinned(index, _MOST_EDGES_LAID_OUT))
        unplaced = np.zeros(len(nodes), bool)
    else:
        pos = coordinates[nodes]
        unplaced = np.isnan(coordinates[nodes, 0])
    index = _thinned(index[:, ~unplaced[index].any(axis=0)], MOST_EDGES)
    links = int(np.count_nonzero(graph.edges.index[0] != graph.edges.index[1]))
    return {
        "source": "layout" if coordinates is None else "coordinates",
        "nodes": nodes,
        "node_ids": graph.node_ids and [graph.node_ids[node] for node in nodes],
        "graph_index": None if graph.graph_index is None else graph.graph_index[nodes],
        "pos": np.ascontiguousarray(_in_unit_square(pos, unplaced).round(6)),
        "unplaced": int(unplaced.sum()),
        "edge_index": np.ascontiguousarray(index),
        "edges_left_out": links - index.shape[1],
    }


def _chosen(graph: Graph, *, mapped: bool) -> Ints:
    """The first whole graphs of a collection, an even sample of a map, or else the nodes with the most edges."""
    if graph.graphs > 1:
        whole = np.searchsorted(np.bincount(graph.graph_of_node).cumsum(), _MOST_NODES_OF_MANY, side="right")
        if whole > 1:
            return np.flatnonzero(graph.graph_of_node < whole)
    if mapped or graph.nodes <= MOST_NODES:
        return _thinned(np.arange(graph.nodes), MOST_NODES)
    degree = np.bincount(graph.edges.index.ravel(), minlength=graph.nodes)
    return np.sort(np.argsort(-degree, kind="stable")[:MOST_NODES])


def _thinned(items: Ints, most: int) -> Ints:
    count = items.shape[-1]
    return items if count <= most else items[..., np.arange(most) * count // most]


def _in_unit_square(pos: Floats, unplaced: Bools) -> Floats:
    """With its shape kept. Nodes with no place stand in a row below the others."""
    pos = np.where(unplaced[:, None], 0, pos)
    if not unplaced.all():
        pos -= pos[~unplaced].min(axis=0)
        pos /= pos[~unplaced].max() or 1
    if unplaced.any():
        pos = 0.92 * pos + (0, 0.08)
        pos[unplaced] = np.linspace((0, 0), (0.92, 0), unplaced.sum())
    return pos
