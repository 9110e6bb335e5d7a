"""A model never answers for a grid whose change it cannot see."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lipcore
from lipcore import InputError, Options, fit, predict
from lipcore.graph.nodes import with_readings
from lipcore.inference.inputs import match_readings
from lipcore.models.storage import from_bytes, to_bytes
from tests.files import read, said
from worker.storage.datasets import Datasets
from worker.storage.folder import DataFolder

EXAMPLE = Path(__file__).parents[3] / "examples/grid"
VALLEY = (EXAMPLE / "valley.m").read_text()
SCHEDULE = (EXAMPLE / "schedule.csv").read_text()
RING = "  30 40 0.0225 0.09 0 0 0 0 0 0 1 -360 360;\n"
RING_OUT = VALLEY.replace(RING, RING.replace("0 1 -360", "0 0 -360"))
SPUR_OUT = VALLEY.replace("0.12 0 0 0 0 0 0 1", "0.12 0 0 0 0 0 0 0")
SHUNT = VALLEY.replace("60 1 18 6 0 0", "60 1 18 6 0 -20")


def history(setpoints=None):
    table = pd.read_csv(EXAMPLE / "history.csv").head(6 * 40)
    if setpoints is not None:
        table["vm_setpoint_pu"] = (table["bus"] == 10) * np.resize(np.repeat(setpoints, 6), len(table))
    return table.to_csv(index=False)


@cache
def trained(grid=VALLEY, setpoints=None, **options):
    data = read(grid=grid, series=history(setpoints), target="vm_pu,va_degree")
    model = fit(data, Options(epochs=1, lipschitz_bound=None, **options), device="cpu")
    return from_bytes(to_bytes(model))


def refusal(model, graph, **asked):
    with pytest.raises(InputError) as caught:
        predict(model, graph, **asked)
    assert "x alone" not in str(caught.value)
    return str(caught.value)


def as_arrays(graph):
    edges = {"edge_index": graph.edges.index, "edge_weight": graph.edges.weight}
    return {"x": graph.x, "feature_names": graph.feature_names, **edges}


@pytest.mark.parametrize("series", [None, SCHEDULE], ids=["alone", "with readings"])
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("60 1 18 6 0 0", "60 1 18 6 0 -20", "bus '60' has shunt_mvar -20 in place of 0"),
        ("60 1 18 6 0 0", "60 1 18 6 5 0", "shunt_mw 5"),
        ("0.03 0.12 0", "0.03 0.12 0.3", "branch 7 (from bus '50' to '60') has charging 0.3"),
        ("0.03 0.12", "0.12 0.03", "r 0.12 in place of 0.03"),
        ("0.12 0 0 0 0 0 0", "0.12 0 0 0 0 0.95 0", "tap 0.95"),
        ("0.12 0 0 0 0 0 0", "0.12 0 0 0 0 0 30", "shift_degree 30"),
        ("= 100", "= 50", "base_mva 50"),
        ("1.02 100", "0.97 100", "vm_setpoint_pu 0.97 in place of 1.02, which is not a feature"),
        ("300 -300", "10 -300", "max_q_mvar 10"),
        ("1.02 100 1", "1.02 100 0", "type 'PQ' in place of 'slack'"),
        ("10 3 0 0 0 0 1 1 0", "10 3 0 0 0 0 1 1 30", "slack_angle_degree 30"),
        ("10 3 0 0", "10 3 9 0", "p_mw -9 in place of 0, which never varied"),
        ("mpc.gen", "mpc.dcline = [20 60 1 10];\nmpc.gen", "dcline 1 is new"),
        (RING, RING * 2, "is new"),
    ],
)
def test_a_change_that_the_model_cannot_see_is_named(old, new, words, series):
    assert words in refusal(trained(), read(grid=VALLEY.replace(old, new), series=series))


def test_a_load_that_the_model_reads_changes_the_answer_or_gives_way_to_the_readings():
    heavier = VALLEY.replace("60 1 18", "60 1 21")
    lowered = predict(trained(), read(grid=heavier)).predictions - predict(trained(), read(grid=VALLEY)).predictions
    assert lowered[5, 0] < -1e-3
    assert said(predict(trained(), read(grid=heavier, series=SCHEDULE)), "bus '60' has p_mw -21", "take their place")
    assert not said(predict(trained(), read(grid=VALLEY, series=SCHEDULE)), "grid")


def test_a_set_point_is_seen_only_if_it_varied_and_the_readings_show_it():
    lower = VALLEY.replace("1.02 100", "1.01 100")
    assert "never varied" in refusal(trained(setpoints=(1.02,)), read(grid=lower))
    assert "never varied" in refusal(trained(lower, (1.02,)), read(grid=lower))
    model = trained(setpoints=(1.0, 1.03))
    assert predict(model, read(grid=lower)).predictions.shape == (6, 2)
    assert "readings do not show" in refusal(model, read(grid=lower, series=history((1.02,)), ignore="vm_pu,va_degree"))


def test_limits_in_a_case_are_reported_as_not_applied():
    assert said(predict(trained(), read(grid=VALLEY.replace("0.95;", "0.99;"))), "min_vm_pu 0.99", "not applied")


@pytest.mark.parametrize("per_node", [True, False])
def test_the_order_of_a_case_is_no_change(per_node):
    lines = VALLEY.splitlines(keepends=True)
    shuffled = "".join(lines[:4] + lines[4:10][::-1] + lines[10:15] + lines[15:22][::-1] + lines[22:])
    first, second = (predict(trained(per_node=per_node), read(grid=grid)) for grid in (VALLEY, shuffled))
    assert second.node_ids == first.node_ids[::-1]
    assert np.allclose(second.predictions, first.predictions[::-1])


@pytest.mark.parametrize("options", [{}, {"linear_path": False}, {"per_node": False}], ids=str)
@pytest.mark.parametrize("keeps_case", [True, False])
def test_an_outage_is_refused(options, keeps_case):
    model = trained(**options) if keeps_case else replace(trained(**options), case=None)
    message = refusal(model, read(grid=RING_OUT))
    assert "branch 5 (from bus '30' to '40') is out" in message and "does not cover outages" in message
    assert "cut off" in (message := refusal(model, as_arrays(read(grid=SPUR_OUT)))) or "cover outages" in message


def test_an_outage_is_named_however_it_is_written():
    assert "In the grid, branch 5 (from bus '30' to '40') is out. " in refusal(
        trained(), read(grid=VALLEY.replace(RING, ""))
    )
    assert "branch 1 (" in refusal(trained(), read(grid=VALLEY.replace("0 1 -360", "0 0 -360", 1)))
    assert "branch 5 (" in refusal(trained(), as_arrays(read(grid=RING_OUT)))
    assert "['60'] cut off" in refusal(trained(), read(grid=SPUR_OUT))
    assert "bus '60' is out of service" in refusal(trained(), read(grid=VALLEY.replace("60 1 18", "60 4 18")))


def test_a_bus_that_was_cut_off_in_training_too_gets_no_verdict():
    graph = read(grid=SPUR_OUT, series=SCHEDULE)
    assert said(graph, "no path to a slack bus", "['60']")
    asked = {"tolerance": {"absolute": 0}, "limits": {"min": -99}}
    assert "['60'] are cut off" in refusal(trained(SPUR_OUT), graph, **asked)
    assert (predict(trained(SPUR_OUT), graph, nodes=["50"], **asked).verdict == "within").all()


def test_what_cannot_be_checked_is_said():
    assert said(predict(replace(trained(), case=None), read(grid=SHUNT)), "cannot check")
    assert said(predict(trained(), as_arrays(read(grid=VALLEY))), "only its edges are checked")


def test_training_can_go_on_with_a_changed_case():
    data = read(grid=SHUNT, series=history(), target="vm_pu,va_degree")
    assert fit(data, Options(epochs=1), init=trained(), device="cpu").case.hash == data.case.hash


def test_a_stored_data_set_keeps_its_case(tmp_path):
    datasets = Datasets(DataFolder(tmp_path))
    graphs = [read(grid=grid, series=SCHEDULE) for grid in (VALLEY, SHUNT)]
    assert graphs[0].hash == graphs[1].hash
    plain, changed = (datasets.load(datasets.add(graph)["id"]) for graph in graphs)
    assert (plain.case, changed.case) == (graphs[0].case, graphs[1].case)
    assert datasets.add(replace(plain, case=None))["id"] == datasets.id_for(plain.hash)
    with pytest.raises(InputError, match="shunt_mvar"):
        match_readings(trained(), *with_readings(changed, {"x": plain.x}), stored=changed)


@pytest.mark.parametrize(
    "series",
    [history((1.02,)), "time,bus,load_mw\n1,a,0\n1,b,5.5\n2,a,2\n2,b,0\n", "a,b\n0,5.5\n0,6.5\n"],
    ids=["set-points", "loads", "wide"],
)
def test_zero_injections_are_not_taken_for_dead_sensors(series):
    assert not said(read(series=series), "missing_value")


def test_every_outage_of_ieee_30_is_refused(real_data):
    text = (real_data / "matpower/case30.m").read_text()
    graph = read(grid=text)
    x = graph.x * np.random.default_rng(0).uniform(0.9, 1.1, (20, 30, 1))
    data = lipcore.read_graph(as_arrays(graph) | {"x": x, "y": x[..., :1], "node_ids": graph.node_ids})
    model = fit(replace(data, case=graph.case), Options(epochs=1, lipschitz_bound=None), device="cpu")
    parts = text.split("\t1\t-360")
    assert len(parts) == 42
    for row in range(1, 42):
        out = "\t1\t-360".join(parts[:row]) + "\t0\t-360" + "\t1\t-360".join(parts[row:])
        assert f"branch {row} (" in refusal(model, read(grid=out))
