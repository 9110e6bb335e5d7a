"""Ridge regression, with one penalty for each target, chosen on validation rows."""

from dataclasses import dataclass

import numpy as np

from lipcore.numerics.rounding import Floats

_PENALTIES = np.logspace(2, -12, 29)
"""The candidate penalties in falling order, as fractions of the largest eigenvalue of XᵀX."""

_TIE_FACTOR = 1.01
"""Among the penalties whose squared error is within this factor of the best, the largest is kept."""

_IMPUTATION_ROUNDS = 8
_ADMM_STEPS = 100
_ADMM_OPERATIONS = 1e10


@dataclass(frozen=True, kw_only=True, eq=False)
class Ridge:
    weights: Floats
    """[inputs, outputs]"""
    input_mean: Floats
    output_mean: Floats
    basis: Floats
    """[inputs, rank]: eigenvectors of XᵀX"""
    eigenvalues: Floats
    """[rank]"""

    def __call__(self, inputs: Floats) -> Floats:
        return (inputs - self.input_mean) @ self.weights + self.output_mean

    def capped(self, rows: Floats, columns: Floats, limit: float) -> Floats:
        """The best fit under a bound on the spectral norm: ‖diag(rows) W diag(columns)‖ ≤ `limit`.

        Returns that scaled matrix, [inputs, outputs]. It uses ADMM with residual balancing, and the result meets the
        bound up to rounding even if ADMM has not converged.
        """
        unconstrained = rows[:, None] * self.weights * columns
        feasible = _clip_singular_values(unconstrained, limit)
        if np.array_equal(feasible, unconstrained):
            return unconstrained
        basis, singular_values, _ = np.linalg.svd(
            self.basis * np.sqrt(self.eigenvalues) / rows[:, None], full_matrices=False
        )
        # Each output's error is measured in its standard deviations, so its curvature depends on its column's scale.
        curvatures = (singular_values[:, None] / columns) ** 2
        rho = float(np.median(curvatures))
        dual = np.zeros_like(unconstrained)
        step_cost = unconstrained.size * max(len(singular_values), min(unconstrained.shape))
        for _ in range(int(np.clip(_ADMM_OPERATIONS / step_cost, 3, _ADMM_STEPS))):
            anchor = feasible - dual
            fitted = anchor + basis @ (curvatures / (curvatures + rho) * (basis.T @ (unconstrained - anchor)))
            previous = feasible
            feasible = _clip_singular_values(fitted + dual, limit)
            dual += fitted - feasible
            primal_residual = np.linalg.norm(fitted - feasible)
            dual_residual = np.linalg.norm(feasible - previous)
            change = 2.0 if primal_residual > 5 * dual_residual else 0.5 if dual_residual > 5 * primal_residual else 1.0
            rho *= change
            dual = dual / change
        return feasible


def _clip_singular_values(matrix: Floats, limit: float) -> Floats:
    left, singular_values, right = np.linalg.svd(matrix, full_matrices=False)
    return matrix if singular_values[0] <= limit else (left * np.minimum(singular_values, limit)) @ right


def fit_ridge(training: tuple[Floats, Floats], validation: tuple[Floats, Floats], *, targets: int) -> Ridge:
    """Each pair holds inputs and outputs, with one row per sample. Output column j belongs to target j mod `targets`.

    A NaN output is missing. It is imputed with the fit's own prediction, over a few rounds.
    """
    x, y = training
    validation_x, validation_y = validation
    input_mean = x.mean(axis=0)
    varies = np.ptp(x, axis=0) > 0
    x = (x - input_mean) * varies
    basis, eigenvalues = _spectrum(x)
    basis *= varies[:, None]
    projected = x @ basis
    validation_projected = (validation_x - input_mean) @ basis
    unknown = np.isnan(y)
    imputed = np.where(unknown, np.nansum(y, axis=0) / np.maximum((~unknown).sum(axis=0), 1), y)
    penalties = _PENALTIES * eigenvalues.max(initial=0)
    for _ in range(_IMPUTATION_ROUNDS if unknown.any() else 1):
        output_mean = imputed.mean(axis=0)
        moments = projected.T @ (imputed - output_mean)
        errors = np.array(
            [
                np.nansum(
                    (validation_projected @ (moments / damped) + output_mean - validation_y).reshape(-1, targets) ** 2,
                    axis=0,
                )
                for damped in eigenvalues[:, None] + penalties[:, None, None]
            ]
        )
        chosen = np.tile(penalties[(errors <= _TIE_FACTOR * errors.min(axis=0)).argmax(axis=0)], y.shape[1] // targets)
        coefficients = moments / (eigenvalues[:, None] + chosen)
        imputed = np.where(unknown, projected @ coefficients + output_mean, y)
    return Ridge(
        weights=basis @ coefficients,
        input_mean=input_mean,
        output_mean=output_mean,
        basis=basis,
        eigenvalues=eigenvalues,
    )


def _spectrum(x: Floats) -> tuple[Floats, Floats]:
    """The eigenvectors and eigenvalues of XᵀX, from the smaller Gram matrix, without those that are rounding noise."""
    wide = x.shape[1] > len(x)
    eigenvalues, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    kept = eigenvalues > 1e-13 * eigenvalues[-1]
    eigenvalues = eigenvalues[kept]
    vectors = vectors[:, kept]
    return x.T @ vectors / np.sqrt(eigenvalues) if wide else vectors, eigenvalues
