"""The solve that an equilibrium's certificates are about, with a bound on its distance from the true fixed point.

Let δ bound the rounding of one step, and S the norm of any states. A solve that stops at a residual of τ is within
(τ + δ) / (1 − q) of the fixed point, and one that runs out of its n steps is within qⁿ S + δ / (1 − q). The sum of both
covers whatever happens at any other input. Each layer passes its error on through the gains of those above.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from lipcore.cache import memoize
from lipcore.certification.equilibrium.contraction import Contraction
from lipcore.certification.lipschitz.bounds import network_bounds
from lipcore.certification.rounding.float_error import ACTIVATION_OPERATIONS, INPUT_OPERATIONS, FloatError, float_error
from lipcore.certification.rounding.forward import Outputs
from lipcore.graph.arrays import Array
from lipcore.graph.graph import Edges
from lipcore.models.model import Units
from lipcore.networks.device_graph import DeviceGraph
from lipcore.networks.equilibrium import EquilibriumNetwork, StateLayer
from lipcore.networks.fixed_point import DAMPING, iterate
from lipcore.networks.layered import in_float64
from lipcore.numerics.rounding import gamma, power_up, round_down, round_up, safe_norm
from lipcore.operators.base import Operator

_STEPS = 2000
_TOLERANCE = 1e-12
"""For a contraction. The tolerance is a share of S."""

_UNPROVEN_STEPS = 300
_UNPROVEN_TOLERANCE = 1e-6
"""For any other F. The tolerance is a share of the states' norm."""


@dataclass(frozen=True, kw_only=True)
class Solve:
    q: float | None
    """The contraction factor on this graph: the largest of any layer. None if it overflows."""
    converged: bool
    steps: int
    residual: float | None
    """‖F(x) − x‖ over all nodes, in the layer where it is largest."""
    error: float | None
    """In `output_scale` units, the outputs are within this ℓ2 distance of the true fixed point's, before rounding."""

    @property
    def warnings(self) -> list[str]:
        if self.converged:
            return []
        meaning = "Radii and intervals allow for that" if self.error else "The answer is not that of a fixed point"
        return [f"The solve did not converge: its residual is {self.residual} after {self.steps} steps. {meaning}."]


def row_sum(operator: Operator) -> float:
    return float(operator.propagate_magnitudes(np.ones((operator.nodes, 1))).max())


def contraction_on(network: EquilibriumNetwork, operator: Operator) -> Contraction:
    return memoize(
        network,
        "contraction",
        lambda: Contraction(network.exact, operator_norm=operator.norm, row_sum=row_sum(operator)),
        partner=operator,
    )


def expected_steps(network: EquilibriumNetwork, operator: Operator) -> int:
    """About the most that `solve_fixed_point` takes in one layer."""
    contraction = contraction_on(network, operator)
    if not math.isfinite(contraction.best):
        return _UNPROVEN_STEPS
    return min(math.ceil(math.log(_TOLERANCE) / math.log(max(contraction.q, _TOLERANCE))), _STEPS)


@torch.no_grad()
def solve_fixed_point(
    network: EquilibriumNetwork, operator: Operator, edges: Edges, x: Array, *, units: Units, device: torch.device
) -> tuple[Outputs, Solve]:
    """From raw inputs, in float64. The error is infinite where there is no contraction."""
    contraction = contraction_on(network, operator)
    inputs = units.apply(x)
    proven = math.isfinite(contraction.best)
    exact = network.to(device, torch.float64)
    device_graph = DeviceGraph(operator, edges, device, torch.float64)
    signal = torch.from_numpy(inputs).to(device)
    solutions = []
    for layer in exact.states:
        transition = layer.transition(signal, device_graph.message_passing)
        start = layer.zeros(signal)
        if proven:
            accepted = _TOLERANCE * _node_size(layer, contraction) * math.sqrt(operator.nodes)
            solutions.append(iterate(transition, start, steps=_STEPS, share=1, absolute=accepted))
        else:
            solutions.append(
                iterate(transition, start, steps=_UNPROVEN_STEPS, share=DAMPING, relative=_UNPROVEN_TOLERANCE)
            )
        signal = solutions[-1].states
    values = exact.pooled(exact.read(signal), device_graph.pool).cpu().numpy()
    distance = math.inf
    error = FloatError(np.full(len(values), np.inf), np.full(len(values), np.inf))
    if proven:
        offsets = safe_norm(np.broadcast_to(units.offset / units.scale.astype(np.float64), inputs.shape))
        distance, growth = _distance(contraction, operator, edges, float(np.linalg.norm(inputs)), offsets)
        sizes = np.full(operator.nodes, _node_size(network.states[-1], contraction))
        reading = float_error(network.readout, operator, sizes, np.zeros(1))
        # The terms that the majorant leaves out count as error, so every radius and interval allows for them.
        tail = contraction.expansion.tail
        by_column = contraction.expansion.tail_by_column
        rates = (round_up(growth + operator.stretch * one, 2) for one in (np.full(len(values), tail), by_column))
        error = FloatError(round_up(reading.at_input + distance, 1), *rates)
    residual = float(np.max([one.residual for one in solutions]))
    return Outputs(values, error, lambda: inputs), Solve(
        q=contraction.q if math.isfinite(contraction.q) else None,
        converged=all(one.converged for one in solutions),
        steps=sum(one.steps for one in solutions),
        residual=residual if math.isfinite(residual) else None,
        error=distance if math.isfinite(distance) else None,
    )


def _size(tensor: torch.Tensor) -> float:
    """The Frobenius norm, which is at least the spectral norm of the absolute values."""
    return round_up(safe_norm(in_float64(tensor)), 4 * tensor.numel())


def _node_size(layer: StateLayer, contraction: Contraction) -> float:
    """No message is above 1, so no node's state is longer than this, rounding included."""
    return 1.001 * contraction.row_sum * math.sqrt(len(layer.bias)) * _size(layer.out) + 1e-140


def _distance(
    contraction: Contraction, operator: Operator, edges: Edges, size: float, offsets: float
) -> tuple[float, float]:
    """Of the pooled outputs from the true ones: at the input given, and per unit of distance from it."""
    network = contraction.network
    mu = contraction.operator_norm
    d = contraction.row_sum
    root = math.sqrt(operator.nodes)
    labels = 0.0 if edges.attr is None else float(np.linalg.norm(edges.attr.astype(np.float64), axis=1).max(initial=0))
    # Each pair is a constant, and a rate per unit of distance.
    below = np.array([2 * size + 1e-9 * offsets, 2.0])
    misread = gamma(INPUT_OPERATIONS) * np.array([size + 2 * offsets, 1])
    error = np.zeros(2)
    for position, (layer, q) in enumerate(zip(network.states, contraction.factors, strict=True)):
        states = _node_size(layer, contraction) * root
        reads = d * _size(layer.own) + mu * _size(layer.neighbour)
        constant = (
            _size(layer.bias) + math.sqrt(len(layer.bias)) + (0 if layer.edge is None else labels * _size(layer.edge))
        )
        operations = (
            sum(sum(tensor.shape) for tensor in layer.named.values()) + operator.operations + ACTIVATION_OPERATIONS
        )
        step = gamma(operations) * (reads * below + [mu * states * _size(layer.state) + d * root * constant, 0])
        # A misread input counts as rounding, since the layer's gain leaves trusted columns out.
        step = _size(layer.out) * (step + (0 if position else reads * misread)) + [1e-130 * root * (1 + d), 0]
        own = (step + np.array([_TOLERANCE * states, 0])) / round_down(1 - q, 1) + [power_up(q, _STEPS) * states, 0]
        error = own + contraction.layer_gain(position) * error
        below = np.array([states, 0])
    # The 1% is for the roundings of these sums, and of the residual's own norm.
    moved = 1.01 * operator.stretch * network_bounds(network.readout, operator_norm=1.0).best * error
    return round_up(float(moved[0]), 1), round_up(float(moved[1]), 1)
