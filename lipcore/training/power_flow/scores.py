"""The errors of a `power_flow` model beside those of its linear path alone and of a DC power flow, and its bands.

An output that is given is not scored: a regulated bus's magnitude, the slack's angle, or a branch that is out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lipcore.certification.power_flow.topology_model import Correction
from lipcore.graph.graph import VALIDATION
from lipcore.graph.splits import PARTS
from lipcore.models.model import ErrorBand, Model
from lipcore.models.power_flow import TARGETS
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.dc import dc_power_flow
from lipcore.powerflow.topology import mva
from lipcore.training.conformal import error_band
from lipcore.training.metrics import Metrics, error_metrics
from lipcore.training.power_flow.examples import Examples, TopologyExamples
from lipcore.training.setup.plan import TrainingPlan

_UNITS = dict(zip((*TARGETS, "mva"), ("pu", "degree", "MVA"), strict=True))
_WORTHWHILE = 0.95
"""The network adds something to a target if it leaves less than this share of the linear path's validation error."""

_Errors = tuple[Floats, Floats]
"""Of the voltages, [S, N, 2], and of the apparent powers, [S, B, 1]. They are NaN where nothing is scored."""


@dataclass(frozen=True, kw_only=True)
class ModelScores:
    metrics: Metrics
    baselines: dict[str, dict[str, Any]]
    band: ErrorBand | None
    branch_band: ErrorBand | None
    warnings: list[str]


def score_model(model: Model, plan: TrainingPlan, examples: Examples) -> ModelScores:
    topologies = examples.topologies
    errors = _errors(topologies, (_predict(model, one) for one in topologies))
    metrics = _metrics(examples, errors)
    linear = _metrics(examples, _errors(topologies, ((one.linear_voltages, one.linear_flows) for one in topologies)))
    dc = _metrics(examples, _errors(topologies, (dc_power_flow(one.topology, one.x) for one in topologies)))
    for name, part in PARTS.items():
        outages = [list(one.topology.outages) for one in examples.of_part(part)]
        metrics[name] = {**(metrics[name] or {}), "unsolved": examples.unsolved[part], "outages": outages}
    split = examples.split[:, None]
    # On a grid with no PQ bus, no magnitude is scored, and each is exact.
    sizes = (np.where(np.isnan(side).all(axis=(0, 1)), 0, np.abs(side)) for side in errors)
    band, branch_band = (error_band(plan, side, split) for side in sizes)
    return ModelScores(
        metrics=metrics,
        baselines={"linear_path": linear, "dc_power_flow": dc},
        band=band,
        branch_band=branch_band,
        warnings=list(_warnings(examples, metrics, linear)),
    )


def _predict(model: Model, examples: TopologyExamples) -> tuple[Floats, Floats]:
    correction = Correction(model, examples.topology, examples.schedule)(examples.x)
    return examples.linear_voltages + correction.voltages, examples.linear_flows + correction.flows


def _errors(topologies: list[TopologyExamples], answers: Iterator[tuple[Floats, Floats]]) -> _Errors:
    voltage_errors = []
    mva_errors = []
    for one, (voltages, flows) in zip(topologies, answers, strict=True):
        voltage_errors.append(np.where(one.topology.system.fixed, np.nan, voltages - one.voltages))
        mva_errors.append(np.where(one.topology.in_service, mva(flows) - mva(one.flows), np.nan))
    return np.concatenate(voltage_errors), np.concatenate(mva_errors)[..., None]


def _metrics(examples: Examples, errors: _Errors) -> Metrics:
    metrics = Metrics()
    for name, part in PARTS.items():
        voltages, apparent = (side[examples.split == part] for side in errors)
        columns = zip(_UNITS.items(), (voltages[..., 0], voltages[..., 1], apparent), strict=True)
        metrics[name] = {
            "nodes": voltages.shape[1],
            "snapshots": len(voltages),
            **error_metrics(voltages),
            "per_output": [{"name": target, "unit": unit, **error_metrics(side)} for (target, unit), side in columns],
        }
    return metrics


def _warnings(examples: Examples, metrics: Metrics, linear: Metrics) -> Iterator[str]:
    if unsolved := sum(examples.unsolved.values()):
        yield f"{unsolved} of {unsolved + len(examples.split)} scenarios have no power flow, and are left out."
    if not examples.of_part(VALIDATION)[0].topology.outages:
        yield "No outage is held out of training, so the scores and the statistical band are for the intact grid."
    own, alone = ((side["validation"] or {})["per_output"] for side in (metrics, linear))
    pairs = zip(own, alone, strict=True)
    if idle := [one["name"] for one, other in pairs if one["rmse"] and one["rmse"] >= _WORTHWHILE * other["rmse"]]:
        yield (
            f"The network adds nothing to {' or '.join(idle)}: on validation data, the linear path alone is about as "
            "accurate."
        )
