"""`evaluate`: a back-test of several models and the simple baselines on the same labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import torch

from lipcore.device import Device, choose_device
from lipcore.errors import InputError
from lipcore.evaluation.baselines import baseline_plan, fit_baselines
from lipcore.evaluation.contenders import Contender
from lipcore.evaluation.labels import task_of
from lipcore.evaluation.plan import EvaluationPlan
from lipcore.evaluation.request import plan_evaluation
from lipcore.evaluation.scores import Scores, Tally
from lipcore.evaluation.series import Series
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.arrays import Ints
from lipcore.models.model import Model, with_seen_labels

MAX_LISTED_ROWS = 2000
"""In `per_node`."""


@dataclass(frozen=True, kw_only=True)
class EvaluationProgress:
    stage: str
    """The model or the baseline that is running."""
    step: int
    steps: int


Report = Callable[[EvaluationProgress], object]


@dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation:
    """The fields are those of the result of `POST /evaluate`."""

    task: str
    start: int | str
    """With `end`: the time of the first and of the last label, or a position where there are no times."""
    end: int | str
    nominal_coverage: float | None
    models: list[Scores]
    baselines: dict[str, Scores]
    series: Series | None
    warnings: tuple[str, ...]


def evaluate(
    models: Model | Sequence[Model] | Mapping[str, Model],
    data: GraphSource,
    *,
    start: int | str | date | None = None,
    end: int | str | date | None = None,
    tolerance: Mapping[str, Any] | None = None,
    limits: Mapping[str, Any] | None = None,
    coverage: float | None = None,
    training_data: GraphSource | None = None,
    device: Device = "auto",
    progress: Report | None = None,
) -> Evaluation:
    """Score models on the labels of `data`. A mapping gives each model the name that it has in the result.

    `training_data` is what one of the models was trained on. The baselines are fitted on it, and it gives its edges
    to data that has none. Each other option is the field of `POST /evaluate` with that name.
    """
    if not isinstance(models, Mapping):
        listed = [models] if isinstance(models, Model) else models
        models = {f"model {position}": model for position, model in enumerate(listed, 1)}
    graph = read_graph(data)
    trained_on = graph if training_data is None else read_graph(training_data)
    hashes = [model.training and model.training.data_hash for model in models.values()]
    source = next((place for place, known in enumerate(hashes) if known == trained_on.hash), None)
    if source is None and training_data is not None:
        if None not in hashes:
            raise InputError("training_data is not what any of the models was trained on. Pass that, or leave it out.")
        source = hashes.index(None)
    fields = {"start": start, "end": end, "tolerance": tolerance, "limits": limits, "coverage": coverage}
    recorded = [with_seen_labels(model, trained_on) for model in models.values()]
    plan = plan_evaluation(recorded, list(models), graph, fields, None if source is None else (source, trained_on))
    return run_evaluation(plan, choose_device(device), progress)


def run_evaluation(plan: EvaluationPlan, device: torch.device, progress: Report | None) -> Evaluation:
    labels = plan.labels
    warnings = list(plan.warnings)
    series = Series.empty(labels, len(plan.contenders))
    scores = _scores(plan, device, progress, series, warnings)
    if plan.branches is not None:
        of_branches = _scores(plan.branches, device, progress, None, warnings)
        scores = [replace(buses, branches=branches) for buses, branches in zip(scores, of_branches, strict=True)]
    count = len(plan.contenders)
    first, last = labels.snapshots(labels.ends[[0, -1]]).flat[[0, -1]].tolist()
    times = labels.graph.timestamps
    return Evaluation(
        task=task_of(plan.contenders[0].matched.model),
        start=times[first] if times else first,
        end=times[last] if times else last,
        nominal_coverage=next(filter(None, (contender.coverage for contender in plan.contenders)), None),
        models=scores[:count],
        baselines={one.model: one for one in scores[count:]},
        series=series,
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _scores(
    plan: EvaluationPlan, device: torch.device, progress: Report | None, series: Series | None, warnings: list[str]
) -> list[Scores]:
    """Of the models, and then of the baselines."""
    contenders = [*plan.contenders, *(_fitted_baselines(plan, warnings) if plan.baselines is None else plan.baselines)]
    tallies = score_contenders(plan, contenders, device, progress, series)
    rows = _listed_rows(tallies[0], warnings)
    scores = [tally.scores(one.name, rows) for one, tally in zip(contenders, tallies, strict=True)]
    count = len(plan.contenders)
    warnings += _seen_warnings(scores[:count], tallies[:count])
    return scores


def score_contenders(
    plan: EvaluationPlan,
    contenders: Sequence[Contender],
    device: torch.device,
    progress: Report | None = None,
    series: Series | None = None,
) -> list[Tally]:
    """The models of the plan come first, and only they are kept in `series`."""
    batches = plan.batches
    tallies = [Tally(plan.labels, plan.limits, contender.seen) for contender in contenders]
    for position, contender in enumerate(contenders):
        for done, ends in enumerate(batches, position * len(batches)):
            if progress is not None:
                progress(EvaluationProgress(stage=contender.name, step=done, steps=len(contenders) * len(batches)))
            truth = plan.labels.truth(ends)
            answers = contender.answers(ends, device)
            tallies[position].add(ends, truth, answers)
            if series is not None and position < len(plan.contenders):
                series.keep(position, ends, truth, answers)
    return tallies


def _fitted_baselines(plan: EvaluationPlan, warnings: list[str]) -> list[Contender]:
    if plan.training_data is not None:
        position, graph = plan.training_data
        contender = plan.contenders[position]
        if (training := baseline_plan(contender.matched, graph)) is not None:
            records = (one.matched.model.training for one in plan.contenders)
            if len({record and record.data_hash for record in records}) > 1:
                warnings.append(f"node_mean and ridge are fitted on the training data of {contender.name}.")
            return fit_baselines(plan.labels, (training, contender.matched))
    warnings.append(
        "No model's training data is at hand, so there is no ridge, and node_mean is the mean of this data."
    )
    return fit_baselines(plan.labels, None)


def _listed_rows(first: Tally, warnings: list[str]) -> Ints:
    rows = first.worst_rows()
    if len(rows) > MAX_LISTED_ROWS:
        warnings.append(f"Of {len(rows)} rows, per_node has the {MAX_LISTED_ROWS} where the first model does worst.")
    return np.sort(rows[:MAX_LISTED_ROWS])


def _seen_warnings(scores: Sequence[Scores], tallies: Sequence[Tally]) -> Iterator[str]:
    for one, tally in zip(scores, tallies, strict=True):
        if tally.surely_seen:
            share = f"{'at least ' if one.seen is None else ''}{100 * tally.surely_seen:.3g}%"
            yield (
                f"{one.model} was trained or validated on {share} of these labels, so its scores flatter it. For a "
                "fair score, use later data or set start."
            )
        elif one.seen is None:
            yield (
                f"Whether {one.model} was trained on these labels is unknown. That takes a model that lipserve "
                "trained, and node ids and timestamps in both data sets."
            )
