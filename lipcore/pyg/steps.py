"""Identifies what a traced module does between two of its layers: an activation, a pooling, both or nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from lipcore.errors import InputError
from lipcore.networks.activations import DEFAULT_NEGATIVE_SLOPES, activation_of
from lipcore.pyg.comparison import is_close, output_forms
from lipcore.pyg.description import ACTIVATION_NAMES, POOLINGS

_SLOPE_ARGUMENTS = {"leaky_relu": ("negative_slope", 0.01), "elu": ("alpha", 1.0)}
"""For each torch function with a slope: the name of that argument, and torch's default."""

ActivationKey = tuple[str, float | None]
"""An activation's name, and its `negative_slope` where that is not lipserve's default."""


@dataclass(eq=False)
class Gap:
    """The torch functions that ran between two layers."""

    functions: list[str] = field(default_factory=list)
    sloped: list[ActivationKey] = field(default_factory=list)
    """Those that have a slope, which the values would give only approximately."""

    def record(self, function: str, args: Any, kwargs: Any) -> None:
        self.functions.append(function)
        if (name := function.removesuffix("_")) not in _SLOPE_ARGUMENTS:
            return
        argument, default = _SLOPE_ARGUMENTS[name]
        slope = float(args[1] if len(args) > 1 else kwargs.get(argument, default))
        if not slope >= 0:
            raise InputError(
                f"The {argument} of {name} is {slope:g}, but must not be negative, since the bounds need an activation "
                "that never falls."
            )
        self.sloped.append((name, None if slope == DEFAULT_NEGATIVE_SLOPES[name] else slope))


@dataclass(frozen=True)
class Steps:
    """An activation, then a pooling, then an activation. Any of them may be absent."""

    before: ActivationKey | None = None
    pooling: str | None = None
    """A key of `POOLINGS`."""
    after: ActivationKey | None = None

    def __call__(self, signal: Tensor, batch: Tensor) -> Tensor:
        if self.before:
            signal = activation_of(*self.before).apply(signal)
        if self.pooling:
            members = torch.nn.functional.one_hot(batch).T.to(signal)
            signal = members @ signal / (members.sum(1, keepdim=True) if POOLINGS[self.pooling] == "mean" else 1)
        return activation_of(*self.after).apply(signal) if self.after else signal


def marker(like: Tensor) -> Tensor:
    """Stands in for a layer's output during the trace, whatever the weights are.

    It has entries of both signs, and so have its sums over the probe's graphs. So no two candidates agree on it.
    """
    return torch.linspace(-3, 2, like.numel(), dtype=like.dtype).view(like.shape)


def steps_between(output: Tensor, gap: Gap, next_input: Tensor, batch: Tensor) -> Steps | None:
    """The steps that turn one layer's output into the next one's input, or None if no steps that can be bounded do."""
    return _first_fit(output, gap, batch, lambda _, values: is_close(values, next_input))


def final_steps(output: Tensor, gap: Gap, result: Tensor, batch: Tensor) -> Steps:
    """The pooling after the last layer, if any. The comparison with the module refuses all else that happens there."""

    def fits(steps: Steps, values: Tensor) -> bool:
        forms = output_forms(values, classifies=True)
        return bool(steps.pooling) and not steps.after and any(is_close(form, result.squeeze()) for form in forms)

    return _first_fit(output, gap, batch, fits) or Steps()


def _first_fit(output: Tensor, gap: Gap, batch: Tensor, fits: Callable[[Steps, Tensor], bool]) -> Steps | None:
    candidates = _candidates(gap, may_pool=len(output) == len(batch))
    return next((steps for steps in candidates if fits(steps, steps(output, batch))), None)


def _candidates(gap: Gap, *, may_pool: bool) -> Iterator[Steps]:
    activations = [None, *gap.sloped, *((name, None) for name in ACTIVATION_NAMES)]
    yield from map(Steps, activations)
    for pooling in POOLINGS if may_pool else ():
        yield from (Steps(activation, pooling) for activation in activations)
        yield from (Steps(None, pooling, activation) for activation in activations[1:])
