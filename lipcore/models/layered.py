"""The layered network behind `gcn`, `sage` and `poly`, which differ only in their hops and self-loops.

    H ← R(Σ_k M^k H W_kᵀ + b)        with no R after the last layer

H is [N, width] and W_k is [out, in]. See Juvină et al., "Training Graph Neural Networks Subject to a Tight
Lipschitz Constraint".
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from lipcore.graph.product import Propagate
from lipcore.models.activations import ACTIVATIONS, Activation
from lipcore.rounding import Floats


def spread(signal: Tensor, hops: Iterable[int], propagate: Propagate) -> dict[int, Tensor]:
    """M^k H for each k in `hops`."""
    wanted = set(hops)
    result = {0: signal} if 0 in wanted else {}
    for hop in range(1, max(wanted) + 1):
        signal = propagate(signal)
        if hop in wanted:
            result[hop] = signal
    return result


@dataclass(frozen=True, eq=False)
class Layer:
    weights: Mapping[int, Tensor]
    """By hop. An absent hop is zero."""
    bias: Tensor

    @property
    def inputs(self) -> int:
        return next(iter(self.weights.values())).shape[1]

    @property
    def outputs(self) -> int:
        return len(self.bias)

    @cached_property
    def arrays(self) -> dict[int, Floats]:
        """The weights in float64, which holds them exactly."""
        return {hop: weight.detach().cpu().double().numpy() for hop, weight in self.weights.items()}

    def __call__(self, signal: Tensor, propagate: Propagate) -> Tensor:
        """The sparse products are taken on whichever side of the layer is narrower."""
        if self.inputs < self.outputs:
            return self.combine(spread(signal, self.weights, propagate))
        deepest = max(self.weights)
        total = signal @ self.weights[deepest].T
        for hop in reversed(range(deepest)):
            total = propagate(total)
            if hop in self.weights:
                total = torch.addmm(total, signal, self.weights[hop].T)
        return total + self.bias

    def map(self, change: Callable[[Tensor], Tensor]) -> "Layer":
        return Layer({hop: change(weight) for hop, weight in self.weights.items()}, change(self.bias))

    def combine(self, powers: Mapping[int, Tensor]) -> Tensor:
        """The layer's output, from M^k H for each of its hops."""
        total = self.bias
        for hop, weight in self.weights.items():
            total = torch.addmm(total, powers[hop], weight.T)
        return total


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]
    activation_name: str

    @property
    def activation(self) -> Activation:
        return ACTIVATIONS[self.activation_name]

    @property
    def inputs(self) -> int:
        return self.layers[0].inputs

    @property
    def outputs(self) -> int:
        return self.layers[-1].outputs

    @property
    def total_hops(self) -> tuple[int, ...]:
        """Every number of hops that a path from input to output can take."""
        totals = {0}
        for layer in self.layers:
            totals = {total + hop for total in totals for hop in layer.weights}
        return tuple(sorted(totals))

    def __call__(self, signal: Tensor, propagate: Propagate) -> Tensor:
        return self.after_first(self.layers[0](signal, propagate), propagate)

    def after_first(self, signal: Tensor, propagate: Propagate) -> Tensor:
        """The network's output, from its first layer's."""
        for layer in self.layers[1:]:
            signal = layer(self.activation.apply(signal), propagate)
        return signal

    def map(self, change: Callable[[Tensor], Tensor]) -> "Network":
        """The same network with `change` applied to every weight and bias."""
        return Network(tuple(layer.map(change) for layer in self.layers), self.activation_name)

    def to(self, device: torch.device, dtype: torch.dtype) -> "Network":
        return self.map(lambda tensor: tensor.to(device, dtype))
