"""Parses cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lipcore.formats.reading import Marker, ReadContext, marker_number
from lipcore.formats.tables.cells import BLANK, BOOLEANS, NUMBER, cell_kind, normalise_number
from lipcore.formats.tables.table import Table
from lipcore.formats.tables.text_arrays import TEXT_TYPE, Texts, to_list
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
_AMBIGUOUS_SHAPE = re.compile(r"[-+]?\d{1,3}[.,]\d{3}")
_PLAIN_SHAPE = re.compile(r"-?9+(?:[.,]9+)?(?:[eE][-+]?99?)?")
"""pyarrow converts the numbers of this shape, and Python the few others."""


class _Cells:
    """Some columns of a table as one flat list, column after column."""

    def __init__(self, table: Table, columns: Sequence[int]) -> None:
        self.texts = pa.chunked_array([table.column(column) for column in columns], TEXT_TYPE)
        self.kinds = table.kinds.T[columns].ravel()
        self._codes = table.codes.T[columns].ravel()
        self._shapes = table.shapes
        self._used = pa.array(self._codes).unique().to_numpy()

    def numbers(self, test: Callable[[str], object]) -> Bools:
        """Return a mask of the numbers whose shape passes a test."""
        passes = [cell_kind(shape := self._shapes[code]) == NUMBER and bool(test(shape)) for code in self._used]
        if len(set(passes)) < 2:
            return np.full(len(self._codes), any(passes))
        by_code = np.zeros(len(self._shapes), bool)
        by_code[self._used] = passes
        return np.asarray(by_code.take(self._codes))

    def select(self, mask: Bools) -> Texts:
        return self.texts if mask.all() else self.texts.filter(mask)


def read_numbers(
    table: Table, columns: Sequence[int], context: ReadContext, *, readings: bool = False, finite: bool = True
) -> Array:
    """Return float64 values [rows, columns], with NaN for a blank cell, and in `readings` for a `missing_value`."""
    cells = _Cells(table, columns)

    def refuse(wrong: Bools, complaint: str) -> None:
        if wrong.any():
            row, column = first(wrong.reshape(len(columns), -1).T)
            raise table.cell_error(row, columns[column], complaint)

    plain = cells.numbers(_PLAIN_SHAPE.fullmatch)
    has_comma = cells.numbers(lambda shape: "," in normalise_number(shape))
    texts = cells.select(plain)
    values = _to_floats(pc.replace_substring(texts, ",", ".") if has_comma.any() else texts, plain)

    markers = context.markers if readings else ()
    spelt: dict[Marker, Bools] = {marker: _spelt_as(cells, marker) for marker in markers if isinstance(marker, str)}
    absent = np.logical_or.reduce([cells.kinds == BLANK, *spelt.values()])
    mark = "point"
    if has_comma.any() or table.origin.separator not in (None, ",") or context.options.decimal:
        ambiguous = cells.numbers(lambda shape: _AMBIGUOUS_SHAPE.fullmatch(normalise_number(shape)))
        ambiguous &= ~(np.abs(values) < 1)
        mark, is_sure = _decimal_mark(table, cells, ~absent, ambiguous, has_comma, context)
        grouped = cells.numbers(lambda shape: _MARKS[mark][1] in normalise_number(shape))
        plain &= ~grouped
        if not is_sure:
            complaint = "whose mark may be decimal or may group thousands. Set decimal to point or comma."
            refuse(ambiguous & grouped & ~absent, complaint)
        if readings and (mark == "comma" or has_comma.any()) and not table.origin.typed:
            context.remember(decimal=mark)
    if (others := (cells.kinds == NUMBER) & ~plain).any():
        encoded = cells.select(others).combine_chunks().dictionary_encode()
        context.check_table(table.file, cells=len(table.cells), texts=len(encoded.dictionary))
        parsed = [_parse_number(normalise_number(text), mark) for text in to_list(encoded.dictionary)]
        values[others] = np.array(parsed)[encoded.indices.to_numpy()]
    for marker in markers:
        marked = (values == marker_number(marker)) | spelt.get(marker, False)
        context.note_marker(table.file, marker, int(np.count_nonzero(marked)))
        absent |= marked

    if (unread := np.isnan(values) & ~absent).any():
        complaint = f"but numbers here have a decimal {mark}. Write them all in one way, or set decimal."
        refuse(unread & (cells.kinds == NUMBER), complaint)
        remedy = "set missing_value to it if it is missing, add its column to ignore" if readings else "empty it"
        refuse(unread, f"but must be a number. Correct it, {remedy}, or remove a row of units or totals.")
    values[absent] = np.nan
    if finite:
        wrong = (values > FLOAT32_MAX) | (values < -FLOAT32_MAX)
        refuse(wrong, "but must be finite and within ±3.4e38. Correct it, or empty it.")
    return np.ascontiguousarray(values.reshape(len(columns), -1).T)


def _to_floats(texts: Texts, where: Bools) -> Array:
    """Return the numbers at the true entries of `where`, and NaN at the others."""
    numbers = np.concatenate([np.zeros(0), *(chunk.to_numpy() for chunk in texts.cast("float64").chunks)])
    if len(numbers) == len(where):
        return numbers
    values = np.full(len(where), np.nan)
    values[where] = numbers
    return values


def _spelt_as(cells: _Cells, marker: str) -> Bools:
    return np.asarray(pc.equal(cells.texts, marker).to_numpy())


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


def _decimal_mark(
    table: Table, cells: _Cells, present: Bools, ambiguous: Bools, has_comma: Bools, context: ReadContext
) -> tuple[str, bool]:
    """Return the decimal mark, and whether it is sure enough to read a number such as 1,250 by.

    It is the one in the options, or that most of the unambiguous numbers use, or that the training data used.
    """
    has_point = cells.numbers(lambda shape: "." in normalise_number(shape))
    if table.origin.typed and (has_point.any() or not has_comma.any()):
        return "point", False
    if context.options.decimal:
        return context.options.decimal, True
    votes = (has_comma | has_point) & present & ~ambiguous
    for_comma = votes & cells.numbers(lambda shape: shape.rfind(",") > shape.rfind("."))
    remembered = context.remembered.decimal if table.file in ("series", "nodes") else None
    mark = "comma" if 2 * np.count_nonzero(for_comma) > np.count_nonzero(votes) else "point"
    if remembered and not votes.any() and ambiguous.any():
        context.guess(f"As in training, numbers in {table.file} are read with a decimal {remembered}.", "set decimal")
        return remembered, True
    if mark == "comma":
        context.guess(f"Numbers in {table.file} are read with a decimal comma.", "set decimal=point")
    elif ambiguous.any() and not votes.any() and (table.origin.separator == ";" or has_comma.any()):
        example = cells.texts[int(ambiguous.argmax())]
        context.warn(f"The point in numbers of {table.file} such as {example} is read as decimal, as by decimal=point.")
    return mark, mark == remembered
