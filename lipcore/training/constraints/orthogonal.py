"""Semi-orthogonal weights, which meet the bound by construction and need no projection.

Each layer is the Q of a QR factorisation of its parameters, so its spectral norm is 1 in the bound's units. One learned
gain on the last layer sets the Lipschitz bound, and is clamped at the limit. The weights of trusted features are
unconstrained.
"""

import math

import numpy as np
import torch
from torch import Tensor

from lipcore.numerics.adam import Adam
from lipcore.training.constraints.base import LayeredWeights
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan

_CLASSIFIER_GAIN = 10.0
"""A classifier's initial gain, if the limit allows it. It gives confident logits from standardised inputs."""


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
        untrusted = np.flatnonzero(~plan.trusted)
        trusted = np.flatnonzero(plan.trusted)
        shapes = [(self.shapes[0][0], len(untrusted)), *self.shapes[1:]]
        self._matrices = [
            semi_orthogonal(torch.randn(shape, generator=self.generator)).contiguous().to(device).requires_grad_()
            for shape in shapes
        ]
        self._trusted_weights = torch.zeros(shapes[0][0], len(trusted), device=device, requires_grad=True)
        self._order = torch.from_numpy(np.argsort(np.concatenate([untrusted, trusted]))).to(device)
        self._bound_per_gain = self.unit_bound * self.operator_norm ** len(self.shapes)
        initial_gain = _CLASSIFIER_GAIN if plan.labels.classes else 1.0
        self._log_gain = torch.tensor(math.log(initial_gain), device=device, requires_grad=True)

    def decayed(self) -> list[Tensor]:
        return self._matrices

    def free(self) -> list[Tensor]:
        return [*super().free(), self._log_gain, self._trusted_weights]

    def load_matrices(self, matrices: list[Tensor]) -> None:
        """The nearest orthogonal matrix is U Vᵀ. The mean singular values move into the gain."""
        first, *later = (matrix[0] for matrix in self.without_unit_factors(matrices))
        untrusted, trusted = first[:, self._order.argsort()].tensor_split([self._matrices[0].shape[1]], dim=1)
        if len(dead := np.flatnonzero(self.dead[~self.trusted])[: len(untrusted)]):
            # The columns of constant features are stored as zeros. Fill them in to make the rows orthogonal again.
            values, vectors = torch.linalg.eigh(untrusted @ untrusted.T)
            untrusted[:, dead] = (vectors * (values[-1] - values).sqrt())[:, : len(dead)]
        mean_singular_values = []
        for parameter, matrix in zip(self._matrices, [untrusted, *later], strict=True):
            left, values, right = torch.linalg.svd(matrix, full_matrices=False)
            parameter.copy_(left @ right)
            mean_singular_values.append(values.mean().clamp(min=1e-10))
        gains = torch.stack(mean_singular_values).cumprod(dim=0)
        self._log_gain.copy_(gains[-1].log())
        self._trusted_weights.copy_(trusted / gains[0])
        self.scale_biases([*(1 / gains[:-1]), 1.0])

    @torch.no_grad()
    def constrain(self, limit: float | None) -> None:
        self.limit = limit
        log_gain_before = self._log_gain.clone()
        self._cap_gain()
        self.scale_biases([*(1.0 for _ in self.shapes[1:]), (self._log_gain - log_gain_before).exp()])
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

    def bound_on_device(self) -> Tensor:
        return self._log_gain.detach().exp() * self._bound_per_gain

    @torch.no_grad()
    def step(self, optimiser: Adam) -> None:
        super().step(optimiser)
        self._cap_gain()

    def _cap_gain(self) -> None:
        if self.limit is not None:
            self._log_gain.clamp_(max=math.log(self.limit / self._bound_per_gain))
