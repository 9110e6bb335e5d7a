"""Runs the model on the inputs of a request, and bounds its outputs. Everything here is in the network's units."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from lipcore.certification.certifier import Evaluation
from lipcore.certification.equilibrium.verified_solve import Solve
from lipcore.certification.forecast.fill import fill_map, through_fill
from lipcore.certification.robustness.explain import rank_nodes
from lipcore.certification.robustness.intervals import OutputBounds
from lipcore.errors import InputError
from lipcore.forecasting.imputation import Fill
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.inference.forecast import Windows, checked_windows
from lipcore.inference.request import PredictionRequest
from lipcore.models.examples import batches


@dataclass(frozen=True, eq=False)
class RawOutputs:
    arrays: dict[str, Array]
    """`scores`, and what else was asked for. Each is [inputs, rows, ...], with the rows in the order of the request."""
    solve: Solve | None
    """The worst of any input."""
    missing_readings: int
    windows: Windows | None = None
    """For a forecast that fills in missing readings."""


def execute(requests: Sequence[PredictionRequest], device: torch.device) -> RawOutputs:
    """There is one input for each snapshot of a single request, or for each of several requests."""
    request = requests[0]
    parts: dict[str, list[Array]] = defaultdict(list)
    solves = []
    missing_readings = 0
    windows = []
    model = request.matched.model
    for ends, sent in _input_batches(requests):
        missing = np.zeros(sent.shape, bool) if request.matched.graph.missing is None else np.isnan(sent)
        x = sent
        fill = None
        if request.matched.graph.missing is not None and missing.any():
            if model.imputer is None:
                request.applied_tolerance.check_missing(missing, ends.tolist())
            x, fill = model.impute(sent)
            missing_readings += int(np.count_nonzero(missing))
        if model.imputer is not None:
            # A forecast's request has one input, and only inputs with no missing reading share a batch.
            windows.append(checked_windows(model, x, missing, fill))
        if request.runs_in_batches:
            for name, array in _run_batch(request, x, device).items():
                parts[name].append(array)
            continue
        for one, one_missing in zip(x, missing, strict=True):
            evaluation = request.certifier.evaluate(one, device, request.neighbourhood)
            if evaluation.solve is not None:
                solves.append(evaluation.solve)
            for name, array in _bound_one(request, evaluation, one, one_missing, fill).items():
                parts[name].append(array[None])
    arrays = {name: _joined(batch).take(request.places, 1) for name, batch in parts.items()}
    worst = max(solves, key=lambda solve: (not solve.converged, solve.residual or 0), default=None)
    return RawOutputs(arrays, worst, missing_readings, windows[0] if windows else None)


def _joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _input_batches(requests: Sequence[PredictionRequest]) -> Iterator[tuple[Ints, Array]]:
    """The snapshots that end each batch's inputs, and those raw inputs: [B, nodes computed, columns]."""
    request = requests[0]
    computed = request.neighbourhood or request.matched.graph
    members = request.neighbourhood.members if request.neighbourhood else None
    for ends in batches(request.ends, computed.nodes * request.matched.model.network.widest):
        yield ends, _joined([one.matched.readings(ends, members) for one in requests])


def _run_batch(request: PredictionRequest, x: Array, device: torch.device) -> dict[str, Array]:
    rows = request.operator_rows
    if not request.tolerance:
        return {"scores": request.certifier.values(x, device, request.neighbourhood).take(rows, 1)}
    evaluation = request.certifier.evaluate(x, device, request.neighbourhood)
    bounds = request.certifier.output_bounds(evaluation, request.applied_tolerance.fixed_errors(x.shape[1:]))
    return {"scores": evaluation.values.take(rows, 1), **_interval(bounds, rows)}


def _bound_one(
    request: PredictionRequest, evaluation: Evaluation, x: Array, missing: Bools, fill: Fill | None
) -> dict[str, Array]:
    rows = request.operator_rows
    classifies = bool(request.matched.model.classes)
    proof = evaluation.proof
    parts: dict[str, Array] = {"scores": evaluation.values.take(rows, 0)}
    if classifies:
        parts["radius"] = evaluation.radius(rows)
    if evaluation.probabilistic_radius is not None and evaluation.abstained is not None:
        parts["probabilistic_radius"] = evaluation.probabilistic_radius[rows]
        parts["abstained"] = evaluation.abstained[rows]
    if proof is None or not (request.tolerance or request.explain):
        return parts
    model = request.matched.model
    sent = request.applied_tolerance.errors(
        x, missing, request.neighbourhood.members if request.neighbourhood else None
    )
    errors = sent if fill is None else through_fill(sent, fill, model, x)
    bounds = request.certifier.output_bounds(evaluation, errors, relax=request.tighten)
    if request.explain:
        through_fills = None if fill is None else fill_map(sent, errors, fill, model)
        ranked, parts["effects"] = rank_nodes(bounds, rows, classes=classifies, through_fills=through_fills)
        parts["ranked"] = request.neighbourhood.members[ranked] if request.neighbourhood else ranked
    if request.tolerance:
        parts |= _interval(bounds, rows)
    if request.tolerance and classifies:
        stable = parts["radius"] > errors.length
        stable[~stable] = bounds.stable(rows[~stable])
        parts["verdict"] = np.where(stable, "stable", "undecided")
    return parts


def _interval(bounds: OutputBounds, rows: Ints) -> dict[str, Array]:
    lower, upper = bounds.of_outputs(rows)
    if not np.isfinite(upper - lower).all():
        raise InputError(
            "An interval overflows float64. Send x, edge_weight and tolerance in the units that the model was "
            "trained on."
        )
    return {"lower": lower, "upper": upper}
