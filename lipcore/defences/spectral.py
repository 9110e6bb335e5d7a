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
        self._hop_norms = torch.tensor([self.operator_norm**hop or 1.0 for hop in self.hops], device=device)

    def load_matrices(self, matrices: list[Tensor]) -> None:
        super().load_matrices(self.without_unit_factors(matrices))

    def matrices(self) -> list[Tensor]:
        matrices = [
            matrix / (self._hop_norms @ torch.linalg.matrix_norm(matrix, 2)).clamp(min=1e-30)
            for matrix in self._matrices
        ]
        matrices[0] = matrices[0] * self.column_factors
        matrices[-1] = matrices[-1] * (self.bound() / self.unit_bound * self.row_factors)
        return matrices

    def bound(self) -> float:
        return self.limit or self.unit_bound


class SpectralNormalisation(Defence):
    requires: ClassVar = {"weights": ("signed", None)}
    bounds_layer_norms = True

    def new_weights(
        self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device
    ) -> SpectralWeights:
        return SpectralWeights(plan, hyperparameters, device)
