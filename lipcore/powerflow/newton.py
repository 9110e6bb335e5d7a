"""The AC power flow by Newton's method, in polar coordinates and with sparse factors."""

import numpy as np
from scipy import sparse

from lipcore.numerics.rounding import Floats
from lipcore.powerflow.dc import dc_states
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.topology import Topology

_MAX_STEPS = 20
_MAX_CHORD_STEPS = 40
_MISMATCH = 1e-14
"""The largest mismatch of a solution, relative to the admittances at its node. Rounding leaves about 1e-16."""
_DIVERGED = 1e3
_CHORD_ENTRIES = 2**15
"""The branch ends times the snapshots of one batch, which keeps it in the processor's cache."""


def solve(topology: Topology, x: Floats, guess: Floats | None = None) -> Floats | None:
    """Return the voltages [N, 2] for the inputs [N, 3], or None if no power flow is found."""
    point = find_point(topology, x, guess)
    return None if point is None else point.voltages


def find_point(topology: Topology, x: Floats, guess: Floats | None = None) -> OperatingPoint | None:
    """Try Newton's method from the voltages `guess`, then from the DC power flow, then from a flat start.

    A guess only saves time: where it leads to a solution that does not look normal, it is dropped.
    """
    topology.require_connected()
    system = topology.system
    sides = system.right_sides(x)
    if guess is not None:
        point = _newton(topology, sides, system.state_of(guess))
        if point and _is_lightly_strained(point) and has_normal_sign(point):
            return point
    point = _newton(topology, sides, dc_states(topology, sides[None])[0])
    return point or _newton(topology, sides, _flat_start(topology, sides))


def has_normal_sign(point: OperatingPoint) -> bool:
    """Whether det J has the sign that it has at a flat start. It changes on the way to a low-voltage solution."""
    try:
        flat = OperatingPoint(point.topology, _flat_start(point.topology, point.state))
        return point.determinant_sign == flat.determinant_sign
    except np.linalg.LinAlgError:
        return False


def _is_lightly_strained(point: OperatingPoint) -> bool:
    """Whether no magnitude is below 0.5 pu, and no branch has more than 90° across it."""
    system = point.system
    from_nodes, to_nodes = system.near.reshape(2, -1)
    across = (point.state[from_nodes] - point.state[to_nodes] - system.shift)[point.topology.joins]
    return bool(point.magnitudes.min() > 0.5 and np.abs(across).max(initial=0) < np.pi / 2)


def _flat_start(topology: Topology, given: Floats) -> Floats:
    """Return magnitudes of 1 pu and the angles at no load, with the given entries of a state or right-hand side."""
    system = topology.system
    sides = np.where(system.is_given, given, 0)
    slack_angles = sides[: system.nodes][system.is_slack]
    if system.shift.any() or np.ptp(slack_angles):
        return np.asarray(dc_states(topology, sides[None])[0])
    return np.where(system.is_given, given, np.repeat([slack_angles[0], 1.0], system.nodes))


@np.errstate(all="ignore")
def _newton(topology: Topology, sides: Floats, state: Floats) -> OperatingPoint | None:
    system = topology.system
    for _ in range(_MAX_STEPS):
        point = OperatingPoint(topology, np.where(system.is_given, sides, state))
        mismatch = sides - point.left_sides
        size = np.abs(mismatch).max()
        if not (size < _DIVERGED and point.magnitudes.min() > 0):
            return None
        try:
            step = point.factors.solve(mismatch)
        except np.linalg.LinAlgError:
            return None
        if size < _MISMATCH * point.term_size:
            return point
        state = point.state + step
    return None


def solve_many(topology: Topology, x: Floats, guess: Floats | None = None) -> Floats:
    """Return the voltages [S, N, 2] for the inputs [S, N, 3], with NaN where no power flow is found.

    The snapshots share the factors of one Jacobian, at their mean (the chord method). Those for which that converges
    too slowly are solved one by one.
    """
    system = topology.system
    states = np.full((len(x), 2 * system.nodes), np.nan)
    if len(x) > 1 and (centre := find_point(topology, x.mean(axis=0), guess)):
        guess = centre.voltages
        batch = max(1, _CHORD_ENTRIES // max(1, len(system.near)))
        for start in range(0, len(x), batch):
            states[start : start + batch] = _chord(centre, system.right_sides(x[start : start + batch]))
    for snapshot in np.flatnonzero(np.isnan(states).any(axis=1)):
        if point := find_point(topology, x[snapshot], guess):
            states[snapshot] = point.state
    return np.where(np.isnan(states).any(axis=1)[:, None, None], np.nan, system.voltages_of(states))


@np.errstate(all="ignore")
def _chord(centre: OperatingPoint, sides: Floats) -> Floats:
    system = centre.system
    nodes = system.nodes
    every = np.arange(nodes)
    entries = np.concatenate([centre.topology.own, centre.topology.mutual, system.shunt])
    positions = np.concatenate([system.near, system.near, every]), np.concatenate([system.near, system.far, every])
    conjugate_admittance = sparse.csr_array((entries, positions), shape=(nodes, nodes))
    solved = np.full(sides.shape, np.nan)
    active = np.arange(len(sides))
    states = np.where(system.is_given, sides, centre.state)
    for _ in range(_MAX_CHORD_STEPS):
        phasors = states[:, nodes:] * np.exp(1j * states[:, :nodes])
        powers = phasors * (conjugate_admittance @ phasors.conj().T).T
        mismatch = sides[active] - np.concatenate([powers.real, powers.imag], axis=1) * system.row_scale
        mismatch[:, system.is_given] = 0
        size = np.abs(mismatch).max(axis=1)
        done = size < _MISMATCH * centre.term_size
        solved[active[done]] = states[done]
        going = ~done & (size < _DIVERGED) & (states[:, nodes:].min(axis=1) > 0)
        if not going.any():
            break
        active = active[going]
        states = states[going] + centre.factors.solve(mismatch[going].T).T * ~system.is_given
    return solved
