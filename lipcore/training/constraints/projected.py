"""Signed and non-negative weights, kept under the bound by projected gradient descent with the DFB projection.

The constrained quantity is the envelope bound ϑ = ‖S_m ⋯ S_1‖, where S_i = Σ_k μ^k |W_ik| for layer i and μ = ‖M‖.
After each Adam step, `dfb.project` projects the layers one at a time until ϑ is within the limit.

All weights share one flat tensor, so a step on a GPU needs one copy to the host and one back.
"""

import math

import numpy as np
import torch
from torch import Tensor

from lipcore.graph.arrays import Array
from lipcore.numerics.adam import Adam
from lipcore.numerics.rounding import Floats
from lipcore.training.constraints import dfb
from lipcore.training.constraints.base import LayeredWeights
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan

NEAR_LIMIT = 0.98
"""Above this fraction of the limit, the gradient is made tangent to the constraint."""

_SMALL_INIT = 1e-3

DFB_ITERATIONS = 5
DFB_TOLERANCE = 0.01
"""DFB stops within this fraction of the limit. `matrices` rescales the last layer to remove the rest."""


class ProjectedWeights(LayeredWeights):
    def __init__(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> None:
        super().__init__(plan, hyperparameters, device)
        self._coefficients = self.operator_norm ** np.array(self.hops, float)
        self._input_factor: Floats = np.diag(~plan.trusted / plan.inputs.spread)
        self._output_factor: Floats = np.diag(self.activation_gain * plan.outputs.spread)
        self._layer_sizes = [len(self.hops) * outputs * inputs for outputs, inputs in self.shapes]
        self._signed = hyperparameters.weights == "signed"
        initial = torch.cat([self._initial_weights(position).flatten() for position in range(len(self.shapes))])
        self._layer_views(initial.numpy())[0][:, :, self.dead] = 0
        for position, hop in self._absent_hops:
            self._layer_views(initial.numpy())[position][self.hops.index(hop)] = 0
        if plan.path is not None or plan.options.task == "graph_regression":
            # The output layer starts near zero, so that epoch 0 is as good as the linear path or the mean.
            self._layer_views(initial.numpy())[-1] *= _SMALL_INIT
        self.flat = initial.to(device).requires_grad_()

    def _initial_weights(self, position: int) -> Tensor:
        outputs, inputs = self.shapes[position]
        fan_in = len(self.hops) * inputs
        weights = self.glorot(len(self.hops), outputs, inputs)
        if not self._signed:
            # Positive weights add up instead of cancelling, so they start smaller. None starts at zero.
            weights = weights.abs() * min(1.0, 2 / math.sqrt(fan_in))
        if not position:
            return weights
        # The projection soon drives weak paths to zero, and an output left with none never recovers. So
        # the hidden units are divided among the outputs, and each output starts with large weights to its group.
        groups = min(self.shapes[-1][0], outputs, inputs)
        on_diagonal = torch.arange(outputs)[:, None] % groups == torch.arange(inputs) % groups
        return torch.where(on_diagonal, weights.abs() * (1 if self._signed else 2) + 0.05, 0.3 * weights)

    def _layer_views(self, flat: Array) -> list[Array]:
        """A view of each layer, as [hops, out, in]."""
        ends = np.cumsum(self._layer_sizes).tolist()
        return [
            flat[end - size : end].reshape(-1, *shape)
            for end, size, shape in zip(ends, self._layer_sizes, self.shapes, strict=True)
        ]

    def decayed(self) -> list[Tensor]:
        return [self.flat]

    def load_matrices(self, layers: list[Tensor]) -> None:
        self.flat.copy_(torch.cat([layer.flatten() for layer in layers]).clamp(min=-math.inf if self._signed else 0))

    def constrain(self, limit: float | None) -> None:
        self.limit = limit
        self.duals = [np.zeros((len(self._output_factor), len(self._input_factor))) for _ in self.shapes]
        self._update_envelope(self.flat.detach().cpu().numpy())
        if limit is not None and self._envelope > limit:
            # All layers shrink by the same factor. The biases follow, so a ReLU network keeps its predicted classes.
            factor = (limit / self._envelope) ** (1 / len(self.shapes))
            with torch.no_grad():
                self.flat *= factor
            self.scale_biases([factor ** (depth + 1) for depth in range(len(self.shapes))])
            self._update_envelope(self.flat.detach().cpu().numpy())

    def restore(self, snapshot: list[Tensor]) -> None:
        super().restore(snapshot)
        self._update_envelope(self.flat.detach().cpu().numpy())

    def matrices(self) -> list[Tensor]:
        layers = [
            layer.view(-1, *shape) for layer, shape in zip(self.flat.split(self._layer_sizes), self.shapes, strict=True)
        ]
        if (factor := self._last_factor()) is not None:
            layers[-1] = layers[-1] * factor
        return layers

    def _last_factor(self) -> float | Tensor | None:
        """The factor on the last layer that removes what DFB left above the limit."""
        return self.limit / self._envelope if self.limit is not None and self._envelope > self.limit else None

    def bound(self) -> float:
        if self.limit is None:
            self._update_envelope(self.flat.detach().cpu().numpy())
        return min(self._envelope, self.limit or math.inf)

    @torch.no_grad()
    def step(self, optimiser: Adam) -> None:
        if self.limit is not None and self._envelope > NEAR_LIMIT * self.limit:
            self._remove_outward_gradient()
        self._optimiser_step(optimiser)
        if self.limit is not None:
            host = self.flat.cpu()
            self._project(host.detach().numpy(), self.limit)
            self.flat.copy_(host)

    def _optimiser_step(self, optimiser: Adam) -> None:
        super().step(optimiser)
        if not self._signed:
            self.flat.clamp_(min=0)

    def _update_envelope(self, flat: Array) -> None:
        """Computes ϑ, and caches each layer's sum S_i and the product A_i of the layers after it."""
        self._host_weights = flat
        self._layer_sums = [self._layer_sum(np.abs(layer)) for layer in self._layer_views(flat)]
        self._later_products = [self._output_factor]
        for layer_sum in reversed(self._layer_sums):
            self._later_products.insert(0, self._later_products[0] @ layer_sum)
        self._product = self._later_products.pop(0) * self._input_factor.diagonal()
        try:
            self._envelope = dfb.norm_estimate(self._product) if np.isfinite(self._product).all() else math.nan
        except np.linalg.LinAlgError:  # Its square overflows.
            self._envelope = math.nan

    def _layer_sum(self, magnitudes: Array) -> Floats:
        layer_sum: Floats = (self._coefficients[:, None, None] * magnitudes).sum(axis=0)
        return layer_sum

    def _project(self, flat: Array, limit: float) -> None:
        """Projects the layers in place, from first to last, and stops as soon as the bound is met."""
        self._update_envelope(flat)
        before = self._input_factor
        for position, layer in enumerate(self._layer_views(flat)):
            if not self._envelope > limit * (1 + (DFB_TOLERANCE if position else 0)):
                return
            if position:
                before = self._layer_sums[position - 1] @ before
            magnitudes, self.duals[position] = dfb.project(
                np.abs(layer, dtype=np.float64),
                after=self._later_products[position],
                before=before,
                coefficients=self._coefficients,
                bound=limit,
                dual=self.duals[position],
                iterations=DFB_ITERATIONS,
                tolerance=DFB_TOLERANCE,
            )
            np.copysign(magnitudes, layer, out=layer, casting="same_kind")
            self._update_envelope(flat)

    def _remove_outward_gradient(self) -> None:
        """Remove the component of the gradient whose only effect is to raise the bound.

        The projection would undo it, yet it would dominate Adam's moments. The result is the gradient of
        the loss with the last layer multiplied by ϑ.detach() / ϑ. Its extra term is −⟨∇W_m, W_m⟩ ∇log ϑ, and
        ∂ϑ/∂|W_ik| = μ^k (A_iᵀ u)(B_i v)ᵀ for the top singular vectors u and v.
        """
        gradient = self.flat.grad
        assert gradient is not None
        last = self._layer_sizes[-1]
        outward_slope = -float(gradient[-last:] @ self.flat[-last:])
        if not outward_slope > 0:
            return
        left = np.linalg.eigh(self._product @ self._product.T).eigenvectors[:, -1]
        right = self._input_factor.diagonal() * (left @ self._product) * (outward_slope / self._envelope**2)
        parts = []
        for after, layer_sum in zip(self._later_products, self._layer_sums, strict=True):
            parts.append((self._coefficients[:, None, None] * np.outer(left @ after, right)).ravel())
            right = layer_sum @ right
        outward = np.concatenate(parts)
        if self._signed:
            outward *= np.sign(self._host_weights)
        gradient += torch.from_numpy(outward).to(gradient)
