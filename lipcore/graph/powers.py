"""Whole rows of the powers of |M|, which say how much of each node reaches a given one."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from lipcore.graph.arrays import Ints
from lipcore.graph.operator import Operator
from lipcore.rounding import Floats

_BLOCK_ENTRIES = 5e6

_kept: WeakKeyDictionary[Operator, tuple[tuple[int, ...], Floats]] = WeakKeyDictionary()


def is_small(operator: Operator, hops: tuple[int, ...]) -> bool:
    """Whether all rows are kept."""
    return operator.whole is operator and len(hops) * operator.nodes**2 <= _BLOCK_ENTRIES


def power_work(operator: Operator, hops: tuple[int, ...], rows: int, *, width: int) -> float:
    """The multiplications to form some rows, and to apply them to `width` columns for each hop."""
    return float(rows * (hops[-1] * operator.entries + (len(hops) + 4) * operator.nodes * width))


def power_rows(operator: Operator, hops: tuple[int, ...], rows: Ints, *, width: int) -> Iterator[tuple[Ints, Floats]]:
    """Runs of `rows`, each with upper bounds on |M|^k[v, u] as [u, v, k]. Room is left for `width` columns."""
    whole = None
    if is_small(operator, hops):
        if (known := _kept.get(operator)) is None or known[0] != hops:
            known = _kept[operator] = hops, _form(operator, hops, np.arange(operator.rows))
        whole = known[1]
    count = max(int(_BLOCK_ENTRIES / (operator.nodes * max(len(hops), width))), 1)
    for start in range(0, len(rows), count):
        some = rows[start : start + count]
        if whole is None:
            yield some, _form(operator, hops, some)
        else:
            yield some, whole if np.array_equal(some, np.arange(operator.rows)) else whole[:, some]


def _form(operator: Operator, hops: tuple[int, ...], rows: Ints) -> Floats:
    signal = operator.row_starts(rows)
    powers = []
    for hop in range(hops[-1] + 1):
        signal = operator.carry_back(signal) if hop else signal
        if hop in hops:
            powers.append(signal)
    return np.stack(powers, axis=-1)
