"""A proven upper bound on the spectral norm of a sparse non-negative matrix.

Power iteration approaches the norm from below, so here it only finds a vector v > 0. The proof is the
Collatz–Wielandt inequality, ‖M‖² ≤ max_i (MᵀM v)_i / v_i, which holds for any such v.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from lipcore.numerics.rounding import Floats, round_up

GAP = 1e-7
"""Iteration ends when the upper bound is within this share of the Rayleigh quotient."""

_SMALLEST_ENTRY = 1e-60
"""Keeps v positive, relative to its largest entry, on parts of the graph that the iteration starves."""

_WORK = 1e9
_FEWEST_STEPS = 50
_MOST_STEPS = 5000


def proven_norm(matrix: csr_array, *, operations: int) -> tuple[float, Floats]:
    """μ ≥ ‖M‖, and the vector that proves it.

    `operations` counts the roundings in one product with M or Mᵀ, those of M's own entries included.
    """
    vector = np.ones(matrix.shape[1])
    if not matrix.data.any():
        return 0.0, vector
    best = math.inf
    witness = vector
    transpose = matrix.T
    steps = int(np.clip(_WORK / (2 * matrix.nnz + 8 * len(vector)), _FEWEST_STEPS, _MOST_STEPS))
    for _ in range(steps):
        image = transpose @ (matrix @ vector)
        upper = float((image / vector).max())
        if upper < best:
            best = upper
            witness = vector
        if best <= (1 + GAP) * (image * vector).sum() / (vector * vector).sum():
            break
        vector = image / image.max() + _SMALLEST_ENTRY
    return round_up(math.sqrt(best), operations + 2), witness
