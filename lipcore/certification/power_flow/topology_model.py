"""A `power_flow` model on the topology t, which is its grid with some branches out.

    f_t(x) = z_t + D_t (x − x_t) + g(x; M_t) − g(x_t; M_t)

z_t is the AC solution at the schedule x_t, and D_t the inverse Jacobian there. The network g is shared by all
topologies, and runs on each one's own operator M_t. The last term is a constant, which makes the model exact at x_t.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lipcore.cache import memoize
from lipcore.certification.lipschitz.bounds import lipschitz_bound_on
from lipcore.certification.rounding.forward import run
from lipcore.errors import InputError, show
from lipcore.models.model import Model, frozen_network
from lipcore.models.power_flow import as_features, edges_of, system_of
from lipcore.networks.base import CPU
from lipcore.networks.layered import in_float64
from lipcore.networks.residual import ResidualNetwork
from lipcore.numerics.rounding import Floats, round_up
from lipcore.operators.sparse import SparseOperator
from lipcore.powerflow.linear import LinearPath, linear_path
from lipcore.powerflow.operating_point import OperatingPoint
from lipcore.powerflow.topology import Topology, mva


@dataclass(frozen=True, eq=False)
class State:
    """A power flow, or a change of one, in raw units."""

    voltages: Floats
    """[S, N, 2]: pu and degrees."""
    flows: Floats
    """[S, B, 4]: MW and Mvar into each branch, at its from end and at its to end."""


class Correction:
    """The learned part, g(x; M_t) − g(x_t; M_t), where x_t is `schedule`."""

    def __init__(self, model: Model, topology: Topology, schedule: Floats) -> None:
        network = frozen_network(model)
        assert isinstance(network, ResidualNetwork)
        self.network = network
        self.operator = SparseOperator(edges_of(topology), model.options.normalisation)
        self.output_factors: Floats = model.output_units.scale.astype(np.float64) * ~topology.system.fixed
        """[N, 2]: from the network's outputs to raw units. It is 0 where the case or a set-point fixes the output."""
        self.branch_readout: Floats = in_float64(network.branch_readout) * topology.in_service[:, None, None]
        self._system = topology.system
        self._units = model.input_units
        self.anchor: Floats = self._run(schedule[None])[0]
        """g(x_t; M_t), [N, 2]."""

    def _run(self, x: Floats) -> Floats:
        return run(self.network, self.operator, self._units.apply(as_features(self._system, x)), device=CPU)

    def at_branch_ends(self, by_bus: Floats) -> Floats:
        """From [S, N, 2] to [B, S, 4], which `branch_readout` multiplies."""
        by_node = by_bus.swapaxes(0, 1)
        return np.concatenate([by_node[end] for end in self._system.branch_ends], axis=-1)

    def __call__(self, x: Floats) -> State:
        """For readings [S, N, 3]."""
        voltages = (self._run(x) - self.anchor) * self.output_factors
        return State(voltages, (self.at_branch_ends(voltages) @ self.branch_readout).swapaxes(0, 1))


class TopologyModel:
    def __init__(self, model: Model, path: LinearPath) -> None:
        self.model = model
        self.path = path
        self.topology = path.topology
        self.system = path.topology.system
        self.correction = Correction(model, path.topology, path.schedule)

    @property
    def is_at_lighter_schedule(self) -> bool:
        """Whether the case's own schedule has no power flow on this topology."""
        return not np.array_equal(self.path.schedule, self.system.schedule)

    @property
    def load_level(self) -> float:
        """The injections of x_t, as a share of the case's."""
        scheduled = np.abs(self.system.schedule[:, :2]).max()
        return float(np.abs(self.path.schedule[:, :2]).max() / scheduled) if scheduled else 1.0

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, x: Floats) -> State:
        voltages, flows = self.path(x)
        correction = self.correction(x)
        return State(voltages + correction.voltages, flows + correction.flows)

    @np.errstate(over="ignore", invalid="ignore")
    def newton_step(self, x: Floats, state: State) -> tuple[Floats, Floats]:
        """How far one step of Newton's method, with the Jacobian at x_t, moves the voltages [S, N, 2] and MVA [S, B].

        It estimates the model's error at these readings, and is no bound.
        """
        moved, _ = self.path(self.path.schedule + self.topology.mismatch(x, state.voltages))
        step = moved - self.path.voltages
        return np.abs(step), np.abs(mva(self.topology.flows(state.voltages + step)) - mva(state.flows))

    @cached_property
    def path_norm(self) -> float | None:
        """A proven bound on ‖D_t‖, for the voltages and the features that are not trusted, or None."""
        return checkable_norm(self.path, untrusted_scale(self.model), self.model.output_units.scale.astype(np.float64))

    @property
    def bound(self) -> float | None:
        """‖D_t‖ + ϑ, the Lipschitz bound of the voltages."""
        if self.path_norm is None:
            return None
        return round_up(self.path_norm + lipschitz_bound_on(self.correction.network, self.correction.operator), 1)


def checkable_norm(path: LinearPath, input_scale: Floats, output_scale: Floats) -> float | None:
    """A bound on ‖D_t‖ with 0.1% to spare, which the offline checker needs for the rounding of its own Jacobian."""
    norm = path.norm_bound(input_scale, output_scale)
    return None if norm is None else 1.001 * norm


def untrusted_scale(model: Model) -> Floats:
    """The `input_scale` of the three readings, with 0 for a trusted one."""
    scale = model.input_units.scale.astype(np.float64)
    scale[list(model.network.trusted)] = 0
    return scale[:3]


def _intact_solution(model: Model) -> tuple[Floats, Floats] | None:
    """The state and the schedule at which the intact grid is linearised.

    No cache may keep the path itself. SciPy frees its LU factors only in the thread that made them.
    """

    def solve() -> tuple[Floats, Floats] | None:
        path = linear_path(Topology(system_of(model), outages=()))
        return None if path is None else (path.state, path.schedule)

    return memoize(model, "intact solution", solve)


def intact_path(model: Model) -> LinearPath | None:
    if (solution := _intact_solution(model)) is None:
        return None
    state, schedule = solution
    return LinearPath(OperatingPoint(Topology(system_of(model), outages=()), state), schedule)


def find_topology_model(model: Model, topology: Topology) -> TopologyModel | None:
    """None if the topology has no power flow, even at a lighter schedule."""
    if topology.outages:
        intact = _intact_solution(model)
        path = linear_path(topology, None if intact is None else topology.system.voltages_of(intact[0]))
    else:
        path = intact_path(model)
    return None if path is None else TopologyModel(model, path)


def topology_model(model: Model, topology: Topology) -> TopologyModel:
    topology.require_connected()
    if (found := find_topology_model(model, topology)) is None:
        raise InputError(
            f"With the branch(es) {show(list(topology.outages))} out, no power flow was found at the case's schedule "
            "or at a lighter one, so the model has no answer. Take fewer branches out."
        )
    return found
