"""The AC power flow by Newton's method, in polar coordinates and with sparse factors."""

from weakref import WeakKeyDictionary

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
_REUSE_FACTORS = 1e-6
"""Below this mismatch the Jacobian hardly changes, so a step takes the factors of the one before."""
_DIVERGED = 1e3
_CHORD_ENTRIES = 2**15
"""The branch ends times the snapshots of one batch, which keeps it in the processor's cache."""

_FLAT_SIGNS: WeakKeyDictionary[Topology, int] = WeakKeyDictionary()


def solve(topology: Topology, x: Floats, guess: Floats | None = None) -> Floats | None:
    """Return the voltages [N, 2] for the inputs [N, 3], or None if no power flow is found."""
    point = find_point(topology, x, guess)
    return None if point is None else point.voltages


def find_point(topology: Topology, x: Floats, guess: Floats | None = None) -> OperatingPoint | None:
    """Try Newton's method from the voltages `guess`, then from the DC power flow, then from a flat start.

    The first solution that looks normal is returned, or else any that was found without the guess.
    """
    topology.require_connected()
    system = topology.system
    sides = system.right_sides(x)
    if guess is not None and (point := _newton(topology, sides, system.state_of(guess))) and _looks_normal(point):
        return point
    first = _newton(topology, sides, _dc_start(topology, sides))
    if first and _looks_normal(first):
        return first
    second = _newton(topology, sides, _flat_start(topology, sides))
    return second if second and _looks_normal(second) else first or second


def has_normal_sign(point: OperatingPoint) -> bool:
    """Whether det J has the sign that it has at a flat start. It changes on the way to a low-voltage solution."""
    topology = point.topology
    try:
        if topology not in _FLAT_SIGNS:
            given = topology.system.right_sides(topology.system.schedule)
            _FLAT_SIGNS[topology] = OperatingPoint(topology, _flat_start(topology, given)).determinant_sign
        return point.determinant_sign == _FLAT_SIGNS[topology]
    except np.linalg.LinAlgError:
        return False


def _looks_normal(point: OperatingPoint) -> bool:
    """Whether no magnitude is below 0.5 pu, no branch has more than 90° across it, and det J has its normal sign."""
    system = point.system
    from_nodes, to_nodes = system.near.reshape(2, -1)
    across = (point.state[from_nodes] - point.state[to_nodes] - system.shift)[point.topology.joins]
    return bool(point.magnitudes.min() > 0.5 and np.abs(across).max(initial=0) < np.pi / 2) and has_normal_sign(point)


def _dc_start(topology: Topology, sides: Floats) -> Floats:
    system = topology.system
    angles = dc_states(topology, sides[None])[0, : system.nodes]
    return np.where(system.is_given, sides, np.concatenate([angles, system.no_load_magnitudes]))


def _flat_start(topology: Topology, sides: Floats) -> Floats:
    """Return the angles and magnitudes at no load."""
    system = topology.system
    given = np.where(system.is_given, sides, 0)
    slack_angles = given[: system.nodes][system.is_slack]
    if system.shift.any() or np.ptp(slack_angles):
        return _dc_start(topology, given)
    state = np.concatenate([np.full(system.nodes, slack_angles[0]), system.no_load_magnitudes])
    return np.where(system.is_given, given, state)


@np.errstate(all="ignore")
def _newton(topology: Topology, sides: Floats, state: Floats) -> OperatingPoint | None:
    system = topology.system
    factors = None
    for _ in range(_MAX_STEPS):
        point = OperatingPoint(topology, np.where(system.is_given, sides, state))
        mismatch = sides - point.left_sides
        size = np.abs(mismatch).max()
        if not (size < _DIVERGED and point.magnitudes.min() > 0):
            return None
        is_solved = size < _MISMATCH * point.term_size
        try:
            if is_solved or factors is None or size > _REUSE_FACTORS:
                factors = point.factors
        except np.linalg.LinAlgError:
            return None
        if is_solved:
            return point
        state = point.state + factors.solve(mismatch)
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
