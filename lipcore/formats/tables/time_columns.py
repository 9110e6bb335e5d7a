"""Finds the columns that hold the time of a series."""

from collections.abc import Collection
from datetime import timedelta

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import CLOCK, NUMBER, TEXT, TIME, as_id, normalise_name, plain_spaces, words_of
from lipcore.formats.tables.id_columns import ID_NAMES, MAX_CANDIDATES
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.time_parts import MIDNIGHT, NO_DATE
from lipcore.formats.tables.zones import OFFSETS

_PART_NAMES = ("period", "interval", "minute", "hour", "day")
TIME_NAMES = (
    *("timestamp", "datetime", "time", "date", "ts", "epoch", "unixtime", "zeit", "datum", "fecha"),
    *("timestep", "step", "snapshot", "t", "sample", *_PART_NAMES),
)
_DATE_WORDS = {"date", "datum", "fecha", "yyyymmdd", "day", "tag"}
_YEAR_MONTH_DAY_NAMES = (
    ("year", "yr", "jahr", "année", "año"),
    ("month", "mo", "monat", "mois", "mes"),
    ("day", "dy", "tag", "jour", "día", "dia"),
)
_HOUR_NAMES = (
    *("hour", "hourending", "hourbeginning", "hourofday", "hr", "he", "hh", "hhmm"),
    *("stunde", "std", "heure", "hora", "ora", "uur", "time", "zeit", "uhrzeit"),
)
_MINUTE_NAMES = ("minute", "minuto", "minuut")
_MAX_COLUMNS = 6


def time_columns(table: Table, columns: list[int], context: ReadContext, known: Collection[str]) -> list[int]:
    """Return the columns that together give the time, in the order that `time_texts` takes. `known` holds node ids."""
    if requested := context.options.time_column:
        if len(requested) > _MAX_COLUMNS:
            raise InputError(
                f"time_column names {len(requested)} columns. Name one, or those of the date, then those of the time "
                "of day, and then any of the zone."
            )
        return [table.find("time_column", name) for name in requested]
    columns = [column for column in columns if table.name(column) not in known]
    columns = [column for column in columns if table.name(column) not in context.features]
    remembered = context.remembered.time_column or ()
    if remembered and _still_fit(table, recalled := table.recall(remembered), len(remembered), columns):
        return recalled
    named = table.columns_named(TIME_NAMES, columns)
    likely = (table.kinds[:100] == TIME).any(axis=0)
    candidates = [column for column in dict.fromkeys([*named, *columns]) if likely[column]]
    timed = [column for column in candidates[:MAX_CANDIDATES] if table.kind(column) == TIME]
    samples = {column: _last_time(table, column) for column in timed}
    if len(timed) > 1:
        samples = {column: NO_DATE.sub("", text) for column, text in samples.items()}
    clocks = [column for column in timed if CLOCK.fullmatch(samples[column])]
    dates = [column for column in timed if column not in clocks]
    datetimes = [column for column in dates if ":" in samples[column]]
    chosen = datetimes[:1] or dates[:1] + clocks[:1] or named[:1]
    if len(chosen) < 2 and (date := _date_columns(table, [*datetimes, *dates], columns, named)):
        within_day = clocks[:1] or _hour_columns(table, date, columns, known)
        if within_day and not _is_reading(table, within_day[0], date, columns, known):
            chosen = date + within_day
        elif len(date) > 1:
            chosen = date
    if chosen and dates:
        chosen += _zone_column(table, chosen, columns)
    if chosen and (len(chosen) > 1 or chosen[0] not in named or len({*named, *timed}) > 1):
        labels = " with ".join(table.describe_column(column) for column in chosen)
        context.guess(f"In series, {labels} is read as the time.", "set time_column")
    return chosen


def _still_fit(table: Table, recalled: list[int], count: int, columns: list[int]) -> bool:
    """Return whether the time columns of the training data are all here, and none has become a mere time of day."""
    if len(recalled) != count or not set(recalled) <= set(columns):
        return False
    if not table.names:
        return table.kind(recalled[0]) == TIME and count > 1
    if count == 1 or count > 2 or table.kind(recalled[1]) == TEXT:
        return not CLOCK.fullmatch(table.cell(0, recalled[0]))
    return _has_only_days(table, recalled[0])


def _last_time(table: Table, column: int) -> str:
    return plain_spaces(table.cell(int(np.flatnonzero(table.kinds[:, column] == TIME)[-1]), column))


def _date_columns(table: Table, dated: list[int], columns: list[int], named: list[int]) -> list[int]:
    """Return the column of dates without a time of day, or those of the year, the month and the day, or none."""
    if dated:
        return dated[:1] if _has_only_days(table, dated[0]) else []
    date = [
        column
        for column in columns[:MAX_CANDIDATES]
        if not _DATE_WORDS.isdisjoint(words_of(table.name(column))) and _has_only_days(table, column)
    ][:1]
    parts = [column for names in _YEAR_MONTH_DAY_NAMES for column in table.columns_named(names, columns)[:1]]
    if len(parts) == 3 and len(as_id(table.cell(0, parts[0]))) == 4 and table.kind(parts[1]) == NUMBER:
        date = date or parts
    # Beside a Unix time or a step, these are features.
    return [] if any(_is_whole_time(table, column) for column in named if column not in date) else date


def _is_whole_time(table: Table, column: int) -> bool:
    is_part = normalise_name(table.name(column)) in (*_PART_NAMES, *_HOUR_NAMES) and len(table.cell(0, column)) <= 4
    return table.kind(column) == NUMBER and not is_part


def _has_only_days(table: Table, column: int) -> bool:
    """Return whether a column holds dates without a time of day, or all at midnight."""
    if table.kind(column) != TIME:
        return all(len(text) in (5, 6, 8) and text.isdecimal() for text in table.sample(column))
    return all(":" not in text or MIDNIGHT.search(plain_spaces(text)) for text in table.distinct(column)[0])


def _is_reading(table: Table, hour: int, date: list[int], columns: list[int], known: Collection[str]) -> bool:
    """Return whether an hour is a reading, such as that of the day's peak, and no part of the time.

    The date alone then tells a sensor's rows apart, in a file that is not just one poll.
    """
    sensors = table.columns_named(ID_NAMES, columns) or [
        column
        for column in columns[:MAX_CANDIDATES]
        if column != hour and table.name(column) not in known and all(text in known for text in table.sample(column))
    ]
    if table.count_distinct([*date, *sensors[:1]]) < len(table):
        return False
    days = table.count_distinct(date)
    repeats_midnight = ":" in table.cell(0, date[0]) and table.distinct(hour)[0] == ["0"]
    return days > 2 or table.count_distinct([*date, hour]) > days or repeats_midnight


def _hour_columns(table: Table, date: list[int], columns: list[int], known: Collection[str]) -> list[int]:
    """Return the column of hour numbers and any of minutes. Under an unknown name, it must stand next to the date."""
    named = table.columns_named(_HOUR_NAMES, columns)
    is_wide = any(as_id(name) in known for name in table.names or ())
    beside = [max(date) + 1] if is_wide and max(date) + 1 in columns else []
    for column in (*named, *beside):
        if column in date or table.kind(column) != NUMBER or normalise_name(table.name(column)) in ID_NAMES:
            continue
        texts = set(map(as_id, table.distinct(column)[0]))
        if not all(text.isdecimal() and len(text) <= 4 for text in texts):
            continue
        if column in named and {*map(len, texts)} == {4}:
            return [column]
        # The 25th hour of a day on which the clocks go back gets an error that names its row.
        if max(map(int, texts)) <= 25 and (column in named or "23" in texts):
            return [column, *table.columns_named(_MINUTE_NAMES, columns)[:1]]
    return []


def _zone_column(table: Table, times: list[int], columns: list[int]) -> list[int]:
    """Return a column that holds a pair such as EDT and EST, if it tells apart the hour that a clock change repeats."""
    for column in columns[:MAX_CANDIDATES]:
        if table.cell(0, column) in OFFSETS and OFFSETS.keys() >= {*(zones := table.distinct(column)[0])}:
            offsets = [OFFSETS[zone] for zone in zones]
            is_pair = max(offsets) - min(offsets) == timedelta(hours=1)
            if is_pair and table.count_distinct([*times, column]) > table.count_distinct(times):
                return [column]
    return []
