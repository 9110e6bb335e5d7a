"""Two curves against the budget: a score that is proven, and one that an attack reached."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import mode
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lipcore.attack.ball import Ball
from lipcore.attack.goals import LargeErrors, WrongClasses
from lipcore.attack.judge import Judge
from lipcore.attack.methods import METHODS, Climb
from lipcore.attack.options import AttackOptions
from lipcore.attack.plan import AttackPlan, Run, plan_attack
from lipcore.attack.surface import surface_of
from lipcore.certify.subject import subject_of
from lipcore.device import Device, choose_device
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.arrays import Ints
from lipcore.models.examples import batches
from lipcore.models.model import Model
from lipcore.rounding import Floats, round_up, safe_norm

_FEW = 16
"""Up to this many examples, each gets the longer search for its collective certificate."""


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
    snapshots: Ints | None
    """The snapshots that were attacked, where the data has several."""
    _deltas: list[Floats]
    _plan: AttackPlan

    def delta(self, row: int) -> Floats:
        """What to add to `x`, in raw units, to get that row of the curve.

        It is [N, F]; or [B, N, F], one for each of `snapshots`; or for a forecast [B, window, N, F].
        """
        plan, frame = self._plan, self._plan.model.frame
        whole = np.zeros((len(plan.ends), plan.graph.nodes, frame.columns))
        whole[:, plan.matched.as_sent(plan.sources)] = self._deltas[row]
        readings = frame.as_readings(whole)
        if plan.matched.columns is not None:
            readings = readings[..., np.argsort(plan.matched.columns)]
        return readings if plan.model.options.window else readings[:, 0] if plan.graph.x.ndim == 3 else readings[0, 0]


class _Progress:
    def __init__(self, steps: int, report: Callable[[AttackProgress], None] | None) -> None:
        self._step, self._steps, self._report = 0, steps, report

    def tell(self, stage: str, budget: float, steps: int = 0) -> None:
        self._step += steps
        if self._report:
            self._report(AttackProgress(stage=stage, epsilon=budget, step=self._step, steps=self._steps))


class _Attacker:
    """Goes through the budgets in rising order."""

    def __init__(self, plan: AttackPlan, device: torch.device, progress: _Progress) -> None:
        self._plan, self._device, self._progress = plan, device, progress
        self._free = torch.from_numpy(plan.free).to(device, torch.float32)
        self._zero = self._smooth_start = torch.zeros_like(self._free)
        clean = surface_of(plan, device, 0)(self._zero)
        self._goal = (WrongClasses if plan.model.classes else LargeErrors)(plan, clean)

    def changes(self, budget: float) -> Iterator[tuple[Run, Tensor]]:
        """A run's result does not depend on the runs of other methods, so `best` holds each method's own."""
        options = self._plan.options
        ball = Ball(options.norm, budget)
        for run in self._plan.runs if budget else ():
            seed = options.seed * 1000 + run.restart
            start = self._smooth_start if run.method == "smooth" else self._zero
            if run.restart:
                start = ball.random(self._free, torch.Generator().manual_seed(seed))
            surface = surface_of(self._plan, self._device, seed)
            climb = Climb(surface, self._goal, run, start, partial(self._progress.tell, str(run), budget, 1))
            METHODS[run.method](climb, ball, start)
            if run.method == "smooth" and not run.restart:
                self._smooth_start = climb.best
            yield run, climb.best


@dataclass(frozen=True, kw_only=True, eq=False)
class _Finding:
    """The worst case of one example at one budget."""

    labels: int
    scores: dict[str, float | None]
    method: str | None
    seconds: float
    delta: Floats


def _attack_batch(
    plan: AttackPlan, device: torch.device, progress: _Progress, *, thorough: bool
) -> Iterator[tuple[float, _Finding]]:
    """The first budget is 0, which gives the clean scores."""
    judges = [Judge(plan, example, device, thorough=thorough) for example in range(len(plan.ends))]
    attacker, worst = _Attacker(plan, device, progress), [judge.clean for judge in judges]
    winners: list[str | None] = [None] * len(judges)
    metric = "accuracy" if plan.model.classes else "rmse"
    for budget in sorted({0.0, *plan.options.epsilons}):
        progress.tell("certificate", budget)
        began = time.perf_counter()
        certified = [judge.certified(budget) if budget in plan.options.epsilons else None for judge in judges]
        seconds = (time.perf_counter() - began) / len(judges)
        for judge, outcome, proven in zip(judges, worst, certified, strict=True):
            judge.check(outcome, budget, proven)
        for run, changes in attacker.changes(budget):
            for example, judge in enumerate(judges):
                outcome = judge.try_out(changes[example], budget)
                judge.check(outcome, budget, certified[example])
                if outcome.harm > worst[example].harm:
                    worst[example], winners[example] = outcome, str(run)
        for judge, outcome, proven, winner in zip(judges, worst, certified, winners, strict=True):
            rates = {"target_rate": outcome.target_rate, "probabilistic_accuracy": judge.probabilistic(budget)}
            scores = {f"certified_{metric}": proven, f"attacked_{metric}": outcome.score}
            scores |= {name: rate for name, rate in rates.items() if rate is not None}
            yield (
                budget,
                _Finding(labels=judge.labels, scores=scores, method=winner, seconds=seconds, delta=outcome.delta),
            )


def _pool(budget: float, findings: list[_Finding]) -> dict[str, Any]:
    """One row of the curve, over all labels of all examples. Its method is the one that won most often."""
    row: dict[str, Any] = {"epsilon": budget, **findings[0].scores}
    counts = np.array([one.labels for one in findings])
    for name in findings[0].scores if len(findings) > 1 else ():
        each = np.array([one.scores[name] for one in findings], float)
        if np.isnan(each).any():
            row[name] = None
        elif name.endswith("rmse"):
            pooled = safe_norm(each * np.sqrt(counts / counts.sum()))
            row[name] = round_up(pooled, 8 * len(each) + 8) if name == "certified_rmse" else pooled
        else:
            row[name] = float(np.rint(each * counts).sum() / counts.sum())
    method = mode([one.method for one in findings if one.method] or [None])
    return row | {"method": method, "certificate_seconds": sum(one.seconds for one in findings)}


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
    everything = np.arange(len(plan.ends))
    # The surfaces of the defences take one example.
    groups = (
        everything[:, None] if model.options.defence else batches(everything, plan.graph.nodes * model.network.widest)
    )
    steps = len(groups) * sum(run.steps + 1 for run in plan.runs) * len(set(options.epsilons) - {0})
    counter, found = _Progress(steps, progress), defaultdict(list)
    for group in groups:
        for budget, finding in _attack_batch(plan.only(group), chosen, counter, thorough=len(everything) <= _FEW):
            found[budget].append(finding)
    rows = {budget: _pool(budget, findings) for budget, findings in found.items()}
    metric = "accuracy" if model.classes else "rmse"
    _share_certificates(list(rows.values()), metric)
    return AttackResult(
        curve=[rows[budget] for budget in options.epsilons],
        clean={metric: rows[0][f"attacked_{metric}"]},
        nodes=plan.matched.rows_as_sent(plan.targets),
        attacked_nodes=plan.matched.as_sent(plan.sources),
        options=plan.options,
        warnings=[*plan.warnings, *subject_of(model, plan.graph).warnings],
        snapshots=plan.ends if plan.graph.x.ndim == 3 else None,
        _deltas=[np.stack([one.delta for one in found[budget]]) for budget in options.epsilons],
        _plan=plan,
    )


def _share_certificates(rising: list[dict[str, Any]], metric: str) -> None:
    """Each search is its own, so a larger budget's may have gone better. Its certificate covers the smaller too."""
    name, tighter = f"certified_{metric}", max if metric == "accuracy" else min
    for larger, smaller in pairwise(reversed(rising)):
        smaller[name] = tighter((row[name] for row in (larger, smaller) if row[name] is not None), default=None)
