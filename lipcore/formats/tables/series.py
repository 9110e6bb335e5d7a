"""Reads a time series into snapshots [S, N, F].

A wide table has one row per time and one column per node. A long table has one row per time and node.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from lipcore.errors import InputError, show
from lipcore.formats.node_data import NodeData
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables import layout
from lipcore.formats.tables.cells import NUMBER, TEXT, TIME, as_id, cell_kind, natural_key
from lipcore.formats.tables.duplicates import find_conflict, first_of_each, merge
from lipcore.formats.tables.id_columns import OtherFiles, counts_rows
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.time_columns import time_columns as find_time_columns
from lipcore.formats.tables.times import Times, read_times
from lipcore.formats.tables.values import (
    check_names,
    kept_columns,
    named_targets,
    numeric_columns,
    read_values,
    row_numbers,
)
from lipcore.graph.arrays import Array, Ints, first

_NUMBER_BYTES = 8
_MAX_PAIRS_PER_ROW = 50
"""A large long table is refused if it has more (time, node) pairs than this for each of its rows."""


def read_series(table: Table, context: ReadContext, others: OtherFiles) -> NodeData:
    """Read a wide or a long table."""
    table = layout.with_header(table, context, others.ids)
    if not len(table):
        raise InputError("series has a header but no readings. Export it again, or set series_header=false.")
    columns = kept_columns(table, context)
    times = find_time_columns(table, columns, context, others.ids)
    columns = [column for column in columns if column not in times]
    id_column = layout.id_column(table, columns, times, context, others)
    columns = [column for column in columns if column != id_column]
    if times:
        context.remember(time_column=table.spelling(times))
        columns = _without_counters(table, columns, times, context, others)
    if id_column is None:
        return _read_wide(table, columns, times or layout.index_column(table, columns), context)
    context.remember(id_column=table.spelling([id_column])[0])
    return _read_long(table, columns, times, id_column, context)


def _without_counters(
    table: Table, columns: list[int], times: list[int], context: ReadContext, others: OtherFiles
) -> list[int]:
    """Leave out the columns that only number the rows, such as a database's key."""
    if len(table) < 2 or not table.names:
        return columns
    spared = {*table.recall(context.options.target), *row_numbers(table, columns)}
    spared |= {column for column in columns if table.name(column) in context.features}
    counters = [
        column
        for column in columns
        if column not in spared and table.name(column) not in others.ids and counts_rows(table, column, times)
    ]
    if not counters or len(counters) == len(columns):
        return columns
    context.remember(ignore=table.spelling(sorted([*table.recall(context.decided.get("ignore")), *counters])))
    names = show([table.name(column) for column in counters])
    context.warn(f"In series, the column(s) {names} only number the rows, and are left out. To keep one, rename it.")
    return [column for column in columns if column not in counters]


def _read_wide(table: Table, columns: list[int], time_columns: list[int], context: ReadContext) -> NodeData:
    offered = [column for column in columns if column not in time_columns]
    columns = numeric_columns(table, offered, context, keep_empty=True)
    ids = None
    if table.names:
        ids = [as_id(table.names[column]) for column in columns]
        check_names(table, columns, ids)
    if target := context.options.target:
        if len(target) > 1 or target[0] in (ids or ()):
            raise InputError(
                f"target is {show(', '.join(target))}, but series is read as wide: each column is a sensor, and all "
                "are forecast. Leave target out, or if the table is long, set id_column."
            )
        context.warn(f"A wide series has one feature. It is named {show(target[0])}, and is what a forecast predicts.")
    cells = read_numbers(table, columns, context, readings=True)
    if time_columns:
        times = read_times(table, time_columns, np.zeros(len(table), np.int64), context)
        _, cells = _merge_duplicates(table, times.snapshot, cells, time_columns[0], context)
    else:
        times = _in_file_order(np.arange(len(table)), context)
        if empty := int((np.diff(table.rows) - 1).clip(min=0).sum()):
            context.warn(f"{empty} empty row(s) of series are left out. If one is a snapshot, write NA in its cells.")
    fields = {"timestamps": times.timestamps, "feature_names": target or None}
    worded = [column for column in sorted(set(offered) - set(columns)) if table.kind(column) == TEXT]
    unread = {as_id(table.name(column)): _only_text_error(table, column) for column in worded}
    return NodeData(cells[..., None], ids, ids, fields=fields, unread=unread)


def _only_text_error(table: Table, column: int) -> str:
    (row,) = first(table.kinds[:, column] == TEXT)
    text = table.cell(row, column)
    setting = f"missing_value={text}" if re.fullmatch(r"\w{1,40}", text) else "missing_value to it"
    complaint = f"and this sensor's column has no number at all. If that means a missing reading, set {setting}."
    return str(table.cell_error(row, column, complaint))


def _read_long(
    table: Table, columns: list[int], time_columns: list[int], id_column: int, context: ReadContext
) -> NodeData:
    listed, sensor = table.ids(id_column)
    targets = named_targets(table, context)
    others = set(columns) - set(row_numbers(table, columns)) - set(targets)
    if len(targets) == 1 and targets[0] in columns and not any(table.kind(column) == NUMBER for column in others):
        context.warn(
            f"The target {table.describe_column(targets[0])} is the only column of readings, so it stays as the "
            "feature, and is what a forecast predicts."
        )
        targets = []
    if time_columns:
        times = read_times(table, time_columns, sensor, context)
    else:
        times = _count_rows(table, columns, listed, sensor, context)
    values = read_values(table, columns, targets, context)
    shape = (int(times.snapshot.max()) + 1, len(listed), values.cells.shape[1])
    context.check_size(
        shape[0] * shape[1] * shape[2] * _NUMBER_BYTES,
        f"series, as {shape[0]:,} times by {shape[1]:,} sensors,",
        "Round the times so that the sensors share them, send less data",
    )
    if shape[0] * shape[1] > max(_MAX_PAIRS_PER_ROW * len(table), 2**20):
        raise InputError(
            f"series has {len(table):,} rows for {shape[0]:,} times and {shape[1]:,} sensors, so nearly every reading "
            "would be missing. Round the times so that the sensors share them, or set id_column or layout."
        )
    keys = times.snapshot * len(listed) + sensor
    kept = listed if _keeps_order(times.snapshot, keys) else None
    named_by = time_columns[0] if time_columns else id_column
    keys, cells = _merge_duplicates(table, keys, values.cells, named_by, context, classes=values.classes is not None)
    dense = cells
    if absent := shape[0] * shape[1] - len(keys):
        dense = np.full((shape[0] * shape[1], shape[2]), np.nan)
        dense[keys] = cells
        context.warn(f"series has no row for {absent} of its {len(dense)} pairs of time and sensor. They are missing.")

    count = len(values.feature_names)
    fields: dict[str, Any] = {"timestamps": times.timestamps, "feature_names": values.feature_names}
    if targets and values.classes is None:
        fields["target_names"] = values.target_names
    # Sorted, so that the order of the rows does not change the data set.
    order = sorted(range(len(listed)), key=lambda position: natural_key(listed[position]))
    ids = [listed[position] for position in order]
    dense = dense.reshape(shape)
    if listed != ids:
        dense = dense.take(order, axis=1)
        fields["reordered_from"] = tuple(kept or ())
    x, y = np.split(dense, [count], axis=-1)
    return NodeData(x, ids, kept, y if targets else None, values.classes, fields)


def _keeps_order(snapshot: Ints, keys: Ints) -> bool:
    """Return whether every snapshot lists the nodes in the order of their first appearance."""
    _, firsts = first_of_each(keys)
    falls = np.flatnonzero(firsts[1:] < firsts[:-1])
    return not (snapshot[firsts[falls]] == snapshot[firsts[falls + 1]]).any()


def _in_file_order(snapshot: Ints, context: ReadContext) -> Times:
    context.warn("No column of series is read as the time, so its rows are taken to be in time order, evenly spaced.")
    return Times(snapshot)


def _count_rows(table: Table, columns: list[int], ids: list[str], sensor: Ints, context: ReadContext) -> Times:
    """Assign snapshots in a table with no time column: a node's k-th row belongs to snapshot k."""
    if dated := [table.name(column) for column in columns if cell_kind(table.name(column)) == TIME]:
        raise InputError(
            f"series has times such as {show(dated[0])} across its header, but they must run down a column. "
            "Transpose the table."
        )
    counts = np.bincount(sensor)
    if counts.min() != counts.max():
        raise InputError(
            f"series has {counts.max()} row(s) for {show(ids[counts.argmax()])} and {counts.min()} for "
            f"{show(ids[counts.argmin()])}, and no column of times to match them by. Add one, or set time_column."
        )
    return _in_file_order(np.asarray(pd.Series(sensor).groupby(sensor).cumcount(), np.int64), context)


def _merge_duplicates(
    table: Table, keys: Ints, cells: Array, column: int, context: ReadContext, *, classes: bool = False
) -> tuple[Ints, Array]:
    """Return the sorted distinct keys, and one row of cells per key.

    With `classes`, the last column holds class indexes, which are never averaged.
    """
    distinct, firsts = first_of_each(keys)
    if len(distinct) == len(keys):
        return distinct, cells if distinct is keys else cells.take(firsts, axis=0)
    reduction = context.options.merge_times or context.remembered.merge_times
    # One of several files may lack a column that another has.
    compared = (
        np.where(np.isnan(cells), pd.DataFrame(cells).groupby(keys).transform("first"), cells)
        if table.origin.parts
        else cells
    )
    if reduction is None and (rows := find_conflict(keys, compared)):
        raise table.cell_error(
            rows[1],
            column,
            f"the same time as in {table.describe_row(rows[0])}, with other readings. If the clocks were set back, set "
            "time_zone, and if the time is in several columns, set time_column. Otherwise remove one row, or set "
            "merge_times to first, last or mean.",
        )
    outcome = f"are merged by their {reduction}" if reduction else "have the same readings, and count once"
    context.warn(f"{len(keys) - len(distinct)} row(s) of series repeat an earlier time. They {outcome}.")
    _, merged = merge(keys, cells, reduction or "first")
    if classes and reduction == "mean":
        merged[:, -1:] = merge(keys, cells[:, -1:], "first")[1]
    return distinct, merged
