import numpy as np
import pytest

from lipcore.training.constraints import dfb

cvxpy = pytest.importorskip("cvxpy")


def problem(seed):
    random = np.random.default_rng(seed)
    coefficients = 1.3 ** np.arange(1 + seed % 3)
    magnitudes = random.normal(0.5, 0.6, size=(len(coefficients), 4, 5))
    after = random.random((3, 4)) ** 3
    before = random.random((5, 6)) ** 3
    bound = random.uniform(0.1, 0.7) * np.linalg.norm(
        after @ np.tensordot(coefficients, magnitudes.clip(0), 1) @ before, 2
    )
    return magnitudes, {"after": after, "before": before, "coefficients": coefficients, "bound": bound}


@pytest.mark.parametrize("seed", range(9))
def test_dfb_agrees_with_a_convex_solver(seed):
    magnitudes, given = problem(seed)
    unknowns = [cvxpy.Variable(magnitude.shape, nonneg=True) for magnitude in magnitudes]
    image = given["after"] @ sum(c * w for c, w in zip(given["coefficients"], unknowns, strict=True)) @ given["before"]
    distance = sum(cvxpy.sum_squares(w - magnitude) for w, magnitude in zip(unknowns, magnitudes, strict=True))
    cvxpy.Problem(cvxpy.Minimize(distance), [cvxpy.sigma_max(image) <= given["bound"]]).solve(cvxpy.CLARABEL)
    projected, dual = dfb.project(magnitudes, **given, dual=np.zeros((3, 6)), iterations=3000, tolerance=0)
    np.testing.assert_allclose(projected, [w.value for w in unknowns], atol=1e-3)

    warm, _ = dfb.project(magnitudes, **given, dual=dual, iterations=1, tolerance=0)
    np.testing.assert_allclose(warm, projected, atol=1e-4)


def test_a_point_inside_the_set_stays():
    magnitudes, given = problem(0)
    projected, _ = dfb.project(
        abs(magnitudes), **given | {"bound": 1e3}, dual=np.zeros((3, 6)), iterations=5, tolerance=0
    )
    assert (projected == abs(magnitudes)).all()
