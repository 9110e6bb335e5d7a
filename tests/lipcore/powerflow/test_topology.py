import numpy as np
import pytest

from lipcore import InputError
from lipcore.powerflow.newton import solve
from tests.ac_oracle import Oracle, random_grid
from tests.files import CASE, FEEDER, network, read, weights


def test_an_outage_that_splits_the_grid(topology_of):
    tables = random_grid(0)
    topology = topology_of(tables, "12")
    x = tables.schedule
    x[7, 0] = -17
    assert topology.cut_off == ("8",) and topology.lost(x) == (17, 0) and topology.lost(-x) == (0, 17)
    with pytest.raises(InputError, match=r"outage of \['12'\] splits the grid.*cut off: '8'"):
        solve(topology, x)


def test_one_of_two_parallel_branches_splits_nothing(topology_of):
    assert topology_of(CASE, "1").cut_off == ()
    assert topology_of(CASE, "1", "2").cut_off == ("20", "7")


def test_outages_are_put_in_order_without_those_that_are_already_out(topology_of):
    assert topology_of(CASE, "4", "2", "1", "2").outages == ("1", "2")


def test_an_unknown_branch_and_a_switch_cannot_be_out(topology_of):
    with pytest.raises(InputError, match="has no branch '0'"):
        topology_of(CASE, "0")
    grid = network(**FEEDER, switch={0: {"bus": 2, "element": 9, "et": "b"}})
    with pytest.raises(InputError, match="'switch 0' cannot be taken out"):
        topology_of(grid, "switch 0")


def test_the_edges_are_those_of_a_file_without_the_branch(topology_of):
    tables = random_grid(2)
    index, weight = topology_of(tables, "1", "5").edges()
    graph = read(grid=type(tables)(tables.bus, np.delete(tables.branch, [0, 4], axis=0)).text())
    found = {(str(one + 1), str(other + 1)): value for (one, other), value in zip(index.T, weight, strict=True)}
    assert found == pytest.approx(weights(graph))


def test_the_mismatch_is_the_change_of_the_injections(topology_of):
    tables = random_grid(2)
    voltages = Oracle(tables, ["3"]).solve(tables.schedule)[0]
    mismatch = topology_of(tables, "3").mismatch(tables.schedule[None] + [2, 3, 0], voltages[None])[0]
    types = tables.bus[:, 0]
    assert mismatch == pytest.approx(np.column_stack([2 * (types < 3), 3 * (types == 1), 0 * types]), abs=1e-8)
