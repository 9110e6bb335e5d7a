"""What an attack wants: a loss to climb, and the harm by which its iterates are ranked."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from lipcore.attacks.plan import AttackPlan
from lipcore.graph.graph import UNLABELLED

_TEMPERATURES = (0.5, 0.005)
"""The first and last of `smooth`, as shares of the median margin."""


class AttackObjective(ABC):
    """Both methods take the outputs at the scored nodes, [B, n, outputs], and give one number per example."""

    @abstractmethod
    def loss(self, name: str | None, outputs: Tensor, done: float) -> Tensor:
        """`done` is the share of the run that has passed. No `name` means the loss of `smooth`."""

    @abstractmethod
    def harm(self, outputs: Tensor) -> Tensor: ...


class ClassificationObjective(AttackObjective):
    def __init__(self, plan: AttackPlan, clean: Tensor) -> None:
        truth = torch.from_numpy(plan.truth).to(clean.device)
        self._known = truth != UNLABELLED
        aims = truth.clamp(min=0) if plan.aim is None else torch.full_like(truth, plan.aim)
        self._classes = aims[..., None]
        self._sign = 1 if plan.aim is None else -1
        margins = self._margins(clean)
        self._typical = float(margins[self._known & (margins > 0)].median().nan_to_num(1))

    def _margins(self, scores: Tensor) -> Tensor:
        """Positive at each node that the attack has yet to win."""
        rival = scores.scatter(-1, self._classes, -torch.inf).amax(dim=-1)
        return self._sign * (scores.gather(-1, self._classes)[..., 0] - rival)

    def loss(self, name: str | None, outputs: Tensor, done: float) -> Tensor:
        return -(self._resistance(name, outputs, done) * self._known).sum(dim=1)

    def _resistance(self, name: str | None, outputs: Tensor, done: float) -> Tensor:
        if name == "ce":
            return self._sign * outputs.log_softmax(dim=-1).gather(-1, self._classes)[..., 0]
        margins = self._margins(outputs)
        if name == "dlr":
            top = outputs.topk(3, dim=-1).values
            return margins / (top[..., 0] - top[..., 2] + 1e-12 * self._typical)
        if name == "dl":
            return margins
        # Nodes that are won, or far out of reach, take no budget.
        warm, cold = _TEMPERATURES
        temperature: float = self._typical * warm * (cold / warm) ** done
        return (margins / temperature).clamp(-30, 30).sigmoid()

    def harm(self, outputs: Tensor) -> Tensor:
        return ((self._margins(outputs) < 0) & self._known).sum(dim=1)


class RegressionObjective(AttackObjective):
    """The squared error in raw units, divided by the largest output scale."""

    def __init__(self, plan: AttackPlan, clean: Tensor) -> None:
        units = plan.model.output_units.at(plan.targets)
        truth = torch.from_numpy((plan.truth - units.offset) / units.scale).to(clean)
        self._weights = torch.from_numpy(units.scale / units.scale.max()).to(clean) * ~truth.isnan()
        self._truth = truth.nan_to_num()

    def loss(self, name: str | None, outputs: Tensor, done: float) -> Tensor:
        return self.harm(outputs)

    def harm(self, outputs: Tensor) -> Tensor:
        return ((outputs - self._truth) * self._weights).double().square().sum(dim=(1, 2))
