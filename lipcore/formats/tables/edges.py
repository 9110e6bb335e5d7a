"""Converts an edge list or an adjacency matrix to the edge fields of a graph document."""

from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.node_data import NodeData
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.adjacency import is_matrix, read_matrix
from lipcore.formats.tables.distances import to_weights
from lipcore.formats.tables.duplicates import find_conflict, first_of_each, merge
from lipcore.formats.tables.edge_list import RawEdges, read_edge_list
from lipcore.formats.tables.table import Table
from lipcore.graph.arrays import Array
from lipcore.graph.edges import edge_keys


def read_edges(table: Table, node_data: NodeData, context: ReadContext) -> dict[str, Any]:
    """Read the edges, merge duplicates, and convert distances to weights."""
    raw_edges = (read_matrix if is_matrix(table, node_data, context) else read_edge_list)(table, node_data, context)
    nodes = len(node_data)
    reduction = context.options.merge_edges
    values = raw_edges.values
    if values is None and reduction:
        values = np.ones(len(raw_edges.rows))
    directed = context.options.directed
    if directed is None:
        directed = _is_directed(raw_edges, nodes, context)
    document = {"edge_index": raw_edges.ends, "directed": directed, "node_ids": raw_edges.ids}
    if values is None:
        return document
    keys = edge_keys(raw_edges.ends, nodes, directed=directed)
    if reduction is None and (pair := find_conflict(keys, values.astype(np.float32))):
        raise _duplicate_error(raw_edges, values, *pair)
    if reduction:
        distinct, merged = merge(keys, values, reduction)
        weights = merged[:, 0]
    else:
        distinct, firsts = first_of_each(keys)
        weights = values[firsts]
    if len(distinct) < len(keys) and (reduction or directed):
        outcome = f"are merged by their {reduction}" if reduction else "count once"
        context.warn(f"{len(keys) - len(distinct)} repeated listing(s) of an edge {outcome}.")
    index = np.stack(np.divmod(distinct, nodes))
    if raw_edges.distances:
        index, weights = to_weights(index, weights, values, nodes, context)
    return document | {"edge_index": index, "edge_weight": weights}


def _is_directed(raw_edges: RawEdges, nodes: int, context: ReadContext) -> bool:
    """Guess whether the graph is directed. A list with each edge once, or equal in both directions, is not."""
    sources, targets = raw_edges.ends
    if raw_edges.values is None and len(sources) and sources[0] not in targets[sources == targets[0]]:
        # A plain list is undirected in any case, and its first edge has shown that this is a guess.
        context.guess("edges is read as undirected, although it lists edges one way only.", "set directed=true")
        return False
    # The last bit of a key is the direction, so that sorting puts the two directions of an edge side by side.
    keys = edge_keys(raw_edges.ends, nodes, directed=False)
    keys *= 2
    keys += sources > targets
    keys, firsts = first_of_each(keys)
    both = (keys[1:] ^ keys[:-1]) == 1
    one_way = len(keys) - 2 * np.count_nonzero(both) - len(np.unique(sources[sources == targets]))
    unequal = 0
    if raw_edges.values is not None:
        values = raw_edges.values[firsts].astype(np.float32)
        unequal = int(np.count_nonzero(both & (values[1:] != values[:-1])))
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
