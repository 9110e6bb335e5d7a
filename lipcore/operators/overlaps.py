"""The Gram matrices ⟨M^k[v, S], M^l[v, S]⟩ of all nodes v, computed in float64 for one block of sources at a time.

The inner product is a sum over the sources S, so each block forms only its own columns of the powers of M. A block is
sparse at first, and becomes dense once that is faster.

For a symmetric M with all nodes as sources, two facts save work. The inner product is M^(k+l)[v, v], so only equal and
adjacent powers are needed. The highest power, which takes nearly all the time, is symmetric too, so only one block
triangle of it is formed.

Each result is a sum of at most N non-negative terms, each from k + l products with M. `row_products` rounds it up.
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
"""How many multiplications with a dense block take as long as one with a sparse block."""
_STAGES = 8
_STAGED_FROM = 30
"""Once the powers have this many times the entries of M, the nodes are reordered for locality, and the triangle is
formed in `_STAGES` block rows."""

_Sums = dict[tuple[int, int], Floats]
"""The partial inner products [N], for each pair of powers."""


def overlaps(transposed: csr_array, sources: Ints, powers: list[int], *, sizes: Floats, symmetric: bool) -> Floats:
    """The Gram matrices [N, J, J] for J increasing `powers`.

    `transposed` is Mᵀ, and `sizes` [sources] bounds the entries that are held for each source.
    """
    nodes = transposed.shape[0]
    use_symmetry = symmetric and np.array_equal(sources, np.arange(nodes))
    pairs = {
        (i, j): ((first + second) // 2, (first + second + 1) // 2) if use_symmetry else (first, second)
        for (i, first), (j, second) in combinations_with_replacement(enumerate(powers), 2)
    }
    sums = {pair: np.zeros(nodes) for pair in set(pairs.values())}
    order: Ints | slice = slice(None)
    if staged := use_symmetry and sizes.sum() >= _STAGED_FROM * transposed.nnz:
        order = by_hub(transposed)
        transposed = renumbered(transposed, order)
        sizes = sizes[order]
    full_hop = _Hop(transposed, 0, nodes)
    for start, stop in pairwise(np.unique(np.linspace(0, len(sources), 1 + (_STAGES if staged else 1), dtype=int))):
        hops = [full_hop] * powers[-1]
        if staged and hops:
            hops[-1] = _Hop(transposed, start, stop)
        for block in _blocks(sources[start:stop], sizes[start:stop], max(_BLOCK_ENTRIES, 4 * nodes)):
            _add_sparse(sums, block, hops, full_hop)
    table = np.empty((nodes, len(powers), len(powers)))
    for (i, j), pair in pairs.items():
        table[order, i, j] = table[order, j, i] = sums[pair]
    return table


def _blocks(sources: Ints, sizes: Floats, entries: float) -> Iterator[Ints]:
    """Split `sources` into consecutive blocks whose sizes sum to about `entries`."""
    starts = np.searchsorted(np.cumsum(sizes), np.arange(0, sizes.sum(), entries), side="right")
    return (sources[start:stop] for start, stop in pairwise([*np.unique(starts), len(sources)]))


class _Hop:
    """A product with M, restricted to the target nodes from `start` on, for the stage with the sources up to `stop`.

    By symmetry, an entry from a source to a node after `stop` also counts for the reverse direction, which that node's
    own stage skips.
    """

    def __init__(self, transposed: csr_array, start: int, stop: int) -> None:
        if start:
            transposed = transposed.copy()
            transposed.data[transposed.indices < start] = 0
            transposed.eliminate_zeros()
        self.transposed = transposed
        self.start = start
        self.stop = stop
        self.counts = np.diff(transposed.indptr)
        self.after_stage = (np.arange(len(self.counts)) >= stop).astype(np.float64) if stop < len(self.counts) else None

    @cached_property
    def dense(self) -> SparseProduct:
        matrix = csr_array(self.transposed.T)
        return SparseProduct(matrix, symmetric=False, device=torch.device("cpu"), dtype=torch.float64)

    def is_faster_dense(self, rows: csr_array) -> bool:
        dense = max(rows.shape[0], _DENSE_SOURCES) * (self.transposed.nnz + 8 * rows.shape[1])
        return bool(_DENSE_SPEED * self.counts.take(rows.indices).sum() > dense)


def _add_sparse(sums: _Sums, sources: Ints, hops: list[_Hop], full_hop: _Hop) -> None:
    """Add the terms of one block of sources to `sums`. Row u of (Mᵀ)^k is column u of M^k."""
    ones = np.ones(len(sources))
    starts = np.arange(len(sources) + 1, dtype=full_hop.transposed.indices.dtype)
    rows = csr_array((ones, sources.astype(starts.dtype), starts), shape=(len(sources), len(full_hop.counts)))
    held: dict[int, csr_array] = {}
    for power, hop in enumerate([full_hop, *hops]):
        if power > 1 and hop.is_faster_dense(rows):
            for part in (slice(first, first + _DENSE_SOURCES) for first in range(0, len(sources), _DENSE_SOURCES)):
                columns = {earlier: block[part].T.toarray(order="C") for earlier, block in held.items()}
                _add_dense(sums, sources[part], hops, columns)
            return
        if power:
            rows = rows @ hop.transposed if power > 1 else hop.transposed[sources]
        held[power] = rows
        for earlier in (lower for lower, higher in sums if higher == power):
            if earlier == power:
                terms = csr_array((np.square(rows.data), rows.indices, rows.indptr), shape=rows.shape)
            else:
                terms = csr_array(rows.multiply(held[earlier]))
            sums[earlier, power] += np.asarray(ones @ terms)
            if hop.after_stage is not None:
                sums[earlier, power][sources] += np.asarray(terms @ hop.after_stage)
        held = {lower: held[lower] for lower in _needed_after(power, sums)}


def _add_dense(sums: _Sums, sources: Ints, hops: list[_Hop], held: dict[int, Floats]) -> None:
    """Continue with dense blocks, from the highest power in `held`. Each is [N, sources]."""
    for power in range(max(held) + 1, len(hops) + 1):
        hop = hops[power - 1]
        held[power] = hop.dense.multiply(torch.from_numpy(held[power - 1])).numpy()
        for earlier in (lower for lower, higher in sums if higher == power):
            left = held[earlier]
            right = held[power]
            total = sums[earlier, power]
            total[hop.start :] += np.einsum("ns,ns->n", left[hop.start :], right[hop.start :])
            if hop.after_stage is not None:
                total[sources] += np.einsum("ns,ns->s", left[hop.stop :], right[hop.stop :])
        held = {lower: held[lower] for lower in _needed_after(power, sums)}


def _needed_after(power: int, sums: _Sums) -> set[int]:
    """The powers up to `power` that a later product or inner product still needs."""
    return {power} | {lower for lower, higher in sums if lower < power < higher}
