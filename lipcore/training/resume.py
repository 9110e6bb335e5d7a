"""The state of an unfinished training, from which it can resume.

A training is a sequence of runs: one for a fixed bound, and several for "auto". On resuming, the same runs begin in the
same order. A finished run returns its best parameters at once, and the last run continues from its epoch.
"""

import math
from dataclasses import asdict, dataclass, field

import torch
from torch import Tensor

from lipcore.checkpoints import Checkpoints
from lipcore.graph.graph import digest
from lipcore.models.checkpointer import Checkpointer, State
from lipcore.models.model import function_hash
from lipcore.numerics.adam import Adam
from lipcore.training.constraints.base import TrainableWeights
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.hyperparameters import (
    adam_betas,
    hyperparameters_for,
    searches_quickly,
    warm_hyperparameters_for,
    weight_kinds,
)
from lipcore.training.setup.plan import TrainingPlan


@dataclass(kw_only=True)
class TrainingState:
    """The state of one run between two epochs. The field names are keys in stored checkpoints."""

    epoch: int = 0
    finished: bool = False
    lowest: float = math.inf
    """The lowest validation loss so far. `best` and `best_score` are from its epoch."""
    best: list[Tensor] = field(default_factory=list)
    best_score: float = 0.0
    to_beat: float = math.inf
    """The validation loss that counts as an improvement for early stopping."""
    stale: int = 0
    """The number of epochs since the last improvement."""
    slowdowns: int = 0
    """How often the learning rate has been divided by ten."""


class TrainingCheckpointer:
    def __init__(self, plan: TrainingPlan, device: torch.device, checkpoints: Checkpoints | None = None) -> None:
        self._checkpointer = Checkpointer(checkpoints, lambda: _identity(plan), device)
        self._runs: list[TrainingState] = []
        self._saved: State = self._checkpointer.load() or {"runs": []}

    def begin(self, objective: Objective, weights: TrainableWeights, optimiser: Adam) -> TrainingState:
        """Returns the next run's state. If that run was interrupted, this also restores the three arguments."""
        state = TrainingState()
        if self._saved["runs"]:
            state = TrainingState(**self._saved["runs"].pop(0))
            if not self._saved["runs"] and "objective" in self._saved:
                objective.resume(self._saved.pop("objective"))
            if not state.finished:
                weights.restore(self._saved.pop("parameters"))
                weights.duals = self._saved.pop("duals")
                optimiser.moments = self._saved.pop("moments")
        self._runs.append(state)
        return state

    def offer(self, objective: Objective, weights: TrainableWeights, optimiser: Adam) -> None:
        """Saves a checkpoint if one is due. Call it between epochs, and when a run has finished."""
        self._checkpointer.offer(
            lambda: {
                "runs": [vars(run) for run in self._runs],
                "objective": objective.state(),
                "parameters": weights.snapshot(),
                "duals": weights.duals,
                "moments": optimiser.moments,
            }
        )

    def finished_runs(self) -> bytes:
        """For another process to `adopt`."""
        return self._checkpointer.to_bytes({"runs": [vars(run) for run in self._runs]})

    def adopt(self, checkpoint: bytes) -> None:
        """Takes another process's `finished_runs`, apart from its first, as the runs that come next.

        They start from that first run, so they are ignored unless it gave the very weights that the first one here did.
        """
        if (state := self._checkpointer.from_bytes(checkpoint)) is not None:
            first, *later = state["runs"]
            if all(map(torch.equal, first["best"], self._runs[0].best)):
                self._saved = {"runs": later}


def _identity(plan: TrainingPlan) -> str:
    """A hash of all that the result depends on. That includes the defaults, which a later release may change."""
    hyperparameters = [asdict(hyperparameters_for(plan, kind)) for kind in ("signed", "orthogonal")]
    start = None if plan.start is None else function_hash(plan.start)
    kinds = weight_kinds(plan.options) if plan.options.lipschitz_bound == "auto" else []
    parts: list[object] = ["training", plan.graph.hash, asdict(plan.options), hyperparameters, start, *kinds[1:]]
    if searches_quickly(plan):  # Other warm starts follow from the first run's schedule.
        parts += [adam_betas(plan), *(asdict(warm_hyperparameters_for(plan, kind)) for kind in kinds)]
    return digest(parts)
