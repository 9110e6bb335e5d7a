"""`attack`: the robustness curve, with the certified score and the attacked score at each budget ε."""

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
from lipcore.attacks.broken_sensors import SensorBreaker, aimed_rows
from lipcore.attacks.evaluation import AttackEvaluator
from lipcore.attacks.plan import AttackPlan, plan_attack
from lipcore.attacks.state import AttackState, Finding, Search, identity
from lipcore.attacks.targets import target_curves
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

_MAX_THOROUGH_EXAMPLES = 16
"""With up to this many examples, each gets the longer optimisation of its collective certificate."""


@dataclass(frozen=True, kw_only=True)
class AttackProgress:
    stage: str
    """`certificate`, or the method and its loss."""
    epsilon: float
    step: int
    steps: int
    """The total over all runs at all budgets."""


@dataclass(frozen=True, kw_only=True, eq=False)
class AttackResult:
    curve: list[dict[str, Any]]
    """One row for each of `epsilons`, in their order."""
    clean: dict[str, float]
    """`accuracy` or `rmse`, with no attack."""
    per_target: list[dict[str, Any]] | None
    """For several targets: the `name`, `clean` and `curve` of each, in its unit and under the same perturbations."""
    nodes: Ints
    attacked_nodes: Ints
    options: AttackOptions
    warnings: list[str]
    snapshots: Ints | None
    """The snapshots that were attacked, where the data has several."""
    _deltas: list[Floats]
    _plan: AttackPlan

    @property
    def steps(self) -> dict[str, int]:
        """The steps of one run at one budget, for each method and loss that ran. It is empty for broken sensors."""
        return {} if self.options.faulty else {str(run): run.steps for run in self._plan.runs}

    def delta(self, row: int) -> Floats:
        """The perturbation to add to `x`, in raw units, to reproduce that row of the curve.

        It is [N, F] for one snapshot, [B, N, F] for the B attacked `snapshots`, and [B, window, N, F] for a forecast.
        With `known_features`, the `horizon` snapshots after the window follow it.
        """
        plan = self._plan
        layout = self._plan.model.layout
        at_all_nodes = np.zeros((len(plan.ends), plan.graph.nodes, layout.columns))
        at_all_nodes[:, plan.matched.as_sent(plan.sources)] = self._deltas[row]
        features = layout.as_readings(at_all_nodes)
        if plan.matched.columns is not None:
            features = features[..., np.argsort(plan.matched.columns)]
        if plan.model.options.window:
            return features
        return features[:, 0] if plan.graph.x.ndim == 3 else features[0, 0]


class _ProgressReporter:
    def __init__(self, state: AttackState, steps: int, report: Callable[[AttackProgress], None] | None) -> None:
        self._state = state
        self._steps = steps
        self._report = report

    def report(self, stage: str, budget: float, steps: int = 0) -> None:
        self._state.step += steps
        if self._report:
            self._report(AttackProgress(stage=stage, epsilon=budget, step=self._state.step, steps=self._steps))


def _attack_batch(
    plan: AttackPlan,
    device: torch.device,
    progress: _ProgressReporter,
    search: Search,
    checkpoint: Callable[[], None],
    *,
    thorough: bool,
) -> Iterator[tuple[float, Finding]]:
    """Yields each example's worst case at each budget. The first budget is 0, which gives the clean scores.

    `checkpoint` is called at each point from which `search` can resume.
    """
    evaluators = [AttackEvaluator(plan, example, device, thorough=thorough) for example in range(len(plan.ends))]
    attacker = Attacker(plan, device, partial(progress.report, steps=1))
    strongest = search.leaders
    worst = [
        evaluator.outcome(saved[1]) if saved else evaluator.clean
        for evaluator, saved in zip(evaluators, strongest, strict=True)
    ]
    metric = "accuracy" if plan.model.classes else "rmse"
    for budget in sorted({0.0, *plan.options.epsilons})[search.budgets_done :]:
        if search.certified is None:
            progress.report("certificate", budget)
            began = time.perf_counter()
            search.certified = [
                evaluator.certified(budget) if budget in plan.options.epsilons else None for evaluator in evaluators
            ]
            search.seconds = (time.perf_counter() - began) / len(evaluators)
            for evaluator, outcome, certified in zip(evaluators, worst, search.certified, strict=True):
                evaluator.check(outcome, budget, certified)
            checkpoint()
        for run, perturbations in attacker.changes(budget, search):
            for example, evaluator in enumerate(evaluators):
                outcome = evaluator.evaluate_perturbation(perturbations[example], budget)
                evaluator.check(outcome, budget, search.certified[example])
                if outcome.severity > worst[example].severity:
                    worst[example] = outcome
                    strongest[example] = (str(run), outcome.delta)
            checkpoint()
        for evaluator, outcome, certified, best_run in zip(evaluators, worst, search.certified, strongest, strict=True):
            rates = {"target_rate": outcome.target_rate, "probabilistic_accuracy": evaluator.probabilistic(budget)}
            scores = {f"certified_{metric}": certified, f"attacked_{metric}": outcome.score}
            scores |= {name: rate for name, rate in rates.items() if rate is not None}
            method = best_run[0] if best_run else None
            finding = Finding(
                labels=evaluator.labels,
                scores=scores,
                method=method,
                seconds=search.seconds,
                delta=outcome.delta,
                by_target=evaluator.by_target(outcome, budget),
            )
            yield budget, finding
        search.budgets_done += 1
        search.certified = None
        search.runs_done = 0


def _curve_row(budget: float, findings: list[Finding]) -> dict[str, Any]:
    """Pools the examples into one row of the curve. Its method is the one that was strongest most often."""
    row: dict[str, Any] = {"epsilon": budget, **findings[0].scores}
    counts = np.array([finding.labels for finding in findings])
    for name in findings[0].scores if len(findings) > 1 else ():
        values = np.array([finding.scores[name] for finding in findings], float)
        if np.isnan(values).any():
            row[name] = None
        elif name.endswith("rmse"):
            pooled = safe_norm(values * np.sqrt(counts / counts.sum()))
            row[name] = round_up(pooled, 8 * len(values) + 8) if name == "certified_rmse" else pooled
        elif name.endswith("half_width"):
            row[name] = float(values.mean())
        else:
            row[name] = float(np.rint(values * counts).sum() / counts.sum())
    method = mode([finding.method for finding in findings if finding.method] or [None])
    return row | {"method": method, "certificate_seconds": sum(finding.seconds for finding in findings)}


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
    """Attack the node features at each budget, and certify the same nodes against all attacks within that budget.

    It resumes from the state in `checkpoints`, and saves a new one, if it is due, after each certificate and each run.
    Raises `CertificateError` if an attack breaks a certificate.
    """
    plan = plan_attack(model, read_graph(data), options)
    torch_device = choose_device(device)
    examples = np.arange(len(plan.ends))
    groups = batches(examples, plan.graph.nodes * model.network.widest)
    if model.options.defence or options.faulty:  # These take one example at a time.
        groups = list(examples[:, None])
    steps = len(groups) * sum(run.steps + 1 for run in plan.runs) * len(set(options.epsilons) - {0})
    if options.faulty:
        steps = len(groups) * options.faulty
    checkpointer = Checkpointer(checkpoints, lambda: identity(plan, groups), torch_device)
    state = AttackState.from_state(saved) if (saved := checkpointer.load()) else AttackState()
    reporter = _ProgressReporter(state, steps, progress)
    checkpoint = partial(checkpointer.offer, state.state)
    thorough = len(examples) <= _MAX_THOROUGH_EXAMPLES
    for group in groups[state.batches_done :]:
        if options.faulty:
            checkpoint()
            findings = SensorBreaker(plan.only(group), torch_device).findings(partial(reporter.report, steps=1))
        else:
            state.search = state.search or Search(leaders=[None] * len(group))
            findings = _attack_batch(
                plan.only(group), torch_device, reporter, state.search, checkpoint, thorough=thorough
            )
        for budget, finding in findings:
            state.found.setdefault(budget, []).append(finding)
        state.batches_done += 1
        state.search = None
    rows = {budget: _curve_row(budget, findings) for budget, findings in state.found.items()}
    metric = "accuracy" if model.classes else "rmse"
    _make_certificates_monotone(list(rows.values()), metric)
    warnings = [*plan.warnings, *certifier_for(model, plan.graph).warnings]
    if options.faulty and (aimed := len(aimed_rows(plan))) < len(plan.targets):
        warnings.append(f"For the half-widths, {aimed} evenly spaced nodes stand for the {len(plan.targets)} scored.")
    return AttackResult(
        curve=[rows[budget] for budget in options.epsilons],
        clean={metric: rows[0][f"attacked_{metric}"]},
        per_target=target_curves(model, state.found, options.epsilons),
        nodes=plan.matched.rows_as_sent(plan.targets),
        attacked_nodes=plan.matched.as_sent(plan.sources),
        options=plan.options,
        warnings=warnings,
        snapshots=plan.ends if plan.graph.x.ndim == 3 else None,
        _deltas=[np.stack([finding.delta for finding in state.found[budget]]) for budget in options.epsilons],
        _plan=plan,
    )


def _make_certificates_monotone(rising: list[dict[str, Any]], metric: str) -> None:
    """Each budget is certified separately. A certificate also holds for smaller budgets, so they take the tighter."""
    name = f"certified_{metric}"
    tighter = max if metric == "accuracy" else min
    for larger, smaller in pairwise(reversed(rising)):
        smaller[name] = tighter((row[name] for row in (larger, smaller) if row[name] is not None), default=None)
