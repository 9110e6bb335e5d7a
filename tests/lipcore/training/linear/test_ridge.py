import numpy as np
import pytest

from lipcore import Options, read_graph
from lipcore.training.linear import regression
from lipcore.training.linear.ridge import fit_ridge
from lipcore.training.setup import scaling
from lipcore.training.setup.plan import plan_training
from tests.oracle import dense_operator

cvxpy = pytest.importorskip("cvxpy")


def cases(random, rows, weights, noise):
    x = random.normal(size=(rows, len(weights))) * np.arange(1, len(weights) + 1)
    return x, 3 + x @ weights + noise * random.normal(size=(rows, weights.shape[1]))


def test_each_target_gets_the_penalty_that_suits_it():
    random = np.random.default_rng(0)
    weights = random.normal(size=(5, 4)) * [1, 0, 1, 0]
    training, held_out = (cases(random, 40, weights, np.array([0, 1, 0, 1])) for _ in range(2))
    training[1][:4, 0] = np.nan
    ridge = fit_ridge(training, held_out, targets=2)
    np.testing.assert_allclose(ridge.weights[:, ::2], weights[:, ::2], atol=0.02)
    assert np.abs(ridge.weights[:, 1::2]).max() < 0.02


@pytest.mark.parametrize("rows", [4, 50])
def test_a_capped_fit_is_the_one_that_a_convex_solver_finds(rows):
    random = np.random.default_rng(1)
    x, y = cases(random, rows, random.normal(size=(6, 3)), 0)
    ridge = fit_ridge((x, y), (x, y), targets=3)
    into = random.uniform(0.5, 2, 6)
    out_of = np.array([0.5, 1, 3])
    free = cvxpy.Variable((6, 3))
    error = cvxpy.sum_squares((x - x.mean(axis=0)) @ (np.diag(1 / into) @ free @ np.diag(1 / out_of) - ridge.weights))
    best = cvxpy.Problem(cvxpy.Minimize(error), [cvxpy.sigma_max(free) <= 1]).solve()
    free.value = ridge.capped(into, out_of, 1)
    assert np.linalg.norm(free.value, 2) <= 1 + 1e-12 and error.value == pytest.approx(best, rel=0.01)


def test_the_local_regression_in_pieces_is_the_dense_one(monkeypatch):
    monkeypatch.setattr(regression, "_MAX_ENTRIES", 100)
    monkeypatch.setattr(scaling, "_CHUNK_ENTRIES", 20)
    random = np.random.default_rng(2)
    x = 5 + 3 * random.normal(size=(80, 3))
    document = {"x": x, "edges": random.integers(80, size=(200, 2)).tolist(), "y": x[:, :2] ** 2, "directed": True}
    plan = plan_training(read_graph(document), Options())
    local = regression.LocalRegression(plan)
    training, validation = (plan.examples.split[0] == part for part in (0, 1))
    standard = (x - x[training].mean(axis=0)) / x[training].std(axis=0)
    design = np.hstack([standard, dense_operator(document, "sym", False) @ standard])
    np.testing.assert_allclose(local.validation[0], design[validation], atol=1e-5)
    np.testing.assert_allclose(local(np.arange(1))[0], local.ridge(design), atol=1e-4)
