"""The searches. Each climbs a loss inside a ball, and `Climb` keeps the most harmful point that it passed."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from lipcore.attack.ball import Ball
from lipcore.attack.goals import Goal
from lipcore.attack.plan import Run
from lipcore.attack.surface import Surface

_MOMENTUM, _FIRST_STEP = 0.6, 1.0


class Climb:
    def __init__(self, surface: Surface, goal: Goal, run: Run, start: Tensor, tick: Callable[[], None]) -> None:
        self._surface, self._goal, self._tick = surface, goal, tick
        self.run, self.best, self._harm = run, start, -math.inf

    @torch.enable_grad()
    def at(self, change: Tensor, step: int) -> tuple[float, Tensor]:
        """The loss and its gradient."""
        point = change.detach().requires_grad_()
        outputs = self._surface(point)
        loss = self._goal.loss(self.run.loss, outputs, step / self.run.steps)
        (gradient,) = torch.autograd.grad(loss, point)
        value, harm = torch.stack([loss.detach().double(), self._goal.harm(outputs.detach()).double()]).tolist()
        if harm >= self._harm:
            self.best, self._harm = change, harm
        self._tick()
        return value, gradient


def pgd(climb: Climb, ball: Ball, change: Tensor) -> None:
    """Projected gradient ascent. Over 100 steps, each is a thirtieth of the budget."""
    for step in range(climb.run.steps + 1):
        change = ball.step(change, climb.at(change, step)[1], min(100 / 30 / climb.run.steps, 1))


def apgd(climb: Climb, ball: Ball, change: Tensor) -> None:
    """Auto-PGD (Croce and Hein, "Reliable Evaluation of Adversarial Robustness with an Ensemble of Diverse
    Parameter-free Attacks"). At ever closer checkpoints, a stalled search halves its step and returns to its top.
    """
    steps, share, previous = climb.run.steps, 2.0, change
    value, gradient = climb.at(change, 0)
    top, top_at_checkpoint = (value, change, gradient), value
    interval, since, rises, halved = 0.22, 0, 0, False
    for step in range(1, steps + 1):
        ahead = ball.step(change, gradient, share)
        if step > 1:
            ahead = ball.project(change + 0.75 * (ahead - change) + 0.25 * (change - previous))
        previous, change, before = change, ahead, value
        value, gradient = climb.at(change, step)
        since, rises = since + 1, rises + (value > before)
        if value > top[0]:
            top = (value, change, gradient)
        if since >= interval * steps:
            halved = rises < 0.75 * since or (not halved and top[0] <= top_at_checkpoint)
            if halved:
                share, (value, change, gradient) = share / 2, top
            interval, since, rises, top_at_checkpoint = max(interval - 0.03, 0.06), 0, 0, top[0]


def smooth(climb: Climb, ball: Ball, change: Tensor) -> None:
    """Normalised momentum with a decaying step, on a smoothed count of the nodes won."""
    momentum, unit = torch.zeros_like(change), Ball("l2", 1)
    for step in range(climb.run.steps + 1):
        momentum = torch.add(unit.direction(climb.at(change, step)[1]), momentum, alpha=_MOMENTUM)
        change = ball.step(change, momentum, _FIRST_STEP * (1.02 - step / climb.run.steps) ** 2)


METHODS = {"pgd": pgd, "apgd": apgd, "smooth": smooth}
