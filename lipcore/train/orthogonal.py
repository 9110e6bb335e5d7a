"""Orthogonal weights, for which the product bound is the tight one.

Each layer is the Q of a QR factorisation of its parameters, so it is semi-orthogonal in the bound's units.
One gain on the last layer carries the whole bound.
"""

import math

import numpy as np
import torch
from torch import Tensor

from lipcore.models.layered import Layer, Network
from lipcore.train.plan import Plan
from lipcore.train.recipe import Recipe
from lipcore.train.weights import Weights

_CLASS_GAIN = 10.0
"""Where a classifier's gain starts if the limit allows: enough for confident scores from standard inputs."""


def semi_orthogonal(matrix: Tensor) -> Tensor:
    """Orthonormal rows or columns, whichever are fewer. The signs are fixed, so that it is continuous."""
    if matrix.shape[0] < matrix.shape[1]:
        return semi_orthogonal(matrix.T).T
    q, r = torch.linalg.qr(matrix)
    signs = torch.ones_like(r[0]).copysign(r.detach().diagonal())
    result: Tensor = q * signs
    return result


class OrthogonalWeights(Weights):
    def __init__(self, plan: Plan, recipe: Recipe, device: torch.device) -> None:
        super().__init__(plan, recipe, device)
        self._matrices = [
            semi_orthogonal(torch.randn(shape, generator=self.generator)).contiguous().to(device).requires_grad_()
            for shape in self.shapes
        ]
        # Orthogonality holds in the bound's units, up to one factor on each side that keeps signals near 1.
        into, out_of = plan.inputs.spread, plan.outputs.spread
        input_size, output_size = plan.inputs.typical_spread, plan.outputs.typical_spread
        self._columns = torch.from_numpy(np.where(self.dead, 0, into / input_size)).to(device, torch.float32)
        self._rows = torch.from_numpy(output_size / out_of).to(device, torch.float32)[:, None]
        reach = self.activation_gain * self.operator_norm ** len(self.shapes)
        self._bound_per_gain = reach * output_size / input_size
        start = _CLASS_GAIN if plan.labels.classes else 1.0
        self._log_gain = torch.tensor(math.log(start), device=device, requires_grad=True)

    def decayed(self) -> list[Tensor]:
        return self._matrices

    def free(self) -> list[Tensor]:
        return [self.biases, self._log_gain]

    @torch.no_grad()
    def constrain(self, limit: float | None) -> None:
        self.limit = limit
        before = self._log_gain.clone()
        self._cap_gain()
        self.layer_biases()[-1].mul_((self._log_gain - before).exp())
        for matrix in self._matrices:
            matrix.copy_(semi_orthogonal(matrix))

    def network(self) -> Network:
        weights = [semi_orthogonal(matrix) for matrix in self._matrices]
        weights[0] = weights[0] * self._columns
        weights[-1] = weights[-1] * (self._log_gain.exp() * self._rows)
        layers = tuple(Layer({1: w}, bias) for w, bias in zip(weights, self.layer_biases(), strict=True))
        return Network(layers, self.recipe.activation)

    def bound(self) -> float:
        return min(float(self._log_gain.detach().exp()) * self._bound_per_gain, self.limit or math.inf)

    @torch.no_grad()
    def step(self, optimiser: torch.optim.Optimizer) -> None:
        optimiser.step()
        self._cap_gain()

    def _cap_gain(self) -> None:
        if self.limit is not None:
            self._log_gain.clamp_(max=math.log(self.limit / self._bound_per_gain))
