"""The operator M ≥ 0 that carries signals along the edges, with a proven bound μ on its norm.

A[v, u] is the weight of the edge u → v, and D_in and D_out are A's row and column sums.

    sym    M = D_in^−½ A D_out^−½    ‖M‖ ≤ 1 on every graph, by the Schur test
    mean   M = D_in⁻¹ A
    sum    M = A

PyTorch Geometric has two more: `sym_in` is D_in^−½ A D_in^−½, and `mean_by_count` divides by the number of edges.
"""

import threading
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array

from lipcore.cache import cached_attribute, memoize
from lipcore.graph.arrays import Ints
from lipcore.graph.graph import Edges
from lipcore.numerics.rounding import Floats, round_up
from lipcore.operators.base import Operator
from lipcore.operators.product import SparseProduct
from lipcore.operators.row_products import ONE_USE_BUDGET, RowProducts, row_products
from lipcore.operators.spectral_norm import proven_norm


@dataclass(frozen=True)
class Normalisation:
    """How M is made from the edges."""

    aggregation: str
    loop_weight: float | None
    """Of the self-loop that a node gets if it has none. With None, the graph's own self-loops are dropped."""
    weighted: bool = True


class SparseOperator(Operator):
    """M for one graph, in float64, with what is derived from it."""

    signed = False

    def __init__(self, edges: Edges, normalisation: Normalisation) -> None:
        aggregation = normalisation.aggregation
        matrix = adjacency(edges, normalisation.loop_weight, weighted=normalisation.weighted)
        mirrored = not edges.directed or not (matrix - matrix.T).count_nonzero()
        self.aggregation = aggregation = "sym" if aggregation == "sym_in" and mirrored else aggregation
        self.symmetric = mirrored and aggregation in ("sym", "sum")
        counts = np.diff(matrix.indptr)
        in_degree = matrix.sum(axis=1)
        self._out_degree: Floats = in_degree if mirrored else matrix.sum(axis=0)
        if aggregation in ("sym", "sym_in"):
            at_source = self._out_degree if aggregation == "sym" else np.where(in_degree > 0, in_degree, np.inf)
            degrees = at_source[matrix.indices]
            degrees *= np.repeat(in_degree, counts)
            matrix.data /= np.sqrt(degrees, out=degrees)
        elif aggregation != "sum":
            matrix.data /= np.repeat(in_degree if aggregation == "mean" else counts, counts)
        self.matrix = matrix
        self.nodes = edges.nodes
        self.entries = matrix.nnz
        longest = int(max(counts.max(), 0 if mirrored else np.bincount(matrix.indices, minlength=1).max()))
        self.operations = 2 * longest + 8  # Of a degree, of an entry, and of the sum.
        self._table_locks: dict[tuple[int, ...], threading.Lock] = {}

    @property
    def norm(self) -> float:
        return self._norm_and_vector[0]

    @property
    def top_vector(self) -> Floats:
        return self._norm_and_vector[1]

    @cached_attribute
    def _norm_and_vector(self) -> tuple[float, Floats]:
        if self.aggregation == "sym":
            return 1.0, np.sqrt(self._out_degree) if self.matrix.nnz else np.ones(self.nodes)
        return proven_norm(self.matrix, operations=self.operations)

    def product(self, device: torch.device, dtype: torch.dtype) -> SparseProduct:
        return memoize(
            self,
            ("product", device, dtype),
            lambda: SparseProduct(self.matrix, symmetric=self.symmetric, device=device, dtype=dtype),
        )

    def propagate_magnitudes(self, sizes: Floats) -> Floats:
        return round_up(np.asarray(self.matrix @ sizes), self.operations)

    def propagate_magnitudes_back(self, sizes: Floats) -> Floats:
        return round_up(np.asarray(self.matrix.T @ sizes), self.operations)

    def size_product(self) -> SparseProduct:
        return self.product(torch.device("cpu"), torch.float64)

    def row_products(self, hops: tuple[int, ...], sources: Ints | None = None) -> RowProducts:
        """The table for all nodes is kept. One for some of them is not."""
        table = partial(
            row_products, self.matrix, hops, norm=self.norm, operations=self.operations, symmetric=self.symmetric
        )
        if sources is not None and len(sources) < self.nodes:
            return table(sources=sources, budget=ONE_USE_BUDGET)
        # A table can take seconds, so threads share one computation. A table for other hops does not wait for it.
        with self._table_locks.setdefault(hops, threading.Lock()):
            return memoize(self, ("row products", hops), table)


def adjacency(edges: Edges, loop_weight: float | None, *, weighted: bool = True) -> csr_array:
    """A. The arguments are those of `Normalisation`."""
    sources, targets = edges.index.astype(np.int32 if edges.nodes < 2**31 else np.int64)
    loop = sources == targets
    weight = edges.weight if weighted else np.ones_like(edges.weight)
    looped = sources[:0]
    diagonal = weight[:0]
    if loop_weight is not None:
        diagonal = np.full(edges.nodes, loop_weight, np.float32)
        diagonal[sources[loop]] = weight[loop]
        looped = np.flatnonzero(diagonal).astype(sources.dtype)
    if loop.any():
        sources = sources[~loop]
        targets = targets[~loop]
        weight = weight[~loop]
    # In this order, each row of an undirected graph comes out sorted.
    parts = [(targets, sources, weight), (looped, looped, diagonal[looped])]
    if not edges.directed:
        parts.append((sources, targets, weight))
    rows, columns, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
    matrix = csr_array((weights, (rows, columns)), shape=(edges.nodes, edges.nodes))
    matrix.data = matrix.data.astype(np.float64)
    return csr_array(matrix)
