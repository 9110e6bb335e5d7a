import numpy as np
import pytest

from lipcore.powerflow.newton import solve, solve_many
from lipcore.powerflow.topology import Topology
from tests.ac_oracle import Oracle, random_grid, two_buses


@pytest.mark.parametrize("seed", range(4))
def test_voltages_and_flows_under_each_outage(topology_of, seed):
    tables = random_grid(seed)
    system = topology_of(tables).system
    for outage in [(), *system.single_outages[:-1]]:
        topology = Topology(system, outage)
        voltages, flows = Oracle(tables, outage).solve(tables.schedule)
        assert solve(topology, tables.schedule) == pytest.approx(voltages, abs=1e-9)
        assert topology.flows(voltages) == pytest.approx(flows, abs=1e-9)


def test_a_short_branch_to_a_generator_does_not_stop_it(topology_of):
    tables = random_grid(1, buses=6)
    tables.branch[1, 2:4] = 1e-7, 1e-6
    voltages = solve(topology_of(tables), tables.schedule)
    assert voltages[:, 0].min() > 0.9
    assert Oracle(tables).solve(tables.schedule, voltages)[0] == pytest.approx(voltages, abs=1e-7)


def test_many_snapshots_up_to_the_collapse_and_past_it(topology_of):
    loads = np.array([0, 10, 50, 90, 99.9, 100.1, 150])
    x = np.array([two_buses(load).schedule for load in loads])
    voltages = solve_many(topology_of(two_buses(1)), x)
    assert voltages[:5, 1, 0] == pytest.approx(np.cos(np.arcsin(loads[:5] / 100) / 2), abs=1e-11)
    assert np.isnan(voltages[5:]).all()
