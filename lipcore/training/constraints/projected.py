"""Signed and non-negative weights, held under the envelope bound by projection.

All weights share one flat tensor, so a step costs one copy to the host and back, and none on a CPU.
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
"""Above this share of the limit, the gradient is taken along the constraint."""

_QUIET_START = 1e-3

DFB_ITERATIONS = 5
DFB_TOLERANCE = 0.01
"""DFB stops within this share of the limit. `matrices` scales the rest away."""


class ProjectedWeights(LayeredWeights):
    def __init__(self, plan: TrainingPlan, hyperparameters: Hyperparameters, device: torch.device) -> None:
        super().__init__(plan, hyperparameters, device)
        self._coefficients = self.operator_norm ** np.array(self.hops, float)
        self._into: Floats = np.diag(~plan.trusted / plan.inputs.spread)
        self._out_of: Floats = np.diag(self.activation_gain * plan.outputs.spread)
        self._sizes = [len(self.hops) * outputs * inputs for outputs, inputs in self.shapes]
        self._signed = hyperparameters.weights == "signed"
        start = torch.cat([self._start(position).flatten() for position in range(len(self.shapes))])
        self._blocks(start.numpy())[0][:, :, self.dead] = 0
        if plan.path is not None or plan.options.task == "graph_regression":
            # The layers start nearly silent, so that their first epoch is as good as the linear path or the mean.
            self._blocks(start.numpy())[-1] *= _QUIET_START
        self.flat = start.to(device).requires_grad_()

    def _start(self, position: int) -> Tensor:
        outputs, inputs = self.shapes[position]
        reads = len(self.hops) * inputs
        weights = self.glorot(len(self.hops), outputs, inputs)
        if not self._signed:
            # Positive weights add up instead of cancelling, so they start smaller. None starts at zero.
            weights = weights.abs() * min(1.0, 2 / math.sqrt(reads))
        if not position:
            return weights
        # The projection soon drives weak paths to zero, and an output left with none never recovers. So
        # the hidden units are dealt out to the outputs, and each output starts with strong paths of its own.
        lanes = min(self.shapes[-1][0], outputs, inputs)
        own = torch.arange(outputs)[:, None] % lanes == torch.arange(inputs) % lanes
        return torch.where(own, weights.abs() * (1 if self._signed else 2) + 0.05, 0.3 * weights)

    def _blocks(self, flat: Array) -> list[Array]:
        """A view of each layer, as [hops, out, in]."""
        ends = np.cumsum(self._sizes).tolist()
        return [
            flat[end - size : end].reshape(-1, *shape)
            for end, size, shape in zip(ends, self._sizes, self.shapes, strict=True)
        ]

    def decayed(self) -> list[Tensor]:
        return [self.flat]

    def load_matrices(self, blocks: list[Tensor]) -> None:
        self.flat.copy_(torch.cat([block.flatten() for block in blocks]).clamp(min=-math.inf if self._signed else 0))

    def constrain(self, limit: float | None) -> None:
        self.limit = limit
        self.duals = [np.zeros((len(self._out_of), len(self._into))) for _ in self.shapes]
        self._measure(self.flat.detach().cpu().numpy())
        if limit is not None and self._envelope > limit:
            # Every layer gives up the same share. Biases follow, so a ReLU network keeps its decisions.
            share = (limit / self._envelope) ** (1 / len(self.shapes))
            with torch.no_grad():
                self.flat *= share
            self.scale_biases([share ** (depth + 1) for depth in range(len(self.shapes))])
            self._measure(self.flat.detach().cpu().numpy())

    def restore(self, snapshot: list[Tensor]) -> None:
        super().restore(snapshot)
        self._measure(self.flat.detach().cpu().numpy())

    def matrices(self) -> list[Tensor]:
        blocks = [
            block.view(-1, *shape) for block, shape in zip(self.flat.split(self._sizes), self.shapes, strict=True)
        ]
        if (factor := self._last_factor()) is not None:
            blocks[-1] = blocks[-1] * factor
        return blocks

    def _last_factor(self) -> float | Tensor | None:
        return self.limit / self._envelope if self.limit is not None and self._envelope > self.limit else None

    def bound(self) -> float:
        if self.limit is None:
            self._measure(self.flat.detach().cpu().numpy())
        return min(self._envelope, self.limit or math.inf)

    @torch.no_grad()
    def step(self, optimiser: Adam) -> None:
        if self.limit is not None and self._envelope > NEAR_LIMIT * self.limit:
            self._turn_gradient()
        self._descend(optimiser)
        if self.limit is not None:
            host = self.flat.cpu()
            self._project(host.detach().numpy(), self.limit)
            self.flat.copy_(host)

    def _descend(self, optimiser: Adam) -> None:
        super().step(optimiser)
        if not self._signed:
            self.flat.clamp_(min=0)

    def _measure(self, flat: Array) -> None:
        """Note the envelope ϑ = ‖A_i S_i B_i‖, where S_i = Σ_k μ^k |W_ik| and A_i holds the later layers."""
        self._host = flat
        self._sums = [self._layer_sum(np.abs(block)) for block in self._blocks(flat)]
        self._afters = [self._out_of]
        for total in reversed(self._sums):
            self._afters.insert(0, self._afters[0] @ total)
        self._whole = self._afters.pop(0) * self._into.diagonal()
        try:
            self._envelope = dfb.norm_estimate(self._whole) if np.isfinite(self._whole).all() else math.nan
        except np.linalg.LinAlgError:  # Its square overflows.
            self._envelope = math.nan

    def _layer_sum(self, sizes: Array) -> Floats:
        total: Floats = (self._coefficients[:, None, None] * sizes).sum(axis=0)
        return total

    def _project(self, flat: Array, limit: float) -> None:
        self._measure(flat)
        before = self._into
        for position, block in enumerate(self._blocks(flat)):
            if not self._envelope > limit * (1 + (DFB_TOLERANCE if position else 0)):
                return
            if position:
                before = self._sums[position - 1] @ before
            sizes, self.duals[position] = dfb.project(
                np.abs(block, dtype=np.float64),
                after=self._afters[position],
                before=before,
                coefficients=self._coefficients,
                bound=limit,
                dual=self.duals[position],
                iterations=DFB_ITERATIONS,
                tolerance=DFB_TOLERANCE,
            )
            np.copysign(sizes, block, out=block, casting="same_kind")
            self._measure(flat)

    def _turn_gradient(self) -> None:
        """Remove the part of the gradient that only asks for a larger bound.

        The projection would undo that part, yet it would fill Adam's moments. The result is the gradient of
        the loss with the last layer multiplied by ϑ.detach() / ϑ. Its extra term is −⟨∇W_m, W_m⟩ ∇log ϑ, and
        ∂ϑ/∂|W_ik| = μ^k (A_iᵀ u)(B_i v)ᵀ for the top singular vectors u and v.
        """
        gradient = self.flat.grad
        assert gradient is not None
        last = self._sizes[-1]
        pull = -float(gradient[-last:] @ self.flat[-last:])
        if not pull > 0:
            return
        left = np.linalg.eigh(self._whole @ self._whole.T).eigenvectors[:, -1]
        right = self._into.diagonal() * (left @ self._whole) * (pull / self._envelope**2)
        parts = []
        for after, total in zip(self._afters, self._sums, strict=True):
            parts.append((self._coefficients[:, None, None] * np.outer(left @ after, right)).ravel())
            right = total @ right
        outward = np.concatenate(parts)
        if self._signed:
            outward *= np.sign(self._host)
        gradient += torch.from_numpy(outward).to(gradient)
