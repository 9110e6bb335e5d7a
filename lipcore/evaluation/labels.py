"""The labels that every model is scored on.

An example is one input, named by its last snapshot. Its labels are [rows, outputs], where a row is a node or a graph,
and an output is a target or a step ahead. A class is one output, which holds its index among the data's classes. As in
training, a node is not scored in an example in which its own latest reading is missing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Self

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.clock import Clock
from lipcore.graph.graph import UNLABELLED, Graph, Label
from lipcore.models.examples import batches, step_names
from lipcore.models.matching import MatchedInput
from lipcore.models.model import Model
from lipcore.networks.readouts import Readout
from lipcore.numerics.rounding import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class ScoredLabels:
    graph: Graph
    readout: Readout
    rows: Ints
    """The data's rows that every model answers for."""
    table: Array
    """[S, rows, columns], with NaN for no label. A forecast has one column, its target."""
    ends: Ints
    horizon: int = 0
    """The shortest of the forecasts, or 0 for any other task."""
    names: tuple[str | None, ...]
    """Of the outputs."""
    classes: tuple[Label, ...] | None = None
    wanted: Bools | None = None
    """[S, rows]: if given, no other label is scored."""

    @property
    def unit(self) -> str:
        """What the rows are, in the plural."""
        return f"{self.readout.unit}s"

    @property
    def row_ids(self) -> list[int | str]:
        ids = self.readout.row_ids(self.graph)
        return [ids[row] if ids else row for row in self.rows.tolist()]

    @cached_property
    def hours(self) -> Ints | None:
        """[S]: the hour of the day, as each time is written."""
        times = self.graph.timestamps
        return None if times is None else np.array([datetime.fromisoformat(text).hour for text in times])

    def snapshots(self, ends: Ints) -> Ints:
        """[B, outputs]: the snapshot of each label."""
        return ends[:, None] + (np.arange(1, self.horizon + 1) if self.horizon else np.zeros(len(self.names), int))

    def at(self, values: Array, ends: Ints) -> Array:
        """From a value for each snapshot and row, to that of each label: [B, rows, outputs]."""
        return values[self.snapshots(ends)].swapaxes(1, 2)

    def truth(self, ends: Ints) -> Floats:
        """[B, rows, outputs]"""
        values = self.table[ends].astype(np.float64)
        if self.horizon:
            values = np.where(np.isnan(values), np.nan, self.at(self.table[..., 0], ends).astype(np.float64))
        return values if self.wanted is None else np.where(self.at(self.wanted, ends), values, np.nan)

    def of_rows(self, mask: Bools) -> Bools:
        """From a mask that broadcasts to all rows of all snapshots, to [S, rows]."""
        return np.broadcast_to(mask, (self.graph.snapshots, self.readout.rows(self.graph)))[:, self.rows]

    def only(self, wanted: Bools | None) -> Self:
        """With only the `wanted` labels, and without the examples that then have none."""
        narrowed = replace(self, wanted=wanted)
        parts = batches(self.ends, len(self.rows) * len(self.names))
        kept = [ends[~np.isnan(narrowed.truth(ends)).all(axis=(1, 2))] for ends in parts]
        return replace(narrowed, ends=np.concatenate([self.ends[:0], *kept]))


def task_of(model: Model) -> str:
    if model.options.task in ("forecast", "power_flow"):
        return model.options.task
    return f"{model.readout.unit}_{'classification' if model.classes else 'regression'}"


def find_labels(graph: Graph, inputs: Sequence[MatchedInput], period: Bools, warnings: list[str]) -> ScoredLabels:
    """`inputs` has `graph` as each model reads it. The models all have one task."""
    first = inputs[0].model
    known = np.ones(first.readout.rows(graph), bool)
    for matched in inputs:
        known &= True if matched.sent_rows is None else matched.sent_rows >= 0
    rows = np.flatnonzero(known)
    if task_of(first) == "forecast":
        labels = _of_forecasts(graph, inputs, rows, period, warnings)
    else:
        labels = _of_y(graph, [matched.model for matched in inputs], rows, period, warnings)
    labels = labels.only(None)
    if not len(labels.ends):
        raise InputError(
            "There is no label to score: each is missing, or belongs to a node with no reading. Choose other data, or "
            "another start and end."
        )
    return labels


def _of_forecasts(
    graph: Graph, inputs: Sequence[MatchedInput], rows: Ints, period: Bools, warnings: list[str]
) -> ScoredLabels:
    models = [matched.model for matched in inputs]
    columns = list(dict.fromkeys(map(_target_column, inputs)))
    if len(columns) > 1:
        names = [graph.feature_names[column] for column in columns] if graph.feature_names else columns
        raise InputError(f"The models forecast different features, {show(names)}. Evaluate them one at a time.")
    horizons = [model.network.outputs for model in models]
    horizon = min(horizons)
    if max(horizons) > horizon:
        warnings.append(f"The horizons are {horizons}, so only the first {horizon} step(s) are scored.")
    ends = _whole_windows(graph, models, horizon, period, warnings)
    table = graph.x[:, rows, columns[0], None]
    if graph.missing is not None:
        table = np.where(graph.missing[:, rows, columns[0], None], np.nan, table)
        if unread := np.count_nonzero(np.isnan(table[ends])):
            warnings.append(
                f"As in training, {unread} forecast(s) are not scored, since the node's latest reading is missing."
            )
    readout = models[0].readout
    return ScoredLabels(
        graph=graph, readout=readout, rows=rows, table=table, ends=ends, horizon=horizon, names=step_names(horizon)
    )


def _target_column(matched: MatchedInput) -> int:
    feature = matched.model.target_feature
    return feature if matched.columns is None else int(matched.columns[feature])


def _whole_windows(graph: Graph, models: Sequence[Model], horizon: int, period: Bools, warnings: list[str]) -> Ints:
    """The examples whose labels all lie in the period, and in which no model meets a gap in time."""
    window = max(model.layout.window for model in models)
    ahead = max(horizon, *(model.layout.future_steps for model in models))
    ends = np.arange(window - 1, graph.snapshots - ahead)
    ends = ends[period[ends + 1] & period[ends + horizon]]
    if not len(ends):
        raise InputError(
            f"No forecast fits in the {int(period.sum())} snapshot(s) to be scored. Each needs {horizon} of them, "
            f"after a window of {window}. Send more snapshots, or move start and end apart."
        )
    if (times := graph.timestamps) is None:
        return ends
    own = Clock.of(times)
    clocks = {model.clock or own for model in models}
    breaks = np.any([clock.breaks(times) for clock in clocks], axis=0).cumsum()
    whole = breaks[ends + ahead] == breaks[ends + 1 - window]
    if not whole.any():
        steps = " and ".join(f"{step:g}" for step in sorted({clock.step for clock in clocks}))
        raise InputError(
            f"The data has no run of {window + ahead} snapshots in steps of {steps} s, which is what the models read. "
            f"Its usual step is {own.step:g} s. Send data with the step of training."
        )
    if skipped := np.count_nonzero(~whole):
        warnings.append(f"{skipped} window(s) span a gap in time, and are not scored.")
    return np.asarray(ends[whole])


def _of_y(graph: Graph, models: Sequence[Model], rows: Ints, period: Bools, warnings: list[str]) -> ScoredLabels:
    readout = models[0].readout
    classifies = bool(models[0].classes)
    if (y := graph.labels) is None:
        raise InputError("The data set has no y, so there is nothing to score against. Upload it with its labels.")
    shape = (*graph.x.shape[:-2], readout.rows(graph))
    if (y.classes is not None) != classifies or y.values.shape[: None if classifies else -1] != shape:
        raise InputError(
            f"y has the shape {list(y.values.shape)}, but the task {task_of(models[0])} takes {list(shape)}"
            f"{'' if classifies else ' with a last axis of targets'}. Send the labels that the model predicts."
        )
    table = y.values.reshape(graph.snapshots, shape[-1], -1)
    names: tuple[str | None, ...] = (None,)
    if classifies:
        table = np.where(table == UNLABELLED, np.nan, table)
    else:
        columns = _shared_targets(y.names, y.outputs, models, warnings)
        table = table[..., columns]
        names = tuple(y.names[column] if y.names else None for column in columns)
    if graph.missing is not None and readout.per_node:
        table = np.where(graph.missing.all(axis=-1).reshape(graph.snapshots, -1, 1), np.nan, table)
    ends = np.flatnonzero(period)
    return ScoredLabels(graph=graph, readout=readout, rows=rows, table=table, ends=ends, names=names, classes=y.classes)


def _shared_targets(
    names: tuple[str, ...] | None, count: int, models: Sequence[Model], warnings: list[str]
) -> list[int]:
    """The columns of y that every model predicts. They are matched by name if all sides have names."""
    predicted = [model.output_names or len(model.output_units.scale) for model in models]
    problem = f"y has the target(s) {show(names or count)}, but the model(s) predict {show(predicted)}."
    if names is None or not all(model.output_names for model in models):
        if any(len(model.output_units.scale) != count for model in models):
            raise InputError(f"{problem} Send one column for each, in the order of training.")
        if names and any(model.output_names and set(model.output_names) != set(names) for model in models):
            raise InputError(f"{problem} Name them as in training.")
        return list(range(count))
    shared = [name for name in names if all(name in (model.output_names or ()) for model in models)]
    if not shared:
        raise InputError(f"{problem} Name them as in training.")
    if len(shared) < max(count, *(len(model.output_units.scale) for model in models)):
        warnings.append(f"{problem} Only {show(shared)} are scored.")
    return [names.index(name) for name in shared]
