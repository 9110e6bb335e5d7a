"""Fixed-point iteration in float64, with a proven bound on the distance to the exact fixed point.

Let q < 1 be the contraction factor, δ a bound on the rounding error of one step, and S a bound on the norm of any
states. Banach's theorem gives two bounds on the distance:

    a posteriori, after stopping at a residual τ      (τ + δ) / (1 − q)
    a priori, after all n steps from zero             qⁿ S + δ / (1 − q)

The bound used has the terms of both, so it also covers the solve at a perturbed input, however that one stops. The
error of each layer is passed on through the Lipschitz bounds of the later layers and the readout.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from lipcore.cache import memoize
from lipcore.certification.equilibrium.contraction import Contraction
from lipcore.certification.lipschitz.bounds import network_bounds
from lipcore.certification.rounding.float_error import ACTIVATION_ROUNDINGS, INPUT_ROUNDINGS, FloatError, float_error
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

_MAX_STEPS = 2000
_TOLERANCE = 1e-12
"""The residual at which the iteration of a proven contraction stops, relative to S."""

_UNPROVEN_MAX_STEPS = 300
_UNPROVEN_TOLERANCE = 1e-6
"""The residual at which any other iteration stops, relative to the norm of the states."""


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
    """An upper bound on d, the largest row sum of |M|."""
    return float(operator.propagate_magnitudes(np.ones((operator.nodes, 1))).max())


def contraction_on(network: EquilibriumNetwork, operator: Operator) -> Contraction:
    return memoize(
        network,
        "contraction",
        lambda: Contraction(network.exact, operator_norm=operator.norm, row_sum=row_sum(operator)),
        partner=operator,
    )


def expected_steps(network: EquilibriumNetwork, operator: Operator) -> int:
    """An estimate of the most steps that `solve_fixed_point` takes in one layer: log(tolerance) / log(q)."""
    contraction = contraction_on(network, operator)
    if not math.isfinite(contraction.best):
        return _UNPROVEN_MAX_STEPS
    return min(math.ceil(math.log(_TOLERANCE) / math.log(max(contraction.q, _TOLERANCE))), _MAX_STEPS)


@torch.no_grad()
def solve_fixed_point(
    network: EquilibriumNetwork, operator: Operator, edges: Edges, x: Array, *, units: Units, device: torch.device
) -> tuple[Outputs, Solve]:
    """Run the network on raw inputs `x` [N, columns]. Returns its outputs and a report on the iteration.

    The outputs' error bound covers rounding, the distance to the exact fixed point, and the tail of the majorant.
    Without a proven contraction, the iteration is damped and the bound is infinite.
    """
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
            tolerance = _TOLERANCE * _max_state_norm(layer, contraction) * math.sqrt(operator.nodes)
            solutions.append(iterate(transition, start, steps=_MAX_STEPS, share=1, absolute=tolerance))
        else:
            solutions.append(
                iterate(transition, start, steps=_UNPROVEN_MAX_STEPS, share=DAMPING, relative=_UNPROVEN_TOLERANCE)
            )
        signal = solutions[-1].states
    values = exact.pooled(exact.read(signal), device_graph.pool).cpu().numpy()
    distance = math.inf
    error = FloatError(np.full(len(values), np.inf), np.full(len(values), np.inf))
    if proven:
        offsets = safe_norm(np.broadcast_to(units.offset / units.scale.astype(np.float64), inputs.shape))
        distance, growth = _solver_error(contraction, operator, edges, float(np.linalg.norm(inputs)), offsets)
        state_norms = np.full(operator.nodes, _max_state_norm(network.states[-1], contraction))
        readout_error = float_error(network.readout, operator, state_norms, np.zeros(1))
        # The terms that the majorant leaves out count as error, so every radius and interval allows for them.
        tail = contraction.expansion.tail
        by_column = contraction.expansion.tail_by_column
        rates = (round_up(growth + operator.stretch * rate, 2) for rate in (np.full(len(values), tail), by_column))
        error = FloatError(round_up(readout_error.at_input + distance, 1), *rates)
    residual = float(np.max([solution.residual for solution in solutions]))
    return Outputs(values, error, lambda: inputs), Solve(
        q=contraction.q if math.isfinite(contraction.q) else None,
        converged=all(solution.converged for solution in solutions),
        steps=sum(solution.steps for solution in solutions),
        residual=residual if math.isfinite(residual) else None,
        error=distance if math.isfinite(distance) else None,
    )


def _frobenius_norm(tensor: torch.Tensor) -> float:
    """The Frobenius norm, which is at least the spectral norm of the absolute values."""
    return round_up(safe_norm(in_float64(tensor)), 4 * tensor.numel())


def _max_state_norm(layer: StateLayer, contraction: Contraction) -> float:
    """A bound on the norm of one node's state, rounding included. It holds because |tanh| ≤ 1 in every message."""
    return 1.001 * contraction.row_sum * math.sqrt(len(layer.bias)) * _frobenius_norm(layer.out) + 1e-140


def _solver_error(
    contraction: Contraction, operator: Operator, edges: Edges, input_norm: float, offset_norm: float
) -> tuple[float, float]:
    """A bound on the ℓ2 distance from the computed outputs to those of the exact fixed point, in network units.

    Returns (e, g). At any input within a distance r of this one, the outputs are off by at most e + r g.
    """
    network = contraction.network
    mu = contraction.operator_norm
    d = contraction.row_sum
    sqrt_nodes = math.sqrt(operator.nodes)
    edge_attr_norm = (
        0.0 if edges.attr is None else float(np.linalg.norm(edges.attr.astype(np.float64), axis=1).max(initial=0))
    )
    # Each array of two holds a constant and a coefficient of r.
    layer_input = np.array([2 * input_norm + 1e-9 * offset_norm, 2.0])
    input_error = gamma(INPUT_ROUNDINGS) * np.array([input_norm + 2 * offset_norm, 1])
    error = np.zeros(2)
    for position, (layer, q) in enumerate(zip(network.states, contraction.factors, strict=True)):
        state_norm = _max_state_norm(layer, contraction) * sqrt_nodes
        input_gain = d * _frobenius_norm(layer.own) + mu * _frobenius_norm(layer.neighbour)
        constant = (
            _frobenius_norm(layer.bias)
            + math.sqrt(len(layer.bias))
            + (0 if layer.edge is None else edge_attr_norm * _frobenius_norm(layer.edge))
        )
        roundings = (
            sum(sum(tensor.shape) for tensor in layer.named.values()) + operator.roundings + ACTIVATION_ROUNDINGS
        )
        step_error = gamma(roundings) * (
            input_gain * layer_input + [mu * state_norm * _frobenius_norm(layer.state) + d * sqrt_nodes * constant, 0]
        )
        # The error of the scaled input counts as rounding, because `layer_lipschitz_bound` leaves trusted columns out.
        step_error = _frobenius_norm(layer.out) * (step_error + (0 if position else input_gain * input_error)) + [
            1e-130 * sqrt_nodes * (1 + d),
            0,
        ]
        layer_error = (step_error + np.array([_TOLERANCE * state_norm, 0])) / round_down(1 - q, 1) + [
            power_up(q, _MAX_STEPS) * state_norm,
            0,
        ]
        error = layer_error + contraction.layer_lipschitz_bound(position) * error
        layer_input = np.array([state_norm, 0])
    # The extra 1% covers the rounding of these sums, and of the norm of the residual.
    output_error = 1.01 * operator.stretch * network_bounds(network.readout, operator_norm=1.0).best * error
    return round_up(float(output_error[0]), 1), round_up(float(output_error[1]), 1)
