"""⟨M^k[v, S], M^l[v, S]⟩ for every node v, in float64, from the columns of M's powers at a block of sources at a time.

A block is sparse while it is thin, and dense once that is quicker. For a symmetric M with all nodes as sources, two
facts save work. The product is M^(k+l)[v, v], so only equal and adjacent powers are needed. And the deepest power,
which takes nearly all the time, is formed on one side of the diagonal only.

Every result is a sum of at most N non-negative terms, each of which took k + l products with M.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations_with_replacement, pairwise

import numpy as np
import torch
from scipy.sparse import csr_array

from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats
from lipcore.operators.product import SparseProduct
from lipcore.operators.reordering import by_hub, renumbered

_BLOCK_ENTRIES = 2e6
_DENSE_SOURCES = 32
_DENSE_SPEED = 16
"""How many multiplications with a dense block take the time of one with a sparse block."""
_STAGES = 8
_STAGED_FROM = 30
"""The diagonal is followed in that many steps, and nodes are put in a local order, once the powers have this many
times M's entries."""

_Sums = dict[tuple[int, int], Floats]


def overlaps(outward: csr_array, sources: Ints, powers: list[int], *, sizes: Floats, symmetric: bool) -> Floats:
    """[N, J, J] for J rising `powers`. `outward` is Mᵀ, and `sizes` caps the entries held for each source."""
    nodes = outward.shape[0]
    mirrored = symmetric and np.array_equal(sources, np.arange(nodes))
    pairs = {
        (i, j): ((one + other) // 2, (one + other + 1) // 2) if mirrored else (one, other)
        for (i, one), (j, other) in combinations_with_replacement(enumerate(powers), 2)
    }
    sums = {pair: np.zeros(nodes) for pair in set(pairs.values())}
    order: Ints | slice = slice(None)
    if staged := mirrored and sizes.sum() >= _STAGED_FROM * outward.nnz:
        order = by_hub(outward)
        outward = renumbered(outward, order)
        sizes = sizes[order]
    whole = _Hop(outward, 0, nodes)
    for start, stop in pairwise(np.unique(np.linspace(0, len(sources), 1 + (_STAGES if staged else 1), dtype=int))):
        hops = [whole] * powers[-1]
        if staged and hops:
            hops[-1] = _Hop(outward, start, stop)
        for block in _blocks(sources[start:stop], sizes[start:stop], max(_BLOCK_ENTRIES, 4 * nodes)):
            _add_sparse(sums, block, hops, whole)
    table = np.empty((nodes, len(powers), len(powers)))
    for (i, j), pair in pairs.items():
        table[order, i, j] = table[order, j, i] = sums[pair]
    return table


def _blocks(sources: Ints, sizes: Floats, entries: float) -> Iterator[Ints]:
    starts = np.searchsorted(np.cumsum(sizes), np.arange(0, sizes.sum(), entries), side="right")
    return (sources[start:stop] for start, stop in pairwise([*np.unique(starts), len(sources)]))


class _Hop:
    """A product with M that reaches the nodes from `start` on.

    What a source sends to a node from `stop` on also stands for what that node sends back, which its own stage skips.
    """

    def __init__(self, outward: csr_array, start: int, stop: int) -> None:
        if start:
            outward = outward.copy()
            outward.data[outward.indices < start] = 0
            outward.eliminate_zeros()
        self.outward = outward
        self.start = start
        self.stop = stop
        self.counts = np.diff(outward.indptr)
        self.beyond = (np.arange(len(self.counts)) >= stop).astype(np.float64) if stop < len(self.counts) else None

    @cached_property
    def dense(self) -> SparseProduct:
        matrix = csr_array(self.outward.T)
        return SparseProduct(matrix, symmetric=False, device=torch.device("cpu"), dtype=torch.float64)

    def is_quicker_dense(self, rows: csr_array) -> bool:
        dense = max(rows.shape[0], _DENSE_SOURCES) * (self.outward.nnz + 8 * rows.shape[1])
        return bool(_DENSE_SPEED * self.counts.take(rows.indices).sum() > dense)


def _add_sparse(sums: _Sums, sources: Ints, hops: list[_Hop], whole: _Hop) -> None:
    """Row u of a power of Mᵀ is where u's input goes."""
    ones = np.ones(len(sources))
    starts = np.arange(len(sources) + 1, dtype=whole.outward.indices.dtype)
    rows = csr_array((ones, sources.astype(starts.dtype), starts), shape=(len(sources), len(whole.counts)))
    kept: dict[int, csr_array] = {}
    for power, hop in enumerate([whole, *hops]):
        if power > 1 and hop.is_quicker_dense(rows):
            for part in (slice(first, first + _DENSE_SOURCES) for first in range(0, len(sources), _DENSE_SOURCES)):
                columns = {earlier: one[part].T.toarray(order="C") for earlier, one in kept.items()}
                _add_dense(sums, sources[part], hops, columns)
            return
        if power:
            rows = rows @ hop.outward if power > 1 else hop.outward[sources]
        kept[power] = rows
        for earlier in (one for one, other in sums if other == power):
            if earlier == power:
                terms = csr_array((np.square(rows.data), rows.indices, rows.indptr), shape=rows.shape)
            else:
                terms = csr_array(rows.multiply(kept[earlier]))
            sums[earlier, power] += np.asarray(ones @ terms)
            if hop.beyond is not None:
                sums[earlier, power][sources] += np.asarray(terms @ hop.beyond)
        kept = {one: kept[one] for one in _needed_after(power, sums)}


def _add_dense(sums: _Sums, sources: Ints, hops: list[_Hop], kept: dict[int, Floats]) -> None:
    """Go on from the deepest of `kept`, which are [N, sources]."""
    for power in range(max(kept) + 1, len(hops) + 1):
        hop = hops[power - 1]
        kept[power] = hop.dense.multiply(torch.from_numpy(kept[power - 1])).numpy()
        for earlier in (one for one, other in sums if other == power):
            left = kept[earlier]
            right = kept[power]
            total = sums[earlier, power]
            total[hop.start :] += np.einsum("ns,ns->n", left[hop.start :], right[hop.start :])
            if hop.beyond is not None:
                total[sources] += np.einsum("ns,ns->s", left[hop.stop :], right[hop.stop :])
        kept = {one: kept[one] for one in _needed_after(power, sums)}


def _needed_after(power: int, sums: _Sums) -> set[int]:
    return {power} | {one for one, other in sums if one < power < other}
