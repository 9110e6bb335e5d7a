"""The attack methods. Each maximises a loss within a ball, and `GradientAscent` keeps the strongest iterate.

The examples of a batch are attacked independently. Perturbations are [B, attacked nodes, columns], and losses are [B,
1, 1].
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from lipcore.attacks.ball import Ball
from lipcore.attacks.objectives import AttackObjective
from lipcore.attacks.plan import AttackRun
from lipcore.attacks.surrogate import Surrogate

_MOMENTUM = 0.6
_INITIAL_STEP_SIZE = 1.0


class GradientAscent:
    """Evaluates the iterates of one run, and keeps the strongest for each example in `best`."""

    def __init__(
        self,
        surrogate: Surrogate,
        objective: AttackObjective,
        run: AttackRun,
        start: Tensor,
        on_step: Callable[[], None],
    ) -> None:
        self._surrogate = surrogate
        self._objective = objective
        self._on_step = on_step
        self.run = run
        self.best = start
        self._best_severity = start.new_full((len(start), 1, 1), -math.inf, dtype=torch.float64)

    @torch.enable_grad()
    def loss_and_gradient(self, perturbation: Tensor, step: int) -> tuple[Tensor, Tensor]:
        point = perturbation.detach().requires_grad_()
        outputs = self._surrogate(point)
        loss = self._objective.loss(self.run.loss, outputs, step / self.run.steps)
        (gradient,) = torch.autograd.grad(loss.sum(), point)
        severity = self._objective.severity(outputs.detach()).double()[:, None, None]
        self.best, self._best_severity = _select(
            severity >= self._best_severity, (perturbation, severity), (self.best, self._best_severity)
        )
        self._on_step()
        return loss.detach()[:, None, None], gradient


def _select(condition: Tensor, if_true: Sequence[Tensor], if_false: Sequence[Tensor]) -> Sequence[Tensor]:
    if len(condition) == 1:
        return if_true if condition else if_false
    return [torch.where(condition, first, second) for first, second in zip(if_true, if_false, strict=True)]


def pgd(ascent: GradientAscent, ball: Ball, perturbation: Tensor) -> None:
    """Projected gradient descent (PGD) on the negated loss. With 100 steps, the step size is ε / 30.

    Madry et al., "Towards Deep Learning Models Resistant to Adversarial Attacks".
    """
    for step in range(ascent.run.steps + 1):
        perturbation = ball.step(
            perturbation, ascent.loss_and_gradient(perturbation, step)[1], min(100 / 30 / ascent.run.steps, 1)
        )


def apgd(ascent: GradientAscent, ball: Ball, perturbation: Tensor) -> None:
    """Auto-PGD: PGD with momentum. At ever closer checkpoints, a stalled run halves its step and returns to its best.

    Croce and Hein, "Reliable Evaluation of Adversarial Robustness with an Ensemble of Diverse Parameter-free Attacks".
    """
    steps = ascent.run.steps
    previous = perturbation
    loss, gradient = ascent.loss_and_gradient(perturbation, 0)
    best: Sequence[Tensor] = (loss, perturbation, gradient)
    best_at_checkpoint = loss
    step_size = perturbation.new_full(loss.shape, 2.0)
    interval = 0.22
    steps_since_checkpoint = 0
    increases = torch.zeros_like(step_size)
    halved = torch.zeros_like(step_size, dtype=torch.bool)
    for step in range(1, steps + 1):
        candidate = ball.step(perturbation, gradient, step_size)
        if step > 1:
            candidate = ball.project_(
                candidate.sub_(perturbation).mul_(0.75).add_(perturbation).add_(perturbation - previous, alpha=0.25)
            )
        previous = perturbation
        perturbation = candidate
        previous_loss = loss
        loss, gradient = ascent.loss_and_gradient(perturbation, step)
        steps_since_checkpoint += 1
        increases += loss > previous_loss
        best = _select(loss > best[0], (loss, perturbation, gradient), best)
        if steps_since_checkpoint >= interval * steps:
            halved = (increases < 0.75 * steps_since_checkpoint) | (~halved & (best[0] <= best_at_checkpoint))
            step_size, loss, perturbation, gradient = _select(
                halved, (step_size / 2, *best), (step_size, loss, perturbation, gradient)
            )
            interval = max(interval - 0.03, 0.06)
            steps_since_checkpoint = 0
            increases.zero_()
            best_at_checkpoint = best[0]


def smooth(ascent: GradientAscent, ball: Ball, perturbation: Tensor) -> None:
    """Momentum on normalised gradients with a decaying step size, for a smoothed count of misclassified nodes."""
    momentum = torch.zeros_like(perturbation)
    unit = Ball("l2", 1)
    for step in range(ascent.run.steps + 1):
        momentum = unit.direction(ascent.loss_and_gradient(perturbation, step)[1]).add_(momentum, alpha=_MOMENTUM)
        perturbation = ball.step(perturbation, momentum, _INITIAL_STEP_SIZE * (1.02 - step / ascent.run.steps) ** 2)


METHODS = {"pgd": pgd, "apgd": apgd, "smooth": smooth}
