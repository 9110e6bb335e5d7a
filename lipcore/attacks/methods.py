"""The searches. Each climbs a loss inside a ball, and `GradientAscent` keeps the most harmful point that it passed.

A batch of examples is searched at once, each on its own. Their losses are [B, 1, 1].
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from lipcore.attacks.ball import Ball
from lipcore.attacks.objectives import AttackObjective
from lipcore.attacks.plan import Run
from lipcore.attacks.surrogate import Surrogate

_MOMENTUM = 0.6
_FIRST_STEP = 1.0


class GradientAscent:
    def __init__(
        self, surrogate: Surrogate, goal: AttackObjective, run: Run, start: Tensor, tick: Callable[[], None]
    ) -> None:
        self._surface = surrogate
        self._goal = goal
        self._tick = tick
        self.run = run
        self.best = start
        self._harm = start.new_full((len(start), 1, 1), -math.inf, dtype=torch.float64)

    @torch.enable_grad()
    def at(self, change: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """The loss and its gradient."""
        point = change.detach().requires_grad_()
        outputs = self._surface(point)
        loss = self._goal.loss(self.run.loss, outputs, step / self.run.steps)
        (gradient,) = torch.autograd.grad(loss.sum(), point)
        harm = self._goal.harm(outputs.detach()).double()[:, None, None]
        self.best, self._harm = _choose(harm >= self._harm, (change, harm), (self.best, self._harm))
        self._tick()
        return loss.detach()[:, None, None], gradient


def _choose(where: Tensor, these: Sequence[Tensor], others: Sequence[Tensor]) -> Sequence[Tensor]:
    if len(where) == 1:
        return these if where else others
    return [torch.where(where, this, other) for this, other in zip(these, others, strict=True)]


def pgd(climb: GradientAscent, ball: Ball, change: Tensor) -> None:
    """Projected gradient ascent. Over 100 steps, each is a thirtieth of the budget."""
    for step in range(climb.run.steps + 1):
        change = ball.step(change, climb.at(change, step)[1], min(100 / 30 / climb.run.steps, 1))


def apgd(climb: GradientAscent, ball: Ball, change: Tensor) -> None:
    """Auto-PGD (Croce and Hein, "Reliable Evaluation of Adversarial Robustness with an Ensemble of Diverse
    Parameter-free Attacks"). At ever closer checkpoints, a stalled search halves its step and returns to its top.
    """
    steps = climb.run.steps
    previous = change
    value, gradient = climb.at(change, 0)
    top: Sequence[Tensor] = (value, change, gradient)
    top_at_checkpoint = value
    share = change.new_full(value.shape, 2.0)
    interval = 0.22
    since = 0
    rises = torch.zeros_like(share)
    halved = torch.zeros_like(share, dtype=torch.bool)
    for step in range(1, steps + 1):
        ahead = ball.step(change, gradient, share)
        if step > 1:
            ahead = ball.project_(ahead.sub_(change).mul_(0.75).add_(change).add_(change - previous, alpha=0.25))
        previous = change
        change = ahead
        before = value
        value, gradient = climb.at(change, step)
        since = since + 1
        rises = rises + (value > before)
        top = _choose(value > top[0], (value, change, gradient), top)
        if since >= interval * steps:
            halved = (rises < 0.75 * since) | (~halved & (top[0] <= top_at_checkpoint))
            share, value, change, gradient = _choose(halved, (share / 2, *top), (share, value, change, gradient))
            interval = max(interval - 0.03, 0.06)
            since = 0
            rises = 0 * rises
            top_at_checkpoint = top[0]


def smooth(climb: GradientAscent, ball: Ball, change: Tensor) -> None:
    """Normalised momentum with a decaying step, on a smoothed count of the nodes won."""
    momentum = torch.zeros_like(change)
    unit = Ball("l2", 1)
    for step in range(climb.run.steps + 1):
        momentum = unit.direction(climb.at(change, step)[1]).add_(momentum, alpha=_MOMENTUM)
        change = ball.step(change, momentum, _FIRST_STEP * (1.02 - step / climb.run.steps) ** 2)


METHODS = {"pgd": pgd, "apgd": apgd, "smooth": smooth}
