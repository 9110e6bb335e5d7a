"""The activations, each with the facts that the bounds rely on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True, kw_only=True)
class Activation:
    apply: Callable[[Tensor], Tensor]
    slope: float = 1.0
    """An upper bound on the Lipschitz constant."""
    entrywise: bool = True
    """Whether each output channel reads only its own input channel. The envelope needs this."""
    monotone: bool = True
    """Whether it acts entry by entry and never falls."""
    at_zero: float = 0.0
    curvature: float = 0.0
    """An upper bound on |R''|, apart from a kink at 0."""
    dip: tuple[float, float, float] | None = None
    """Two points between which R has its only minimum, and a value just under that."""


class _MaxMin(torch.autograd.Function):
    """Sort channels i and i + width/2, larger first (Anil, Lucas and Grosse, "Sorting Out Lipschitz Function
    Approximation"). The backward pass is a permutation, at ties too, so it keeps the gradient's norm.
    """

    @staticmethod
    def forward(ctx: Any, signal: Tensor) -> Tensor:
        left, right = signal.chunk(2, dim=-1)
        result = torch.empty_like(signal)
        larger, smaller = result.chunk(2, dim=-1)
        torch.maximum(left, right, out=larger)
        torch.minimum(left, right, out=smaller)
        if ctx.needs_input_grad[0]:
            ctx.save_for_backward(torch.lt(left, right, out=torch.empty_like(left)))
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        (swapped,) = ctx.saved_tensors
        larger, smaller = gradients[0].chunk(2, dim=-1)
        result = torch.empty_like(gradients[0])
        left, right = result.chunk(2, dim=-1)
        # With weights of 0 and 1, lerp selects exactly, and it is several times faster than `where`.
        torch.lerp(larger, smaller, swapped, out=left)
        torch.lerp(smaller, larger, swapped, out=right)
        return result


def _maxmin(signal: Tensor) -> Tensor:
    return cast("Tensor", _MaxMin.apply(signal))  # type: ignore[no-untyped-call]


def _leaky_relu(negative_slope: float) -> Activation:
    return Activation(
        apply=partial(functional.leaky_relu, negative_slope=negative_slope), slope=max(1.0, negative_slope)
    )


def _elu(alpha: float) -> Activation:
    """α (eᶻ − 1) below 0 (Clevert et al., "Fast and Accurate Deep Network Learning by Exponential Linear Units").

    Its first and second derivatives there are α eᶻ ≤ α. The rounding analysis needs a small relative error near 0,
    which `expm1` has on every device.
    """

    def apply(signal: Tensor) -> Tensor:
        return signal.relu() + alpha * signal.clamp(max=0).expm1()

    return Activation(apply=apply, slope=max(1.0, alpha), curvature=alpha)


_WITH_NEGATIVE_SLOPE = {"leaky_relu": _leaky_relu, "elu": _elu}

DEFAULT_NEGATIVE_SLOPES = {"leaky_relu": 0.1, "elu": 1.0}

IDENTITY = Activation(apply=lambda signal: signal)
"""What follows a hidden layer that has no activation."""

ACTIVATIONS = {
    "relu": Activation(apply=torch.relu),
    **{name: make(DEFAULT_NEGATIVE_SLOPES[name]) for name, make in _WITH_NEGATIVE_SLOPE.items()},
    "tanh": Activation(apply=torch.tanh, curvature=0.77),
    "sigmoid": Activation(apply=torch.sigmoid, slope=0.25, at_zero=0.5, curvature=0.0963),
    "silu": Activation(
        apply=functional.silu, slope=1.0999, monotone=False, curvature=0.5, dip=(-1.27847, -1.27846, -0.278464542762)
    ),
    "maxmin": Activation(apply=_maxmin, entrywise=False, monotone=False),
}


def activation_of(name: str, negative_slope: float | None = None) -> Activation:
    """`negative_slope` is the slope just below 0, which for `elu` is α. It must not be negative."""
    return ACTIVATIONS[name] if negative_slope is None else _WITH_NEGATIVE_SLOPE[name](negative_slope)


def _never(signal: Tensor) -> Tensor:
    raise AssertionError("A majorant bounds changes, and has no outputs of its own.")


MAJORANTS = {
    "by entries": Activation(apply=_never, monotone=False),
    "by norms": Activation(apply=_never, entrywise=False, monotone=False),
}
"""For a network that only stands for another one's slopes. They assume nothing but a slope of 1."""
