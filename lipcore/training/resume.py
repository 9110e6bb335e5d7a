"""The state of an unfinished training, from which it can resume.

A training is a sequence of runs: one for a fixed bound, and several for "auto". On resuming, the same runs begin in the
same order. A finished run returns its best parameters at once, and the last run continues from its epoch.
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
    def __init__(self, objective: Objective, checkpoints: Checkpoints | None = None) -> None:
        self._objective = objective
        self._checkpointer = Checkpointer(checkpoints, lambda: _identity(objective.plan), objective.device)
        self._runs: list[TrainingState] = []
        self._saved: State = self._checkpointer.load() or {"runs": []}
        if self._saved["runs"]:
            objective.resume(self._saved.pop("objective"))

    def begin(self, weights: TrainableWeights, optimiser: Adam) -> TrainingState:
        """Returns the next run's state. If that run was interrupted, this also restores `weights` and `optimiser`."""
        state = TrainingState()
        if self._saved["runs"]:
            state = TrainingState(**self._saved["runs"].pop(0))
            if not state.finished:
                weights.restore(self._saved.pop("parameters"))
                weights.duals = self._saved.pop("duals")
                optimiser.moments = self._saved.pop("moments")
        self._runs.append(state)
        return state

    def offer(self, weights: TrainableWeights, optimiser: Adam) -> None:
        """Saves a checkpoint if one is due. Call it between epochs, and when a run has finished."""
        self._checkpointer.offer(
            lambda: {
                "runs": [vars(run) for run in self._runs],
                "objective": self._objective.state(),
                "parameters": weights.snapshot(),
                "duals": weights.duals,
                "moments": optimiser.moments,
            }
        )


def _identity(plan: TrainingPlan) -> str:
    """A hash of all that the result depends on. That includes the defaults, which a later release may change."""
    hyperparameters = [asdict(hyperparameters_for(plan, kind)) for kind in ("signed", "orthogonal")]
    start = None if plan.start is None else function_hash(plan.start)
    return digest(["training", plan.graph.hash, asdict(plan.options), hyperparameters, start])
