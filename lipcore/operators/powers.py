"""Whole rows of the powers of |M|, which say how much of each node reaches a given one."""

from collections.abc import Iterator

import numpy as np

from lipcore.cache import memoize
from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats
from lipcore.operators.base import Operator

POWER_ENTRIES = 5e6
"""The most entries of the powers that are held at once, unless one row has more."""

_TERM_ENTRIES = 2**21
"""The same for the products of those rows with a signal, of which a caller holds several copies."""


def is_small(operator: Operator, hops: tuple[int, ...]) -> bool:
    """Whether all rows are kept."""
    return operator.whole is operator and len(hops) * operator.nodes**2 <= POWER_ENTRIES


def power_work(operator: Operator, hops: tuple[int, ...], rows: int, *, width: int) -> float:
    """The multiplications to form some rows, and to apply them to `width` columns for each hop."""
    return float(rows * (hops[-1] * operator.entries + (len(hops) + 4) * operator.nodes * width))


def rows_at_once(nodes: int, lengths: int, *, width: int) -> int:
    """How many rows `power_rows` gives at a time, for `lengths` different powers."""
    return max(int(min(POWER_ENTRIES / lengths, _TERM_ENTRIES / width) / nodes), 1)


def power_rows(operator: Operator, hops: tuple[int, ...], rows: Ints, *, width: int) -> Iterator[tuple[Ints, Floats]]:
    """Runs of `rows`, each with upper bounds on |M|^k[v, u] as [u, v, k]. Room is left for `width` columns."""
    whole = None
    if is_small(operator, hops):
        whole = memoize(operator, ("powers", hops), lambda: _form(operator, hops, np.arange(operator.rows)))
    count = rows_at_once(operator.nodes, len(hops), width=width)
    for start in range(0, len(rows), count):
        some = rows[start : start + count]
        if whole is None:
            yield some, _form(operator, hops, some)
        else:
            yield some, whole if np.array_equal(some, np.arange(operator.rows)) else whole[:, some]


def _form(operator: Operator, hops: tuple[int, ...], rows: Ints) -> Floats:
    signal = operator.row_starts(rows)
    powers = np.empty((*signal.shape, len(hops)))
    for hop in range(hops[-1] + 1):
        signal = operator.propagate_magnitudes_back(signal) if hop else signal
        if hop in hops:
            powers[..., hops.index(hop)] = signal
    return powers
