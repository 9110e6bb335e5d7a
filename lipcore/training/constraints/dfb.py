"""Projection of one layer's weights by accelerated dual forward-backward (DFB) iteration.

The set is {W_k ≥ 0} ∩ {‖A (Σ_k c_k W_k) B‖ ≤ ϑ̄}, where A and B are the products of the layers after and
before this one, and c_k = μ^k. See Juvină et al., "Training Graph Neural Networks Subject to a Tight Lipschitz
Constraint". The matrices are tiny, so this runs in numpy on the host.
"""

import numpy as np

from lipcore.numerics.rounding import Floats

ALPHA = 2.1
"""The momentum at step l is l / (l + 1 + α). Any α > 2 converges."""


def _small_gram(matrix: Floats) -> Floats:
    return matrix @ matrix.T if matrix.shape[0] <= matrix.shape[1] else matrix.T @ matrix


def norm_estimate(matrix: Floats) -> float:
    """The spectral norm, from an eigenvalue problem on the shorter side. It is close, but not a proof."""
    return float(np.sqrt(max(np.linalg.eigvalsh(_small_gram(matrix))[-1], 0.0)))


def excess(matrix: Floats, cap: float) -> Floats:
    """What capping the singular values at `cap` would remove."""
    squares, vectors = np.linalg.eigh(_small_gram(matrix))
    shares = 1 - cap / np.sqrt(np.maximum(squares, cap * cap))
    mixer: Floats = (vectors * shares) @ vectors.T
    return mixer @ matrix if matrix.shape[0] <= matrix.shape[1] else matrix @ mixer


def project(
    sizes: Floats,
    *,
    after: Floats,
    before: Floats,
    coefficients: Floats,
    bound: float,
    dual: Floats,
    iterations: int,
    tolerance: float,
) -> tuple[Floats, Floats]:
    """The point of the set nearest to `sizes` ([hops, out, in]), and the dual variable to start from next time.

    It stops early once ‖A W B‖ is within `tolerance` (a share) of the bound. The result is near the set, not
    in it.
    """
    scale = (norm_estimate(after) * norm_estimate(before)) ** 2 * float(coefficients @ coefficients)
    if not scale > 0:
        return np.maximum(sizes, 0), dual
    step = 1 / scale
    per_hop = coefficients[:, None, None]
    previous = dual
    for count in range(iterations):
        ahead = dual + count / (count + 1 + ALPHA) * (dual - previous)
        weights = np.maximum(sizes - per_hop * (after.T @ ahead @ before.T), 0)
        image = after @ (per_hop * weights).sum(axis=0) @ before
        previous = dual
        dual = step * excess(ahead / step + image, bound)
        if abs(norm_estimate(image) - bound) < tolerance * bound:
            break
    return weights, dual
