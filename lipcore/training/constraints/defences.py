"""The defences that have weights of their own kind."""

import math

import torch
from torch import Tensor

from lipcore.training.constraints.base import LayeredWeights
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan


class _FreeWeights(LayeredWeights):
    def __init__(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> None:
        super().__init__(plan, hyperparameters, device)
        blocks = [self.glorot(len(self.hops), *shape) for shape in self.shapes]
        blocks[0][:, :, torch.from_numpy(self.dead)] = 0
        self._blocks = [block.to(device).requires_grad_() for block in blocks]

    def decayed(self) -> list[Tensor]:
        return self._blocks

    def load_matrices(self, blocks: list[Tensor]) -> None:
        for own, block in zip(self._blocks, blocks, strict=True):
            own.copy_(block)

    def constrain(self, limit: float | None) -> None:
        self.limit = limit

    def matrices(self) -> list[Tensor]:
        return self._blocks

    def bound(self) -> float:
        return math.inf


class _SpectralWeights(_FreeWeights):
    """Miyato et al., "Spectral Normalization for Generative Adversarial Networks", with exact norms.

    Each layer is divided by Σ_k μ^k ‖W_k‖, in the bound's units. With a limit, the last is then scaled to make the
    product bound equal it. Without one, every layer keeps a norm of 1 on signals of a typical size.
    """

    def __init__(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> None:
        super().__init__(plan, hyperparameters, device)
        self._reach = torch.tensor([self.operator_norm**hop or 1.0 for hop in self.hops], device=device)

    def load_matrices(self, blocks: list[Tensor]) -> None:
        super().load_matrices(self.without_factors(blocks))

    def matrices(self) -> list[Tensor]:
        blocks = [block / (self._reach @ torch.linalg.matrix_norm(block, 2)).clamp(min=1e-30) for block in self._blocks]
        blocks[0] = blocks[0] * self.column_factors
        blocks[-1] = blocks[-1] * (self.bound() / self.unit_bound * self.row_factors)
        return blocks

    def bound(self) -> float:
        return self.limit or self.unit_bound


DEFENCE_WEIGHTS: dict[str, type[LayeredWeights]] = {"spectral": _SpectralWeights, "rgcn": _FreeWeights}
