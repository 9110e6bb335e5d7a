"""The k-hop subgraph that some nodes' outputs depend on, so that a request for them need not run the whole graph."""

import numpy as np
from scipy.sparse import csr_array

from lipcore.graph.arrays import Array, Ints
from lipcore.operators.base import Operator
from lipcore.operators.row_products import RowProducts
from lipcore.operators.sparse import SparseOperator

SMALLEST_GRAPH = 20_000
"""The fewest entries of M for which a subgraph is extracted. Below it, the overhead exceeds the saving."""

_MAX_NODE_FRACTION = 1 / 2
_MAX_ENTRY_FRACTION = 1 / 4
"""If the subgraph exceeds either fraction of the graph, running the whole graph is about as fast."""


class Neighbourhood(SparseOperator):
    """M on the nodes within `depth` hops of some targets, like PyG's `k_hop_subgraph`. `members` lists them, sorted.

    The entries are those of the whole graph's M, and are not normalised again. The rows of nodes that are exactly
    `depth` hops away are empty, because no path of that length uses them. So a network of that depth has the right
    outputs at the targets, and only there. No entry exceeds that of the whole M, so its norm, its count of roundings
    and its Gram matrices are sound here too.
    """

    def __init__(self, whole: SparseOperator, members: Ints, matrix: csr_array) -> None:
        self._whole = whole
        self.members = members
        self.matrix = matrix
        self.nodes = len(members)
        self.entries = matrix.nnz
        self.symmetric = False
        self.roundings = whole.roundings

    @property
    def whole(self) -> Operator:
        return self._whole

    @property
    def norm(self) -> float:
        return self._whole.norm

    def row_products(self, hops: tuple[int, ...], sources: Ints | None = None) -> RowProducts:
        table = self._whole.row_products(hops)
        return RowProducts(table.exact[self.members], table.norms[self.members])


def neighbourhood(whole: SparseOperator, targets: Ints, depth: int) -> Neighbourhood | None:
    """Extract the subgraph by breadth-first search from sorted `targets`. Returns None if it would save no time."""
    if whole.entries < SMALLEST_GRAPH or not 0 < len(targets) <= _MAX_NODE_FRACTION * whole.nodes:
        return None
    whole_indptr = whole.matrix.indptr
    sources = whole.matrix.indices
    interior = targets[:0]
    members = targets
    frontier = targets
    entries = 0
    for _ in range(depth):
        counts = whole_indptr[frontier + 1] - whole_indptr[frontier]
        entries += int(counts.sum())
        if entries > _MAX_ENTRY_FRACTION * whole.entries:
            return None
        interior = members
        members = _union(members, sources[_concatenated_ranges(whole_indptr[frontier], counts)])
        if len(members) > _MAX_NODE_FRACTION * whole.nodes:
            return None
        is_new = np.ones(len(members), bool)
        is_new[np.searchsorted(members, interior)] = False
        frontier = members[is_new]
        if not len(frontier):
            break
    counts = whole_indptr[interior + 1] - whole_indptr[interior]
    indptr = np.zeros(len(members) + 1, whole_indptr.dtype)
    indptr[np.searchsorted(members, interior) + 1] = counts
    kept_entries = _concatenated_ranges(whole_indptr[interior], counts)
    columns = _positions_in(members, sources[kept_entries], whole.nodes)
    parts = whole.matrix.data[kept_entries], columns, indptr.cumsum(dtype=whole_indptr.dtype)
    return Neighbourhood(whole, members, csr_array(parts, shape=(len(members), len(members))))


def _concatenated_ranges(starts: Array, counts: Array) -> Ints:
    """The ranges from `starts[i]` to `starts[i] + counts[i]`, concatenated."""
    return np.asarray(np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum()))


def _union(members: Ints, others: Array) -> Ints:
    both = np.concatenate([members.astype(others.dtype), others])
    both.sort()
    return np.asarray(both[np.concatenate([[True], both[1:] != both[:-1]])], np.int64)


def _positions_in(members: Ints, wanted: Array, nodes: int) -> Array:
    """The position of each of `wanted` in `members`. For many, a lookup table is faster than a binary search."""
    if 64 * len(wanted) < nodes:
        return np.searchsorted(members, wanted).astype(wanted.dtype)
    table = np.empty(nodes, wanted.dtype)
    table[members] = np.arange(len(members))
    return np.asarray(table[wanted])
