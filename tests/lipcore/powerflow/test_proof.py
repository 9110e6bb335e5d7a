"""The proof's guards, reasons and warnings."""

from pathlib import Path

import numpy as np
import pytest

from lipcore import InputError
from lipcore.powerflow import proof as proof_module
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.proof import prove
from lipcore.powerflow.topology import Topology
from tests.ac_oracle import Oracle, Tables, box, random_grid, two_buses
from tests.files import FEEDER, line, network


def test_the_sign_of_the_determinant(topology_of):
    topology = topology_of(random_grid(0))
    points = [OperatingPoint(topology, state) for state in np.random.default_rng(0).uniform(0.1, 4, (40, 16))]
    signs = [np.linalg.slogdet(point.jacobian.toarray())[0] for point in points]
    assert [point.determinant_sign for point in points] == signs and set(signs) == {-1, 1}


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


@pytest.mark.parametrize(("share", "warnings"), [(1.05, 0), (0.98, 1), (0.8, 0)])
def test_a_line_within_its_mva_but_over_its_current_gets_a_warning(topology_of, share, warnings):
    tables = FEEDER | {"ext_grid": {0: {"bus": 4, "vm_pu": 0.92}}}
    topology = topology_of(network(**tables))
    proof = prove(topology, topology.system.schedule, 0.0)
    current_ka = proof.at_readings.mva_upper[0] / (np.sqrt(3) * 20 * proof.voltages[1, 0])
    rated = topology_of(network(**tables | {"line": {0: line(2, 9, max_i_ka=share * current_ka)}}))
    found = prove(rated, rated.system.schedule, 0.0).warnings
    assert [warning.endswith("rated current: line 0.") for warning in found] == [True] * warnings


def test_a_large_grid_is_refused_before_any_work(topology_of, monkeypatch):
    monkeypatch.setattr(proof_module, "MAX_BUSES", 7)
    tables = random_grid(0)
    proof = prove(topology_of(tables), tables.schedule, 0.0)
    assert proof.voltages is None and "has 8 buses and 12 branches" in proof.reason


@pytest.mark.parametrize(
    ("grid", "named"),
    [
        (two_buses(50).text() + "mpc.dcline = [1 2 1 10 9];", "dcline 1"),
        (two_buses(50).text() + "mpc.convdc = [1 2 1 1 -60];", "the table mpc.convdc"),
        (network(**FEEDER, motor={3: {"bus": 9}}), "motor 3"),
        (network(**FEEDER, future_device={0: {"bus": 9}}), "the table 'future_device'"),
    ],
    ids=["dcline", "converter", "motor", "unknown"],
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
