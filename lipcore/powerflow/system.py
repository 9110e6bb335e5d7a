"""A power-flow case compiled into the arrays that its equations need.

Buses that are joined by a closed switch with no impedance form one electrical *node*. The state of n nodes is the
vector (θ, v) of 2n angles and magnitudes. There are as many equations, so outages never change their shape:

    equation i        the active power of node i,    or its angle at a slack bus
    equation n + i    the reactive power of node i,  or its magnitude at a slack or PV bus

Each of the B branches has two *ends*: the from ends are 0 to B − 1, and the to ends follow. Into an end flows

    S = own · v_near² + mutual · v_near · v_far · exp(j (θ_near − θ_far))
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from lipcore.errors import InputError, show
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.case import SCHEDULE, Branch, Case, Circuit
from lipcore.powerflow.sparsity import Pattern, equal_rows

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Complexes = NDArray[np.complex128]

_BUS_TYPES = ("PQ", "PV", "slack")
_WIRE = Circuit(r=0.0, x=0.0)


class PowerSystem:
    """The buses and branches in service, in per unit. Inputs are [..., N, 3] arrays with the columns of `SCHEDULE`."""

    def __init__(self, case: Case) -> None:
        self.case = case
        buses = list(case.live_buses.values())
        self.bus_ids = tuple(case.live_buses)
        self.schedule: Floats = np.array([[getattr(bus, name) for name in SCHEDULE] for bus in buses], np.float64)
        self.bus_types: Floats = np.array([[bus.type == name for name in _BUS_TYPES] for bus in buses], np.float64)
        self.min_vm = _limits([bus.min_vm_pu for bus in buses], -math.inf)
        self.max_vm = _limits([bus.max_vm_pu for bus in buses], math.inf)
        self.min_q_mvar = _limits([0.0 if bus.type == "PQ" else bus.min_q_mvar for bus in buses], -math.inf)
        self.max_q_mvar = _limits([0.0 if bus.type == "PQ" else bus.max_q_mvar for bus in buses], math.inf)
        self._position_of = {name: position for position, name in enumerate(self.bus_ids)}

        energised = [branch for branch in case.branches if any(branch.closed)]
        ties = [branch for branch in energised if _is_tie(branch)]
        branches = [branch for branch in energised if _has_impedance(branch)]
        self.tie_ends = self._ends_of(ties)
        self.branch_ends = self._ends_of(branches)
        self.branch_ids = tuple(branch.id for branch in branches)
        self.branch_position = {name: position for position, name in enumerate(self.branch_ids)}
        self.ratings = _limits([branch.rating_mva for branch in branches], math.inf)
        self.joins: Bools = np.array([all(branch.closed) for branch in branches], bool)
        """Whether each branch is closed at both ends."""
        unmodelled = (branch.id for branch in energised if _is_unmodelled(branch))
        self.left_out = (*dict.fromkeys(unmodelled), *(device.id for device in case.devices))
        """The elements in service that the equations leave out."""

        self._compile_nodes()
        self._compile_branches(branches)
        self._compile_equations()

    def _ends_of(self, branches: list[Branch]) -> Ints:
        """Return the bus positions [2, B]. An open end at a bus out of service takes the other end's position."""
        live = [[self._position_of[end] for end in branch.ends if end in self._position_of] for branch in branches]
        return np.array([[ends[0], ends[-1]] for ends in live], np.int64).reshape(-1, 2).T

    def _compile_nodes(self) -> None:
        buses = list(self.case.live_buses.values())
        self.node_of_bus = components(len(buses), self.tie_ends)
        self.nodes = int(self.node_of_bus.max()) + 1
        rank = self.bus_types.argmax(axis=1)
        order = np.lexsort((-rank, self.node_of_bus))
        self.leader: Ints = order[np.unique(self.node_of_bus[order], return_index=True)[1]]
        """The bus that gives each node its type and set-point: a slack bus if it has one, or else a PV bus."""
        self.is_slack: Bools = rank[self.leader] == _BUS_TYPES.index("slack")
        self.is_regulated: Bools = rank[self.leader] != _BUS_TYPES.index("PQ")
        self.is_given: Bools = np.concatenate([self.is_slack, self.is_regulated])
        """The entries of the state that an equation sets directly."""
        self.fixed: Bools = np.stack([self.is_regulated, self.is_slack], axis=1)[self.node_of_bus]
        """[N, 2]: the magnitudes and angles that are given, not computed."""
        self.slack_angle_degree: Floats = np.array([bus.slack_angle_degree for bus in buses])[self.leader]
        shunts = np.array([complex(bus.shunt_mw, -bus.shunt_mvar) for bus in buses]) / self.case.base_mva
        self.shunt: Complexes = sum_by(self.node_of_bus, shunts, self.nodes)
        """The power that each node's shunts draw at 1 pu."""
        self._shunt_size = np.bincount(self.node_of_bus, np.abs(shunts))

    def _compile_branches(self, branches: list[Branch]) -> None:
        circuits = [branch.circuit for branch in branches if branch.circuit]
        self.impedance: Complexes = np.array([complex(circuit.r, circuit.x) for circuit in circuits], np.complex128)
        self.tap: Floats = np.array([circuit.tap for circuit in circuits], np.float64)
        self.shift: Floats = np.radians([circuit.shift_degree for circuit in circuits])
        charging = np.array([complex(circuit.g, circuit.charging) for circuit in circuits], np.complex128) / 2
        closed = np.array([branch.closed for branch in branches], bool).reshape(-1, 2).T.ravel()
        joins = np.tile(self.joins, 2)
        with np.errstate(all="ignore"):
            series = 1 / self.impedance
            whole = series + charging
            size = np.abs(series) + np.abs(charging)
            # An open end draws no current, which eliminates its voltage. The size bounds that step's rounding too.
            own = np.where(self.joins, whole, charging + charging * series / whole)
            size = np.where(self.joins, size, 2 * np.abs(charging) * (1 + (size / np.abs(whole)) ** 2))
            turned = np.concatenate([series * np.exp(1j * self.shift), series * np.exp(-1j * self.shift)])
            self.own: Complexes = np.concatenate([own / self.tap**2, own]).conj() * closed
            self.mutual: Complexes = -(turned / np.tile(self.tap, 2)).conj() * joins
            self.end_size: Floats = np.concatenate([size / self.tap**2, size]) + np.abs(self.mutual)
            """The sum of the absolute admittances behind each end, against which its rounding is charged."""
        if (wrong := ~(self.end_size < 1e30)).any():
            name = self.branch_ids[int(wrong.argmax()) % len(branches)]
            raise InputError(f"In grid, branch {show(name)} has no finite admittance. Correct its impedance or tap.")
        self.near: Ints = self.node_of_bus[self.branch_ends].ravel()
        self.far: Ints = self.node_of_bus[self.branch_ends[::-1]].ravel()
        self.end_columns: Ints = np.stack([self.near, self.far, self.nodes + self.near, self.nodes + self.far], axis=1)
        """[2B, 4]: the entries of the state on which each end's power depends."""
        self.incidence = equal_rows(np.ones((len(self.near), 1)), self.near[:, None], self.nodes).T
        """[n, 2B]: sums the ends at each node."""

    def _compile_equations(self) -> None:
        nodes = self.nodes
        node_size = np.bincount(self.near, self.end_size, nodes) + self._shunt_size
        self.row_scale: Floats = np.where(self.is_given, 1.0, np.ldexp(1.0, -np.frexp(np.tile(node_size, 2))[1]))
        """A power of two for each equation, which brings the sum of its absolute admittances to at most 1."""
        self.most_terms = int(np.bincount(np.concatenate([self.near, self.node_of_bus])).max())
        """The most branch ends and buses at one node."""

        is_leader = self.leader[self.node_of_bus] == np.arange(len(self.bus_ids))
        regulated = self.fixed[:, 0]
        self.reads: Bools = np.stack([~self.fixed[:, 1], ~regulated, regulated & is_leader], axis=1)
        """[N, 3]: the inputs that the equations read."""
        rows = (self.node_of_bus[:, None] + np.array([0, nodes, nodes]))[self.reads]
        units = np.broadcast_to([1 / self.case.base_mva, 1 / self.case.base_mva, 1.0], self.reads.shape)[self.reads]
        self.input_map = sparse.csr_array(
            (units * self.row_scale[rows], (rows, np.flatnonzero(self.reads))), shape=(2 * nodes, self.reads.size)
        )
        """From flattened inputs to the scaled right-hand sides. No entry is negative."""

        # The entries: P and Q of each end by its four variables, of each shunt by its magnitude, and the diagonal.
        rows = np.concatenate([np.repeat(self.near, 4), np.arange(nodes)])
        columns = np.concatenate([self.end_columns.ravel(), nodes + np.arange(nodes)])
        rows = np.concatenate([rows, nodes + rows])
        given = np.flatnonzero(self.is_given)
        self.jacobian_pattern = Pattern(
            np.concatenate([rows, given]),
            np.concatenate([columns, columns, given]),
            np.concatenate([(self.row_scale * ~self.is_given)[rows], np.ones(len(given))]),
            (2 * nodes, 2 * nodes),
        )

    @property
    def single_outages(self) -> tuple[tuple[str], ...]:
        """The N-1 list: each branch that is closed at both ends, out alone."""
        return tuple((name,) for name, joins in zip(self.branch_ids, self.joins, strict=True) if joins)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """The distinct pairs of nodes [2, P] that branches join, the lower first, and the pair of each end [2B]."""
        keys = np.minimum(self.near, self.far) * self.nodes + np.maximum(self.near, self.far)
        distinct, pair_of_end = np.unique(keys, return_inverse=True)
        return np.stack(np.divmod(distinct, self.nodes)), pair_of_end

    @cached_property
    def reactive_pattern(self) -> Pattern:
        """Sums the derivatives [2B, 4] of the ends' powers at each regulated node."""
        rows = (np.cumsum(self.is_regulated) - 1)[self.near]
        weights = np.repeat(self.is_regulated[self.near], 4).astype(np.float64)
        shape = int(self.is_regulated.sum()), 2 * self.nodes
        return Pattern(np.repeat(rows, 4), self.end_columns.ravel(), weights, shape)

    @cached_property
    def no_load_magnitudes(self) -> Floats:
        """[n]: the case's set-points, spread over the PQ nodes as at no load. Every node must reach a slack bus.

        This is where Newton's method starts. From 1 pu it can diverge, if a short branch leads to a generator.
        """
        weights = np.abs(self.mutual) * ~self.is_regulated[self.near]
        diagonal = np.bincount(self.near, weights * np.concatenate([1 / self.tap, self.tap]), self.nodes)
        coupling = sparse.csc_array((weights, (self.near, self.far)), shape=(self.nodes,) * 2)
        matrix = sparse.diags_array(diagonal + self.is_regulated, format="csc") - coupling
        return np.asarray(spsolve(matrix.tocsc(), self.schedule[self.leader, 2]), np.float64).reshape(-1)

    @property
    def nbytes(self) -> int:
        """An estimate of the memory that this holds, with its case."""
        return 1500 * (len(self.case.buses) + len(self.case.branches))

    def right_sides(self, x: Floats) -> Floats:
        """Return the scaled right-hand sides [..., 2n] of the equations for the inputs [..., N, 3]."""
        sides = self.to_equations(x)
        sides[..., : self.nodes] += np.radians(self.slack_angle_degree)
        return sides

    def to_equations(self, x: Floats) -> Floats:
        """Apply `input_map` to inputs, or to changes or tolerances of them."""
        flat = x.reshape(-1, self.reads.size)
        return np.asarray(self.input_map @ flat.T).T.reshape(*x.shape[:-2], 2 * self.nodes)

    def voltages_of(self, state: Floats) -> Floats:
        """Return `vm_pu` and `va_degree` [..., N, 2] for a state [..., 2n]."""
        angles = np.where(self.is_slack, self.slack_angle_degree, np.degrees(state[..., : self.nodes]))
        return np.stack([state[..., self.nodes :], angles], axis=-1)[..., self.node_of_bus, :]

    def state_of(self, voltages: Floats) -> Floats:
        leaders = np.asarray(voltages, np.float64)[..., self.leader, :]
        return np.concatenate([np.radians(leaders[..., 1]), leaders[..., 0]], axis=-1)

    def flows_of(self, powers: Complexes) -> Floats:
        """Return P and Q at the from end, then at the to end [..., B, 4], in MW and Mvar, for powers [..., 2B]."""
        at_from, at_to = np.split(powers * self.case.base_mva, 2, axis=-1)
        return np.stack([at_from.real, at_from.imag, at_to.real, at_to.imag], axis=-1)


def components(count: int, ends: Ints) -> Ints:
    """Label the connected components of `count` vertices with the edges `ends` [2, E], by their first vertex."""
    adjacency = sparse.csr_array((np.ones(ends.shape[1]), (ends[0], ends[1])), shape=(count, count))
    return connected_components(adjacency, directed=False)[1].astype(np.int64)


def sum_by(groups: Ints, values: Complexes, count: int) -> Complexes:
    total: NDArray[Any] = np.bincount(groups, values.real, count) + 1j * np.bincount(groups, values.imag, count)
    return total


def _has_impedance(branch: Branch) -> bool:
    return branch.circuit is not None and bool(branch.circuit.r or branch.circuit.x)


def _is_tie(branch: Branch) -> bool:
    """Whether a branch only makes two buses one. Its flow is not determined, so it must have no rating."""
    return branch.circuit == _WIRE and all(branch.closed) and branch.rating_mva is None


def _is_unmodelled(branch: Branch) -> bool:
    is_dead_end = branch.circuit == _WIRE and not all(branch.closed)
    return not (_has_impedance(branch) or _is_tie(branch) or is_dead_end)


def _limits(values: list[float | None], absent: float) -> Floats:
    return np.array([absent if value is None else value for value in values], np.float64)
