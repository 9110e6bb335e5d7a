import numpy as np
import pytest

from lipcore.powerflow.newton import find_point
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.remainder import Remainder
from tests.ac_oracle import random_grid


@pytest.fixture(scope="module")
def point(topology_of):
    tables = random_grid(0)
    return find_point(topology_of(tables, "5"), tables.schedule)


def sigma(delta, alpha, beta):
    product = np.sqrt((1 + alpha) * (1 + beta))
    return np.concatenate([product * np.cos(delta) - 1 - (alpha + beta) / 2, product * np.sin(delta) - delta], axis=-1)


def test_the_equations_are_exactly_the_linear_part_plus_the_remainder(point):
    system = point.system
    remainder = Remainder(point)
    moved = OperatingPoint(point.topology, point.state + np.random.default_rng(0).uniform(-0.3, 0.3, 2 * system.nodes))
    change = moved.state - point.state
    change[system.nodes :] = (moved.magnitudes**2 - point.magnitudes**2) / (2 * point.magnitudes)
    rows = remainder.box_map @ change
    terms = sigma(rows[remainder.deltas], *rows[remainder.alphas][system.pairs[0]])
    expected = point.left_sides + point.jacobian @ change + remainder.coefficients @ terms
    assert moved.left_sides[~system.is_given] == pytest.approx(expected[~system.is_given], abs=1e-14)


@pytest.mark.parametrize("seed", range(10))
def test_the_range_holds_all_over_a_box(point, seed):
    random = np.random.default_rng(seed)
    remainder = Remainder(point)
    size = 0.7 * 0.6**seed
    lower, upper = np.sort(random.uniform(-size, size, (2, remainder.rows)), axis=0)
    shares = np.clip(random.uniform(-1, 2, (3000, remainder.rows)), 0, 1)
    points = lower + shares * (upper - lower)
    alpha, beta = points[:, remainder.alphas][:, point.system.pairs[0]].swapaxes(0, 1)
    lower[remainder.gaps] = (alpha - beta).min(axis=0)
    upper[remainder.gaps] = (alpha - beta).max(axis=0)
    box = remainder.range_over(lower, upper)
    shares = np.abs(sigma(points[:, remainder.deltas], alpha, beta) - box.centre) / box.radius
    assert shares.max() <= 1 and np.median(shares.max(axis=0)) > 0.9


@pytest.mark.parametrize(("rows", "value"), [("deltas", 1.6), ("alphas", -0.8), ("gaps", np.nan), ("alphas", np.inf)])
def test_a_box_that_is_too_large_has_no_range(point, rows, value):
    remainder = Remainder(point)
    ends = np.zeros(remainder.rows)
    ends[getattr(remainder, rows).start] = value
    assert remainder.range_over(np.minimum(ends, 0), np.maximum(ends, 0)) is None
