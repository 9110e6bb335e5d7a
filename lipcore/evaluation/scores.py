"""Running sums over the labels of one model, from which its scores come."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lipcore.evaluation.labels import ScoredLabels
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.inference.limits import Limits
from lipcore.numerics.rounding import Floats

_SUMS = ("labels", "correct", "absolute", "square", "nonzero", "relative", "banded", "covered")
_VERDICTS: tuple[str, ...] = ("stable", "within", "outside", "undecided")
_HOURS = 24

Figures = dict[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class Answers:
    """For a batch of examples. Each array is [B, rows, outputs], like the labels."""

    values: Floats
    band: tuple[Floats, Floats] | None = None
    interval: tuple[Floats, Floats] | None = None
    """The certified one."""
    stable: Bools | None = None
    """For classes: where no error within the tolerance changes the class."""


@dataclass(frozen=True, kw_only=True)
class Scores:
    """How one model or baseline did. docs/how-to/evaluate.md describes each figure."""

    model: str
    metrics: Figures
    coverage: float | None
    per_node: list[Figures]
    per_hour: list[Figures] | None
    alarms: dict[str, int] | None
    verdicts: Figures | None
    seen: float | None
    branches: "Scores | None" = None
    """For a `power_flow` model: the same for each branch's MVA, against its rating."""


class Tally:
    def __init__(self, labels: ScoredLabels, limits: Limits | None, seen: tuple[Bools, Bools]) -> None:
        """`seen` has two masks [S, rows]: the labels that the model has surely seen, and those that it may have."""
        self._labels = labels
        self._limits = limits
        self._seen = seen
        self._by_row = np.zeros((len(_SUMS), len(labels.rows), len(labels.names)))
        self._by_hour = np.zeros((len(_SUMS), _HOURS, len(labels.names)))
        self._counts: dict[str, int] = {}

    def add(self, ends: Ints, truth: Floats, answers: Answers) -> None:
        labels = self._labels
        known = ~np.isnan(truth)
        hours = None if labels.hours is None else labels.hours[labels.snapshots(ends)]
        for name, terms in _terms(truth, known, answers, classifies=labels.classes is not None).items():
            self._by_row[_SUMS.index(name)] += terms.sum(axis=0)
            if hours is not None:
                np.add.at(self._by_hour[_SUMS.index(name)], (hours, np.arange(hours.shape[1])), terms.sum(axis=1))
        surely, possibly = (labels.at(mask, ends) for mask in self._seen)
        for name, mask in {"surely": surely, "possibly": possibly, **self._outcomes(truth, answers)}.items():
            self._counts[name] = self._counts.get(name, 0) + int(np.count_nonzero(mask & known))

    def _outcomes(self, truth: Floats, answers: Answers) -> dict[str, Bools]:
        if answers.stable is not None:
            return {"stable": answers.stable, "undecided": ~answers.stable}
        if (limits := self._limits) is None:
            return {}
        broken = (truth < limits.min) | (truth > limits.max)
        raised = (answers.values < limits.min) | (answers.values > limits.max)
        outcomes = {"hits": broken & raised, "misses": broken & ~raised, "false_alarms": raised & ~broken}
        if answers.interval is not None:
            judged = np.isfinite(limits.min) | np.isfinite(limits.max)
            verdicts = limits.verdict(*answers.interval)
            outcomes |= {name: judged & (verdicts == name) for name in ("within", "outside", "undecided")}
            outcomes["within_but_broken"] = outcomes["within"] & broken
        return outcomes

    @property
    def count(self) -> int:
        return int(self._by_row[0].sum())

    @property
    def surely_seen(self) -> float:
        return self._counts["surely"] / self.count

    def worst_rows(self) -> Ints:
        """The rows that have a label, from the largest mean error down."""
        sums = dict(zip(_SUMS, self._by_row.sum(axis=2), strict=True))
        rows = np.flatnonzero(sums["labels"])
        loss = (sums["absolute"] - sums["correct"])[rows] / sums["labels"][rows]
        return rows[np.argsort(-loss, kind="stable")]

    def scores(self, name: str, listed_rows: Ints) -> Scores:
        labels = self._labels
        counts = self._counts
        metrics = {labels.unit: int(np.count_nonzero(self._by_row[0].sum(axis=1)))}
        if labels.graph.x.ndim == 3:
            metrics["snapshots"] = len(labels.ends)
        overall = self._figures(self._by_row.sum(axis=1), by_output=True)
        ids = labels.row_ids
        hours = [{"hour": hour, **self._figures(self._by_hour[:, hour])} for hour in range(_HOURS)]
        return Scores(
            model=name,
            coverage=overall.pop("coverage", None),
            metrics=metrics | overall,
            per_node=[{"node": ids[row], **self._figures(self._by_row[:, row])} for row in listed_rows.tolist()],
            per_hour=None if labels.hours is None else [hour for hour in hours if hour["labels"]],
            alarms={name: counts[name] for name in ("hits", "misses", "false_alarms")} if "hits" in counts else None,
            verdicts=self._verdicts() if "undecided" in counts else None,
            seen=self.surely_seen if counts["surely"] == counts["possibly"] else None,
        )

    def _figures(self, sums: Floats, *, by_output: bool = False) -> Figures:
        """From [sums, outputs]. Targets may differ in their units, so several always get figures of their own."""
        labels = self._labels
        if labels.classes is not None:
            count, correct = sums[:2, 0]
            return {"labels": int(count), "accuracy": _ratio(correct, count)}
        figures = _error_figures(sums.sum(axis=1))
        if by_output or (len(labels.names) > 1 and not labels.horizon):
            columns = zip(labels.names, sums.T, strict=True)
            figures["per_output"] = [{"name": name, **_error_figures(column)} for name, column in columns]
        return figures

    def _verdicts(self) -> Figures:
        counts = {name: self._counts[name] for name in _VERDICTS if name in self._counts}
        judged = sum(counts.values())
        verdicts: Figures = {"decided": _ratio(judged - counts["undecided"], judged), **counts}
        if "within" in counts:
            verdicts["within_but_broken"] = self._counts["within_but_broken"]
        return verdicts


@np.errstate(over="ignore")
def _terms(truth: Floats, known: Bools, answers: Answers, *, classifies: bool) -> dict[str, Array]:
    """What each label adds to each of `_SUMS`."""
    if classifies:
        return {"labels": known, "correct": answers.values == truth}
    errors = np.where(known, np.abs(answers.values - truth), 0)
    nonzero = known & (truth != 0)
    relative = np.divide(errors, np.abs(truth), out=np.zeros_like(errors), where=nonzero)
    terms = {"labels": known, "absolute": errors, "square": errors**2, "nonzero": nonzero, "relative": relative}
    if answers.band is not None:
        terms |= {"banded": known, "covered": (answers.band[0] <= truth) & (truth <= answers.band[1])}
    return terms


def _error_figures(values: Floats) -> Figures:
    sums = dict(zip(_SUMS, values.tolist(), strict=True))
    mean_square = _ratio(sums["square"], sums["labels"])
    return {
        "labels": int(sums["labels"]),
        "rmse": mean_square and mean_square**0.5,
        "mae": _ratio(sums["absolute"], sums["labels"]),
        "mape": _ratio(100 * sums["relative"], sums["nonzero"]),
        "coverage": _ratio(sums["covered"], sums["banded"]),
    }


def _ratio(total: float, count: float) -> float | None:
    return float(total / count) if count and np.isfinite(total) else None
