"""The defences that have weights of their own kind."""

import math

import torch
from torch import Tensor

from lipcore.models.layered import Layer, Network
from lipcore.train.plan import Plan
from lipcore.train.recipe import Recipe
from lipcore.train.weights import Weights


class _FreeWeights(Weights):
    def __init__(self, plan: Plan, recipe: Recipe, device: torch.device) -> None:
        super().__init__(plan, recipe, device)
        self._hops = plan.options.layer_hops
        blocks = [self.glorot(len(self._hops), *shape) for shape in self.shapes]
        blocks[0][:, :, torch.from_numpy(self.dead)] = 0
        self._blocks = [block.to(device).requires_grad_() for block in blocks]

    def decayed(self) -> list[Tensor]:
        return self._blocks

    def constrain(self, limit: float | None) -> None:
        self.limit = limit

    def _effective(self) -> list[Tensor]:
        return self._blocks

    def network(self) -> Network:
        layers = tuple(
            Layer(dict(zip(self._hops, block, strict=True)), bias)
            for block, bias in zip(self._effective(), self.layer_biases(), strict=True)
        )
        return Network(layers, self.recipe.activation)

    def bound(self) -> float:
        return math.inf

    def step(self, optimiser: torch.optim.Optimizer) -> None:
        optimiser.step()


class _SpectralWeights(_FreeWeights):
    """Miyato et al., "Spectral Normalization for Generative Adversarial Networks", with exact norms.

    Each layer is divided by Σ_k μ^k ‖W_k‖, in the bound's units. With a limit, the last is then scaled to make the
    product bound equal it. Without one, every layer keeps a norm of 1 on signals of a typical size.
    """

    def __init__(self, plan: Plan, recipe: Recipe, device: torch.device) -> None:
        super().__init__(plan, recipe, device)
        self._reach = torch.tensor([self.operator_norm**hop or 1.0 for hop in self._hops], device=device)
        into, out_of = plan.inputs, plan.outputs
        self._columns = torch.from_numpy(into.spread / into.typical_spread).to(device, torch.float32)
        self._rows = torch.from_numpy(out_of.typical_spread / out_of.spread).to(device, torch.float32)[:, None]
        self._unit_bound = self.activation_gain * out_of.typical_spread / into.typical_spread

    def _effective(self) -> list[Tensor]:
        blocks = [block / (self._reach @ torch.linalg.matrix_norm(block, 2)).clamp(min=1e-30) for block in self._blocks]
        blocks[0] = blocks[0] * self._columns
        blocks[-1] = blocks[-1] * (self.bound() / self._unit_bound * self._rows)
        return blocks

    def bound(self) -> float:
        return self.limit or self._unit_bound


DEFENCE_WEIGHTS: dict[str, type[Weights]] = {"spectral": _SpectralWeights, "rgcn": _FreeWeights}
