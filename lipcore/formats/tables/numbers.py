"""Parses cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence

import numpy as np

from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import BLANK, BOOLEANS, NUMBER, normalise_number
from lipcore.formats.tables.table import Table
from lipcore.graph.arrays import Array, Bools, first
from lipcore.numerics.rounding import FLOAT32_MAX

_MARKS = {"point": (".", ","), "comma": (",", ".")}
"""For each convention: the decimal mark and the thousands separator."""

_NUMBER_PATTERNS = {
    name: re.compile(
        rf"[-+]?(?:(?:\d*|[1-9]\d{{0,2}}(?:[{group}' ’]\d{{3}})+)(?:[{mark}]\d*)?(?:e[-+]?\d+)?|inf|infinity)", re.ASCII
    )
    for name, (mark, group) in _MARKS.items()
}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_numbers(
    table: Table,
    columns: Sequence[int],
    context: ReadContext,
    *,
    missing: float | str | None = None,
    finite: bool = True,
) -> Array:
    """Return float64 values [rows, columns], with NaN for a blank cell and for the marker `missing`."""
    codes = table.codes[:, columns]
    used = np.flatnonzero(np.bincount(codes.ravel(), minlength=1))
    numeric = used[table.text_kinds[used] == NUMBER]
    number_texts = [normalise_number(table.texts[code]) for code in numeric]

    def refuse(wrong: Bools, complaint: str) -> None:
        if (wrong_cells := wrong[codes]).any():
            row, column = first(wrong_cells)
            raise table.cell_error(row, columns[column], complaint)

    mark = _decimal_mark(table, number_texts, context)
    values = np.full(len(table.texts), np.nan)
    values[numeric] = [_parse_number(text, mark) for text in number_texts]
    absent = table.text_kinds == BLANK
    if missing is not None:
        marked = _equals_marker(table, values, missing)
        if not marked[used].any():
            context.warn(f"No reading in {table.file} is the missing_value, {missing!r}.")
        absent |= marked
    if table.separator is None or context.options.decimal is None:
        ambiguous = np.zeros(len(values), bool)
        ambiguous[numeric] = [_MARKS[mark][1] in text and bool(_AMBIGUOUS.fullmatch(text)) for text in number_texts]
        refuse(ambiguous & ~absent, "whose mark may be decimal or may group thousands. Set decimal to point or comma.")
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


def _parse_number(text: str, mark: str) -> float:
    if text in BOOLEANS:
        return float(BOOLEANS[text])
    if not _NUMBER_PATTERNS[mark].fullmatch(text):
        return np.nan
    decimal, group = _MARKS[mark]
    try:
        return float(text.replace(group, "").replace(" ", "").replace("'", "").replace("’", "").replace(decimal, "."))
    except ValueError:
        return np.nan


def _equals_marker(table: Table, values: Array, missing: float | str) -> Bools:
    if isinstance(missing, str):
        number = _parse_number(normalise_number(missing).replace(",", "."), "point")
        return np.asarray((values == number) | [text == missing for text in table.texts])
    return np.asarray(values == missing)


def _decimal_mark(table: Table, number_texts: list[str], context: ReadContext) -> str:
    """Return the decimal mark that most of the unambiguous numbers use."""
    if table.separator is None:
        return "point"
    if context.options.decimal:
        return context.options.decimal
    if table.separator != ";" and not any("," in text for text in number_texts):
        return "point"
    marked = [text for text in number_texts if "," in text or "." in text]
    votes = [text.rfind(",") > text.rfind(".") for text in marked if not _AMBIGUOUS.fullmatch(text)]
    if 2 * sum(votes) > len(votes):
        context.guess(f"Numbers in {table.file} are read with a decimal comma.", "set decimal=point")
        return "comma"
    if marked and not votes:
        context.warn(
            f"The point in numbers of {table.file} such as {marked[0]} is read as decimal, as by decimal=point."
        )
    return "point"
