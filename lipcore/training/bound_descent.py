"""One kind of weights in the search for an "auto" bound: warm starts under lower bounds, from a run with no constraint.

The steps are large while the validation score holds. After the first failure, the bound is bisected on a log scale.

With a linear path, the errors can be so small that 3% of them means nothing, while the layers' bound is large. Such a
model may also lose 0.5% of the targets' standard deviation, if it keeps half of what the layers gained.
"""

import math
from collections.abc import Iterator

from lipcore.options.training import BOUND_RANGE
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.hyperparameters import searches_quickly
from lipcore.training.setup.plan import TrainingPlan
from lipcore.training.trainer import Candidate, Trainer

ALLOWED_DROP = 0.03
"""The fraction of the unconstrained validation score that may be lost."""

_NEGLIGIBLE_ERROR = 0.005
"""In standard deviations of the targets."""

_MAX_STEPS = 12
_MIN_LAYER_FRACTION = 0.02
"""Below this fraction of the norm of a linear path or a consensus, the layers' bound is not worth lowering."""


def relative_drop(plan: TrainingPlan, score: float, reference: float) -> float:
    """How much worse `score` is than `reference`, as a fraction of it."""
    drop = reference - score if plan.labels.classes else score - reference
    if plan.remainder is not None:
        reference = max(reference, min(_NEGLIGIBLE_ERROR / plan.remainder, (1 - reference) / 2) / ALLOWED_DROP)
    return drop / reference if reference else math.inf if drop > 0 else 0.0


def descend(trainer: Trainer, objective: Objective, score: float, reference: float) -> Iterator[Candidate]:
    """Yields models under lower bounds, until it has found where their score falls too far below `reference`.

    `score` is that of the trainer's present weights.
    """
    plan = objective.plan
    weights = trainer.weights
    weights.constrain(None)
    # These two and `next_bound` are bounds of the layers alone. A linear path or a consensus adds to them.
    good_bound = weights.bound()
    bad_bound = None
    fixed = plan.total_bound(0)
    resolution = 1.25 if searches_quickly(plan) else 1.5  # Short runs leave time for one more bisection.
    drop = relative_drop(plan, score, reference)
    if drop > ALLOWED_DROP or not math.isfinite(good_bound):
        return
    for _ in range(_MAX_STEPS):
        if bad_bound is not None and good_bound / bad_bound < resolution:
            return
        if bad_bound is None:
            next_bound = good_bound / (4 if drop < ALLOWED_DROP / 3 else 2)
        else:
            next_bound = math.sqrt(good_bound * bad_bound)
        limit = min(float(f"{plan.total_bound(next_bound):.{4 if fixed else 2}g}"), BOUND_RANGE.high)
        if limit < max(BOUND_RANGE.low, (1 + _MIN_LAYER_FRACTION) * fixed):
            return
        start = weights.snapshot()
        candidate = trainer.train(objective, limit, warm=True)
        yield candidate
        if (drop := relative_drop(plan, candidate.score, reference)) <= ALLOWED_DROP:
            good_bound = plan.network_limit(limit) - plan.path_norm
        else:
            bad_bound = plan.network_limit(limit) - plan.path_norm
            weights.restore(start)
