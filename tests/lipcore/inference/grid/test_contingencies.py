"""The status of each contingency, against true power flows."""

from dataclasses import replace

import numpy as np
import pytest

from lipcore import InputError, contingencies
from lipcore.inference.grid.contingencies import Screening
from lipcore.inference.grid.readings import own_schedule
from lipcore.powerflow.case import Branch, Circuit
from tests.grids import BRANCHES, TWO_PERCENT, corners, grid_model, readings, schedule, table, true_flow

RATINGS = np.array([branch[5] or np.inf for branch in BRANCHES])


def screen(data=None, model=None, **options):
    return contingencies(model or grid_model(), data, **{"tolerance": TWO_PERCENT} | options)


def holds(x, outages):
    voltages, apparent = true_flow(x, outages)
    return voltages[:, 0].min() >= 0.95 and voltages[:, 0].max() <= 1.06 and (apparent <= RATINGS).all()


@pytest.mark.parametrize("prove", [True, False])
def test_no_status_is_false(prove):
    x = np.stack([schedule() * [level, level, 1] for level in (0.75, 0.92, 1.05)])
    reports = []
    result = screen(readings(x), prove=prove, progress=reports.append)
    assert len(result.rows) == reports[-1].step == reports[-1].steps == 3 * 9
    assert all(result.counts[status] for status in ("violated", "islanded", "undecided", "secure"))
    statuses = [row["status"] for row in result.rows]
    assert statuses == sorted(statuses, key=list(result.counts).index)
    for row in result.rows:
        assert row["proven"] == (prove or row["status"] == "islanded")
        assert bool(row["violations"]) == (row["status"] in ("violated", "undecided"))
        if row["status"] == "secure":
            assert all(holds(corner, row["outages"]) for corner in corners(x[row["snapshot"]], 0.02, 3))
        if row["status"] == "violated":
            assert not holds(x[row["snapshot"]], row["outages"])
    assert "reactive limits" in result.scope


def test_a_limit_that_only_a_meter_error_breaks_is_undecided():
    nominal = true_flow(schedule(), ["1"])[1][1]
    for rating, status in ((0.999, "violated"), (1.001, "undecided"), (1.2, "secure")):
        limits = {"branches": {"2": {"max": rating * nominal}}}
        [row] = screen(outages=["1"], contingencies=[], limits=limits).rows
        assert (row["outages"], row["status"], row["proven"]) == (["1"], status, True)


def test_listed_contingencies_add_to_the_outages_and_name_what_is_cut_off():
    rows = screen(table(1.0), outages=["3"], contingencies=[["5"], ["3"], ["8", "1"]]).rows
    assert sorted(row["outages"] for row in rows) == [["1", "3", "8"], ["3"], ["3", "5"]]
    [split] = [row for row in rows if row["outages"] == ["3", "5"]]
    assert (split["cut_off"], split["load_cut_off_mw"], split["generation_cut_off_mw"]) == (["3", "4"], 45, 40)
    assert split["time"].startswith("2026-03-02T00:00")


@pytest.mark.parametrize("prove", [True, False])
def test_nothing_is_secure_without_a_power_flow_or_with_a_missing_reading(prove):
    collapsed = screen(table(12), prove=prove)
    assert collapsed.counts["unsolved"] == 8 and not collapsed.rows[0]["proven"]
    incomplete = screen(b"bus,p_mw,q_mvar\n3,,-14\n5,-40,-12\n", prove=prove)
    assert incomplete.counts["undecided"] == 8 and "missing" in incomplete.rows[1]["reason"]


def test_unfamiliar_readings_are_proven_but_not_estimated():
    light = readings(schedule() * [0.15, 0.15, 1])
    assert screen(light, prove=False).counts["undecided"] == 8
    proven = screen(light)
    assert proven.counts["secure"] >= 6 and any("generation minus load" in text for text in proven.warnings)


def test_an_element_that_the_equations_leave_out_allows_no_proof_not_even_of_an_island():
    model = grid_model()
    unmodelled = Branch(id="trafo3w 0", ends=("5", "7"), closed=(True, True), circuit=None)
    model = replace(model, case=replace(model.case, branches=(*model.case.branches, unmodelled)))
    for row in screen(model=model).rows:
        assert (row["status"], row["proven"]) == ("undecided", False) and "trafo3w 0" in row["reason"]


@pytest.mark.parametrize("listed", ["n-2", ["3"], [[3]], [["99"]]])
def test_a_wrong_list_is_refused(listed):
    with pytest.raises(InputError, match=r"contingencies|no branch '99'"):
        screen(contingencies=listed)


def test_an_outage_that_is_not_what_it_seems_is_named():
    model = grid_model()
    first, *rest = model.case.branches
    added = [
        replace(first, parameters={"parallel": 2.0}),
        replace(first, id="9", closed=(False, False)),
        Branch(id="10", ends=("6", "7"), closed=(True, True), circuit=Circuit(r=0.0, x=0.0)),
    ]
    model = replace(model, case=replace(model.case, branches=(*added, *rest)))
    warnings = " ".join(Screening(own_schedule(model), {"outages": ["9"]}).result([]).warnings)
    for words in ("['1'] stands for parallel", "has the branch(es) ['9'] out", "no row for the branch(es) ['10']"):
        assert words in warnings
    assert not screen(contingencies=[["1"]]).warnings
