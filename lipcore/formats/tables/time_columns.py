"""Finds the columns that hold the time of a series."""

from collections.abc import Collection

import numpy as np

from lipcore.errors import InputError
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import CLOCK, MIDNIGHT, NUMBER, TIME, as_id, normalise_name
from lipcore.formats.tables.id_columns import ID_NAMES
from lipcore.formats.tables.table import Table

TIME_NAMES = (
    *("timestamp", "datetime", "time", "date", "ts", "epoch", "unixtime", "zeit", "datum", "fecha"),
    *("timestep", "step", "snapshot", "t", "sample", "period", "interval", "minute", "hour", "day"),
)
_DATE_NAMES = ("date", "datum", "fecha", "yyyymmdd")
_HOUR_NAMES = (
    "hour",
    "hourending",
    "hourofday",
    "hr",
    "he",
    "hh",
    "stunde",
    "heure",
    "hora",
    "ora",
    "uur",
    "time",
    "zeit",
)
_MINUTE_NAMES = ("minute", "minuto", "minuut")


def time_columns(table: Table, columns: list[int], context: ReadContext, known: Collection[str]) -> list[int]:
    """Return no column, one of times, or one of dates and then those of the time of day. `known` holds node ids."""
    if requested := context.options.time_column:
        if len(requested) > 3:
            raise InputError(
                f"time_column names {len(requested)} columns. Name one, or the date and the time of day, or the date, "
                "the hour and the minute."
            )
        return [table.find("time_column", name) for name in requested]
    columns = [column for column in columns if table.name(column) not in known]
    remembered = context.remembered.time_column or ()
    if remembered and _still_fit(table, recalled := table.recall(remembered), len(remembered), columns):
        return recalled
    named = table.columns_named(TIME_NAMES, columns)
    likely = (table.kinds[:100] == TIME).any(axis=0)
    timed = [column for column in dict.fromkeys([*named, *columns]) if likely[column] and table.kind(column) == TIME]
    samples = {column: _last_time(table, column) for column in timed}
    clocks = [column for column in timed if CLOCK.fullmatch(samples[column])]
    dates = [column for column in timed if not CLOCK.fullmatch(samples[column])]
    datetimes = [column for column in dates if ":" in samples[column]]
    chosen = datetimes[:1] or dates[:1] + clocks[:1] or named[:1]
    days = [*datetimes, *dates, *table.columns_named(_DATE_NAMES, columns)][:1]
    if len(chosen) == 1 and days and _has_only_days(table, days[0]):
        within_day = (clocks[:1] if dates else []) or _hour_columns(table, days[0], columns, known)
        if within_day and not _is_daily(table, days[0], columns):
            chosen = days + within_day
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
    return not CLOCK.fullmatch(table.cell(0, recalled[0])) and (count == 1 or _has_only_days(table, recalled[0]))


def _last_time(table: Table, column: int) -> str:
    return table.cell(int(np.flatnonzero(table.kinds[:, column] == TIME)[-1]), column)


def _has_only_days(table: Table, column: int) -> bool:
    """Return whether a column holds dates without a time of day, or all at midnight."""
    if table.kind(column) == NUMBER:
        return all(len(text) in (5, 6, 8) and text.isdecimal() for text in table.sample(column))
    return all(":" not in text or MIDNIGHT.search(text) for text in table.distinct(column)[0])


def _is_daily(table: Table, date: int, columns: list[int]) -> bool:
    """Return whether the date alone tells a sensor's rows apart. An hour beside it is then a reading."""
    key = [date, *table.columns_named(ID_NAMES, columns)[:1]]
    return table.count_distinct([date]) > 2 and table.count_distinct(key) == len(table)


def _hour_columns(table: Table, date: int, columns: list[int], known: Collection[str]) -> list[int]:
    """Return the column of hour numbers and any of minutes. Under an unknown name, it must stand next to the date."""
    named = table.columns_named(_HOUR_NAMES, columns)
    is_wide = any(as_id(name) in known for name in table.names or ())
    beside = [date + 1] if is_wide and date + 1 in columns else []
    for column in (*named, *beside):
        if table.kind(column) != NUMBER or normalise_name(table.name(column)) in ID_NAMES:
            continue
        hours = set(map(as_id, table.distinct(column)[0]))
        fits = all(text.isdecimal() and len(text) < 3 and int(text) <= 24 for text in hours)
        if column in named or (fits and "23" in hours):
            return [column, *table.columns_named(_MINUTE_NAMES, columns)[:1]] if fits else []
    return []
