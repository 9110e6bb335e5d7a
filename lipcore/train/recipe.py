"""The options that depend on the kind of weights, with their defaults filled in."""

from dataclasses import dataclass
from typing import TypeVar

from lipcore.options import DEFAULT_HIDDEN, Options

_Value = TypeVar("_Value")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Each field is the option of the same name."""

    weights: str
    hidden: tuple[int, ...]
    activation: str
    epochs: int
    learning_rate: float
    weight_decay: float
    patience: int


def recipe_for(options: Options, weights: str) -> Recipe:
    orthogonal = weights == "orthogonal"

    def choose(given: _Value | None, usually: _Value, for_orthogonal: _Value) -> _Value:
        return given if given is not None else for_orthogonal if orthogonal else usually

    epochs = choose(options.epochs, 2000, 400)
    return Recipe(
        weights=weights,
        hidden=choose(options.hidden, DEFAULT_HIDDEN, (64, 64, 64)),
        activation=choose(options.activation, "relu", "maxmin"),
        epochs=epochs,
        learning_rate=choose(options.learning_rate, 0.01, 0.02),
        weight_decay=choose(options.weight_decay, 5e-4, 0.0),
        patience=choose(options.patience, 200, max(epochs, 1)),
    )
