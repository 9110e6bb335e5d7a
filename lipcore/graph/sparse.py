"""The operator M ≥ 0 that carries signals along the edges, with a proven bound μ on its norm.

A[v, u] is the weight of the edge u → v, and D_in and D_out are A's row and column sums.

    sym    M = D_in^−½ A D_out^−½    ‖M‖ ≤ 1 on every graph, by the Schur test
    mean   M = D_in⁻¹ A
    sum    M = A
"""

import threading
from functools import cached_property, partial

import numpy as np
import torch
from scipy.sparse import csr_array

from lipcore.graph.arrays import Ints
from lipcore.graph.graph import Edges
from lipcore.graph.norm import proven_norm
from lipcore.graph.operator import Operator
from lipcore.graph.product import SparseProduct
from lipcore.graph.rows import ONE_USE_BUDGET, RowProducts, row_products
from lipcore.rounding import Floats, round_up


class SparseOperator(Operator):
    """M for one graph, in float64, with what is derived from it."""

    signed = False

    def __init__(self, edges: Edges, *, aggregation: str, self_loops: bool) -> None:
        self.aggregation = aggregation
        matrix = adjacency(edges, self_loops=self_loops)
        self.symmetric = aggregation != "mean" and (not edges.directed or not (matrix - matrix.T).count_nonzero())
        self._out_degree: Floats = matrix.sum(axis=0)
        counts = np.diff(matrix.indptr)
        in_degree = np.repeat(matrix.sum(axis=1), counts)
        if aggregation == "sym":
            matrix.data /= np.sqrt(in_degree * self._out_degree[matrix.indices])
        elif aggregation == "mean":
            matrix.data /= in_degree
        self.matrix, self.nodes, self.entries = matrix, edges.nodes, matrix.nnz
        longest = int(max(counts.max(), np.bincount(matrix.indices, minlength=1).max()))
        self.operations = 2 * longest + 8  # Of a degree, of an entry, and of the sum.
        self._lock = threading.Lock()
        self._products: dict[tuple[torch.device, torch.dtype], SparseProduct] = {}
        self._rows: dict[tuple[int, ...], RowProducts] = {}

    @property
    def norm(self) -> float:
        return self._norm_and_vector[0]

    @property
    def top_vector(self) -> Floats:
        return self._norm_and_vector[1]

    @cached_property
    def _norm_and_vector(self) -> tuple[float, Floats]:
        if self.aggregation == "sym":
            return 1.0, np.sqrt(self._out_degree) if self.matrix.nnz else np.ones(self.nodes)
        return proven_norm(self.matrix, operations=self.operations)

    def product(self, device: torch.device, dtype: torch.dtype) -> SparseProduct:
        if (device, dtype) not in self._products:
            made = SparseProduct(self.matrix, symmetric=self.symmetric, device=device, dtype=dtype)
            self._products[device, dtype] = made
        return self._products[device, dtype]

    def carry(self, sizes: Floats) -> Floats:
        return round_up(np.asarray(self.matrix @ sizes), self.operations)

    def carry_back(self, sizes: Floats) -> Floats:
        return round_up(np.asarray(self.matrix.T @ sizes), self.operations)

    def size_product(self) -> SparseProduct:
        return self.product(torch.device("cpu"), torch.float64)

    def row_products(self, hops: tuple[int, ...], sources: Ints | None = None) -> RowProducts:
        """The table for all nodes is kept. One for some of them is not."""
        table = partial(row_products, self.matrix, hops, norm=self.norm, operations=self.operations)
        if sources is not None and len(sources) < self.nodes:
            return table(sources=sources, budget=ONE_USE_BUDGET)
        with self._lock:
            if hops not in self._rows:
                self._rows[hops] = table()
            return self._rows[hops]


def adjacency(edges: Edges, *, self_loops: bool) -> csr_array:
    """A, with a self-loop of weight 1 at each node that lacks one, or with no self-loops at all."""
    sources, targets = edges.index.astype(np.int32 if edges.nodes < 2**31 else np.int64)
    loop = sources == targets
    parts = [(targets[~loop], sources[~loop], edges.weight[~loop])]
    if not edges.directed:
        parts.append((sources[~loop], targets[~loop], edges.weight[~loop]))
    if self_loops:
        diagonal = np.ones(edges.nodes, np.float32)
        diagonal[sources[loop]] = edges.weight[loop]
        everyone = np.arange(edges.nodes, dtype=sources.dtype)
        parts.append((everyone, everyone, diagonal))
    rows, columns, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
    return csr_array((weights.astype(np.float64), (rows, columns)), shape=(edges.nodes, edges.nodes))
