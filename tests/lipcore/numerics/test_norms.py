from fractions import Fraction

import numpy as np
import pytest

from lipcore.numerics.norms import nonnegative_norm, spectral_norm


def is_exactly_above(bound, matrix):
    """Whether bound² I − WᵀW is positive definite, by elimination in rationals."""
    exact = np.array([[Fraction(entry) for entry in row] for row in matrix.tolist()])
    rest = Fraction(bound) ** 2 * np.eye(exact.shape[1], dtype=int).astype(object) - exact.T @ exact
    while len(rest) and rest[0, 0] > 0:
        rest = rest[1:, 1:] - np.outer(rest[1:, 0], rest[0, 1:]) / rest[0, 0]
    return not len(rest)


def matrices(random):
    yield random.normal(size=(5, 3))
    yield random.normal(size=(2, 6))
    yield np.linalg.qr(random.normal(size=(5, 5))).Q
    yield np.outer(random.normal(size=4), random.normal(size=4))
    yield np.diag([1, 1 - 1e-15, 1e-200, 0])
    yield random.normal(size=(4, 4)) * 10.0 ** random.integers(-20, 1, size=(4, 4))


@pytest.mark.parametrize("size", [1e-60, 1e-5, 1, 1e5, 1e60])
def test_norms_are_exact_upper_bounds_and_close(size):
    for unit in matrices(np.random.default_rng(0)):
        for matrix, bound in ((size * unit, spectral_norm), (size * abs(unit), lambda m: nonnegative_norm(m)[0])):
            assert is_exactly_above(bound(matrix), matrix)
            assert not is_exactly_above(bound(matrix) * (1 - 1e-6), matrix)


def test_zero_and_non_finite_matrices():
    assert spectral_norm(np.zeros((2, 3))) == 0
    assert spectral_norm(np.array([[np.nan]])) == np.inf
    assert nonnegative_norm(np.array([[np.inf]]))[0] == np.inf
