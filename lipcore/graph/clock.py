"""Timestamps: their usual step, the gaps in them, and the time of day."""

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

TIME_COLUMNS = 4
DAY = 86400

_JITTER = 0.25
"""An interval within this share of the step is one step. So are months, and days with a change of the clocks."""


@dataclass(frozen=True)
class Clock:
    step: float
    """In seconds: the median interval."""
    zones: tuple[str, ...]
    """Each offset from UTC that was seen, as ±HHMM, or "" for none."""

    @classmethod
    def of(cls, timestamps: Sequence[str]) -> Self:
        """There must be two timestamps or more."""
        return cls(median_low(_intervals(timestamps)), zones_of(timestamps))

    def breaks(self, timestamps: Sequence[str]) -> Bools:
        """Which timestamps do not follow the one before by one step."""
        return np.array([False, *(abs(gap - self.step) > _JITTER * self.step for gap in _intervals(timestamps))])

    def after(self, timestamp: str, steps: int) -> tuple[str, ...] | None:
        """The times of the next steps, or None past the year 9999."""
        start = datetime.fromisoformat(timestamp)
        try:
            return tuple((start + timedelta(seconds=self.step * (ahead + 1))).isoformat() for ahead in range(steps))
        except OverflowError:
            return None


def _intervals(timestamps: Sequence[str]) -> list[float]:
    return [(later - earlier).total_seconds() for earlier, later in pairwise(map(datetime.fromisoformat, timestamps))]


def zones_of(timestamps: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted({datetime.fromisoformat(text).strftime("%z") for text in timestamps}))


def gap_warnings(timestamps: Sequence[str]) -> list[str]:
    if len(timestamps) < 2:
        return []
    clock = Clock.of(timestamps)
    if not len(gaps := np.flatnonzero(clock.breaks(timestamps))):
        return []
    return [
        f"timestamps has {len(gaps)} gap(s) or uneven step(s), where the usual step is {clock.step:g} s. The first is "
        f"from {show(timestamps[gaps[0] - 1])} to {show(timestamps[gaps[0]])}. No forecast is trained across one."
    ]


def time_of_day(timestamps: Sequence[str]) -> Floats:
    """sin a, cos a, sin 2a and cos 2a, where a turns once a day by the clock as written: [S, TIME_COLUMNS]."""
    moments = map(datetime.fromisoformat, timestamps)
    angles = np.array([3600 * at.hour + 60 * at.minute + at.second for at in moments]) * (2 * np.pi / DAY)
    return np.stack([wave(turns * angles) for turns in (1, 2) for wave in (np.sin, np.cos)], axis=1)
