"""A proven upper bound on the spectral norm of a sparse non-negative matrix.

Power iteration approaches the norm from below, so its estimate is not a sound bound. Here it only proposes a vector v >
0. The proof is the Collatz–Wielandt inequality, which holds for any such v:

    ‖M‖² ≤ max_i (MᵀM v)_i / v_i

Stopping early therefore gives a looser bound, and never a wrong one.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from lipcore.numerics.rounding import Floats, round_up

_TOLERANCE = 1e-7
"""The iteration stops when the upper bound is within this fraction of the Rayleigh quotient, a lower bound."""

_MIN_ENTRY = 1e-60
"""Keeps v positive on components of the graph where the iteration decays to 0. Its largest entry is 1."""

_WORK_BUDGET = 1e9
_MIN_STEPS = 50
_MAX_STEPS = 5000


def proven_norm(matrix: csr_array, *, roundings: int) -> tuple[float, Floats]:
    """μ ≥ ‖M‖, and the vector v [N] that proves it.

    `roundings` counts those in one product with M or Mᵀ, including the roundings of M's own entries.
    """
    vector = np.ones(matrix.shape[1])
    if not matrix.data.any():
        return 0.0, vector
    best = math.inf
    witness = vector
    transpose = matrix.T
    steps = int(np.clip(_WORK_BUDGET / (2 * matrix.nnz + 8 * len(vector)), _MIN_STEPS, _MAX_STEPS))
    for _ in range(steps):
        image = transpose @ (matrix @ vector)
        upper = float((image / vector).max())
        if upper < best:
            best = upper
            witness = vector
        if best <= (1 + _TOLERANCE) * (image * vector).sum() / (vector * vector).sum():
            break
        vector = image / image.max() + _MIN_ENTRY
    return round_up(math.sqrt(best), roundings + 2), witness
