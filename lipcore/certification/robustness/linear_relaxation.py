"""A tighter box for the outputs, in which paths of opposite sign cancel.

On the box before it, each activation lies in a strip: R(z) = slope · z + shift + e, with |e| ≤ width. That makes the
network linear in its input and in the e of every unit. One backward pass per output finds those coefficients, and
the half-width is their absolute values times the half-widths. See Singh et al., "Fast and Effective Robustness
Certification", for the strips.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lipcore.certification.lipschitz.bounds import weight_norms
from lipcore.certification.robustness.interval_propagation import Box, most_operations, propagate_intervals
from lipcore.certification.rounding.float_error import ACTIVATION_OPERATIONS
from lipcore.graph.arrays import Ints
from lipcore.models.examples import batches
from lipcore.networks.activations import Activation
from lipcore.networks.base import CPU
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.numerics.rounding import UNDERFLOW_FLOOR, gamma, power_up
from lipcore.operators.base import Operator
from lipcore.operators.sparse import SparseOperator

_ALL_UNDERFLOW = 1e-280
"""Far above the sum, over all operations of a backward pass, of the 1e-308 that each can lose."""


@dataclass(frozen=True, eq=False)
class _Strip:
    slope: Tensor
    shift: Tensor
    width: Tensor
    slack: float
    """The share of each half-width that the backward pass may lose to rounding."""

    def __call__(self, box: Box) -> Box:
        """The middle of the strip, with room for rounding alone."""
        rounding = gamma(4) * ((self.slope * box.centre).abs() + self.shift.abs())
        radius = self.slope.abs() * box.radius + self.slack * self.width + rounding
        return Box(self.slope * box.centre + self.shift, radius)


def _strip(activation: Activation, box: Box, slack: float) -> _Strip:
    """Around the chord. R(z) − slope · z is extreme at an end or at the kink, or strays by its curvature."""
    low = box.low
    high = box.high
    points = torch.stack([low, high, torch.zeros_like(low).clamp(low, high)])
    values = activation.apply(points)
    slope = ((values[1] - values[0]) / (high - low)).nan_to_num(0, 0, 0).clamp(-1.1, 1.1)
    rest = values - slope * points
    top = rest.amax(dim=0)
    bottom = rest.amin(dim=0)
    width = (top - bottom) / 2 + activation.curvature * (high - low) ** 2 / 8
    rounding = gamma(2 * ACTIVATION_OPERATIONS) * (values.abs() + 1.1 * points.abs()).amax(dim=0)
    return _Strip(slope, (top + bottom) / 2, width * (1 + gamma(8)) + rounding + UNDERFLOW_FLOOR, slack)


def pass_work(network: LayeredNetwork, operator: Operator) -> float:
    """The multiplications of one pass, with dense ones at a quarter of the price."""
    return sum(
        max(layer.weights) * (operator.entries + 4 * operator.nodes) * min(layer.inputs, layer.outputs)
        + operator.nodes * len(layer.weights) * layer.inputs * layer.outputs / 4
        for layer in network.layers
    )


def relaxation_work(network: LayeredNetwork, operator: Operator) -> float:
    """For one node. It is infinite where the method does not apply."""
    applies = isinstance(operator, SparseOperator) and network.activation.entrywise and network.runs
    return network.outputs * pass_work(network, operator) if applies else np.inf


@torch.no_grad()
def relaxed_box(network: LayeredNetwork, operator: Operator, box: Box, passed: list[Box], rows: Ints) -> Box:
    """For the outputs at `rows`. `passed` is what `propagate_intervals` gave for the same input."""
    widest = network.widest
    operations = most_operations(network, operator) + widest * (max(len(one.weights) for one in network.layers) + 1)
    slack = 2 * gamma(len(network.layers) * (operations + operator.nodes * widest))
    strips = [_strip(network.activation, one, slack) for one in passed]
    middle = propagate_intervals(network, operator, Box(box.centre, slack * box.radius), steps=strips)[0]
    # Forming the input's box and scaling it lose a few roundings of its magnitude, which `middle` has room for.
    # Each backward pass holds [N, width] coefficients for each output of each row, so a few are taken at a time.
    asked = (rows[:, None] * network.outputs + np.arange(network.outputs)).ravel()
    reach = [
        _reach(network.exact, operator, box.radius, strips, torch.from_numpy(some))
        for some in batches(asked, operator.nodes * widest)
    ]
    lost = _underflow(network, operator, [box.radius, *(strip.width for strip in strips)])
    result = Box(middle.centre[rows], middle.radius[rows] + torch.cat(reach).view(len(rows), -1) * (1 + slack) + lost)
    return Box(result.centre, result.padded(4))


def _underflow(network: LayeredNetwork, operator: Operator, widths: list[Tensor]) -> float:
    """The most that coefficients which underflowed could have added, had every later factor blown them up."""
    growth = power_up(max(operator.norm, 1.0), network.total_hops[-1])
    for layer in network.layers:
        growth *= 2 * max(sum(weight_norms(layer).values()), 1.0)
    return growth * _ALL_UNDERFLOW * (1 + sum(float(width.sum()) for width in widths))


def _reach(network: LayeredNetwork, operator: Operator, radius: Tensor, strips: list[_Strip], asked: Tensor) -> Tensor:
    """The half-width of each output asked for, numbered row · outputs + output. Coefficients are [N, asked, width]."""
    assert isinstance(operator, SparseOperator)
    back = operator.product(CPU, torch.float64).transpose
    nodes = operator.nodes
    outputs = network.outputs
    coefficients = radius.new_zeros(nodes, len(asked), outputs)
    coefficients[asked // outputs, torch.arange(len(asked)), asked % outputs] = 1
    if network.output_gain is not None:
        coefficients *= network.output_gain[:, None]
    total = radius.new_zeros(len(asked))
    for layer, strip in zip(reversed(network.layers), [*reversed(strips), None], strict=True):
        turned = Layer({hop: weight.T for hop, weight in layer.weights.items()}, radius.new_zeros(layer.inputs))
        coefficients = turned(coefficients.flatten(0, 1), back).view(nodes, len(asked), -1)
        if strip is not None:
            total += _weighed(coefficients, strip.width)
            coefficients *= strip.slope[:, None]
    if network.input_gain is not None:
        coefficients *= network.input_gain[:, None]
    if network.linear_path is not None:
        coefficients += network.linear_path[:, asked].view(nodes, -1, len(asked)).transpose(1, 2)
    return total + _weighed(coefficients, radius)


def _weighed(coefficients: Tensor, widths: Tensor) -> Tensor:
    return torch.bmm(coefficients.abs(), widths[:, :, None]).sum(dim=0)[:, 0]
