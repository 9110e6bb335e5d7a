"""Timestamps: their sampling step, the gaps in them, and the input columns that tell the time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import Self

import numpy as np

from lipcore.errors import show
from lipcore.graph.arrays import Bools
from lipcore.numerics.rounding import Floats

DAY = 86400
TIME_OF_DAY_COLUMNS = 4

_SUNDAY = 6

JITTER = 0.25
"""An interval within this fraction of the step counts as one step. That admits months, and daylight saving time."""


@dataclass(frozen=True)
class Clock:
    """The sampling step and the UTC offsets of a time series."""

    step: float
    """The median interval, in seconds."""
    zones: tuple[str, ...]
    """Each UTC offset that occurs, as ±HHMM, or "" for a time without one."""
    weekly: bool = False
    """Whether the model reads the day of the week."""
    holidays: tuple[str, ...] = ()
    """ISO dates that count as Sundays."""

    @property
    def columns(self) -> int:
        return TIME_OF_DAY_COLUMNS + 7 * self.weekly

    def encode(self, timestamps: Sequence[str]) -> Floats:
        """Return [S, columns] for windows that end at these times: the time of day, and then a one-hot weekday.

        The weekday is that of the first step that is forecast, so that a daily series knows of tomorrow's holiday.
        """
        if not self.weekly:
            return time_of_day(timestamps)
        days = [(self.after(text, 1) or (text,))[0] for text in timestamps]
        weekdays = [_SUNDAY if day[:10] in self.holidays else datetime.fromisoformat(day).weekday() for day in days]
        return np.hstack([time_of_day(timestamps), np.eye(7)[weekdays]])

    @classmethod
    def of(cls, timestamps: Sequence[str]) -> Self:
        """Measure two or more ISO 8601 timestamps."""
        return cls(median_low(_intervals(timestamps)), zones_of(timestamps))

    def breaks(self, timestamps: Sequence[str]) -> Bools:
        """Return a mask [S] of the timestamps that are not one step after the previous one."""
        return np.array([False, *(abs(gap - self.step) > JITTER * self.step for gap in _intervals(timestamps))])

    def steps_between(self, timestamps: Sequence[str]) -> list[int | None]:
        """Return each interval as a whole number of steps from 1 up, or None where it is no such number."""
        counts = [(gap, max(round(gap / self.step), 1)) for gap in _intervals(timestamps)]
        return [count if abs(gap - count * self.step) <= JITTER * self.step else None for gap, count in counts]

    def after(self, timestamp: str, steps: int) -> tuple[str, ...] | None:
        """Return the timestamps of the next `steps` steps, or None if they pass the year 9999."""
        start = datetime.fromisoformat(timestamp)
        try:
            return tuple((start + timedelta(seconds=self.step * (ahead + 1))).isoformat() for ahead in range(steps))
        except OverflowError:
            return None


def _intervals(timestamps: Sequence[str]) -> list[float]:
    return [(later - earlier).total_seconds() for earlier, later in pairwise(map(datetime.fromisoformat, timestamps))]


def zones_of(timestamps: Sequence[str]) -> tuple[str, ...]:
    by_offset = {moment.utcoffset(): moment for moment in map(datetime.fromisoformat, timestamps)}
    return tuple(sorted(moment.strftime("%z") for moment in by_offset.values()))


def gap_warnings(timestamps: Sequence[str]) -> list[str]:
    if len(set(_intervals(timestamps))) < 2:
        return []
    clock = Clock.of(timestamps)
    if not len(gaps := np.flatnonzero(clock.breaks(timestamps))):
        return []
    return [
        f"timestamps has {len(gaps)} gap(s) or uneven step(s), where the usual step is {clock.step:g} s. The first is "
        f"from {show(timestamps[gaps[0] - 1])} to {show(timestamps[gaps[0]])}. No forecast is trained across one."
    ]


def time_of_day(timestamps: Sequence[str]) -> Floats:
    """Return the Fourier features [S, 4] of the time of day: sin a, cos a, sin 2a and cos 2a.

    a = 2π t / 86400, where t is the seconds since midnight as the timestamp is written, without a change of zone.
    """
    moments = map(datetime.fromisoformat, timestamps)
    angles = np.array([3600 * moment.hour + 60 * moment.minute + moment.second for moment in moments]) * (
        2 * np.pi / DAY
    )
    return np.stack([wave(harmonic * angles) for harmonic in (1, 2) for wave in (np.sin, np.cos)], axis=1)
