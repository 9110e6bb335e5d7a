"""The operator of SVD-GCN (Entezari et al., "All You Need Is Low (Rank)"), kept in factors.

    M = D_in^−½ (A_r + self-loops) D_out^−½ = L Rᵀ + diag(d)

A_r is the best approximation of the adjacency at rank r. The degrees are those of A_r, which can be negative or
tiny, so they are raised to the true graph's smallest. The float64 factors define M, so the proofs do not depend
on how well the SVD converged.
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
        whole = adjacency(edges, loop_weight)
        loops = whole.diagonal()
        left, right = _factors(csr_array(whole - diags_array(loops)), rank)
        true = np.concatenate([whole.sum(axis=0), whole.sum(axis=1)])
        least = true[true > 0].min() if true.any() else 1.0
        into, out_of = (
            np.maximum(np.maximum(one @ other.sum(axis=0), 0) + loops, least) ** -0.5
            for one, other in ((left, right), (right, left))
        )
        # With orthonormal columns in R, ‖L‖ ‖R‖ is the norm of L Rᵀ and not just a bound on it.
        self._right, triangle = np.linalg.qr(out_of[:, None] * right)
        self._left = into[:, None] * left @ triangle.T
        self._diagonal = (into * loops * out_of)[:, None]
        self.nodes = edges.nodes
        self.operations = edges.nodes + rank + 4
        self.entries = 2 * self._left.size
        reach = spectral_norm(self._right)
        self._norm = round_up(spectral_norm(self._left) * reach + float(self._diagonal.max()), 2)
        lengths = round_up(np.linalg.norm(self._left, axis=1), rank + 2)
        self._row_norms: Floats = round_up(lengths * reach + self._diagonal[:, 0], 2).clip(max=self._norm)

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
        return self._carry(self._left, self._right, sizes)

    def propagate_magnitudes_back(self, sizes: Floats) -> Floats:
        return self._carry(self._right, self._left, sizes)

    def _carry(self, left: Floats, right: Floats, sizes: Floats) -> Floats:
        gathered = round_up(np.abs(right).T @ sizes, self.nodes)
        carried: Floats = np.abs(left) @ gathered + self._diagonal * sizes
        return round_up(carried, self.operations)

    def row_products(self, hops: tuple[int, ...], sources: Ints | None = None) -> RowProducts:
        """A path's last hop into v stretches a whole signal by at most ‖M[v, :]‖, and each earlier hop by μ."""
        norms = [
            round_up(self._row_norms * power_up(self._norm, hop - 1), 1) if hop else np.ones(self.nodes) for hop in hops
        ]
        return RowProducts(np.zeros((self.nodes, 0, 0)), np.stack(norms, axis=1))


def _factors(matrix: csr_array, rank: int) -> tuple[Floats, Floats]:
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
