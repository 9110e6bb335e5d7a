"""Two curves against the budget: a score that is proven, and one that an attack reached."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lipcore.attack.ball import Ball
from lipcore.attack.goals import LargeErrors, WrongClasses
from lipcore.attack.judge import Judge, Outcome
from lipcore.attack.methods import METHODS, Climb
from lipcore.attack.options import AttackOptions
from lipcore.attack.plan import AttackPlan, Run, plan_attack
from lipcore.attack.surface import surface_of
from lipcore.certify.certificate import UNCERTIFIED
from lipcore.device import Device, choose_device
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.arrays import Ints
from lipcore.models.model import Model
from lipcore.rounding import Floats


@dataclass(frozen=True, kw_only=True)
class AttackProgress:
    stage: str
    """`certificate`, or the method and its loss."""
    epsilon: float
    step: int
    steps: int
    """Of all runs at all budgets."""


@dataclass(frozen=True, kw_only=True, eq=False)
class AttackResult:
    curve: list[dict[str, Any]]
    """One row for each of `epsilons`, in their order."""
    clean: dict[str, float]
    """`accuracy` or `rmse`, with no attack."""
    nodes: Ints
    attacked_nodes: Ints
    options: AttackOptions
    warnings: list[str]
    _deltas: list[Floats]
    _shape: tuple[int, int]
    _columns: list[int]

    def delta(self, row: int) -> Floats:
        """What to add to `x`, in raw units, to get that row of the curve: [N, F]."""
        whole = np.zeros(self._shape)
        whole[self.attacked_nodes[:, None], self._columns] = self._deltas[row]
        return whole


class _Attacker:
    """Goes through the budgets in rising order."""

    def __init__(self, plan: AttackPlan, device: torch.device, report: Callable[[AttackProgress], None] | None) -> None:
        self._plan, self._device, self._report = plan, device, report
        self._zero = torch.zeros(len(plan.sources), plan.graph.features, device=device)
        clean = surface_of(plan, device, 0)(self._zero)
        self._goal = (WrongClasses if plan.model.classes else LargeErrors)(plan, clean)
        self._step = 0
        self._steps = sum(run.steps + 1 for run in plan.runs) * len(set(plan.options.epsilons) - {0})
        self._smooth_start = self._zero

    def tell(self, stage: str, budget: float, steps: int = 0) -> None:
        self._step += steps
        if self._report:
            self._report(AttackProgress(stage=stage, epsilon=budget, step=self._step, steps=self._steps))

    def changes(self, budget: float) -> Iterator[tuple[Run, Tensor]]:
        """A run's result does not depend on the runs of other methods, so `best` holds each method's own."""
        options = self._plan.options
        ball = Ball(options.norm, budget)
        for run in self._plan.runs if budget else ():
            seed = options.seed * 1000 + run.restart
            start = self._smooth_start if run.method == "smooth" else self._zero
            if run.restart:
                start = ball.random(self._zero, torch.Generator().manual_seed(seed))
            surface = surface_of(self._plan, self._device, seed)
            climb = Climb(surface, self._goal, run, start, partial(self.tell, str(run), budget, 1))
            METHODS[run.method](climb, ball, start)
            if run.method == "smooth" and not run.restart:
                self._smooth_start = climb.best
            yield run, climb.best


@torch.inference_mode(False)
def attack(
    model: Model,
    data: GraphSource,
    options: AttackOptions,
    *,
    device: Device = "auto",
    progress: Callable[[AttackProgress], None] | None = None,
) -> AttackResult:
    """Attack the readings at each budget, and certify the same nodes against every attack.

    Raises `CertificateError` if an attack breaks a certificate.
    """
    plan, chosen = plan_attack(model, read_graph(data), options), choose_device(device)
    judge, attacker = Judge(plan, chosen), _Attacker(plan, chosen, progress)
    metric = "accuracy" if model.classes else "rmse"
    worst, winner = judge.clean, None
    found: dict[float, tuple[dict[str, Any], Floats]] = {}
    for budget in sorted(set(options.epsilons)):
        attacker.tell("certificate", budget)
        began = time.perf_counter()
        certified = judge.certified(budget)
        seconds = time.perf_counter() - began
        judge.check(worst, budget, certified)
        for run, change in attacker.changes(budget):
            outcome = judge.try_out(change, budget)
            judge.check(outcome, budget, certified)
            if outcome.harm > worst.harm:
                worst, winner = outcome, str(run)
        row = {"epsilon": budget, f"certified_{metric}": certified, **_scores(worst, metric), "method": winner}
        if (probable := judge.probabilistic(budget)) is not None:
            row["probabilistic_accuracy"] = probable
        found[budget] = row | {"certificate_seconds": seconds}, worst.delta
    _share_certificates([row for row, _ in found.values()], metric)
    reason = UNCERTIFIED.get(model.options.defence or "")
    ours, theirs = model.feature_names, plan.graph.feature_names
    return AttackResult(
        curve=[found[budget][0] for budget in options.epsilons],
        clean={metric: judge.clean.score},
        nodes=plan.targets,
        attacked_nodes=plan.sources,
        options=plan.options,
        warnings=[f"The model has no certificate: {reason}."] if reason else [],
        _deltas=[found[budget][1] for budget in options.epsilons],
        _shape=(plan.graph.nodes, plan.graph.features),
        _columns=[theirs.index(name) for name in ours] if ours and theirs else list(range(plan.graph.features)),
    )


def _share_certificates(rising: list[dict[str, Any]], metric: str) -> None:
    """Each search is its own, so a larger budget's may have gone better. Its certificate covers the smaller too."""
    name, tighter = f"certified_{metric}", max if metric == "accuracy" else min
    for larger, smaller in pairwise(reversed(rising)):
        smaller[name] = tighter((row[name] for row in (larger, smaller) if row[name] is not None), default=None)


def _scores(outcome: Outcome, metric: str) -> dict[str, float]:
    rate = {} if outcome.target_rate is None else {"target_rate": outcome.target_rate}
    return {f"attacked_{metric}": outcome.score, **rate}
