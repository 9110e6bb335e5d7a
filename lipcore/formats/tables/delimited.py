"""Parses delimited text into a `Table`.

The standard library's `csv` does the tokenising. pyarrow accepts an unclosed quote and pandas pads a short row, and
neither gives the line number of each row, which the error messages need.
"""

import csv
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count, islice
from statistics import mode

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.cells import TEXT, cell_kind
from lipcore.formats.tables.table import Table, intern_strings
from lipcore.graph.arrays import Array, Ints, first

_SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
"""In the order in which they are tried: a comma between semicolons is a decimal mark, and a space is often text."""

_SAMPLE_ROWS = 100
_CELLS_BETWEEN_CHECKS = 2**16
_SENTINEL = "\0"
"""A sentinel line, added after the last one. It ends up inside a cell if a quote is left open."""

_COMMENT_PREFIXES = ("#", "%", "```")


def read_delimited(file: str, content: bytes, context: ReadContext, skip: int | None) -> Table:
    """Parse a CSV file. `skip` is the number of lines above the table, or None to detect title rows."""
    text = context.decode(file, content)
    if re.match(r'\s*(\{\s*"|\[\s*[\[{]|<[?!a-zA-Z]|function\s+\w+\s*=)', text):
        raise InputError(
            f"{file} starts with {show(text[:30])}, but must be a CSV or Parquet table. "
            "A MATPOWER case or a pandapower file goes in grid."
        )
    lines = text.count("\n") + 1
    context.check_table(file, cells=lines)
    start = skip or 0
    separator = _SEPARATORS.get(context.options.separator or "")
    if declared := re.match(r'"?sep=([\t;|, ])"?[\t;|,]*\n', text):
        start = max(start, 1)
        separator = separator or declared[1]
    separator = separator or _guess_separator(text, start)
    if separator == " ":
        text = text.replace("\t", " ")
    # Columns may be lined up with many spaces.
    max_cells = lines + text.count(separator) - (text.count("  ") if separator == " " else 0)
    context.check_table(file, cells=max_cells, width=max_cells // lines)
    if skip is None:
        start = _skip_title(file, text, separator, start, context)

    lookup: dict[str, int] = defaultdict(count().__next__)
    cells = array("i")
    lengths = array("q")
    rows = array("q")
    next_check = 0
    for number, row in _rows(file, text, separator, start):
        if not rows and row[0].startswith("# "):
            row[0] = row[0][2:]
        cells.extend(map(lookup.__getitem__, row))
        lengths.append(len(row))
        rows.append(number)
        if len(cells) > next_check:
            context.check_table(file, cells=max_cells, texts=len(lookup), width=len(row))
            next_check = len(cells) + _CELLS_BETWEEN_CHECKS
    if not rows:
        raise InputError(f"{file} has no rows with values{' after skip_rows' if skip else ''}. Export it again.")
    texts, codes = intern_strings(lookup)
    numbers = np.array(rows)
    return Table.of(
        file, texts, _rectangle(file, codes[np.array(cells)], np.array(lengths), numbers), numbers, separator
    )


def _lines(text: str, start: int) -> Iterator[str]:
    return (line[0] for line in islice(re.finditer(r".*\n|.+", text), start, None))


def _rows(file: str, text: str, separator: str, start: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the non-empty rows, each with the number of the line on which it starts."""
    lines = chain(_lines(text, start), [_SENTINEL])
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    number = start + 1
    try:
        for row in reader:
            if row and row[-1].endswith(_SENTINEL):
                if row != [_SENTINEL]:
                    raise csv.Error("the file ends inside a value")
            elif any(map(str.strip, row)) and not row[0].startswith("```"):
                yield number, row
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}, row {number} cannot be read ({error}). Look for an unclosed quote.") from None


def _guess_separator(text: str, start: int) -> str:
    """Return the first separator that occurs outside quotes in most of a sample of lines."""
    lines = (
        line.strip(" \n") for line in _lines(text, start) if line.strip() and not line.startswith(_COMMENT_PREFIXES)
    )
    sample = [re.sub(r'"[^"]*"', "_", line) for line in islice(lines, _SAMPLE_ROWS)]
    sample = sample[len(sample) // 2 :]
    for separator in _SEPARATORS.values():
        if 2 * sum(separator in line for line in sample) > len(sample):
            return separator
    return ","


def _skip_title(file: str, text: str, separator: str, start: int, context: ReadContext) -> int:
    """Return the number of lines above the table: comments, and rows of text that are narrower than the table."""
    sample = list(islice(_rows(file, text, separator, start), _SAMPLE_ROWS))
    filled = [[cell.strip() for cell in row if cell.strip()] for _, row in sample]
    usual_width = mode(map(len, reversed(filled))) if filled else 0

    def is_title(position: int, widest: int) -> bool:
        cells = filled[position]
        if cells[0].startswith(_COMMENT_PREFIXES) and (len(cells) != usual_width or cells[0] in _COMMENT_PREFIXES):
            return True
        after_corner = not sample[position][1][0].strip() and len(cells) == usual_width - 1
        return len(cells) <= min(widest, usual_width - 1) and cell_kind(cells[0]) == TEXT and not after_corner

    def table_start(widest: int) -> int:
        return next((position for position in range(len(sample)) if not is_title(position, widest)), 0)

    if not (position := table_start(usual_width)):
        return start
    set_apart = sample[position][0] > sample[position - 1][0] + 1
    if not set_apart and any(cell_kind(cell) != TEXT for cell in filled[position]):
        # Right above numbers, a row of many words is more likely a header or an edge that lacks a cell.
        position = table_start(max((usual_width - 1) // 2, 1))
    if position:
        context.warn(
            f"{file} is read from row {sample[position][0]}. What stands above is left out: {show(filled[0][0])}."
        )
    return sample[position][0] - 1


def _rectangle(file: str, cells: Array, lengths: Ints, rows: Ints) -> Array:
    """Reshape the flat cell codes to [rows, columns]. Trailing empty cells are optional; other ragged rows fail."""
    starts = np.cumsum(lengths) - lengths
    position = np.arange(1, len(cells) + 1) - np.repeat(starts, lengths)
    extents = np.maximum.reduceat(np.where(cells > 0, position, 0), starts)
    width = int(extents.max())
    if lengths.min() < width:
        (row,) = first(extents > lengths[0]) if lengths[0] < width else first(lengths < width)
        raise InputError(
            f"{file}, row {rows[row]} has {lengths[row]} cell(s), but row {rows[0]} has {lengths[0]}. Give every "
            "row as many cells, quote a value that holds the separator, and remove any lines around the table."
        )
    return np.asarray(cells[position <= width].reshape(len(rows), width))
