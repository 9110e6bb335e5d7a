"""Joins the readings in one file to the graph in another, by id."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lipcore.errors import InputError, show
from lipcore.formats.grids.grid import Grid
from lipcore.formats.grids.matpower import read_matpower
from lipcore.formats.grids.pandapower import read_pandapower
from lipcore.formats.reading import Reading
from lipcore.formats.sensors import Sensors, lookalike
from lipcore.formats.tables.cells import as_id
from lipcore.formats.tables.delimited import read_delimited
from lipcore.formats.tables.edges import read_edges
from lipcore.formats.tables.links import end_columns
from lipcore.formats.tables.nodes import read_node_order, read_nodes
from lipcore.formats.tables.parquet import MAGIC, read_parquet
from lipcore.formats.tables.series import read_series, warn_of_zeros
from lipcore.formats.tables.table import Table
from lipcore.graph.document import from_document
from lipcore.graph.graph import Graph
from lipcore.graph.summary import isolated_nodes

_GRID_GROWTH = 128
"""About the most bytes of Python objects that one byte of a grid's file becomes."""


def assemble(files: Mapping[str, bytes], reading: Reading) -> Graph:
    if "grid" in files and (other := sorted({"edges", "nodes"} & set(files))):
        raise InputError(
            f"grid has its own buses and branches, so it cannot come with {other[0]}. Send only one of them."
        )
    if not {"series", "nodes", "grid"} & set(files):
        raise InputError("There is no file of readings. Send series or nodes, with edges; or send grid.")
    if unread := reading.options.unread(set(files)):
        reading.warn(f"Option(s) that none of these files reads are ignored: {', '.join(unread)}.")
    with explaining_guesses(reading):
        document = _with_grid(files, reading) if "grid" in files else _with_edges(files, reading)
    reading.caps.check_document(document)
    reordered_from = document.pop("reordered_from", None)
    case = document.pop("case", None)
    graph = replace(from_document(document, warnings=tuple(reading.warnings)), reordered_from=reordered_from, case=case)
    if not (alone := isolated_nodes(graph)):
        return graph
    return replace(graph, warnings=(*graph.warnings, f"{len(alone)} node(s) have no neighbour: {show(alone)}."))


@contextmanager
def explaining_guesses(reading: Reading) -> Iterator[None]:
    """A wrong guess often shows only as a fault further on."""
    try:
        yield
    except InputError as error:
        if not reading.guesses:
            raise
        raise type(error)(f"{error} Guessed so far: {' '.join(reading.guesses)}") from None


def read_table(files: Mapping[str, bytes], file: str, reading: Reading) -> Table:
    if files[file].startswith(MAGIC):
        return read_parquet(file, files[file], reading)
    has_readings = file == ("series" if "series" in files else "nodes")
    return read_delimited(file, files[file], reading, reading.options.skip_rows if has_readings else None)


def _with_edges(files: Mapping[str, bytes], reading: Reading) -> dict[str, Any]:
    edges = read_table(files, "edges", reading) if "edges" in files else None
    if "series" not in files:
        sensors = read_nodes(read_table(files, "nodes", reading), reading)
    elif "nodes" in files:
        listed, pos = read_node_order(read_table(files, "nodes", reading), reading)
        sensors = _matched(
            read_series(read_table(files, "series", reading), reading, set(listed)), listed, "nodes", reading
        )
        if pos is None:
            reading.warn("Beside series, nodes gives only the ids and their order.")
        else:
            reading.warn("Beside series, nodes gives only the ids, their order and their coordinates.")
            read = set(sensors.ids or ())
            sensors = replace(sensors, fields=sensors.fields | {"pos": pos[[name in read for name in listed]]})
        if absent := _lacking(listed, sensors.ids):
            reading.warn(f"{len(absent)} id(s) in nodes have no readings, and are left out: {show(absent)}.")
    else:
        sensors = read_series(read_table(files, "series", reading), reading, _named_in(edges))
    if "series" in files:
        warn_of_zeros(sensors, reading)
    if edges is None:
        return sensors.document() | {"edge_index": []}
    return sensors.document() | read_edges(edges, sensors, reading)


def _named_in(edges: Table | None) -> set[str]:
    """What may be ids in a file of edges, before its layout is known."""
    if edges is None:
        return set()
    names = {as_id(text) for column in range(min(edges.width, 2)) for text in edges.distinct(column)[0]}
    return names - {"", *(edges.top[column] for column in end_columns(edges))}


def _with_grid(files: Mapping[str, bytes], reading: Reading) -> dict[str, Any]:
    reading.check_memory("grid", len(files["grid"]) * _GRID_GROWTH)
    text = reading.decode("grid", files["grid"])
    grid = (read_pandapower if text.lstrip().startswith("{") else read_matpower)(text, reading)
    if not any(grid.in_service):
        raise InputError("grid has no bus in service. Send a grid with at least one.")
    if "series" not in files:
        if reading.options.target:
            raise InputError("target names columns of series, but there is only a grid. Send series with it.")
        ids = _bus_ids(grid, None, reading)
        return grid.snapshot(ids, reading).document() | grid.edges(reading) | {"case": grid.as_case(ids, reading)}
    sensors = read_series(read_table(files, "series", reading), reading, {*grid.ids, *(grid.names or ())})
    ids = _bus_ids(grid, sensors.ids, reading)
    live = [name for name, in_service in zip(ids, grid.in_service, strict=True) if in_service]
    sensors = _matched(sensors, ids if sensors.ids else live, "grid", reading).ordered(live)
    if absent := _lacking(live, sensors.ids):
        raise InputError(
            f"{len(absent)} bus(es) of grid have no readings in series: {show(absent)}. Give every bus in service "
            "its readings: 0 where nothing is connected, or empty cells where they are not known."
        )
    if reading.options.missing_value == 0:
        reading.warn("With missing_value=0, a bus with no injection has no readings. For a grid, leave it out.")
    return sensors.document() | grid.edges(reading) | {"case": grid.as_case(ids, reading)}


def _bus_ids(grid: Grid, wanted: Sequence[str] | None, reading: Reading) -> list[str]:
    stated = reading.options.bus_ids
    if stated == "name" and grid.names is None:
        raise InputError("bus_ids is 'name', but grid is not a pandapower file with a different name for each bus.")
    if grid.names is None or grid.names == grid.ids or stated:
        return grid.names if grid.names and stated == "name" else grid.ids
    by_name = wanted is not None and bool(_lacking(wanted, grid.ids)) and not _lacking(wanted, grid.names)
    chosen, other = ("name", "index") if by_name else ("index", "name")
    reading.guess(f"The id of a bus in grid is its {chosen}.", f"set bus_ids={other}")
    return grid.names if by_name else grid.ids


def _lacking(names: Sequence[str], among: Collection[str] | None) -> list[str]:
    present = set(among or ())
    return [name for name in names if name not in present]


def _matched(sensors: Sensors, listed: list[str], file: str, reading: Reading) -> Sensors:
    """The sensors of a series in the order that `file` lists them."""
    if sensors.ids is None:
        if len(sensors) != len(listed):
            raise InputError(
                f"series has {len(sensors)} columns of readings and no ids, but {file} has {len(listed)} ids. "
                "Put the ids in a header."
            )
        reading.warn(f"series has no ids, so its columns are taken to be in the order of {file}.")
        return sensors.named(listed)
    if unknown := _lacking(sensors.ids, listed):
        raise InputError(
            f"series has readings for {len(unknown)} id(s) that {file} lacks: {show(unknown)}. "
            f"{lookalike(unknown[0], listed)} Correct the ids, or remove those readings."
        )
    ordered = sensors.ordered(listed)
    # A file of nodes is there to state the order. A grid only happens to have one.
    in_table = sensors.fields.get("reordered_from", tuple(sensors.ids))
    moved = file == "grid" and list(in_table) != ordered.ids
    return replace(ordered, fields=ordered.fields | {"reordered_from": () if moved else None})
