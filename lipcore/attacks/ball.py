"""The changes that a budget allows."""

from dataclasses import dataclass

import torch
from torch import Tensor


def _length(tensor: Tensor) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(tensor, dim=(-2, -1), keepdim=True)
    return length.clamp(min=1e-37)


def _unit(tensor: Tensor) -> Tensor:
    """Scaled by its largest entry first, so that the norm neither underflows nor overflows."""
    tensor = tensor.nan_to_num(0, 0, 0)
    largest = torch.maximum(tensor.amax(dim=(-2, -1), keepdim=True), -tensor.amin(dim=(-2, -1), keepdim=True))
    tensor.div_(largest.clamp(min=1e-37))
    return tensor.div_(_length(tensor))


@dataclass(frozen=True)
class Ball:
    """A change is [..., nodes, columns], and each one of a batch has the whole budget.

    Readings have no box around them: only the budget limits a change.
    """

    norm: str
    budget: float

    def project_(self, change: Tensor) -> Tensor:
        """In place."""
        if self.norm == "linf":
            return change.clamp_(-self.budget, self.budget)
        return change.mul_((self.budget / _length(change)).clamp(max=1))

    def direction(self, gradient: Tensor) -> Tensor:
        """The steepest ascent of norm 1."""
        return gradient.nan_to_num(0).sign_() if self.norm == "linf" else _unit(gradient)

    def step(self, change: Tensor, gradient: Tensor, share: float | Tensor) -> Tensor:
        """Move by a share of the budget."""
        return self.project_(self.direction(gradient).mul_(share * self.budget).add_(change))

    def random(self, free: Tensor, generator: torch.Generator) -> Tensor:
        """`free` is 1 where a reading may change, and 0 elsewhere."""
        return self.step(torch.zeros_like(free), torch.randn(free.shape, generator=generator).to(free) * free, 0.5)
