"""Attack objectives: a differentiable loss to maximise, and the severity by which iterates are ranked."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from lipcore.attacks.plan import AttackPlan
from lipcore.graph.graph import UNLABELLED

_TEMPERATURES = (0.5, 0.005)
"""The initial and final temperatures of the method `smooth`, as fractions of the median margin."""


class AttackObjective(ABC):
    """Both methods take the outputs at the scored nodes, [B, nodes, outputs], and return one value per example."""

    @abstractmethod
    def loss(self, name: str | None, outputs: Tensor, progress: float) -> Tensor:
        """`progress` runs from 0 to 1 over a run. A `name` of None means the loss of the method `smooth`."""

    @abstractmethod
    def severity(self, outputs: Tensor) -> Tensor: ...


class ClassificationObjective(AttackObjective):
    """The losses are cross-entropy ("ce"), the difference of logits ("dl") and its ratio form from Auto-PGD ("dlr").

    The severity is the number of nodes at which the attack succeeds.
    """

    def __init__(self, plan: AttackPlan, clean: Tensor) -> None:
        truth = torch.from_numpy(plan.truth).to(clean.device)
        self._labelled = truth != UNLABELLED
        classes = truth.clamp(min=0) if plan.target_column is None else torch.full_like(truth, plan.target_column)
        self._classes = classes[..., None]
        self._sign = 1 if plan.target_column is None else -1
        margins = self._margins(clean)
        self._median_margin = float(margins[self._labelled & (margins > 0)].median().nan_to_num(1))

    def _margins(self, logits: Tensor) -> Tensor:
        """The logit margins, [B, nodes], which are positive where the attack has not yet succeeded."""
        best_other = logits.scatter(-1, self._classes, -torch.inf).amax(dim=-1)
        return self._sign * (logits.gather(-1, self._classes)[..., 0] - best_other)

    def loss(self, name: str | None, outputs: Tensor, progress: float) -> Tensor:
        return -(self._negated_node_losses(name, outputs, progress) * self._labelled).sum(dim=1)

    def _negated_node_losses(self, name: str | None, outputs: Tensor, progress: float) -> Tensor:
        if name == "ce":
            return self._sign * outputs.log_softmax(dim=-1).gather(-1, self._classes)[..., 0]
        margins = self._margins(outputs)
        if name == "dlr":
            top = outputs.topk(3, dim=-1).values
            return margins / (top[..., 0] - top[..., 2] + 1e-12 * self._median_margin)
        if name == "dl":
            return margins
        # The sigmoid saturates, so no budget goes to nodes that have already flipped or are far from flipping.
        initial, final = _TEMPERATURES
        temperature: float = self._median_margin * initial * (final / initial) ** progress
        return (margins / temperature).clamp(-30, 30).sigmoid()

    def severity(self, outputs: Tensor) -> Tensor:
        return ((self._margins(outputs) < 0) & self._labelled).sum(dim=1)


class RegressionObjective(AttackObjective):
    """The squared error in raw units, divided by the largest output scale."""

    def __init__(self, plan: AttackPlan, clean: Tensor) -> None:
        units = plan.model.output_units.at(plan.targets)
        truth = torch.from_numpy((plan.truth - units.offset) / units.scale).to(clean)
        self._weights = torch.from_numpy(units.scale / units.scale.max()).to(clean) * ~truth.isnan()
        self._truth = truth.nan_to_num()

    def loss(self, name: str | None, outputs: Tensor, progress: float) -> Tensor:
        return self.severity(outputs)

    def severity(self, outputs: Tensor) -> Tensor:
        return ((outputs - self._truth) * self._weights).double().square().sum(dim=(1, 2))
