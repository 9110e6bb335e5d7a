"""A power grid in a form that is independent of its file format, and its conversion to a graph and a case."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from lipcore.errors import InputError, show
from lipcore.formats.node_data import NodeData
from lipcore.formats.reading import ReadContext
from lipcore.graph.arrays import first
from lipcore.numerics.rounding import FLOAT32_MAX
from lipcore.powerflow import case

FEATURES = (*case.SCHEDULE, "is_pq", "is_pv", "is_slack")


@dataclass
class Bus:
    in_service: bool
    p_mw: float = 0.0
    """Scheduled generation minus load. It excludes shunts, and whatever the power flow itself computes."""
    q_mvar: float = 0.0
    setpoint: float | None = None
    is_slack: bool = False
    angle_degree: float = 0.0
    shunt: complex = 0j
    """The shunt admittance, in MW and Mvar at 1 pu: MATPOWER's Gs + j Bs."""
    min_q_mvar: float = 0.0
    """This field and those below are NaN or infinite where the file gives no value."""
    max_q_mvar: float = 0.0
    min_vm_pu: float = math.nan
    max_vm_pu: float = math.nan
    base_kv: float = math.nan

    def features(self) -> tuple[float, ...]:
        is_pq = self.setpoint is None
        return self.p_mw, self.q_mvar, self.setpoint or 0.0, is_pq, not is_pq and not self.is_slack, self.is_slack

    def in_case(self, name: str) -> case.Bus:
        is_pq = self.setpoint is None
        return case.Bus(
            id=name,
            in_service=self.in_service,
            type="PQ" if is_pq else "slack" if self.is_slack else "PV",
            base_kv=_if_finite(self.base_kv),
            # Adding 0 turns −0 into 0, so that equal cases have one hash.
            p_mw=self.p_mw + 0.0,
            q_mvar=self.q_mvar + 0.0,
            vm_setpoint_pu=self.setpoint or 0.0,
            slack_angle_degree=self.angle_degree if self.is_slack else 0.0,
            shunt_mw=self.shunt.real,
            shunt_mvar=self.shunt.imag,
            min_q_mvar=None if is_pq else _if_finite(self.min_q_mvar),
            max_q_mvar=None if is_pq else _if_finite(self.max_q_mvar),
            min_vm_pu=_if_finite(self.min_vm_pu),
            max_vm_pu=_if_finite(self.max_vm_pu),
        )


def _if_finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


@dataclass
class Grid:
    base_mva: float
    buses: dict[int, Bus]
    """The buses by their number, in the file's order."""
    names: list[str] | None = None
    """The bus names, if every bus has a distinct one."""
    open_branches: int = 0
    """The number of branches that are out of service or open."""
    devices: list[case.Device] = field(default_factory=list)
    _branches: list[case.Branch] = field(default_factory=list)
    _entries: list[tuple[int, int, complex]] = field(default_factory=list)
    _ties: list[tuple[int, int]] = field(default_factory=list)

    @property
    def ids(self) -> list[str]:
        return [str(number) for number in self.buses]

    @property
    def in_service(self) -> list[bool]:
        return [bus.in_service for bus in self.buses.values()]

    def connect(
        self,
        from_bus: int,
        to_bus: int,
        impedance: complex,
        *,
        back: complex | None = None,
        ratios: tuple[complex, complex] = (1, 1),
    ) -> None:
        """Add a branch to the off-diagonal of the bus admittance matrix, up to sign.

        With the series `impedance` z in per unit, and ideal transformers of `ratios` t_f and t_t at its ends,

            −Y_ft = 1 / (z conj(t_f) t_t),    −Y_tf = 1 / (z t_f conj(t_t)).

        `back` replaces z in Y_tf for an asymmetric branch. A branch with z = 0 is kept apart, as a tie.
        """
        if not (self.buses[from_bus].in_service and self.buses[to_bus].in_service):
            self.open_branches += 1
        elif from_bus != to_bus and impedance == 0:
            self._ties.append((from_bus, to_bus))
        elif from_bus != to_bus:
            turns = ratios[0].conjugate() * ratios[1]
            self._entries.append((from_bus, to_bus, 1 / impedance / turns))
            self._entries.append((to_bus, from_bus, 1 / (back or impedance) / turns.conjugate()))

    def add_case_branch(
        self,
        name: str,
        ends: tuple[int, int],
        closed: tuple[bool, bool],
        circuit: case.Circuit | None,
        *,
        rating_mva: float = 0.0,
        parameters: case.Parameters | None = None,
    ) -> None:
        """Add a branch to the power-flow case; `connect` adds it to the graph. A rating of 0 means no rating."""
        from_bus, to_bus = ends
        self._branches.append(
            case.Branch(
                id=name,
                ends=(str(from_bus), str(to_bus)),
                closed=(closed[0] and self.buses[from_bus].in_service, closed[1] and self.buses[to_bus].in_service),
                circuit=circuit,
                rating_mva=_if_finite(rating_mva) or None,
                parameters=parameters or {},
            )
        )

    def as_case(self, ids: list[str], context: ReadContext) -> case.Case:
        """Return the power-flow case. `ids` has a node id for each bus."""
        id_of = dict(zip(self.ids, ids, strict=True))
        branches = self._branches
        if ids != self.ids:
            branches = [replace(branch, ends=(id_of[branch.ends[0]], id_of[branch.ends[1]])) for branch in branches]
        result = case.Case(
            base_mva=self.base_mva,
            buses=tuple(bus.in_case(name) for name, bus in zip(ids, self.buses.values(), strict=True)),
            branches=tuple(branches),
            devices=tuple(self.devices),
        )
        try:
            _ = result.hash
        except ValueError:
            raise InputError("In grid, a power or an impedance overflows. Correct its largest values.") from None
        if result.cut_off:
            context.warn(
                f"{len(result.cut_off)} bus(es) of grid have no path to a slack bus, so no model answers for them: "
                f"{show(list(result.cut_off))}. Connect them, or set them out of service."
            )
        return result

    def snapshot(self, ids: list[str], context: ReadContext) -> NodeData:
        """Return the grid's own schedule as node features [N, 6], for the buses in service."""
        live = [name for name, in_service in zip(ids, self.in_service, strict=True) if in_service]
        x = np.array([bus.features() for bus in self.buses.values() if bus.in_service], np.float64)
        if (wrong := ~(np.abs(x) <= FLOAT32_MAX)).any():
            bus, feature = first(wrong)
            raise InputError(
                f"In grid, the {FEATURES[feature]} of bus {live[bus]} is not finite. Correct its elements."
            )
        context.warn("Without series, the readings are the grid's own schedule: one snapshot, with no targets.")
        return NodeData(x, live, live, fields={"feature_names": FEATURES})

    def edges(self, context: ReadContext) -> dict[str, Any]:
        """Return the edge fields for the buses in service, with the weights (|Y_ij| + |Y_ji|) / 2 in per unit."""
        numbers = [number for number, bus in self.buses.items() if bus.in_service]
        position_of = {number: position for position, number in enumerate(numbers)}

        def matrix(entries: list[tuple[int, int, complex]]) -> Any:
            ends = np.array(
                [(position_of[from_bus], position_of[to_bus]) for from_bus, to_bus, _ in entries], np.int64
            ).reshape(-1, 2)
            values = np.array([value for *_, value in entries], np.complex128)
            return abs(sparse.coo_array((values, tuple(ends.T)), shape=(len(position_of), len(position_of))).tocsr())

        for from_bus, to_bus, value in self._entries:
            if not abs(value.real) + abs(value.imag) <= FLOAT32_MAX:
                raise InputError(
                    f"In grid, the admittance from bus {from_bus} to bus {to_bus} is not finite. Correct the branch."
                )
        admittance = matrix(self._entries)
        weights = (admittance + admittance.T) / 2
        merged = (len(self._entries) - weights.nnz) // 2
        if self._ties:
            largest = float(weights.max()) or 1.0
            ties = matrix([(from_bus, to_bus, 1) for from_bus, to_bus in self._ties])
            weights = weights.maximum(((ties + ties.T) > 0) * largest)
            context.warn(
                f"{len(self._ties)} closed switch(es) or branch(es) of grid have no impedance. Their buses stay "
                f"separate nodes, joined by the largest weight of any branch, {largest:.6g}."
            )
        context.warn(
            f"The weights are the magnitudes of the bus admittance matrix, per unit on {self.base_mva:g} MVA. "
            f"{merged} parallel branch(es) are merged, and {self.open_branches} that are out of service or open "
            "are left out."
        )
        if out_of_service := [number for number in self.buses if number not in position_of]:
            context.warn(
                f"{len(out_of_service)} bus(es) of grid are out of service, and are left out: {show(out_of_service)}."
            )
        upper = sparse.triu(weights).tocoo()
        return {"edge_index": np.stack([upper.row, upper.col]), "edge_weight": upper.data}
