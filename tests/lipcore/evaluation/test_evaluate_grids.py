"""The labels are checked against a dense solver that shares no code with lipcore."""

from dataclasses import replace

import numpy as np
import pytest

from lipcore import evaluate, predict, read_files
from lipcore.evaluation.promotion import compare
from lipcore.networks.base import CPU
from tests.grids import BRANCHES, BUSES, TWO_PERCENT, case_file, grid_model, readings, schedule, table, true_flow

LEVELS = (0.8, 1.0, 1.3, 2.0)
IS_LOAD = np.array([bus[1] == 1 for bus in BUSES])
X = np.array([schedule() * np.where(IS_LOAD[:, None], [level, level, 1], 1) for level in LEVELS])


@pytest.mark.parametrize("source", ["a table", "labels"])
def test_the_scores_are_against_the_true_power_flow(source):
    model = grid_model()
    voltages, apparent = (np.array(side) for side in zip(*map(true_flow, X), strict=True))
    if source == "labels":
        backwards = {"node_ids": list("7654321"), "y": voltages[:, ::-1, ::-1], "target_names": ["va_degree", "vm_pu"]}
        data = readings(X[:, ::-1]) | backwards | {"edges": []}
    else:
        data = read_files(series=table(*LEVELS))
    limits = {"min": {"vm_pu": 1.02}}
    result = evaluate([model, model], data, tolerance=TWO_PERCENT, limits=limits)
    answer = predict(model, readings(X), tolerance=TWO_PERCENT, limits=limits)
    scores = result.models[0]
    assert replace(result.models[1], model="", branches=None) == replace(scores, model="", branches=None)
    errors = np.abs(answer.predictions - voltages)
    expected = [errors[:, IS_LOAD, 0].mean(), errors[:, 1:, 1].mean()]
    assert [output["mae"] for output in scores.metrics["per_output"]] == pytest.approx(expected, rel=1e-3)
    assert scores.alarms["hits"] + scores.alarms["misses"] == (voltages[:, IS_LOAD, 0] < 1.02).sum() > 0
    assert scores.verdicts["within"] == (answer.verdict[:, IS_LOAD, 0] == "within").sum()
    assert scores.branches.metrics["mae"] == pytest.approx(np.abs(answer.branches.mva - apparent).mean(), rel=1e-3)
    overloads = apparent > [branch[5] or np.inf for branch in BRANCHES]
    assert scores.branches.alarms["hits"] + scores.branches.alarms["misses"] == overloads.sum() > 0
    assert scores.seen == 0 and scores.metrics["mae"] < result.baselines["dc_power_flow"].metrics["mae"]


def test_a_case_alone_is_scored_on_new_scenarios():
    model = grid_model()
    spoilt = replace(model, output_units=replace(model.output_units, scale=100 * model.output_units.scale))
    found = compare(spoilt, model, read_files(grid=case_file()), CPU)
    assert found.is_better and found.new["topologies"] == 8 and "RMSE of mva" in found.reason
    scenarios = evaluate(model, read_files(grid=case_file())).models[0]
    assert scenarios.metrics["labels"] == 500 * (5 + 6)
    assert 0 < scenarios.branches.metrics["rmse"] < 0.2 and 0 < found.new["per_output"][2]["rmse"] < 0.2
