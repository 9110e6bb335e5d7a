"""The ℓ2 or ℓ∞ ball of the perturbations that a budget ε allows."""

from dataclasses import dataclass

import torch
from torch import Tensor


def _l2_norm(tensor: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(tensor, dim=(-2, -1), keepdim=True)
    return norm.clamp(min=1e-37)


def _normalised(tensor: Tensor) -> Tensor:
    """Divides by the largest entry first, so that the norm neither underflows nor overflows."""
    tensor = tensor.nan_to_num(0, 0, 0)
    largest = torch.maximum(tensor.amax(dim=(-2, -1), keepdim=True), -tensor.amin(dim=(-2, -1), keepdim=True))
    tensor.div_(largest.clamp(min=1e-37))
    return tensor.div_(_l2_norm(tensor))


@dataclass(frozen=True)
class Ball:
    """A perturbation is [..., nodes, columns], and each one in a batch has the whole budget.

    Unlike pixels, features have no valid range to clip to. Only the budget limits a perturbation.
    """

    norm: str
    budget: float

    def project_(self, perturbation: Tensor) -> Tensor:
        """Projects on the ball, in place."""
        if self.norm == "linf":
            return perturbation.clamp_(-self.budget, self.budget)
        return perturbation.mul_((self.budget / _l2_norm(perturbation)).clamp(max=1))

    def direction(self, gradient: Tensor) -> Tensor:
        """The direction of steepest ascent, with norm 1."""
        return gradient.nan_to_num(0).sign_() if self.norm == "linf" else _normalised(gradient)

    def step(self, perturbation: Tensor, gradient: Tensor, step_size: float | Tensor) -> Tensor:
        """One step of projected gradient ascent. `step_size` is a fraction of the budget."""
        return self.project_(self.direction(gradient).mul_(step_size * self.budget).add_(perturbation))

    def random(self, mask: Tensor, generator: torch.Generator) -> Tensor:
        """A random start at half the budget. `mask` is 1 where a feature may be perturbed, and 0 elsewhere."""
        return self.step(torch.zeros_like(mask), torch.randn(mask.shape, generator=generator).to(mask) * mask, 0.5)
