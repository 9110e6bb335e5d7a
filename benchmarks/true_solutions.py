"""Searches the true AC solutions within a tolerance, to test the physical proof and to measure its width."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from benchmarks.pandapower_baseline import injections_and_mva, pypower_tables
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.fixed_point import Enclosure
from lipcore.powerflow.linear import LinearPath
from lipcore.powerflow.newton import find_point, solve, solve_many
from lipcore.powerflow.proof import prove
from lipcore.powerflow.system import Ints, PowerSystem
from lipcore.powerflow.topology import Topology

_RANDOM_POINTS = 16
_MISMATCH_MVA = 1e-6


@dataclass
class Tally:
    solved: int = 0
    """The outages that leave the grid connected and have a power flow at the schedule."""
    proven: int = 0
    collapsing: int = 0
    """The outages with no proof for which a corner of the tolerance has no power flow that Newton's method finds."""
    secure: int = 0
    false_secure: int = 0
    solutions: int = 0
    outside: int = 0
    """The points of the search at which the solution is outside the proven bounds, or is not found."""
    seconds: list[float] = field(default_factory=list)
    widths: Floats = field(default_factory=lambda: np.zeros(3))
    """The sums over the searched voltages, angles and apparent powers."""
    spreads: Floats = field(default_factory=lambda: np.zeros(3))


def prove_and_search(system: PowerSystem, outages: Sequence[tuple[str]], share: float, searched: int) -> Tally:
    """Prove each outage for errors of `share` on every P and Q, and attack up to `searched` outputs of each kind."""
    x = system.schedule
    tolerance = np.abs(x) * [share, share, 0]
    guess = solve(Topology(system), x)
    random = np.random.default_rng(0)
    tally = Tally()
    for outage in outages:
        topology = Topology(system, outage)
        if topology.cut_off:
            continue
        began = time.process_time()
        proof = prove(topology, x, tolerance, guess)
        if proof.voltages is None:
            continue
        tally.seconds.append(time.process_time() - began)
        tally.solved += 1
        if proof.within_tolerance is None:
            tally.collapsing += "at a corner" in (proof.reason or "")
            continue
        tally.proven += 1
        kinds = [np.flatnonzero(free) for free in (*~system.fixed.T, topology.in_service)]
        chosen = [random.permutation(outputs)[:searched] for outputs in kinds]
        corners = _worst_corners(topology, proof.voltages, *chosen)
        errors = np.concatenate([corners, -corners, random.uniform(-1, 1, (_RANDOM_POINTS, *x.shape))])
        voltages, mva = _true_solutions(topology, x + errors * tolerance, proof.voltages)
        _compare(tally, system, proof.within_tolerance, voltages, mva, chosen)
    return tally


def _worst_corners(topology: Topology, guess: Floats, magnitudes: Ints, angles: Ints, branches: Ints) -> Floats:
    """Return the signs [K, N, 3] of the errors that raise each of these outputs most, to first order."""
    schedule = topology.system.schedule
    point = find_point(topology, schedule, guess)
    assert point is not None
    path = LinearPath(point, schedule)
    flows = path.flows[branches].reshape(-1, 2, 2)
    ends = np.linalg.norm(flows, axis=2).argmax(axis=1)
    first = path.voltages.size + 4 * branches + 2 * ends
    active, reactive = flows[np.arange(len(branches)), ends].T[..., None, None]
    by_branch = active * path.rows(first) + reactive * path.rows(first + 1)
    return np.where(np.concatenate([path.rows(2 * magnitudes), path.rows(2 * angles + 1), by_branch]) < 0, -1.0, 1.0)


def _true_solutions(topology: Topology, x: Floats, guess: Floats) -> tuple[Floats, Floats]:
    """Our solver only proposes the voltages. pandapower's matrices confirm them, and give the flows."""
    system = topology.system
    voltages = solve_many(topology, x, guess)
    injections, mva = injections_and_mva(pypower_tables(system.case), topology.in_service, voltages)
    if (np.abs(injections - x[..., :2])[:, system.reads[:, :2]] > _MISMATCH_MVA).any():
        raise SystemExit(f"With {topology.outages} out, a solution does not satisfy pandapower's equations.")
    return voltages, mva


def _compare(
    tally: Tally, system: PowerSystem, bounds: Enclosure, voltages: Floats, mva: Floats, chosen: list[Ints]
) -> None:
    def holds_limits(lowest: Floats, highest: Floats, most: Floats) -> bool:
        return bool((lowest >= system.min_vm).all() & (highest <= system.max_vm).all() & (most <= system.ratings).all())

    inside = ((bounds.lower <= voltages) & (voltages <= bounds.upper)).all(axis=(1, 2))
    inside &= ((bounds.mva_lower <= mva) & (mva <= bounds.mva_upper)).all(axis=1)
    tally.solutions += len(voltages)
    tally.outside += int(np.count_nonzero(~inside))
    if holds_limits(bounds.lower[:, 0], bounds.upper[:, 0], bounds.mva_upper):
        tally.secure += 1
        tally.false_secure += not holds_limits(voltages[..., 0], voltages[..., 0], mva)
    widths = (*(bounds.upper - bounds.lower).T, bounds.mva_upper - bounds.mva_lower)
    spreads = (*np.ptp(voltages, axis=0).T, np.ptp(mva, axis=0))
    tally.widths += [width[outputs].sum() for width, outputs in zip(widths, chosen, strict=True)]
    tally.spreads += [spread[outputs].sum() for spread, outputs in zip(spreads, chosen, strict=True)]
