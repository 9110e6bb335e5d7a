"""Reads a pandapower network, as `pandapower.to_json` writes it."""

import math
from collections import defaultdict
from itertools import combinations

from lipcore.errors import InputError
from lipcore.formats.grids.grid import Bus, Grid
from lipcore.formats.grids.pandapower_tables import Element, Network
from lipcore.formats.grids.transformers import add_transformer
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import as_id
from lipcore.powerflow.case import Circuit, Device

_SIDES = {"line": ("from", "to"), "impedance": ("from", "to"), "trafo": ("hv", "lv"), "trafo3w": ("hv", "mv", "lv")}
_SWITCHED = {"l": "line", "t": "trafo", "t3": "trafo3w"}
_SWITCH_ANGLE = complex(2, 1) / math.sqrt(5)
"""pandapower's default: a switch's resistance is twice its reactance."""

_INJECTIONS = {
    "load": (-1, ["p_mw"], ["q_mvar"]),
    "storage": (-1, ["p_mw"], ["q_mvar"]),
    "ward": (-1, ["ps_mw"], ["qs_mvar"]),
    "xward": (-1, ["ps_mw"], ["qs_mvar"]),
    "sgen": (1, ["p_mw"], ["q_mvar"]),
    "asymmetric_load": (-1, ["p_a_mw", "p_b_mw", "p_c_mw"], ["q_a_mvar", "q_b_mvar", "q_c_mvar"]),
    "asymmetric_sgen": (1, ["p_a_mw", "p_b_mw", "p_c_mw"], ["q_a_mvar", "q_b_mvar", "q_c_mvar"]),
}
"""For each table: the sign of its injection (1 generates, -1 consumes), and its P and Q columns."""

_UNMODELLED_TABLES = (
    "motor",
    "dcline",
    "tcsc",
    "svc",
    "ssc",
    "vsc",
    "vsc_stacked",
    "vsc_bipolar",
    "line_dc",
    "controller",
)

_UNMODELLED_PARTS = {
    "load": ("voltage dependence", ("const_",)),
    "xward": ("voltage source", ("r_ohm", "x_ohm", "vm_pu")),
}
"""For each table: the behaviour that is neither an injection nor a shunt, and the prefixes of its columns."""


def read_pandapower(text: str, context: ReadContext) -> Grid:
    network = Network(text)
    buses = network.all("bus")
    grid = Grid(network.positive("sn_mva"), {bus.index: _bus(bus) for bus in buses}, _names(buses))
    hertz = network.positive("f_hz", 50)
    bus_kv = {bus.index: bus.positive("vn_kv") for bus in buses}
    opened: dict[tuple[str, float], set[int]] = defaultdict(set)
    for switch in network.all("switch"):
        bus = switch.bus("bus", grid)
        if switch.text("et") != "b":
            if switch.text("et") not in _SWITCHED:
                raise switch.cell_error("et", "b, l, t or t3")
            if not switch.flag("closed", True):
                opened[_SWITCHED[switch.text("et")], switch.number("element")].add(bus)
        else:
            _add_switch(switch, grid, bus_kv)
    for table in _SIDES:
        for element in network.all(table):
            try:
                _add_branch(element, grid, bus_kv, opened[table, element.index], hertz)
            except InputError:
                raise
            except (ArithmeticError, ValueError):
                raise InputError(
                    f"In grid, {table} {element.index} has no finite admittance. Check its taps and ratings."
                ) from None
    _add_injections(network, grid)
    _add_shunts(network, grid, bus_kv)
    _add_devices(network, grid)
    if unread := [table for table in _UNMODELLED_TABLES if network.in_service(table)]:
        context.warn(f"These tables of grid are not read, and add no edge and no power: {', '.join(unread)}.")
    return grid


def _bus(bus: Element) -> Bus:
    return Bus(
        in_service=bus.flag("in_service", True),
        min_vm_pu=bus.limit("min_vm_pu"),
        max_vm_pu=bus.limit("max_vm_pu"),
        base_kv=bus.positive("vn_kv"),
    )


def _names(buses: list[Element]) -> list[str] | None:
    names = [as_id(str(name).strip()) for bus in buses if isinstance(name := bus.cells.get("name"), str | int | float)]
    return names if all(names) and len(set(names)) == len(buses) else None


def _add_switch(switch: Element, grid: Grid, bus_kv: dict[int, float]) -> None:
    """Add a bus-to-bus switch."""
    bus = switch.bus("bus", grid)
    if switch.flag("closed", True):
        impedance = max(switch.number("z_ohm", 0), 0) * _SWITCH_ANGLE * grid.base_mva / bus_kv[bus] ** 2
        ends = bus, switch.bus("element", grid)
        grid.connect(*ends, impedance)
        grid.add_case_branch(switch.id, ends, (True, True), Circuit(r=impedance.real, x=impedance.imag))
    else:
        grid.open_branches += 1
        if (to_bus := switch.limit("element")) in grid.buses:
            grid.add_case_branch(switch.id, (bus, int(to_bus)), (False, False), None)


def _add_branch(element: Element, grid: Grid, bus_kv: dict[int, float], opened: set[int], hertz: float) -> None:
    """Add a line, impedance or transformer. `opened` holds the buses at which its switch is open."""
    in_service = element.flag("in_service", True)
    columns = [f"{side}_bus" for side in _SIDES[element.table]]
    circuit = None
    if not in_service or (element.table == "line" and opened):
        grid.open_branches += 1
        if not all(element.limit(column) in grid.buses for column in columns):
            return
        if in_service and len(opened) == 1:
            circuit = _line_circuit(element, grid, bus_kv, hertz)
    elif element.table == "line":
        circuit = _line_circuit(element, grid, bus_kv, hertz)
        grid.connect(element.bus("from_bus", grid), element.bus("to_bus", grid), complex(circuit.r, circuit.x))
    elif element.table == "impedance":
        circuit = _add_impedance(element, grid)
    else:
        circuit = add_transformer(element, grid, bus_kv, opened)
    buses = [element.bus(column, grid) for column in columns]
    if element.table == "line":
        rating = math.sqrt(3) * bus_kv[buses[0]] * element.limit("max_i_ka")
    else:
        rating = element.limit("sn_mva")
    rating *= element.number("parallel", 1) * element.number("df", 1)
    if (percent := element.limit("max_loading_percent")) > 0:
        rating *= percent / 100
    # pandapower keeps a line to a bus that is out of service, for its charging current, but no other branch.
    if element.table == "trafo" and not all(grid.buses[bus].in_service or bus in opened for bus in buses):
        in_service = False
    for from_bus, to_bus in combinations(buses, 2):
        closed = in_service and from_bus not in opened, in_service and to_bus not in opened
        grid.add_case_branch(
            element.id, (from_bus, to_bus), closed, circuit, rating_mva=rating, parameters=element.parameters()
        )


def _line_circuit(line: Element, grid: Grid, bus_kv: dict[int, float], hertz: float) -> Circuit:
    """Return a line's π model in per unit."""
    from_bus = line.bus("from_bus", grid)
    per_km = complex(line.number("r_ohm_per_km"), line.number("x_ohm_per_km"))
    ohms = per_km * line.number("length_km") / line.positive("parallel", 1)
    impedance = ohms * grid.base_mva / bus_kv[from_bus] ** 2
    scale = line.number("length_km") * line.positive("parallel", 1) * bus_kv[from_bus] ** 2 / grid.base_mva
    return Circuit(
        r=impedance.real,
        x=impedance.imag,
        charging=2 * math.pi * hertz * line.number("c_nf_per_km", 0) * 1e-9 * scale,
        g=line.number("g_us_per_km", 0) * 1e-6 * scale,
    )


def _add_impedance(element: Element, grid: Grid) -> Circuit | None:
    scale = grid.base_mva / element.positive("sn_mva")
    forward, back = (
        complex(element.number(f"r{way}_pu"), element.number(f"x{way}_pu")) * scale for way in ("ft", "tf")
    )
    grid.connect(element.bus("from_bus", grid), element.bus("to_bus", grid), forward, back=back)
    has_shunts = any(element.number(column, 0) for column in ("gf_pu", "bf_pu", "gt_pu", "bt_pu"))
    return Circuit(r=forward.real, x=forward.imag) if forward == back and not has_shunts else None


def _add_injections(network: Network, grid: Grid) -> None:
    for table, (sign, active, reactive) in _INJECTIONS.items():
        for element in network.in_service(table):
            bus = grid.buses[element.bus("bus", grid)]
            factor = sign * element.number("scaling", 1)
            bus.p_mw += factor * sum(map(element.number, active))
            bus.q_mvar += factor * sum(element.number(column, 0) for column in reactive)
    for element in (*network.in_service("gen"), *network.in_service("ext_grid")):
        bus = grid.buses[element.bus("bus", grid)]
        bus.setpoint = element.number("vm_pu")
        if element.table == "ext_grid" or element.flag("slack"):
            bus.is_slack = True
        else:
            bus.p_mw += element.number("p_mw") * element.number("scaling", 1)
        bus.min_q_mvar += element.limit("min_q_mvar")
        bus.max_q_mvar += element.limit("max_q_mvar")
        if element.table == "ext_grid":
            bus.angle_degree = element.number("va_degree", 0)


def _add_shunts(network: Network, grid: Grid, bus_kv: dict[int, float]) -> None:
    for shunt in network.in_service("shunt"):
        bus = shunt.bus("bus", grid)
        factor = shunt.number("step", 1) * (bus_kv[bus] / shunt.positive("vn_kv", bus_kv[bus])) ** 2
        if shunt.flag("step_dependency_table"):
            grid.devices.append(Device(id=shunt.id, parameters=shunt.parameters()))
        else:
            grid.buses[bus].shunt += factor * complex(shunt.number("p_mw", 0), -shunt.number("q_mvar", 0))
    for ward in (*network.in_service("ward"), *network.in_service("xward")):
        grid.buses[ward.bus("bus", grid)].shunt += complex(ward.number("pz_mw", 0), -ward.number("qz_mvar", 0))


def _add_devices(network: Network, grid: Grid) -> None:
    """Record the elements that are not modelled, so that a change in one can be reported."""
    for table in _UNMODELLED_TABLES:
        grid.devices += [
            Device(id=element.id, parameters=element.parameters()) for element in network.in_service(table)
        ]
    for table, (part, prefixes) in _UNMODELLED_PARTS.items():
        for element in network.in_service(table):
            if parameters := {name: value for name, value in element.parameters().items() if name.startswith(prefixes)}:
                parameters["bus"] = element.number("bus")
                grid.devices.append(Device(id=f"the {part} of {element.id}", parameters=parameters))
    grid.devices += network.other_parts(
        {"bus", "switch", "gen", "ext_grid", "shunt", *_SIDES, *_INJECTIONS, *_UNMODELLED_TABLES}
    )
