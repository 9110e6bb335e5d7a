"""Cuts a forecast's window out of its input, with a row of missing readings for each poll that was skipped.

A model with known features also reads the `horizon` rows after the window. They come from the input or from `future`.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, first, numbers
from lipcore.models.matching import MatchedInput
from lipcore.models.model import Model
from lipcore.numerics.rounding import FLOAT32_MAX

_SKIPPED = -1

_MIN_SPAN = 0.75
"""An input that starts late is taken to lack its oldest polls, if it spans this share of the window."""


def find_window(matched: MatchedInput, snapshot: object, future: Any) -> tuple[MatchedInput, int]:
    """An input that has a row for every step which the model reads, and the last snapshot of the window in it."""
    model = matched.model
    layout = model.layout
    if future is not None and not layout.known:
        raise InputError("future is given, but the model has no known_features. Leave it out, or train with them.")
    ahead = layout.future_steps if future is None else 0
    latest = matched.graph.snapshots - 1 - ahead
    end = latest if snapshot is None else matched.find_snapshot(snapshot)
    if model.imputer is None:
        matched.check_window(end)
        return matched, end
    if not 0 <= end <= latest:
        raise _lacks_future(matched)
    steps = _window_steps(matched, end)
    if ahead:
        matched = _with_future_rows(matched, end, is_padded=steps[0] == _SKIPPED)
    if _SKIPPED not in steps and future is None:
        return matched, end
    steps += [_SKIPPED] * layout.future_steps if future is not None else range(end + 1, end + 1 + ahead)
    return _rebuilt(matched, steps, future), layout.window - 1


def _known_names(model: Model) -> str:
    return show(list(model.options.known_features or ()))


def _lacks_future(matched: MatchedInput) -> InputError:
    model = matched.model
    layout = model.layout
    return InputError(
        f"The model reads {_known_names(model)} over its horizon, but the input has no whole window of "
        f"{layout.window} with {layout.future_steps} snapshot(s) after it. Send future as "
        f"[{layout.future_steps}, {matched.graph.nodes}, {len(layout.known)}], or add those rows to the table."
    )


def _window_steps(matched: MatchedInput, end: int) -> list[int]:
    """The snapshot for each step of the window, oldest first."""
    layout = matched.model.layout
    times = matched.graph.timestamps
    start = max(end + 1 - layout.window, 0)
    gaps = layout.clock.steps_between(times[start : end + 1]) if layout.clock and times else None
    steps = [end]
    for gap in reversed(gaps or ()):
        if gap is None or len(steps) >= layout.window:
            break
        steps += [*[_SKIPPED] * min(gap - 1, layout.window), steps[-1] - 1]
    # Times that are never one step apart are another sampling rate.
    is_off_step = gaps is None or (None in gaps and len(steps) < layout.window) or (len(gaps) > 1 and 1 not in gaps)
    if is_off_step or len(steps) < _MIN_SPAN * layout.window:
        if layout.known and end + 1 < layout.window and matched.graph.snapshots > end + 1:
            raise _lacks_future(matched)
        matched.check_window(end)
        return list(range(start, end + 1))
    return (steps + [_SKIPPED] * layout.window)[: layout.window][::-1]


def _with_future_rows(matched: MatchedInput, end: int, *, is_padded: bool) -> MatchedInput:
    """Checks the rows after the window, and warns of the readings in them that are not read."""
    model = matched.model
    graph = matched.graph
    layout = model.layout
    rows = slice(end + 1, end + 1 + layout.future_steps)
    if layout.clock and graph.timestamps and layout.clock.breaks(graph.timestamps[end : rows.stop]).any():
        raise InputError(
            f"The {layout.future_steps} snapshot(s) after {graph.timestamps[end]} hold the known features, but are not "
            f"steps of {layout.clock.step:g} s. Send a row for each step of the horizon."
        )
    target = model.target_feature if matched.columns is None else matched.columns[model.target_feature]
    if graph.missing is not None and graph.missing[rows, :, target].all():
        return matched
    if is_padded:
        raise _lacks_future(matched)
    last = graph.timestamps[end] if graph.timestamps else f"snapshot {end}"
    warning = (
        f"The window ends at {last}. The {layout.future_steps} snapshot(s) after it are the forecast's own steps, so "
        f"only {_known_names(model)} are read from them, and not their readings of the target."
    )
    return replace(matched, warnings=(*matched.warnings, warning))


def _rebuilt(matched: MatchedInput, steps: list[int], future: Any) -> MatchedInput:
    graph = matched.graph
    layout = matched.model.layout
    shape = (graph.snapshots, graph.nodes, graph.features)
    x = graph.x.reshape(shape)[steps].astype(np.float64)
    if graph.missing is not None:
        x[graph.missing.reshape(shape)[steps]] = np.nan
    x[np.array(steps) == _SKIPPED] = np.nan
    warnings = list(matched.warnings)
    if future is not None:
        known = list(layout.known) if matched.columns is None else matched.columns[list(layout.known)]
        x[layout.window :, :, known] = _read_future(matched, future, warnings)
    times = None
    if layout.clock and graph.timestamps:
        last = datetime.fromisoformat(graph.timestamps[steps[layout.window - 1]])
        try:
            due = [last + timedelta(seconds=layout.clock.step * (n + 1 - layout.window)) for n in range(len(steps))]
        except OverflowError:
            raise InputError(f"timestamps ends at {last.isoformat()}, too near the end of the calendar.") from None
        times = tuple(moment.isoformat() for moment in due)
        if skipped := [time for time, step in zip(times[: layout.window], steps, strict=False) if step == _SKIPPED]:
            warnings.append(
                f"The input lacks {len(skipped)} poll(s), whose readings count as missing: {show(skipped)}."
            )
    missing = np.isnan(x)
    graph = replace(graph, x=np.nan_to_num(x), missing=missing, timestamps=times, labels=None, split=None)
    return replace(matched, graph=graph, warnings=tuple(warnings))


def _read_future(matched: MatchedInput, future: Any, warnings: list[str]) -> Array:
    """[horizon, N, K] in the order of the matched graph, with NaN for null."""
    model = matched.model
    rows = matched.listed_nodes("future", "To be sure, give it as the last rows of the table instead.", warnings)
    values, nulls = numbers("future", future)
    shape = (model.layout.future_steps, len(rows), len(model.layout.known))
    if values.shape != shape:
        raise InputError(
            f"future has the shape {list(values.shape)}, but must be {list(shape)}: for each step of the horizon and "
            f"each row of x, the features {_known_names(model)}."
        )
    if (wrong := ~(np.abs(values) <= FLOAT32_MAX) & ~nulls).any():
        place = first(wrong)
        raise InputError(f"future{list(place)} is {values[place]:g}, but must be a finite number, or null if unknown.")
    table = np.full((shape[0], matched.graph.nodes, shape[2]), np.nan)
    table[:, rows[rows >= 0]] = values[:, rows >= 0]
    return table


def has_whole_window(matched: MatchedInput, end: int) -> bool:
    """Whether the snapshots up to `end` are all that the model reads, as they are."""
    layout = matched.model.layout
    times = matched.graph.timestamps
    if layout.known or end + 1 < layout.window:
        return False
    return not (layout.clock and times and layout.clock.breaks(times[end + 1 - layout.window : end + 1]).any())
