"""A MATPOWER case, in format 1 or 2."""

import cmath
import math
from collections.abc import Mapping

from lipcore.errors import InputError
from lipcore.formats.grids.grid import Bus, Grid
from lipcore.formats.grids.matlab import Constant, read_constants
from lipcore.formats.reading import Reading

_PQ, _PV, _SLACK, _ISOLATED = 1, 2, 3, 4
_COLUMNS = {
    "baseMVA": {"baseMVA": 0},
    "bus": {"bus_i": 0, "type": 1, "Pd": 2, "Qd": 3, "Vm": 7},
    "gen": {"bus": 0, "Pg": 1, "Qg": 2, "Vg": 5, "status": 7},
    "branch": {"fbus": 0, "tbus": 1, "r": 2, "x": 3, "ratio": 8, "angle": 9, "status": 10},
}

_Row = tuple[str, dict[str, float]]
"""Where a row is, for messages, and its values by name."""


def read_matpower(text: str, reading: Reading) -> Grid:
    constants = read_constants(text)
    bases = [row["baseMVA"] for _, row in _table(constants, "baseMVA")]
    if len(bases) != 1 or bases[0] <= 0:
        raise InputError(f"In grid, mpc.baseMVA is {bases}, but must be one positive number, such as 100.")
    grid, kinds = Grid(bases[0], {}), {}
    for where, row in _table(constants, "bus"):
        number, kind = int(row["bus_i"]), row["type"]
        if number != row["bus_i"] or number in grid.buses:
            raise InputError(
                f"{where} has the number {row['bus_i']:.15g}, but each bus must have its own whole number."
            )
        if kind not in (_PQ, _PV, _SLACK, _ISOLATED):
            raise InputError(f"{where} has the type {kind:g}, but must be 1 (PQ), 2 (PV), 3 (slack) or 4 (isolated).")
        kinds[number] = kind
        grid.buses[number] = Bus(kind != _ISOLATED, -row["Pd"], -row["Qd"])
        if kind == _SLACK:
            grid.buses[number].is_slack, grid.buses[number].setpoint = True, row["Vm"]

    def bus(where: str, number: float) -> int:
        if number not in grid.buses:
            raise InputError(
                f"{where} names the bus {number:.15g}, which mpc.bus lacks. Add the bus, or remove the row."
            )
        return int(number)

    for where, row in _table(constants, "gen"):
        number = bus(where, row["bus"])
        if row["status"] > 0:
            _add_generator(grid.buses[number], kinds[number], row)
    if idle := [number for number, kind in kinds.items() if kind == _PV and grid.buses[number].setpoint is None]:
        reading.warn(f"{len(idle)} PV bus(es) of grid have no generator in service, and count as PQ.")
    for where, row in _table(constants, "branch"):
        ends = bus(where, row["fbus"]), bus(where, row["tbus"])
        if row["status"] > 0:
            ratio = cmath.rect(row["ratio"] or 1, math.radians(row["angle"]))
            grid.connect(*ends, complex(row["r"], row["x"]), ratios=(ratio, 1))
        else:
            grid.idle += 1
    if "dcline" in constants:
        reading.warn("The DC lines of grid have no admittance, and are left out.")
    return grid


def _add_generator(bus: Bus, kind: float, row: Mapping[str, float]) -> None:
    if kind != _SLACK:
        bus.p_mw += row["Pg"]
    if kind == _PQ:
        bus.q_mvar += row["Qg"]
    else:
        bus.setpoint = row["Vg"]


def _table(constants: Mapping[str, Constant], name: str) -> list[_Row]:
    if name not in constants:
        raise InputError(
            f"grid has no mpc.{name}, but a MATPOWER case must. Send the whole case, as savecase writes it."
        )
    rows, columns = constants[name].rows(f"mpc.{name}"), _COLUMNS[name]
    table = []
    for line, cells in rows:
        where = f"grid, line {line}: this row of mpc.{name}"
        if len(cells) != (width := max(len(rows[0][1]), max(columns.values()) + 1)):
            raise InputError(f"{where} has {len(cells)} values, but must have {width}. Correct the row.")
        values = {column: cells[position] for column, position in columns.items()}
        for column, value in values.items():
            if not math.isfinite(value):
                raise InputError(f"{where} has {value} as its {column}, which must be finite. Correct it.")
        table.append((where, values))
    return table
