"""The operator of a graph-level task: M, together with the matrix P that sums or averages over each graph's nodes."""

import math

import numpy as np
import torch
from scipy.sparse import csr_array

from lipcore.cache import memoize
from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats, round_up
from lipcore.operators.base import Operator
from lipcore.operators.product import Propagate, SparseProduct
from lipcore.operators.row_products import TABLE_ENTRIES, RowProducts
from lipcore.operators.sparse import SparseOperator


class PooledOperator(Operator):
    """M is that of `inner`. Row g of P [graphs, N] has 1 for a sum, or 1/n for a mean, at each of graph g's n nodes."""

    signed = False
    pooled = True

    def __init__(self, inner: SparseOperator, graph_index: Ints, *, pooling: str) -> None:
        self.inner = inner
        sizes = np.bincount(graph_index)
        self.nodes = inner.nodes
        self.entries = inner.entries
        self.roundings = inner.roundings
        self.symmetric = inner.symmetric
        self.pool_roundings = int(sizes.max()) + 2
        self.stretch = pooling_norm(pooling, int(sizes.max() if pooling == "sum" else sizes.min()))
        places = graph_index, np.arange(self.nodes)
        self._members = csr_array((np.ones(self.nodes), places))
        self._matrix = self._members if pooling == "sum" else csr_array((1 / sizes[graph_index], places))

    @property
    def rows(self) -> int:
        return self._matrix.shape[0]

    @property
    def norm(self) -> float:
        return self.inner.norm

    @property
    def top_vector(self) -> Floats:
        return self.inner.top_vector

    def product(self, device: torch.device, dtype: torch.dtype) -> Propagate:
        return self.inner.product(device, dtype)

    def magnitude_product(self) -> Propagate:
        return self.inner.magnitude_product()

    def propagate_magnitudes(self, sizes: Floats) -> Floats:
        return self.inner.propagate_magnitudes(sizes)

    def propagate_magnitudes_back(self, sizes: Floats) -> Floats:
        return self.inner.propagate_magnitudes_back(sizes)

    def pool(self, device: torch.device, dtype: torch.dtype) -> Propagate:
        return memoize(
            self,
            ("pool", device, dtype),
            lambda: SparseProduct(self._matrix, symmetric=False, device=device, dtype=dtype),
        )

    def pool_magnitudes(self, sizes: Floats) -> Floats:
        return round_up(np.asarray(self._matrix @ sizes), self.pool_roundings)

    def readout_rows(self, rows: Ints) -> Floats:
        return round_up(self._matrix[rows].T.toarray(), 1)

    def row_products(self, hops: tuple[int, ...], sources: Ints | None = None) -> RowProducts:
        """No edge joins two graphs, so the rows of P M^k have disjoint supports, and one vector [N] holds them all."""
        if sources is None or len(sources) == self.nodes:
            return memoize(self, ("row products", hops), lambda: self._row_products(hops, None))
        return self._row_products(hops, sources)

    def _row_products(self, hops: tuple[int, ...], sources: Ints | None) -> RowProducts:
        signal = round_up(self._matrix.sum(axis=0)[:, None], 1)
        columns = []
        for hop in range(hops[-1] + 1):
            signal = self.propagate_magnitudes_back(signal) if hop else signal
            if hop in hops:
                columns.append(signal)
        by_hop = np.hstack(columns)
        if sources is not None:
            by_hop[np.setdiff1d(np.arange(self.nodes), sources)] = 0
        exact_hops = by_hop[:, : max(math.isqrt(int(TABLE_ENTRIES / self.rows)), 1)]
        exact = np.stack([self._members @ (exact_hops * column[:, None]) for column in exact_hops.T], axis=1)
        squares = round_up(self._members @ (by_hop * by_hop), self.pool_roundings)
        return RowProducts(round_up(exact, self.pool_roundings), round_up(np.sqrt(squares), 1))


def pooling_norm(pooling: str, nodes: int) -> float:
    """‖P‖, rounded up: √n for a sum whose largest graph has n nodes, and 1/√n for a mean whose smallest has n."""
    return 1.0 if nodes == 1 else round_up(math.sqrt(nodes if pooling == "sum" else 1 / nodes), 2)
