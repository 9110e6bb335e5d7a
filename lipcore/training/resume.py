"""What a training has done so far, kept so that it can go on from a checkpoint.

A training is a sequence of runs: one for a fixed bound, and several for "auto". After a stop, the same runs are
begun in the same order. One that had finished gives its best parameters at once, and the last goes on from its epoch.
"""

import math
from dataclasses import asdict, dataclass, field

from torch import Tensor

from lipcore.checkpoints import Checkpoints
from lipcore.graph.graph import digest
from lipcore.models.checkpointer import Checkpointer, State
from lipcore.models.model import function_hash
from lipcore.numerics.adam import Adam
from lipcore.training.constraints.base import TrainableWeights
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import TrainingPlan


@dataclass(kw_only=True)
class TrainingState:
    """Of one run, between two epochs."""

    epoch: int = 0
    finished: bool = False
    lowest: float = math.inf
    """The lowest validation loss so far. `best` and `best_score` are from its epoch."""
    best: list[Tensor] = field(default_factory=list)
    best_score: float = 0.0
    to_beat: float = math.inf
    stale: int = 0
    """Epochs since a validation loss was under `to_beat`."""
    slowdowns: int = 0


class TrainingCheckpointer:
    def __init__(self, objective: Objective, checkpoints: Checkpoints | None = None) -> None:
        self._objective = objective
        self._keeper = Checkpointer(checkpoints, lambda: _identity(objective.plan), objective.device)
        self._runs: list[TrainingState] = []
        self._saved: State = self._keeper.load() or {"runs": []}
        if self._saved["runs"]:
            objective.resume(self._saved.pop("objective"))

    def begin(self, weights: TrainableWeights, optimiser: Adam) -> TrainingState:
        """The next run, for the loop to update. If it was stopped, both arguments become what they were then."""
        standing = TrainingState()
        if self._saved["runs"]:
            standing = TrainingState(**self._saved["runs"].pop(0))
            if not standing.finished:
                weights.restore(self._saved.pop("parameters"))
                weights.duals = self._saved.pop("duals")
                optimiser.moments = self._saved.pop("moments")
        self._runs.append(standing)
        return standing

    def offer(self, weights: TrainableWeights, optimiser: Adam) -> None:
        """Call it between two epochs, and when a run has finished."""
        self._keeper.offer(
            lambda: {
                "runs": [vars(run) for run in self._runs],
                "objective": self._objective.state(),
                "parameters": weights.snapshot(),
                "duals": weights.duals,
                "moments": optimiser.moments,
            }
        )


def _identity(plan: TrainingPlan) -> str:
    """The recipes are part of it because a later release may fill in other defaults."""
    recipes = [asdict(hyperparameters_for(plan, kind)) for kind in ("signed", "orthogonal")]
    start = None if plan.start is None else function_hash(plan.start)
    return digest(["training", plan.graph.hash, asdict(plan.options), recipes, start])
