"""The part of a graph that some nodes' outputs depend on, so that their cost follows it and not the graph."""

import numpy as np
from scipy.sparse import csr_array

from lipcore.graph.arrays import Array, Ints
from lipcore.operators.base import Operator
from lipcore.operators.row_products import RowProducts
from lipcore.operators.sparse import SparseOperator

SMALLEST_GRAPH = 20_000
"""In entries of M. Below it, the calls cost more than the arithmetic."""

_MOST_NODES = 1 / 2
_MOST_ENTRIES = 1 / 4
"""Past these shares of the graph, the whole of it is about as quick."""


class Neighbourhood(SparseOperator):
    """M on the nodes from which some targets are at most `depth` hops away, numbered in their order.

    It has the whole graph's entries, but the rows of nodes that are exactly `depth` hops away are empty: no path of
    that length uses them. So a network of that depth has the same outputs at the targets, and only there. Each entry
    is at most the whole M's, so that one's norm, count of roundings and row products hold here too.
    """

    def __init__(self, whole: SparseOperator, members: Ints, matrix: csr_array) -> None:
        self._whole = whole
        self.members = members
        self.matrix = matrix
        self.nodes = len(members)
        self.entries = matrix.nnz
        self.symmetric = False
        self.operations = whole.operations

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
    """`targets` must rise. None where the whole graph is no dearer."""
    if whole.entries < SMALLEST_GRAPH or not 0 < len(targets) <= _MOST_NODES * whole.nodes:
        return None
    starts = whole.matrix.indptr
    sources = whole.matrix.indices
    inner = targets[:0]
    members = targets
    ring = targets
    entries = 0
    for _ in range(depth):
        counts = starts[ring + 1] - starts[ring]
        if (entries := entries + int(counts.sum())) > _MOST_ENTRIES * whole.entries:
            return None
        inner = members
        members = _union(members, sources[_runs(starts[ring], counts)])
        if len(members) > _MOST_NODES * whole.nodes:
            return None
        outer = np.ones(len(members), bool)
        outer[np.searchsorted(members, inner)] = False
        if not len(ring := members[outer]):
            break
    counts = starts[inner + 1] - starts[inner]
    row_starts = np.zeros(len(members) + 1, starts.dtype)
    row_starts[np.searchsorted(members, inner) + 1] = counts
    kept = _runs(starts[inner], counts)
    columns = _places(members, sources[kept], whole.nodes)
    parts = whole.matrix.data[kept], columns, row_starts.cumsum(dtype=starts.dtype)
    return Neighbourhood(whole, members, csr_array(parts, shape=(len(members), len(members))))


def _runs(starts: Array, counts: Array) -> Ints:
    """`counts[i]` numbers from each `starts[i]`."""
    return np.asarray(np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum()))


def _union(members: Ints, others: Array) -> Ints:
    both = np.concatenate([members.astype(others.dtype), others])
    both.sort()
    return np.asarray(both[np.concatenate([[True], both[1:] != both[:-1]])], np.int64)


def _places(members: Ints, wanted: Array, nodes: int) -> Array:
    """Where each is among `members`. A table of all nodes is quicker than a search once there are many."""
    if 64 * len(wanted) < nodes:
        return np.searchsorted(members, wanted).astype(wanted.dtype)
    table = np.empty(nodes, wanted.dtype)
    table[members] = np.arange(len(members))
    return np.asarray(table[wanted])
