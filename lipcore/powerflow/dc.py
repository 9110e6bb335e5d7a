"""The DC power flow: no losses, no reactive power, and every magnitude at 1 pu or its set-point."""

import numpy as np
from scipy import sparse

from lipcore.numerics.rounding import Floats
from lipcore.powerflow.operating_point import factorise
from lipcore.powerflow.topology import Topology


def dc_power_flow(topology: Topology, x: Floats) -> tuple[Floats, Floats]:
    """Return the voltages [S, N, 2] and flows [S, B, 4] for the inputs [S, N, 3], as MATPOWER's `rundcpf` does.

    They are NaN if negative reactances cancel the others, so that the angles are not determined.
    """
    topology.require_connected()
    system = topology.system
    states = dc_states(topology, system.right_sides(x))
    from_nodes, to_nodes = system.near.reshape(2, -1)
    powers = _susceptances(topology) * (states[:, from_nodes] - states[:, to_nodes] - system.shift)
    return system.voltages_of(states), system.flows_of(np.concatenate([powers, -powers], axis=1) + 0j)


def dc_states(topology: Topology, sides: Floats) -> Floats:
    """Return the states [S, 2n] for the right-hand sides [S, 2n] of the AC equations."""
    system = topology.system
    nodes = system.nodes
    susceptances = np.tile(_susceptances(topology), 2) * ~system.is_slack[system.near]
    diagonal = np.bincount(system.near, susceptances, nodes) + system.is_slack
    every = np.arange(nodes)
    positions = np.concatenate([system.near, every]), np.concatenate([system.far, every])
    matrix = sparse.csc_array((np.concatenate([-susceptances, diagonal]), positions), shape=(nodes, nodes))
    shifted = np.bincount(system.near, susceptances * np.concatenate([system.shift, -system.shift]), nodes)
    powers = sides[:, :nodes] / system.row_scale[:nodes] + shifted - system.shunt.real * ~system.is_slack
    try:
        angles: Floats = factorise(matrix.astype(np.float64)).solve(powers.T).T
    except np.linalg.LinAlgError:
        angles = np.full(powers.shape, np.nan)
    return np.where(system.is_given, sides, np.concatenate([angles, np.ones(angles.shape)], axis=1))


def _susceptances(topology: Topology) -> Floats:
    """A branch with no reactance takes its resistance for one."""
    impedance = topology.system.impedance
    return np.asarray(topology.joins / (np.where(impedance.imag, impedance.imag, impedance.real) * topology.system.tap))
