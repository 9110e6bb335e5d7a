"""Finds the header and the id column of a time series."""

import re
from collections.abc import Collection

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import NUMBER, TEXT, as_id, is_integer, normalise_name
from lipcore.formats.tables.id_columns import ID_NAMES, OtherFiles, counts_rows, match_id_column
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.time_columns import TIME_NAMES
from lipcore.formats.tables.values import row_numbers


def with_header(table: Table, context: ReadContext, known: Collection[str]) -> Table:
    """Split off the header row, if there is one. `known` holds the node ids that other files use."""
    header = table.stated_header(context.options.series_header)
    if header is None:
        header = _has_header(table, context, known)
    return table.with_header_row() if header else table


def _has_header(table: Table, context: ReadContext, known: Collection[str]) -> bool:
    kinds = table.kinds[0]
    first_row = table.first_row
    named = not {*TIME_NAMES, *ID_NAMES}.isdisjoint(map(normalise_name, first_row))
    fractions = any(kind == NUMBER and not is_integer(cell) for kind, cell in zip(kinds, first_row, strict=True))
    if named or (table.has_text_above_values() and not fractions) or (kinds == TEXT).all():
        return True
    # pandas leaves the header cell above an index empty.
    cells = [as_id(cell) for cell in (first_row[1:] if not first_row[0] else first_row)]
    if len(set(cells)) == len(cells) and all(cell in known for cell in cells):
        return True
    header = all(map(is_integer, cells))
    if context.remembered.series_header is False:
        header = False
    elif header and len(set(cells)) < len(cells):
        # Repeated values suggest readings. If they are much longer than the values below, they are duplicate ids.
        below = [len(re.split("[.,]", table.shapes[code])[0]) for code in np.unique(table.codes[1:20])]
        header = min(map(len, cells)) > max(below, default=0) + 1
    if not header:
        context.remember(series_header=False)
    meaning = "the sensors' ids" if header else "readings"
    context.guess(f"The first row of series is read as {meaning}.", f"set series_header={str(not header).lower()}")
    return header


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


def id_column(
    table: Table, columns: list[int], times: list[int], context: ReadContext, others: OtherFiles
) -> int | None:
    """Return the id column of a long table, or None if the table is wide."""
    options = context.options
    if options.layout == "wide":
        return None
    if options.id_column:
        return table.find("id_column", options.id_column)
    for column in table.recall(context.remembered.id_column):
        if column in columns and table.name(column) not in others.ids:
            return column
    was_wide = context.remembered.layout == "wide" and not options.layout
    if was_wide and any(as_id(name) in others.ids for name in table.names or ()):
        return None
    time_count = table.count_distinct(times) if times else 0
    if 1 < time_count == len(table):
        index = row_numbers(table, columns)
        counters = [column for column in index if table.is_unique(column) or counts_rows(table, column, times)]
        columns = [column for column in columns if column not in counters]
    elif time_count > 1:
        columns = [column for column in columns if not counts_rows(table, column, times)]
    header_fit = others.fit(set(map(as_id, table.names))) if table.names else 0
    guess = _guess_id_column(table, columns, times, time_count, context)
    if guess is None and others and table.names and not header_fit:
        guess = next((column for column in columns[:1] if others.fit(set(table.sample(column))) == 1), None)
    if guess is None:
        return None

    def could_be_sensors(column: int) -> bool:
        """Whether a column names each sensor once at most times."""
        if not times or not table.could_be_ids(column):
            return False
        return time_count * table.count_distinct([column]) <= 2 * len(table) and _is_unique_per_time(
            table, times, column
        )

    chosen = match_id_column(table, guess, columns, could_be_sensors, others)
    if chosen is not None and [chosen] != table.columns_named(ID_NAMES, columns):
        if not options.layout and header_fit > others.fit(set(table.sample(chosen))):
            return None
        context.guess(
            f"series is read as a long table with the ids in {table.describe_column(chosen)}.",
            "set id_column or layout",
        )
    return chosen


def _guess_id_column(
    table: Table, columns: list[int], times: list[int], time_count: int, context: ReadContext
) -> int | None:
    """Guess from this table alone."""
    if named := table.columns_named(ID_NAMES, columns):
        return named[0]
    index = row_numbers(table, columns)
    others = [column for column in columns if column not in index][:10]
    text_columns = [column for column in others if table.kind(column) == TEXT]
    if times:
        repeats = 2 * time_count <= len(table) + 1 and len(table) > 1
    else:
        repeats = bool(text_columns) and text_columns[0] == others[0]
    if repeats or context.options.layout == "long":
        for column in (*text_columns, *filter(table.could_be_ids, others)):
            if not times or _is_unique_per_time(table, times, column):
                return column
    if context.options.layout == "long":
        raise InputError("layout is 'long', but no column of series looks like the ids. Set id_column.")
    return None


def _is_unique_per_time(table: Table, times: list[int], column: int) -> bool:
    """Return whether a column differs among the rows of one time, as an id column does."""
    return table.count_distinct([*times, column]) > 0.9 * len(table)
