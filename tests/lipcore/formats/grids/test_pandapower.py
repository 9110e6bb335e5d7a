import sys

import numpy as np
import pytest

from lipcore.powerflow.case import Case
from lipcore.powerflow.case_changes import changes_between
from tests.files import FEEDER, line, network, read, refusal, said, weights


def feeder(**tables):
    return network(**FEEDER | tables)


def test_a_feeder():
    graph = read(grid=feeder())
    assert weights(graph) == pytest.approx({("2", "4"): 25, ("2", "9"): 8})
    assert graph.x.tolist() == [[0, 0, 1.02, 0, 0, 1], [0, 0, 0, 1, 0, 0], [-1, -0.5, 0, 1, 0, 0]]


def test_generators_and_what_is_out_of_service():
    gen = {0: {"bus": 2, "p_mw": 3, "vm_pu": 1.01}, 1: {"bus": 9, "p_mw": 8, "vm_pu": 1, "in_service": False}}
    graph = read(grid=feeder(gen=gen, sgen={0: {"bus": 9, "p_mw": 4, "q_mvar": 0}}, motor={0: {"bus": 9}}))
    assert graph.x[1:].tolist() == [[3, 0, 1.01, 0, 1, 0], [3, -0.5, 0, 1, 0, 0]] and said(graph, "not read", "motor")
    graph = read(grid=feeder(bus=FEEDER["bus"] | {9: {"vn_kv": 20, "in_service": False}}))
    assert graph.node_ids == ("4", "2") and len(graph.edges) == 1


def test_parallel_lines_and_switches():
    lines = {0: line(2, 9, parallel=2), 1: line(9, 2), 2: line(2, 9, in_service=False), 3: line(2, 9)}
    switches = {0: {"bus": 9, "element": 3, "et": "l", "closed": False}, 1: {"bus": 2, "element": 0, "et": "t"}}
    assert weights(read(grid=feeder(line=lines, switch=switches))) == pytest.approx({("2", "4"): 25, ("2", "9"): 24})
    tie = {"bus": 2, "element": 9, "et": "b"}
    for switch, expected in ((tie, 25), (tie | {"z_ohm": 4}, 10), (tie | {"closed": False}, None)):
        graph = read(grid=feeder(line={}, switch={0: switch}))
        assert weights(graph).get(("2", "9")) == pytest.approx(expected) and said(graph, "no impedance") == (
            switch is tie
        )


def test_taps_and_impedances():
    tap = {"tap_side": "hv", "tap_pos": 3, "tap_neutral": 1, "tap_step_percent": 2.5, "tap_changer_type": "Ratio"}
    assert weights(read(grid=feeder(trafo={0: FEEDER["trafo"][0] | tap})))["2", "4"] == pytest.approx(25 / 1.05)
    opposed = {0: FEEDER["trafo"][0], 1: FEEDER["trafo"][0] | {"shift_degree": 120}}
    assert weights(read(grid=feeder(trafo=opposed)))["2", "4"] == pytest.approx(25)
    impedance = {"from_bus": 2, "to_bus": 9, "rft_pu": 0.3, "xft_pu": 0.4, "rtf_pu": 0.3, "xtf_pu": 0.4, "sn_mva": 100}
    assert weights(read(grid=feeder(line={}, impedance={0: impedance})))["2", "9"] == pytest.approx(20)


def test_three_windings_give_back_their_short_circuit_voltages():
    sides = {"hv": (4, 110, 40, 10), "mv": (2, 20, 20, 6), "lv": (9, 20, 10, 7)}
    row = {}
    for side, (bus, kv, rating, vk) in sides.items():
        row |= {f"{side}_bus": bus, f"vn_{side}_kv": kv, f"sn_{side}_mva": rating}
        row |= {f"vk_{side}_percent": vk, f"vkr_{side}_percent": 0}
    graph = read(grid=feeder(line={}, trafo={}, trafo3w={0: row}))
    admittance = np.zeros((3, 3))
    admittance[tuple(graph.edges.index)] = graph.edges.weight
    admittance += admittance.T
    inverse = np.linalg.pinv(np.diag(admittance.sum(axis=0)) - admittance, rcond=1e-9)
    between = [inverse[i, i] + inverse[j, j] - 2 * inverse[i, j] for i, j in ((0, 1), (1, 2), (2, 0))]
    assert between == pytest.approx([0.10 * 10 / 20, 0.06 * 10 / 10, 0.07 * 10 / 10])
    switch = {0: {"bus": 9, "element": 0, "et": "t3", "closed": False}}
    graph = read(grid=feeder(line={}, trafo={}, trafo3w={0: row}, switch=switch))
    assert weights(graph) == pytest.approx({("2", "4"): 20})


def test_the_case_is_per_unit():
    shunt = {"bus": 9, "p_mw": 0.1, "q_mvar": -1, "step": 2, "vn_kv": 10}
    case = read(grid=feeder(line={0: line(2, 9, c_nf_per_km=100)}, shunt={0: shunt}), bus_ids="name").case
    assert (case.buses[2].shunt_mw, case.buses[2].shunt_mvar) == pytest.approx((0.8, 8))
    cable, trafo = case.branches
    assert (cable.id, cable.ends) == ("line 0", ("2", "3"))
    assert (cable.circuit.r, cable.circuit.x) == pytest.approx((0.075, 0.1))
    assert cable.circuit.charging == pytest.approx(2 * np.pi * 50 * 200e-9 * 40)
    assert abs(complex(trafo.circuit.r, trafo.circuit.x)) == pytest.approx(0.04)
    assert trafo.rating_mva == 25
    assert Case.from_bytes(case.to_bytes()) == case


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"line": {0: line(2, 9, c_nf_per_km=10)}}, "c_nf_per_km 10 in place of 0"),
        ({"trafo": {0: FEEDER["trafo"][0] | {"shift_degree": 150}}}, "shift_degree 150"),
        ({"ward": {0: {"bus": 2, "ps_mw": 0, "qz_mvar": 3}}}, "shunt_mvar -3"),
        ({"load": {0: FEEDER["load"][0] | {"const_z_p_percent": 50}}}, "voltage dependence of load 0"),
        ({"ext_grid": {0: FEEDER["ext_grid"][0] | {"va_degree": 30}}}, "slack_angle_degree 30"),
        ({"svc": {0: {"bus": 9}}}, "svc 0 is new"),
        ({"statcom": {0: {"bus": 9}}}, "'statcom' is new"),
        ({"switch": {0: {"bus": 9, "element": 0, "et": "l", "closed": False}}}, "line 0 (from bus '2' to '9') is out"),
    ],
)
def test_a_change_to_the_case_is_named(tables, words):
    changes = changes_between(read(grid=feeder()).case, read(grid=feeder(**tables)).case)
    assert words in "; ".join(changes.outages + changes.network)


def test_names_and_results_are_no_part_of_the_case():
    solved = feeder(line={0: line(2, 9, name="north")}, res_bus={4: {"vm_pu": 1.02}})
    assert read(grid=solved).case.hash == read(grid=feeder()).case.hash


def test_a_series_may_use_the_names_of_the_buses():
    graph = read(grid=feeder(), series="3,1,2\n0.5,1.5,2.5\n")
    assert graph.node_ids == ("1", "2", "3") and graph.x.ravel().tolist() == [1.5, 2.5, 0.5] and said(graph, "bus_ids")
    assert read(grid=feeder(), series="9,4,2\n0.5,1.5,2.5\n").node_ids == ("4", "2", "9")
    assert read(grid=feeder(), bus_ids="name").node_ids == ("1", "2", "3")


def test_nothing_that_the_file_names_is_imported():
    assert read(grid=feeder().replace("pandas.core.frame", "this")).nodes == 3 and "this" not in sys.modules


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        (feeder(line={5: line(2, 8)}), ["to_bus of line 5 is 8"]),
        (feeder(line={5: line(2, 9, length_km=None)}), ["length_km of line 5 is missing"]),
        (feeder(trafo={0: FEEDER["trafo"][0] | {"tap_dependency_table": True}}), ["trafo 0", "not evaluated"]),
        (feeder(trafo={0: FEEDER["trafo"][0] | {"vkr_percent": 11}}), ["vkr_percent of trafo 0"]),
        (feeder()[:-9], ["not valid JSON"]),
        ('{"x": [[1]]}', ["not a pandapower network"]),
    ],
    ids=range(6),
)
def test_a_fault_is_named(grid, words):
    refusal(*words, grid=grid)
