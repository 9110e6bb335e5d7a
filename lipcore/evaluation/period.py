"""The snapshots between `start` and `end`."""

from contextlib import suppress
from datetime import date, datetime, time

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Bools
from lipcore.graph.graph import Graph


def in_period(graph: Graph, start: object, end: object) -> Bools:
    """[S]. Both ends count, and None leaves one open."""
    first = 0 if start is None else _position(graph, "start", start)
    last = graph.snapshots - 1 if end is None else _position(graph, "end", end)
    if first > last:
        times = graph.timestamps
        span = f"from {times[0]} to {times[-1]}" if times else f"from 0 to {graph.snapshots - 1}"
        given = " and ".join(
            f"{name} is {show(value)}" for name, value in (("start", start), ("end", end)) if value is not None
        )
        raise InputError(f"{given}, which leaves no snapshot. The data runs {span}. Choose a period within that.")
    positions = np.arange(graph.snapshots)
    return (first <= positions) & (positions <= last)


def _position(graph: Graph, name: str, value: object) -> int:
    """The first snapshot from `start` on, or the last up to `end`. It may lie just outside the data."""
    count = graph.snapshots
    if isinstance(value, int | np.integer) and not isinstance(value, bool) and -count <= value < count:
        return int(value) % count
    moment = _moment(name, value)
    if moment is None or graph.timestamps is None:
        times = (
            ", or an ISO 8601 time such as " + graph.timestamps[0] if graph.timestamps else ", as there are no times"
        )
        raise InputError(
            f"{name} is {show(value)}, but must be a snapshot's position from {-count} to {count - 1}{times}."
        )
    moments = [datetime.fromisoformat(text) for text in graph.timestamps]
    if moment.tzinfo is None:
        moments = [one.replace(tzinfo=None) for one in moments]
    elif moments[0].tzinfo is None:
        raise InputError(
            f"{name} is {show(value)}, which has a time zone, but the data's times have none, as in "
            f"{graph.timestamps[0]}. Leave the zone out."
        )
    if name == "start":
        return next((position for position, one in enumerate(moments) if one >= moment), count)
    return max((position for position, one in enumerate(moments) if one <= moment), default=-1)


def _moment(name: str, value: object) -> datetime | None:
    """A date with no time stands for that whole day."""
    text = value.isoformat() if isinstance(value, date) else value
    if not isinstance(text, str):
        return None
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time.min if name == "start" else time.max)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return None
