"""The sparse graph operator M ≥ 0: the normalised adjacency matrix, with a proven bound μ on its spectral norm.

A[v, u] is the weight of the edge u → v, and D_in and D_out are diagonal matrices of A's row and column sums.

    sym     M = D_in^−½ A D_out^−½    ‖M‖ ≤ 1 on every graph, by the Schur test
    mean    M = D_in⁻¹ A
    sum     M = A

Two more match the layers of PyTorch Geometric. `sym_in` is D_in^−½ A D_in^−½, and `mean_by_count` divides each row by
its number of edges. Except for `sym`, μ is proven for each graph by `proven_norm`.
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
    """How M is built from the edges."""

    aggregation: str
    loop_weight: float | None
    """The weight of the self-loop that is added to a node without one. None removes all self-loops."""
    weighted: bool = True


class SparseOperator(Operator):
    """M for one graph, as a float64 CSR matrix."""

    signed = False

    def __init__(self, edges: Edges, normalisation: Normalisation) -> None:
        aggregation = normalisation.aggregation
        matrix = adjacency(edges, normalisation.loop_weight, weighted=normalisation.weighted)
        undirected = not edges.directed or not (matrix - matrix.T).count_nonzero()
        if aggregation == "sym_in" and undirected:
            aggregation = "sym"
        self.aggregation = aggregation
        self.symmetric = undirected and aggregation in ("sym", "sum")
        counts = np.diff(matrix.indptr)
        in_degree = matrix.sum(axis=1)
        self._out_degree: Floats = in_degree if undirected else matrix.sum(axis=0)
        if aggregation in ("sym", "sym_in"):
            source_degree = self._out_degree if aggregation == "sym" else np.where(in_degree > 0, in_degree, np.inf)
            degrees = source_degree[matrix.indices]
            degrees *= np.repeat(in_degree, counts)
            matrix.data /= np.sqrt(degrees, out=degrees)
        elif aggregation != "sum":
            matrix.data /= np.repeat(in_degree if aggregation == "mean" else counts, counts)
        self.matrix = matrix
        self.nodes = edges.nodes
        self.entries = matrix.nnz
        max_degree = int(max(counts.max(), 0 if undirected else np.bincount(matrix.indices, minlength=1).max()))
        # The roundings in summing a degree, in normalising an entry, and in summing a row of the product.
        self.roundings = 2 * max_degree + 8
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
        return proven_norm(self.matrix, roundings=self.roundings)

    def product(self, device: torch.device, dtype: torch.dtype) -> SparseProduct:
        return memoize(
            self,
            ("product", device, dtype),
            lambda: SparseProduct(self.matrix, symmetric=self.symmetric, device=device, dtype=dtype),
        )

    def propagate_magnitudes(self, sizes: Floats) -> Floats:
        return round_up(np.asarray(self.matrix @ sizes), self.roundings)

    def propagate_magnitudes_back(self, sizes: Floats) -> Floats:
        return round_up(np.asarray(self.matrix.T @ sizes), self.roundings)

    def magnitude_product(self) -> SparseProduct:
        return self.product(torch.device("cpu"), torch.float64)

    def row_products(self, hops: tuple[int, ...], sources: Ints | None = None) -> RowProducts:
        """The table for all sources is cached. One for a subset is computed each time, on a smaller budget."""
        table = partial(
            row_products, self.matrix, hops, norm=self.norm, roundings=self.roundings, symmetric=self.symmetric
        )
        if sources is not None and len(sources) < self.nodes:
            return table(sources=sources, budget=ONE_USE_BUDGET)
        # A table can take seconds, so threads share one computation. A table for other hops does not wait for it.
        with self._table_locks.setdefault(hops, threading.Lock()):
            return memoize(self, ("row products", hops), table)


def adjacency(edges: Edges, loop_weight: float | None, *, weighted: bool = True) -> csr_array:
    """The adjacency matrix A [N, N], with targets as rows. The other arguments are those of `Normalisation`."""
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
