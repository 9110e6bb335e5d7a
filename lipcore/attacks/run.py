"""Two curves against the budget: a score that is proven, and one that an attack reached."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import mode
from typing import Any

import numpy as np
import torch

from lipcore.attacks.attacker import Attacker
from lipcore.attacks.evaluation import AttackEvaluator
from lipcore.attacks.plan import AttackPlan, plan_attack
from lipcore.attacks.state import AttackState, Finding, Search, identity
from lipcore.certification.certifier import certifier_for
from lipcore.checkpoints import Checkpoints
from lipcore.device import Device, choose_device
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.arrays import Ints
from lipcore.models.checkpointer import Checkpointer
from lipcore.models.examples import batches
from lipcore.models.model import Model
from lipcore.numerics.rounding import Floats, round_up, safe_norm
from lipcore.options.attack import AttackOptions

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
        plan = self._plan
        layout = self._plan.model.layout
        whole = np.zeros((len(plan.ends), plan.graph.nodes, layout.columns))
        whole[:, plan.matched.as_sent(plan.sources)] = self._deltas[row]
        readings = layout.as_readings(whole)
        if plan.matched.columns is not None:
            readings = readings[..., np.argsort(plan.matched.columns)]
        return readings if plan.model.options.window else readings[:, 0] if plan.graph.x.ndim == 3 else readings[0, 0]


class _Progress:
    def __init__(self, standing: AttackState, steps: int, report: Callable[[AttackProgress], None] | None) -> None:
        self._standing = standing
        self._steps = steps
        self._report = report

    def tell(self, stage: str, budget: float, steps: int = 0) -> None:
        self._standing.step += steps
        if self._report:
            self._report(AttackProgress(stage=stage, epsilon=budget, step=self._standing.step, steps=self._steps))


def _attack_batch(
    plan: AttackPlan,
    device: torch.device,
    progress: _Progress,
    search: Search,
    offer: Callable[[], None],
    *,
    thorough: bool,
) -> Iterator[tuple[float, Finding]]:
    """The first budget is 0, which gives the clean scores. `offer` is called wherever `search` could go on."""
    judges = [AttackEvaluator(plan, example, device, thorough=thorough) for example in range(len(plan.ends))]
    attacker = Attacker(plan, device, partial(progress.tell, steps=1))
    leaders = search.leaders
    worst = [judge.outcome(one[1]) if one else judge.clean for judge, one in zip(judges, leaders, strict=True)]
    metric = "accuracy" if plan.model.classes else "rmse"
    for budget in sorted({0.0, *plan.options.epsilons})[search.budgets_done :]:
        if search.certified is None:
            progress.tell("certificate", budget)
            began = time.perf_counter()
            search.certified = [
                judge.certified(budget) if budget in plan.options.epsilons else None for judge in judges
            ]
            search.seconds = (time.perf_counter() - began) / len(judges)
            for judge, outcome, proven in zip(judges, worst, search.certified, strict=True):
                judge.check(outcome, budget, proven)
            offer()
        for run, changes in attacker.changes(budget, search):
            for example, judge in enumerate(judges):
                outcome = judge.try_out(changes[example], budget)
                judge.check(outcome, budget, search.certified[example])
                if outcome.harm > worst[example].harm:
                    worst[example] = outcome
                    leaders[example] = (str(run), outcome.delta)
            offer()
        for judge, outcome, proven, leader in zip(judges, worst, search.certified, leaders, strict=True):
            rates = {"target_rate": outcome.target_rate, "probabilistic_accuracy": judge.probabilistic(budget)}
            scores = {f"certified_{metric}": proven, f"attacked_{metric}": outcome.score}
            scores |= {name: rate for name, rate in rates.items() if rate is not None}
            method = leader[0] if leader else None
            yield (
                budget,
                Finding(labels=judge.labels, scores=scores, method=method, seconds=search.seconds, delta=outcome.delta),
            )
        search.budgets_done = search.budgets_done + 1
        search.certified = None
        search.runs_done = 0


def _pool(budget: float, findings: list[Finding]) -> dict[str, Any]:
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
    checkpoints: Checkpoints | None = None,
) -> AttackResult:
    """Attack the readings at each budget, and certify the same nodes against every attack.

    It goes on from the state in `checkpoints`, and offers it a new one after each certificate and each run.
    Raises `CertificateError` if an attack breaks a certificate.
    """
    plan = plan_attack(model, read_graph(data), options)
    chosen = choose_device(device)
    everything = np.arange(len(plan.ends))
    groups = batches(everything, plan.graph.nodes * model.network.widest)
    if model.options.defence:  # Its surrogate takes one example at a time.
        groups = list(everything[:, None])
    steps = len(groups) * sum(run.steps + 1 for run in plan.runs) * len(set(options.epsilons) - {0})
    checkpointer = Checkpointer(checkpoints, lambda: identity(plan, groups), chosen)
    standing = AttackState.of(saved) if (saved := checkpointer.load()) else AttackState()
    counter = _Progress(standing, steps, progress)
    found = standing.found
    offer = partial(checkpointer.offer, standing.state)
    thorough = len(everything) <= _FEW
    for group in groups[standing.batches_done :]:
        search = standing.search = standing.search or Search(leaders=[None] * len(group))
        for budget, finding in _attack_batch(plan.only(group), chosen, counter, search, offer, thorough=thorough):
            found.setdefault(budget, []).append(finding)
        standing.batches_done = standing.batches_done + 1
        standing.search = None
    rows = {budget: _pool(budget, findings) for budget, findings in found.items()}
    metric = "accuracy" if model.classes else "rmse"
    _share_certificates(list(rows.values()), metric)
    return AttackResult(
        curve=[rows[budget] for budget in options.epsilons],
        clean={metric: rows[0][f"attacked_{metric}"]},
        nodes=plan.matched.rows_as_sent(plan.targets),
        attacked_nodes=plan.matched.as_sent(plan.sources),
        options=plan.options,
        warnings=[*plan.warnings, *certifier_for(model, plan.graph).warnings],
        snapshots=plan.ends if plan.graph.x.ndim == 3 else None,
        _deltas=[np.stack([one.delta for one in found[budget]]) for budget in options.epsilons],
        _plan=plan,
    )


def _share_certificates(rising: list[dict[str, Any]], metric: str) -> None:
    """Each search is its own, so a larger budget's may have gone better. Its certificate covers the smaller too."""
    name = f"certified_{metric}"
    tighter = max if metric == "accuracy" else min
    for larger, smaller in pairwise(reversed(rising)):
        smaller[name] = tighter((row[name] for row in (larger, smaller) if row[name] is not None), default=None)
