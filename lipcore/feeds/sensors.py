"""Silent and stuck sensors, from the readings of the latest steps, [steps, N, F], oldest first."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lipcore.graph.arrays import Array, Bools
from lipcore.numerics.rounding import Floats

SILENT_STEPS = 3
STUCK_STEPS = 12
_STUCK_READINGS = 10
"""Of the last `STUCK_STEPS`, so that a skipped poll does not clear a stuck sensor."""

_RESTING_SHARE = 0.01
_MAX_ENTRIES = 2**22


def silent(readings: Floats) -> Bools:
    """[N]: the sensors with no reading at all in the last three steps that had a poll."""
    return np.asarray(~np.isfinite(readings[-SILENT_STEPS:]).any(axis=(0, 2)) & (len(readings) >= SILENT_STEPS))


def stuck(readings: Floats, resting: Floats) -> Bools:
    """[N]: the sensors that repeat a value, other than one at which they often rested in training."""
    present = np.isfinite(readings)
    lowest = readings.min(axis=0, where=present, initial=np.inf)
    highest = readings.max(axis=0, where=present, initial=-np.inf)
    return np.asarray(
        ((present.sum(axis=0) >= _STUCK_READINGS) & (lowest == highest) & (lowest != resting)).any(axis=1)
    )


def resting_values(history: Array) -> Floats:
    """[N, F]: where a reading stood still in at least 1% of the history, such as a count of 0 at night. Else NaN."""
    history = history[-max(_MAX_ENTRIES // history[0].size, STUCK_STEPS) :]
    length = min(STUCK_STEPS, len(history))
    runs = sliding_window_view(history, length, axis=0)
    is_still = runs.min(axis=-1) == runs.max(axis=-1)
    values = np.sort(np.where(is_still, runs[..., 0].astype(np.float64), np.nan), axis=0)
    median = np.take_along_axis(values, is_still.sum(axis=0, keepdims=True) // 2, axis=0)[0]
    return np.where(is_still.mean(axis=0) >= _RESTING_SHARE, median, np.nan)
