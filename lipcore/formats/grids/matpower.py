"""Reads a MATPOWER case file, in case format 1 or 2."""

import cmath
import hashlib
import math
from collections.abc import Mapping

from lipcore.errors import InputError, show
from lipcore.formats.grids.grid import Bus, Grid
from lipcore.formats.grids.matlab import Constant, read_constants
from lipcore.formats.reading import ReadContext
from lipcore.powerflow.case import Circuit, Device, Parameters

_PQ = 1
_PV = 2
_SLACK = 3
_ISOLATED = 4
_COLUMNS = {
    "baseMVA": {"baseMVA": 0},
    "bus": {"bus_i": 0, "type": 1, "Pd": 2, "Qd": 3, "Gs": 4, "Bs": 5, "Vm": 7},
    "gen": {"bus": 0, "Pg": 1, "Qg": 2, "Vg": 5, "status": 7},
    "branch": {"fbus": 0, "tbus": 1, "r": 2, "x": 3, "b": 4, "ratio": 8, "angle": 9, "status": 10},
}
_OPTIONAL_COLUMNS = {
    "bus": {"Va": 8, "baseKV": 9, "Vmax": 11, "Vmin": 12},
    "gen": {"Qmax": 3, "Qmin": 4},
    "branch": {"rateA": 5},
}
"""These columns may be infinite, and are NaN where a row is too short to have them."""

_DCLINE_COLUMNS = "fbus tbus status Pf Pt Qf Qt Vf Vt Pmin Pmax QminF QmaxF QminT QmaxT loss0 loss1"
_EXTENSION_TABLES = ("convdc", "dcconv", "storage", "switch", "buslink")
"""Other programs add these to a case, for converters, storage, switches and three-phase feeders."""

_Row = tuple[str, dict[str, float]]
"""A row's location, for messages, and its values by column name."""


def read_matpower(text: str, context: ReadContext) -> Grid:
    constants = read_constants(text)
    bases = [row["baseMVA"] for _, row in _table(constants, "baseMVA")]
    if len(bases) != 1 or bases[0] <= 0:
        raise InputError(f"In grid, mpc.baseMVA is {bases}, but must be one positive number, such as 100.")
    grid = Grid(bases[0], {})
    bus_types = {}
    for where, row in _table(constants, "bus"):
        number = int(row["bus_i"])
        bus_type = row["type"]
        if number != row["bus_i"] or number in grid.buses:
            raise InputError(
                f"{where} has the number {row['bus_i']:.15g}, but each bus must have its own whole number."
            )
        if bus_type not in (_PQ, _PV, _SLACK, _ISOLATED):
            raise InputError(
                f"{where} has the type {bus_type:g}, but must be 1 (PQ), 2 (PV), 3 (slack) or 4 (isolated)."
            )
        bus_types[number] = bus_type
        grid.buses[number] = Bus(
            in_service=bus_type != _ISOLATED,
            p_mw=-row["Pd"],
            q_mvar=-row["Qd"],
            angle_degree=row["Va"] if math.isfinite(row["Va"]) else 0.0,
            shunt=complex(row["Gs"], row["Bs"]),
            min_vm_pu=row["Vmin"],
            max_vm_pu=row["Vmax"],
            base_kv=row["baseKV"] or math.nan,
        )

    def bus(where: str, number: float) -> int:
        if number not in grid.buses:
            raise InputError(
                f"{where} names the bus {number:.15g}, which mpc.bus lacks. Add the bus, or remove the row."
            )
        return int(number)

    generators = [(bus(where, row["bus"]), row) for where, row in _table(constants, "gen")]
    running = [(number, row) for number, row in generators if row["status"] > 0]
    bus_types = _corrected_types(bus_types, {number for number, _ in running}, context)
    for number, row in running:
        _add_generator(grid.buses[number], bus_types[number], row)
    for position, (where, row) in enumerate(_table(constants, "branch"), 1):
        ends = bus(where, row["fbus"]), bus(where, row["tbus"])
        closed = row["status"] > 0 and all(grid.buses[end].in_service for end in ends)
        circuit = Circuit(r=row["r"], x=row["x"], charging=row["b"], tap=row["ratio"] or 1.0, shift_degree=row["angle"])
        grid.add_case_branch(str(position), ends, (closed, closed), circuit, rating_mva=row["rateA"])
        if row["status"] > 0:
            ratio = cmath.rect(row["ratio"] or 1, math.radians(row["angle"]))
            grid.connect(*ends, complex(row["r"], row["x"]), ratios=(ratio, 1))
        else:
            grid.open_branches += 1
    if "dcline" in constants:
        context.warn("The DC lines of grid have no admittance, and are left out.")
        for position, (_, cells) in enumerate(constants["dcline"].rows("mpc.dcline"), 1):
            named = zip(_DCLINE_COLUMNS.split(), cells, strict=False)
            parameters: Parameters = {name: cell if math.isfinite(cell) else str(cell) for name, cell in named if cell}
            if "status" in parameters:
                grid.devices.append(Device(id=f"dcline {position}", parameters=parameters))
    for name in _EXTENSION_TABLES:
        table = constants.get(name, Constant())
        rows = [] if table.fault else table.rows(f"mpc.{name}")
        if rows or table.fault:
            context.warn(f"The table mpc.{name} of grid is not read, and adds no edge and no power.")
            content = hashlib.sha256(repr([cells for _, cells in rows]).encode()).hexdigest()[:16]
            grid.devices.append(Device(id=f"the table mpc.{name}", parameters={"content": content}))
    return grid


def _corrected_types(bus_types: dict[int, float], generating: set[int], context: ReadContext) -> dict[int, float]:
    """Return the bus types as MATPOWER's `bustypes` corrects them before a power flow."""
    bus_types = bus_types.copy()
    for bus_type, name in ((_PV, "PV"), (_SLACK, "slack")):
        if without_generator := [
            number for number in bus_types if bus_types[number] == bus_type and number not in generating
        ]:
            context.warn(
                f"{len(without_generator)} {name} bus(es) of grid have no generator in service, and count as PQ: "
                f"{show(without_generator)}."
            )
            bus_types |= dict.fromkeys(without_generator, _PQ)
    if _SLACK not in bus_types.values() and _PV in bus_types.values():
        first = next(number for number, bus_type in bus_types.items() if bus_type == _PV)
        bus_types[first] = _SLACK
        context.warn(
            f"grid has no slack bus with a generator. As in MATPOWER, its first PV bus, {first}, is the slack."
        )
    return bus_types


def _add_generator(bus: Bus, bus_type: float, row: Mapping[str, float]) -> None:
    if bus_type != _SLACK:
        bus.p_mw += row["Pg"]
    if bus_type == _PQ:
        bus.q_mvar += row["Qg"]
    else:
        bus.setpoint = row["Vg"]
        bus.is_slack = bus_type == _SLACK
        bus.min_q_mvar += row["Qmin"]
        bus.max_q_mvar += row["Qmax"]


def _table(constants: Mapping[str, Constant], name: str) -> list[_Row]:
    if name not in constants:
        raise InputError(
            f"grid has no mpc.{name}, but a MATPOWER case must. Send the whole case, as savecase writes it."
        )
    rows = constants[name].rows(f"mpc.{name}")
    columns = _COLUMNS[name]
    table = []
    for line, cells in rows:
        where = f"grid, line {line}: this row of mpc.{name}"
        if len(cells) != (width := max(len(rows[0][1]), max(columns.values()) + 1)):
            raise InputError(f"{where} has {len(cells)} values, but must have {width}. Correct the row.")
        values = {column: cells[position] for column, position in columns.items()}
        for column, value in values.items():
            if not math.isfinite(value):
                raise InputError(f"{where} has {value} as its {column}, which must be finite. Correct it.")
        for column, position in _OPTIONAL_COLUMNS.get(name, {}).items():
            values[column] = cells[position] if position < len(cells) else math.nan
        table.append((where, values))
    return table
