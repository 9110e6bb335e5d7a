"""The DFB (dual forward-backward) projection, which brings one layer's weights back under the Lipschitz bound.

A layer computes Σ_k M^k H W_kᵀ, with one weight matrix for each hop k. With the other layers fixed, the network's
Lipschitz constant is at most the spectral norm ‖A S B‖. Here S = Σ_k c_k |W_k| with c_k = ‖M‖^k, and A and B are the
products of the same sums for the layers after and before this one. The caller keeps the signs, and passes the
magnitudes V_k = |W_k|. The projection solves the convex problem

    minimise ½ Σ_k ‖P_k − V_k‖²_F    subject to    P_k ≥ 0  and  ‖A (Σ_k c_k P_k) B‖ ≤ ϑ.

It has no closed form, but each constraint alone has an easy projection: clip the entries at 0, or clip the singular
values at ϑ. DFB alternates between them, as accelerated proximal gradient descent (FISTA) on the dual variable Y of
the norm constraint. Iteration l is

    Z   = Y + l / (l + 1 + α) · (Y − Y_previous)      momentum
    P_k = max(V_k − c_k Aᵀ Z Bᵀ, 0)                   the weights for this dual variable
    T   = Z / γ + A (Σ_k c_k P_k) B                   the forward (gradient) step
    Y   = γ (T − clip_singular_values(T, ϑ))          the backward (proximal) step

with the step size γ = 1 / (‖A‖² ‖B‖² Σ_k c_k²). See Juvină et al., "Training Graph Neural Networks Subject to a Tight
Lipschitz Constraint". No matrix here grows with the graph, so this runs in numpy on the host. `projected.py` calls it
for each layer in turn after an optimiser step.
"""

import numpy as np

from lipcore.numerics.rounding import Floats

ALPHA = 2.1
"""The α of the momentum. Any α > 2 converges."""


def project(
    magnitudes: Floats,
    *,
    after: Floats,
    before: Floats,
    coefficients: Floats,
    bound: float,
    dual: Floats,
    iterations: int,
    tolerance: float,
) -> tuple[Floats, Floats]:
    """Returns the projected magnitudes P and the dual variable Y.

    The result is close to the constraint set, but need not be inside it. The caller scales the rest away.

    Args:
        magnitudes: V, [hops, out, in].
        after: A, [network outputs, out].
        before: B, [in, network inputs].
        coefficients: c, [hops].
        bound: ϑ.
        dual: Y from the previous call, or zeros, [network outputs, network inputs]. The weights move little in one
            optimiser step, so a few iterations from this warm start are enough.
        iterations: The largest number of iterations, at least 1.
        tolerance: It stops early once ‖A (Σ_k c_k P_k) B‖ is within this fraction of ϑ.
    """
    smoothness = (norm_estimate(after) * norm_estimate(before)) ** 2 * float(coefficients @ coefficients)
    if not smoothness > 0:
        return np.maximum(magnitudes, 0), dual
    step = 1 / smoothness
    per_hop = coefficients[:, None, None]
    previous = dual
    for iteration in range(iterations):
        extrapolated = dual + iteration / (iteration + 1 + ALPHA) * (dual - previous)
        projected = np.maximum(magnitudes - per_hop * (after.T @ extrapolated @ before.T), 0)
        product = after @ (per_hop * projected).sum(axis=0) @ before
        previous = dual
        dual = step * _singular_value_excess(extrapolated / step + product, bound)
        if abs(norm_estimate(product) - bound) < tolerance * bound:
            break
    return projected, dual


def norm_estimate(matrix: Floats) -> float:
    """The spectral norm, from the smaller Gram matrix. Rounding is not accounted for, so it is no proven bound."""
    return float(np.sqrt(max(np.linalg.eigvalsh(_small_gram(matrix))[-1], 0.0)))


def _singular_value_excess(matrix: Floats, cap: float) -> Floats:
    """U max(Σ − cap, 0) Vᵀ for the matrix U Σ Vᵀ, which is what clipping its singular values at `cap` removes."""
    eigenvalues, eigenvectors = np.linalg.eigh(_small_gram(matrix))
    fractions = 1 - cap / np.sqrt(np.maximum(eigenvalues, cap * cap))
    shrinkage: Floats = (eigenvectors * fractions) @ eigenvectors.T
    return shrinkage @ matrix if matrix.shape[0] <= matrix.shape[1] else matrix @ shrinkage


def _small_gram(matrix: Floats) -> Floats:
    return matrix @ matrix.T if matrix.shape[0] <= matrix.shape[1] else matrix.T @ matrix
