"""Finds and merges rows that have the same key."""

import numpy as np
import pandas as pd

from lipcore.graph.arrays import Array, Ints, first


def find_conflict(keys: Ints, values: Array) -> tuple[int, int] | None:
    """Return the indexes of two rows with the same key and different values, or None."""
    _, firsts, group = np.unique(keys, return_index=True, return_inverse=True)
    original = values[firsts[group]]
    differs = (values != original) & ~(np.isnan(values) & np.isnan(original))
    if not differs.any():
        return None
    later = first(differs)[0]
    return int(firsts[group[later]]), later


def merge(keys: Ints, values: Array, how: str) -> tuple[Ints, Array]:
    """Return the sorted distinct keys, and the rows of `values` reduced per key by `how`. NaN is skipped."""
    merged = pd.DataFrame(values).groupby(keys).agg(how)
    return merged.index.to_numpy(), merged.to_numpy(copy=True)
