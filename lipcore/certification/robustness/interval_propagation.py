"""Boxes through a network, as a centre and a half-width. They hold its outputs in exact arithmetic.

A layer maps the centre as usual, and the half-width through |M| and |W|. The centre's rounding error is at most
γ times the same map of its magnitude, so that is added to the half-width on the way in. What underflows between
two hops is not: `float_error` charges more than that at every hop, and each interval adds it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from lipcore.cache import memoize
from lipcore.certification.rounding.float_error import layer_operations
from lipcore.networks.activations import Activation
from lipcore.networks.base import CPU
from lipcore.networks.layered import Layer, LayeredNetwork, as_batch, by_node, from_batch
from lipcore.numerics.rounding import UNDERFLOW_FLOOR, Floats, gamma
from lipcore.operators.base import Operator


@dataclass(frozen=True, eq=False)
class Box:
    centre: Tensor
    radius: Tensor

    @classmethod
    def between(cls, low: Tensor, high: Tensor) -> Self:
        """Its own rounding is a few u times its magnitude, which the next layer charges."""
        radius = (high - low).mul_(0.5)
        return cls(low + radius, radius)

    @classmethod
    def around(cls, point: Floats, down: Floats, up: Floats) -> Self:
        radius = (up + down) / 2
        return cls(torch.from_numpy(point + (up - down) / 2), torch.from_numpy(radius * (1 + gamma(8))))

    @property
    def low(self) -> Tensor:
        return self.centre - self.radius

    @property
    def high(self) -> Tensor:
        return self.centre + self.radius

    def scaled(self, gain: Tensor | None) -> "Box":
        if gain is None:
            return self
        return Box(by_node(torch.mul, self.centre, gain), by_node(torch.mul, self.radius, gain.abs()))

    def padded(self, operations: int) -> Tensor:
        """The half-width, with room for this many roundings of the centre, and as many of itself."""
        share = 2 * gamma(operations)
        return self.centre.abs().mul_(share).add_(self.radius, alpha=1 + 2 * share).add_(UNDERFLOW_FLOOR)


Step = Callable[[Box], Box]


def activate(activation: Activation, box: Box) -> Box:
    """Every activation but SiLU is monotone in the order of vectors, MaxMin included."""
    low = box.low
    high = box.high
    if activation.apply is torch.relu:
        radius = high.relu_().sub_(low.relu_()).mul_(0.5)
        return Box(low.add_(radius), radius)
    ends = activation.apply(low), activation.apply(high)
    if activation.dip is None:
        return Box.between(*ends)
    start, end, depth = activation.dip
    return Box.between(torch.minimum(*ends).masked_fill_((low < end) & (high > start), depth), torch.maximum(*ends))


def _size_network(exact: LayeredNetwork, operations: int) -> LayeredNetwork:
    """|W| for each weight, and for each bias the most that rounding takes from it.

    The absolute weights are kept on each layer, since the networks of a classifier's leads share all but their last.
    """

    def size_layer(layer: Layer) -> Layer:
        weights = memoize(layer, "absolute", lambda: {hop: weight.abs() for hop, weight in layer.weights.items()})
        bias = memoize(
            layer, ("bias error", operations), lambda: layer.bias.abs() * (2 * gamma(operations)) + UNDERFLOW_FLOOR
        )
        return Layer(weights, bias)

    def make() -> LayeredNetwork:
        path = None if exact.linear_path is None else memoize(exact, "absolute path", exact.linear_path.abs)
        return replace(exact, layers=tuple(map(size_layer, exact.layers)), linear_path=path)

    return memoize(exact, ("sizes", operations), make)


def most_operations(network: LayeredNetwork, operator: Operator) -> int:
    """Of any one layer or the linear path, with the gains and the forming of a box on both sides."""
    straight = 0 if network.linear_path is None else len(network.linear_path)
    return max(layer_operations(layer, operator) for layer in network.layers) + straight + 16


@torch.no_grad()
def propagate_intervals(
    network: LayeredNetwork, operator: Operator, box: Box, *, steps: Sequence[Step] | None = None
) -> tuple[Box, list[Box]]:
    """The box of the outputs, and the one before each activation. `steps` stand in for the activations.

    The box may be a batch, laid out as a network takes one.
    """
    exact = network.exact
    operations = most_operations(network, operator)
    sizes = _size_network(exact, operations)
    signal = box.scaled(exact.input_gain)
    product = operator.product(CPU, torch.float64)
    size_product = operator.size_product()
    passed: list[Box] = []
    for position, (layer, size) in enumerate(zip(exact.layers, sizes.layers, strict=True)):
        if position:
            passed.append(signal)
            signal = steps[position - 1](signal) if steps else activate(network.activation, signal)
        signal = Box(layer(signal.centre, product), size(signal.padded(operations), size_product))
    signal = signal.scaled(exact.output_gain)
    if exact.linear_path is not None and sizes.linear_path is not None:
        centre, radius = (
            as_batch((from_batch(side, operator.nodes).flatten(1) @ path).view(-1, operator.nodes, network.outputs))
            for side, path in ((box.centre, exact.linear_path), (box.padded(operations), sizes.linear_path))
        )
        signal = Box(signal.centre + centre, signal.radius + radius)
    if operator.pooled:
        pool = operator.pool(CPU, torch.float64)
        signal = Box(pool(signal.centre), pool(signal.padded(operator.pool_operations + 4)))
    if (constant := exact.pooled_bias) is not None:
        signal = Box(signal.centre + constant, signal.radius + gamma(4) * constant.abs())
    return Box(signal.centre, signal.padded(4)), passed
