"""The proof's bounds against true solutions, which come from the oracle's own equations."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest

from lipcore.powerflow import remainder
from lipcore.powerflow.fixed_point import Encloser
from lipcore.powerflow.newton import find_point
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.proof import prove
from tests.ac_oracle import Oracle, Tables, apparent, assert_inside, attack, box, random_grid, two_buses


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("share", "setpoint", "looseness"), [(0.02, 0, 1.05), (0.25, 0, 1.6), (0.02, 0.01, 1.6)])
def test_true_solutions_stay_inside_tight_bounds(topology_of, seed, share, setpoint, looseness):
    tables = random_grid(seed)
    outages = [(), ("1",), ("4", "10"), ("8",)][seed % 4]
    x = tables.schedule
    tolerance = box(x, share, setpoint)
    proof = prove(topology_of(tables, *outages), x, tolerance)
    assert proof.reason is None
    assert attack(proof.within_tolerance, Oracle(tables, outages), x, tolerance, proof.voltages).max() < looseness


@pytest.mark.parametrize("seed", range(6))
def test_one_wide_reading_leaves_no_slack_to_hide_in(topology_of, seed):
    """The ends of one interval are nearly attained, so each nonlinear term must be right."""
    tables = random_grid(seed, buses=5)
    x = tables.schedule
    tolerance = np.zeros(x.shape)
    tolerance[[(4, 0), (2, 0), (0, 2)][seed % 3]] = [25, 40, 0.03][seed % 3]
    proof = prove(topology_of(tables), x, tolerance)
    attack(proof.within_tolerance, Oracle(tables), x, tolerance, proof.voltages)


@pytest.mark.parametrize(
    ("far_bus", "error"), [([2, 10, 0, 0, 0, 1], [60, 0, 0]), ([1, 0, -30, 0, 0, 0], [40, 0, 0])], ids=["PV", "PQ"]
)
def test_flows_that_follow_one_nonlinear_term(topology_of, far_bus, error):
    """The second branch is so long that it carries little but its charging current."""
    branches = np.array([[1, 2, 0.2, 0.5, 0, 0, 0], [1, 2, 0, 1000, 0.3 * (far_bus[0] == 1), 0, 0]])
    tables = Tables(np.array([[3, 0, 0, 0, 0, 1], far_bus], float), branches)
    tolerance = np.array([[0, 0, 0], error], float)
    proof = prove(topology_of(tables), tables.schedule, tolerance)
    attack(proof.within_tolerance, Oracle(tables), tables.schedule, tolerance, proof.voltages)


def test_a_flow_that_follows_the_product_of_a_magnitude_and_an_angle(topology_of):
    """The long third branch has the angle of the load at bus 2, and the set-point of bus 3."""
    bus = np.array([[3, 0, 0, 0, 0, 1], [2, 30, 0, 0, 0, 1], [2, 0, 0, 0, 0, 1]], float)
    tables = Tables(bus, np.array([[1, 2, 0, 0.5, 0, 0, 0], [2, 3, 0, 0.01, 0, 0, 0], [3, 1, 0, 1000, 0, 0, 0]]))
    tolerance = np.array([[0, 0, 0], [15, 0, 0], [0, 0, 0.02]])
    proof = prove(topology_of(tables), tables.schedule, tolerance)
    attack(proof.within_tolerance, Oracle(tables), tables.schedule, tolerance, proof.voltages)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("share", [0, 1e-13])
def test_the_exact_solution_is_inside_bounds_as_narrow_as_rounding(topology_of, monkeypatch, seed, share):
    if not share:
        # σ is tiny here, and the allowance for its rounding would hide a fault in the others.
        monkeypatch.setattr(remainder, "_SIGMA_ROUNDING", 1e-22)
    tables = random_grid(seed, buses=6)
    if seed % 2:
        tables.branch[1, 2:4] = 1e-7, 1e-6
        tables = replace(tables, slack_degree=170.0)
    x = tables.schedule
    tolerance = box(x, share, share)
    proof = prove(topology_of(tables, "1"), x, tolerance)
    enclosure = proof.within_tolerance
    with mpmath.workdps(50):
        corner = x + tolerance * mpmath.mpf(-1) ** seed
        voltages, _, mva = Oracle(tables, ["1"]).solve_exactly(corner, proof.voltages)
    voltages[0, 1] = tables.slack_degree
    assert_inside(enclosure, voltages, mva)
    assert (enclosure.upper - enclosure.lower).max() < (1e-3 if seed % 2 else 1e-8)


@pytest.mark.parametrize("fault", ["guess", "inverse"])
def test_no_bound_rests_on_the_guess_or_on_the_inverse(topology_of, fault):
    tables = random_grid(1)
    topology = topology_of(tables)
    x = tables.schedule
    solution = find_point(topology, x)
    noise = np.random.default_rng(0).normal(size=solution.state.shape) * ~topology.system.is_given
    point = OperatingPoint(topology, solution.state + (fault == "guess") * 3e-3 * noise)
    if fault == "inverse":
        point.factors = OperatingPoint(topology, solution.state + 1e-5 * noise).factors
    tolerance = box(x, 1e-4)
    attack(Encloser(point, x, tolerance).enclose(), Oracle(tables), x, tolerance, solution.voltages)


def test_the_error_of_the_solve_for_the_centre_is_charged(topology_of):
    tables = two_buses(30)
    topology = topology_of(tables)
    solution = find_point(topology, tables.schedule)
    point = OperatingPoint(topology, solution.state + np.array([0, 1e-7, 0, 0]))
    point.factors = solution.factors
    encloser = Encloser(point, tables.schedule, np.zeros((2, 3)))
    point.factors = find_point(topology, two_buses(70).schedule).factors
    assert_inside(encloser.enclose(), solution.voltages, apparent(solution.flows))


def test_a_useless_inverse_proves_nothing(topology_of):
    tables = random_grid(1)
    point = find_point(topology_of(tables), tables.schedule)
    point.factors = find_point(topology_of(tables, "2"), tables.schedule).factors
    with np.errstate(all="ignore"):
        assert Encloser(point, tables.schedule, box(tables.schedule, 0)).enclose() is None
