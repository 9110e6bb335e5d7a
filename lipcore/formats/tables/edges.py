"""Converts an edge list or an adjacency matrix to the edge fields of a graph document."""

from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.node_data import NodeData
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.adjacency import is_matrix, read_matrix
from lipcore.formats.tables.duplicates import find_conflict, merge
from lipcore.formats.tables.edge_list import RawEdges, read_edge_list
from lipcore.formats.tables.table import Table
from lipcore.graph.arrays import Array

_MIN_WEIGHT = 0.1
"""An edge whose distance gives a smaller weight than this is dropped."""


def read_edges(table: Table, node_data: NodeData, context: ReadContext) -> dict[str, Any]:
    """Read the edges, merge duplicates, and convert distances to weights."""
    raw_edges = (read_matrix if is_matrix(table, node_data, context) else read_edge_list)(table, node_data, context)
    nodes = len(node_data)
    reduction = context.options.merge_edges
    values = np.ones(len(raw_edges.rows)) if raw_edges.values is None else raw_edges.values
    directed = context.options.directed
    if directed is None:
        directed = _is_directed(raw_edges, values, nodes, context)
    ends = raw_edges.ends if directed else np.sort(raw_edges.ends, axis=0)
    keys = ends[0] * nodes + ends[1]
    if reduction is None and (pair := find_conflict(keys, values.astype(np.float32))):
        raise _duplicate_error(raw_edges, values, *pair)
    distinct, merged = merge(keys, values, reduction or "first")
    if len(distinct) < len(keys) and (reduction or directed):
        outcome = f"are merged by their {reduction}" if reduction else "count once"
        context.warn(f"{len(keys) - len(distinct)} repeated listing(s) of an edge {outcome}.")
    weights = merged[:, 0]
    if raw_edges.distances:
        weights = _gaussian_kernel(weights, values, context)
        distinct = distinct[weights >= _MIN_WEIGHT]
        weights = weights[weights >= _MIN_WEIGHT]
    index = np.stack(np.divmod(distinct, nodes))
    return {"edge_index": index, "edge_weight": weights, "directed": directed, "node_ids": raw_edges.ids}


def _is_directed(raw_edges: RawEdges, values: Array, nodes: int, context: ReadContext) -> bool:
    """Guess whether the graph is directed. A list with each edge once, or equal in both directions, is not."""
    keys, firsts = np.unique(raw_edges.ends[0] * nodes + raw_edges.ends[1], return_index=True)
    value = values[firsts].astype(np.float32)
    reverse = keys % nodes * nodes + keys // nodes
    mirror = np.searchsorted(keys, reverse).clip(max=len(keys) - 1)
    both = keys[mirror] == reverse
    one_way = np.count_nonzero(~both)
    unequal = np.count_nonzero(both & (value[mirror] != value)) // 2
    if not one_way and not unequal:
        return False
    # In a list of weights, a single unequal pair is probably a typing error, and is refused as a duplicate.
    directed = (raw_edges.is_matrix or unequal >= (1 if raw_edges.distances else 2)) and not context.options.merge_edges
    context.guess(
        f"edges is read as {'directed' if directed else 'undirected'}: {one_way} edge(s) are listed one way only, and "
        f"{unequal} differ between the two ways.",
        f"set directed={str(not directed).lower()}",
    )
    return bool(directed)


def _duplicate_error(raw_edges: RawEdges, values: Array, earlier: int, later: int) -> InputError:
    def describe(position: int) -> str:
        source, target = (show(raw_edges.ids[node]) if raw_edges.ids else node for node in raw_edges.ends[:, position])
        return f"{source} → {target} has {values[position]:.9g} in row {raw_edges.rows[position]}"

    reversed_ = raw_edges.ends[0, earlier] != raw_edges.ends[0, later]
    return InputError(
        f"edges lists one edge with two values: {describe(earlier)}, and {describe(later)}. "
        f"{'If each direction has its own value, set directed=true. ' if reversed_ else ''}"
        "To merge them, set merge_edges to max, min, mean or sum."
    )


def _gaussian_kernel(distances: Array, listed: Array, context: ReadContext) -> Array:
    """Apply a Gaussian kernel to the distances [E]: w = exp(−(d/σ)²).

    σ is `distance_scale`, or else the standard deviation of the finite distances in `listed`, in the file's unit.
    """
    finite = np.sort(listed[np.isfinite(listed)])
    scale = context.options.distance_scale
    if scale is None and (not len(finite) or finite[0] == finite[-1] or not finite.std()):
        context.warn("The distances in edges are all equal, so every edge has the weight 1.")
        return np.isfinite(distances).astype(np.float64)
    scale = scale or float(finite.std())
    with np.errstate(over="ignore"):
        weights = np.exp(-np.square(distances / scale))
    context.warn(
        f"Each distance d in edges becomes the weight exp(−(d/σ)²) with σ = {scale:.6g}, and "
        f"{np.count_nonzero(weights < _MIN_WEIGHT)} of {len(weights)} edge(s) are left out for a weight under "
        f"{_MIN_WEIGHT}. To keep more, set a larger distance_scale."
    )
    return np.asarray(weights)
