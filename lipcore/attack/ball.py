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
    tensor = tensor / tensor.abs().amax(dim=(-2, -1), keepdim=True).clamp(min=1e-37)
    return tensor / _length(tensor)


@dataclass(frozen=True)
class Ball:
    """A change is [..., nodes, columns], and each one of a batch has the whole budget.

    Readings have no box around them: only the budget limits a change.
    """

    norm: str
    budget: float

    def project(self, change: Tensor) -> Tensor:
        if self.norm == "linf":
            return change.clamp(-self.budget, self.budget)
        return change * (self.budget / _length(change)).clamp(max=1)

    def direction(self, gradient: Tensor) -> Tensor:
        """The steepest ascent of norm 1."""
        return gradient.nan_to_num(0).sign() if self.norm == "linf" else _unit(gradient)

    def step(self, change: Tensor, gradient: Tensor, share: float | Tensor) -> Tensor:
        """Move by a share of the budget."""
        return self.project(change + self.direction(gradient) * (share * self.budget))

    def random(self, free: Tensor, generator: torch.Generator) -> Tensor:
        """`free` is 1 where a reading may change, and 0 elsewhere."""
        return self.step(torch.zeros_like(free), torch.randn(free.shape, generator=generator).to(free) * free, 0.5)
