"""Spectral normalisation (Miyato et al., "Spectral Normalization for Generative Adversarial Networks").

Each layer is divided by Σ_k μ^k ‖W_k‖, with exact norms and in the bound's units. With a limit, the last is then scaled
to make the product bound equal it. Without one, every layer keeps a norm of 1 on signals of a typical size.
"""

from typing import ClassVar

import torch
from torch import Tensor

from lipcore.defences.base import Defence, FreeWeights
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan


class SpectralWeights(FreeWeights):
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


class SpectralNormalisation(Defence):
    requires: ClassVar = {"weights": ("signed", None)}
    bounds_layer_norms = True

    def new_weights(
        self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device
    ) -> SpectralWeights:
        return SpectralWeights(plan, hyperparameters, device)
