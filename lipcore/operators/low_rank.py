"""The operator of SVD-GCN (Entezari et al., "All You Need Is Low (Rank)"), in factored form.

    M = D_in^−½ (A_r + self-loops) D_out^−½ = L Rᵀ + diag(d)        with L and R of shape [N, r]

A_r is the truncated SVD of the adjacency matrix at rank r. The degrees are those of A_r. They can be negative or tiny,
so they are clamped to the smallest degree of the original graph. M is defined by the float64 factors, so the proofs do
not depend on how well the SVD converged. Its norm is at most ‖L‖ ‖R‖ + max d.
"""

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import aslinearoperator, eigsh
from torch import Tensor

from lipcore.graph.arrays import Ints
from lipcore.graph.graph import Edges
from lipcore.numerics.norms import spectral_norm
from lipcore.numerics.rounding import Floats, power_up, round_up
from lipcore.operators.base import Operator
from lipcore.operators.product import Propagate
from lipcore.operators.row_products import RowProducts
from lipcore.operators.sparse import adjacency

_DENSE_NODES = 600
"""Up to this size, which is above the highest rank allowed, the SVD is a dense one."""


class LowRankOperator(Operator):
    signed = True
    symmetric = False

    def __init__(self, edges: Edges, *, rank: int, loop_weight: float | None) -> None:
        full_rank = adjacency(edges, loop_weight)
        loops = full_rank.diagonal()
        left, right = _truncated_svd(csr_array(full_rank - diags_array(loops)), rank)
        degrees = np.concatenate([full_rank.sum(axis=0), full_rank.sum(axis=1)])
        min_degree = degrees[degrees > 0].min() if degrees.any() else 1.0
        in_scale, out_scale = (
            np.maximum(np.maximum(first @ second.sum(axis=0), 0) + loops, min_degree) ** -0.5
            for first, second in ((left, right), (right, left))
        )
        # With orthonormal columns in R, ‖L‖ ‖R‖ is the norm of L Rᵀ and not just a bound on it.
        self._right, triangle = np.linalg.qr(out_scale[:, None] * right)
        self._left = in_scale[:, None] * left @ triangle.T
        self._diagonal = (in_scale * loops * out_scale)[:, None]
        self.nodes = edges.nodes
        self.roundings = edges.nodes + rank + 4
        self.entries = 2 * self._left.size
        right_norm = spectral_norm(self._right)
        self._norm = round_up(spectral_norm(self._left) * right_norm + float(self._diagonal.max()), 2)
        left_row_norms = round_up(np.linalg.norm(self._left, axis=1), rank + 2)
        self._row_norms: Floats = round_up(left_row_norms * right_norm + self._diagonal[:, 0], 2).clip(max=self._norm)

    @property
    def norm(self) -> float:
        return self._norm

    @property
    def top_vector(self) -> Floats:
        top: Floats = self._right @ np.linalg.svd(self._left, full_matrices=False).Vh[0]
        return top

    def product(self, device: torch.device, dtype: torch.dtype) -> Propagate:
        left, right, diagonal = (
            torch.tensor(part, device=device, dtype=dtype) for part in (self._left, self._right, self._diagonal)
        )

        def multiply(signal: Tensor) -> Tensor:
            by_node = signal.reshape(self.nodes, -1)
            return torch.addmm(diagonal * by_node, left, right.T @ by_node).reshape(signal.shape)

        return multiply

    def propagate_magnitudes(self, sizes: Floats) -> Floats:
        return self._magnitudes_through(self._left, self._right, sizes)

    def propagate_magnitudes_back(self, sizes: Floats) -> Floats:
        return self._magnitudes_through(self._right, self._left, sizes)

    def _magnitudes_through(self, left: Floats, right: Floats, sizes: Floats) -> Floats:
        gathered = round_up(np.abs(right).T @ sizes, self.nodes)
        propagated: Floats = np.abs(left) @ gathered + self._diagonal * sizes
        return round_up(propagated, self.roundings)

    def row_products(self, hops: tuple[int, ...], sources: Ints | None = None) -> RowProducts:
        """Only the row norms, from ‖M^k[v, :]‖ ≤ ‖M[v, :]‖ μ^(k−1). No exact Gram matrix is formed."""
        norms = [
            round_up(self._row_norms * power_up(self._norm, hop - 1), 1) if hop else np.ones(self.nodes) for hop in hops
        ]
        return RowProducts(np.zeros((self.nodes, 0, 0)), np.stack(norms, axis=1))


def _truncated_svd(matrix: csr_array, rank: int) -> tuple[Floats, Floats]:
    """U Σ and V, each [N, rank], whose product U Σ Vᵀ is the best approximation of `matrix` at that rank."""
    nodes = matrix.shape[0]
    if not matrix.count_nonzero():
        return np.zeros((nodes, 1)), np.ones((nodes, 1))
    if nodes <= _DENSE_NODES:
        right = np.linalg.svd(matrix.toarray()).Vh[:rank].T
    else:
        # `svds` leaves ARPACK's restarts unseeded, so repeated singular values would give another M at each call.
        scaled = aslinearoperator(matrix / matrix.data.max())
        right = eigsh(scaled.T @ scaled, k=rank, rng=np.random.default_rng(0))[1]
    return np.asarray(matrix @ right), right
