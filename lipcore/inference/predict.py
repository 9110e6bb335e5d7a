"""The one path from a request to a prediction, for the library, REST and KServe alike.

    graph → `match_sent` → `PredictionRequest` → `run_prediction` → `Prediction`

The service checks the request's cost (`lipcore.inference.cost`) before it calls `run_prediction`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lipcore.certification.lipschitz.bounds import finite_or_none
from lipcore.device import Device, choose_device
from lipcore.errors import InputError, show
from lipcore.familiarity.assessment import Assessment, assess, assess_together
from lipcore.formats.source import read_graph
from lipcore.graph.arrays import Array, Ints, first
from lipcore.inference.execution import RawOutputs, execute
from lipcore.inference.forecast import Windows, latest_missing, missing_note, statistical_widths, suspects
from lipcore.inference.grid.predict import GridPrediction
from lipcore.inference.grid.source import GridSource, read_grid_input
from lipcore.inference.inputs import match_sent
from lipcore.inference.request import PredictionRequest
from lipcore.inference.result import Explanation, Prediction, Statistical
from lipcore.models.matching import MatchedInput
from lipcore.models.model import Model
from lipcore.models.power_flow import is_power_flow
from lipcore.numerics.rounding import Floats, round_up

VERDICT_SCOPE = (
    "Intervals and verdicts are about this model's output on this graph, for readings within the tolerance. They do "
    "not bound the true values, and they are not contingency analysis: changed edges and outages are not covered."
)


def predict(
    model: Model,
    data: GridSource | None = None,
    *,
    nodes: Sequence[int | str] | Array | None = None,
    snapshot: int | str | None = None,
    future: Array | Sequence[Any] | None = None,
    tolerance: Mapping[str, Any] | None = None,
    limits: Mapping[str, Any] | None = None,
    coverage: float | None = None,
    explain: bool = False,
    tighten: bool | None = None,
    outages: Sequence[str] | None = None,
    prove: bool = False,
    device: Device = "auto",
) -> Prediction:
    """Run a model on a graph with its features. A forecast reads the latest window.

    A `power_flow` model also takes a table of readings, or no `data` for its case's own schedule. Each option is the
    field of `POST /predict` with that name.
    """
    asked = {"tolerance": tolerance, "limits": limits, "coverage": coverage, "explain": explain, "tighten": tighten}
    fields = {"nodes": nodes, "snapshot": snapshot, "future": future, "outages": outages, "prove": prove, **asked}
    if is_power_flow(model):
        return GridPrediction(read_grid_input(model, data), fields).run()
    matched = match_sent(model, read_graph(data))  # type: ignore[arg-type]
    return run_prediction(PredictionRequest(matched, fields), choose_device(device))


def run_prediction(request: PredictionRequest, device: torch.device) -> Prediction:
    return run_predictions([request], device)[0]


def run_predictions(requests: Sequence[PredictionRequest], device: torch.device) -> list[Prediction]:
    """Several requests must come from one request's `with_input`, and each must have `can_share_a_batch`."""
    shared = requests[0]
    outputs = execute(requests, device)
    fields = _in_raw_units(shared, outputs.arrays, outputs.windows)
    assessments: Sequence[Assessment | None]
    if len(requests) == 1:
        assessments = [assess(shared.matched, shared.ends)]
    else:
        assessments = assess_together([request.matched for request in requests], int(shared.ends[0]))
    predictions = []
    for place, request in enumerate(requests):
        own = fields if request.stacked else _of_input(fields, place)
        if outputs.windows is not None:
            own |= _sensor_fields(request, outputs.windows, place)
        predictions.append(_prediction(request, own, outputs, assessments[place]))
    return predictions


def run_batch(request: PredictionRequest, device: torch.device) -> dict[str, Any]:
    """Only the fields that have a row for each node, with a leading axis for `request.ends`. They make one batch."""
    outputs = execute([request], device)
    return _in_raw_units(request, outputs.arrays, outputs.windows)


def _sensor_fields(request: PredictionRequest, windows: Windows, place: int) -> dict[str, Any]:
    matched = request.matched
    ids = matched.graph.node_ids
    filled = latest_missing(matched.model, windows.missing[place])[request.operator_rows[request.places]]
    if (nodes := suspects(matched.model, windows.x[place], windows.missing[place])) is None:
        return {"filled": filled}
    return {"filled": filled, "suspects": [ids[node] for node in nodes] if ids else matched.as_sent(nodes).tolist()}


def _of_input(fields: Mapping[str, Any], place: int) -> dict[str, Any]:
    """Without the leading axis of inputs."""
    own = {}
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            value = value[place]
        elif isinstance(value, Statistical | Explanation):
            value = type(value)(**_of_input(vars(value), place))
        own[name] = value
    return own


def _in_raw_units(request: PredictionRequest, arrays: dict[str, Array], windows: Windows | None) -> dict[str, Any]:
    """The fields of a `Prediction` that have a row for each node, with the leading axis of inputs."""
    classes = request.matched.model.classes
    fields: dict[str, Any] = {}
    if request.explain:
        fields["explain"] = _explanation(request.matched, arrays.pop("ranked"), arrays.pop("effects"))
    if not classes:
        return fields | _regression_fields(request, arrays, windows)
    return fields | arrays | {"predictions": np.array(classes)[arrays["scores"].argmax(axis=-1)]}


def _prediction(
    request: PredictionRequest, fields: dict[str, Any], outputs: RawOutputs, assessment: Assessment | None
) -> Prediction:
    solve = outputs.solve
    model = request.matched.model
    times = request.matched.graph.timestamps
    warnings = [*request.matched.warnings, *request.certifier.warnings, *request.warnings]
    if assessment is not None:
        warnings[:0] = assessment.warnings
        fields = fields | _familiarity(request, assessment, fields.get("statistical"))
    bound = request.bound
    uncovered = 0
    if (count := outputs.missing_readings) and outputs.windows is not None:
        bound = round_up(bound * outputs.windows.fill_norm, 1)
        uncovered = int(np.count_nonzero(request.applied_tolerance.uncovered(outputs.windows.missing)))
        warnings.append(
            missing_note(count, outputs.windows.at_mean, uncovered, has_intervals=request.tolerance is not None)
        )
    elif count:
        warnings.append(f"{count} missing reading(s) enter as the training mean, and the intervals cover their range.")
    elif (tolerance := request.tolerance) and tolerance.faulty_range is not None and tolerance.faulty is None:
        warnings.append("faulty_range covers nothing: no reading is missing, and faulty is not set.")
    forecast_times = model.clock and times and model.clock.after(times[request.ends[-1]], model.network.outputs)
    return Prediction(
        lipschitz_bound=finite_or_none(bound),
        classes=model.classes,
        node_ids=request.node_ids,
        solver=solve,
        limits=request.limits,
        scope=_scope(request, uncovered) if request.tolerance else None,
        timestamps=forecast_times or None,
        snapshot_times=times if request.stacked else None,
        warnings=(*warnings, *(solve.warnings if solve else ())),
        **fields,
    )


def _scope(request: PredictionRequest, uncovered: int) -> str:
    """`uncovered` counts the readings that were filled in and have no `faulty_range`."""
    scope = VERDICT_SCOPE
    if trusted := request.applied_tolerance.trusted_features:
        scope += f" The trusted feature(s) {show(trusted)} are taken as exact."
    if request.matched.model.imputer is not None:
        scope += (
            " They hold for this pattern of missing readings: a sensor that goes silent, or sends the missing_value, "
            "makes another request."
        )
    if uncovered:
        scope += (
            f" {uncovered} missing reading(s) are taken at their filled value, whatever the sensor would have read."
        )
    return scope


def _familiarity(request: PredictionRequest, assessment: Assessment, band: Statistical | None) -> dict[str, Any]:
    """The fields that the test of the input sets. The band is void for input unlike the held-out data."""
    flags = assessment.flags()
    nodes = assessment.named_nodes(request.matched)
    fields: dict[str, Any] = {
        "unfamiliar": np.array(flags) if request.stacked else flags[0],
        "unfamiliar_nodes": nodes if request.stacked else nodes[0],
    }
    if assessment.findings and band is not None and band.verdict is not None:
        doubtful = assessment.doubtful_rows(request.matched, request.rows[request.places])
        doubtful = doubtful.reshape(*band.verdict.shape[:-1], 1)
        fields["statistical"] = replace(band, verdict=np.where(doubtful, "undecided", band.verdict))
    return fields


def _regression_fields(request: PredictionRequest, arrays: dict[str, Array], windows: Windows | None) -> dict[str, Any]:
    model = request.matched.model
    rows = request.rows[request.places]
    limits = request.limits
    units = model.output_units.at(rows)
    values = units.restore(arrays["scores"])
    lower = upper = values
    fields: dict[str, Any] = {"predictions": values}
    if request.tolerance:
        lower, upper = units.restore_interval(arrays["lower"], arrays["upper"])
        fields |= {"lower": lower, "upper": upper, "verdict": limits.verdict(lower, upper) if limits else None}
    if not (finite := np.isfinite(lower) & np.isfinite(upper)).all():
        row = request.matched.rows_as_sent(rows)[first(~finite)[-2]]
        raise InputError(
            f"The prediction for {model.readout.unit} {row} overflows float64. "
            "Send x and edge_weight in the units that the model was trained on."
        )
    if (band := model.error_band) and (coverage := request.coverage):
        if windows is not None and band.heads is not None:
            below, above = statistical_widths(model, windows, values, request.operator_rows[request.places], coverage)
        else:
            below = above = (band.scale if band.scale.ndim == 1 else band.scale[rows]) * np.array(
                band.factors[coverage]
            )
        if request.band_scale is not None:
            fields["band_widths"] = np.stack(np.broadcast_arrays(below, above, values)[:2], axis=1)
            below = below * request.band_scale
            above = above * request.band_scale
        lower = units.clip(lower - below)
        upper = units.clip(upper + above)
        fields["statistical"] = Statistical(
            lower=lower,
            upper=upper,
            verdict=limits.verdict(lower, upper) if limits else None,
            coverage=coverage,
            test_coverage=band.test_coverage[coverage],
        )
    return fields


def _explanation(matched: MatchedInput, nodes: Ints, effects: Floats) -> Explanation:
    ids = matched.graph.node_ids
    model = matched.model
    return Explanation(
        nodes=matched.as_sent(nodes),
        node_ids=None if ids is None else np.array([ids[node] for node in nodes.flat], str).reshape(nodes.shape),
        effects=effects if model.classes else effects * model.output_units.scale[:, None],
    )
