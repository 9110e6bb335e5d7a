"""A data set as a task sees it: inputs, what should come out of each, and its part of the split."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lipcore.errors import InputError
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.graph import TRAIN, UNLABELLED, UNUSED, VALIDATION, Graph, Labels
from lipcore.graph.splits import snapshot_split
from lipcore.models.input_layout import InputLayout, find_feature
from lipcore.networks.readouts import readout_of
from lipcore.numerics.rounding import Floats
from lipcore.options.training import Options

_BATCH_ENTRIES = 2**19
_MAX_LABELS = 2**25


@dataclass(frozen=True, kw_only=True, eq=False)
class Examples:
    """One example is the whole graph at one time. Data with one snapshot has one example."""

    graph: Graph
    layout: InputLayout
    ends: Ints
    """[E]: the last snapshot of each input."""
    labels: Labels
    """[E, N] or [E, N, T]. For a graph task, here and below, N counts graphs."""
    split: Array
    """[E, N]. A node with no label, or with no reading of its own, is in no part."""
    order: Ints | None = None
    """The graph's column for each of the model's features."""

    def inputs(self, rows: Ints) -> Floats:
        return self.layout.cut(self.graph, self.ends[rows], self.order)

    def holding(self, part: int) -> Ints:
        """The examples with a node in this part."""
        return np.flatnonzero((self.split == part).any(axis=1))

    @cached_property
    def judging(self) -> int:
        """The part that decides: validation, or training if that is empty."""
        return VALIDATION if (self.split == VALIDATION).any() else TRAIN


def batches(rows: Ints, size: int) -> list[Ints]:
    """Runs of examples that are small enough to compute at once, where each takes `size` numbers."""
    count = max(_BATCH_ENTRIES // size, 1)
    return [rows[start : start + count] for start in range(0, len(rows), count)]


def evenly(rows: Ints, most: int) -> Ints:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).round().astype(np.int64)]


def examples_of(graph: Graph, layout: InputLayout, options: Options, *, order: Ints | None = None) -> Examples:
    """`options` has its task filled in, and for a forecast `horizon` and `target`. Other tasks need their y."""
    missing = None if graph.missing is None else graph.missing.reshape(-1, graph.nodes, graph.features)
    if options.task == "forecast":
        ends, labels, split = _windows(graph, layout, options, order)
    else:
        assert graph.labels is not None
        ends = np.arange(graph.snapshots)
        labels = graph.labels
        if graph.x.ndim == 2:
            split = readout_of(options).split(graph, labels, seed=options.seed)[None]
            labels = Labels(labels.values[None], labels.classes, labels.names)
        else:
            split = snapshot_split(graph)
        if missing is not None and readout_of(options).per_node:
            labels = _without(labels, np.asarray(missing.all(axis=-1)))
    split = np.where(labels.known, split, UNUSED).astype(np.int8)
    return Examples(graph=graph, layout=layout, ends=ends, labels=labels, split=split, order=order)


def _without(labels: Labels, unread: Bools) -> Labels:
    values = labels.values.copy()
    values[unread] = np.nan if labels.classes is None else UNLABELLED
    return Labels(values, labels.classes, labels.names)


def most_windows(graph: Graph, horizon: int) -> int:
    """The labels of all windows are held at once, so a very long series is thinned evenly to this many."""
    return max(_MAX_LABELS // (graph.nodes * horizon), 1)


def step_names(horizon: int) -> tuple[str, ...]:
    return tuple(f"step {ahead + 1}" for ahead in range(horizon))


def _windows(graph: Graph, layout: InputLayout, options: Options, order: Ints | None) -> tuple[Ints, Labels, Array]:
    """A forecast belongs to the part that holds its whole horizon. It reads no snapshot of a later part."""
    window = layout.window
    horizon = options.horizon
    assert horizon is not None and options.target is not None
    if graph.snapshots < window + horizon:
        raise InputError(
            f"x has {graph.snapshots} snapshot(s), but a window of {window} and a horizon of {horizon} take "
            f"{window + horizon}. Send more snapshots, or shorten them."
        )
    target = find_feature("target", options.target, graph.feature_names, graph.features)
    if order is not None and isinstance(options.target, int):
        target = order[target]
    series = graph.x[..., target]
    if graph.missing is not None:
        series = np.where(graph.missing[..., target], np.nan, series)
    whole = np.ones(graph.snapshots - window - horizon + 1, bool)
    if layout.clock and graph.timestamps:
        whole &= ~sliding_window_view(layout.clock.breaks(graph.timestamps)[1:], window + horizon - 1).any(axis=1)
    ends = evenly(np.flatnonzero(whole) + window - 1, most_windows(graph, horizon))
    parts = snapshot_split(graph)
    split = parts[ends + 1]

    def count(mask: Bools, start: int, stop: int) -> Array:
        """Over the snapshots from ends + start to just before ends + stop."""
        totals = np.concatenate([np.zeros((1, graph.nodes), np.int32), mask.cumsum(axis=0, dtype=np.int32)])
        return np.asarray(totals[ends + stop] - totals[ends + start])

    split[count(parts[1:] != parts[:-1], 1, horizon) > 0] = UNUSED
    for part in (TRAIN, VALIDATION):
        split[(split == part) & (count(parts > part, 1 - window, 1) > 0)] = UNUSED
    labels = Labels(sliding_window_view(series, horizon, axis=0)[ends + 1], None, step_names(horizon))
    return ends, _without(labels, np.isnan(series[ends])), split
