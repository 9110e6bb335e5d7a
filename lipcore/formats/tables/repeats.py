"""Rows that describe the same thing more than once."""

import numpy as np
import pandas as pd

from lipcore.graph.arrays import Array, Ints, first


def conflict(keys: Ints, values: Array) -> tuple[int, int] | None:
    """Two rows with one key and different values, if there are any."""
    _, firsts, group = np.unique(keys, return_index=True, return_inverse=True)
    original = values[firsts[group]]
    differs = (values != original) & ~(np.isnan(values) & np.isnan(original))
    if not differs.any():
        return None
    later = first(differs)[0]
    return int(firsts[group[later]]), later


def merge(keys: Ints, values: Array, how: str) -> tuple[Ints, Array]:
    """The different keys in order, and a row of `values` for each. NaN is passed over."""
    merged = pd.DataFrame(values).groupby(keys).agg(how)
    return merged.index.to_numpy(), merged.to_numpy(copy=True)
