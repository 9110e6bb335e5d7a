"""Trains one set of weights under one bound after another, and makes a model of each result."""

from dataclasses import dataclass, replace

import torch

from lipcore.models.model import Model
from lipcore.training.finish import finish
from lipcore.training.loop import Report, new_weights, train
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.resume import TrainingCheckpointer
from lipcore.training.setup.hyperparameters import hyperparameters_for, warm_hyperparameters_for
from lipcore.training.setup.plan import TrainingPlan


@dataclass(frozen=True, eq=False)
class Candidate:
    model: Model
    epochs: int
    score: float
    """On the validation set: the accuracy, or the RMSE of the standardised targets."""


def objective_for(plan: TrainingPlan, kind: str, device: torch.device) -> Objective:
    """The objective for that kind of weights, which its own plan names."""
    return plan.architecture.new_objective(replace(plan, options=replace(plan.options, weights=kind)), device)


class Trainer:
    """It does not keep an objective, since each holds a copy of the inputs and a search has several trainers."""

    def __init__(self, objective: Objective, report: Report | None, checkpointer: TrainingCheckpointer) -> None:
        self._report = report
        self._checkpointer = checkpointer
        self._cold = hyperparameters_for(objective.plan, objective.plan.options.weights or "signed")
        self.weights = new_weights(objective, self._cold)

    def train(self, objective: Objective, limit: float | None, *, warm: bool = False) -> Candidate:
        """Goes on from the present weights. A `warm` start takes the shorter schedule."""
        plan = objective.plan
        result = train(
            objective,
            self.weights,
            warm_hyperparameters_for(plan, self._cold.weights) if warm else self._cold,
            limit=limit,
            report=self._report,
            checkpointer=self._checkpointer,
        )
        return Candidate(finish(plan, self._cold, result.network, limit=limit), result.epochs, result.validation_score)
