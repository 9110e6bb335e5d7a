"""Interval bound propagation (IBP), with each interval held as a centre c and a radius r.

See Gowal et al., "On the Effectiveness of Interval Bound Propagation for Training Verifiably Robust Models". A graph
layer is affine, so it maps every point of an interval into

    c ← Σ_k M^k c W_kᵀ + b        r ← Σ_k |M|^k r |W_k|ᵀ

and a monotone activation maps the ends of an interval to the ends of its image. The result contains the network's
outputs in exact arithmetic.

The rounding error of the centre is at most γ times the radius's map applied to |c|, so γ |c| is added to the radius
before each layer. Underflow between two hops is not covered here. `float_error` allows more than that at every hop, and
`OutputBounds` adds its allowance to every interval.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from lipcore.cache import memoize
from lipcore.certification.rounding.float_error import ACTIVATION_ROUNDINGS, layer_roundings
from lipcore.networks.activations import Activation
from lipcore.networks.base import CPU
from lipcore.networks.layered import Layer, LayeredNetwork, as_batch, by_node, from_batch
from lipcore.numerics.rounding import UNDERFLOW_FLOOR, Floats, gamma
from lipcore.operators.base import Operator


@dataclass(frozen=True, eq=False)
class Interval:
    """All tensors within `radius` of `centre`, entry by entry. Both have the shape of a signal, [N, width]."""

    centre: Tensor
    radius: Tensor

    @classmethod
    def from_bounds(cls, low: Tensor, high: Tensor) -> Self:
        """This conversion rounds a few times. `padded` covers that before the next layer."""
        radius = (high - low).mul_(0.5)
        return cls(low + radius, radius)

    @classmethod
    def around(cls, point: Floats, down: Floats, up: Floats) -> Self:
        """The interval from `point` − `down` to `point` + `up`."""
        radius = (up + down) / 2
        return cls(torch.from_numpy(point + (up - down) / 2), torch.from_numpy(radius * (1 + gamma(8))))

    @property
    def low(self) -> Tensor:
        return self.centre - self.radius

    @property
    def high(self) -> Tensor:
        return self.centre + self.radius

    def scaled(self, gain: Tensor | None) -> "Interval":
        if gain is None:
            return self
        return Interval(by_node(torch.mul, self.centre, gain), by_node(torch.mul, self.radius, gain.abs()))

    def padded(self, roundings: int) -> Tensor:
        """The radius, widened to cover this many roundings of the centre and as many of the radius itself."""
        relative_error = 2 * gamma(roundings)
        return (
            self.centre.abs().mul_(relative_error).add_(self.radius, alpha=1 + 2 * relative_error).add_(UNDERFLOW_FLOOR)
        )


ActivationStep = Callable[[Interval], Interval]


def activate(activation: Activation, interval: Interval) -> Interval:
    """The image of an interval. Every activation but SiLU preserves the entrywise order of vectors, MaxMin included.

    SiLU has one minimum, which becomes the lower bound of any interval that may contain it.
    """
    low = interval.low
    high = interval.high
    if activation.apply is torch.relu:
        radius = high.relu_().sub_(low.relu_()).mul_(0.5)
        return Interval(low.add_(radius), radius)
    ends = activation.apply(low), activation.apply(high)
    if activation.dip is None:
        return Interval.from_bounds(*ends)
    start, end, depth = activation.dip
    return Interval.from_bounds(
        torch.minimum(*ends).masked_fill_((low < end) & (high > start), depth), torch.maximum(*ends)
    )


def _radius_network(exact: LayeredNetwork, roundings: int) -> LayeredNetwork:
    """The network that propagates radii: its weights are |W|, and its biases bound the rounding error of the biases.

    The absolute weights are cached on each layer, because a classifier's margin networks share all but the last layer.
    """

    def radius_layer(layer: Layer) -> Layer:
        weights = memoize(layer, "absolute", lambda: {hop: weight.abs() for hop, weight in layer.weights.items()})
        bias = memoize(
            layer, ("bias error", roundings), lambda: layer.bias.abs() * (2 * gamma(roundings)) + UNDERFLOW_FLOOR
        )
        return Layer(weights, bias)

    def make() -> LayeredNetwork:
        path = None if exact.linear_path is None else memoize(exact, "absolute path", exact.linear_path.abs)
        return replace(exact, layers=tuple(map(radius_layer, exact.layers)), linear_path=path)

    return memoize(exact, ("sizes", roundings), make)


def max_roundings(network: LayeredNetwork, operator: Operator) -> int:
    """The most roundings in any one layer and the linear path, with the gains and the conversions of the interval."""
    path_roundings = 0 if network.linear_path is None else len(network.linear_path)
    return max(layer_roundings(layer, operator) for layer in network.layers) + path_roundings + 16


def _pool(signal: Interval, operator: Operator, roundings: int) -> Interval:
    """`roundings` are those that the signal's radius does not cover yet."""
    pool = operator.pool(CPU, torch.float64)
    return Interval(pool(signal.centre), pool(signal.padded(operator.pool_roundings + roundings)))


@torch.no_grad()
def propagate_intervals(
    network: LayeredNetwork, operator: Operator, inputs: Interval, *, steps: Sequence[ActivationStep] | None = None
) -> tuple[Interval, list[Interval]]:
    """Propagate an interval of inputs [N, columns] through the network, in network units.

    Returns the output bounds [rows, outputs], and the pre-activation bounds [N, width] of each hidden layer. `steps`
    replace the activations, one for each hidden layer. A batch is [N·B, columns], as `as_batch` lays it out.
    """
    exact = network.exact
    roundings = max_roundings(network, operator)
    radius_network = _radius_network(exact, roundings)
    signal = inputs.scaled(exact.input_gain)
    product = operator.product(CPU, torch.float64)
    magnitude_product = operator.magnitude_product()
    activations = network.activations
    pre_activations: list[Interval] = []
    for position, (layer, radius_layer) in enumerate(zip(exact.layers, radius_network.layers, strict=True)):
        if position:
            pre_activations.append(signal)
            signal = steps[position - 1](signal) if steps else activate(activations[position - 1], signal)
        if position == network.node_layers:
            signal = _pool(signal, operator, ACTIVATION_ROUNDINGS + 4)
        signal = Interval(layer(signal.centre, product), radius_layer(signal.padded(roundings), magnitude_product))
    signal = signal.scaled(exact.output_gain)
    if exact.linear_path is not None and radius_network.linear_path is not None:
        centre, radius = (
            as_batch((from_batch(side, operator.nodes).flatten(1) @ path).view(-1, operator.nodes, network.outputs))
            for side, path in (
                (inputs.centre, exact.linear_path),
                (inputs.padded(roundings), radius_network.linear_path),
            )
        )
        signal = Interval(signal.centre + centre, signal.radius + radius)
    if operator.pooled and not network.head_layers:
        signal = _pool(signal, operator, 4)
    if (constant := exact.pooled_bias) is not None:
        signal = Interval(signal.centre + constant, signal.radius + gamma(4) * constant.abs())
    return Interval(signal.centre, signal.padded(4)), pre_activations
