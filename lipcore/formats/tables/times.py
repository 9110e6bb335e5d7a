"""Parses the time column of a series, and assigns each row to a snapshot."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from lipcore.errors import InputError, show
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import CLOCK, DIGIT_DATE, NUMBER, OTHER_DATE, as_id, normalise_name
from lipcore.formats.tables.numbers import read_numbers
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.time_parts import SPREADSHEET_EPOCH, time_texts
from lipcore.formats.tables.zones import (
    ABBREVIATION,
    UnknownZoneError,
    in_named_zone,
    with_fixed_offset,
    with_iso_offset,
    zone_of,
)
from lipcore.graph.arrays import Array, Ints, first

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LIKELY_SECONDS = (3e8, 5e9)
_LIKELY_DAYS = (20_000, 80_000)
_MAX_LENGTH = 100
_DIGITS = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))((?:\d\d){0,3})")
_END_OF_DAY = re.compile(r"(?<=[ T,_])24:00(?::00(?:\.0+)?)?(?![:.\d])")
_STEP_NAMES = ("step", "timestep", "snapshot", "index", "sample", "period")
_NOT_A_TIME = "but must be a time such as 2024-03-01 08:05. Correct it, or remove a row that holds no readings."

_MakeError = Callable[[int, str], InputError]


@dataclass(frozen=True)
class Times:
    snapshot: Ints
    """For each row, the index of its snapshot in time order."""
    timestamps: list[str] | None = None


def read_times(table: Table, columns: Sequence[int], sensor: Ints, context: ReadContext) -> Times:
    """Parse the columns that together give the time. `sensor` is each row's node index."""
    texts, inverse = time_texts(table, columns, context)
    zone = zone_of(context)
    remembered = context.remembered

    def make_error(position: int, complaint: str) -> InputError:
        joined = f"which gives {show(texts[position])} with the cells beside it, " * (len(columns) > 1)
        return table.cell_error(first(inverse == position)[0], columns[0], joined + complaint)

    if len(columns) == 1 and table.kind(columns[0]) == NUMBER:
        values = np.empty(len(texts))
        values[inverse] = read_numbers(table, columns, context)[:, 0]
        if np.isnan(values).any():
            raise make_error(first(np.isnan(values))[0], _NOT_A_TIME)
        unit = context.options.time_unit
        if unit is None and table.recall(remembered.time_column) == columns:
            unit = remembered.time_unit
        unit = unit or _guess_unit(table, columns[0], texts, values, context)
        if unit == "step":
            return _steps(table, values, inverse, context)
        moments = _parse_all(
            lambda position: _from_number(texts[position], values[position], unit), len(texts), make_error
        )
    elif all(CLOCK.fullmatch(text) for text in texts):
        return _times_of_day(table, texts, inverse, make_error, context)
    else:
        day_first = _is_day_first(table, texts, make_error, context)
        moments = _parse_all(lambda position: _from_text(texts[position], day_first, zone), len(texts), make_error)

    if zone:
        moments, inverse = _localise(moments, inverse, sensor, zone, make_error)
    if (differs := np.array([(moment.tzinfo is None) != (moments[0].tzinfo is None) for moment in moments])).any():
        raise make_error(
            first(differs)[0], f"unlike {show(texts[0])}. Give all times a UTC offset or none, or set time_zone."
        )
    ordered = sorted({moments[position] for position in np.flatnonzero(np.bincount(inverse)).tolist()})
    position_of = {moment: position for position, moment in enumerate(ordered)}
    snapshot = np.array([position_of.get(moment, -1) for moment in moments])[inverse]
    return Times(snapshot, [moment.isoformat() for moment in ordered])


def _parse_all(parse: Callable[[int], datetime], count: int, make_error: _MakeError) -> list[datetime]:
    moments = []
    for position in range(count):
        try:
            moments.append(parse(position))
        except UnknownZoneError as error:
            raise make_error(position, str(error)) from None
        except (ValueError, OverflowError, OSError):
            raise make_error(position, _NOT_A_TIME) from None
    return moments


def _guess_unit(table: Table, column: int, texts: list[str], values: Array, context: ReadContext) -> str:
    """Guess whether numeric times are Unix times, YYYYMMDD digits, spreadsheet serial dates or step counts."""
    low = values.min()
    high = values.max()
    name = normalise_name(table.name(column))
    units = [
        unit for unit, per in _PER_SECOND.items() if _LIKELY_SECONDS[0] <= low / per <= high / per <= _LIKELY_SECONDS[1]
    ]
    if name in _STEP_NAMES and not units:
        return "step"
    if all(_DIGITS.fullmatch(as_id(text)) for text in texts):
        unit = "digits"
        meaning = "the digits of a date"
    elif units:
        unit = units[0]
        meaning = f"Unix time in {units[0]}"
    elif _LIKELY_DAYS[0] <= low <= high <= _LIKELY_DAYS[1] and ("dat" in name or (values % 1).any()):
        unit = "spreadsheet"
        meaning = "a spreadsheet's day numbers"
    else:
        unit = "step"
        meaning = "a count that gives only the order"
    context.guess(f"In {table.file}, {table.describe_column(column)} is read as {meaning}.", "set time_unit")
    return unit


def _from_number(text: str, value: float, unit: str) -> datetime:
    if unit == "spreadsheet":
        return SPREADSHEET_EPOCH + timedelta(seconds=round(value * 86_400))
    if unit != "digits":
        return datetime.fromtimestamp(value / _PER_SECOND[unit], UTC)
    digits = as_id(text)
    return datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}")


def _steps(table: Table, values: Array, inverse: Ints, context: ReadContext) -> Times:
    ordered, snapshot = np.unique(values, return_inverse=True)
    steps = np.diff(ordered)
    if len(steps) and (gaps := steps > 1.5 * np.median(steps)).any():
        context.warn(
            f"The steps of {table.file} have {gaps.sum()} gap(s), the first after {ordered[first(gaps)[0]]:g}. "
            "Without timestamps, the snapshots count as evenly spaced."
        )
    return Times(snapshot[inverse])


def _times_of_day(table: Table, texts: list[str], inverse: Ints, make_error: _MakeError, context: ReadContext) -> Times:
    moments = _parse_all(
        lambda position: _from_text(f"2000-01-01 {texts[position]}", False, None), len(texts), make_error
    )
    seconds = np.array([(moment.replace(tzinfo=None) - datetime(2000, 1, 1)).total_seconds() for moment in moments])
    if (falls := np.diff(seconds) < 0).any():
        raise make_error(
            first(falls)[0] + 1, "which has no date and is before an earlier row. Add the date to every time."
        )
    context.warn(f"The times in {table.file} have no date, so they give only the order of the snapshots.")
    return _steps(table, seconds, inverse, context)


def _is_day_first(table: Table, texts: list[str], make_error: _MakeError, context: ReadContext) -> bool:
    """Decide whether dates that end in the year start with the day. Ambiguous dates are refused."""
    if context.options.day_first is not None:
        return context.options.day_first
    dates = {
        index: date for index, text in enumerate(texts) if not text[:4].isdigit() and (date := DIGIT_DATE.match(text))
    }
    if not dates:
        return False
    days = [position for position, date in dates.items() if int(date[1]) > 12]
    months = [position for position, date in dates.items() if int(date[3]) > 12]
    if days and months:
        raise make_error(
            months[0], f"with the month first, but {show(texts[days[0]])} has the day first. Use one order."
        )
    position, date = next(iter(dates.items()))
    if not days and not months and context.remembered.day_first is not None:
        return context.remembered.day_first
    if not days and not months and date[2] != ".":
        raise make_error(
            position, "and no date shows whether the day or the month comes first. Set day_first to true or false."
        )
    order = "month, day, year" if months else "day, month, year"
    context.guess(f"Dates in {table.file} such as {date[0]} are read as {order}.", "set day_first")
    context.remember(day_first=not months)
    return not months


def _from_text(text: str, day_first: bool, zone: ZoneInfo | None) -> datetime:
    if len(text) > _MAX_LENGTH:
        raise ValueError(text)
    if len(text) >= 16 and text[4] == text[7] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    text = with_iso_offset(text)
    if (start_of_day := _END_OF_DAY.sub("00:00", text)) != text:
        return _from_text(start_of_day, day_first, zone) + timedelta(days=1)
    if named := ABBREVIATION.search(text):
        return in_named_zone(_from_text(text[: named.start()] + text[named.end() :], day_first, zone), named[1], zone)
    if date := DIGIT_DATE.match(text):
        left, _, middle, right = date.groups()
        year, month, day = (
            (left, middle, right) if len(left) == 4 else (right, middle, left) if day_first else (right, left, middle)
        )
        clock = text[date.end() :].lstrip(" T,_") or "00:00"
        clock = f"0{clock}" if clock[1:2] == ":" else clock
        text = f"{year if len(year) == 4 else datetime.strptime(year, '%y').year}-{month:0>2}-{day:0>2} {clock}"
    elif not OTHER_DATE.match(text):
        raise ValueError(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        # pandas would drop what it cannot place, and read a zone's letters as this machine's zone.
        if (date and ":" not in text) or re.search(r"[\d ](?!UTC|GMT|[AP]M)[A-Z]{2,5}$", text):
            raise
    moment = pd.Timestamp(text).to_pydatetime(warn=False)
    return with_fixed_offset(moment) if moment.tzinfo else moment


def _localise(
    moments: list[datetime], inverse: Ints, sensor: Ints, zone: ZoneInfo, make_error: _MakeError
) -> tuple[list[datetime], Ints]:
    """Localise the times to a zone, and resolve the hour that repeats when daylight saving time ends.

    Returns all times with fold=0 followed by all with fold=1, and each row's index in that list. A node's second row at
    a repeated time gets the later one.
    """

    def local(position: int, fold: int) -> datetime:
        moment = moments[position]
        return with_fixed_offset(moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone, fold=fold))

    earlier = _parse_all(lambda position: local(position, 0), len(moments), make_error)
    later = _parse_all(lambda position: local(position, 1), len(moments), make_error)
    for position, (first_fold, second_fold) in enumerate(zip(earlier, later, strict=True)):
        if second_fold < first_fold:
            raise make_error(position, f"a time that the clocks of {zone.key} skip. Correct it, or time_zone.")
    newest_first = earlier[inverse[0]] > earlier[inverse[-1]]
    repeated = pd.DataFrame({"time": inverse, "sensor": sensor}).duplicated(keep="last" if newest_first else "first")
    return earlier + later, inverse + len(moments) * repeated.to_numpy()
