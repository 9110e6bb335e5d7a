"""Whole rows of the powers |M|^k. Entry [v, u] is the total weight of the walks of k hops from u to v."""

from collections.abc import Iterator

import numpy as np

from lipcore.cache import memoize
from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats
from lipcore.operators.base import Operator

POWER_ENTRIES = 5e6
"""The most entries of the powers that are held at once, unless a single row has more."""

_TERM_ENTRIES = 2**21
"""The same limit for the products of those rows with a signal, of which a caller holds several copies."""


def powers_fit_in_cache(operator: Operator, hops: tuple[int, ...]) -> bool:
    """Whether the graph is small enough for all rows of the powers to be cached."""
    return operator.whole is operator and len(hops) * operator.nodes**2 <= POWER_ENTRIES


def power_work(operator: Operator, hops: tuple[int, ...], rows: int, *, width: int) -> float:
    """The multiplications to form that many rows, and to apply them to `width` columns for each hop."""
    return float(rows * (hops[-1] * operator.entries + (len(hops) + 4) * operator.nodes * width))


def rows_at_once(nodes: int, lengths: int, *, width: int) -> int:
    """The batch size of `power_rows`, where `lengths` is the number of different powers."""
    return max(int(min(POWER_ENTRIES / lengths, _TERM_ENTRIES / width) / nodes), 1)


def power_rows(operator: Operator, hops: tuple[int, ...], rows: Ints, *, width: int) -> Iterator[tuple[Ints, Floats]]:
    """Yield batches of `rows`, each with upper bounds on (P |M|^k)[v, u] as an array [N, batch, hops].

    P is the readout matrix. A batch is small enough for the caller to multiply it by `width` columns.
    """
    cached = None
    if powers_fit_in_cache(operator, hops):
        cached = memoize(operator, ("powers", hops), lambda: _compute_rows(operator, hops, np.arange(operator.rows)))
    batch_size = rows_at_once(operator.nodes, len(hops), width=width)
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        if cached is None:
            yield batch, _compute_rows(operator, hops, batch)
        else:
            yield batch, cached if np.array_equal(batch, np.arange(operator.rows)) else cached[:, batch]


def _compute_rows(operator: Operator, hops: tuple[int, ...], rows: Ints) -> Floats:
    signal = operator.readout_rows(rows)
    powers = np.empty((*signal.shape, len(hops)))
    for hop in range(hops[-1] + 1):
        signal = operator.propagate_magnitudes_back(signal) if hop else signal
        if hop in hops:
            powers[..., hops.index(hop)] = signal
    return powers
