import numpy as np
import pytest

import lipcore
from lipcore.powerflow.case import Case, Circuit
from tests.files import CASE, read, refusal, said, weights

SERIES = "time,bus,p_mw,vm_pu,va_degree\n" + "".join(
    f"2024-03-01 0{hour}:00,{bus},{bus * hour},1.0{hour},-{bus}\n" for hour in (1, 2) for bus in (7, 10, 20)
)


def test_buses_branches_and_schedule():
    graph = read(grid=CASE)
    parallel = abs(1 / (0.03 + 0.04j) + 1 / (0.04 + 0.03j))
    assert weights(graph) == pytest.approx({("10", "20"): parallel, ("20", "7"): 1 / 0.25 / 0.8})
    assert graph.node_ids == ("10", "20", "7")
    assert graph.x.tolist() == [[-5, -1, 1.04, 0, 0, 1], [10, -4, 1.01, 0, 1, 0], [-45, -15, 0, 1, 0, 0]]
    assert said(graph, "1 parallel", "2 that are out of service") and said(graph, "[99]")


def test_the_case_is_kept():
    case = read(grid=CASE + "mpc.dcline = [10 7 1 10 9; 10 20 0 5 4];\n").case
    assert [(bus.id, bus.type, bus.shunt_mvar) for bus in case.live_buses.values()] == [
        ("10", "slack", 0),
        ("20", "PV", 0),
        ("7", "PQ", 9),
    ]
    assert (case.buses[1].max_q_mvar, case.buses[1].min_vm_pu) == (99, 0.9)
    assert case.branches[0].circuit == Circuit(r=0.03, x=0.04, charging=0.2)
    assert case.branches[2].circuit == Circuit(r=0, x=0.25, tap=0.8)
    assert [branch.id for branch in case.branches if not any(branch.closed)] == ["4", "5"]
    assert [device.id for device in case.devices] == ["dcline 1"]
    assert Case.from_bytes(case.to_bytes()) == case


def test_a_bus_with_no_generator_in_service_is_pq():
    graph = read(grid=CASE.replace("1.01 100 1", "1.01 100 0"))
    assert graph.x[1].tolist() == [-20, -4, 0, 1, 0, 0]
    assert said(graph, "PV bus", "count as PQ", "[20]")


def test_without_a_slack_the_first_pv_bus_takes_its_place():
    no_slack = CASE.replace("1.04 100 1", "1.04 100 0")
    graph = read(grid=no_slack)
    assert graph.x[:2].tolist() == [[-5, -1, 0, 1, 0, 0], [-20, -4, 1.01, 0, 0, 1]]
    assert said(graph, "first PV bus, 20")
    assert read(grid=no_slack.replace("1.01 100 1", "1.01 100 0")).case.cut_off == ("10", "20", "7")


@pytest.mark.parametrize(
    "case",
    [
        CASE.replace("mpc", "net"),
        CASE.replace(" ", "\N{NO-BREAK SPACE}"),
        CASE.replace("mpc.", "").replace("mpc =", "[baseMVA, bus, gen, branch] ="),
        CASE.replace("0.9;", "0.9").replace("0.03 0.04", "3e-2, ... goes on\n .04"),
        CASE + "%{\nmpc.bus(:, 3) = 0;\n%}\nend\n",
    ],
)
def test_other_ways_to_write_a_case(case):
    assert read(grid=case).hash == read(grid=CASE).hash


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (CASE + "mpc = scale_load(2, mpc);\n", ["line 24", "'scale_load'", "never run", "savecase"]),
        (CASE.replace("0.25", "1/x"), ["line 19", "'x'"]),
        (CASE[: CASE.index("20 7  0")], ["line 16", "never closed"]),
        (CASE.replace("7  99", "7  98"), ["line 21", "bus 98"]),
        (CASE.replace("99 4", "20 4"), ["line 9", "its own"]),
        (CASE.replace("45 15", "45"), ["line 8", "12 values"]),
        (CASE.replace("45 15", "NaN 15"), ["line 8", "Pd"]),
        (CASE.replace("20 2 20", "20 2 -1e308").replace("20 30", "20 1e308"), ["not finite"]),
        (CASE.replace("mpc.gen ", "mpc.other "), ["no mpc.gen"]),
        ("from,to\na,b\n", ["MATPOWER", "pandapower"]),
    ],
)
def test_a_case_that_is_not_plain_data_is_refused(case, words):
    refusal(*words, grid=case)


def test_a_series_is_matched_by_bus_number():
    graph = read(grid=CASE, series=SERIES + "2024-03-01 01:00,99,0,0,0\n", target="vm_pu,va_degree")
    assert (graph.node_ids, graph.feature_names) == (("10", "20", "7"), ("p_mw",))
    assert graph.x[1, :, 0].tolist() == [20, 40, 14]
    assert np.array_equal(graph.labels.values[0], [[1.01, -10], [1.01, -20], [1.01, -7]])
    assert graph.edges.hash == read(grid=CASE).edges.hash
    refusal("['8']", "grid lacks", grid=CASE, series=SERIES.replace(",7,", ",8,"))
    refusal("['7']", "no readings", grid=CASE, series="10,20\n1.5,2\n")
    refusal("series", grid=CASE, target="vm_pu")


def test_case118_is_the_graph_of_its_snapshots(real_data):
    case = lipcore.read_files(grid=real_data / "case118.m")
    snapshots = lipcore.read_graph(real_data / "grid-ieee118.npz")
    assert np.array_equal(case.edges.index, snapshots.edges.index) and case.feature_names == snapshots.feature_names
    # The snapshots were solved with the charging of four branches as a transformer's magnetising current.
    error = np.sort(np.abs(case.edges.weight / snapshots.edges.weight - 1))
    assert error[-5] < 1e-6 and error[-1] < 0.005
    assert np.array_equal(case.x[:, 3:], snapshots.x[0, :, 3:])
