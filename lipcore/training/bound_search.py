"""The choice of bound for `lipschitz_bound: "auto"`, on validation nodes alone.

For each kind of weights, a model is trained without a constraint, and the bound is then lowered step by step
from warm starts until the score gives way. Among the models within 3% of the first unconstrained score, the
one with the best area under its curve of certified score against budget is kept.

Beside a linear path, errors can be so small that 3% of them means nothing, while the layers' bound is large. There a
model may also lose half a percent of the targets' deviation, if it keeps half of the layers' gain. The path
sets the slopes, so the areas hardly differ, and the smallest bound is kept.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lipcore.certification.certifier import Proof, certifier_for
from lipcore.certification.lipschitz.node_slopes import node_slopes
from lipcore.certification.robustness.radius import radii
from lipcore.errors import TrainingError
from lipcore.graph.arrays import Array, Ints
from lipcore.models.examples import evenly
from lipcore.models.model import Model
from lipcore.numerics.rounding import Floats
from lipcore.options.training import BOUND_RANGE, Options
from lipcore.training.finish import finish
from lipcore.training.loop import Report, new_weights, train
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.resume import TrainingCheckpointer
from lipcore.training.setup.hyperparameters import hyperparameters_for

ALLOWED_LOSS = 0.03
"""The share of the unconstrained validation score that may be given up."""

_NEGLIGIBLE = 0.005

_MOST_STEPS = 12
_LEAST_SHARE = 0.02
"""Under this share of a linear path's norm, the layers' bound is not worth lowering."""

_JUDGED_EXAMPLES = 16
_WARM_SHARE = 0.375
"""The share of a cold run's epochs and patience that a warm start gets."""


@dataclass(frozen=True, eq=False)
class Candidate:
    model: Model
    epochs: int
    score: float


def choose_bound(
    objective: Objective, report: Report | None, checkpointer: TrainingCheckpointer
) -> tuple[Model, int, list[dict[str, Any]]]:
    """The model kept, the epochs spent on all models, and a row for each."""
    tried: list[Candidate] = []
    for kind in _kinds(objective.plan.options):
        for candidate in _descend(objective, kind, tried[0].score if tried else None, report, checkpointer):
            tried.append(candidate)
    eligible = [one for one in tried if _loss(objective, one.score, tried[0].score) <= ALLOWED_LOSS]
    areas = _class_areas(objective, eligible) if objective.classifies else _error_areas(objective, eligible)
    kept = eligible[int(np.argmax(areas) if objective.classifies else np.argmin(areas))]
    if objective.plan.remainder is not None:
        kept = min(eligible, key=lambda one: one.model.options.lipschitz_bound or math.inf)
    area_of = dict(zip(eligible, areas, strict=True))
    rows = [
        {
            "weights": one.model.options.weights,
            "lipschitz_bound": one.model.options.lipschitz_bound,
            "epochs": one.epochs,
            "validation_score": one.score,
            "certified_score": area_of.get(one),
            "chosen": one is kept,
        }
        for one in tried
    ]
    return kept.model, sum(one.epochs for one in tried), rows


def _kinds(options: Options) -> list[str]:
    if options.weights is not None:
        return [options.weights]
    if options.activation == "maxmin":
        return ["orthogonal"]
    odd_pairs = options.activation is None and any(width % 2 for width in options.hidden or ())
    return ["signed", "orthogonal"] if options.architecture == "gcn" and not odd_pairs else ["signed"]


def _loss(objective: Objective, score: float, reference: float) -> float:
    """The share of the reference score that is given up."""
    lost = reference - score if objective.classifies else score - reference
    if (remainder := objective.plan.remainder) is not None:
        reference = max(reference, min(_NEGLIGIBLE / remainder, (1 - reference) / 2) / ALLOWED_LOSS)
    return lost / reference if reference else math.inf if lost > 0 else 0.0


def _descend(
    objective: Objective, kind: str, reference: float | None, report: Report | None, checkpointer: TrainingCheckpointer
) -> Iterator[Candidate]:
    cold = hyperparameters_for(objective.plan, kind)
    warm = replace(cold, epochs=math.ceil(cold.epochs * _WARM_SHARE), patience=math.ceil(cold.patience * _WARM_SHARE))
    weights = new_weights(objective, cold)

    def attempt(limit: float | None) -> Candidate:
        run = train(
            objective, weights, cold if limit is None else warm, limit=limit, report=report, checkpointer=checkpointer
        )
        return Candidate(finish(objective.plan, cold, run.network, limit=limit), run.epochs, run.validation_score)

    last = attempt(None)
    yield last
    reference = last.score if reference is None else reference
    weights.constrain(None)
    # These and `aim` are the layers' share of the bound, beside a linear path's.
    passed = weights.bound()
    failed = None
    path = objective.plan.path_norm
    lost = _loss(objective, last.score, reference)
    if lost > ALLOWED_LOSS or not math.isfinite(passed):
        return
    for _ in range(_MOST_STEPS):
        # The steps are longer while nothing is being lost. After a failure, the gap is halved until it is small.
        if failed is not None and passed / failed < 1.5:
            return
        aim = passed / (4 if lost < ALLOWED_LOSS / 3 else 2) if failed is None else math.sqrt(passed * failed)
        limit = min(float(f"{path + aim:.{4 if path else 2}g}"), BOUND_RANGE.high)
        if limit < max(BOUND_RANGE.low, (1 + _LEAST_SHARE) * path):
            return
        start = weights.snapshot()
        last = attempt(limit)
        yield last
        if (lost := _loss(objective, last.score, reference)) <= ALLOWED_LOSS:
            passed = limit - path
        else:
            failed = limit - path
            weights.restore(start)


def _judged(objective: Objective, model: Model) -> Iterator[tuple[Proof, Ints, Array]]:
    """For some examples: the outputs with their proof, and the rows that decide with their labels."""
    plan = objective.plan
    certifier = certifier_for(model, plan.graph)
    part = plan.examples.judging
    chosen = evenly(plan.examples.holding(part), _JUDGED_EXAMPLES)
    for example, x in zip(chosen, plan.raw_inputs(chosen), strict=True):
        rows = np.flatnonzero(plan.examples.split[example] == part)
        if (proof := certifier.evaluate(x, objective.device).proof) is None:
            raise TrainingError("A bound overflows float64, so none can be chosen. Use fewer layers, or name a bound.")
        yield proof, rows, plan.labels.values[example, rows]


def _class_areas(objective: Objective, candidates: list[Candidate]) -> list[float]:
    """Each model's mean certified accuracy, over budgets up to where nine in ten are lost for every model."""
    curves: list[Floats] = []
    for one in candidates:
        each = [
            radii(proof.network, proof.operator, proof.outputs, rows) * (proof.outputs.values[rows].argmax(1) == truth)
            for proof, rows, truth in _judged(objective, one.model)
        ]
        curves.append(np.concatenate(each))
    widest = max(float(np.quantile(curve, 0.9)) for curve in curves) or 1.0
    return [float(np.minimum(curve, widest).mean() / widest) for curve in curves]


def _error_areas(objective: Objective, candidates: list[Candidate]) -> list[float]:
    """Each model's mean certified RMSE of the standardised targets, over a common range of budgets.

    The range ends where the steadiest model's certified change equals its own error.
    """
    plan = objective.plan
    pairs = []
    for one in candidates:
        each = []
        for proof, rows, truth in _judged(objective, one.model):
            errors = np.abs(plan.outputs.units.restore(proof.outputs.values)[rows] - truth) / plan.outputs.deviation
            slopes = node_slopes(proof.network, proof.operator, rows) / plan.outputs.spread
            each.append(np.stack([errors, slopes])[:, ~np.isnan(truth)])
        pairs.append(np.hstack(each))
    budgets = np.linspace(0, max(np.linalg.norm(errors) / np.linalg.norm(slopes) for errors, slopes in pairs), 21)
    return [
        float(np.mean([np.sqrt(np.mean((errors + budget * slopes) ** 2)) for budget in budgets]))
        for errors, slopes in pairs
    ]
