"""The weights of an equilibrium network, kept under two constraints by the DFB projection.

With μ = ‖M‖, each state layer has the feedback matrix K = μ |out| |state|. The first constraint is ‖K‖ ≤ `contraction`,
which makes the fixed point unique. The second is on the envelope bound, in which the layer contributes the factor (I −
K)⁻¹ |out| (d |own| + μ |neighbour|), where d is the largest row sum of M.
"""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from lipcore.certification.equilibrium.verified_solve import row_sum
from lipcore.networks.base import Network
from lipcore.networks.equilibrium import EquilibriumNetwork, StateLayer
from lipcore.networks.layered import Layer, LayeredNetwork, in_float64
from lipcore.numerics.adam import Adam
from lipcore.numerics.rounding import Floats
from lipcore.training.constraints import dfb
from lipcore.training.constraints.base import PooledBias, TrainableWeights
from lipcore.training.constraints.projected import DFB_ITERATIONS, DFB_TOLERANCE, NEAR_LIMIT
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan

_STATE_INIT_SCALE = 0.3
"""The state weights start at this fraction of the usual size, so that the first fixed-point solves converge."""

_STATE_DECAY = 1.0
"""The decoupled weight decay of the state weights when there is no contraction constraint.

Without it the network learns several fixed points, and LP-GNN's free states memorise the labels by choosing among them.
"""


class EquilibriumWeights(TrainableWeights):
    def __init__(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> None:
        options = plan.options
        generator = torch.Generator().manual_seed(plan.options.seed)
        width = options.message_width or 1
        attr = plan.graph.edges.attr
        self._contraction = options.contraction
        self._trusted = tuple(np.flatnonzero(plan.trusted).tolist())
        self._operator_norm = plan.operator.norm / plan.operator_gain
        self._row_sum = row_sum(plan.operator) / plan.operator_gain
        self._input_factor = torch.from_numpy(np.diag(~plan.trusted / plan.inputs.spread)).to(device)
        self._output_factor = torch.from_numpy(np.diag(plan.outputs.spread * plan.pooling_factor)).to(device)

        def random_weight(rows: int, columns: int, *, factor: Floats | float = 1.0) -> Tensor:
            uniform = torch.empty(rows, columns).uniform_(-1, 1, generator=generator) / math.sqrt(columns)
            return (uniform * torch.tensor(factor)).to(device, torch.float32).requires_grad_()

        self._states = []
        for position, (inputs, states) in enumerate(pairwise([len(plan.dead), *hyperparameters.hidden])):
            column_mask = 1.0 if position else np.where(plan.dead, 0.0, 1.0)
            self._states.append(
                StateLayer(
                    own=random_weight(width, inputs, factor=column_mask),
                    neighbour=random_weight(width, inputs, factor=column_mask),
                    state=random_weight(width, states, factor=_STATE_INIT_SCALE),
                    out=random_weight(states, width),
                    bias=random_weight(1, width)[0].detach().requires_grad_(),
                    edge=None if attr is None or not attr.shape[1] else random_weight(width, attr.shape[1]),
                )
            )
        self._readout = [
            Layer({0: random_weight(outputs, inputs)}, torch.zeros(outputs, device=device, requires_grad=True))
            for inputs, outputs in pairwise([hyperparameters.hidden[-1], width, plan.labels.outputs])
        ]
        self._pooled_bias = PooledBias(plan, device)
        self.duals: dict[tuple[str, int], Floats] = {}

    def decayed(self) -> list[Tensor]:
        named = [tensor for layer in self._states for name, tensor in layer.named.items() if name != "bias"]
        return [*named, *(layer.weights[0] for layer in self._readout)]

    def free(self) -> list[Tensor]:
        layers: list[StateLayer | Layer] = [*self._states, *self._readout]
        return [*(layer.bias for layer in layers), *self._pooled_bias.parameters]

    @torch.no_grad()
    def load(self, network: Network) -> None:
        assert isinstance(network, EquilibriumNetwork)
        for layer, source in zip(self._states, network.states, strict=True):
            for name, tensor in layer.named.items():
                tensor.copy_(source.named.get(name, torch.zeros(())))
        for dense, stored in zip(self._readout, network.readout.layers, strict=True):
            dense.weights[0].copy_(stored.weights[0])
            dense.bias.copy_(stored.bias)
        self._pooled_bias.load(network.readout)

    def _feedback(self, layer: StateLayer) -> Tensor:
        return self._operator_norm * layer.out.abs().double() @ layer.state.abs().double()

    def _contracted(self) -> list[StateLayer]:
        """The state layers, rescaled to remove what DFB left above the contraction limit."""
        if (limit := self._contraction) is None:
            return self._states
        factors = (limit / _norm(self._feedback(layer)).clamp(min=limit) for layer in self._states)
        return [
            StateLayer(**layer.named | {"state": layer.state * factor.float()})
            for layer, factor in zip(self._states, factors, strict=True)
        ]

    def _factors(self, states: list[StateLayer]) -> list[Tensor]:
        """The factors of the matrix whose norm is the envelope bound, from input to output."""
        factors = [self._input_factor]
        for layer in states:
            feedback = self._feedback(layer)
            resolvent = torch.linalg.solve(torch.eye(len(feedback)).to(feedback) - feedback, layer.out.abs().double())
            factors += [
                (self._row_sum * layer.own.abs() + self._operator_norm * layer.neighbour.abs()).double(),
                resolvent,
            ]
        return [*factors, *(layer.weights[0].abs().double() for layer in self._readout), self._output_factor]

    def _envelope(self, states: list[StateLayer]) -> Tensor:
        return _norm(torch.linalg.multi_dot(self._factors(states)[::-1]))

    @torch.no_grad()
    def constrain(self, limit: float | None) -> None:
        self.limit = limit
        self.duals = {}
        if limit is not None and (envelope := float(self._envelope(self._contracted()))) > limit:
            groups = [
                *([layer.own, layer.neighbour] for layer in self._states),
                *([layer.weights[0]] for layer in self._readout),
            ]
            for weight in (weight for group in groups for weight in group):
                weight *= (limit / envelope) ** (1 / len(groups))

    def network(self) -> EquilibriumNetwork:
        states = self._contracted()
        first, last = self._readout
        if self.limit is not None and (envelope := self._envelope(states)) > NEAR_LIMIT * self.limit:
            # Within the limit this factor is 1, but it makes the gradient tangent to the constraint.
            last = Layer({0: last.weights[0] * (envelope.detach().clamp(max=self.limit) / envelope).float()}, last.bias)
        readout = LayeredNetwork((first, last), "tanh", pooled_bias=self._pooled_bias.value())
        return EquilibriumNetwork(tuple(states), readout, self._trusted)

    @torch.no_grad()
    def bound(self) -> float:
        states = self._contracted()
        if not all(_norm(self._feedback(layer)) < 1 for layer in states):
            return math.inf
        return min(float(self._envelope(states)), self.limit or math.inf)

    @torch.no_grad()
    def step(self, optimiser: Adam) -> None:
        optimiser.step()
        if not all(tensor.isfinite().all() for tensor in self.decayed()):
            return
        for position, layer in enumerate(self._states):
            if self._contraction is None:
                layer.state.mul_(max(1 - _STATE_DECAY * optimiser.groups[0].rate, 0))
            else:
                sides = [in_float64(layer.out.abs())], [np.eye(len(layer.out))]
                self._project(("state", position), [layer.state], [self._operator_norm], *sides, self._contraction)
        if self.limit is not None:
            factors = [in_float64(factor) for factor in self._factors(self._contracted())]
            excess = max(dfb.norm_estimate(_chain(factors)) / self.limit, 1) if len(self._states) > 1 else 1
            for position, layer in enumerate(self._states):
                # The layers share the reduction equally. If the first took all of it, its input weights would vanish.
                index = 1 + 2 * position
                limit = self.limit * excess ** (1 - (position + 1) / len(self._states))
                weights = [layer.own, layer.neighbour]
                coefficients = [self._row_sum, self._operator_norm]
                factors[index] = self._project(
                    ("input", position), weights, coefficients, factors[index + 1 :], factors[:index], limit
                )

    def _project(
        self,
        key: tuple[str, int],
        weights: list[Tensor],
        coefficients: list[float],
        later: list[Floats],
        earlier: list[Floats],
        limit: float,
    ) -> Floats:
        """Projects `weights` in place on ‖later · S · earlier‖ ≤ limit, and returns the new S = Σ_k c_k |W_k|."""
        after = _chain(later)
        before = _chain(earlier)
        scales = np.array(coefficients)
        magnitudes = np.abs([in_float64(weight) for weight in weights])
        if dfb.norm_estimate(after @ np.tensordot(scales, magnitudes, 1) @ before) > limit:
            magnitudes, self.duals[key] = dfb.project(
                magnitudes,
                after=after,
                before=before,
                coefficients=scales,
                bound=limit,
                dual=self.duals.get(key, np.zeros((len(after), before.shape[1]))),
                iterations=DFB_ITERATIONS,
                tolerance=DFB_TOLERANCE,
            )
            for weight, magnitude in zip(weights, magnitudes, strict=True):
                weight.copy_(torch.from_numpy(magnitude).to(weight).copysign(weight))
        return np.tensordot(scales, magnitudes, 1)


def _chain(factors: list[Floats]) -> Floats:
    return factors[0] if len(factors) == 1 else np.linalg.multi_dot(factors[::-1])


def _norm(matrix: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.matrix_norm(matrix.nan_to_num(0, 0, 0), 2)
    return norm
