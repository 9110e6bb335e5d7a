"""Cells to numbers, with either decimal mark."""

import re
from collections.abc import Sequence

import numpy as np

from lipcore.formats.reading import Reading
from lipcore.formats.tables.cells import BLANK, NUMBER, TRUTH, plain_number
from lipcore.formats.tables.table import Table
from lipcore.graph.arrays import Array, Bools, first
from lipcore.numerics.rounding import FLOAT32_MAX

_MARKS = {"point": (".", ","), "comma": (",", ".")}
"""The decimal mark, and then the mark that may group thousands."""

_SPELLINGS = {
    name: re.compile(
        rf"[-+]?(?:(?:\d*|[1-9]\d{{0,2}}(?:[{group}' ’]\d{{3}})+)(?:[{mark}]\d*)?(?:e[-+]?\d+)?|inf|infinity)", re.ASCII
    )
    for name, (mark, group) in _MARKS.items()
}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_numbers(
    table: Table, columns: Sequence[int], reading: Reading, *, missing: float | str | None = None, finite: bool = True
) -> Array:
    """[rows, columns] as float64, with NaN for a blank cell and for `missing`."""
    codes = table.codes[:, columns]
    used = np.flatnonzero(np.bincount(codes.ravel(), minlength=1))
    numeric = used[table.text_kinds[used] == NUMBER]
    spelt = [plain_number(table.texts[code]) for code in numeric]

    def refuse(wrong: Bools, complaint: str) -> None:
        if (found := wrong[codes]).any():
            row, column = first(found)
            raise table.fault(row, columns[column], complaint)

    mark = _decimal_mark(table, spelt, reading)
    values = np.full(len(table.texts), np.nan)
    values[numeric] = [_number(text, mark) for text in spelt]
    absent = table.text_kinds == BLANK
    if missing is not None:
        marked = _marked(table, values, missing)
        if not marked[used].any():
            reading.warn(f"No reading in {table.file} is the missing_value, {missing!r}.")
        absent |= marked
    if table.separator is None or reading.options.decimal is None:
        doubtful = np.zeros(len(values), bool)
        doubtful[numeric] = [_MARKS[mark][1] in text and bool(_EITHER.fullmatch(text)) for text in spelt]
        refuse(doubtful & ~absent, "whose mark may be decimal or may group thousands. Set decimal to point or comma.")
    refuse(
        np.isnan(values) & ~absent & (table.text_kinds == NUMBER),
        f"but numbers here have a decimal {mark}. Write them all in one way, or set decimal.",
    )
    refuse(
        np.isnan(values) & ~absent,
        "but must be a number. Correct it, empty it if it is missing, or remove a row of units or totals.",
    )
    values[absent] = np.nan
    if finite:
        refuse(np.abs(values) > FLOAT32_MAX, "but must be finite and within ±3.4e38. Correct it, or empty it.")
    return np.asarray(values[codes])


def _number(text: str, mark: str) -> float:
    if text in TRUTH:
        return float(TRUTH[text])
    if not _SPELLINGS[mark].fullmatch(text):
        return np.nan
    decimal, group = _MARKS[mark]
    try:
        return float(text.replace(group, "").replace(" ", "").replace("'", "").replace("’", "").replace(decimal, "."))
    except ValueError:
        return np.nan


def _marked(table: Table, values: Array, missing: float | str) -> Bools:
    if isinstance(missing, str):
        number = _number(plain_number(missing).replace(",", "."), "point")
        return np.asarray((values == number) | [text == missing for text in table.texts])
    return np.asarray(values == missing)


def _decimal_mark(table: Table, spelt: list[str], reading: Reading) -> str:
    """The mark of most of the numbers that can be read in only one way."""
    if table.separator is None:
        return "point"
    if reading.options.decimal:
        return reading.options.decimal
    if table.separator != ";" and not any("," in text for text in spelt):
        return "point"
    marked = [text for text in spelt if "," in text or "." in text]
    votes = [text.rfind(",") > text.rfind(".") for text in marked if not _EITHER.fullmatch(text)]
    if 2 * sum(votes) > len(votes):
        reading.guess(f"Numbers in {table.file} are read with a decimal comma.", "set decimal=point")
        return "comma"
    if marked and not votes:
        reading.warn(
            f"The point in numbers of {table.file} such as {marked[0]} is read as decimal, as by decimal=point."
        )
    return "point"
