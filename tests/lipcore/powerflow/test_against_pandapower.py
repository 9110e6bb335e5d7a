"""The reader and the solvers together, against pandapower's power flow of the same network."""

import copy
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from lipcore.powerflow.dc import dc_power_flow
from lipcore.powerflow.newton import solve
from lipcore.powerflow.proof import prove, refusal

pytestmark = pytest.mark.filterwarnings("ignore:::pandapower")

DEFAULTS = {
    "bus": {},
    "ext_grid": {"slack_weight": 1.0},
    "gen": {"scaling": 1.0, "slack": False, "slack_weight": 0.0},
    "load": {"scaling": 1.0, "const_z_percent": 0.0, "const_i_percent": 0.0},
    "sgen": {"scaling": 1.0},
    "shunt": {"step": 1, "step_dependency_table": False},
    "ward": {},
    "switch": {"closed": True, "z_ohm": 0.0},
    "line": {"r_ohm_per_km": 0.12, "x_ohm_per_km": 0.39, "c_nf_per_km": 90.0, "g_us_per_km": 0.5, "max_i_ka": 0.6}
    | {"df": 1.0, "parallel": 1},
    "impedance": {"gf_pu": 0.0, "bf_pu": 0.0, "gt_pu": 0.0, "bt_pu": 0.0},
    "trafo": {"sn_mva": 100.0, "vk_percent": 12.0, "vkr_percent": 0.4, "pfe_kw": 60.0, "i0_percent": 0.5, "df": 1.0}
    | {"shift_degree": 0.0, "parallel": 1, "tap_neutral": 0, "tap_dependency_table": False},
}


def line(from_bus, to_bus, length_km, **more):
    return {"from_bus": from_bus, "to_bus": to_bus, "length_km": length_km} | more


def trafo(hv_bus, lv_bus, hv_kv, lv_kv, kind, side, position, percent, degree, **more):
    tap = {"tap_changer_type": kind, "tap_side": side, "tap_pos": position}
    steps = {"tap_step_percent": percent, "tap_step_degree": degree}
    return {"hv_bus": hv_bus, "lv_bus": lv_bus, "vn_hv_kv": hv_kv, "vn_lv_kv": lv_kv} | tap | steps | more


TABLES = {
    "bus": [{"vn_kv": kv} for kv in (220.0, 110.0, 110.0, 110.0, 110.0, 110.0, 20.0, 20.0, 110.0)],
    "ext_grid": [{"bus": 0, "vm_pu": 1.03, "va_degree": 10.0}],
    "gen": [{"bus": 3, "p_mw": 60.0, "vm_pu": 1.01, "scaling": 0.5}],
    "load": [{"bus": bus, "p_mw": 3.0 * bus, "q_mvar": 9.0 - bus} for bus in (2, 2, 3, 4, 5, 6, 7, 8)],
    "sgen": [{"bus": 6, "p_mw": 5.0, "q_mvar": -1.0}],
    "shunt": [{"bus": 4, "p_mw": 0.2, "q_mvar": -4.0, "step": 2, "vn_kv": 115.0}],
    "ward": [{"bus": 2, "ps_mw": 2.0, "qs_mvar": 1.0, "pz_mw": 1.5, "qz_mvar": 0.5}],
    "switch": [
        {"bus": 4, "element": 5, "et": "b"},
        {"bus": 6, "element": 7, "et": "b", "z_ohm": 0.3},
        {"bus": 3, "element": 3, "et": "l"},
        {"bus": 6, "element": 3, "et": "t"},
        {"bus": 2, "element": 8, "et": "b"},
    ],
    "line": [line(1, 2, 20), line(2, 1, 25, parallel=2), line(2, 3, 30), line(3, 4, 15), line(5, 1, 40), line(8, 3, 9)],
    "impedance": [
        {"from_bus": 1, "to_bus": 3, "rft_pu": 0.02, "xft_pu": 0.2, "rtf_pu": 0.02, "xtf_pu": 0.2, "sn_mva": 80.0}
    ],
    "trafo": [
        trafo(0, 1, 225.0, 112.0, "Ratio", "hv", -2, 1.5, 0.0, parallel=2),
        trafo(0, 2, 220.0, 110.0, "Ideal", "lv", 2, 0.0, 1.5),
        trafo(5, 6, 110.0, 21.0, "Ratio", "lv", 1, 2.0, 60.0, shift_degree=150.0),
        trafo(4, 6, 110.0, 21.0, "Symmetrical", "hv", 1, 1.0, 90.0, shift_degree=150.0),
        trafo(8, 7, 110.0, 20.0, "Ratio", "hv", 0, 1.0, 0.0, shift_degree=150.0),
    ],
}


@pytest.fixture(scope="module")
def pandapower():
    """Under pandas 3 it solves a network, but cannot fill its tables of results. So its own arrays are read."""
    module = pytest.importorskip("pandapower")
    with mock.patch("pandapower.powerflow._extract_results"):
        yield module


@pytest.fixture(scope="module")
def built(pandapower):
    net = pandapower.create_empty_network(sn_mva=50, f_hz=60)
    for table, rows in TABLES.items():
        frame = pd.DataFrame([{"in_service": True} | DEFAULTS[table] | row for row in rows])
        net[table] = frame.reindex(columns=net[table].columns.union(frame.columns))
    return net


@pytest.fixture
def net(built):
    return copy.deepcopy(built)


def results(net, system):
    """The voltages of the buses in service, and the flows of the lines and transformers, by their ids."""
    buses = net._ppc["bus"][net._pd2ppc_lookups["bus"][list(map(int, system.bus_ids))]]
    flows = {
        f"{table} {index}": row[13:17].real
        for table in ("line", "trafo", "impedance")
        for index, row in enumerate(net._ppc["branch"][slice(*net._pd2ppc_lookups["branch"][table])])
    }
    return buses[:, 7:9], flows


def assert_same_power_flow(pandapower, net, topology):
    system = topology.system
    pandapower.runpp(net, tolerance_mva=1e-11, numba=False, init="dc")
    expected, expected_flows = results(net, system)
    voltages = solve(topology, system.schedule)
    assert np.abs(voltages - expected).max() < 1e-8
    flows = dict(zip(system.branch_ids, topology.flows(voltages), strict=True))
    for name, flow in expected_flows.items():
        assert flows.get(name, np.zeros(4)) == pytest.approx(flow, abs=1e-7), name
    enclosure = prove(topology, system.schedule, 0.0).within_tolerance
    assert ((enclosure.lower - 1e-10 < expected) & (expected < enclosure.upper + 1e-10)).all()


def test_taps_phase_shifters_shunts_and_parallel_branches_under_each_outage(pandapower, net, topology_of):
    text = pandapower.to_json(net)
    assert_same_power_flow(pandapower, net, topology_of(text))
    for table in ("line", "trafo", "impedance"):
        for index in net[table].index:
            net[table]["in_service"] = net[table].index != index
            assert_same_power_flow(pandapower, net, topology_of(text, f"{table} {index}"))
        net[table]["in_service"] = True


@pytest.mark.parametrize(
    ("table", "index", "column"),
    [
        *[("switch", index, "closed") for index in range(5)],
        ("bus", 8, "in_service"),
        ("gen", 0, "in_service"),
        ("shunt", 0, "in_service"),
    ],
)
def test_what_the_file_has_open_or_out_of_service(pandapower, net, topology_of, table, index, column):
    net[table].loc[index, column] = False
    assert_same_power_flow(pandapower, net, topology_of(pandapower.to_json(net)))


def test_the_dc_power_flow(pandapower, net, topology_of):
    net.trafo[["pfe_kw", "i0_percent"]] = 0.0
    topology = topology_of(pandapower.to_json(net))
    pandapower.rundcpp(net)
    expected, expected_flows = results(net, topology.system)
    voltages, flows = dc_power_flow(topology, topology.system.schedule[None])
    assert voltages[0, :, 1] == pytest.approx(expected[:, 1], abs=1e-8)
    for name, flow in expected_flows.items():
        assert flows[0, topology.system.branch_position[name], 0] == pytest.approx(flow[0], abs=1e-7)


def test_ratings_are_those_of_pandapowers_optimal_power_flow(pandapower, net, topology_of):
    net.line["max_loading_percent"] = [80.0, 100.0, 50.0, 120.0, 100.0, 100.0]
    net.trafo["max_loading_percent"] = 70.0
    net.line["df"] = net.trafo["df"] = 0.9
    system = topology_of(pandapower.to_json(net)).system
    pandapower.rundcpp(net)
    names = [f"{table} {index}" for table in ("line", "trafo") for index in net[table].index]
    ratings = system.ratings[[system.branch_position[name] for name in names]]
    assert ratings == pytest.approx(net._ppc["branch"][: len(names), 5].real)


@pytest.mark.parametrize(
    ("table", "column", "value", "named"),
    [
        ("load", "const_z_percent", 30.0, "the voltage dependence of load 0"),
        ("impedance", "xtf_pu", 0.3, "impedance 0"),
        ("impedance", "bf_pu", 0.01, "impedance 0"),
        ("trafo", "leakage_reactance_ratio_hv", 0.3, "trafo 0"),
        ("shunt", "step_dependency_table", True, "shunt 0"),
    ],
)
def test_what_the_equations_leave_out_is_named(pandapower, net, topology_of, table, column, value, named):
    net[table].loc[0, column] = value
    topology = topology_of(pandapower.to_json(net))
    proof = prove(topology, topology.system.schedule, 0.0)
    assert proof.within_tolerance is proof.at_readings is None
    assert f"1 element(s) that the equations leave out: {named}." in proof.reason == refusal(topology.system)
