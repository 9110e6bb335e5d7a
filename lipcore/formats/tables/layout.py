"""Which rows and columns of a series are its header, its times and its ids."""

import re
from collections.abc import Collection

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.reading import Reading
from lipcore.formats.tables.cells import CLOCK, NUMBER, TEXT, TIME, as_id, is_whole, plain_name
from lipcore.formats.tables.nodes import ID_NAMES
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.values import row_numbers

_TIME_NAMES = (
    *("timestamp", "datetime", "time", "date", "ts", "epoch", "unixtime", "zeit", "datum", "fecha"),
    *("timestep", "step", "snapshot", "t", "sample", "period", "interval", "minute", "hour", "day"),
)


def with_header(table: Table, reading: Reading, known: Collection[str]) -> Table:
    """`known` is the ids that other files name."""
    header = True if table.separator is None else reading.options.series_header
    if header is None:
        header = _has_header(table, reading, known)
    table = table.headed() if header else table
    if not len(table):
        raise InputError("series has a header but no readings. Export it again, or set series_header=false.")
    return table


def _has_header(table: Table, reading: Reading, known: Collection[str]) -> bool:
    kinds = table.text_kinds[table.codes[0]]
    top = table.top
    named = not {*_TIME_NAMES, *ID_NAMES}.isdisjoint(map(plain_name, top))
    fractions = any(kind == NUMBER and not is_whole(cell) for kind, cell in zip(kinds, top, strict=True))
    if named or (table.has_words_over_values() and not fractions) or (kinds == TEXT).all():
        return True
    # The corner above an index is empty.
    cells = [as_id(cell) for cell in (top[1:] if not top[0] else top)]
    if len(set(cells)) == len(cells) and all(cell in known for cell in cells):
        return True
    header = all(map(is_whole, cells))
    if header and len(set(cells)) < len(cells):
        # Readings may repeat, but ids that do are a fault to report. They are far longer than the readings.
        below = [len(re.split("[.,]", table.texts[code])[0]) for code in np.unique(table.codes[1:20])]
        header = min(map(len, cells)) > max(below, default=0) + 1
    meaning = "the sensors' ids" if header else "readings"
    reading.guess(f"The first row of series is read as {meaning}.", f"set series_header={str(not header).lower()}")
    return header


def time_columns(table: Table, columns: list[int], reading: Reading, known: Collection[str]) -> list[int]:
    """None, one, or one of dates and one of times of day."""
    if stated := reading.options.time_column:
        if len(stated) > 2:
            raise InputError(f"time_column names {len(stated)} columns. Name one, or the date and the time of day.")
        return [table.find("time_column", name) for name in stated]
    columns = [column for column in columns if table.name(column) not in known]
    named = table.called(_TIME_NAMES, columns)
    likely = (table.text_kinds[table.codes[:100]] == TIME).any(axis=0)
    timed = [column for column in dict.fromkeys([*named, *columns]) if likely[column] and table.kind(column) == TIME]
    samples = {column: table.texts[int(table.codes[:, column].max())] for column in timed}
    clocks = [column for column in timed if CLOCK.fullmatch(samples[column])]
    dates = [column for column in timed if not CLOCK.fullmatch(samples[column])]
    whole = [column for column in dates if ":" in samples[column]]
    found = whole[:1] or dates[:1] + clocks[:1] or named[:1]
    if found and (len(found) > 1 or found[0] not in named or len({*named, *timed}) > 1):
        labels = " with ".join(table.label(column) for column in found)
        reading.guess(f"In series, {labels} is read as the time.", "set time_column")
    return found


def index_column(table: Table, columns: list[int]) -> list[int]:
    """A first column that numbers the rows of a wide table, and so stands in for the time."""
    index = row_numbers(table, columns)[:1]
    for column in index:
        texts, _ = table.distinct(column)
        if not all(map(is_whole, texts)) or len(texts) < len(table):
            raise InputError(
                f"In series, {table.label(column)} names no sensor, and holds neither times nor row numbers. Name it, "
                "set time_column or ignore, or if the first row holds readings, set series_header=false."
            )
    return index


def id_column(table: Table, columns: list[int], times: list[int], reading: Reading) -> int | None:
    """The column of ids of a long table. A wide table has none."""
    options = reading.options
    if options.layout == "wide":
        return None
    if options.id_column:
        return table.find("id_column", options.id_column)
    index = row_numbers(table, columns)
    if times and 1 < len(table) == len(table.distinct(times[0])[0]):
        columns = [column for column in columns if column not in index or len(table.distinct(column)[0]) < len(table)]
    named = table.called(ID_NAMES, columns)
    if len(named) == 1:
        return named[0]
    others = [column for column in columns if column not in index][:10]
    words = [column for column in others if table.kind(column) == TEXT]
    if times:
        repeats = 2 * len(np.unique(table.codes[:, times], axis=0)) <= len(table) + 1 and len(table) > 1
    else:
        repeats = bool(words) and words[0] == others[0]
    if named or repeats or options.layout == "long":
        for column in (*named, *words, *filter(table.could_be_ids, others)):
            if named or not times or _tells_apart(table, times, column):
                reading.guess(
                    f"series is read as a long table with the ids in {table.label(column)}.", "set id_column or layout"
                )
                return column
    if options.layout == "long":
        raise InputError("layout is 'long', but no column of series looks like the ids. Set id_column.")
    return None


def _tells_apart(table: Table, times: list[int], column: int) -> bool:
    """Whether a column differs among the rows of one time, as ids do."""
    return len(np.unique(table.codes[:, [*times, column]], axis=0)) > 0.9 * len(table)
