"""Ridge regression, with one penalty per target chosen on held-out rows."""

from dataclasses import dataclass

import numpy as np

from lipcore.numerics.rounding import Floats

_PENALTIES = np.logspace(2, -12, 29)
"""As shares of the largest eigenvalue of XᵀX, falling."""

_TIE = 1.01
"""Among the penalties whose squared error is within this factor of the best, the largest is kept."""

_FILLING_ROUNDS = 8
_CAPPING_STEPS = 100
_CAPPING_WORK = 1e10


@dataclass(frozen=True, kw_only=True, eq=False)
class Ridge:
    weights: Floats
    """[inputs, outputs]"""
    input_mean: Floats
    output_mean: Floats
    basis: Floats
    """[inputs, rank]: eigenvectors of XᵀX"""
    squares: Floats
    """Their eigenvalues"""

    def __call__(self, inputs: Floats) -> Floats:
        return (inputs - self.input_mean) @ self.weights + self.output_mean

    def capped(self, rows: Floats, columns: Floats, limit: float) -> Floats:
        """The weights W whose fit is nearest to this one's, with ‖rows ⊙ W ⊙ columns‖ ≤ `limit`, in that scaling.

        It is ADMM between the fit and the cap. The result meets the cap up to rounding, however far that got.
        """
        best = rows[:, None] * self.weights * columns
        nearest = _cap(best, limit)
        if np.array_equal(nearest, best):
            return best
        basis, sizes, _ = np.linalg.svd(self.basis * np.sqrt(self.squares) / rows[:, None], full_matrices=False)
        # Each output's error counts in its own deviations, so a column's scale weighs its pull toward the fit.
        pulls = (sizes[:, None] / columns) ** 2
        stiffness = float(np.median(pulls))
        dual = np.zeros_like(best)
        for _ in range(int(np.clip(_CAPPING_WORK / (best.size * max(len(sizes), min(best.shape))), 3, _CAPPING_STEPS))):
            aim = nearest - dual
            fitted = aim + basis @ (pulls / (pulls + stiffness) * (basis.T @ (best - aim)))
            previous = nearest
            nearest = _cap(fitted + dual, limit)
            dual += fitted - nearest
            apart = np.linalg.norm(fitted - nearest)
            moved = np.linalg.norm(nearest - previous)
            change = 2.0 if apart > 5 * moved else 0.5 if moved > 5 * apart else 1.0
            stiffness = stiffness * change
            dual = dual / change
        return nearest


def _cap(matrix: Floats, limit: float) -> Floats:
    left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
    return matrix if sizes[0] <= limit else (left * np.minimum(sizes, limit)) @ right


def fit_ridge(training: tuple[Floats, Floats], held_out: tuple[Floats, Floats], *, targets: int) -> Ridge:
    """Each pair is inputs and outputs, a row per case. Output j is of target j mod `targets`.

    An output of NaN takes no part: it is filled with the fit's own value, until that settles.
    """
    (x, y) = training
    (held_x, held_y) = held_out
    input_mean = x.mean(axis=0)
    varies = np.ptp(x, axis=0) > 0
    x = (x - input_mean) * varies
    basis, squares = _spectrum(x)
    basis *= varies[:, None]
    along = x @ basis
    held_along = (held_x - input_mean) @ basis
    unknown = np.isnan(y)
    filled = np.where(unknown, np.nansum(y, axis=0) / np.maximum((~unknown).sum(axis=0), 1), y)
    penalties = _PENALTIES * squares.max(initial=0)
    for _ in range(_FILLING_ROUNDS if unknown.any() else 1):
        output_mean = filled.mean(axis=0)
        moments = along.T @ (filled - output_mean)
        errors = np.array(
            [
                np.nansum((held_along @ (moments / damped) + output_mean - held_y).reshape(-1, targets) ** 2, axis=0)
                for damped in squares[:, None] + penalties[:, None, None]
            ]
        )
        chosen = np.tile(penalties[(errors <= _TIE * errors.min(axis=0)).argmax(axis=0)], y.shape[1] // targets)
        shrunk = moments / (squares[:, None] + chosen)
        filled = np.where(unknown, along @ shrunk + output_mean, y)
    return Ridge(weights=basis @ shrunk, input_mean=input_mean, output_mean=output_mean, basis=basis, squares=squares)


def _spectrum(x: Floats) -> tuple[Floats, Floats]:
    """From the Gram matrix of the shorter side, without the directions that are only rounding."""
    wide = x.shape[1] > len(x)
    squares, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    kept = squares > 1e-13 * squares[-1]
    squares = squares[kept]
    vectors = vectors[:, kept]
    return x.T @ vectors / np.sqrt(squares) if wide else vectors, squares
