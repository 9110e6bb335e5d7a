"""Outward rounding for float64 arithmetic, so that a computed bound is never on the wrong side of the exact one.

A sum of n products, in any order, is off by at most γ_n = n u / (1 − n u) times the sum of their absolute values, where
u = 2⁻⁵³ is the unit roundoff (Higham, "Accuracy and Stability of Numerical Algorithms"). If no term is negative, that
is a relative error of γ_n. So multiplying the result by a little more than 1 + γ_n gives an upper bound, whatever order
BLAS or a GPU adds in, and with no change of the processor's rounding mode.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

UNIT_ROUNDOFF = 2.0**-53
FLOAT32_MAX = float(np.finfo(np.float32).max)

UNDERFLOW_FLOOR = 1e-150
"""An absolute allowance in each bound. It far exceeds what underflow loses, and its square does not underflow."""

_Value = TypeVar("_Value", float, NDArray[Any])


def gamma(roundings: float) -> float:
    """Higham's γ_n, a bound on the relative error after n roundings."""
    first_order = roundings * UNIT_ROUNDOFF
    return first_order / (1 - first_order) if first_order < 0.5 else float("inf")


def round_up(value: _Value, roundings: float) -> _Value:
    """An upper bound on the exact result, if `value` was computed from non-negative terms in that many roundings."""
    upper: _Value = value * (1 + 2 * gamma(roundings + 2)) + UNDERFLOW_FLOOR
    return upper


def round_down(value: _Value, roundings: float) -> _Value:
    """A lower bound on the exact result, under the same assumption. It is negative for a `value` of 0."""
    lower: _Value = value * (1 - 2 * gamma(roundings + 2)) - UNDERFLOW_FLOOR
    return lower


def power_up(base: float, exponent: int) -> float:
    """An upper bound on base^exponent, or infinity if it overflows."""
    result = 1.0
    for _ in range(exponent):
        result = round_up(result * base, 1)
    return result


def safe_norm(values: Floats) -> float:
    """The ℓ2 norm, computed without squares that could overflow. It takes up to 4 roundings for each entry."""
    return float(np.hypot.reduce(values.ravel(), initial=0))
