"""A second attempt at the proof near voltage collapse, with the tolerance cut into slices.

One box round the readings must allow for every branch at its own worst at once, with the Jacobian of the middle. Near
collapse the state moves mostly in one mode. So the tolerance is cut across the direction that drives that mode, each
slice is enclosed round its own operating point, and the hull of those enclosures holds for the whole tolerance.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lipcore.numerics.rounding import Floats, round_up
from lipcore.powerflow.fixed_point import Encloser, Enclosure
from lipcore.powerflow.newton import find_point, has_normal_sign
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.slab import Slab

MAX_SLICED_BUSES = 600
_FIRST_CUTS = (-1.0, 0.25, 0.8, 1.0)
"""As shares of the way to the most strained corner, where the slices must be thinnest."""
_THINNEST = 0.01
_MAX_ATTEMPTS = 16


@dataclass(frozen=True, eq=False)
class Strain:
    normal: Floats
    """[2n]: how much each equation's right-hand side drives the mode."""
    corner: Floats
    """[N, 3]: the change of the inputs, within the tolerance, that drives it furthest."""


def find_strain(point: OperatingPoint, x: Floats, tolerance: Floats) -> Strain | None:
    """Find the direction toward collapse. Return None if a corner of the tolerance turns up with no power flow."""
    first = _strain_at(point, tolerance * [1, 1, 0], tolerance)
    responses = []
    for corner in (first.corner, -first.corner):
        if (strained := find_point(point.topology, x + corner, point.voltages)) is None:
            return None
        responses.append((float(np.linalg.norm(_response(strained, corner))), strained, corner))
    _, strained, corner = max(responses, key=lambda response: response[0])
    strain = _strain_at(strained, corner, tolerance)
    return strain if find_point(point.topology, x + strain.corner, strained.voltages) else None


def _response(point: OperatingPoint, change: Floats) -> Floats:
    return point.factors.solve(point.system.to_equations(change))


def _strain_at(point: OperatingPoint, corner: Floats, tolerance: Floats) -> Strain:
    """Climb from `corner` to one at which the linearised state moves furthest, by power iteration."""
    system = point.system
    for _ in range(3):
        normal = point.solve_transposed(_response(point, corner)) * ~system.is_given
        corner = np.sign(system.input_map.T @ normal).reshape(tolerance.shape) * tolerance
    return Strain(normal, corner)


def enclose_in_slices(point: OperatingPoint, x: Floats, tolerance: Floats, strain: Strain) -> Enclosure | None:
    """Enclose each slice, the most strained first, and halve those that fail."""
    system = point.system
    extent = float(np.abs(strain.normal) @ system.to_equations(tolerance))
    if len(system.bus_ids) > MAX_SLICED_BUSES or not extent:
        return None
    # Neighbours share the float at their cut, and the outer cuts lie beyond the box, so the slices cover it.
    extent = round_up(extent, 2 * tolerance.size)
    waiting = list(pairwise(_FIRST_CUTS))
    parts = []
    for _ in range(_MAX_ATTEMPTS):
        low, high = waiting.pop()
        middle = (low + high) / 2
        centre = find_point(point.topology, x + middle * strain.corner, point.voltages)
        if centre is None or not has_normal_sign(centre):
            return None
        slab = Slab(strain.normal, low * extent, high * extent)
        if part := Encloser(centre, x, tolerance, slab).enclose():
            parts.append(part)
        elif high - low > _THINNEST:
            waiting += [(low, middle), (middle, high)]
        else:
            return None
        if not waiting:
            return Enclosure(
                lower=np.min([part.lower for part in parts], axis=0),
                upper=np.max([part.upper for part in parts], axis=0),
                mva_lower=np.min([part.mva_lower for part in parts], axis=0),
                mva_upper=np.max([part.mva_upper for part in parts], axis=0),
            )
    return None
