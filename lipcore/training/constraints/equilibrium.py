"""An equilibrium's weights, held under its contraction factor and its bound by the DFB projection."""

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

_STATE_START = 0.3
"""U starts at this share of its usual size, so that the first solves converge."""

_STATE_DECAY = 1.0
"""With no contraction asked for, U shrinks by this times the rate at each step. Left alone, it learns several fixed
points, and free states then remember labels in the choice between them."""


class EquilibriumWeights(TrainableWeights):
    def __init__(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> None:
        options = plan.options
        generator = torch.Generator().manual_seed(plan.options.seed)
        width = options.message_width or 1
        attr = plan.graph.edges.attr
        self._contraction = options.contraction
        self._trusted = tuple(np.flatnonzero(plan.trusted).tolist())
        self._mu, self._d = (one / plan.operator_gain for one in (plan.operator.norm, row_sum(plan.operator)))
        self._into = torch.from_numpy(np.diag(~plan.trusted / plan.inputs.spread)).to(device)
        self._out_of = torch.from_numpy(np.diag(plan.outputs.spread * plan.pooling_factor)).to(device)

        def draw(rows: int, columns: int, *, factor: Floats | float = 1.0) -> Tensor:
            uniform = torch.empty(rows, columns).uniform_(-1, 1, generator=generator) / math.sqrt(columns)
            return (uniform * torch.tensor(factor)).to(device, torch.float32).requires_grad_()

        self._states = []
        for position, (inputs, states) in enumerate(pairwise([len(plan.dead), *hyperparameters.hidden])):
            live = 1.0 if position else np.where(plan.dead, 0.0, 1.0)
            self._states.append(
                StateLayer(
                    own=draw(width, inputs, factor=live),
                    neighbour=draw(width, inputs, factor=live),
                    state=draw(width, states, factor=_STATE_START),
                    out=draw(states, width),
                    bias=draw(1, width)[0].detach().requires_grad_(),
                    edge=None if attr is None or not attr.shape[1] else draw(width, attr.shape[1]),
                )
            )
        self._readout = [
            Layer({0: draw(outputs, inputs)}, torch.zeros(outputs, device=device, requires_grad=True))
            for inputs, outputs in pairwise([hyperparameters.hidden[-1], width, plan.labels.outputs])
        ]
        self._constant = PooledBias(plan, device)
        self.duals: dict[tuple[str, int], Floats] = {}

    def decayed(self) -> list[Tensor]:
        named = [tensor for layer in self._states for name, tensor in layer.named.items() if name != "bias"]
        return [*named, *(layer.weights[0] for layer in self._readout)]

    def free(self) -> list[Tensor]:
        layers: list[StateLayer | Layer] = [*self._states, *self._readout]
        return [*(layer.bias for layer in layers), *self._constant.parameters]

    @torch.no_grad()
    def load(self, network: Network) -> None:
        assert isinstance(network, EquilibriumNetwork)
        for layer, theirs in zip(self._states, network.states, strict=True):
            for name, tensor in layer.named.items():
                tensor.copy_(theirs.named.get(name, torch.zeros(())))
        for own, other in zip(self._readout, network.readout.layers, strict=True):
            own.weights[0].copy_(other.weights[0])
            own.bias.copy_(other.bias)
        self._constant.load(network.readout)

    def _feedback(self, layer: StateLayer) -> Tensor:
        return self._mu * layer.out.abs().double() @ layer.state.abs().double()

    def _contracted(self) -> list[StateLayer]:
        """DFB stops near the constraint, and this scales the rest away."""
        if (limit := self._contraction) is None:
            return self._states
        shares = (limit / _norm(self._feedback(layer)).clamp(min=limit) for layer in self._states)
        return [
            StateLayer(**layer.named | {"state": layer.state * share.float()})
            for layer, share in zip(self._states, shares, strict=True)
        ]

    def _factors(self, states: list[StateLayer]) -> list[Tensor]:
        """The envelope is the norm of their product, taken from the last to the first. Each layer of states has two."""
        factors = [self._into]
        for layer in states:
            feedback = self._feedback(layer)
            settled = torch.linalg.solve(torch.eye(len(feedback)).to(feedback) - feedback, layer.out.abs().double())
            factors += [(self._d * layer.own.abs() + self._mu * layer.neighbour.abs()).double(), settled]
        return [*factors, *(layer.weights[0].abs().double() for layer in self._readout), self._out_of]

    def _envelope(self, states: list[StateLayer]) -> Tensor:
        return _norm(torch.linalg.multi_dot(self._factors(states)[::-1]))

    @torch.no_grad()
    def constrain(self, limit: float | None) -> None:
        self.limit = limit
        self.duals = {}
        if limit is not None and (envelope := float(self._envelope(self._contracted()))) > limit:
            groups = [*([one.own, one.neighbour] for one in self._states), *([one.weights[0]] for one in self._readout)]
            for weight in (weight for group in groups for weight in group):
                weight *= (limit / envelope) ** (1 / len(groups))

    def network(self) -> EquilibriumNetwork:
        states = self._contracted()
        (first, last) = self._readout
        if self.limit is not None and (envelope := self._envelope(states)) > NEAR_LIMIT * self.limit:
            # This is 1 within the limit, but it takes the gradient along the constraint.
            last = Layer({0: last.weights[0] * (envelope.detach().clamp(max=self.limit) / envelope).float()}, last.bias)
        readout = LayeredNetwork((first, last), "tanh", pooled_bias=self._constant.value())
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
                self._project(("state", position), [layer.state], [self._mu], *sides, self._contraction)
        if self.limit is not None:
            factors = [in_float64(factor) for factor in self._factors(self._contracted())]
            excess = max(dfb.norm_estimate(_chain(factors)) / self.limit, 1) if len(self._states) > 1 else 1
            for position, layer in enumerate(self._states):
                # Each layer gives up an equal share. If the first gave up all, it would end with no input.
                at = 1 + 2 * position
                limit = self.limit * excess ** (1 - (position + 1) / len(self._states))
                weights = [layer.own, layer.neighbour]
                coefficients = [self._d, self._mu]
                factors[at] = self._project(
                    ("input", position), weights, coefficients, factors[at + 1 :], factors[:at], limit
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
        """On ‖later · Σ_k c_k |W_k| · earlier‖ ≤ limit, keeping the signs. It gives the new sum."""
        after = _chain(later)
        before = _chain(earlier)
        shares = np.array(coefficients)
        sizes = np.abs([in_float64(weight) for weight in weights])
        if dfb.norm_estimate(after @ np.tensordot(shares, sizes, 1) @ before) > limit:
            sizes, self.duals[key] = dfb.project(
                sizes,
                after=after,
                before=before,
                coefficients=shares,
                bound=limit,
                dual=self.duals.get(key, np.zeros((len(after), before.shape[1]))),
                iterations=DFB_ITERATIONS,
                tolerance=DFB_TOLERANCE,
            )
            for weight, size in zip(weights, sizes, strict=True):
                weight.copy_(torch.from_numpy(size).to(weight).copysign(weight))
        return np.tensordot(shares, sizes, 1)


def _chain(factors: list[Floats]) -> Floats:
    return factors[0] if len(factors) == 1 else np.linalg.multi_dot(factors[::-1])


def _norm(matrix: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.matrix_norm(matrix.nan_to_num(0, 0, 0), 2)
    return norm
