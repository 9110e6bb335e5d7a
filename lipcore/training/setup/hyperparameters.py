"""The options that depend on the kind of weights, with their defaults filled in."""

import math
from dataclasses import dataclass, replace
from typing import Any

from lipcore.options.training import DEFAULT_HIDDEN, SNAPSHOT_HIDDEN, Options
from lipcore.training.setup.plan import TrainingPlan

_TOTAL_STEPS = 2500
_MAX_MINI_BATCH_EPOCHS = 150

_LARGE_GRAPH_NODES = 10_000
"""From this many nodes on, epochs are expensive enough for a shorter schedule."""

_WARM_START_FRACTION = 0.375
"""A warm start of "auto" gets this fraction of the epochs and the patience of the first run."""

_QUICK_RUNS = {"first": (200, 0.02), "warm": (60, 0.01)}
_QUICK_ORTHOGONAL_RUNS = {"first": (80, 0.03), "warm": (50, 0.02)}
"""The epochs and the learning rates of "auto" on a large graph. The warm starts go on from the first run."""

_ADVERSARIAL_EPOCHS = 1.5
"""With `adversarial_epsilon`, the loss falls more slowly, and those runs are longer by this factor."""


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
        patience = 60
        if searches_quickly(plan):
            defaults |= _quick_run(plan, weights, "first")
        elif orthogonal:
            defaults |= {"epochs": 220, "learning_rate": 0.1}
    if options.batch_size:
        epochs = min(math.ceil(_TOTAL_STEPS / plan.steps_per_epoch), _MAX_MINI_BATCH_EPOCHS)
        defaults = {"hidden": SNAPSHOT_HIDDEN, "epochs": epochs, "learning_rate": 0.01, "weight_decay": 0.0}
    defaults["activation"] = "maxmin" if orthogonal else "relu"
    defaults |= plan.architecture.default_hyperparameters(plan)
    chosen = {name: value if (given := getattr(options, name)) is None else given for name, value in defaults.items()}
    patience = options.patience or (max(chosen["epochs"], 1) if orthogonal or options.batch_size else patience)
    return Hyperparameters(weights=weights, patience=patience, **chosen)


def warm_hyperparameters_for(plan: TrainingPlan, weights: str) -> Hyperparameters:
    """For the runs of "auto" that start from the model of a larger bound."""
    cold = hyperparameters_for(plan, weights)
    if searches_quickly(plan):
        return replace(cold, **_quick_run(plan, weights, "warm"))
    epochs = math.ceil(cold.epochs * _WARM_START_FRACTION)
    return replace(cold, epochs=epochs, patience=math.ceil(cold.patience * _WARM_START_FRACTION))


def adam_betas(plan: TrainingPlan) -> tuple[float, float]:
    """A short run needs a short memory. The large gradients of its first epochs would damp all its other steps."""
    return (0.8, 0.8) if searches_quickly(plan) else (0.9, 0.99)


def searches_quickly(plan: TrainingPlan) -> bool:
    """Whether an "auto" bound takes the short runs of a large graph. They are for full batches and layered networks."""
    options = plan.options
    has_own_schedule = options.batch_size or plan.architecture.default_hyperparameters(plan)
    return options.lipschitz_bound == "auto" and _uses_short_schedule(plan) and not has_own_schedule


def weight_kinds(options: Options) -> list[str]:
    """Those that an "auto" bound tries."""
    if options.weights is not None:
        return [options.weights]
    if options.activation == "maxmin":
        return ["orthogonal"]
    odd_widths = options.activation is None and any(width % 2 for width in options.hidden or ())
    # With no attack in the loss, orthogonal layers that have a hop 0 learn to ignore the neighbours, and are fragile.
    suits_orthogonal = options.architecture == "gcn" or options.adversarial_epsilon is not None
    return ["signed", "orthogonal"] if suits_orthogonal and not odd_widths else ["signed"]


def _quick_run(plan: TrainingPlan, weights: str, run: str) -> dict[str, Any]:
    epochs, rate = (_QUICK_ORTHOGONAL_RUNS if weights == "orthogonal" else _QUICK_RUNS)[run]
    factor = _ADVERSARIAL_EPOCHS if plan.options.adversarial_epsilon else 1
    return {"epochs": round(factor * epochs), "learning_rate": rate}


def _uses_short_schedule(plan: TrainingPlan) -> bool:
    """Its epochs, learning rate and patience were tuned together, for node classification from a random start.

    A baseline defence keeps its full schedule, to be fair.
    """
    options = plan.options
    given = (options.epochs, options.learning_rate, options.patience, options.defence, plan.start)
    all_default = all(value is None for value in given)
    return all_default and plan.graph.nodes >= _LARGE_GRAPH_NODES and options.task == "node_classification"
