import pytest

from lipcore.powerflow.system import PowerSystem
from lipcore.powerflow.topology import Topology
from tests.files import read


@pytest.fixture(scope="session")
def topology_of():
    """Reads a grid's text, or the oracle's `Tables`, as an upload is read."""

    def compile_grid(grid, *outages):
        return Topology(PowerSystem(read(grid=grid if isinstance(grid, str) else grid.text()).case), outages)

    return compile_grid
