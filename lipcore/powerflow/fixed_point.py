"""Encloses a solution of the AC equations for every input in a box, by Brouwer's fixed-point theorem.

After Lee et al., "Convex Restriction of Power Flow Feasibility Sets". docs/theory/power-flow.md has the argument.
In the notation of `remainder` and `inverse`, suppose that σ lies within σ_r of σ_c, and let d_c solve
J d_c = s − F(ẑ) − B σ_c as well as floats allow. For d = d_c + Z p and an input error e, the equations say that

    p = e − B (σ(A d) − σ_c) + η(p)

where η holds the residual of d_c, (I − J Z) p and the rounding of every coefficient. The right side is continuous in p.
If |η| ≤ κ, and σ stays in its assumed range over the box

    A d_c ± (|A Z| (τ + κ) + |A Z B| σ_r)

then it maps the convex, compact set {e − B Δσ + η : |e| ≤ τ, |Δσ| ≤ σ_r, |η| ≤ κ} into itself, and has a fixed point.
Where e is also held to a slab, the range of A Z e over that smaller set takes the place of ± |A Z| τ.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lipcore.numerics.rounding import Floats, gamma, round_up
from lipcore.powerflow.inverse import Inverse
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.remainder import Box, Remainder
from lipcore.powerflow.slab import Slab
from lipcore.powerflow.sparsity import equal_rows, times
from lipcore.powerflow.topology import mva_interval

_MAX_ITERATIONS = 200
_INFLATION = 0.01
"""The share by which the range of σ is widened in each iteration, so that the next one can fall inside it.

With no tolerance the range is as narrow as rounding, and is doubled instead.
"""
_FLOAT32_ROUNDOFF = 2.0**-24
_FLOAT32_FLOOR = 1e-30


@dataclass(frozen=True, eq=False)
class Enclosure:
    """Bounds on one solution of the AC equations, for each input within a tolerance."""

    lower: Floats
    """[N, 2]: `vm_pu` and `va_degree`. A set-point with no tolerance has its exact value as both bounds."""
    upper: Floats
    mva_lower: Floats
    """[B]: the apparent power at the more loaded end of each branch."""
    mva_upper: Floats


@dataclass(frozen=True, eq=False)
class _FixedPoint:
    sigma: Box
    change: Floats
    """d_c."""
    box: Box
    nonlinear: Floats
    """The part of the box's radius that is not |A Z| τ."""
    reach: float


class Encloser:
    """Holds the dense products for one point and tolerance [N, 3]. The point's given entries must be the inputs'."""

    def __init__(self, point: OperatingPoint, x: Floats, tolerance: Floats, slab: Slab | None = None) -> None:
        self._point = point
        self._system = system = point.system
        self._remainder = Remainder(point)
        self._inverse = Inverse(point)
        self._mismatch = system.right_sides(x) - point.left_sides
        self._input_size = float(system.to_equations(np.abs(x)).max())
        self._given_tolerance = system.to_equations(tolerance)
        # A set-point v̂ ± t has d within t + t² / (2 v̂) of 0.
        self._tolerance = self._given_tolerance.copy()
        setpoints = self._tolerance[system.nodes :]
        setpoints += system.is_regulated * setpoints**2 / (2 * point.magnitudes)
        self._tolerance *= 1 + point.relative_error
        # Each end's power is turned to be real, so that its modulus depends on the imaginary part only weakly.
        self._turn = np.exp(-1j * np.angle(point.powers))
        turned = point.end_derivatives * self._turn[:, None]
        self._flow_map = equal_rows(
            np.concatenate([turned.real, turned.imag]), np.tile(system.end_columns, (2, 1)), 2 * system.nodes
        )
        self._sum_length = 2 * system.nodes + 16
        transposed = self._propagate_tolerance()
        if slab:
            self._linear = Box(*slab.ranges(times(self._remainder.box_map, transposed.T), self._tolerance))
            self._linear_flows = Box(*slab.ranges(times(self._flow_map, transposed.T), self._tolerance))
        self._store_gains(transposed)

    def _propagate_tolerance(self) -> Floats:
        """Compute |A Z| τ, |A Z| 1, and the flows' and the reactive injections' linear spreads. Return Zᵀ."""
        system = self._system
        reactive_map = system.reactive_pattern.fill(self._point.end_derivatives.imag.ravel())
        transposed = np.empty((self._inverse.size,) * 2)
        weights = np.stack([self._tolerance, np.ones(self._inverse.size)], axis=1)
        sums = np.zeros((self._remainder.rows, 2))
        flow_spread = np.zeros(2 * len(system.near))
        self.reactive_spread = np.zeros(np.count_nonzero(system.is_regulated))
        """How far the tolerance moves each regulated node's reactive injection, to first order and in per unit."""
        for columns, block in self._inverse.blocks():
            transposed[columns] = block.T
            sums += _absolute(times(self._remainder.box_map, block)) @ weights[columns]
            tolerance = self._tolerance[columns]
            if tolerance.any():
                uncertain = block.compress(tolerance > 0, axis=1)
                flow_spread += _absolute(self._flow_map @ uncertain) @ tolerance[tolerance > 0]
                self.reactive_spread += _absolute(reactive_map @ uncertain) @ tolerance[tolerance > 0]
        spread, self._row_sums = round_up(sums.T, self._sum_length)
        self._linear = Box(np.zeros(len(spread)), spread)
        self._linear_flows = Box(np.zeros(len(flow_spread)), round_up(flow_spread, self._sum_length))
        return transposed

    def _store_gains(self, transposed: Floats) -> None:
        """Keep |A Z B| by blocks of columns, in float32: with no signs left to cancel, that costs a small factor."""
        by_term = self._remainder.coefficients.T
        width = self._inverse.block_width
        self._gains = []
        for start in range(0, by_term.shape[0], width):
            terms = by_term if by_term.shape[0] <= width else by_term[start : start + width]
            block = np.ascontiguousarray((terms @ transposed).T)
            self._gains.append(_absolute((self._remainder.box_map @ block).astype(np.float32)))

    def _times_gains(self, radius: Floats) -> Floats:
        """Return an upper bound on |A Z B| `radius`, with the product as computed."""
        width = self._inverse.block_width
        narrow = radius.astype(np.float32)
        total = np.zeros(self._remainder.rows)
        for position, block in enumerate(self._gains):
            total += block @ narrow[position * width : (position + 1) * width]
        return total * (1 + 2 * (min(width, len(radius)) + 4) * _FLOAT32_ROUNDOFF) + _FLOAT32_FLOOR

    def enclose(self, *, with_tolerance: bool = True) -> Enclosure | None:
        """Return the enclosure for the tolerance, or for none. None means that the iteration found no box."""
        share = float(with_tolerance)
        centre = self._remainder.box_map @ self._point.factors.solve(self._mismatch) + share * self._linear.centre
        sigma = self._remainder.range_over(centre - share * self._linear.radius, centre + share * self._linear.radius)
        inflation = _INFLATION if with_tolerance else 1.0
        for _ in range(_MAX_ITERATIONS):
            if sigma is None:
                break
            assumed = Box(sigma.centre, sigma.radius * (1 + inflation))
            image = self._image(assumed, share)
            radius = round_up(image.box.radius + gamma(2) * np.abs(image.box.centre), 4)
            found = self._remainder.range_over(image.box.centre - radius, image.box.centre + radius)
            if found and (round_up(np.abs(found.centre - assumed.centre) + found.radius, 2) <= assumed.radius).all():
                return Enclosure(*self._voltage_bounds(image, share), *self._mva_bounds(image, share))
            # The range only grows, so the iteration cannot swing to and fro.
            sigma = found and _hull(found, sigma)
        return None

    def _image(self, sigma: Box, share: float) -> _FixedPoint:
        point = self._point
        remainder = self._remainder
        sides = self._mismatch - remainder.coefficients @ sigma.centre
        change = point.factors.solve(sides)
        residual = np.abs(sides - point.jacobian @ change).max()
        reach = self._inverse.reach(share * self._tolerance + remainder.absolute_coefficients @ sigma.radius)
        reach = reach + np.abs(change).max()
        terms = point.term_size * (1 + 2 * _largest(sigma)) + self._input_size
        allowance = self._inverse.allowance(reach, residual + point.relative_error * terms)
        reach = reach + allowance * self._inverse.reach(np.ones(self._inverse.size))
        rounding = allowance * self._row_sums + point.relative_error * reach * remainder.row_sizes
        nonlinear = self._times_gains(sigma.radius) + rounding
        box = Box(remainder.box_map @ change + share * self._linear.centre, share * self._linear.radius + nonlinear)
        return _FixedPoint(sigma, change, box, nonlinear, float(reach))

    def _voltage_bounds(self, image: _FixedPoint, share: float) -> tuple[Floats, Floats]:
        system = self._system
        box = image.box
        bounds = []
        for sign in (-1, 1):
            ends = box.centre + sign * round_up(box.radius, 4)
            magnitudes = self._point.magnitudes * np.sqrt(1 + ends[self._remainder.alphas]) * (1 + sign * gamma(32))
            tolerance = share * self._given_tolerance[system.nodes :]
            setpoints = self._point.magnitudes + sign * tolerance
            setpoints = np.where(tolerance > 0, np.nextafter(setpoints, sign * np.inf), setpoints)
            angles = self._point.state[: system.nodes]
            change = ends[self._remainder.angles]
            angles = angles + change + sign * gamma(8) * (np.abs(angles) + np.abs(change))
            state = np.concatenate([angles, np.where(system.is_regulated, setpoints, magnitudes)])
            bounds.append(system.voltages_of(state))
        return bounds[0], bounds[1]

    def _mva_bounds(self, image: _FixedPoint, share: float) -> tuple[Floats, Floats]:
        """An end's power changes by exactly Ŝ α + K ((β − α) / 2 + σ_cos) ± j K (δ + σ_sin), with α at its own node.

        The tolerance goes through that map with its signs. The small nonlinear part is bounded term by term.
        """
        point = self._point
        system = self._system
        remainder = self._remainder
        pair = remainder.pair_of_end
        mutual = point.mutual * self._turn
        powers = point.powers * self._turn
        cosines, sines = image.sigma.centre.reshape(2, -1)[:, pair]
        centre = powers + mutual * (cosines + np.where(system.near <= system.far, 1j, -1j) * sines)
        moved = self._flow_map @ image.change + share * self._linear_flows.centre
        centres = np.stack([centre.real, centre.imag]) + moved.reshape(2, -1)
        cosines, sines = image.sigma.radius.reshape(2, -1)[:, pair]
        along = image.nonlinear[remainder.gaps][pair] / 2 + cosines
        across = image.nonlinear[remainder.deltas][pair] + sines
        mutual_parts = np.abs([mutual.real, mutual.imag])
        radii = share * self._linear_flows.radius.reshape(2, -1)
        radii += mutual_parts * along + mutual_parts[::-1] * across
        radii += np.abs([powers.real, powers.imag]) * image.nonlinear[remainder.alphas][system.near]
        terms = 1 + (4 + 4 / point.magnitudes.min()) * image.reach + 2 * _largest(image.sigma)
        radii = round_up(radii + point.relative_error * system.end_size * point.term_size * terms, 16)
        in_service = point.topology.in_service[:, None]
        flows, half_widths = (system.flows_of(parts[0] + 1j * parts[1]) * in_service for parts in (centres, radii))
        return mva_interval(flows, half_widths)


def _absolute(values: NDArray[Any]) -> NDArray[Any]:
    np.abs(values, out=values)
    return values


def _largest(box: Box) -> float:
    return float((np.abs(box.centre) + box.radius).max(initial=0))


def _hull(first: Box, second: Box) -> Box:
    low = np.minimum(first.centre - first.radius, second.centre - second.radius)
    high = np.maximum(first.centre + first.radius, second.centre + second.radius)
    return Box((low + high) / 2, (high - low) / 2)
