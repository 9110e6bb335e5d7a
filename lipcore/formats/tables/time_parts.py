"""Joins the cells that together give a time, such as a date and an hour number, into one text."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import CLOCK, NUMBER, as_id, plain_spaces
from lipcore.formats.tables.table import Table
from lipcore.graph.arrays import Ints, first

SPREADSHEET_EPOCH = datetime(1899, 12, 30)
MIDNIGHT = re.compile(r"[ T,_]{1,3}(?:00?:00(?::00)?(?:\.0+)?|12:00(?::00)? ?[Aa][Mm])(Z|[+-]\d\d:?\d\d| ?UTC)?$")
NO_DATE = re.compile(r"^(?:1899-12-3[01]|1900-01-01)[ T]")
"""What spreadsheets, databases and pandas write before a time of day that has no date."""

_ZONE = re.compile("[A-Z]{3,5}")
_PERIOD = re.compile(r"(.{0,40}:\d\d.{0,20}?) [-–] .{0,40}:\d\d(.{0,20})")
_PERIOD_OR_OFFSET = re.compile(r"(\d\d?):(\d\d)-(\d\d?):(\d\d)$")
_MINUTES_PER_DAY = 1440


def time_texts(table: Table, columns: Sequence[int], context: ReadContext) -> tuple[list[str], Ints]:
    """Do what `Table.distinct` does, for the time that these columns give.

    They are a time; or a date, or a year, month and day, with perhaps a time of day, or an hour and a minute. A zone's
    abbreviation may follow. Hour h is h:00, so hours from 1 to 24 give the end of each hour, and 0 to 23 its start.
    """
    parts = [_starts_of_periods(table, column, context) for column in columns]
    inverse = table.distinct(columns[0])[1]
    if len(columns) == 1:
        return parts[0], inverse
    for column, texts in zip(columns[1:], parts[1:], strict=True):
        inverse = pd.factorize(inverse * len(texts) + table.distinct(column)[1])[0]
    rows = np.flatnonzero(np.diff(np.maximum.accumulate(inverse), prepend=-1))
    context.check_table(table.file, cells=len(table.cells), texts=len(rows) * len(columns))
    cells = [
        np.array(list(map(as_id, texts)), object)[table.distinct(column)[1][rows]]
        for column, texts in zip(columns, parts, strict=True)
    ]
    dated = 3 if len(columns) >= 3 and re.fullmatch("[0-9]{4}", cells[0][0]) else 1
    zones = cells.pop() if len(columns) > dated and _ZONE.fullmatch(cells[-1][0]) else [""] * len(rows)
    dates = list(map(_date, *cells[:dated]))
    if dated == 1 and table.kind(columns[0]) == NUMBER:
        context.guess(f"The date {cells[0][0]} in {table.file} is read as {dates[0]}.", "write it in full")
    if clocks := list(map(_clock, *cells[dated:])) if cells[dated:] else []:
        if (wrong := np.array([not CLOCK.fullmatch(clock) for clock in clocks])).any():
            complaint = "but must be a time of day such as 08:05, or an hour from 0 to 24. Correct that row's time."
            raise table.cell_error(rows[first(wrong)[0]], columns[dated], complaint)
        dates = list(map(_at_time_of_day, dates, clocks))
    return [f"{date} {zone}".rstrip() for date, zone in zip(dates, zones, strict=True)], inverse


def _date(*cells: str) -> str:
    """Write a year, month and day, 20250513, 250513 or a spreadsheet's day number as an ISO date."""
    if len(cells) > 1:
        return "-".join(cell.zfill(2) for cell in cells)
    (digits,) = cells
    if not re.fullmatch("[0-9]{5,6}|[0-9]{8}", digits):
        return digits
    if len(digits) == 5:
        return (SPREADSHEET_EPOCH + timedelta(int(digits))).date().isoformat()
    year = digits[:-4] if len(digits) == 8 else datetime.strptime(digits[:2], "%y").year
    return f"{year}-{digits[-4:-2]}-{digits[-2:]}"


def _clock(*cells: str) -> str:
    """Write an hour and a minute, an hour, or 0805 as a time of day."""
    if len(cells) > 1:
        return ":".join(cell and cell.zfill(2) for cell in cells)
    (text,) = cells
    if re.fullmatch("([01]?[0-9]|2[0-4])|[0-9]{4}", text):
        return f"{text[:2]}:{text[2:] or '00'}"
    return NO_DATE.sub("", text)


def _at_time_of_day(date: str, clock: str) -> str:
    midnight = MIDNIGHT.search(date)
    return f"{date[: midnight.start()]} {clock}{midnight[1] or ''}" if midnight else f"{date} {clock}"


def _starts_of_periods(table: Table, column: int, context: ReadContext) -> list[str]:
    """Return a column's distinct texts, in which a period such as 07:00 - 08:00 has become its start."""
    texts = list(map(plain_spaces, table.distinct(column)[0]))
    if _are_periods_without_spaces(texts):
        starts = [text.rpartition("-")[0] for text in texts]
    elif _PERIOD.fullmatch(texts[0]):
        starts = list(map(_start, texts))
    else:
        return texts
    context.warn(f"In {table.file}, a period such as {texts[0]} is read as its start.")
    return starts


def _start(text: str) -> str:
    """A zone that stands only after the end of a period is that of its start too."""
    period = _PERIOD.fullmatch(text)
    if not period or (period[1][-1].isdigit() and re.search("(?i)[ap]m", period[2])):
        return text
    return period[1] + period[2] * period[1][-1].isdigit()


def _are_periods_without_spaces(texts: list[str]) -> bool:
    """07:00-08:00 is also a time with a UTC offset. They are periods if all have one length, of up to an hour."""
    lengths = set()
    for text in texts:
        if not (period := _PERIOD_OR_OFFSET.search(text[-11:])):
            return False
        start_hour, start_minute, end_hour, end_minute = map(int, period.groups())
        lengths.add((60 * (end_hour - start_hour) + end_minute - start_minute) % _MINUTES_PER_DAY)
    return len(lengths) == 1 and 0 < lengths.pop() <= 60 and len({text[-5:] for text in texts}) > 1
