"""Directed rounding for float64 arithmetic on non-negative numbers.

A sum of n products, in any order, is off by at most γ_n = nu / (1 − nu) times the sum of their absolute
values, where u is the unit roundoff (Higham, "Accuracy and Stability of Numerical Algorithms").
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

UNIT_ROUNDOFF = 2.0**-53
FLOAT32_MAX = float(np.finfo(np.float32).max)

UNDERFLOW_FLOOR = 1e-150
"""Added when rounding up. It is far above anything lost to underflow, and its square does not underflow."""

_Value = TypeVar("_Value", float, NDArray[Any])


def gamma(operations: float) -> float:
    """Higham's γ_n: the relative error after n roundings."""
    share = operations * UNIT_ROUNDOFF
    return share / (1 - share) if share < 0.5 else float("inf")


def round_up(value: _Value, operations: float) -> _Value:
    """An upper bound on the exact result, given that `value` came from non-negative terms in n roundings."""
    upper: _Value = value * (1 + 2 * gamma(operations + 2)) + UNDERFLOW_FLOOR
    return upper


def round_down(value: _Value, operations: float) -> _Value:
    """A lower bound on the exact result, under the same assumption. It is negative for a `value` of 0."""
    lower: _Value = value * (1 - 2 * gamma(operations + 2)) - UNDERFLOW_FLOOR
    return lower


def power_up(base: float, exponent: int) -> float:
    """An upper bound on base^exponent; infinity where it overflows."""
    result = 1.0
    for _ in range(exponent):
        result = round_up(result * base, 1)
    return result


def safe_norm(values: Floats) -> float:
    """The ℓ2 norm, without squares that could overflow. It takes up to 4 roundings per entry."""
    return float(np.hypot.reduce(values.ravel(), initial=0))
