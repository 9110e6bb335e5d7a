"""A CROWN-style linear relaxation. It is usually tighter than IBP, because paths of opposite sign can cancel.

On its pre-activation interval, each activation R lies between two parallel lines:

    R(z) = slope · z + shift + e        with |e| ≤ half_width

Parallel lines are the relaxation of Fast-Lin (Weng et al., "Towards Fast Computation of Certified Robustness for ReLU
Networks") and of DeepZ (Singh et al., "Fast and Effective Robustness Certification"). They make each output affine in
the inputs and in the e of every unit. One backward pass for each output finds the coefficients a, and the output then
lies within Σ_i |a_i| r_i of its value at the centre, where r_i is the radius of an input or the half-width of a unit.
The pre-activation intervals come from IBP.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lipcore.certification.lipschitz.bounds import weight_norms
from lipcore.certification.robustness.interval_propagation import Interval, max_roundings, propagate_intervals
from lipcore.certification.rounding.float_error import ACTIVATION_ROUNDINGS
from lipcore.graph.arrays import Ints
from lipcore.models.examples import batches
from lipcore.networks.activations import Activation
from lipcore.networks.base import CPU
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.numerics.rounding import UNDERFLOW_FLOOR, gamma, power_up
from lipcore.operators.base import Operator
from lipcore.operators.sparse import SparseOperator

_TOTAL_UNDERFLOW = 1e-280
"""Each operation can lose 1e-308 to underflow. This is far more than their sum over a backward pass."""


@dataclass(frozen=True, eq=False)
class _Relaxation:
    """The parallel lines around the activations of one layer. Each tensor is [N, width]."""

    slope: Tensor
    shift: Tensor
    half_width: Tensor
    slack: float
    """The relative rounding error of the backward pass."""

    def __call__(self, interval: Interval) -> Interval:
        """Apply the middle line. The radius covers only rounding, as the backward pass accounts for the half-widths."""
        rounding = gamma(4) * ((self.slope * interval.centre).abs() + self.shift.abs())
        radius = self.slope.abs() * interval.radius + self.slack * self.half_width + rounding
        return Interval(self.slope * interval.centre + self.shift, radius)


def _steepest(activation: Activation) -> float:
    """A limit on the slope of the lines. Any slope is sound, but rounding can make a short chord far too steep."""
    return max(activation.slope, 1.1)


def _relax(activation: Activation, interval: Interval, slack: float) -> _Relaxation:
    """The lines are parallel to the chord of R over the interval [low, high].

    For a piecewise linear R, the residual R(z) − slope · z is extreme at an end or at the kink at 0. A smooth R strays
    from its values at those points by at most max |R''| (high − low)² / 8, the error of linear interpolation.
    """
    low = interval.low
    high = interval.high
    points = torch.stack([low, high, torch.zeros_like(low).clamp(low, high)])
    values = activation.apply(points)
    steepest = _steepest(activation)
    slope = ((values[1] - values[0]) / (high - low)).nan_to_num(0, 0, 0).clamp(-steepest, steepest)
    residuals = values - slope * points
    top = residuals.amax(dim=0)
    bottom = residuals.amin(dim=0)
    half_width = (top - bottom) / 2 + activation.curvature * (high - low) ** 2 / 8
    rounding = gamma(2 * ACTIVATION_ROUNDINGS) * (values.abs() + steepest * points.abs()).amax(dim=0)
    return _Relaxation(slope, (top + bottom) / 2, half_width * (1 + gamma(8)) + rounding + UNDERFLOW_FLOOR, slack)


def pass_work(network: LayeredNetwork, operator: Operator) -> float:
    """The multiplications in one pass through the network. A dense one counts as a quarter of a sparse one."""
    return sum(
        max(layer.weights) * (operator.entries + 4 * operator.nodes) * min(layer.inputs, layer.outputs)
        + operator.nodes * len(layer.weights) * layer.inputs * layer.outputs / 4
        for layer in network.layers
    )


def relaxation_work(network: LayeredNetwork, operator: Operator) -> float:
    """The multiplications to bound all outputs of one node, or infinity if the relaxation does not apply."""
    applies = isinstance(operator, SparseOperator) and network.activation.entrywise and network.runs
    return network.outputs * pass_work(network, operator) if applies else np.inf


@torch.no_grad()
def linear_relaxation_bounds(
    network: LayeredNetwork, operator: Operator, interval: Interval, pre_activations: list[Interval], rows: Ints
) -> Interval:
    """Bounds [n, outputs] on the outputs at `rows`, for inputs in `interval` [N, columns], in network units.

    `pre_activations` must come from `propagate_intervals` on the same interval.
    """
    widest = network.widest
    roundings = max_roundings(network, operator) + widest * (max(len(layer.weights) for layer in network.layers) + 1)
    slack = 2 * gamma(len(network.layers) * (roundings + operator.nodes * widest))
    relaxations = [
        _relax(activation, bounds, slack)
        for activation, bounds in zip(network.activations, pre_activations, strict=True)
    ]
    # `middle` encloses the linearised outputs at the centre. Its radius covers only rounding, which includes that
    # of forming the input interval and of scaling it.
    centre = Interval(interval.centre, slack * interval.radius)
    middle, _ = propagate_intervals(network, operator, centre, steps=relaxations)
    # Each backward pass holds [N, width] coefficients for each output of each row, so a few are taken at a time.
    output_index = (rows[:, None] * network.outputs + np.arange(network.outputs)).ravel()
    radii = [
        _backward_radius(network.exact, operator, interval.radius, relaxations, torch.from_numpy(batch))
        for batch in batches(output_index, operator.nodes * widest)
    ]
    half_widths = [relaxation.half_width for relaxation in relaxations]
    underflow = _underflow_bound(network, operator, [interval.radius, *half_widths])
    radius = middle.radius[rows] + torch.cat(radii).view(len(rows), -1) * (1 + slack) + underflow
    result = Interval(middle.centre[rows], radius)
    return Interval(result.centre, result.padded(4))


def _underflow_bound(network: LayeredNetwork, operator: Operator, widths: list[Tensor]) -> float:
    """The most that underflowed coefficients could add to a radius, if every later factor amplified them."""
    growth = power_up(max(operator.norm, 1.0), network.total_hops[-1])
    for layer in network.layers:
        growth *= max(_steepest(network.activation), 2) * max(sum(weight_norms(layer).values()), 1.0)
    return growth * _TOTAL_UNDERFLOW * (1 + sum(float(width.sum()) for width in widths))


def _backward_radius(
    network: LayeredNetwork, operator: Operator, radius: Tensor, relaxations: list[_Relaxation], output_index: Tensor
) -> Tensor:
    """The backward pass. Returns Σ_i |a_i| r_i [K] for the K outputs in `output_index`.

    An output's index is row · outputs + output. The coefficients a are [N, K, width].
    """
    assert isinstance(operator, SparseOperator)
    propagate_back = operator.product(CPU, torch.float64).transpose
    nodes = operator.nodes
    outputs = network.outputs
    coefficients = radius.new_zeros(nodes, len(output_index), outputs)
    coefficients[output_index // outputs, torch.arange(len(output_index)), output_index % outputs] = 1
    if network.output_gain is not None:
        coefficients *= network.output_gain[:, None]
    total = radius.new_zeros(len(output_index))
    for layer, relaxation in zip(reversed(network.layers), [*reversed(relaxations), None], strict=True):
        transposed = Layer({hop: weight.T for hop, weight in layer.weights.items()}, radius.new_zeros(layer.inputs))
        coefficients = transposed(coefficients.flatten(0, 1), propagate_back).view(nodes, len(output_index), -1)
        if relaxation is not None:
            total += _weighted_abs_sum(coefficients, relaxation.half_width)
            coefficients *= relaxation.slope[:, None]
    if network.input_gain is not None:
        coefficients *= network.input_gain[:, None]
    if network.linear_path is not None:
        coefficients += network.linear_path[:, output_index].view(nodes, -1, len(output_index)).transpose(1, 2)
    return total + _weighted_abs_sum(coefficients, radius)


def _weighted_abs_sum(coefficients: Tensor, widths: Tensor) -> Tensor:
    return torch.bmm(coefficients.abs(), widths[:, :, None]).sum(dim=0)[:, 0]
