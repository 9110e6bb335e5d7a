"""What a forecast's plan decides from its data: which times it reads, its known features and its target's range."""

from dataclasses import replace

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Bools
from lipcore.graph.clock import DAY, TIME_OF_DAY_COLUMNS, Clock
from lipcore.graph.graph import TRAIN, Graph
from lipcore.graph.splits import snapshot_split
from lipcore.models.input_layout import InputLayout, target_feature
from lipcore.models.model import output_limits
from lipcore.options.training import Options

_MIN_DAYS = 2
"""With less training data, a time of day cannot be told from one event."""

_MIN_WEEKLY_DAYS = 14
"""Likewise, each day of the week must come twice."""


def _training_days(graph: Graph, clock: Clock) -> float:
    return clock.step * int((snapshot_split(graph) == TRAIN).any(axis=1).sum()) / DAY


def clock_for(graph: Graph, options: Options, warnings: list[str], *, weekly: bool | None) -> Clock | None:
    """`weekly` is given for a warm start, whose inputs must stay as they are."""
    if options.task != "forecast" or graph.timestamps is None or graph.snapshots < 2:
        if options.holidays:
            dates = show(list(options.holidays))
            raise InputError(f"holidays is {dates}, but the data has no timestamps. Add them, or leave it out.")
        return None
    clock = Clock.of(graph.timestamps)
    days = _training_days(graph, clock)
    if weekly is None:
        weekly = days >= _MIN_WEEKLY_DAYS and clock.step < 7 * DAY
    if options.holidays and not weekly:
        warnings.append(
            "holidays has no effect, since the model does not read the day of the week. That takes a new model, "
            f"{_MIN_WEEKLY_DAYS} days of training snapshots and steps of under a week. These cover {days:.3g} day(s)."
        )
    return replace(clock, weekly=weekly, holidays=options.holidays or ())


def unlearnable_clock_columns(graph: Graph, clock: Clock | None, warnings: list[str]) -> Bools:
    if clock is None:
        return np.zeros(0, bool)
    too_short = _training_days(graph, clock) < _MIN_DAYS
    if too_short:
        warnings.append(f"The training snapshots cover under {_MIN_DAYS} days, so the time of day gets no weight.")
    return (np.arange(clock.columns) < TIME_OF_DAY_COLUMNS) & (too_short or clock.step >= DAY)


def check_known_features(graph: Graph, options: Options, layout: InputLayout) -> None:
    if not layout.known:
        return
    if target_feature(options, graph.feature_names, graph.features) in layout.known:
        raise InputError(
            f"known_features has the target, {show(options.target)}, whose future is what the model predicts. "
            "Leave it out of known_features."
        )
    if len(set(layout.known)) < len(layout.known):
        listed = show(list(options.known_features or ()))
        raise InputError(f"known_features is {listed}, which has a feature twice. List it once.")


def with_target_range(graph: Graph, options: Options, warnings: list[str]) -> Options:
    """The default is never the range of the data, or every limit beyond the record would be met."""
    if options.task != "forecast":
        return options
    target = target_feature(options, graph.feature_names, graph.features)
    present = True if graph.missing is None else ~graph.missing[..., target]
    values = graph.x[..., target][(snapshot_split(graph) == TRAIN) & present]
    if options.target_range is None:
        return replace(options, target_range=(None if (values < 0).any() else 0.0, None))
    low, high = output_limits(options) or (-np.inf, np.inf)
    if len(outside := values[(values < low) | (values > high)]):
        problem = (
            f"{len(outside)} of the {len(values)} training readings of the target, such as {outside[0]:g}, are outside "
            f"target_range, {show(list(options.target_range))}. No forecast can reach them."
        )
        if 2 * len(outside) > len(values):
            raise InputError(f"{problem} Give the range in the units of the data.")
        warnings.append(f"{problem} Widen the range, or mark them with missing_value.")
    return options
