"""Reads a table with one row per node."""

from collections.abc import Collection

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.node_data import NodeData
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import TEXT, as_id, normalise_name, words_of
from lipcore.formats.tables.coordinates import guess_coordinates, read_coordinates
from lipcore.formats.tables.id_columns import ID_NAMES, OtherFiles, match_id_column
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.values import LABEL_NAMES, kept_columns, named_targets, read_values, row_numbers
from lipcore.graph.arrays import Array, first
from lipcore.graph.graph import TEST, TRAIN, UNUSED, VALIDATION

_TOTALS = ("total", "totals", "grandtotal", "sum", "average", "mean")
_SPLIT_CODES = {"train": TRAIN, "training": TRAIN, "val": VALIDATION, "valid": VALIDATION, "validation": VALIDATION}
_SPLIT_CODES |= {"test": TEST, "": UNUSED, **{str(part): part for part in (TRAIN, VALIDATION, TEST, UNUSED)}}


def read_nodes(table: Table, context: ReadContext, others: OtherFiles, *, needs_labels: bool = True) -> NodeData:
    """Read each node's features and label."""
    table = _with_header(table, context)
    columns = kept_columns(table, context)
    targets = named_targets(table, context)
    if context.options.id_column:
        id_column: int | None = table.find("id_column", context.options.id_column)
    elif table.names and (recalled := table.recall(context.remembered.id_column)):
        id_column = recalled[0]
    elif not others.is_complete or (id_column := column_of_ids(others.ids, table, columns)) is None:
        id_column = _choose_id_column(table, sorted({*columns} - {*targets}), context, others)
    ids = None
    if id_column is not None:
        ids = unique_ids(table, id_column)
        context.remember(id_column=table.spelling([id_column])[0])
    columns = [column for column in columns if column != id_column]
    # Beside x, y is a coordinate.
    likely = [name for name in LABEL_NAMES if name != "y" or not table.columns_named(["x"], columns)]
    if not targets and len(labels := table.columns_named(likely, columns)) == 1:
        targets = labels
        context.guess(f"In nodes, {table.describe_column(targets[0])} is read as the target.", "set target")
    elif needs_labels and not targets:
        context.warn("No column of nodes is read as a label. To train on this data set, set target.")
    split = None
    for column in table.columns_named(["split"], {*columns} - {*targets})[:1]:
        split = _read_split(table, column, context)
        columns.remove(column)
    values = read_values(table, columns, targets, context)
    count = len(values.feature_names)
    pos = read_coordinates(table, {*range(table.width)} - {*targets}, context)
    fields = {"feature_names": values.feature_names, "split": split, "pos": pos}
    if targets and values.classes is None:
        fields["target_names"] = values.target_names
    y = values.cells[:, count:] if targets else None
    return NodeData(values.cells[:, :count], ids, ids, y, values.classes, fields)


def read_node_order(table: Table, context: ReadContext, others: OtherFiles) -> tuple[list[str], Array | None]:
    """Read only the node ids and their coordinates. The ids may be in one column or in one row."""
    if len(table) == 1 and table.width > 1 and not context.options.nodes_header:
        table = Table.of(table.origin, table.cells, table.rows.repeat(table.width))
        return unique_ids(table, 0), None
    table = _with_header(table, context)
    requested = (
        table.columns_named([normalise_name(context.options.id_column)], range(table.width))
        if context.options.id_column
        else []
    )
    column = requested[0] if requested else _choose_id_column(table, list(range(table.width)), context, others)
    if column is None:
        raise InputError("Beside series, nodes must list the ids, but it has no such column. Name one sensor_id.")
    rest = [other for other in range(table.width) if other != column]
    return unique_ids(table, column), (read_coordinates if table.names else guess_coordinates)(table, rest, context)


def _with_header(table: Table, context: ReadContext) -> Table:
    header = table.stated_header(context.options.nodes_header)
    if header is None:
        named = any(
            normalise_name(cell) in (*ID_NAMES, "name") or words_of(cell)[1:] == ["id"] for cell in table.first_row
        )
        header = named or table.has_text_above_values()
        if not header:
            context.warn("The first row of nodes is read as a node. If it names the columns, set nodes_header=true.")
    table = table.with_header_row() if header else table
    if not len(table):
        raise InputError("nodes has a header but no rows. Export it again.")
    return table


def column_of_ids(known: Collection[str], table: Table, columns: list[int]) -> int | None:
    """Return the column in which most rows have a distinct id from `known`, if there is exactly one."""
    candidates = [
        column
        for column in columns
        if any(as_id(table.cell(row, column)) in known for row in range(min(len(table), 5)))
        and 2 * len({as_id(text) for text in table.distinct(column)[0]}.intersection(known)) > len(table)
    ]
    return candidates[0] if len(candidates) == 1 else None


def _choose_id_column(table: Table, columns: list[int], context: ReadContext, others: OtherFiles) -> int | None:
    def names_each_row(column: int) -> bool:
        return table.could_be_ids(column) and table.is_unique(column)

    named = table.columns_named(ID_NAMES, columns)
    index = row_numbers(table, columns)
    first_column = [column for column in columns if column not in index][:1]
    text_columns = [column for column in first_column if table.kind(column) == TEXT]
    likely = filter(names_each_row, (*table.columns_named(["name"], columns), *text_columns, *index, *first_column))
    guess = named[0] if named else next(likely, None)
    column = match_id_column(table, guess, columns, names_each_row, others)
    if column is None:
        context.warn(
            "No column of nodes is read as ids, so its rows are the nodes in order. To name one, set id_column."
        )
    elif [column] != named:
        context.guess(f"In nodes, {table.describe_column(column)} is read as the ids.", "set id_column")
    return column


def unique_ids(table: Table, column: int) -> list[str]:
    ids, node = table.ids(column)
    if len(ids) < len(table):
        (row,) = first(node != np.arange(len(table)))
        raise table.cell_error(
            row,
            column,
            f"as in row {table.rows[node[row]]}, but each node must have one row. Remove one, or if these are "
            "readings over time, send the file as series.",
        )
    if normalise_name(ids[-1]) in _TOTALS:
        raise table.cell_error(len(ids) - 1, column, "so the row holds totals and is not a node. Remove it.")
    return ids


def _read_split(table: Table, column: int, context: ReadContext) -> Array:
    texts, inverse = table.distinct(column)
    for position, text in enumerate(texts):
        if as_id(text.lower()) not in _SPLIT_CODES:
            raise table.cell_error(
                first(inverse == position)[0],
                column,
                "but must be train, validation, test or empty. Correct it, or add the column to ignore.",
            )
    context.guess(f"In nodes, {table.describe_column(column)} is read as the split.", "add it to ignore")
    return np.asarray(np.array([_SPLIT_CODES[as_id(text.lower())] for text in texts])[inverse])
