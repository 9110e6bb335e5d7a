"""Reads an edge list: a source, a target and perhaps a weight or a distance in each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.node_data import NodeData, similar_id_hint
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import NUMBER, TEXT, as_id, is_integer, normalise_name
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.values import row_numbers
from lipcore.graph.arrays import Array, Ints, first

_NODE_WORDS = ("", "id", "node", "nodeid", "sensor", "sensorid", "bus", "station")
_ENDS = [("from", "to"), ("source", "target"), ("src", "dst"), ("source", "destination"), ("origin", "destination")]
_ENDS += [("src", "dest"), ("start", "end"), ("u", "v"), ("i", "j"), ("f", "t"), ("1", "2"), ("a", "b")]
_END_NAMES = [
    (form.format(source, word), form.format(target, word))
    for source, target in _ENDS
    for word in _NODE_WORDS
    for form in ("{0}{1}", "{1}{0}")
    if word or source not in "1af"
]
_WEIGHT_NAMES = ("weight", "edgeweight", "weights", "w", "similarity", "strength", "admittance")
_DISTANCE_NAMES = (
    *(name + unit for name in ("distance", "dist", "length") for unit in ("", "m", "km", "mi", "miles", "meters")),
    *("cost", "km", "miles", "meters", "metres"),
)


@dataclass(frozen=True)
class RawEdges:
    """The edges as the file lists them, before duplicates are merged and distances become weights."""

    ends: Ints
    """[2, E]: the node indexes of the sources and the targets."""
    values: Array | None
    rows: Ints
    """[E]: the row number of each edge in the file."""
    ids: list[str] | None
    """The node ids, from the features' file or else from this one."""
    distances: bool = False
    is_matrix: bool = False


def endpoint_columns(table: Table) -> list[int]:
    """Return the source and target columns if the first row names them, and otherwise an empty list."""
    names = {normalise_name(cell): column for column, cell in enumerate(table.first_row)}
    return next(
        ([names[source], names[target]] for source, target in _END_NAMES if source in names and target in names), []
    )


def read_edge_list(table: Table, node_data: NodeData, context: ReadContext) -> RawEdges:
    columns = endpoint_columns(table)
    if _has_header(table, node_data, context):
        table = table.with_header_row()
    if requested := context.options.edge_columns:
        columns = [table.find("edge_columns", name) for name in requested]
        if len(columns) not in (2, 3) or len(set(columns)) < len(columns):
            raise InputError(f"edge_columns is {show(requested)}, but must be a source, a target and perhaps a value.")
    else:
        columns = _guess_columns(table, columns, context)
    sources, source_of_row = table.ids(columns[0])
    targets, target_of_row = table.ids(columns[1])
    ids = node_data.ids or _numbered_ids(len(node_data), [*sources, *targets], context)
    ends = np.stack(
        [
            positions(
                sources,
                ids,
                lambda index, reason: table.cell_error(first(source_of_row == index)[0], columns[0], reason),
            )[source_of_row],
            positions(
                targets,
                ids,
                lambda index, reason: table.cell_error(first(target_of_row == index)[0], columns[1], reason),
            )[target_of_row],
        ]
    )
    if not len(table):
        context.warn("edges has a header but no rows.")
    if len(columns) == 2 or not len(table):
        if len(table) and context.options.edge_values == "distance":
            raise InputError("edge_values is 'distance', but edges has no column of values. Add one.")
        return RawEdges(ends, None, table.rows, ids)

    values = read_numbers(table, columns[2:], context, finite=False)[:, 0]
    if table.columns_named(_WEIGHT_NAMES, columns[2:]):
        distances = context.options.edge_values == "distance"
    else:
        # Nobody lists a weight of 0, but a distance list gives each sensor's distance to itself.
        likely = bool(table.columns_named(_DISTANCE_NAMES, columns[2:]) or ((values == 0).any() and (values > 1).any()))
        distances = are_distances(likely, context)
    check_values(np.nan_to_num(values, nan=-1, posinf=np.inf)[:, None], table, columns[2:], distances)
    return RawEdges(ends, values, table.rows, ids, distances)


def are_distances(likely: bool, context: ReadContext) -> bool:
    """Decide whether the values are distances or weights: by the options, or else by the guess `likely`."""
    if requested := context.options.edge_values:
        return requested == "distance"
    if context.options.distance_scale:
        return True
    meaning, other = ("distances", "weight") if likely else ("weights: larger means closer", "distance")
    context.guess(f"The values in edges are read as {meaning}.", f"set edge_values={other}")
    return likely


def check_values(values: Array, table: Table, columns: Sequence[int], distances: bool) -> None:
    """Refuse negative and overflowing values. An infinite distance is allowed, and means no edge."""
    if (wrong := (values < 0) | ((values > np.finfo(np.float32).max) & ~(distances & np.isinf(values)))).any():
        row, column = first(wrong)
        edge = show([table.cell(row, position) for position in range(min(table.width, 3))])
        raise table.cell_error(
            row,
            columns[column],
            f"but an edge's {'distance' if distances else 'weight'} must be a finite number that is not negative. "
            f"Correct the row that starts {edge}, or remove the edge.",
        )


def positions(names: Sequence[str], ids: Sequence[str], make_error: Callable[[int, str], InputError]) -> Ints:
    """Return the index in `ids` of each name. `make_error` gets the index of the first unknown name, and a reason."""
    position_of = {name: position for position, name in enumerate(ids)}
    if unknown := [position for position, name in enumerate(names) if name not in position_of]:
        others = f", like {len(unknown) - 1} more" if len(unknown) > 1 else ""
        raise make_error(
            unknown[0],
            f"an id that has no readings{others}. {similar_id_hint(names[unknown[0]], ids)} "
            "Add its readings, or remove its edges.",
        )
    return np.array([position_of[name] for name in names], np.int64)


def _has_header(table: Table, node_data: NodeData, context: ReadContext) -> bool:
    if table.separator is None or context.options.edges_header is not None:
        return table.separator is None or bool(context.options.edges_header)
    known = set(node_data.ids or ())
    first_row = table.first_row
    kinds = table.text_kinds[table.codes[0]]
    if endpoint_columns(table) and not known.issuperset(first_row[:2]):
        return True
    header = bool((kinds != NUMBER).all() and (kinds == TEXT).any()) and not known.intersection(map(as_id, first_row))
    meaning = "the names of the columns" if header else "an edge"
    context.guess(f"The first row of edges is read as {meaning}.", f"set edges_header={str(not header).lower()}")
    return header


def _guess_columns(table: Table, ends: list[int], context: ReadContext) -> list[int]:
    index = row_numbers(table, range(table.width)) if table.width > 2 else []
    # Of three columns, one called id is the source.
    index = [column for column in index if ends or table.width > 3 or normalise_name(table.name(column)) != "id"]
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
    requested = context.options.edge_values
    names = (*_DISTANCE_NAMES, *_WEIGHT_NAMES) if requested == "distance" else (*_WEIGHT_NAMES, *_DISTANCE_NAMES)
    value = (table.columns_named(names, others) or numeric)[:1]
    if unsure or len(others) > len(value):
        chosen = ", ".join(table.describe_column(column) for column in (*ends, *value))
        context.warn(f"Of edges, only {chosen} are read. To choose others, set edge_columns.")
    return [*ends, *value]


def _numbered_ids(count: int, names: list[str], context: ReadContext) -> list[str]:
    """Number the nodes from 0 or 1, as the edge list does, when the features have no ids."""
    start = int(str(count) in names and "0" not in names)
    ids = [str(number) for number in range(start, start + count)]
    known = set(ids)
    if unknown := [name for name in names if name not in known]:
        example = min(unknown, key=is_integer)
        raise InputError(
            f"edges names the id {show(example)}, but the readings have no ids, and it does not count their "
            f"{count} sensors from 0 or 1. Give the readings ids, in a header or in a file sent as nodes."
        )
    context.warn(f"The readings have no ids, so the numbers in edges are taken to count the sensors from {start}.")
    return ids
