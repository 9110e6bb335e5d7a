"""What the training loop needs from a kind of weights."""

import math
from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from lipcore.models.activations import ACTIVATIONS
from lipcore.models.layered import Network
from lipcore.train.plan import Plan
from lipcore.train.recipe import Recipe


class Weights(ABC):
    """Free parameters that stand for a network in training units, which meets `limit` in the bound's units."""

    limit: float | None = None

    def __init__(self, plan: Plan, recipe: Recipe, device: torch.device) -> None:
        self.recipe = recipe
        widths = [plan.graph.features, *recipe.hidden, plan.labels.outputs]
        self.shapes = [(plan.options.rows_per_unit * outputs, inputs) for inputs, outputs in pairwise(widths)]
        self.biases = torch.zeros(sum(rows for rows, _ in self.shapes), device=device, requires_grad=True)
        self.operator_norm = plan.operator.norm / plan.operator_gain
        self.activation_gain: float = ACTIVATIONS[recipe.activation].slope ** len(recipe.hidden)
        self.generator = torch.Generator().manual_seed(plan.options.seed)
        self.dead = np.ptp(plan.graph.x, axis=0) == 0
        """Features with one value at every node. Nothing can be learned from them, so they get no weight."""

    def glorot(self, hops: int, outputs: int, inputs: int) -> Tensor:
        """Starting weights, [hops, out, in], on the CPU."""
        limit = math.sqrt(6 / (hops * inputs + outputs))
        return torch.empty(hops, outputs, inputs).uniform_(-limit, limit, generator=self.generator)

    def layer_biases(self) -> tuple[Tensor, ...]:
        return tuple(self.biases.split([outputs for outputs, _ in self.shapes]))

    @abstractmethod
    def decayed(self) -> list[Tensor]:
        """The parameters that weight decay applies to."""

    def free(self) -> list[Tensor]:
        """All other parameters."""
        return [self.biases]

    def snapshot(self) -> list[Tensor]:
        return [parameter.detach().clone() for parameter in (*self.decayed(), *self.free())]

    @torch.no_grad()
    def restore(self, snapshot: list[Tensor]) -> None:
        """Go back to a snapshot. Call `constrain` before the next use."""
        for parameter, value in zip((*self.decayed(), *self.free()), snapshot, strict=True):
            parameter.copy_(value)

    @abstractmethod
    def constrain(self, limit: float | None) -> None:
        """Set the limit, and scale the parameters to meet it. Call it before training, and again to go on."""

    @abstractmethod
    def network(self) -> Network:
        """Differentiable in the parameters."""

    @abstractmethod
    def bound(self) -> float:
        """The bound of `network()`: an estimate, good to about float32's precision."""

    @abstractmethod
    def step(self, optimiser: torch.optim.Optimizer) -> None:
        """Take the optimiser's step from the present gradients, and return to the constraint."""
