"""Predictions, each with its certified bound, and the answers to questions about them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from lipcore.certification.equilibrium.verified_solve import Solve
from lipcore.certification.lipschitz.bounds import finite_or_none
from lipcore.certification.robustness.explain import rank_nodes
from lipcore.certification.robustness.intervals import OutputBounds
from lipcore.certification.rounding.forward import evaluate
from lipcore.device import Device, choose_device
from lipcore.errors import InputError, show
from lipcore.familiarity.assessment import Assessment, NodeNames, assess, assess_together
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.arrays import Array, Bools, Ints, first
from lipcore.graph.graph import Label
from lipcore.inference.forward import Served, serve, serve_values
from lipcore.inference.inputs import match_sent
from lipcore.inference.limits import Limits
from lipcore.inference.request import PredictionRequest
from lipcore.models.examples import batches
from lipcore.models.matching import MatchedInput
from lipcore.models.model import Model
from lipcore.numerics.rounding import UNIT_ROUNDOFF, Floats

VERDICT_SCOPE = (
    "Intervals and verdicts are about this model's output on this graph, for readings within the tolerance. They do "
    "not bound the true values, and they are not contingency analysis: changed edges and outages are not covered."
)

_STATISTICAL_SCOPE = (
    "Statistical, not certified: the certified interval, widened by the model's error on held-out data (split "
    "conformal). The coverage is an average over nodes and times, for data like the held-out data."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Statistical:
    lower: Floats
    upper: Floats
    verdict: Array | None
    coverage: float
    test_coverage: float | None
    """The share of test labels that the band held, with no tolerance."""
    note: str = _STATISTICAL_SCOPE


@dataclass(frozen=True, kw_only=True, eq=False)
class Explanation:
    """The nodes whose errors matter most, in falling order: [n, T, 5] for numbers, and [n, 5] for classes."""

    nodes: Ints
    node_ids: Array | None
    effects: Floats
    """The most that this node's error can do alone: in raw units, or as a share of the class's lead."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """One row per node asked for, or per graph. For several snapshots, each array has a leading axis of S."""

    predictions: Array
    """A class, spelt as in `y`; or numbers [n, T] in raw units, where a forecast's T is its horizon."""
    lipschitz_bound: float | None
    """The model's bound on this graph. None if it has no certificate."""
    scores: Floats | None = None
    radius: Floats | None = None
    """No change of `x` with a smaller ℓ2 norm, in `input_scale` units, alters that row's class."""
    probabilistic_radius: Floats | None = None
    """For `smoothing`: a radius that holds with 99.9% confidence, node by node."""
    abstained: Bools | None = None
    """For `smoothing`: where the vote was too close to call, so that `predictions` is only the likeliest class."""
    classes: tuple[Label, ...] | None = None
    node_ids: tuple[str, ...] | None = None
    lower: Floats | None = None
    """With `upper`: every number or score stays between these, whatever the error within the tolerance."""
    upper: Floats | None = None
    verdict: Array | None = None
    """`within`, `outside` or `undecided` against the limits; for classes, `stable` or `undecided`."""
    limits: Limits | None = None
    """As they were applied, shaped like one snapshot's `predictions`. They are infinite where there is none."""
    scope: str | None = None
    """What the intervals and the verdict are about."""
    unfamiliar: bool | Bools | None = None
    """Whether the input as a whole is unlike the training data: [S] for several snapshots. None with no profile."""
    unfamiliar_nodes: NodeNames | list[NodeNames] | None = None
    """Worst first: the nodes most to blame, or the few that are odd in an otherwise ordinary input.

    They are ids where the graph has ids, and otherwise positions as sent. Several snapshots have a list each.
    """
    statistical: Statistical | None = None
    explain: Explanation | None = None
    timestamps: tuple[str, ...] | None = None
    """For a forecast that was trained with timestamps: the time of each step."""
    snapshot_times: tuple[str, ...] | None = None
    """For several snapshots with timestamps: the time of each."""
    solver: Solve | None = None
    """For an equilibrium: how the solve went, in the snapshot where it went worst."""
    warnings: tuple[str, ...] = ()


def predict(
    model: Model,
    data: GraphSource,
    *,
    nodes: Sequence[int | str] | Array | None = None,
    snapshot: int | str | None = None,
    tolerance: Mapping[str, Any] | None = None,
    limits: Mapping[str, Any] | None = None,
    coverage: float | None = None,
    explain: bool = False,
    tighten: bool | None = None,
    device: Device = "auto",
) -> Prediction:
    """Run a model on a graph with its features. A forecast reads the latest window.

    Each option is the field of `POST /predict` with that name.
    """
    matched = match_sent(model, read_graph(data))
    asked = {"tolerance": tolerance, "limits": limits, "coverage": coverage, "explain": explain, "tighten": tighten}
    return answer(PredictionRequest(matched, {"nodes": nodes, "snapshot": snapshot, **asked}), choose_device(device))


def answer(question: PredictionRequest, device: torch.device) -> Prediction:
    matched = question.matched
    members = question.part.members if question.part else None
    model = matched.model
    graph = matched.graph
    parts: dict[str, list[Array]] = defaultdict(list)
    solves = list[Solve]()
    absent = 0
    for ends in batches(question.ends, (question.part or graph).nodes * model.network.widest):
        raw = matched.readings(ends, members)
        missing = np.zeros(raw.shape, bool) if graph.missing is None else np.isnan(raw)
        if graph.missing is not None and (count := int(np.count_nonzero(missing))):
            question.applied_tolerance.check_missing(missing, ends.tolist())
            raw = model.input_units.fill(raw)
            absent = absent + count
        if _runs_in_batches(question):
            for name, array in _answer_batch(question, raw, device).items():
                parts[name].extend(array)
            continue
        for x, gaps in zip(raw, missing, strict=True):
            served = serve(model, graph, x, device=device, operator=question.operator)
            solves += [served.solve] if served.solve else []
            for name, array in _answer_one(question, served, x, gaps).items():
                parts[name].append(array)
    arrays = {
        name: np.stack(listed).take(question.places, 1) if question.stacked else listed[0].take(question.places, 0)
        for name, listed in parts.items()
    }
    explanation = _explanation(matched, arrays.pop("ranked"), arrays.pop("effects")) if question.explain else None
    fields: dict[str, Any] = {**arrays} if model.classes else _as_numbers(question, arrays)
    if model.classes:
        fields["predictions"] = np.array(model.classes)[arrays["scores"].argmax(axis=-1)]
    solve = max(solves, key=lambda one: (not one.converged, one.residual or 0), default=None)
    assessment = assess(matched, question.ends)
    return _prediction(question, fields | {"explain": explanation}, assessment, absent=absent, solve=solve)


def goes_together(question: PredictionRequest) -> bool:
    """Whether `answer_together` takes it."""
    return _runs_in_batches(question) and not question.stacked and question.matched.graph.missing is None


def answer_together(questions: Sequence[PredictionRequest], device: torch.device) -> list[Prediction]:
    """What `answer` gives for each, up to rounding, in one pass. All come from one question's `about`."""
    shared = questions[0]
    raw = [one.matched.readings(one.ends, shared.part.members if shared.part else None) for one in questions]
    arrays = _answer_batch(shared, np.concatenate(raw), device)
    fields = _as_numbers(shared, {name: array.take(shared.places, 1) for name, array in arrays.items()})
    assessments = assess_together([one.matched for one in questions], int(shared.ends[0]))
    return [_prediction(one, _at(fields, place), assessments[place]) for place, one in enumerate(questions)]


def _at(fields: Mapping[str, Any], place: int) -> dict[str, Any]:
    """Those of one member of a batch."""
    own = {name: value[place] if isinstance(value, np.ndarray) else value for name, value in fields.items()}
    return own | {"statistical": Statistical(**_at(vars(band), place))} if (band := own.get("statistical")) else own


def _prediction(
    question: PredictionRequest,
    fields: dict[str, Any],
    assessment: Assessment | None,
    *,
    absent: int = 0,
    solve: Solve | None = None,
) -> Prediction:
    model = question.matched.model
    times = question.matched.graph.timestamps
    warnings = [*question.matched.warnings, *question.subject.warnings, *question.warnings]
    if assessment is not None:
        warnings[:0] = assessment.warnings
        fields = fields | _familiarity(question, assessment, fields.get("statistical"))
    if absent:
        warnings.append(f"{absent} missing reading(s) enter as the training mean, and the intervals cover their range.")
    elif (tolerance := question.tolerance) and tolerance.faulty_range is not None and tolerance.faulty is None:
        warnings.append("faulty_range covers nothing: no reading is missing, and faulty is not set.")
    ahead = model.clock and times and model.clock.after(times[question.ends[-1]], model.network.outputs)
    return Prediction(
        lipschitz_bound=finite_or_none(question.subject.bound),
        classes=model.classes,
        node_ids=question.node_ids,
        solver=solve,
        limits=question.limits,
        scope=_scope(question) if question.tolerance else None,
        timestamps=ahead or None,
        snapshot_times=times if question.stacked else None,
        warnings=(*warnings, *(solve.warnings if solve else ())),
        **fields,
    )


def _scope(question: PredictionRequest) -> str:
    trusted = question.applied_tolerance.trusted_features
    return f"{VERDICT_SCOPE} The trusted feature(s) {show(trusted)} are taken as exact." if trusted else VERDICT_SCOPE


def _familiarity(question: PredictionRequest, assessment: Assessment, band: Statistical | None) -> dict[str, Any]:
    """The fields that the test of the input sets. The band is void for input unlike the held-out data."""
    flags = assessment.flags()
    nodes = assessment.named_nodes(question.matched)
    fields: dict[str, Any] = {
        "unfamiliar": np.array(flags) if question.stacked else flags[0],
        "unfamiliar_nodes": nodes if question.stacked else nodes[0],
    }
    if assessment.findings and band is not None and band.verdict is not None:
        doubtful = assessment.doubtful_rows(question.matched, question.rows[question.places])
        doubtful = doubtful.reshape(*band.verdict.shape[:-1], 1)
        fields["statistical"] = replace(band, verdict=np.where(doubtful, "undecided", band.verdict))
    return fields


def _runs_in_batches(question: PredictionRequest) -> bool:
    """Numbers do, with intervals too where every input has the same errors."""
    model = question.matched.model
    graph = question.matched.graph
    if model.classes or question.explain or model.options.architecture == "equilibrium":
        return False
    return not question.tolerance or (
        question.applied_tolerance.is_fixed and not question.tighten and graph.missing is None
    )


def _answer_batch(question: PredictionRequest, x: Array, device: torch.device) -> dict[str, Array]:
    """In the network's units, for raw inputs [B, N, columns]."""
    model = question.matched.model
    network = question.subject.network
    operator = question.operator
    if not question.tolerance:
        values = serve_values(model, question.matched.graph, x, device=device, operator=operator)
        return {"scores": values.take(question.operator_rows, 1)}
    assert network is not None and operator is not None
    outputs = evaluate(network, operator, x, units=model.input_units, device=device)
    enclosure = OutputBounds(network, operator, outputs, question.applied_tolerance.fixed_errors(x.shape[1:]))
    return {"scores": outputs.values.take(question.operator_rows, 1), **_interval(enclosure, question.operator_rows)}


def _interval(enclosure: OutputBounds, rows: Ints) -> dict[str, Array]:
    lower, upper = enclosure.of_outputs(rows)
    if not np.isfinite(upper - lower).all():
        raise InputError(
            "An interval overflows float64. Send x, edge_weight and tolerance in the units that the model was "
            "trained on."
        )
    return {"lower": lower, "upper": upper}


def _answer_one(question: PredictionRequest, served: Served, x: Array, missing: Bools) -> dict[str, Array]:
    """In the network's units."""
    rows = question.operator_rows
    classes = bool(question.matched.model.classes)
    proof = served.proof
    parts: dict[str, Array] = {"scores": served.values.take(rows, 0)}
    if classes:
        parts["radius"] = served.radius(rows)
    if served.votes:
        parts |= {"probabilistic_radius": served.votes.radius[rows], "abstained": served.votes.abstained[rows]}
    if proof is None or not (question.tolerance or question.explain):
        return parts
    errors = question.applied_tolerance.errors(x, missing)
    enclosure = OutputBounds(proof.network, proof.operator, proof.outputs, errors, relax=question.tighten)
    if question.explain:
        ranked, parts["effects"] = rank_nodes(enclosure, rows, classes=classes)
        parts["ranked"] = question.part.members[ranked] if question.part else ranked
    if question.tolerance:
        parts |= _interval(enclosure, rows)
    if question.tolerance and classes:
        stable = parts["radius"] > errors.length
        stable[~stable] = enclosure.stable(rows[~stable])
        parts["verdict"] = np.where(stable, "stable", "undecided")
    return parts


def _as_numbers(question: PredictionRequest, arrays: dict[str, Array]) -> dict[str, Any]:
    model = question.matched.model
    rows = question.rows[question.places]
    limits = question.limits
    units = model.output_units.at(rows)
    numbers = units.restore(arrays["scores"])
    lower = upper = numbers
    fields: dict[str, Any] = {"predictions": numbers}
    if question.tolerance:
        lower, upper = (units.restore(arrays[side]) for side in ("lower", "upper"))
        rounding = 8 * UNIT_ROUNDOFF * (np.abs(units.offset) + np.maximum(np.abs(lower), np.abs(upper)))
        lower = lower - rounding
        upper = upper + rounding
        fields |= {"lower": lower, "upper": upper, "verdict": limits.verdict(lower, upper) if limits else None}
    if not (finite := np.isfinite(lower) & np.isfinite(upper)).all():
        row = question.matched.rows_as_sent(rows)[first(~finite)[-2]]
        raise InputError(
            f"The prediction for {'graph' if model.options.pooling else 'node'} {row} overflows float64. "
            "Send x and edge_weight in the units that the model was trained on."
        )
    if (band := model.error_band) and (coverage := question.coverage):
        width = (band.scale if band.scale.ndim == 1 else band.scale[rows]) * np.array(band.factors[coverage])
        lower = lower - width
        upper = upper + width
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
