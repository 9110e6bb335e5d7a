"""Executes an attack's runs: each combination of method, loss and random restart."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from lipcore.attacks.ball import Ball
from lipcore.attacks.methods import METHODS, GradientAscent
from lipcore.attacks.objectives import ClassificationObjective, RegressionObjective
from lipcore.attacks.plan import AttackPlan, AttackRun
from lipcore.attacks.state import Search
from lipcore.attacks.surrogate import basis_of, surrogate_of
from lipcore.registry import architecture_of


class Attacker:
    """Call `changes` for each budget in rising order. `on_step` gets the run's name and the budget after each step."""

    def __init__(
        self, plan: AttackPlan, device: torch.device, on_step: Callable[[str, float], None] = lambda *_: None
    ) -> None:
        self._plan = plan
        self._device = device
        self._on_step = on_step
        self._perturbable = torch.from_numpy(plan.free).to(device, torch.float32)
        self._zero = torch.zeros_like(self._perturbable)
        basis = basis_of(plan)
        self._basis = None if basis is None else basis.to(self._perturbable)
        self._surrogate = surrogate_of(plan, device, 0, basis)
        clean = self._surrogate(self._into_basis(self._zero))
        self._objective = (ClassificationObjective if plan.model.classes else RegressionObjective)(plan, clean)

    def _into_basis(self, perturbation: Tensor) -> Tensor:
        return perturbation if self._basis is None else perturbation @ self._basis

    def changes(self, budget: float, search: Search) -> Iterator[tuple[AttackRun, Tensor]]:
        """Yields each remaining run with its best perturbation, [B, attacked nodes, columns], and updates `search`.

        A run does not depend on the runs of other methods, so the method "best" is never weaker than any single one.
        """
        options = self._plan.options
        ball = Ball(options.norm, budget)
        for run in self._plan.runs[search.runs_done :] if budget else ():
            seed = options.seed * 1000 + run.restart
            start = search.smooth_start if run.method == "smooth" and search.smooth_start is not None else self._zero
            if run.restart:
                start = ball.random(self._perturbable, torch.Generator().manual_seed(seed))
            start = self._into_basis(start)
            noisy = architecture_of(self._plan.model.options).certifier.votes
            surrogate = surrogate_of(self._plan, self._device, seed) if noisy else self._surrogate
            ascent = GradientAscent(surrogate, self._objective, run, start, partial(self._on_step, str(run), budget))
            METHODS[run.method](ascent, ball, start)
            best = ascent.best if self._basis is None else ascent.best @ self._basis.T
            if run.method == "smooth" and not run.restart:
                search.smooth_start = best
            search.runs_done += 1
            yield run, best
