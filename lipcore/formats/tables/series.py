"""Reads a time series into snapshots [S, N, F].

A wide table has one row per time and one column per node. A long table has one row per time and node.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from lipcore.errors import InputError, show
from lipcore.formats.node_data import NodeData
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables import layout
from lipcore.formats.tables.cells import NUMBER, TIME, as_id, cell_kind
from lipcore.formats.tables.duplicates import find_conflict, merge
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.times import Times, read_times
from lipcore.formats.tables.values import (
    check_names,
    kept_columns,
    named_targets,
    numeric_columns,
    read_values,
    row_numbers,
)
from lipcore.graph.arrays import Array, Ints

_NUMBER_BYTES = 8
_MAX_PAIRS_PER_ROW = 50
"""A large long table is refused if it has more (time, node) pairs than this for each of its rows."""

_POWER_FLOW_NAME = re.compile(r"^[pq][dg]?$|(?<![a-z])([mk]w|[mk]var|pu|injections?)(?![a-z])", re.IGNORECASE)


def read_series(table: Table, context: ReadContext, known: Collection[str]) -> NodeData:
    """Read a wide or a long table. `known` holds the node ids that other files use."""
    table = layout.with_header(table, context, known)
    columns = kept_columns(table, context)
    times = layout.time_columns(table, columns, context, known)
    columns = [column for column in columns if column not in times]
    if (id_column := layout.id_column(table, columns, times, context)) is None:
        return _read_wide(table, columns, times or layout.index_column(table, columns), context)
    return _read_long(table, [column for column in columns if column != id_column], times, id_column, context)


def _read_wide(table: Table, columns: list[int], time_columns: list[int], context: ReadContext) -> NodeData:
    columns = [column for column in columns if column not in time_columns]
    columns = numeric_columns(table, columns, context, keep_empty=True)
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
    cells = read_numbers(table, columns, context, missing=context.options.missing_value)
    if time_columns:
        times = read_times(table, time_columns, np.zeros(len(table), np.int64), context)
        _, cells = _merge_duplicates(table, times.snapshot, cells, time_columns[0], context)
    else:
        times = _in_file_order(np.arange(len(table)), context)
        if empty := int(table.rows[-1] - table.rows[0]) + 1 - len(table):
            context.warn(f"{empty} empty row(s) of series are left out. If one is a snapshot, write NA in its cells.")
    return NodeData(
        cells[..., None], ids, ids, fields={"timestamps": times.timestamps, "feature_names": target or None}
    )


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
    named_by = time_columns[0] if time_columns else id_column
    keys, cells = _merge_duplicates(table, keys, values.cells, named_by, context, classes=values.classes is not None)
    dense = np.full((shape[0] * shape[1], shape[2]), np.nan)
    dense[keys] = cells
    if absent := len(dense) - len(keys):
        context.warn(f"series has no row for {absent} of its {len(dense)} pairs of time and sensor. They are missing.")

    count = len(values.feature_names)
    fields: dict[str, Any] = {"timestamps": times.timestamps, "feature_names": values.feature_names}
    if targets and values.classes is None:
        fields["target_names"] = values.target_names
    x, y = np.split(dense.reshape(shape), [count], axis=-1)
    # Sorted, so that the order of the rows does not change the data set.
    order = sorted(range(len(listed)), key=lambda position: _natural_key(listed[position]))
    ids = [listed[position] for position in order]
    kept = listed if _keeps_order(times.snapshot, sensor) else None
    if listed != ids:
        fields["reordered_from"] = tuple(kept or ())
    return NodeData(x[:, order], ids, kept, y[:, order] if targets else None, values.classes, fields)


def _natural_key(name: str) -> tuple[list[tuple[int, str]], str]:
    """Return a key for natural sorting, which puts s2 before s10."""
    parts = re.split(r"([0-9]+)", name)
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if index % 2 else (0, part) for index, part in enumerate(parts)
    ], name


def _keeps_order(snapshot: Ints, sensor: Ints) -> bool:
    """Return whether every snapshot lists the nodes in the order of their first appearance."""
    rows = pd.DataFrame({"snapshot": snapshot, "sensor": sensor}).drop_duplicates()
    return not (rows.groupby("snapshot")["sensor"].diff() < 0).any()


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
    distinct, firsts = np.unique(keys, return_index=True)
    if len(distinct) == len(keys):
        return distinct, cells[firsts]
    reduction = context.options.merge_times
    if reduction is None and (rows := find_conflict(keys, cells)):
        raise table.cell_error(
            rows[1],
            column,
            f"the same time as in row {table.rows[rows[0]]}, with other readings. If the clocks were set back, set "
            "time_zone. Otherwise remove one row, or set merge_times to first, last or mean.",
        )
    outcome = f"are merged by their {reduction}" if reduction else "have the same readings, and count once"
    context.warn(f"{len(keys) - len(distinct)} row(s) of series repeat an earlier time. They {outcome}.")
    _, merged = merge(keys, cells, reduction or "first")
    if classes and reduction == "mean":
        merged[:, -1:] = merge(keys, cells[:, -1:], "first")[1]
    return distinct, merged


def warn_of_zeros(node_data: NodeData, context: ReadContext) -> None:
    """Warn of zeros that may come from a dead sensor. Signed, binary and power-flow features are exempt."""
    if any(map(_POWER_FLOW_NAME.search, node_data.fields.get("feature_names") or ())):
        return
    x = node_data.x
    suspect = ~(x < 0).any(axis=(0, 1)) & ((x > 0) & (x != 1)).any(axis=(0, 1))
    zeros = x[..., suspect] == 0
    if not (count := np.count_nonzero(zeros)):
        return
    advice = "If 0 means a dead sensor, set missing_value=0."
    if len(x) > 1 and (zeros == zeros[0]).all():
        advice = "Each is 0 throughout, as at a bus with no injection. If those sensors are dead, empty their cells."
    context.warn(f"{count} reading(s) in series are 0, and are kept. {advice}")
