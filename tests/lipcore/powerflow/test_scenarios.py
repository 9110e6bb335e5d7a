import numpy as np
import pytest

from lipcore.powerflow.scenarios import ScenarioRanges, draw_inputs, draw_outages, make_scenarios
from lipcore.powerflow.topology import Topology
from tests.ac_oracle import Oracle, random_grid, two_buses

TABLES = random_grid(4)
LOADS = TABLES.bus[:, 0] == 1


@pytest.fixture(scope="module")
def system(topology_of):
    return topology_of(TABLES).system


def test_each_scenario_is_a_true_power_flow_of_its_topology(system):
    scenarios = make_scenarios(system, [(), ("12",), ("3",), ("5", "1")], [3, 3, 2, 4], seed=0)
    assert scenarios.outages == ((), ("3",), ("1", "5")) and scenarios.islanding == (("12",),)
    assert np.bincount(scenarios.topology).tolist() == [3, 2, 4] and scenarios.not_converged == 0
    for position, topology in enumerate(scenarios.topology):
        voltages, flows = Oracle(TABLES, scenarios.outages[topology]).solve(scenarios.x[position])
        assert scenarios.voltages[position] == pytest.approx(voltages, abs=1e-9)
        assert scenarios.flows[position] == pytest.approx(flows, abs=1e-8)


def test_the_seed_decides_the_scenarios(system):
    first, again, other = (make_scenarios(system, [(), ("3",)], 4, seed=seed).x for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.isin(first[:, LOADS, 0], other).any()
    assert len(np.unique(first, axis=0)) == 8


def test_draws_fill_their_ranges_and_stay_in_them(system):
    ranges = ScenarioRanges(load=(0.5, 0.8), load_noise=0.2, setpoint_noise_pu=0.01)
    x = draw_inputs(system, 3000, np.random.default_rng(0), ranges)
    shares = x[:, LOADS, :2] / system.schedule[LOADS, :2]
    assert 0.4 <= shares.min() < 0.41 and 0.95 < shares.max() <= 0.96
    moved = np.abs(x - system.schedule)[..., 2].max(axis=0)
    assert moved == pytest.approx(0.01 * ~LOADS, abs=1e-4)


def test_generators_follow_the_load(system):
    x = draw_inputs(system, 200, np.random.default_rng(0), ScenarioRanges(load=(1, 1), dispatch_noise=0))
    generation = x[:, TABLES.bus[:, 0] == 2, 0].sum(axis=1)
    assert np.corrcoef(generation, x[..., 0].sum(axis=1) - generation)[0, 1] < -0.99


def test_draws_lie_round_the_history(system):
    history = system.schedule * np.array([[[0.2, 0.2, np.nan]], [[2, 2, np.nan]]])
    x = draw_inputs(system, 100, np.random.default_rng(0), ScenarioRanges(setpoint_noise_pu=0), history)
    shares = x[:, LOADS, 0] / system.schedule[LOADS, 0]
    is_light = shares[:, :1] < 1
    assert 30 < is_light.sum() < 70 and np.abs(shares / np.where(is_light, 0.2, 2) - 1).max() <= 0.1
    assert (x[..., 2] == system.schedule[:, 2]).all()


def test_scenarios_with_no_power_flow_are_counted(topology_of):
    """This grid collapses at its own load."""
    system = topology_of(two_buses(100)).system
    ranges = ScenarioRanges(load=(0.8, 1.2), load_noise=0, setpoint_noise_pu=0)
    drawn = draw_inputs(system, 12, np.random.default_rng([7, 0]), ranges)
    scenarios = make_scenarios(system, [()], 12, seed=7, ranges=ranges)
    assert 0 < scenarios.not_converged == np.count_nonzero(drawn[:, 1, 0] < -100) == 12 - len(scenarios.x)


def test_drawn_outages_are_distinct_and_keep_the_grid_whole(system):
    outages = draw_outages(system, 100, 6, seed=0)
    assert sorted(map(len, set(outages))) == [1] * 11 + [2] * 6
    assert not any(Topology(system, outage).cut_off for outage in outages)
    assert outages == draw_outages(system, 100, 6, seed=0) != draw_outages(system, 100, 6, seed=1)
