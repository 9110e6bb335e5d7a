"""Finds and merges rows that have the same key."""

import numpy as np
import pandas as pd

from lipcore.graph.arrays import Array, Ints


def _sorted_with_rows(keys: Ints) -> tuple[Ints, Ints]:
    """Return the keys in order, and their rows. Rows with equal keys stay in their order."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 64:
        rows = np.argsort(keys, kind="stable")
        return keys[rows], rows
    # Sorting each key with its row in the low bits is ten times as fast as a stable argsort.
    packed = keys.astype(np.uint64) << bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    return (packed >> bits).view(np.int64), (packed & (2**bits - 1)).view(np.int64)


def first_of_each(keys: Ints) -> tuple[Ints, Ints]:
    """Return the distinct keys in order, and the first row with each. No key is negative."""
    if (keys[1:] > keys[:-1]).all():
        return keys, np.arange(len(keys))
    ordered, rows = _sorted_with_rows(keys)
    is_first = np.diff(ordered, prepend=-1) > 0
    return (ordered, rows) if is_first.all() else (ordered[is_first], rows[is_first])


def find_conflict(keys: Ints, values: Array) -> tuple[int, int] | None:
    """Return the indexes of two rows with the same key and different values, or None."""
    ordered, rows = _sorted_with_rows(keys)
    repeats = np.flatnonzero(ordered[1:] == ordered[:-1])
    earlier = values[rows[repeats]]
    later = values[rows[repeats + 1]]
    differs = (earlier != later) & ~(np.isnan(earlier) & np.isnan(later))
    if not differs.any():
        return None
    conflicts = repeats[differs.reshape(len(repeats), -1).any(axis=1)]
    soonest = conflicts[rows[conflicts + 1].argmin()]
    return int(rows[soonest]), int(rows[soonest + 1])


def merge(keys: Ints, values: Array, how: str) -> tuple[Ints, Array]:
    """Return the sorted distinct keys, and the rows of `values` reduced per key by `how`. NaN is skipped."""
    merged = pd.DataFrame(values).groupby(keys).agg(how)
    return merged.index.to_numpy(), merged.to_numpy(copy=True)
