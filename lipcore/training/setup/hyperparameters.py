"""The options that depend on the kind of weights, with their defaults filled in."""

import math
from dataclasses import dataclass
from typing import Any

from lipcore.options.training import DEFAULT_HIDDEN, SNAPSHOT_HIDDEN
from lipcore.training.setup.plan import TrainingPlan

_TOTAL_STEPS = 2500
_MAX_MINI_BATCH_EPOCHS = 150

_LARGE_GRAPH_NODES = 10_000
"""From this many nodes on, epochs are expensive enough for a shorter schedule."""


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
    defaults: dict[str, Any] = {"hidden": DEFAULT_HIDDEN, "epochs": 2000, "learning_rate": 0.01, "weight_decay": 5e-4}
    if orthogonal:
        defaults = {"hidden": (64, 64, 64), "epochs": 400, "learning_rate": 0.02, "weight_decay": 0.0}
    patience = 200
    if _uses_short_schedule(plan):
        defaults |= {"epochs": 220, "learning_rate": 0.1} if orthogonal else {}
        patience = 60
    if options.batch_size:
        epochs = min(math.ceil(_TOTAL_STEPS / plan.steps_per_epoch), _MAX_MINI_BATCH_EPOCHS)
        defaults = {"hidden": SNAPSHOT_HIDDEN, "epochs": epochs, "learning_rate": 0.01, "weight_decay": 0.0}
    defaults["activation"] = "maxmin" if orthogonal else "relu"
    defaults |= plan.architecture.default_hyperparameters(plan)
    chosen = {name: value if (given := getattr(options, name)) is None else given for name, value in defaults.items()}
    patience = options.patience or (max(chosen["epochs"], 1) if orthogonal or options.batch_size else patience)
    return Hyperparameters(weights=weights, patience=patience, **chosen)


def _uses_short_schedule(plan: TrainingPlan) -> bool:
    """Its epochs, learning rate and patience were tuned together, for node classification from a random start.

    The warm starts of "auto" lose accuracy with it, and a baseline defence keeps its full schedule to be fair.
    """
    options = plan.options
    given = (options.epochs, options.learning_rate, options.patience, options.defence, plan.start)
    all_default = all(value is None for value in given) and options.lipschitz_bound != "auto"
    return all_default and plan.graph.nodes >= _LARGE_GRAPH_NODES and options.task == "node_classification"
