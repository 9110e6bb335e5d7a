"""Scores perturbations on the served model, computes the certified score, and checks that no attack beats it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lipcore.attacks.forecast import ForecastBudgetBounds
from lipcore.attacks.plan import AttackPlan
from lipcore.attacks.targets import has_several_targets, rmse_by_target
from lipcore.certification.certifier import Evaluation, certifier_for
from lipcore.certification.robustness.budget import BudgetBounds
from lipcore.errors import CertificateError, InputError
from lipcore.graph.graph import UNLABELLED
from lipcore.numerics.rounding import FLOAT32_MAX, UNIT_ROUNDOFF, Floats, round_up, safe_norm

_INSIDE = 1 - 1e-6
"""A perturbation uses at most this fraction of its budget, so that it is still inside when measured in float32."""


@dataclass(frozen=True, eq=False)
class Outcome:
    delta: Floats
    """The perturbation, [attacked nodes, columns], in raw units."""
    evaluation: Evaluation
    score: float
    """Accuracy, or RMSE in raw units."""
    target_rate: float | None
    severity: float
    """Higher is a stronger attack: the RMSE, the rate of the target class, or minus the accuracy."""

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.score) and bool(np.isfinite(self.evaluation.values).all())


class AttackEvaluator:
    """Evaluates one example of a plan, on the scored nodes that have a label in it."""

    def __init__(self, plan: AttackPlan, example: int, device: torch.device, *, thorough: bool) -> None:
        truth = plan.truth[example]
        labelled = truth != UNLABELLED if plan.model.classes else ~np.isnan(truth).all(axis=1)
        self._x, self._fill = plan.model.impute(plan.sent[example])
        self._perturbable = plan.free[example]
        self._device = device
        self._certifier = certifier_for(plan.model, plan.graph)
        plan = replace(plan, targets=plan.targets[labelled], truth=truth[labelled])
        self._plan = plan
        self._units = plan.model.output_units.at(plan.targets)
        self.labels = int(np.count_nonzero(~np.isnan(plan.truth)))
        self.clean = self.outcome(np.zeros(self._perturbable.shape))
        if not self.clean.is_finite:
            raise InputError("The model's outputs overflow float64 on this data. Send it in the training units.")
        proof = self.clean.evaluation.proof
        self._bounds = None
        if proof is not None:
            bounds: Callable[..., BudgetBounds] = BudgetBounds
            if plan.model.consensus is not None or self._fill is not None:
                evaluation = self.clean.evaluation
                bounds = partial(
                    ForecastBudgetBounds, certifier=self._certifier, evaluation=evaluation, x=self._x, fill=self._fill
                )
            self._bounds = bounds(
                network=proof.network,
                operator=proof.operator,
                outputs=proof.outputs,
                sources=plan.sources,
                targets=plan.targets,
                norm=plan.options.norm,
                thorough=thorough,
            )

    def _predictions(self, evaluation: Evaluation) -> Floats:
        return self._units.restore(evaluation.values[self._plan.targets])

    @np.errstate(over="ignore", invalid="ignore")
    def outcome(self, delta: Floats) -> Outcome:
        """Evaluates a perturbation in raw units, without checking it against a budget."""
        plan = self._plan
        x = self._x.copy()
        x[plan.sources] += delta
        evaluation = self._certifier.evaluate(x if self._fill is None else self._fill.apply(x), self._device)
        if not plan.model.classes:
            errors = (self._predictions(evaluation) - plan.truth)[~np.isnan(plan.truth)]
            rmse = safe_norm(errors) / math.sqrt(len(errors))
            return Outcome(delta, evaluation, rmse, None, rmse)
        classes = evaluation.classes[plan.targets]
        accuracy = float((classes == plan.truth).mean())
        rate = None if plan.target_column is None else float((classes == plan.target_column).mean())
        return Outcome(delta, evaluation, accuracy, rate, -accuracy if rate is None else rate)

    def evaluate_perturbation(self, perturbation: Tensor, budget: float) -> Outcome:
        """Takes `input_scale` units, and shrinks the perturbation until it is within the budget despite rounding."""
        plan = self._plan
        scale = self._plan.model.input_units.scale.astype(np.float64)
        before = self._x[plan.sources]
        delta = perturbation.nan_to_num(0, 0, 0).cpu().double().numpy() * scale * self._perturbable
        largest = np.maximum(_INSIDE * FLOAT32_MAX, np.abs(before))
        for attempt in range(60):
            added = (before + delta).clip(-largest, largest) - before
            size = float(np.linalg.norm((added / scale).ravel(), 2 if plan.options.norm == "l2" else np.inf))
            if size <= _INSIDE * budget:
                return outcome if (outcome := self.outcome(added)).is_finite else self.clean
            delta *= _INSIDE * budget / size / (1 + 1e-9 * 2**attempt)
        return self.clean

    def certified(self, budget: float) -> float | None:
        """The worst score that any perturbation within the budget can cause, or None without a certificate."""
        plan = self._plan
        bounds = self._bounds
        if bounds is None:
            return None
        if plan.model.classes:
            correct = self.clean.evaluation.classes[plan.targets] == plan.truth
            return bounds.surviving(correct, budget) / len(correct)
        worst_rmse = self._certified_rmse(budget, plan.truth)
        return worst_rmse if np.isfinite(worst_rmse) else None

    def _certified_rmse(self, budget: float, truth: Floats) -> float:
        """Over the labels of `truth` that are not NaN. It is NaN where there is none, or no certificate."""
        if self._bounds is None or np.isnan(truth).all():
            return math.nan
        predictions = self._predictions(self.clean.evaluation)
        units = self._units
        unscaling = 8 * UNIT_ROUNDOFF * (np.abs(units.offset) + np.abs(predictions) + np.abs(truth))
        errors = np.abs(predictions - truth) + unscaling
        return self._bounds.largest_rmse(errors, units.scale.astype(np.float64), budget)

    @np.errstate(over="ignore", invalid="ignore")
    def by_target(self, outcome: Outcome, budget: float) -> Floats | None:
        """`Finding.by_target`. Raises `CertificateError` if the outcome breaks a target's certified RMSE."""
        if not has_several_targets(self._plan.model):
            return None
        truth = self._plan.truth
        known = ~np.isnan(truth)
        attacked = rmse_by_target(self._predictions(outcome.evaluation) - truth, known)
        certified = np.full(len(attacked), np.nan)
        if budget in self._plan.options.epsilons:
            alone = np.eye(len(attacked), dtype=bool)
            certified[:] = [self._certified_rmse(budget, np.where(kept, truth, np.nan)) for kept in alone]
        if (passed := attacked > certified).any():
            raise broken_certificate(f"at a budget of {budget:g}, target {passed.argmax()} passed its certified RMSE")
        return np.stack([known.sum(axis=0), attacked, certified])

    def probabilistic(self, budget: float) -> float | None:
        """For `smoothing`, the fraction of nodes that are correct with a probabilistic radius above the budget."""
        plan = self._plan
        evaluation = self.clean.evaluation
        if evaluation.probabilistic_radius is None:
            return None
        length = budget * (1 if plan.options.norm == "l2" else self.clean.delta.size**0.5)
        correct = evaluation.classes[plan.targets] == plan.truth
        return float((correct & (evaluation.probabilistic_radius[plan.targets] > length)).mean())

    @np.errstate(over="ignore", invalid="ignore")
    def check(self, outcome: Outcome, budget: float, certified: float | None) -> None:
        """Raises `CertificateError` if the outcome breaks the certified score, a node's radius, or the bound."""
        plan = self._plan
        bounds = self._bounds
        if bounds is None:
            return
        before, after = (result.evaluation.values[plan.targets] for result in (self.clean, outcome))
        moved = safe_norm(after - before)
        allowed = bounds.total_bound * bounds.length(budget) + safe_norm(bounds.rounding(budget))
        violations = []
        if certified is not None and (outcome.score < certified if plan.model.classes else outcome.score > certified):
            violations.append(f"reached a score of {outcome.score:.6g}, past the certified {certified:.6g}")
        if moved > round_up(allowed, 8 * after.size + 8):
            violations.append(f"moved the outputs by {moved:.6g}, where the bound allows {allowed:.6g}")
        if plan.model.classes and (inside := (after.argmax(1) != before.argmax(1)) & (bounds.radii > budget)).any():
            violations.append(f"flipped node {plan.targets[inside.argmax()]} inside its radius")
        if violations:
            raise broken_certificate(f"at a budget of {budget:g}, an attack {', and '.join(violations)}")


def broken_certificate(how: str) -> CertificateError:
    return CertificateError(
        f"CERTIFICATE BROKEN: {how}. This is a fault in lipserve. Do not rely on this model's certificate or radii, "
        "and report it with the model's file."
    )
