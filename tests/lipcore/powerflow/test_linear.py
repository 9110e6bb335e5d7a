import numpy as np
import pytest

from lipcore.powerflow import linear
from lipcore.powerflow.linear import linear_path
from tests.ac_oracle import Oracle, random_grid, two_buses

TABLES = random_grid(5)
SCHEDULE = TABLES.schedule
INPUT_SCALE = np.array([10, 4, 0.01])


def flat(outputs):
    voltages, flows = outputs
    return np.concatenate([part.reshape(*part.shape[:-2], -1) for part in (voltages, flows)], axis=-1)


@pytest.fixture(scope="module")
def path(topology_of):
    return linear_path(topology_of(TABLES, "2"))


@pytest.fixture(scope="module")
def slopes():
    """[outputs, inputs]: central differences of the true power flow."""
    oracle = Oracle(TABLES, ["2"])
    steps = 1e-3 * np.diag(np.tile(INPUT_SCALE, len(SCHEDULE))).reshape(-1, *SCHEDULE.shape)
    changes = [flat(oracle.solve(SCHEDULE + step)) - flat(oracle.solve(SCHEDULE - step)) for step in steps]
    return np.array(changes).T / (2 * steps.sum(axis=(1, 2)))


def test_it_is_the_tangent_of_the_true_power_flow(path, slopes):
    change = np.random.default_rng(0).normal(size=(3, *SCHEDULE.shape)) * INPUT_SCALE
    expected = flat(Oracle(TABLES, ["2"]).solve(SCHEDULE)) + change.reshape(3, -1) @ slopes.T
    assert flat(path(SCHEDULE + change)) == pytest.approx(expected, abs=1e-5)
    assert path.rows(np.arange(len(slopes))).reshape(slopes.shape) == pytest.approx(slopes, abs=1e-4)


@pytest.mark.parametrize("share", [1, 1e-13])
def test_the_intervals_hold_at_the_worst_corners_and_are_attained(path, slopes, share):
    x = SCHEDULE[None] * [0.9, 1.2, 1]
    tolerance = share * INPUT_SCALE * np.ones(x.shape)
    widths = flat(path.half_widths(x, tolerance))[0]
    corners = x + np.sign(slopes).reshape(-1, *SCHEDULE.shape) * (tolerance - np.spacing(np.abs(x)))
    reached = np.diagonal(flat(path(corners)) - flat(path(x)))
    assert (reached <= widths).all() and widths == pytest.approx(reached, abs=1e-6)
    rounding = flat(path.rounding(x, tolerance))[0]
    assert (rounding <= widths).all() and 0 < rounding.max() < 1e-6


def test_the_row_norms(path, slopes):
    expected = np.linalg.norm(slopes * np.tile(INPUT_SCALE, len(SCHEDULE)), axis=1)
    assert flat(path.row_norms(INPUT_SCALE)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("flow_scale", [None, 20.0])
def test_the_bound_is_just_above_the_norm_or_is_the_frobenius_norm(path, flow_scale, monkeypatch):
    voltage_scale = np.array([0.01, 1.0])
    scales = flat([voltage_scale * np.ones(path.voltages.shape), np.full(path.flows.shape, flow_scale or np.inf)])
    matrix = (path.rows(np.arange(len(scales))) * INPUT_SCALE).reshape(len(scales), -1) / scales[:, None]
    assert 1 <= path.norm_bound(INPUT_SCALE, voltage_scale, flow_scale) / np.linalg.norm(matrix, 2) < 1.02
    monkeypatch.setattr(linear, "_MAX_DENSE_STATE", 0)
    assert 1 <= path.norm_bound(INPUT_SCALE, voltage_scale, flow_scale) / np.linalg.norm(matrix) < 1 + 1e-6
    monkeypatch.setattr(linear, "_MAX_NORM_STATE", 0)
    assert path.norm_bound(INPUT_SCALE, voltage_scale, flow_scale) is None


def test_a_schedule_with_no_power_flow_gives_way_to_a_lighter_one(topology_of):
    path = linear_path(topology_of(two_buses(120)))
    assert path.schedule[1, 0] == -90
    assert path.voltages[1, 0] == pytest.approx(np.cos(np.arcsin(0.9) / 2))
