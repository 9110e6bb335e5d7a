"""The search for a bound when `lipschitz_bound` is "auto". It uses only the validation set.

For each kind of weights, a model is trained without a constraint. The bound is then lowered step by step, with warm
starts, until the validation score drops. Among the models within 3% of the first unconstrained score, the search keeps
the one with the best area under its curve of certified score against perturbation budget. With `adversarial_epsilon`,
it keeps the one with the best certified score at that budget, and the area only breaks a tie.

With a linear path, the errors can be so small that 3% of them means nothing, while the layers' bound is large. Such a
model may also lose 0.5% of the targets' standard deviation, if it keeps half of what the layers gained. The linear path
dominates the sensitivity, so the areas hardly differ, and the smallest bound is kept.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from lipcore.models.model import Model
from lipcore.options.training import BOUND_RANGE, Options
from lipcore.training.certified_scores import certified_areas, certified_at
from lipcore.training.finish import finish
from lipcore.training.loop import Report, new_weights, train
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.resume import TrainingCheckpointer
from lipcore.training.setup.hyperparameters import hyperparameters_for

ALLOWED_DROP = 0.03
"""The fraction of the unconstrained validation score that may be lost."""

_NEGLIGIBLE_ERROR = 0.005
"""In standard deviations of the targets."""

_MAX_STEPS = 12
_MIN_LAYER_FRACTION = 0.02
"""Below this fraction of the norm of a linear path or a consensus, the layers' bound is not worth lowering."""

_WARM_START_FRACTION = 0.375
"""A warm start gets this fraction of the epochs and the patience of the first run."""


@dataclass(frozen=True, eq=False)
class Candidate:
    model: Model
    epochs: int
    score: float


def choose_bound(
    objective: Objective, report: Report | None, checkpointer: TrainingCheckpointer
) -> tuple[Model, int, list[dict[str, Any]]]:
    """Returns the chosen model, the total number of epochs, and a summary row for each model that was trained."""
    tried: list[Candidate] = []
    for kind in _weight_kinds(objective.plan.options):
        for candidate in _lower_bound_stepwise(
            objective, kind, tried[0].score if tried else None, report, checkpointer
        ):
            tried.append(candidate)
    eligible = [
        candidate for candidate in tried if _relative_drop(objective, candidate.score, tried[0].score) <= ALLOWED_DROP
    ]
    models = [candidate.model for candidate in eligible]
    areas = certified_areas(objective, models)
    epsilon = objective.plan.options.adversarial_epsilon
    scores = areas if epsilon is None else [certified_at(objective, model, epsilon) for model in models]
    ranks = dict(zip(eligible, zip(scores, areas, strict=True), strict=True))
    best = (max if objective.classifies else min)(eligible, key=ranks.__getitem__)
    if objective.plan.remainder is not None:
        best = min(eligible, key=lambda candidate: candidate.model.options.lipschitz_bound or math.inf)
    score_of = dict(zip(eligible, scores, strict=True))
    rows = [
        {
            "weights": candidate.model.options.weights,
            "lipschitz_bound": candidate.model.options.lipschitz_bound,
            "epochs": candidate.epochs,
            "validation_score": candidate.score,
            "certified_score": score_of.get(candidate),
            "chosen": candidate is best,
        }
        for candidate in tried
    ]
    return best.model, sum(candidate.epochs for candidate in tried), rows


def _weight_kinds(options: Options) -> list[str]:
    if options.weights is not None:
        return [options.weights]
    if options.activation == "maxmin":
        return ["orthogonal"]
    odd_widths = options.activation is None and any(width % 2 for width in options.hidden or ())
    # With no attack in the loss, orthogonal layers that have a hop 0 learn to ignore the neighbours, and are fragile.
    suits_orthogonal = options.architecture == "gcn" or options.adversarial_epsilon is not None
    return ["signed", "orthogonal"] if suits_orthogonal and not odd_widths else ["signed"]


def _relative_drop(objective: Objective, score: float, reference: float) -> float:
    """How much worse `score` is than `reference`, as a fraction of it."""
    drop = reference - score if objective.classifies else score - reference
    if (remainder := objective.plan.remainder) is not None:
        reference = max(reference, min(_NEGLIGIBLE_ERROR / remainder, (1 - reference) / 2) / ALLOWED_DROP)
    return drop / reference if reference else math.inf if drop > 0 else 0.0


def _lower_bound_stepwise(
    objective: Objective, kind: str, reference: float | None, report: Report | None, checkpointer: TrainingCheckpointer
) -> Iterator[Candidate]:
    """Yields an unconstrained model, and then warm-started models under lower bounds."""
    cold = hyperparameters_for(objective.plan, kind)
    warm = replace(
        cold,
        epochs=math.ceil(cold.epochs * _WARM_START_FRACTION),
        patience=math.ceil(cold.patience * _WARM_START_FRACTION),
    )
    weights = new_weights(objective, cold)

    def train_candidate(limit: float | None) -> Candidate:
        result = train(
            objective, weights, cold if limit is None else warm, limit=limit, report=report, checkpointer=checkpointer
        )
        return Candidate(
            finish(objective.plan, cold, result.network, limit=limit), result.epochs, result.validation_score
        )

    last = train_candidate(None)
    yield last
    reference = last.score if reference is None else reference
    weights.constrain(None)
    # These two and `next_bound` are bounds of the layers alone. A linear path or a consensus adds to them.
    good_bound = weights.bound()
    bad_bound = None
    plan = objective.plan
    fixed = plan.total_bound(0)
    drop = _relative_drop(objective, last.score, reference)
    if drop > ALLOWED_DROP or not math.isfinite(good_bound):
        return
    for _ in range(_MAX_STEPS):
        # Take larger steps while the score holds. After a failure, bisect on a log scale until the gap is small.
        if bad_bound is not None and good_bound / bad_bound < 1.5:
            return
        if bad_bound is None:
            next_bound = good_bound / (4 if drop < ALLOWED_DROP / 3 else 2)
        else:
            next_bound = math.sqrt(good_bound * bad_bound)
        limit = min(float(f"{plan.total_bound(next_bound):.{4 if fixed else 2}g}"), BOUND_RANGE.high)
        if limit < max(BOUND_RANGE.low, (1 + _MIN_LAYER_FRACTION) * fixed):
            return
        start = weights.snapshot()
        last = train_candidate(limit)
        yield last
        if (drop := _relative_drop(objective, last.score, reference)) <= ALLOWED_DROP:
            good_bound = plan.network_limit(limit) - plan.path_norm
        else:
            bad_bound = plan.network_limit(limit) - plan.path_norm
            weights.restore(start)
