"""`TrainableWeights`, the interface between the training loop and a constraint, and its base for layered networks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lipcore.networks.activations import activation_of
from lipcore.networks.base import Network
from lipcore.networks.layered import Layer, LayeredNetwork, layer_settings
from lipcore.numerics.adam import Adam
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan

_POOLED_BIAS_SPEED = 15.0
"""The bias after sum pooling must cancel what all nodes add, so it moves this much faster than a weight."""


class PooledBias:
    """The bias that is added after `sum` pooling. With any other readout it has no parameter."""

    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        self._unit = _POOLED_BIAS_SPEED * plan.pooling_gain
        sums_over_nodes = plan.readout.grows_with_size
        self.parameters = (
            [torch.zeros(plan.labels.outputs, device=device, requires_grad=True)] if sums_over_nodes else []
        )

    def value(self) -> Tensor | None:
        return self.parameters[0] * self._unit if self.parameters else None

    def load(self, network: LayeredNetwork) -> None:
        if network.pooled_bias is not None:
            self.parameters[0].copy_(network.pooled_bias / self._unit)


class TrainableWeights(ABC):
    """The parameters that the optimiser updates, and the constraint that keeps their network under `limit`.

    The network is in training units. `limit` is in the units that `input_scale` and `output_scale` set.
    """

    limit: float | None = None
    """The Lipschitz bound to enforce. It excludes a linear path, which is fitted first and then frozen."""
    duals: Any = None
    """The projection's dual variables. With `limit` and `snapshot()`, they are the whole state."""
    capturable = False
    """Whether a step can be captured in a CUDA graph. A step that calls cuSOLVER cannot."""

    @abstractmethod
    def decayed(self) -> list[Tensor]:
        """The parameters that weight decay applies to."""

    @abstractmethod
    def free(self) -> list[Tensor]:
        """The parameters without weight decay."""

    @abstractmethod
    def load(self, network: Network) -> None:
        """Set the parameters as close as possible to a network in training units. Call `constrain` next."""

    @abstractmethod
    def constrain(self, limit: float | None) -> None:
        """Set the limit, and rescale the parameters to meet it. Call it before each training run."""

    @abstractmethod
    def network(self) -> Network:
        """The network for the current parameters, differentiable in them."""

    @abstractmethod
    def bound(self) -> float:
        """An estimate of the current Lipschitz bound, accurate to about float32's precision."""

    def bound_on_device(self) -> Tensor | None:
        """`bound` as a tensor, or None if `network` or `step` has to synchronise with the host."""
        return None

    @abstractmethod
    def step(self, optimiser: Adam) -> None:
        """Take one optimiser step from the current gradients, and then enforce the constraint."""

    def snapshot(self) -> list[Tensor]:
        return [parameter.detach().clone() for parameter in (*self.decayed(), *self.free())]

    @torch.no_grad()
    def restore(self, snapshot: list[Tensor]) -> None:
        """Go back to a snapshot. Call `constrain` next, unless it was taken under the present limit."""
        for parameter, value in zip((*self.decayed(), *self.free()), snapshot, strict=True):
            parameter.copy_(value)


class LayeredWeights(TrainableWeights):
    """What all weights of a `LayeredNetwork` share: biases, per-node gains and units. A subclass adds the matrices."""

    def __init__(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> None:
        self.hyperparameters = hyperparameters
        self.hops = plan.options.layer_hops
        widths = [plan.examples.layout.columns, *hyperparameters.hidden, plan.labels.outputs]
        self.shapes = [(plan.options.rows_per_unit * outputs, inputs) for inputs, outputs in pairwise(widths)]
        self.biases = torch.zeros(sum(rows for rows, _ in self.shapes), device=device, requires_grad=True)
        self.operator_norm = plan.operator.norm / plan.operator_gain
        self._layer_settings = layer_settings(plan.options)
        slope = activation_of(hyperparameters.activation, plan.options.negative_slope).slope
        activated_layers = len(hyperparameters.hidden) - len(plan.options.linear_layers or ())
        self.activation_gain: float = slope**activated_layers * plan.pooling_factor
        """The Lipschitz constant of all activations and the pooling together."""
        self.generator = torch.Generator().manual_seed(plan.options.seed)
        self.dead = plan.dead
        self.trusted = plan.trusted
        self._node_biases: list[Tensor] = []
        self._gains: dict[str, Tensor] = {}
        if plan.options.per_node:
            nodes = plan.graph.nodes
            self._node_biases = [torch.zeros(nodes, len(self.biases), device=device, requires_grad=True)]
            gain_widths = {"input_gain": widths[0]} | ({} if plan.labels.classes else {"output_gain": widths[-1]})
            self._gains = {
                name: torch.ones(nodes, n, device=device, requires_grad=True) for name, n in gain_widths.items()
            }
        self._pooled_bias = PooledBias(plan, device)
        head = range(len(self.shapes) - (plan.options.head_layers or 0), len(self.shapes))
        self._absent_hops = {(position, hop) for position in head for hop in self.hops if hop}
        self._linear_path = None
        if plan.path is not None:
            input_spread, output_spread = (
                np.tile(side.spread, plan.graph.nodes) for side in (plan.inputs, plan.outputs)
            )
            self._linear_path = torch.from_numpy(plan.path * input_spread[:, None] / output_spread).to(
                device, torch.float32
            )
        # These factors convert the first and last layers from the bound's units to training units. They are
        # divided by the typical spread, so that activations stay near 1.
        input_size = plan.inputs.typical_spread(plan.trusted)
        output_size = plan.outputs.typical_spread()
        columns = np.where(plan.dead, 0, np.where(plan.trusted, 1, plan.inputs.spread / input_size))
        self.column_factors = torch.from_numpy(columns).to(device, torch.float32)
        self.row_factors = torch.from_numpy(output_size / plan.outputs.spread).to(device, torch.float32)[:, None]
        self.unit_bound = self.activation_gain * output_size / input_size
        """The network's bound when every layer has norm 1 without those factors."""

    def without_unit_factors(self, matrices: list[Tensor]) -> list[Tensor]:
        """Divides `column_factors` out of the first layer, and `row_factors` out of the last."""
        matrices = [matrices[0] / self.column_factors.where(self.column_factors > 0, 1), *matrices[1:]]
        return [*matrices[:-1], matrices[-1] / self.row_factors]

    def glorot(self, hops: int, outputs: int, inputs: int) -> Tensor:
        """Glorot uniform initialisation, [hops, out, in], on the CPU."""
        limit = math.sqrt(6 / (hops * inputs + outputs))
        return torch.empty(hops, outputs, inputs).uniform_(-limit, limit, generator=self.generator)

    @torch.no_grad()
    def scale_biases(self, factors: Sequence[float | Tensor]) -> None:
        """Multiplies each layer's biases by that layer's factor."""
        for biases in (self.biases, *self._node_biases):
            for bias, factor in zip(self._by_layer(biases), factors, strict=True):
                bias *= factor
        for pooled_bias in self._pooled_bias.parameters:
            pooled_bias *= factors[-1]

    def _by_layer(self, biases: Tensor) -> tuple[Tensor, ...]:
        return tuple(biases.split([outputs for outputs, _ in self.shapes], dim=-1))

    def free(self) -> list[Tensor]:
        return [self.biases, *self._node_biases, *self._gains.values(), *self._pooled_bias.parameters]

    @abstractmethod
    def matrices(self) -> list[Tensor]:
        """Each layer's weights, [hops, out, in], differentiable in the parameters."""

    @abstractmethod
    def load_matrices(self, matrices: list[Tensor]) -> None:
        """The inverse of `matrices`."""

    @torch.no_grad()
    def load(self, network: Network) -> None:
        """A hop for which a layer of `network` has no weight gets none here either."""
        assert isinstance(network, LayeredNetwork)
        layers = network.layers
        biases = (self._node_biases or [self.biases])[0]
        self._absent_hops = {
            (position, hop) for position, layer in enumerate(layers) for hop in self.hops if hop not in layer.weights
        }
        for bias, layer in zip(self._by_layer(biases), layers, strict=True):
            bias.copy_(layer.bias)
        for name, gain in self._gains.items():
            gain.copy_(network.extras.get(name, gain))
        self._pooled_bias.load(network)
        zeros = [self.biases.new_zeros(shape) for shape in self.shapes]
        pairs = zip(layers, zeros, strict=True)
        self.load_matrices([torch.stack([layer.weights.get(hop, zero) for hop in self.hops]) for layer, zero in pairs])

    def network(self) -> LayeredNetwork:
        biases = self._by_layer(sum(self._node_biases, self.biases))
        layers = tuple(
            Layer(
                {
                    hop: weight
                    for hop, weight in zip(self.hops, matrix, strict=True)
                    if (position, hop) not in self._absent_hops
                },
                bias,
            )
            for position, (matrix, bias) in enumerate(zip(self.matrices(), biases, strict=True))
        )
        gains = self._gains
        trusted = tuple(np.flatnonzero(self.trusted).tolist())
        extras = gains.get("input_gain"), gains.get("output_gain"), self._linear_path
        return LayeredNetwork(
            layers, self.hyperparameters.activation, *extras, trusted, self._pooled_bias.value(), **self._layer_settings
        )

    @torch.no_grad()
    def step(self, optimiser: Adam) -> None:
        optimiser.step()
        for gain in self._gains.values():
            gain.clamp_(-1, 1)
