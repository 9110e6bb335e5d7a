"""Readings over time, wide or long, to snapshots."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from lipcore.errors import InputError, show
from lipcore.formats.reading import Reading
from lipcore.formats.sensors import Sensors
from lipcore.formats.tables import layout
from lipcore.formats.tables.cells import NUMBER, TIME, as_id, kind_of
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.repeats import conflict, merge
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
_SPARSEST = 50
"""The most pairs of time and sensor that a large table may have for each of its rows."""

_POWER_FLOW_NAME = re.compile(r"^[pq][dg]?$|(?<![a-z])([mk]w|[mk]var|pu|injections?)(?![a-z])", re.IGNORECASE)


def read_series(table: Table, reading: Reading, known: Collection[str]) -> Sensors:
    """`known` is the ids that other files name."""
    table = layout.with_header(table, reading, known)
    columns = kept_columns(table, reading)
    times = layout.time_columns(table, columns, reading, known)
    columns = [column for column in columns if column not in times]
    if (id_column := layout.id_column(table, columns, times, reading)) is None:
        return _read_wide(table, columns, times or layout.index_column(table, columns), reading)
    return _read_long(table, [column for column in columns if column != id_column], times, id_column, reading)


def _read_wide(table: Table, columns: list[int], time_columns: list[int], reading: Reading) -> Sensors:
    columns = [column for column in columns if column not in time_columns]
    columns = numeric_columns(table, columns, reading, keep_empty=True)
    ids = None
    if table.names:
        ids = [as_id(table.names[column]) for column in columns]
        check_names(table, columns, ids)
    if target := reading.options.target:
        if len(target) > 1 or target[0] in (ids or ()):
            raise InputError(
                f"target is {show(', '.join(target))}, but series is read as wide: each column is a sensor, and all "
                "are forecast. Leave target out, or if the table is long, set id_column."
            )
        reading.warn(f"A wide series has one feature. It is named {show(target[0])}, and is what a forecast predicts.")
    cells = read_numbers(table, columns, reading, missing=reading.options.missing_value)
    if time_columns:
        times = read_times(table, time_columns, np.zeros(len(table), np.int64), reading)
        _, cells = _without_repeats(table, times.snapshot, cells, time_columns[0], reading)
    else:
        times = _in_file_order(np.arange(len(table)), reading)
        if empty := int(table.rows[-1] - table.rows[0]) + 1 - len(table):
            reading.warn(f"{empty} empty row(s) of series are left out. If one is a snapshot, write NA in its cells.")
    return Sensors(cells[..., None], ids, ids, fields={"timestamps": times.timestamps, "feature_names": target or None})


def _read_long(table: Table, columns: list[int], time_columns: list[int], id_column: int, reading: Reading) -> Sensors:
    listed, sensor = table.ids(id_column)
    targets = named_targets(table, reading)
    others = set(columns) - set(row_numbers(table, columns)) - set(targets)
    if len(targets) == 1 and targets[0] in columns and not any(table.kind(column) == NUMBER for column in others):
        reading.warn(
            f"The target {table.label(targets[0])} is the only column of readings, so it stays as the feature, "
            "and is what a forecast predicts."
        )
        targets = []
    if time_columns:
        times = read_times(table, time_columns, sensor, reading)
    else:
        times = _count_rows(table, columns, listed, sensor, reading)
    values = read_values(table, columns, targets, reading)
    shape = (int(times.snapshot.max()) + 1, len(listed), values.cells.shape[1])
    reading.check_size(
        shape[0] * shape[1] * shape[2] * _NUMBER_BYTES,
        f"series, as {shape[0]:,} times by {shape[1]:,} sensors,",
        "Round the times so that the sensors share them, send less data",
    )
    if shape[0] * shape[1] > max(_SPARSEST * len(table), 2**20):
        raise InputError(
            f"series has {len(table):,} rows for {shape[0]:,} times and {shape[1]:,} sensors, so nearly every reading "
            "would be missing. Round the times so that the sensors share them, or set id_column or layout."
        )
    keys = times.snapshot * len(listed) + sensor
    named_by = time_columns[0] if time_columns else id_column
    keys, cells = _without_repeats(table, keys, values.cells, named_by, reading, classes=values.classes is not None)
    dense = np.full((shape[0] * shape[1], shape[2]), np.nan)
    dense[keys] = cells
    if absent := len(dense) - len(keys):
        reading.warn(f"series has no row for {absent} of its {len(dense)} pairs of time and sensor. They are missing.")

    count = len(values.feature_names)
    fields: dict[str, Any] = {"timestamps": times.timestamps, "feature_names": values.feature_names}
    if targets and values.classes is None:
        fields["target_names"] = values.target_names
    x, y = np.split(dense.reshape(shape), [count], axis=-1)
    # Sorted, so that the order of the rows does not change the data set.
    order = sorted(range(len(listed)), key=lambda position: _natural(listed[position]))
    ids = [listed[position] for position in order]
    kept = listed if _keeps_order(times.snapshot, sensor) else None
    if listed != ids:
        fields["reordered_from"] = tuple(kept or ())
    return Sensors(x[:, order], ids, kept, y[:, order] if targets else None, values.classes, fields)


def _natural(name: str) -> tuple[list[tuple[int, str]], str]:
    """Sorts s2 before s10."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part.lstrip("0")), part.lstrip("0")) if at % 2 else (0, part) for at, part in enumerate(parts)], name


def _keeps_order(snapshot: Ints, sensor: Ints) -> bool:
    """Whether every time lists the sensors in the order that they first appear in."""
    rows = pd.DataFrame({"snapshot": snapshot, "sensor": sensor}).drop_duplicates()
    return not (rows.groupby("snapshot")["sensor"].diff() < 0).any()


def _in_file_order(snapshot: Ints, reading: Reading) -> Times:
    reading.warn("No column of series is read as the time, so its rows are taken to be in time order, evenly spaced.")
    return Times(snapshot)


def _count_rows(table: Table, columns: list[int], ids: list[str], sensor: Ints, reading: Reading) -> Times:
    """With no time column, a sensor's kth row is the kth snapshot."""
    if dated := [table.name(column) for column in columns if kind_of(table.name(column)) == TIME]:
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
    return _in_file_order(np.asarray(pd.Series(sensor).groupby(sensor).cumcount(), np.int64), reading)


def _without_repeats(
    table: Table, keys: Ints, cells: Array, column: int, reading: Reading, *, classes: bool = False
) -> tuple[Ints, Array]:
    """The different keys in order, and a row of cells for each. With `classes`, the last column holds them."""
    distinct, firsts = np.unique(keys, return_index=True)
    if len(distinct) == len(keys):
        return distinct, cells[firsts]
    how = reading.options.merge_times
    if how is None and (rows := conflict(keys, cells)):
        raise table.fault(
            rows[1],
            column,
            f"the same time as in row {table.rows[rows[0]]}, with other readings. If the clocks were set back, set "
            "time_zone. Otherwise remove one row, or set merge_times to first, last or mean.",
        )
    outcome = f"are merged by their {how}" if how else "have the same readings, and count once"
    reading.warn(f"{len(keys) - len(distinct)} row(s) of series repeat an earlier time. They {outcome}.")
    _, merged = merge(keys, cells, how or "first")
    if classes and how == "mean":
        merged[:, -1:] = merge(keys, cells[:, -1:], "first")[1]
    return distinct, merged


def warn_of_zeros(sensors: Sensors, reading: Reading) -> None:
    """A dead sensor often reports 0. In a signed quantity, a flag or a grid's injections, 0 is ordinary."""
    if any(map(_POWER_FLOW_NAME.search, sensors.fields.get("feature_names") or ())):
        return
    x = sensors.x
    suspect = ~(x < 0).any(axis=(0, 1)) & ((x > 0) & (x != 1)).any(axis=(0, 1))
    zeros = x[..., suspect] == 0
    if not (count := np.count_nonzero(zeros)):
        return
    advice = "If 0 means a dead sensor, set missing_value=0."
    if len(x) > 1 and (zeros == zeros[0]).all():
        advice = "Each is 0 throughout, as at a bus with no injection. If those sensors are dead, empty their cells."
    reading.warn(f"{count} reading(s) in series are 0, and are kept. {advice}")
