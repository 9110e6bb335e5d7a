"""Semi-orthogonal weights, which meet the bound by construction and need no projection.

Each layer is the Q of a QR factorisation of its parameters, so its spectral norm is 1 in the bound's units. One learned
gain on the last layer sets the Lipschitz bound, and is clamped at the limit. The weights of trusted features are
unconstrained.

Where a layer reads several hops, they share that one matrix: W_k = θ_k Q, with Σ_k μ^k |θ_k| ≤ 1 and μ = ‖M‖. The layer
is then the graph filter Σ_k θ_k M^k followed by Q, and its factor in the product bound, Σ_k μ^k ‖W_k‖, is at most 1.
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

_TINY = 1e-6


def semi_orthogonal(matrix: Tensor) -> Tensor:
    """Orthonormal rows or columns, whichever are fewer. The signs are fixed, so that it is continuous."""
    if matrix.shape[0] < matrix.shape[1]:
        return semi_orthogonal(matrix.T).T
    q, r = torch.linalg.qr(matrix)
    signs = torch.ones_like(r[0]).copysign(r.detach().diagonal())
    result: Tensor = q * signs
    return result


class GraphFilters:
    """The coefficients θ_k of each layer. A hop has a signed share s_k of the norm: θ_k = s_k / (μ^k Σ_j |s_j|)."""

    def __init__(self, hops: tuple[int, ...], operator_norm: float, layers: int, device: torch.device) -> None:
        self._hops = hops
        self._inverse_norms = torch.tensor([max(operator_norm, 1.0) ** -hop for hop in hops], device=device)
        self.shares = torch.ones(layers, len(hops), device=device, requires_grad=True)

    def coefficients(self, absent: set[tuple[int, int]]) -> Tensor:
        """[layers, hops]. `absent` holds the layer and the hop of each weight that the network lacks."""
        shares = self.shares.clone()
        for position, hop in absent:
            shares[position, self._hops.index(hop)] = 0
        return shares / shares.abs().sum(dim=1, keepdim=True).clamp(min=_TINY) * self._inverse_norms

    def factorise(self, layers: list[Tensor]) -> list[Tensor]:
        """Fits W_k ≈ θ_k W to each layer, [hops, out, in], by a rank-one SVD. It keeps θ, and returns each W."""
        shared = []
        for shares, layer in zip(self.shares, layers, strict=True):
            by_hop = layer.flatten(1) / self._inverse_norms.where(self._inverse_norms > 0, 1)[:, None]
            direction = torch.linalg.svd(by_hop, full_matrices=False).U[:, 0]
            shares.copy_(direction)
            shared.append((direction @ by_hop).view(layer.shape[1:]) * direction.abs().sum())
        return shared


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
        trusted_shape = (len(self.hops) * shapes[0][0], len(trusted))
        self._trusted_weights = torch.zeros(trusted_shape, device=device, requires_grad=True)
        self._order = torch.from_numpy(np.argsort(np.concatenate([untrusted, trusted]))).to(device)
        self._filters = None if self.hops == (1,) else GraphFilters(self.hops, self.operator_norm, len(shapes), device)
        layer_norm = 1.0 if self._filters else self.operator_norm or 1.0
        self._bound_per_gain = self.unit_bound * layer_norm ** len(self.shapes)
        initial_gain = _CLASSIFIER_GAIN if plan.labels.classes else 1.0
        self._log_gain = torch.tensor(math.log(initial_gain), device=device, requires_grad=True)

    def decayed(self) -> list[Tensor]:
        return self._matrices

    def free(self) -> list[Tensor]:
        shares = [self._filters.shares] if self._filters else []
        return [*super().free(), self._log_gain, self._trusted_weights, *shares]

    def load_matrices(self, matrices: list[Tensor]) -> None:
        """The nearest orthogonal matrix is U Vᵀ. The mean singular values move into the gain."""
        first, *rest = self.without_unit_factors(matrices)
        exposed, trusted = first[..., self._order.argsort()].tensor_split([self._matrices[0].shape[1]], dim=-1)
        by_hop = [exposed, *rest]
        untrusted, *later = self._filters.factorise(by_hop) if self._filters else (matrix[0] for matrix in by_hop)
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
        self._trusted_weights.copy_(trusted.flatten(0, 1) / gains[0])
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
        weights = [semi_orthogonal(matrix)[None] for matrix in self._matrices]
        if self._filters:
            coefficients = self._filters.coefficients(self._absent_hops)
            weights = [theta[:, None, None] * weight for theta, weight in zip(coefficients, weights, strict=True)]
        trusted = self._trusted_weights.unflatten(0, weights[0].shape[:2])
        weights[0] = torch.cat([weights[0], trusted], dim=2).index_select(2, self._order) * self.column_factors
        weights[-1] = weights[-1] * (self._log_gain.exp() * self.row_factors)
        return weights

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
