"""The physical proof against true solutions, which come from the oracle's own equations."""

from dataclasses import replace
from pathlib import Path

import mpmath
import numpy as np
import pytest

from lipcore import InputError
from lipcore.powerflow import proof as proof_module
from lipcore.powerflow.fixed_point import Encloser
from lipcore.powerflow.newton import find_point
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.proof import prove
from lipcore.powerflow.topology import Topology
from tests.ac_oracle import Oracle, Tables, apparent, random_grid, two_buses, worst_corners
from tests.files import FEEDER, network


def box(x, share, setpoint=0.0):
    return np.abs(x) * [share, share, 0] + [0, 0, setpoint] * (x[:, 2:] > 0)


def assert_inside(enclosure, voltages, mva):
    assert ((enclosure.lower <= voltages) & (voltages <= enclosure.upper)).all()
    assert ((enclosure.mva_lower <= mva) & (mva <= enclosure.mva_upper)).all()


def attack(enclosure, oracle, x, tolerance, start):
    """Check the worst corners and random points. Return the widths of voltages, angles and flows over their spreads."""
    inside = x + tolerance * np.random.default_rng(0).uniform(-1, 1, (10, *x.shape))
    solutions = [oracle.solve(point, start) for point in [*worst_corners(oracle, x, tolerance, start), *inside]]
    voltages = np.array([voltages for voltages, _ in solutions])
    mva = apparent(np.array([flows for _, flows in solutions]))
    voltages[:, 0, 1] = oracle.tables.slack_degree
    assert_inside(enclosure, voltages, mva)
    widths = np.append((enclosure.upper - enclosure.lower).sum(axis=0), sum(enclosure.mva_upper - enclosure.mva_lower))
    return widths / np.append(np.ptp(voltages, axis=0).sum(axis=0), np.ptp(mva, axis=0).sum())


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


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("share", [0, 1e-13])
def test_the_exact_solution_is_inside_bounds_as_narrow_as_rounding(topology_of, seed, share):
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


def test_a_useless_inverse_proves_nothing(topology_of):
    tables = random_grid(1)
    point = find_point(topology_of(tables), tables.schedule)
    point.factors = find_point(topology_of(tables, "2"), tables.schedule).factors
    with np.errstate(all="ignore"):
        assert Encloser(point, tables.schedule, box(tables.schedule, 0)).enclose() is None


@pytest.mark.parametrize("error", [0.5, 5, 9, 9.9, 9.999, 10.001, 11, 1e3, 1e300])
def test_the_proof_reaches_almost_to_the_collapse_and_never_past_it(topology_of, error):
    """The load is 90 MW. At P pu, sin 2θ = −P and v = cos θ, so there is no solution above 100 MW."""
    tables = two_buses(90)
    proof = prove(topology_of(tables), tables.schedule, np.array([[0, 0, 0], [error, 0, 0]]))
    assert proof.at_readings is not None
    if error > 10:
        assert proof.within_tolerance is None and "voltage may collapse" in proof.reason
    elif error <= 9 or proof.within_tolerance:
        angles = -np.arcsin(np.linspace(90 - error, 90 + error, 41) / 100) / 2
        voltages = np.column_stack([np.cos(angles), np.degrees(angles)])
        enclosure = proof.within_tolerance
        assert ((enclosure.lower[1] <= voltages) & (voltages <= enclosure.upper[1])).all()
        assert enclosure.mva_lower[0] <= -200 * np.sin(angles[0]) < -200 * np.sin(angles[-1]) <= enclosure.mva_upper[0]


@pytest.mark.parametrize(("seed", "load"), [(0, 3.0), (2, 3.0), (5, 3.0)])
def test_slices_prove_what_one_box_cannot(topology_of, seed, load):
    tables = random_grid(seed, load=load)
    topology = topology_of(tables)
    x = tables.schedule
    point = find_point(topology, x)
    tolerance = next(
        box(x, share) for share in 0.02 * 1.1 ** np.arange(50) if not Encloser(point, x, box(x, share)).enclose()
    )
    attack(prove(topology, x, tolerance).within_tolerance, Oracle(tables), x, tolerance, point.voltages)


def test_a_guess_at_the_low_voltage_solution_is_dropped(topology_of):
    tables = two_buses(96)
    proof = prove(topology_of(tables), tables.schedule, 0.0, np.array([[1, 0], [0.6, -53.13]]))
    assert proof.within_tolerance.lower[1, 0] == pytest.approx(0.8)


def test_a_low_voltage_solution_is_not_proven(topology_of, monkeypatch):
    tables = two_buses(96)
    topology = topology_of(tables)
    low = OperatingPoint(topology, np.array([0, -np.arccos(0.6), 1, 0.6]))
    monkeypatch.setattr(proof_module, "find_point", lambda *_: low)
    proof = prove(topology, tables.schedule, 0.0)
    assert proof.within_tolerance is proof.at_readings is None and "low-voltage solution" in proof.reason


@pytest.mark.parametrize("load", [100.1, 1e200, np.nan, np.inf])
def test_readings_with_no_power_flow(topology_of, load):
    proof = prove(topology_of(two_buses(50)), two_buses(load).schedule, 0.0)
    assert proof.voltages is proof.within_tolerance is None and "found no power flow" in proof.reason


def test_given_values_and_open_branches_are_exact(topology_of):
    tables = random_grid(3)
    topology = topology_of(tables, "2")
    proof = prove(topology, tables.schedule, box(tables.schedule, 0.02))
    enclosure = proof.within_tolerance
    regulated = tables.bus[:, 0] > 1
    assert list(enclosure.lower[regulated, 0]) == list(enclosure.upper[regulated, 0]) == list(tables.bus[regulated, 5])
    assert enclosure.lower[0, 1] == enclosure.upper[0, 1] == tables.slack_degree
    assert enclosure.mva_lower[1] == enclosure.mva_upper[1] == 0
    assert proof.case_hash == topology.system.case.hash


def test_the_errors_of_buses_that_a_switch_joins_add_up(topology_of):
    bus = np.array([[3, 0, 0, 0, 0, 1], [1, 20, 5, 0, 0, 0], [1, 30, 5, 0, 0, 0]], float)
    split = Tables(bus, np.array([[1, 2, 0.1, 0.5, 0, 0, 0], [2, 3, 0, 0, 0, 0, 0], [2, 3, 0, 0.1, 0, 0, 0]]))
    joined = two_buses(50, 10, r=0.1)
    first, second = (
        prove(topology_of(tables), tables.schedule, box(tables.schedule, 0.05)).within_tolerance
        for tables in (split, joined)
    )
    assert first.lower == pytest.approx(second.lower[[0, 1, 1]], abs=1e-7)
    assert first.upper == pytest.approx(second.upper[[0, 1, 1]], abs=1e-7)


def test_joined_generators_must_agree_and_share_their_tolerance(topology_of):
    bus = np.array([[3, 0, 0, 0, 0, 1], [2, 20, 5, 0, 0, 1], [2, 30, 5, 0, 0, 1]], float)
    tables = Tables(bus, np.array([[1, 2, 0.1, 0.5, 0, 0, 0], [2, 3, 0, 0, 0, 0, 0]]))
    change = np.zeros((3, 3))
    change[2, 2] = 0.01
    assert "another set-point: '3'" in prove(topology_of(tables), tables.schedule + change, 0.0).reason
    assert prove(topology_of(tables), tables.schedule, change).within_tolerance.upper[1, 0] >= 1.01


@pytest.mark.parametrize(("limit", "words"), [(0.9, "would pass"), (1.01, "may pass"), (1.5, None)])
def test_a_reactive_limit_gets_a_warning(topology_of, limit, words):
    tables = two_buses(50, 10)
    tables.bus[0, 2] = 7
    output = Oracle(tables).solve(tables.schedule)[1][0, 1] + 7
    text = tables.text().replace("900 -900", f"{output * limit} -900")
    warnings = prove(topology_of(text), tables.schedule, box(tables.schedule, 0.05) * [[0], [1]]).warnings
    assert [words in warning and f"'1' ({output:.1f} Mvar" in warning for warning in warnings] == [True] * bool(words)


def test_a_large_grid_is_refused_before_any_work(topology_of, monkeypatch):
    monkeypatch.setattr(proof_module, "MAX_BUSES", 7)
    tables = random_grid(0)
    proof = prove(topology_of(tables), tables.schedule, 0.0)
    assert proof.voltages is None and "has 8 buses and 12 branches" in proof.reason


@pytest.mark.parametrize(
    ("grid", "named"),
    [
        (two_buses(50).text() + "mpc.dcline = [1 2 1 10 9];", "dcline 1"),
        (network(**FEEDER, motor={3: {"bus": 9}}), "motor 3"),
        (network(**FEEDER, future_device={0: {"bus": 9}}), "the table 'future_device'"),
    ],
    ids=["dcline", "motor", "unknown"],
)
def test_an_element_that_is_left_out_is_named(topology_of, grid, named):
    topology = topology_of(grid)
    proof = prove(topology, topology.system.schedule, 0.0)
    assert proof.within_tolerance is None and named in proof.reason


@pytest.mark.parametrize("tolerance", [-1.0, np.nan, np.inf])
def test_a_bad_tolerance_is_refused(topology_of, tolerance):
    with pytest.raises(InputError, match="tolerance is negative or not finite"):
        prove(topology_of(two_buses(50)), two_buses(50).schedule, tolerance)


@pytest.mark.parametrize(("name", "count"), [("matpower/case30.m", 38), ("case118.m", 177)])
def test_every_connected_outage_of_an_ieee_case_is_proven(topology_of, real_data, name, count):
    system = topology_of((real_data / name).read_text()).system
    connected = [topology for outage in system.single_outages if not (topology := Topology(system, outage)).cut_off]
    reasons = [prove(topology, system.schedule, box(system.schedule, 0.02)).reason for topology in connected]
    assert reasons == [None] * count


def test_the_example_grid_has_outages_that_matter(topology_of):
    text = (Path(__file__).parents[3] / "examples/grid/region.m").read_text()
    loadings = {}
    for outage in [(), ("5",), ("6",)]:
        topology = topology_of(text, *outage)
        system = topology.system
        enclosure = prove(topology, system.schedule, box(system.schedule, 0.02)).within_tolerance
        loadings[outage] = [(mva / system.ratings).max() > 1 for mva in (enclosure.mva_lower, enclosure.mva_upper)]
    assert loadings == {(): [False, False], ("5",): [False, True], ("6",): [True, True]}
