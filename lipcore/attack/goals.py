"""What an attack wants: a loss to climb, and the harm by which its iterates are ranked."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lipcore.attack.plan import AttackPlan

_TEMPERATURES = (0.5, 0.005)
"""The first and last of `smooth`, as shares of the median margin."""


class Goal(ABC):
    """Both methods take the outputs at the scored nodes."""

    @abstractmethod
    def loss(self, name: str | None, outputs: Tensor, done: float) -> Tensor:
        """`done` is the share of the run that has passed. No `name` means the loss of `smooth`."""

    @abstractmethod
    def harm(self, outputs: Tensor) -> Tensor: ...


class WrongClasses(Goal):
    def __init__(self, plan: AttackPlan, clean: Tensor) -> None:
        truth = torch.from_numpy(plan.truth).to(clean.device)
        self._classes, self._sign = (truth, 1) if plan.aim is None else (torch.full_like(truth, plan.aim), -1)
        margins = self._margins(clean)
        self._typical = float(margins[margins > 0].median().nan_to_num(1))

    def _margins(self, scores: Tensor) -> Tensor:
        """Positive at each node that the attack has yet to win."""
        own = self._classes[:, None]
        rival = scores.scatter(1, own, -torch.inf).amax(dim=1)
        return self._sign * (scores.gather(1, own)[:, 0] - rival)

    def loss(self, name: str | None, outputs: Tensor, done: float) -> Tensor:
        if name == "ce":
            return self._sign * cross_entropy(outputs, self._classes, reduction="sum")
        margins = self._margins(outputs)
        if name == "dlr":
            top = outputs.topk(3, dim=1).values
            return -(margins / (top[:, 0] - top[:, 2] + 1e-12 * self._typical)).sum()
        if name == "dl":
            return -margins.sum()
        # Nodes that are won, or far out of reach, take no budget.
        warm, cold = _TEMPERATURES
        temperature: float = self._typical * warm * (cold / warm) ** done
        return -(margins / temperature).clamp(-30, 30).sigmoid().sum()

    def harm(self, outputs: Tensor) -> Tensor:
        return (self._margins(outputs) < 0).sum()


class LargeErrors(Goal):
    """The squared error in raw units, divided by the largest output scale."""

    def __init__(self, plan: AttackPlan, clean: Tensor) -> None:
        units = plan.model.output_units
        truth = torch.from_numpy((plan.truth - units.offset) / units.scale).to(clean)
        self._weights = torch.from_numpy(units.scale / units.scale.max()).to(clean) * ~truth.isnan()
        self._truth = truth.nan_to_num()

    def loss(self, name: str | None, outputs: Tensor, done: float) -> Tensor:
        return self.harm(outputs)

    def harm(self, outputs: Tensor) -> Tensor:
        return ((outputs - self._truth) * self._weights).double().square().sum()
