"""Warns where the model's flows take a generator past its reactive limits. The proof has a warning of its own."""

import numpy as np

from lipcore.certification.power_flow.topology_model import State
from lipcore.errors import show
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.system import PowerSystem


def reactive_warnings(system: PowerSystem, x: Floats, state: State) -> list[str | None]:
    """One for each snapshot of `x` [S, N, 3], or None. At a generator's bus, `q_mvar` is all but its output."""
    into_ends = np.concatenate([state.flows[..., 1], state.flows[..., 3]], axis=1)
    into_shunts = system.shunt.imag * system.case.base_mva * state.voltages[:, system.leader, 0] ** 2
    output = np.asarray(system.incidence @ into_ends.T).T + into_shunts
    np.subtract.at(output.T, system.node_of_bus, x[..., 1].T)
    lowest, highest = (np.bincount(system.node_of_bus, side) for side in (system.min_q_mvar, system.max_q_mvar))
    passed = system.is_regulated & ((output < lowest) | (output > highest))
    return [
        f"By the model's estimate, the generators at {nodes.sum()} bus(es) would pass their reactive limits, and then "
        f"could not hold their set-points: {show([system.bus_ids[bus] for bus in system.leader[nodes]])}."
        if nodes.any()
        else None
        for nodes in passed
    ]
