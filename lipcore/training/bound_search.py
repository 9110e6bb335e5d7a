"""The search for a bound when `lipschitz_bound` is "auto". It uses only the validation set.

It trains a series of models for each kind of weights (see `descend`). Among those within 3% of the first unconstrained
score, the search keeps the one with the best area under its curve of certified score against perturbation budget. With
`adversarial_epsilon`, it keeps the one with the best certified score at that budget, and the area only breaks a tie.
A linear path dominates the sensitivity, so with one the areas hardly differ, and the smallest bound is kept.

Two kinds share only that first score, so another process can train the series of the first kind. It hands over a
checkpoint in which those runs are finished, and the result is the same as without its help.
"""

import math
from functools import partial
from typing import Any, Protocol

import torch

from lipcore.checkpoints import Checkpoints
from lipcore.models.model import Model
from lipcore.training.bound_descent import ALLOWED_DROP, descend, relative_drop
from lipcore.training.certified_scores import certified_areas, certified_at
from lipcore.training.loop import Report
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.resume import TrainingCheckpointer
from lipcore.training.setup.hyperparameters import weight_kinds
from lipcore.training.setup.plan import TrainingPlan
from lipcore.training.trainer import Candidate, Trainer, objective_for


class Assistant(Protocol):
    """Runs `first_kind_checkpoint` in another process, if there is one to spare. The search never waits for it."""

    def invite(self) -> None: ...

    def checkpoint(self) -> bytes | None:
        """Its result, or None if there is none yet."""


def choose_bound(
    plan: TrainingPlan,
    device: torch.device,
    report: Report | None,
    checkpoints: Checkpoints | None,
    assistant: Assistant | None,
) -> tuple[Model, int, list[dict[str, Any]]]:
    """Returns the chosen model, the total number of epochs, and a summary row for each model that was trained."""
    tried = _train_candidates(plan, device, report, TrainingCheckpointer(plan, device, checkpoints), assistant)
    eligible = [each for each in tried if relative_drop(plan, each.score, tried[0].score) <= ALLOWED_DROP]
    models = [candidate.model for candidate in eligible]
    areas = certified_areas(plan, models, device)
    epsilon = plan.options.adversarial_epsilon
    scores = areas if epsilon is None else [certified_at(plan, model, epsilon, device) for model in models]
    ranks = dict(zip(eligible, zip(scores, areas, strict=True), strict=True))
    best = (max if plan.labels.classes else min)(eligible, key=ranks.__getitem__)
    if plan.remainder is not None:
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


def chance_warnings(plan: TrainingPlan, sweep: list[dict[str, Any]]) -> list[str]:
    """Warns if the standard error of the reference accuracy (Agresti and Coull's) is more than the search may lose."""
    if not sweep or not plan.labels.classes:
        return []
    count = int((plan.examples.split == plan.examples.judging).sum())
    accuracy = (sweep[0]["validation_score"] * count + 2) / (count + 4)
    error = math.sqrt(accuracy * (1 - accuracy) / (count + 4))
    if error <= ALLOWED_DROP * accuracy:
        return []
    return [
        f"The bound was chosen on only {count} label(s), whose accuracy varies by about {100 * error:.0f} points by "
        f"chance. That is more than the {ALLOWED_DROP:.0%} that the search may give up, so the bound may be far too "
        "high or too low. Check the test accuracy, and label more data or set lipschitz_bound."
    ]


def first_kind_checkpoint(plan: TrainingPlan, device: torch.device, report: Report | None) -> bytes:
    """The work of an `Assistant`. As in the search itself, the warm starts get an objective with no earlier state."""
    checkpointer = TrainingCheckpointer(plan, device)
    new_objective = partial(objective_for, plan, weight_kinds(plan.options)[0], device)
    trainer, first = _train_unconstrained(new_objective(), report, checkpointer)
    list(descend(trainer, new_objective(), first.score, first.score))
    return checkpointer.finished_runs()


def _train_unconstrained(
    objective: Objective, report: Report | None, checkpointer: TrainingCheckpointer
) -> tuple[Trainer, Candidate]:
    trainer = Trainer(objective, report, checkpointer)
    return trainer, trainer.train(objective, None)


def _train_candidates(
    plan: TrainingPlan,
    device: torch.device,
    report: Report | None,
    checkpointer: TrainingCheckpointer,
    assistant: Assistant | None,
) -> list[Candidate]:
    """The first kind gives the reference score. Its other runs come last, by when an assistant may have done them."""

    def series(kind: str, reference: float | None = None) -> list[Candidate]:
        objective = objective_for(plan, kind, device)
        trainer, start = _train_unconstrained(objective, report, checkpointer)
        return [start, *descend(trainer, objective, start.score, start.score if reference is None else reference)]

    first_kind, *other_kinds = weight_kinds(plan.options)
    if not other_kinds:
        return series(first_kind)
    if assistant:
        assistant.invite()
    trainer, first = _train_unconstrained(objective_for(plan, first_kind, device), report, checkpointer)
    others = [candidate for kind in other_kinds for candidate in series(kind, first.score)]
    if assistant and (checkpoint := assistant.checkpoint()):
        checkpointer.adopt(checkpoint)
    return [first, *descend(trainer, objective_for(plan, first_kind, device), first.score, first.score), *others]
