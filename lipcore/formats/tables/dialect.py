"""Guesses from the first lines of delimited text what separates its cells, and where its table starts."""

import csv
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from statistics import mode

from lipcore.errors import InputError, show
from lipcore.formats.tables.cells import TEXT, cell_kind
from lipcore.formats.tables.table import Origin

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
"""In the order in which they are tried: a comma between semicolons is a decimal mark, and a space is often text."""

FENCE = "```"

_SAMPLE_ROWS = 100
_COMMENT_PREFIXES = ("#", "%", FENCE)
_LINE = re.compile(rb".*\n|.+")


def _lines(text: bytes, start: int) -> Iterator[str]:
    return (line[0].decode() for line in islice(_LINE.finditer(text), start, None))


def line_offset(text: bytes, line: int) -> int:
    """Return the index at which a line starts. The first is line 0."""
    return sum(len(above[0]) for above in islice(_LINE.finditer(text), line))


def guess_separator(text: bytes, start: int, *, usual: str | None = None) -> str:
    """Return the first separator that occurs outside quotes in most of a sample of lines. `usual` is tried first."""
    lines = (
        line.strip(" \n") for line in _lines(text, start) if line.strip() and not line.startswith(_COMMENT_PREFIXES)
    )
    sample = [re.sub(r'"[^"]*"', "_", line) for line in islice(lines, _SAMPLE_ROWS)]
    body = sample[len(sample) // 2 :]
    found = [mark for mark in SEPARATORS.values() if 2 * sum(mark in line for line in body) > len(body)]
    if usual and usual != "space" and SEPARATORS[usual] in found and SEPARATORS[usual] in sample[0]:
        return SEPARATORS[usual]
    between_lists = [mark for mark in found[1:] if mark != " " and _separates_lists(sample, mark, found[0])]
    return (between_lists or found or [","])[0]


def _separates_lists(lines: list[str], outer: str, inner: str) -> bool:
    """Return whether `inner` only separates the items of lists, within cells that `outer` separates.

    The rows then have the same number of `outer`, while the header has no `inner`, or the lists differ in length.
    """
    count = lines[-1].count(outer)
    rows = list(takewhile(lambda line: line.count(outer) == count, reversed(lines)))
    return (
        2 * len(rows) > len(lines)
        and len({row.rstrip(inner).count(inner) for row in rows}) > 1
        and all(any(cell.count(outer) > 1 for cell in row.split(inner)) for row in rows)
    )


def first_rows(origin: Origin, text: bytes, start: int) -> list[tuple[int, list[str]]]:
    """Return the first rows with values after `start` lines, each with the number of the line on which it starts."""
    reader = csv.reader(_lines(text, start), delimiter=origin.separator or ",")
    rows: list[tuple[int, list[str]]] = []
    number = start + 1
    try:
        for row in reader:
            if any(map(str.strip, row)) and not row[0].lstrip().startswith(FENCE):
                rows.append((number, row))
            if len(rows) == _SAMPLE_ROWS:
                break
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{origin.file}, row {number} cannot be read ({error}). Look for an unclosed quote.") from None
    return rows


def table_start(origin: Origin, text: bytes, *, has_readings: bool) -> int:
    """Return the number of lines above the table: as the options say, as in training, or by a guess."""
    context = origin.context
    if has_readings and context.options.skip_rows is not None:
        return context.options.skip_rows
    remembered = context.remembered
    if has_readings and remembered.skip_rows:
        names = {*(remembered.time_column or ()), remembered.id_column}
        if any(
            names.intersection(map(str.strip, row)) for _, row in first_rows(origin, text, remembered.skip_rows)[:1]
        ):
            return remembered.skip_rows
    return _lines_of_titles(origin, first_rows(origin, text, 0))


def _lines_of_titles(origin: Origin, sample: list[tuple[int, list[str]]]) -> int:
    """Count the lines up to the table: comments, and rows of text that are narrower than the table."""
    filled = [[cell.strip() for cell in row if cell.strip()] for _, row in sample]
    usual_width = mode(map(len, reversed(filled))) if filled else 0

    def is_title(position: int, widest: int) -> bool:
        cells = filled[position]
        if cells[0].startswith(_COMMENT_PREFIXES) and (len(cells) != usual_width or cells[0] in _COMMENT_PREFIXES):
            return True
        after_corner = not sample[position][1][0].strip() and len(cells) == usual_width - 1
        return len(cells) <= min(widest, usual_width - 1) and cell_kind(cells[0]) == TEXT and not after_corner

    def first_of_table(widest: int) -> int:
        return next((position for position in range(len(sample)) if not is_title(position, widest)), 0)

    if not (position := first_of_table(usual_width)):
        return 0
    set_apart = sample[position][0] > sample[position - 1][0] + 1
    if not set_apart and any(cell_kind(cell) != TEXT for cell in filled[position]):
        # Right above numbers, a row of many words is more likely a header or an edge that lacks a cell.
        position = first_of_table(max((usual_width - 1) // 2, 1))
    if position:
        origin.context.warn(
            f"{origin.file} is read from row {sample[position][0]}. "
            f"What stands above is left out: {show(filled[0][0])}."
        )
    return sample[position][0] - 1
