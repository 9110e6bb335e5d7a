"""A grid with some of its branches out: what stays connected, and the flows in its branches."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy import sparse

from lipcore.errors import InputError, show
from lipcore.numerics.rounding import Floats, round_down, round_up
from lipcore.powerflow.system import Bools, Complexes, Ints, PowerSystem, components


class Topology:
    """`outages` are the ids of the branches that are out. One that the case already has out changes nothing."""

    def __init__(self, system: PowerSystem, outages: Iterable[str] = ()) -> None:
        self.system = system
        self.in_service: Bools = np.ones(len(system.branch_ids), bool)
        for name in outages:
            if name in system.branch_position:
                self.in_service[system.branch_position[name]] = False
            else:
                _check_already_out(system, name)
        self.outages = tuple(system.branch_ids[position] for position in np.flatnonzero(~self.in_service))
        self.joins: Bools = self.in_service & system.joins
        ends_in_service = np.tile(self.in_service, 2)
        self.own: Complexes = system.own * ends_in_service
        self.mutual: Complexes = system.mutual * ends_in_service

    @cached_property
    def _is_cut_off(self) -> Bools:
        system = self.system
        island = components(system.nodes, system.near.reshape(2, -1)[:, self.joins])
        supplied = np.zeros(system.nodes, bool)
        supplied[island[system.is_slack]] = True
        return ~supplied[island[system.node_of_bus]]

    @property
    def cut_off(self) -> tuple[str, ...]:
        """The ids of the buses that have no path to a slack bus."""
        return tuple(self.system.bus_ids[position] for position in np.flatnonzero(self._is_cut_off))

    def lost(self, x: Floats) -> tuple[float, float]:
        """Return the load and the generation that are cut off, in MW, from each bus's net injection in `x` [N, 3]."""
        injections = x[self._is_cut_off, 0]
        return float(np.abs(injections[injections < 0]).sum()), float(injections[injections > 0].sum())

    def require_connected(self) -> None:
        if not (cut_off := self.cut_off):
            return
        buses = f"{len(cut_off)} bus(es) have no path to a slack bus"
        listed = ", ".join(map(show, cut_off[:20])) + (", ..." if len(cut_off) > 20 else "")
        if self.outages and not Topology(self.system).cut_off:
            raise InputError(
                f"The outage of {show(list(self.outages))} splits the grid: {buses}, and are cut off: {listed}. "
                "An island has no power flow, so leave out an outage."
            )
        unmodelled = f" The equations leave out {show(list(self.system.left_out))}." if self.system.left_out else ""
        raise InputError(f"In grid, {buses}: {listed}.{unmodelled} Connect them, or set them out of service.")

    def edges(self) -> tuple[Ints, Floats]:
        """Return each joined pair of buses once, and its weight (|Y_ij| + |Y_ji|) / 2, as the grid's graph has them."""
        system = self.system
        shape = (len(system.bus_ids),) * 2
        near = system.branch_ends.ravel()
        far = system.branch_ends[::-1].ravel()
        admittance = abs(sparse.csr_array((self.mutual * (near != far), (near, far)), shape=shape))
        weights = (admittance + admittance.T) / 2
        if system.tie_ends.size:
            ties = sparse.csr_array((np.ones(system.tie_ends.shape[1]), tuple(system.tie_ends)), shape=shape)
            weights = weights.maximum(((ties + ties.T) > 0) * (float(weights.max()) or 1.0))
        weights.eliminate_zeros()
        upper = sparse.triu(weights, 1).tocoo()
        return np.stack([upper.row, upper.col]).astype(np.int64), upper.data

    def end_terms(self, state: Floats) -> tuple[Complexes, Complexes]:
        """Return the two terms [..., 2B] of the power into each branch end: its own, and the mutual one."""
        system = self.system
        near_angle, far_angle, near_magnitude, far_magnitude = (state[..., column] for column in system.end_columns.T)
        rotation = np.exp(1j * (near_angle - far_angle))
        return self.own * near_magnitude**2, self.mutual * rotation * (near_magnitude * far_magnitude)

    def flows(self, voltages: Floats) -> Floats:
        """Return the AC flows [..., B, 4] at the voltages [..., N, 2]."""
        own, mutual = self.end_terms(self.system.state_of(voltages))
        return self.system.flows_of(own + mutual)

    def mismatch(self, x: Floats, voltages: Floats) -> Floats:
        """Return the inputs [S, N, 3] minus the AC injections at `voltages`, and 0 where no power is given."""
        system = self.system
        state = system.state_of(voltages)
        own, mutual = self.end_terms(state)
        drawn = (system.incidence @ (own + mutual).T).T + system.shunt * state[:, system.nodes :] ** 2
        given = system.to_equations(x) / system.row_scale
        excess = (given - np.concatenate([drawn.real, drawn.imag], axis=1)) * ~system.is_given * system.case.base_mva
        result = np.zeros(x.shape)
        result[:, system.leader, :2] = excess.reshape(len(x), 2, system.nodes).swapaxes(1, 2)
        return result


def _check_already_out(system: PowerSystem, name: str) -> None:
    named = [branch for branch in system.case.branches if branch.id == name]
    if not named:
        example = f", such as {show(system.branch_ids[0])}" if system.branch_ids else ""
        raise InputError(
            f"The grid has no branch {show(name)}. A branch's id is text: its row in a MATPOWER case, counted from 1, "
            f"or pandapower's table and index{example}."
        )
    if any(any(branch.closed) for branch in named):
        raise InputError(
            f"The branch {show(name)} cannot be taken out, as it has no impedance or no π model. "
            "Open it in the grid's file, and train on that."
        )


def mva(flows: Floats) -> Floats:
    """Return the apparent power [..., B] at the more loaded end of each branch."""
    return np.asarray(np.hypot(flows[..., 0::2], flows[..., 1::2]).max(axis=-1))


def mva_interval(flows: Floats, half_widths: Floats) -> tuple[Floats, Floats]:
    """Return bounds on `mva` over the box `flows` ± `half_widths`, rounded outward."""
    lower = mva(np.maximum(np.abs(flows) - half_widths, 0))
    upper = mva(np.abs(flows) + half_widths)
    return np.maximum(round_down(lower, 6), 0), np.where(upper == 0, 0, round_up(upper, 6))
