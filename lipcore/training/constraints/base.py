"""What the training loop needs from a kind of weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lipcore.networks.activations import ACTIVATIONS
from lipcore.networks.base import Network
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.numerics.adam import Adam
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan

_CONSTANT_SPEED = 15.0
"""A pooled bias must cancel what all of a graph's nodes add, so it moves this much faster than a weight."""


class PooledBias:
    """For `sum` pooling. Otherwise it has no parameter."""

    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        self._unit = _CONSTANT_SPEED * plan.pooling_gain
        sums = plan.readout.grows_with_size
        self.parameters = [torch.zeros(plan.labels.outputs, device=device, requires_grad=True)] if sums else []

    def value(self) -> Tensor | None:
        return self.parameters[0] * self._unit if self.parameters else None

    def load(self, network: LayeredNetwork) -> None:
        if network.pooled_bias is not None:
            self.parameters[0].copy_(network.pooled_bias / self._unit)


class TrainableWeights(ABC):
    """Free parameters that stand for a network in training units, which meets `limit` in the bound's units."""

    limit: float | None = None
    """A linear path is no part of it: that is fitted first, and stays as it is."""
    duals: Any = None
    """What a projection keeps from one step to the next. With `limit` and a snapshot, it is the whole state."""
    capturable = False
    """Whether a step may be part of a CUDA graph. A call to cuSOLVER may not be, and a failed capture can do harm."""

    @abstractmethod
    def decayed(self) -> list[Tensor]:
        """The parameters that weight decay applies to."""

    @abstractmethod
    def free(self) -> list[Tensor]:
        """All other parameters."""

    @abstractmethod
    def load(self, network: Network) -> None:
        """Become the nearest parameters to a network in training units. Call `constrain` before the next use."""

    @abstractmethod
    def constrain(self, limit: float | None) -> None:
        """Set the limit, and scale the parameters to meet it. Call it before training, and again to go on."""

    @abstractmethod
    def network(self) -> Network:
        """Differentiable in the parameters."""

    @abstractmethod
    def bound(self) -> float:
        """The bound that `limit` is about: an estimate, good to about float32's precision."""

    def gauge(self) -> Tensor | None:
        """`bound` on the device, if `network` and `step` never wait for the host."""
        return None

    @abstractmethod
    def step(self, optimiser: Adam) -> None:
        """Take the optimiser's step from the present gradients, and return to the constraint."""

    def snapshot(self) -> list[Tensor]:
        return [parameter.detach().clone() for parameter in (*self.decayed(), *self.free())]

    @torch.no_grad()
    def restore(self, snapshot: list[Tensor]) -> None:
        """Go back to a snapshot. Call `constrain` next, unless it was taken under the present limit."""
        for parameter, value in zip((*self.decayed(), *self.free()), snapshot, strict=True):
            parameter.copy_(value)


class LayeredWeights(TrainableWeights):
    """Of a layered network."""

    def __init__(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> None:
        self.hyperparameters = hyperparameters
        self.hops = plan.options.layer_hops
        widths = [plan.examples.layout.columns, *hyperparameters.hidden, plan.labels.outputs]
        self.shapes = [(plan.options.rows_per_unit * outputs, inputs) for inputs, outputs in pairwise(widths)]
        self.biases = torch.zeros(sum(rows for rows, _ in self.shapes), device=device, requires_grad=True)
        self.operator_norm = plan.operator.norm / plan.operator_gain
        self.activation_gain: float = (
            ACTIVATIONS[hyperparameters.activation].slope ** len(hyperparameters.hidden) * plan.pooling_factor
        )
        """What the activations and the pooling multiply the bound by."""
        self.generator = torch.Generator().manual_seed(plan.options.seed)
        self.dead = plan.dead
        self.trusted = plan.trusted
        self._node_biases: list[Tensor] = []
        self._gains: dict[str, Tensor] = {}
        if plan.options.per_node:
            nodes = plan.graph.nodes
            self._node_biases = [torch.zeros(nodes, len(self.biases), device=device, requires_grad=True)]
            sides = {"input_gain": widths[0]} | ({} if plan.labels.classes else {"output_gain": widths[-1]})
            self._gains = {name: torch.ones(nodes, n, device=device, requires_grad=True) for name, n in sides.items()}
        self._constant = PooledBias(plan, device)
        self._absent: set[tuple[int, int]] = set()
        self._path = None
        if plan.path is not None:
            into, out_of = (np.tile(side.spread, plan.graph.nodes) for side in (plan.inputs, plan.outputs))
            self._path = torch.from_numpy(plan.path * into[:, None] / out_of).to(device, torch.float32)
        # A norm in the bound's units is one in training units, up to these factors, which keep signals near 1.
        input_size = plan.inputs.typical_spread(plan.trusted)
        output_size = plan.outputs.typical_spread()
        columns = np.where(plan.dead, 0, np.where(plan.trusted, 1, plan.inputs.spread / input_size))
        self.column_factors = torch.from_numpy(columns).to(device, torch.float32)
        self.row_factors = torch.from_numpy(output_size / plan.outputs.spread).to(device, torch.float32)[:, None]
        self.unit_bound = self.activation_gain * output_size / input_size
        """The bound that layers of norm 1 have, between those factors."""

    def without_factors(self, blocks: list[Tensor]) -> list[Tensor]:
        """Between the column and the row factors."""
        blocks = [blocks[0] / self.column_factors.where(self.column_factors > 0, 1), *blocks[1:]]
        return [*blocks[:-1], blocks[-1] / self.row_factors]

    def glorot(self, hops: int, outputs: int, inputs: int) -> Tensor:
        """Starting weights, [hops, out, in], on the CPU."""
        limit = math.sqrt(6 / (hops * inputs + outputs))
        return torch.empty(hops, outputs, inputs).uniform_(-limit, limit, generator=self.generator)

    @torch.no_grad()
    def scale_biases(self, factors: Sequence[float | Tensor]) -> None:
        """One factor for each layer."""
        for biases in (self.biases, *self._node_biases):
            for bias, factor in zip(self._by_layer(biases), factors, strict=True):
                bias *= factor
        for constant in self._constant.parameters:
            constant *= factors[-1]

    def _by_layer(self, biases: Tensor) -> tuple[Tensor, ...]:
        return tuple(biases.split([outputs for outputs, _ in self.shapes], dim=-1))

    def free(self) -> list[Tensor]:
        return [self.biases, *self._node_biases, *self._gains.values(), *self._constant.parameters]

    @abstractmethod
    def matrices(self) -> list[Tensor]:
        """Each layer's weights, [hops, out, in], differentiable in the parameters."""

    @abstractmethod
    def load_matrices(self, blocks: list[Tensor]) -> None:
        """The reverse of `matrices`."""

    @torch.no_grad()
    def load(self, network: Network) -> None:
        """A hop that a layer lacks stays absent."""
        assert isinstance(network, LayeredNetwork)
        layers = network.layers
        holder = (self._node_biases or [self.biases])[0]
        self._absent = {(at, hop) for at, one in enumerate(layers) for hop in self.hops if hop not in one.weights}
        for bias, layer in zip(self._by_layer(holder), layers, strict=True):
            bias.copy_(layer.bias)
        for name, gain in self._gains.items():
            gain.copy_(network.extras.get(name, gain))
        self._constant.load(network)
        blank = [self.biases.new_zeros(shape) for shape in self.shapes]
        pairs = zip(layers, blank, strict=True)
        self.load_matrices([torch.stack([one.weights.get(hop, zero) for hop in self.hops]) for one, zero in pairs])

    def network(self) -> LayeredNetwork:
        biases = self._by_layer(sum(self._node_biases, self.biases))
        layers = tuple(
            Layer({hop: w for hop, w in zip(self.hops, block, strict=True) if (at, hop) not in self._absent}, bias)
            for at, (block, bias) in enumerate(zip(self.matrices(), biases, strict=True))
        )
        gains = self._gains
        trusted = tuple(np.flatnonzero(self.trusted).tolist())
        extras = gains.get("input_gain"), gains.get("output_gain"), self._path
        return LayeredNetwork(layers, self.hyperparameters.activation, *extras, trusted, self._constant.value())

    @torch.no_grad()
    def step(self, optimiser: Adam) -> None:
        optimiser.step()
        for gain in self._gains.values():
            gain.clamp_(-1, 1)
