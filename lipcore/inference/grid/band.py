"""The statistical band of a `power_flow` model: an allowance for its own error, which no certificate covers.

It is the conformal band from the outages that were held out of training. The error differs a great deal between
outages, so where one Newton step shows a larger error at these very readings, the band widens to twice that step.
"""

from dataclasses import dataclass

import numpy as np

from lipcore.certification.power_flow.topology_model import State, TopologyModel
from lipcore.graph.arrays import Bools
from lipcore.models.model import ErrorBand
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.newton import solve
from lipcore.powerflow.topology import mva

_STEP_FACTOR = 2.0
_LARGE_STEP = (0.003, 1.0)
"""In pu and degrees. Past either, one step says too little, and the power flow is solved."""


@dataclass(frozen=True, eq=False)
class Band:
    voltages: Floats
    """Half-widths, [S, N, 2]."""
    mva: Floats
    """[S, B]"""
    unsolved: Bools
    """[S]: where the model was far from a solution, and Newton's method then found none."""


def band_around(model: TopologyModel, x: Floats, state: State, coverage: float | None) -> Band:
    voltage_errors, mva_errors = model.newton_step(x, state)
    unsolved = np.zeros(len(x), bool)
    is_close = (voltage_errors <= _LARGE_STEP).all(axis=(1, 2)) & (not model.is_at_lighter_schedule)
    for snapshot in np.flatnonzero(~is_close):
        if (solution := solve(model.topology, x[snapshot], state.voltages[snapshot])) is None:
            unsolved[snapshot] = True
        else:
            voltage_errors[snapshot] = np.abs(solution - state.voltages[snapshot])
            mva_errors[snapshot] = np.abs(mva(model.topology.flows(solution)) - mva(state.flows[snapshot]))
    voltages = np.fmax(_width(model.model.error_band, coverage), _STEP_FACTOR * voltage_errors)
    apparent = np.fmax(_width(model.model.branch_error_band, coverage).ravel(), _STEP_FACTOR * mva_errors)
    return Band(np.where(model.system.fixed, 0, voltages), np.where(model.topology.in_service, apparent, 0), unsolved)


def _width(band: ErrorBand | None, coverage: float | None) -> Floats:
    return (
        np.zeros(1) if band is None or coverage is None else np.asarray(band.scale * np.array(band.factors[coverage]))
    )
