"""Orthogonal weights, for which the product bound is the tight one.

Each layer is the Q of a QR factorisation of its parameters, so it is semi-orthogonal in the bound's units.
One gain on the last layer carries the whole bound. The weights of trusted features are free.
"""

import math

import numpy as np
import torch
from torch import Tensor

from lipcore.numerics.adam import Adam
from lipcore.training.constraints.base import LayeredWeights
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan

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


class OrthogonalWeights(LayeredWeights):
    def __init__(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> None:
        super().__init__(plan, hyperparameters, device)
        exposed = np.flatnonzero(~plan.trusted)
        trusted = np.flatnonzero(plan.trusted)
        shapes = [(self.shapes[0][0], len(exposed)), *self.shapes[1:]]
        self._matrices = [
            semi_orthogonal(torch.randn(shape, generator=self.generator)).contiguous().to(device).requires_grad_()
            for shape in shapes
        ]
        self._trusted_weights = torch.zeros(shapes[0][0], len(trusted), device=device, requires_grad=True)
        self._order = torch.from_numpy(np.argsort(np.concatenate([exposed, trusted]))).to(device)
        self._bound_per_gain = self.unit_bound * self.operator_norm ** len(self.shapes)
        start = _CLASS_GAIN if plan.labels.classes else 1.0
        self._log_gain = torch.tensor(math.log(start), device=device, requires_grad=True)

    def decayed(self) -> list[Tensor]:
        return self._matrices

    def free(self) -> list[Tensor]:
        return [*super().free(), self._log_gain, self._trusted_weights]

    def load_matrices(self, blocks: list[Tensor]) -> None:
        """The nearest orthogonal matrix is U Vᵀ. The mean singular values move into the gain."""
        first, *later = (block[0] for block in self.without_factors(blocks))
        exposed, trusted = first[:, self._order.argsort()].tensor_split([self._matrices[0].shape[1]], dim=1)
        if len(dead := np.flatnonzero(self.dead[~self.trusted])[: len(exposed)]):
            # These columns are stored as zeros. They get back what the others lack to be orthogonal.
            values, vectors = torch.linalg.eigh(exposed @ exposed.T)
            exposed[:, dead] = (vectors * (values[-1] - values).sqrt())[:, : len(dead)]
        sizes = []
        for own, matrix in zip(self._matrices, [exposed, *later], strict=True):
            left, values, right = torch.linalg.svd(matrix, full_matrices=False)
            own.copy_(left @ right)
            sizes.append(values.mean().clamp(min=1e-10))
        gains = torch.stack(sizes).cumprod(dim=0)
        self._log_gain.copy_(gains[-1].log())
        self._trusted_weights.copy_(trusted / gains[0])
        self.scale_biases([*(1 / gains[:-1]), 1.0])

    @torch.no_grad()
    def constrain(self, limit: float | None) -> None:
        self.limit = limit
        before = self._log_gain.clone()
        self._cap_gain()
        self.scale_biases([*(1.0 for _ in self.shapes[1:]), (self._log_gain - before).exp()])
        for matrix in self._matrices:
            matrix.copy_(semi_orthogonal(matrix))

    def matrices(self) -> list[Tensor]:
        weights = [semi_orthogonal(matrix) for matrix in self._matrices]
        weights[0] = (
            torch.cat([weights[0], self._trusted_weights], dim=1).index_select(1, self._order) * self.column_factors
        )
        weights[-1] = weights[-1] * (self._log_gain.exp() * self.row_factors)
        return [weight[None] for weight in weights]

    def bound(self) -> float:
        return min(float(self._log_gain.detach().exp()) * self._bound_per_gain, self.limit or math.inf)

    def gauge(self) -> Tensor:
        return self._log_gain.detach().exp() * self._bound_per_gain

    @torch.no_grad()
    def step(self, optimiser: Adam) -> None:
        super().step(optimiser)
        self._cap_gain()

    def _cap_gain(self) -> None:
        if self.limit is not None:
            self._log_gain.clamp_(max=math.log(self.limit / self._bound_per_gain))
