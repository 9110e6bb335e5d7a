"""Proven upper bounds on the spectral norm ‖W‖, the largest singular value, of a small dense matrix.

A computed singular value can be slightly too small. So an eigenvalue solver only proposes a value, and an inequality
with a known rounding error then verifies it.
"""

import math

import numpy as np

from lipcore.numerics.rounding import UNDERFLOW_FLOOR, Floats, gamma, round_up

_SLACKS = (1e-9, 1e-7, 1e-5, 1e-3)
"""The relative amounts by which a proposed norm is raised, in turn, until it can be verified."""


def _normalised(matrix: Floats) -> tuple[Floats, float]:
    """The matrix divided by a power of two that brings its largest entry near 1, and that power."""
    scale = 2.0 ** (math.frexp(float(np.abs(matrix).max()))[1] - 1)
    return matrix / scale, scale


def spectral_norm(matrix: Floats) -> float:
    """An upper bound n ≥ ‖W‖ for any real matrix W. It is infinite if an entry is not finite.

    n ≥ ‖W‖ exactly when n²I − WᵀW is positive semi-definite, where WᵀW is the Gram matrix. Let C Cᵀ be the computed
    Cholesky factorisation of that matrix for a slightly smaller n. If the residual n²I − WᵀW − C Cᵀ is diagonally
    dominant with a positive diagonal, rounding errors included, then it is positive semi-definite by Gershgorin's
    theorem, and so is its sum with C Cᵀ. If no slack passes, the result is the Frobenius norm.
    """
    if not np.isfinite(matrix).all():
        return math.inf
    if not matrix.any():
        return 0.0
    scaled, scale = _normalised(matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T)
    rows, columns = scaled.shape
    gram = scaled.T @ scaled
    identity = np.eye(columns)
    gram_magnitude = np.abs(scaled).T @ np.abs(scaled)
    estimate = float(np.linalg.eigvalsh(gram)[-1])
    for slack in _SLACKS:
        square = estimate * (1 + 2 * slack)
        try:
            factor = np.linalg.cholesky(estimate * (1 + slack) * identity - gram)
        except np.linalg.LinAlgError:
            continue
        residual = square * identity - gram - factor @ factor.T
        error = gamma(rows + columns + 4) * (square * identity + gram_magnitude + np.abs(factor) @ np.abs(factor).T)
        off_diagonal = (np.abs(residual) * (1 - identity) + error).sum(axis=1)
        if (np.diag(residual) > round_up(off_diagonal, rows + 2 * columns + 8)).all():
            return round_up(math.sqrt(square) * scale, 2)
    return round_up(math.sqrt(float((scaled * scaled).sum())) * scale, scaled.size + 2)


def nonnegative_norm(matrix: Floats) -> tuple[float, Floats]:
    """An upper bound ϑ ≥ ‖G‖ for a matrix G ≥ 0 [rows, columns], and a witness v > 0 [columns] with GᵀG v ≤ ϑ² v.

    By the Collatz–Wielandt inequality, the largest eigenvalue of the Gram matrix GᵀG is at most max_i (GᵀG v)_i / v_i
    for any positive v. So anyone can verify the bound from v with two products.
    """
    witness = np.ones(matrix.shape[1])
    if not np.isfinite(matrix).all():
        return math.inf, witness
    scaled, scale = _normalised(matrix)
    gram = round_up(scaled.T @ scaled, len(scaled))
    estimate = float(np.linalg.eigvalsh(gram)[-1])
    for slack in _SLACKS:
        # For σ above the top eigenvalue, (σI − GᵀG)⁻¹ 1 is positive even where the top eigenvector has zeros.
        candidate = np.linalg.solve(estimate * (1 + slack) * np.eye(len(gram)) - gram, witness)
        if (candidate > 0).all():
            witness = np.maximum(candidate / candidate.max(), math.sqrt(UNDERFLOW_FLOOR))
            break
    square = float((gram @ witness / witness).max())
    return round_up(math.sqrt(square) * scale, len(gram) + 4), witness
