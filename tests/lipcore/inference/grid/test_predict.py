"""A prediction on one topology: its intervals, its physical proof, and how it reads its input."""

from dataclasses import replace

import numpy as np
import pytest

from lipcore import InputError, predict, read_files
from tests.grids import BRANCHES, TWO_PERCENT, case_file, corners, grid_model, readings, schedule, table, true_flow

X = schedule() * [0.95, 0.95, 1]


def ask(data=None, **options):
    return predict(grid_model(), data, **options)


def inside(bounds, values):
    return bool(((bounds.lower <= values) & (values <= bounds.upper)).all())


def perturbed(tolerance, random, count=300):
    noise = random.normal(size=(count, *X.shape))
    if "l2" in tolerance:
        noise[: count // 2, :, 2] = 0
        return X + tolerance["l2"] * noise / np.linalg.norm(noise, axis=(1, 2), keepdims=True)
    x = corners(X, 0.02, count) + np.sign(noise) * [0, 0, tolerance.get("absolute", {}).get("vm_setpoint_pu", 0)]
    if "faulty" in tolerance:
        x[np.arange(count), random.integers(7, size=count), 0] = random.choice([-80, 60], count)
    return x


@pytest.mark.parametrize(
    "tolerance",
    [
        TWO_PERCENT,
        TWO_PERCENT | {"absolute": {"vm_setpoint_pu": 0.004}},
        TWO_PERCENT | {"faulty": 1, "faulty_range": {"p_mw": [-80, 60]}},
        {"l2": 0.01},
    ],
)
def test_no_error_within_the_tolerance_takes_the_model_outside_its_intervals(tolerance):
    answer = ask(readings(X), outages=["6"], tolerance=tolerance)
    moved = ask(readings(perturbed(tolerance, np.random.default_rng(0))), outages=["6"])
    assert inside(answer, moved.predictions) and inside(answer.branches, moved.branches.mva)
    assert (answer.upper - answer.lower).sum() < 3 * np.ptp(moved.predictions, axis=0).sum()


@pytest.mark.parametrize("outages", [[], ["6"], ["2", "3"]])
def test_true_power_flows_lie_inside_the_physical_proof(outages):
    physical = ask(readings(X), outages=outages, tolerance=TWO_PERCENT, prove=True).physical
    assert physical.proven and physical.case_sha256 == grid_model().case.hash
    assert "reactive limits" in physical.scope
    solutions = [true_flow(x, outages) for x in corners(X, 0.02, 8)]
    assert all(inside(physical, voltages) and inside(physical.branches, mva) for voltages, mva in solutions)
    assert physical.solution == pytest.approx(true_flow(X, outages)[0], abs=1e-8)


def test_the_cases_limits_apply_unless_that_same_limit_is_replaced():
    answer = ask(outages=["3"], tolerance=TWO_PERCENT, prove=True)
    assert answer.verdict[0, 0] == answer.physical.verdict[0, 0] == answer.statistical.verdict[0, 0] == "within"
    assert answer.physical.branches.verdict.tolist() == ["within"] * 5 + ["outside"] + ["within"] * 2
    limits = {"min": {"vm_pu": 0.9}, "nodes": {"1": {"max": {"vm_pu": 1.0599999999}}}, "branches": {"6": {"max": 200}}}
    changed = ask(outages=["3"], tolerance=TWO_PERCENT, prove=True, limits=limits)
    assert changed.limits.min[1, 0] == 0.9 and changed.limits.max[1, 0] == 1.06
    assert changed.physical.verdict[0, 0] == "outside" and set(changed.physical.branches.verdict) == {"within"}


def test_a_table_may_leave_out_what_is_as_in_the_case():
    answer = ask(b"bus;P_other;p_mw;q_mvar\n5;1;-44,5;-12\n3;1;-45;-14\n", tolerance=TWO_PERCENT)
    x = schedule()
    x[4, 0] = -44.5
    whole = ask(readings(x), tolerance=TWO_PERCENT)
    assert np.array_equal(answer.lower, whole.lower) and answer.node_ids == whole.node_ids
    assert answer.from_case.features == ("vm_setpoint_pu",) and answer.from_case.buses == ("1", "2", "4", "6", "7")
    assert any("P_other" in warning for warning in answer.warnings)
    day = ask(table(0.8, 1.0))
    assert day.predictions.shape == (2, 7, 2) and np.allclose(day.predictions[1], ask().predictions, atol=1e-12)


@pytest.mark.parametrize(
    ("data", "options", "reason"),
    [
        (b"bus,p_mw,q_mvar\n3,,-14\n5,-40,-12\n", {}, "missing at the bus"),
        (b"bus,p_mw,q_mvar\n3,,-14\n5,-40,-12\n", {"tolerance": {"faulty_range": {"p_mw": [-50, 0]}}}, "missing"),
        (b"bus,is_pq,is_pv\n4,1,0\n5,1,0\n", {}, "another type"),
        (None, {"tolerance": {"l2": 0.001}}, "has l2"),
        (None, {"tolerance": {"faulty": 1, "faulty_range": {"p_mw": [-50, 0]}}}, "has faulty"),
        (readings(schedule() * [9, 9, 1]), {}, "no power flow"),
    ],
)
def test_without_a_proof_there_is_a_reason_and_no_verdict(data, options, reason):
    physical = ask(data, prove=True, **options).physical
    assert not physical.proven and reason in physical.reason
    assert physical.verdict is physical.branches is None


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (None, {"outages": ["8"]}, "cut off: '7'"),
        (None, {"outages": ["9"]}, "no branch '9'"),
        (None, {"outages": [3]}, "as text"),
        (None, {"limits": {"branches": {"9": {"max": 1}}}}, "no branch in service"),
        (b"bus,p_mw,q_mvar\n3,-45,-14\n99,0,0\n", {}, "99"),
        (b"bus,P,q_mvar\n3,-90,-14\n5,-40,-12\n", {}, "no numbers for p_mw"),
    ],
)
def test_bad_input_is_refused(data, options, words):
    with pytest.raises(InputError, match=words):
        ask(data, **options)


def test_another_grid_is_refused_even_if_only_a_rating_differs():
    assert np.array_equal(ask(read_files(grid=case_file())).predictions, ask().predictions)
    with pytest.raises(InputError, match="rating_mva 20 in place of 30"):
        ask(read_files(grid=case_file([*BRANCHES[:-1], (6, 7, 0.03, 0.09, 0.01, 20, 0, 0)])))


@pytest.mark.parametrize("prove", [True, False])
def test_a_generator_past_its_reactive_limit_gets_a_warning(prove):
    magnitudes, angles = true_flow(schedule())[0].T
    phasors = magnitudes * np.exp(1j * np.radians(angles))
    # Bus 4 has two equal lines, to the buses 3 and 5, and a load of 3 Mvar.
    current = (2 * phasors[3] - phasors[2] - phasors[4]) / (0.02 + 0.08j) + 0.016j * phasors[3]
    output = 100 * (phasors[3] * current.conjugate()).imag + 3
    case = grid_model().case
    for room in (-0.1, 0.1):
        buses = tuple(replace(bus, max_q_mvar=float(output + room)) if bus.id == "4" else bus for bus in case.buses)
        warnings = predict(replace(grid_model(), case=replace(case, buses=buses)), prove=prove).warnings
        assert any("reactive limits" in text and "'4'" in text for text in warnings) == (room < 0)


@pytest.mark.parametrize(
    ("row", "options", "words"),
    [
        ([-45, -14, 1.02], {}, "No generator regulates the bus(es) ['3']"),
        ([-45, -14, 0], {"limits": {"nodes": {"3": {"min": 0.9}}}}, "applies to va_degree too"),
        ([-45, -14, 0], {"tolerance": {"faulty": 1, "faulty_range": [-9, 9], "reliable": [0]}}, "are the nodes ['1']"),
    ],
)
def test_what_may_be_misunderstood_gets_a_warning(row, options, words):
    assert words in " ".join(predict(grid_model(), readings([row]) | {"node_ids": ["3"]}, **options).warnings)
