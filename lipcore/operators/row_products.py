"""Each node's Gram matrix G_v[k, l] = ⟨M^k[v, S], M^l[v, S]⟩, over the hops k and l and the source nodes S.

It is the part of a per-node Lipschitz bound that depends on the graph (see `node_slopes`). The powers of M fill in
quickly, so the exact entries are computed only up to the depth that a budget allows. Beyond it, with r_k [N] the row
norms of M^k, the triangle inequality gives

    r_k ≤ min(M r_(k−1), μ^k)

and Cauchy–Schwarz gives G_v[k, l] ≤ r_k[v] r_l[v]. The budget counts operations instead of seconds, so the depth is the
same on every machine.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats, power_up, round_up
from lipcore.operators.overlaps import overlaps

WORK_BUDGET = 2e9
"""The most multiplications to spend on exact entries."""

ONE_USE_BUDGET = 6e8
"""The same limit for a table that is not cached."""

TABLE_ENTRIES = 5e7
"""The most entries in the exact Gram matrices of all nodes together."""
_CALL_OVERHEAD = 3e4
"""The fixed cost of one sparse operation, in multiplications."""


@dataclass(frozen=True, eq=False)
class RowProducts:
    """Upper bounds on the Gram matrices for K hops. Those of the first J hops are exact up to rounding."""

    exact: Floats
    """The Gram matrices of the first J hops, [N, J, J]."""
    norms: Floats
    """The row norms ‖M^k[v, S]‖ of all hops, [N, K]."""

    def quadratic(self, nodes: np.ndarray, weights: Floats) -> Floats:
        """An upper bound on Σ_kl G_v[k, l] weights[c, k, l] for each v in `nodes`: [n, C], from `weights` ≥ 0."""
        depth = self.exact.shape[1]
        hops = self.norms.shape[1]
        total: Floats = np.einsum("nkl,ckl->nc", self.exact[nodes], weights[:, :depth, :depth])
        if depth < hops:
            remaining = weights.copy()
            remaining[:, :depth, :depth] = 0
            norms = self.norms[nodes]
            # Rounding up between the two factors keeps the second from amplifying an underflow in the first.
            for column, table in enumerate(remaining):
                total[:, column] += (round_up(norms @ table, hops) * norms).sum(axis=1)
        return round_up(total, hops * hops + 2)


def row_products(
    matrix: csr_array,
    hops: tuple[int, ...],
    *,
    norm: float,
    roundings: int,
    sources: Ints | None = None,
    budget: float = WORK_BUDGET,
    symmetric: bool = False,
) -> RowProducts:
    """The table for increasing `hops`. `norm` is μ, and `roundings` is that of one product with `matrix`."""
    nodes = matrix.shape[0]
    sources = np.arange(nodes) if sources is None else sources
    transposed = matrix if symmetric else csr_array(matrix.T)
    depth, sizes = _affordable_depth(transposed, sources, hops, budget)
    # The highest exact power starts the recursion for the others, so it is needed even if it is not in `hops`.
    powers = sorted({hop for hop in hops if hop <= depth} | {depth})
    exact = overlaps(transposed, sources, powers, sizes=sizes, symmetric=symmetric)
    exact = round_up(exact, 2 * (depth * roundings + nodes))

    norms = {hop: round_up(np.sqrt(exact[:, i, i]), 1) for i, hop in enumerate(powers)}
    row_norms = norms[depth]
    for hop in range(depth + 1, hops[-1] + 1):
        row_norms = np.minimum(round_up(matrix @ row_norms, roundings), power_up(norm, hop))
        if hop in hops:
            norms[hop] = row_norms
    exact_hops = sum(hop <= depth for hop in hops)
    return RowProducts(exact[:, :exact_hops, :exact_hops], np.stack([norms[hop] for hop in hops], axis=1))


def _affordable_depth(matrix: csr_array, sources: Ints, hops: tuple[int, ...], budget: float) -> tuple[int, Floats]:
    """The highest power within the budget, and a bound on the entries held for each source. `matrix` is Mᵀ."""
    nodes = matrix.shape[0]
    pattern = csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)
    walks: Floats = np.ones(nodes)
    sizes = np.ones(len(sources))
    depth = 0
    work = 0.0
    growth = max(float(matrix.sum(axis=0).max()), 1.0)
    while depth < hops[-1]:
        walks = np.asarray(pattern @ walks).clip(max=matrix.nnz)
        entries = np.minimum(walks[sources], nodes)
        earlier = sum(hop <= depth for hop in hops)
        pairs = earlier if depth + 1 in hops else 0
        work += walks[sources].sum() + pairs * entries.sum() + (1 + pairs) * _CALL_OVERHEAD
        # `round_up` covers an entry that underflows only if the later products do not amplify it too much.
        underflow_grows = power_up(growth, depth + 1) > 1e60
        if depth and (work > budget or nodes * (earlier + 1) ** 2 > TABLE_ENTRIES or underflow_grows):
            break
        depth += 1
        sizes += entries
    return depth, sizes
