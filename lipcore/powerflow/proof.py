"""The physical proof: bounds on the AC power flow itself for every input within a tolerance, or why there are none."""

from dataclasses import dataclass, replace

import numpy as np

from lipcore.errors import InputError, show
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.fixed_point import Encloser, Enclosure
from lipcore.powerflow.newton import find_point, has_normal_sign
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.slicing import enclose_in_slices, find_strain
from lipcore.powerflow.system import PowerSystem
from lipcore.powerflow.topology import Topology

MAX_BUSES = 3000
MAX_BRANCHES = 5000
"""The proof's time and memory grow with the square of the grid's size."""

ASSUMPTIONS = (
    "The case's impedances are taken as exact, and one slack takes up every imbalance. Generators' reactive limits, "
    "tap control and generator outages are left out. Ratings limit MVA, not current, and limits on angle differences "
    "are not checked. A proof shows that a solution lies within its bounds, not that there is no other."
)

_MAX_NAMED = 10


@dataclass(frozen=True, eq=False)
class Proof:
    case_hash: str
    voltages: Floats | None = None
    """[N, 2]: Newton's solution at the readings, or None if none was found or sought."""
    flows: Floats | None = None
    within_tolerance: Enclosure | None = None
    at_readings: Enclosure | None = None
    """The enclosure at zero tolerance."""
    reason: str | None = None
    """Why `within_tolerance` is None."""
    warnings: tuple[str, ...] = ()


def refusal(system: PowerSystem) -> str | None:
    """Return the reason why this grid has no proof, whatever its readings and outages, or None."""
    if system.left_out:
        return (
            f"The case has {len(system.left_out)} element(s) that the equations leave out: "
            f"{_listed(list(system.left_out))}. Replace them with loads, shunts or two-ended branches."
        )
    if len(system.bus_ids) > MAX_BUSES or len(system.branch_ids) > MAX_BRANCHES:
        return (
            f"The grid has {len(system.bus_ids):,} buses and {len(system.branch_ids):,} branches, but a proof is "
            f"limited to {MAX_BUSES:,} and {MAX_BRANCHES:,}. Reduce the grid, or screen it without a proof."
        )
    return None


@np.errstate(all="ignore")
def prove(topology: Topology, x: Floats, tolerance: Floats, guess: Floats | None = None) -> Proof:
    """Bound a solution of the AC equations for every input within `tolerance` of `x`. Both are [N, 3].

    `guess` [N, 2] only saves time. No bound rests on it.
    """
    system = topology.system
    x = np.asarray(x, np.float64)
    tolerance = np.broadcast_to(np.asarray(tolerance, np.float64), x.shape)
    if not ((tolerance >= 0) & np.isfinite(tolerance)).all():
        raise InputError("A tolerance is negative or not finite, but must be a number from 0 up. Correct it.")
    topology.require_connected()
    proof = Proof(system.case.hash)
    if reason := refusal(system):
        return replace(proof, reason=reason)
    point = find_point(topology, x, guess)
    if point is None:
        return replace(proof, reason="Newton's method found no power flow for these readings. There may be none.")
    proof = replace(proof, voltages=point.voltages, flows=point.flows)
    if reason := _conflicting_setpoints(system, x):
        return replace(proof, reason=reason)
    if not has_normal_sign(point):
        return replace(
            proof,
            reason="The power flow that was found may be a low-voltage solution: the determinant of its Jacobian does "
            "not have the sign that it has at a flat start.",
        )
    tolerance = _shared_setpoints(system, tolerance)
    encloser = Encloser(point, x, tolerance)
    warnings = _reactive_warnings(point, x, tolerance, encloser.reactive_spread)
    proof = replace(proof, at_readings=encloser.enclose(with_tolerance=False), warnings=warnings)
    if proof.at_readings is None:
        return replace(proof, reason="The Jacobian is too near singular for a proof, even with no tolerance.")
    enclosure = encloser.enclose()
    if enclosure is None:
        strain = find_strain(point, x, tolerance)
        if strain is None:
            return replace(
                proof,
                reason="Newton's method found no power flow at a corner of the tolerance, so the voltage may collapse "
                "within it. A smaller tolerance may be proven.",
            )
        enclosure = enclose_in_slices(point, x, tolerance, strain)
    if enclosure is None:
        return replace(
            proof,
            reason="No bounds were found that hold over the whole tolerance, which does not show that a limit is "
            "broken. A smaller tolerance may be proven.",
        )
    return replace(proof, within_tolerance=enclosure, warnings=warnings + _current_warnings(system, enclosure))


def _conflicting_setpoints(system: PowerSystem, x: Floats) -> str | None:
    differs = (system.bus_types[:, 0] == 0) & (x[:, 2] != x[system.leader[system.node_of_bus], 2])
    angles = np.array([bus.slack_angle_degree for bus in system.case.live_buses.values()])
    differs |= (system.bus_types[:, 2] == 1) & (angles != system.slack_angle_degree[system.node_of_bus])
    if not differs.any():
        return None
    buses = _listed([show(system.bus_ids[position]) for position in np.flatnonzero(differs)])
    return f"A closed switch joins each of these buses to one with another set-point: {buses}. Make them equal."


def _shared_setpoints(system: PowerSystem, tolerance: Floats) -> Floats:
    """Give each node's set-point the largest tolerance of any of its regulating buses."""
    shared = tolerance.copy()
    regulating = system.bus_types[:, 0] == 0
    np.maximum.at(shared[:, 2], system.leader[system.node_of_bus[regulating]], tolerance[regulating, 2])
    return shared


def _reactive_warnings(point: OperatingPoint, x: Floats, tolerance: Floats, spread: Floats) -> tuple[str, ...]:
    """Compare the generators' reactive output with their limits. Over the tolerance this is a first-order estimate."""
    system = point.system
    base = system.case.base_mva

    def by_node(values: Floats) -> Floats:
        return np.asarray(np.bincount(system.node_of_bus, values), np.float64)[system.is_regulated]

    # At a regulated node, `q_mvar` is the injection of everything but its generators.
    output = point.injections.imag[system.is_regulated] * base - by_node(x[:, 1])
    lowest = by_node(system.min_q_mvar)
    highest = by_node(system.max_q_mvar)
    excess = np.maximum(lowest - output, output - highest)
    width = spread * base + by_node(tolerance[:, 1])
    leaders = system.leader[system.is_regulated]
    warnings = []
    for chosen, when in (
        (excess > 0, "would pass their reactive limits at these readings"),
        ((excess <= 0) & (excess + width > 0), "may pass their reactive limits within the tolerance"),
    ):
        if chosen.any():
            worst_first = sorted(np.flatnonzero(chosen), key=lambda node: -excess[node] - width[node])
            names = [
                f"{show(system.bus_ids[leaders[node]])} ({output[node]:.1f} Mvar, limits {lowest[node]:g} to "
                f"{highest[node]:g})"
                for node in worst_first
            ]
            warnings.append(
                f"The generators at {len(names)} bus(es) {when}, and then could not hold the set-points that the "
                f"proof assumes: {_listed(names)}."
            )
    return tuple(warnings)


def _current_warnings(system: PowerSystem, enclosure: Enclosure) -> tuple[str, ...]:
    """pandapower rates a branch by its current, and below 1 pu the same MVA takes more of that."""
    lowest = enclosure.lower[system.branch_ends, 0].min(axis=0)
    at_risk = (system.ratings * lowest < enclosure.mva_upper) & (enclosure.mva_upper <= system.ratings)
    names = [system.branch_ids[position] for position in np.flatnonzero(at_risk)]
    if not (names := [name for name in names if name.startswith(("line ", "trafo "))]):
        return ()
    return (
        f"{len(names)} branch(es) stay within their ratings in MVA, but their voltage is below 1 pu, so they may pass "
        f"their rated current: {_listed(names)}.",
    )


def _listed(names: list[str]) -> str:
    rest = f", and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + rest
