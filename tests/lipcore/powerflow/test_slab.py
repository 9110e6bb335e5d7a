import numpy as np
import pytest
from scipy.optimize import linprog

from lipcore.powerflow.slab import Slab


@pytest.mark.parametrize(("low", "high"), [(-1.0, -0.6), (-0.3, 0.4), (0.5, 0.55), (0.9, 1.1), (-2, 2)])
def test_the_ranges_are_those_of_a_linear_program(low, high):
    random = np.random.default_rng(0)
    rows = random.normal(size=(6, 9))
    normal = random.normal(size=9) * (np.arange(9) != 2)
    tolerance = random.random(9) * (np.arange(9) != 5)
    extent = np.abs(normal) @ tolerance
    slab = Slab(normal, low * extent, high * extent)
    centre, radius = slab.ranges(rows, tolerance)
    constraints = {"A_ub": [normal, -normal], "b_ub": [slab.high, -slab.low], "bounds": np.outer(tolerance, [-1, 1])}
    assert centre - radius == pytest.approx([linprog(row, **constraints).fun for row in rows])
    assert centre + radius == pytest.approx([-linprog(-row, **constraints).fun for row in rows])
