"""A table with a row per node."""

from collections.abc import Collection

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.reading import Reading
from lipcore.formats.sensors import Sensors
from lipcore.formats.tables.cells import TEXT, as_id, plain_name
from lipcore.formats.tables.places import read_places
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.values import LABEL_NAMES, kept_columns, named_targets, read_values, row_numbers
from lipcore.graph.arrays import Array, first
from lipcore.graph.graph import TEST, TRAIN, UNUSED, VALIDATION

_THINGS = ("sensor", "node", "bus", "station", "detector", "meter", "site", "device", "vertex", "location")
ID_NAMES = (
    *(thing + ending for ending in ("id", "", "i", "no", "number") for thing in _THINGS),
    "id",
    *(f"{thing}name" for thing in _THINGS),
)

_TOTALS = ("total", "totals", "grandtotal", "sum", "average", "mean")
_PARTS = {"train": TRAIN, "training": TRAIN, "val": VALIDATION, "valid": VALIDATION, "validation": VALIDATION}
_PARTS |= {"test": TEST, "": UNUSED, **{str(part): part for part in (TRAIN, VALIDATION, TEST, UNUSED)}}


def read_nodes(table: Table, reading: Reading, *, known: Collection[str] | None = None) -> Sensors:
    """Each node's features and label. For new readings, which need no label, `known` is the graph's ids."""
    table = _with_header(table, reading)
    columns = kept_columns(table, reading)
    targets = named_targets(table, reading)
    if reading.options.id_column:
        id_column: int | None = table.find("id_column", reading.options.id_column)
    elif (id_column := column_of_ids(known, table, columns) if known else None) is None:
        id_column = _guess_id_column(table, sorted({*columns} - {*targets}), reading)
    ids = None if id_column is None else unique_ids(table, id_column)
    columns = [column for column in columns if column != id_column]
    # Beside x, y is a coordinate.
    likely = [name for name in LABEL_NAMES if name != "y" or not table.called(["x"], columns)]
    if not targets and len(labels := table.called(likely, columns)) == 1:
        targets = labels
        reading.guess(f"In nodes, {table.label(targets[0])} is read as the target.", "set target")
    elif known is None and not targets:
        reading.warn("No column of nodes is read as a label. To train on this data set, set target.")
    split = None
    for column in table.called(["split"], {*columns} - {*targets})[:1]:
        split = _read_split(table, column, reading)
        columns.remove(column)
    values = read_values(table, columns, targets, reading)
    count = len(values.feature_names)
    pos = read_places(table, {*range(table.width)} - {*targets}, reading)
    fields = {"feature_names": values.feature_names, "split": split, "pos": pos}
    if targets and values.classes is None:
        fields["target_names"] = values.target_names
    y = values.cells[:, count:] if targets else None
    return Sensors(values.cells[:, :count], ids, ids, y, values.classes, fields)


def read_node_order(table: Table, reading: Reading) -> tuple[list[str], Array | None]:
    """Only the ids, which may also stand in one row, and their coordinates."""
    if len(table) == 1 and table.width > 1 and not reading.options.nodes_header:
        table = Table.of(table.file, table.texts, table.codes.T, table.rows.repeat(table.width), table.separator)
        return unique_ids(table, 0), None
    table = _with_header(table, reading)
    stated = (
        table.called([plain_name(reading.options.id_column)], range(table.width)) if reading.options.id_column else []
    )
    column = stated[0] if stated else _guess_id_column(table, list(range(table.width)), reading)
    if column is None:
        raise InputError("Beside series, nodes must list the ids, but it has no such column. Name one sensor_id.")
    return unique_ids(table, column), read_places(table, range(table.width), reading)


def _with_header(table: Table, reading: Reading) -> Table:
    header = True if table.separator is None else reading.options.nodes_header
    if header is None:
        named = any(plain_name(cell) in (*ID_NAMES, "name") for cell in table.top)
        header = named or table.has_words_over_values()
        if not header:
            reading.warn("The first row of nodes is read as a node. If it names the columns, set nodes_header=true.")
    table = table.headed() if header else table
    if not len(table):
        raise InputError("nodes has a header but no rows. Export it again.")
    return table


def column_of_ids(known: Collection[str], table: Table, columns: list[int]) -> int | None:
    """The one column in which most rows have an id of their own from `known`."""
    holding = [
        column
        for column in columns
        if any(as_id(table.texts[code]) in known for code in table.codes[:5, column])
        and 2 * len({as_id(text) for text in table.distinct(column)[0]}.intersection(known)) > len(table)
    ]
    return holding[0] if len(holding) == 1 else None


def _guess_id_column(table: Table, columns: list[int], reading: Reading) -> int | None:
    if named := table.called(ID_NAMES, columns):
        if len(named) > 1:
            reading.guess(f"In nodes, {table.label(named[0])} is read as the ids.", "set id_column")
        return named[0]
    index = row_numbers(table, columns)
    own = [column for column in columns if column not in index][:1]
    words = [column for column in own if table.kind(column) == TEXT]
    for column in (*table.called(["name"], columns), *words, *index, *own):
        if table.could_be_ids(column) and len(table.distinct(column)[0]) == len(table):
            reading.guess(f"In nodes, {table.label(column)} is read as the ids.", "set id_column")
            return column
    reading.warn("No column of nodes is read as ids, so its rows are the nodes in order. To name one, set id_column.")
    return None


def unique_ids(table: Table, column: int) -> list[str]:
    ids, node = table.ids(column)
    if len(ids) < len(table):
        (row,) = first(node != np.arange(len(table)))
        raise table.fault(
            row,
            column,
            f"as in row {table.rows[node[row]]}, but each node must have one row. Remove one, or if these are "
            "readings over time, send the file as series.",
        )
    if plain_name(ids[-1]) in _TOTALS:
        raise table.fault(len(ids) - 1, column, "so the row holds totals and is not a node. Remove it.")
    return ids


def _read_split(table: Table, column: int, reading: Reading) -> Array:
    texts, inverse = table.distinct(column)
    for position, text in enumerate(texts):
        if as_id(text.lower()) not in _PARTS:
            raise table.fault(
                first(inverse == position)[0],
                column,
                "but must be train, validation, test or empty. Correct it, or add the column to ignore.",
            )
    reading.guess(f"In nodes, {table.label(column)} is read as the split.", "add it to ignore")
    return np.asarray(np.array([_PARTS[as_id(text.lower())] for text in texts])[inverse])
