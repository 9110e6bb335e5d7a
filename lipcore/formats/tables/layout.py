"""Finds the header, the time columns and the id column of a time series."""

import re
from collections.abc import Collection

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import CLOCK, NUMBER, TEXT, TIME, as_id, is_integer, normalise_name
from lipcore.formats.tables.nodes import ID_NAMES
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.values import row_numbers

_TIME_NAMES = (
    *("timestamp", "datetime", "time", "date", "ts", "epoch", "unixtime", "zeit", "datum", "fecha"),
    *("timestep", "step", "snapshot", "t", "sample", "period", "interval", "minute", "hour", "day"),
)


def with_header(table: Table, context: ReadContext, known: Collection[str]) -> Table:
    """Split off the header row, if there is one. `known` holds the node ids that other files use."""
    header = True if table.separator is None else context.options.series_header
    if header is None:
        header = _has_header(table, context, known)
    table = table.with_header_row() if header else table
    if not len(table):
        raise InputError("series has a header but no readings. Export it again, or set series_header=false.")
    return table


def _has_header(table: Table, context: ReadContext, known: Collection[str]) -> bool:
    kinds = table.text_kinds[table.codes[0]]
    first_row = table.first_row
    named = not {*_TIME_NAMES, *ID_NAMES}.isdisjoint(map(normalise_name, first_row))
    fractions = any(kind == NUMBER and not is_integer(cell) for kind, cell in zip(kinds, first_row, strict=True))
    if named or (table.has_text_above_values() and not fractions) or (kinds == TEXT).all():
        return True
    # pandas leaves the header cell above an index empty.
    cells = [as_id(cell) for cell in (first_row[1:] if not first_row[0] else first_row)]
    if len(set(cells)) == len(cells) and all(cell in known for cell in cells):
        return True
    header = all(map(is_integer, cells))
    if header and len(set(cells)) < len(cells):
        # Repeated values suggest readings. If they are much longer than the values below, they are duplicate ids.
        below = [len(re.split("[.,]", table.texts[code])[0]) for code in np.unique(table.codes[1:20])]
        header = min(map(len, cells)) > max(below, default=0) + 1
    meaning = "the sensors' ids" if header else "readings"
    context.guess(f"The first row of series is read as {meaning}.", f"set series_header={str(not header).lower()}")
    return header


def time_columns(table: Table, columns: list[int], context: ReadContext, known: Collection[str]) -> list[int]:
    """Return no column, one column of times, or a column of dates and a column of times of day."""
    if requested := context.options.time_column:
        if len(requested) > 2:
            raise InputError(f"time_column names {len(requested)} columns. Name one, or the date and the time of day.")
        return [table.find("time_column", name) for name in requested]
    columns = [column for column in columns if table.name(column) not in known]
    named = table.columns_named(_TIME_NAMES, columns)
    likely = (table.text_kinds[table.codes[:100]] == TIME).any(axis=0)
    timed = [column for column in dict.fromkeys([*named, *columns]) if likely[column] and table.kind(column) == TIME]
    samples = {column: table.texts[int(table.codes[:, column].max())] for column in timed}
    clocks = [column for column in timed if CLOCK.fullmatch(samples[column])]
    dates = [column for column in timed if not CLOCK.fullmatch(samples[column])]
    datetimes = [column for column in dates if ":" in samples[column]]
    chosen = datetimes[:1] or dates[:1] + clocks[:1] or named[:1]
    if chosen and (len(chosen) > 1 or chosen[0] not in named or len({*named, *timed}) > 1):
        labels = " with ".join(table.describe_column(column) for column in chosen)
        context.guess(f"In series, {labels} is read as the time.", "set time_column")
    return chosen


def index_column(table: Table, columns: list[int]) -> list[int]:
    """Return the leading column of row numbers in a wide table, if there is one. It stands in for the time."""
    index = row_numbers(table, columns)[:1]
    for column in index:
        texts, _ = table.distinct(column)
        if not all(map(is_integer, texts)) or len(texts) < len(table):
            raise InputError(
                f"In series, {table.describe_column(column)} names no sensor, and holds neither times nor row "
                "numbers. Name it, set time_column or ignore, or if the first row holds readings, "
                "set series_header=false."
            )
    return index


def id_column(table: Table, columns: list[int], times: list[int], context: ReadContext) -> int | None:
    """Return the id column of a long table, or None if the table is wide."""
    options = context.options
    if options.layout == "wide":
        return None
    if options.id_column:
        return table.find("id_column", options.id_column)
    index = row_numbers(table, columns)
    if times and 1 < len(table) == len(table.distinct(times[0])[0]):
        columns = [column for column in columns if column not in index or len(table.distinct(column)[0]) < len(table)]
    named = table.columns_named(ID_NAMES, columns)
    if len(named) == 1:
        return named[0]
    others = [column for column in columns if column not in index][:10]
    text_columns = [column for column in others if table.kind(column) == TEXT]
    if times:
        repeats = 2 * len(np.unique(table.codes[:, times], axis=0)) <= len(table) + 1 and len(table) > 1
    else:
        repeats = bool(text_columns) and text_columns[0] == others[0]
    if named or repeats or options.layout == "long":
        for column in (*named, *text_columns, *filter(table.could_be_ids, others)):
            if named or not times or _is_unique_per_time(table, times, column):
                context.guess(
                    f"series is read as a long table with the ids in {table.describe_column(column)}.",
                    "set id_column or layout",
                )
                return column
    if options.layout == "long":
        raise InputError("layout is 'long', but no column of series looks like the ids. Set id_column.")
    return None


def _is_unique_per_time(table: Table, times: list[int], column: int) -> bool:
    """Return whether a column differs among the rows of one time, as an id column does."""
    return len(np.unique(table.codes[:, [*times, column]], axis=0)) > 0.9 * len(table)
