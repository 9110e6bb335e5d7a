"""Inner products ⟨M^k[v, S], M^l[v, S]⟩ for every node v: how much of the input at the sources S reaches v.

The columns of M^k fill up quickly, so they are formed in blocks, and only as deep as a budget allows. Past that
depth, ‖M^k[v, S]‖ ≤ min((M r_(k−1))_v, μ^k), where r_j holds the row norms of M^j, and Cauchy–Schwarz bounds
the inner products. The budget counts operations, not seconds, so every machine gets the same table.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats, power_up, round_up
from lipcore.operators.overlaps import overlaps

WORK_BUDGET = 2e9
"""An upper estimate of the multiplications spent on exact rows."""

ONE_USE_BUDGET = 6e8
"""The same, for a table that is not kept."""

TABLE_ENTRIES = 5e7
_CALL_OVERHEAD = 3e4
"""What one sparse operation costs however small it is, in multiplications."""


@dataclass(frozen=True, eq=False)
class RowProducts:
    """Upper bounds for K hops, of which the first J are exact up to rounding."""

    exact: Floats
    """[N, J, J]"""
    norms: Floats
    """[N, K]"""

    def quadratic(self, nodes: np.ndarray, weights: Floats) -> Floats:
        """Σ_kl ⟨M^k[v], M^l[v]⟩ weights[c, k, l], rounded up, for each v in `nodes` and each c: [n, C]."""
        depth = self.exact.shape[1]
        hops = self.norms.shape[1]
        total: Floats = np.einsum("nkl,ckl->nc", self.exact[nodes], weights[:, :depth, :depth])
        if depth < hops:
            rest = weights.copy()
            rest[:, :depth, :depth] = 0
            norms = self.norms[nodes]
            # One factor at a time and rounded up between them, so that no underflow is scaled up later.
            for column, table in enumerate(rest):
                total[:, column] += (round_up(norms @ table, hops) * norms).sum(axis=1)
        return round_up(total, hops * hops + 2)


def row_products(
    matrix: csr_array,
    hops: tuple[int, ...],
    *,
    norm: float,
    operations: int,
    sources: Ints | None = None,
    budget: float = WORK_BUDGET,
    symmetric: bool = False,
) -> RowProducts:
    """The table for `hops`, which must rise. `norm` is μ; `operations` counts one product's roundings."""
    nodes = matrix.shape[0]
    sources = np.arange(nodes) if sources is None else sources
    outward = matrix if symmetric else csr_array(matrix.T)
    depth, sizes = _affordable_depth(outward, sources, hops, budget)
    # The deepest exact power seeds the bounds on the rest, whether or not it is asked for.
    powers = sorted({hop for hop in hops if hop <= depth} | {depth})
    exact = overlaps(outward, sources, powers, sizes=sizes, symmetric=symmetric)
    exact = round_up(exact, 2 * (depth * operations + nodes))

    norms = {hop: round_up(np.sqrt(exact[:, i, i]), 1) for i, hop in enumerate(powers)}
    reach = norms[depth]
    for hop in range(depth + 1, hops[-1] + 1):
        reach = np.minimum(round_up(matrix @ reach, operations), power_up(norm, hop))
        if hop in hops:
            norms[hop] = reach
    asked = sum(hop <= depth for hop in hops)
    return RowProducts(exact[:, :asked, :asked], np.stack([norms[hop] for hop in hops], axis=1))


def _affordable_depth(matrix: csr_array, sources: Ints, hops: tuple[int, ...], budget: float) -> tuple[int, Floats]:
    """The deepest power within the budget, and for each source a cap on the entries held for it. `matrix` is Mᵀ."""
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
        # An entry lost to underflow is covered by `round_up` only while later products cannot blow it up.
        underflow_grows = power_up(growth, depth + 1) > 1e60
        if depth and (work > budget or nodes * (earlier + 1) ** 2 > TABLE_ENTRIES or underflow_grows):
            break
        depth += 1
        sizes += entries
    return depth, sizes
