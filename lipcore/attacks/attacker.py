"""The runs of an attack, one after another."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from lipcore.attacks.ball import Ball
from lipcore.attacks.methods import METHODS, GradientAscent
from lipcore.attacks.objectives import ClassificationObjective, RegressionObjective
from lipcore.attacks.plan import AttackPlan, Run
from lipcore.attacks.state import Search
from lipcore.attacks.surrogate import basis_of, surrogate_of
from lipcore.registry import architecture_of


class Attacker:
    """Goes through the budgets in rising order. `tick` gets the run and the budget after each step."""

    def __init__(
        self, plan: AttackPlan, device: torch.device, tick: Callable[[str, float], None] = lambda *_: None
    ) -> None:
        self._plan = plan
        self._device = device
        self._tick = tick
        self._free = torch.from_numpy(plan.free).to(device, torch.float32)
        self._zero = torch.zeros_like(self._free)
        basis = basis_of(plan)
        self._basis = None if basis is None else basis.to(self._free)
        self._surrogate = surrogate_of(plan, device, 0, basis)
        clean = self._surrogate(self._into_basis(self._zero))
        self._objective = (ClassificationObjective if plan.model.classes else RegressionObjective)(plan, clean)

    def _into_basis(self, change: Tensor) -> Tensor:
        return change if self._basis is None else change @ self._basis

    def changes(self, budget: float, search: Search) -> Iterator[tuple[Run, Tensor]]:
        """A run's result does not depend on the runs of other methods, so `best` holds each method's own."""
        options = self._plan.options
        ball = Ball(options.norm, budget)
        for run in self._plan.runs[search.runs_done :] if budget else ():
            seed = options.seed * 1000 + run.restart
            start = search.smooth_start if run.method == "smooth" and search.smooth_start is not None else self._zero
            if run.restart:
                start = ball.random(self._free, torch.Generator().manual_seed(seed))
            start = self._into_basis(start)
            noisy = architecture_of(self._plan.model.options).certifier.votes
            surrogate = surrogate_of(self._plan, self._device, seed) if noisy else self._surrogate
            climb = GradientAscent(surrogate, self._objective, run, start, partial(self._tick, str(run), budget))
            METHODS[run.method](climb, ball, start)
            best = climb.best if self._basis is None else climb.best @ self._basis.T
            if run.method == "smooth" and not run.restart:
                search.smooth_start = best
            search.runs_done += 1
            yield run, best
