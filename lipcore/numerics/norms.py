"""Proven upper bounds on the spectral norms of small dense matrices.

An SVD only proposes a value. Each bound is then checked by an inequality whose rounding error is known.
"""

import math

import numpy as np

from lipcore.numerics.rounding import UNDERFLOW_FLOOR, Floats, gamma, round_up

_SLACKS = (1e-9, 1e-7, 1e-5, 1e-3)
"""The shares by which a proposed norm is raised, in turn, until its proof goes through."""


def _normalised(matrix: Floats) -> tuple[Floats, float]:
    """The matrix divided by a power of two, which is exact, so that its largest entry is near 1."""
    unit = 2.0 ** (math.frexp(float(np.abs(matrix).max()))[1] - 1)
    return matrix / unit, unit


def spectral_norm(matrix: Floats) -> float:
    """n ≥ ‖W‖ for any real W.

    With R a Cholesky factor of (n² − δ)I − WᵀW, the matrix n²I − WᵀW − RᵀR is checked to be diagonally
    dominant with a positive diagonal. Then n²I − WᵀW is a sum of two positive semi-definite matrices.
    """
    if not np.isfinite(matrix).all():
        return math.inf
    if not matrix.any():
        return 0.0
    scaled, unit = _normalised(matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T)
    rows, columns = scaled.shape
    gram = scaled.T @ scaled
    identity = np.eye(columns)
    gram_size = np.abs(scaled).T @ np.abs(scaled)
    estimate = float(np.linalg.eigvalsh(gram)[-1])
    for slack in _SLACKS:
        square = estimate * (1 + 2 * slack)
        try:
            factor = np.linalg.cholesky(estimate * (1 + slack) * identity - gram)
        except np.linalg.LinAlgError:
            continue
        residual = square * identity - gram - factor @ factor.T
        error = gamma(rows + columns + 4) * (square * identity + gram_size + np.abs(factor) @ np.abs(factor).T)
        others = (np.abs(residual) * (1 - identity) + error).sum(axis=1)
        if (np.diag(residual) > round_up(others, rows + 2 * columns + 8)).all():
            return round_up(math.sqrt(square) * unit, 2)
    return round_up(math.sqrt(float((scaled * scaled).sum())) * unit, scaled.size + 2)


def nonnegative_norm(matrix: Floats) -> tuple[float, Floats]:
    """ϑ ≥ ‖G‖ for G ≥ 0, and a vector v > 0 with GᵀG v ≤ ϑ² v, which proves it (Collatz–Wielandt)."""
    witness = np.ones(matrix.shape[1])
    if not np.isfinite(matrix).all():
        return math.inf, witness
    scaled, unit = _normalised(matrix)
    gram = round_up(scaled.T @ scaled, len(scaled))
    estimate = float(np.linalg.eigvalsh(gram)[-1])
    for slack in _SLACKS:
        # For σ above the top eigenvalue, (σI − GᵀG)⁻¹ 1 is positive even where the top eigenvector has zeros.
        candidate = np.linalg.solve(estimate * (1 + slack) * np.eye(len(gram)) - gram, witness)
        if (candidate > 0).all():
            witness = np.maximum(candidate / candidate.max(), math.sqrt(UNDERFLOW_FLOOR))
            break
    square = float((gram @ witness / witness).max())
    return round_up(math.sqrt(square) * unit, len(gram) + 4), witness
