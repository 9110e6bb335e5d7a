"""What the linearised power flow leaves out, and its range over a box.

The proof measures the change of a magnitude by d = (v² − v̂²) / (2 v̂). To first order that is v − v̂, so the Jacobian is
the usual one, and every term in v² is exactly linear. For a pair of joined nodes, let δ be the change of their angle
difference, α and β the relative changes of their two v², and W = √(1 + α) √(1 + β). The mutual term K of a branch end
becomes exactly

    K W exp(±jδ) = K (1 + (α + β) / 2 ± jδ) + K (σ_cos ± j σ_sin)

    σ_cos = −(√(1 + α) − √(1 + β))² / 2 − W (1 − cos δ)            σ_sin = W sin δ − δ

The sign is + at the pair's first node. Parallel branches share one σ. A *box* bounds these linear functions of the
state's change, in this order: δ for each pair, α − β for each pair, α for each node, and the angle of each node.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lipcore.numerics.rounding import Floats, gamma
from lipcore.powerflow.operating_point import OperatingPoint

_MAX_ANGLE = 1.5
"""In radians. Below π/2, sin δ is monotone."""
_MIN_ALPHA = -0.75
_MAX_ALPHA = 3.0
"""A magnitude may at most halve or double."""
_SIGMA_ROUNDING = 16 * gamma(32)
"""Within those limits the terms of σ add up to less than 16 in size, and each takes fewer than 32 roundings."""


@dataclass(frozen=True, eq=False)
class Box:
    centre: Floats
    radius: Floats


class Remainder:
    """F(ẑ + d) = F(ẑ) + J d + B σ(A d), for the scaled equations at one point. σ is all σ_cos, then all σ_sin."""

    def __init__(self, point: OperatingPoint) -> None:
        system = point.system
        nodes = system.nodes
        self._pairs, self.pair_of_end = system.pairs
        self.pair_count = count = self._pairs.shape[1]
        self.rows = 2 * count + 2 * nodes
        self.deltas = slice(0, count)
        self.gaps = slice(count, 2 * count)
        self.alphas = slice(2 * count, 2 * count + nodes)
        self.angles = slice(2 * count + nodes, self.rows)

        # A pair whose branches are all out has no term, so its rows are 0 and never limit the proof.
        is_joined = np.bincount(self.pair_of_end, np.tile(point.topology.joins, 2), count) > 0
        signs = np.outer(is_joined, [1.0, -1.0])
        to_alpha = 2 / point.magnitudes
        single = np.concatenate([to_alpha, np.ones(nodes)])
        values = np.concatenate([signs, signs * to_alpha[self._pairs.T]])
        columns = np.concatenate([self._pairs.T, nodes + self._pairs.T])
        starts = np.concatenate([np.arange(0, values.size, 2), values.size + np.arange(2 * nodes + 1)])
        columns = np.append(columns, np.roll(np.arange(2 * nodes), nodes))
        self.box_map: sparse.csr_array[np.float64] = sparse.csr_array(
            (np.append(values, single), columns, starts), shape=(self.rows, 2 * nodes)
        )
        """A: from the change of the state to the rows of a box."""
        self.row_sizes: Floats = np.concatenate([np.abs(values).sum(axis=1), single])

        turned = np.where(system.near <= system.far, 1j, -1j) * point.mutual
        entries = np.concatenate([point.mutual.real, point.mutual.imag, turned.real, turned.imag])
        equations = np.tile(np.concatenate([system.near, nodes + system.near]), 2)
        terms = np.concatenate([np.tile(self.pair_of_end, 2), count + np.tile(self.pair_of_end, 2)])
        entries *= (system.row_scale * ~system.is_given)[equations]
        self.coefficients = sparse.csc_array((entries, (equations, terms)), shape=(2 * nodes, 2 * count))
        """B."""
        self.coefficients.eliminate_zeros()
        self.absolute_coefficients = abs(self.coefficients)

    def range_over(self, lower: Floats, upper: Floats) -> Box | None:
        """Enclose σ over the box with these ends. Return None if the box is too large, or not finite."""
        delta = np.stack([lower[self.deltas], upper[self.deltas]])
        alpha = np.stack([lower[self.alphas], upper[self.alphas]])
        gap = np.stack([lower[self.gaps], upper[self.gaps]])
        angles_fit = (np.abs(delta) <= _MAX_ANGLE).all()
        if not (angles_fit and ((alpha >= _MIN_ALPHA) & (alpha <= _MAX_ALPHA)).all() and (np.abs(gap) <= 4).all()):
            return None
        first, second = np.sqrt(1 + alpha)[:, self._pairs].swapaxes(0, 1)
        product = first * second
        # The difference of the roots is α − β over their sum.
        root_gap = _absolute_range(gap) / (first + second)[::-1]
        loss = root_gap**2 / 2 + 2 * product * np.sin(_absolute_range(delta) / 2) ** 2
        # σ_sin is linear in W. In δ, its extremes are at the ends or where W cos δ = 1.
        turning = np.arccos(np.minimum(1 / product, 1))
        candidates = np.stack([np.full_like(turning, -np.inf), -turning, turning, np.full_like(turning, np.inf)])
        candidates = np.clip(candidates, delta[0], delta[1])
        sines = product * np.sin(candidates) - candidates
        low = np.concatenate([-loss[1], sines.min(axis=(0, 1))])
        high = np.concatenate([-loss[0], sines.max(axis=(0, 1))])
        return Box((low + high) / 2, (high - low) / 2 + _SIGMA_ROUNDING)


def _absolute_range(ends: Floats) -> Floats:
    """Return the least and the greatest |x| [2, K] for x between `ends` [2, K]."""
    return np.stack([np.maximum(np.maximum(ends[0], -ends[1]), 0), np.maximum(-ends[0], ends[1])])
