"""An edge list or a matrix, as it is written, to pairs of nodes with their values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.reading import Reading
from lipcore.formats.sensors import Sensors, lookalike
from lipcore.formats.tables.cells import NUMBER, TEXT, as_id, is_whole, plain_name
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.values import row_numbers
from lipcore.graph.arrays import Array, Ints, first

_THINGS = ("", "id", "node", "nodeid", "sensor", "sensorid", "bus", "station")
_ENDS = [("from", "to"), ("source", "target"), ("src", "dst"), ("source", "destination"), ("origin", "destination")]
_ENDS += [("src", "dest"), ("start", "end"), ("u", "v"), ("i", "j"), ("f", "t"), ("1", "2"), ("a", "b")]
_END_NAMES = [
    (form.format(source, thing), form.format(target, thing))
    for source, target in _ENDS
    for thing in _THINGS
    for form in ("{0}{1}", "{1}{0}")
    if thing or source not in "1af"
]
_WEIGHT_NAMES = ("weight", "edgeweight", "weights", "w", "similarity", "strength", "admittance")
_DISTANCE_NAMES = (
    *(name + unit for name in ("distance", "dist", "length") for unit in ("", "m", "km", "mi", "miles", "meters")),
    *("cost", "km", "miles", "meters", "metres"),
)


@dataclass(frozen=True)
class Links:
    ends: Ints
    """[2, E]: positions among the sensors."""
    values: Array | None
    rows: Ints
    """The row of each in the file."""
    ids: list[str] | None
    """Of the sensors: their own, or those that this file gives them."""
    distances: bool = False
    is_matrix: bool = False


def end_columns(table: Table) -> list[int]:
    """The columns of sources and targets, if the first row names them."""
    names = {plain_name(cell): column for column, cell in enumerate(table.top)}
    return next(([names[one], names[other]] for one, other in _END_NAMES if one in names and other in names), [])


def read_list(table: Table, sensors: Sensors, reading: Reading) -> Links:
    columns = end_columns(table)
    if _has_header(table, sensors, reading):
        table = table.headed()
    if stated := reading.options.edge_columns:
        columns = [table.find("edge_columns", name) for name in stated]
        if len(columns) not in (2, 3) or len(set(columns)) < len(columns):
            raise InputError(f"edge_columns is {show(stated)}, but must be a source, a target and perhaps a value.")
    else:
        columns = _guess_columns(table, columns, reading)
    (sources, source) = table.ids(columns[0])
    (targets, target) = table.ids(columns[1])
    ids = sensors.ids or _numbered(len(sensors), [*sources, *targets], reading)
    ends = np.stack(
        [
            positions(sources, ids, lambda at, why: table.fault(first(source == at)[0], columns[0], why))[source],
            positions(targets, ids, lambda at, why: table.fault(first(target == at)[0], columns[1], why))[target],
        ]
    )
    if not len(table):
        reading.warn("edges has a header but no rows.")
    if len(columns) == 2 or not len(table):
        if len(table) and reading.options.edge_values == "distance":
            raise InputError("edge_values is 'distance', but edges has no column of values. Add one.")
        return Links(ends, None, table.rows, ids)

    values = read_numbers(table, columns[2:], reading, finite=False)[:, 0]
    if table.called(_WEIGHT_NAMES, columns[2:]):
        distances = reading.options.edge_values == "distance"
    else:
        # Nobody lists a weight of 0, but a distance list gives each sensor's distance to itself.
        likely = bool(table.called(_DISTANCE_NAMES, columns[2:]) or ((values == 0).any() and (values > 1).any()))
        distances = are_distances(likely, reading)
    check_values(np.nan_to_num(values, nan=-1, posinf=np.inf)[:, None], table, columns[2:], distances)
    return Links(ends, values, table.rows, ids, distances)


def are_distances(likely: bool, reading: Reading) -> bool:
    if stated := reading.options.edge_values:
        return stated == "distance"
    if reading.options.distance_scale:
        return True
    meaning, other = ("distances", "weight") if likely else ("weights: larger means closer", "distance")
    reading.guess(f"The values in edges are read as {meaning}.", f"set edge_values={other}")
    return likely


def check_values(values: Array, table: Table, columns: Sequence[int], distances: bool) -> None:
    """An infinite distance is no edge."""
    if (wrong := (values < 0) | ((values > np.finfo(np.float32).max) & ~(distances & np.isinf(values)))).any():
        row, column = first(wrong)
        edge = show([table.cell(row, one) for one in range(min(table.width, 3))])
        raise table.fault(
            row,
            columns[column],
            f"but an edge's {'distance' if distances else 'weight'} must be a finite number that is not negative. "
            f"Correct the row that starts {edge}, or remove the edge.",
        )


def positions(names: Sequence[str], ids: Sequence[str], fault: Callable[[int, str], InputError]) -> Ints:
    place = {name: position for position, name in enumerate(ids)}
    if unknown := [position for position, name in enumerate(names) if name not in place]:
        others = f", like {len(unknown) - 1} more" if len(unknown) > 1 else ""
        raise fault(
            unknown[0],
            f"an id that has no readings{others}. {lookalike(names[unknown[0]], ids)} "
            "Add its readings, or remove its edges.",
        )
    return np.array([place[name] for name in names], np.int64)


def _has_header(table: Table, sensors: Sensors, reading: Reading) -> bool:
    if table.separator is None or reading.options.edges_header is not None:
        return table.separator is None or bool(reading.options.edges_header)
    known = set(sensors.ids or ())
    top = table.top
    kinds = table.text_kinds[table.codes[0]]
    if end_columns(table) and not known.issuperset(top[:2]):
        return True
    header = bool((kinds != NUMBER).all() and (kinds == TEXT).any()) and not known.intersection(map(as_id, top))
    meaning = "the names of the columns" if header else "an edge"
    reading.guess(f"The first row of edges is read as {meaning}.", f"set edges_header={str(not header).lower()}")
    return header


def _guess_columns(table: Table, ends: list[int], reading: Reading) -> list[int]:
    index = row_numbers(table, range(table.width)) if table.width > 2 else []
    # Of three columns, one called id is the source.
    index = [column for column in index if ends or table.width > 3 or plain_name(table.name(column)) != "id"]
    columns = [column for column in range(table.width) if column not in index]
    if len(columns) < 2:
        raise InputError(
            f"edges has one column, which starts {show(table.name(0) if table.names else table.cell(0, 0))}, but "
            "must have a source and a target in each row. If its columns were not told apart, set separator."
        )
    unsure = bool(index) and not ends
    ends = ends or columns[:2]
    others = [column for column in columns if column not in ends]
    numeric = [column for column in others if table.kind(column) == NUMBER]
    stated = reading.options.edge_values
    names = (*_DISTANCE_NAMES, *_WEIGHT_NAMES) if stated == "distance" else (*_WEIGHT_NAMES, *_DISTANCE_NAMES)
    value = (table.called(names, others) or numeric)[:1]
    if unsure or len(others) > len(value):
        chosen = ", ".join(table.label(column) for column in (*ends, *value))
        reading.warn(f"Of edges, only {chosen} are read. To choose others, set edge_columns.")
    return [*ends, *value]


def _numbered(count: int, names: list[str], reading: Reading) -> list[str]:
    """Ids for sensors that have none, from the numbers in an edge list."""
    start = int(str(count) in names and "0" not in names)
    ids = [str(number) for number in range(start, start + count)]
    known = set(ids)
    if unknown := [name for name in names if name not in known]:
        example = min(unknown, key=is_whole)
        raise InputError(
            f"edges names the id {show(example)}, but the readings have no ids, and it does not count their "
            f"{count} sensors from 0 or 1. Give the readings ids, in a header or in a file sent as nodes."
        )
    reading.warn(f"The readings have no ids, so the numbers in edges are taken to count the sensors from {start}.")
    return ids
