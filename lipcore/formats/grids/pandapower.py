"""A pandapower network, as `pandapower.to_json` writes it."""

import math
from collections import defaultdict

from lipcore.errors import InputError
from lipcore.formats.grids.elements import Element, Network
from lipcore.formats.grids.grid import Bus, Grid
from lipcore.formats.grids.transformers import add_transformer
from lipcore.formats.reading import Reading
from lipcore.formats.tables.cells import as_id

_SWITCHED = {"l": "line", "t": "trafo", "t3": "trafo3w"}
_SWITCH_ANGLE = complex(2, 1) / math.sqrt(5)
"""pandapower's default: a switch's resistance is twice its reactance."""

_POWERS = {
    "load": (-1, ["p_mw"], ["q_mvar"]),
    "storage": (-1, ["p_mw"], ["q_mvar"]),
    "ward": (-1, ["ps_mw"], ["qs_mvar"]),
    "xward": (-1, ["ps_mw"], ["qs_mvar"]),
    "sgen": (1, ["p_mw"], ["q_mvar"]),
    "asymmetric_load": (-1, ["p_a_mw", "p_b_mw", "p_c_mw"], ["q_a_mvar", "q_b_mvar", "q_c_mvar"]),
    "asymmetric_sgen": (1, ["p_a_mw", "p_b_mw", "p_c_mw"], ["q_a_mvar", "q_b_mvar", "q_c_mvar"]),
}
"""For each table: 1 if it generates or -1 if it consumes, and its columns of active and of reactive power."""

_UNREAD = ("motor", "dcline", "tcsc", "svc", "ssc", "vsc", "vsc_stacked", "vsc_bipolar", "line_dc", "controller")


def read_pandapower(text: str, reading: Reading) -> Grid:
    network = Network(text)
    buses = network.all("bus")
    grid = Grid(network.base_mva, {bus.index: Bus(bus.flag("in_service", True)) for bus in buses}, _names(buses))
    bus_kv = {bus.index: bus.positive("vn_kv") for bus in buses}
    opened: dict[tuple[str, float], set[int]] = defaultdict(set)
    for switch in network.all("switch"):
        bus = switch.bus("bus", grid)
        if switch.word("et") != "b":
            if switch.word("et") not in _SWITCHED:
                raise switch.fault("et", "b, l, t or t3")
            if not switch.flag("closed", True):
                opened[_SWITCHED[switch.word("et")], switch.number("element")].add(bus)
        elif switch.flag("closed", True):
            ohms = max(switch.number("z_ohm", 0), 0) * _SWITCH_ANGLE
            grid.connect(bus, switch.bus("element", grid), ohms * grid.base_mva / bus_kv[bus] ** 2)
        else:
            grid.idle += 1
    for table in ("line", "impedance", "trafo", "trafo3w"):
        for element in network.all(table):
            try:
                _add_branch(element, grid, bus_kv, opened[table, element.index])
            except InputError:
                raise
            except (ArithmeticError, ValueError):
                raise InputError(
                    f"In grid, {table} {element.index} has no finite admittance. Check its taps and ratings."
                ) from None
    _add_powers(network, grid)
    if unread := [table for table in _UNREAD if network.in_service(table)]:
        reading.warn(f"These tables of grid are not read, and add no edge and no power: {', '.join(unread)}.")
    return grid


def _names(buses: list[Element]) -> list[str] | None:
    names = [as_id(str(name).strip()) for bus in buses if isinstance(name := bus.cells.get("name"), str | int | float)]
    return names if all(names) and len(set(names)) == len(buses) else None


def _add_branch(element: Element, grid: Grid, bus_kv: dict[int, float], opened: set[int]) -> None:
    if not element.flag("in_service", True) or (element.table == "line" and opened):
        grid.idle += 1
    elif element.table == "line":
        one, other = element.bus("from_bus", grid), element.bus("to_bus", grid)
        per_km = complex(element.number("r_ohm_per_km"), element.number("x_ohm_per_km"))
        ohms = per_km * element.number("length_km") / element.positive("parallel", 1)
        grid.connect(one, other, ohms * grid.base_mva / bus_kv[one] ** 2)
    elif element.table == "impedance":
        scale = grid.base_mva / element.positive("sn_mva")
        out, back = (
            complex(element.number(f"r{way}_pu"), element.number(f"x{way}_pu")) * scale for way in ("ft", "tf")
        )
        grid.connect(element.bus("from_bus", grid), element.bus("to_bus", grid), out, back=back)
    else:
        add_transformer(element, grid, bus_kv, opened)


def _add_powers(network: Network, grid: Grid) -> None:
    for table, (sign, active, reactive) in _POWERS.items():
        for element in network.in_service(table):
            bus, factor = grid.buses[element.bus("bus", grid)], sign * element.number("scaling", 1)
            bus.p_mw += factor * sum(map(element.number, active))
            bus.q_mvar += factor * sum(element.number(column, 0) for column in reactive)
    for element in (*network.in_service("gen"), *network.in_service("ext_grid")):
        bus = grid.buses[element.bus("bus", grid)]
        bus.setpoint = element.number("vm_pu")
        if element.table == "ext_grid" or element.flag("slack"):
            bus.is_slack = True
        else:
            bus.p_mw += element.number("p_mw") * element.number("scaling", 1)
