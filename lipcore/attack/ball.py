"""The changes that a budget allows."""

from dataclasses import dataclass

import torch
from torch import Tensor


def _unit(tensor: Tensor) -> Tensor:
    """Scaled by its largest entry first, so that the norm neither underflows nor overflows."""
    tensor = tensor.nan_to_num(0, 0, 0)
    tensor = tensor / tensor.abs().max().clamp(min=1e-37)
    unit: Tensor = tensor / torch.linalg.vector_norm(tensor).clamp(min=1e-37)
    return unit


@dataclass(frozen=True)
class Ball:
    """Readings have no box around them: only the budget limits a change."""

    norm: str
    budget: float

    def project(self, change: Tensor) -> Tensor:
        if self.norm == "linf":
            return change.clamp(-self.budget, self.budget)
        inside: Tensor = change * (self.budget / torch.linalg.vector_norm(change).clamp(min=1e-37)).clamp(max=1)
        return inside

    def direction(self, gradient: Tensor) -> Tensor:
        """The steepest ascent of norm 1."""
        return gradient.nan_to_num(0).sign() if self.norm == "linf" else _unit(gradient)

    def step(self, change: Tensor, gradient: Tensor, share: float) -> Tensor:
        """Move by a share of the budget."""
        return self.project(torch.add(change, self.direction(gradient), alpha=share * self.budget))

    def random(self, like: Tensor, generator: torch.Generator) -> Tensor:
        return self.step(torch.zeros_like(like), torch.randn(like.shape, generator=generator).to(like), 0.5)
