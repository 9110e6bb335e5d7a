"""The options that depend on the kind of weights, with their defaults filled in."""

import math
from dataclasses import dataclass
from typing import Any

from lipcore.options.training import DEFAULT_HIDDEN, SNAPSHOT_HIDDEN
from lipcore.training.setup.plan import TrainingPlan

_BATCHES = 2500
_MOST_BATCHED_EPOCHS = 150

_LARGE = 10_000
"""From this many nodes on, an epoch is dear enough to take fewer and longer steps."""


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """Each field is the option of the same name."""

    weights: str
    hidden: tuple[int, ...]
    activation: str
    epochs: int
    learning_rate: float
    weight_decay: float
    patience: int


def hyperparameters_for(plan: TrainingPlan, weights: str) -> Hyperparameters:
    options = plan.options
    orthogonal = weights == "orthogonal"
    usual: dict[str, Any] = {"hidden": DEFAULT_HIDDEN, "epochs": 2000, "learning_rate": 0.01, "weight_decay": 5e-4}
    if orthogonal:
        usual = {"hidden": (64, 64, 64), "epochs": 400, "learning_rate": 0.02, "weight_decay": 0.0}
    patience = 200
    if _hurries(plan):
        usual |= {"epochs": 220, "learning_rate": 0.1} if orthogonal else {}
        patience = 60
    if options.batch_size:
        epochs = min(math.ceil(_BATCHES / plan.steps_per_epoch), _MOST_BATCHED_EPOCHS)
        usual = {"hidden": SNAPSHOT_HIDDEN, "epochs": epochs, "learning_rate": 0.01, "weight_decay": 0.0}
    usual["activation"] = "maxmin" if orthogonal else "relu"
    usual |= plan.architecture.default_hyperparameters(plan)
    chosen = {name: value if (given := getattr(options, name)) is None else given for name, value in usual.items()}
    patience = options.patience or (max(chosen["epochs"], 1) if orthogonal or options.batch_size else patience)
    return Hyperparameters(weights=weights, patience=patience, **chosen)


def _hurries(plan: TrainingPlan) -> bool:
    """The three options are tuned together, for classes and from a cold start.

    The warm starts of "auto" lose accuracy with them, and a rival defence keeps all its time.
    """
    options = plan.options
    given = (options.epochs, options.learning_rate, options.patience, options.defence, plan.start)
    usual = all(one is None for one in given) and options.lipschitz_bound != "auto"
    return usual and plan.graph.nodes >= _LARGE and options.task == "node_classification"
