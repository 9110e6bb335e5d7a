"""Parses delimited text into a `Table`, with pyarrow, and keeps the line number of each row for error messages."""

import re
from collections import defaultdict
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lipcore.errors import InputError, show
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.dialect import FENCE, SEPARATORS, first_rows, guess_separator, line_offset, table_start
from lipcore.formats.tables.table import Origin, Table
from lipcore.formats.tables.text_arrays import TEXT_TYPE, Texts, count_byte, layout_of
from lipcore.graph.arrays import Ints, first

_GRID_STARTS = {
    "a pandapower network": rb'\s*+\{\s*"_module"\s*:\s*"pandapower',
    "a MATPOWER case": rb"(?:\s|%.*\n)*+function\s+\w+\s*=",
}
_BLOCK_BYTES = 2**20
_BLOCK_BYTES_PER_COLUMN = 2**13
_MAX_BLOCK_BYTES = 2**30


def read_delimited(file: str, content: bytes, context: ReadContext, *, has_readings: bool) -> Table:
    """Parse a CSV file. `skip_rows` applies only if it is the one that `has_readings`."""
    text = context.as_utf8(file, content)
    for kind, pattern in _GRID_STARTS.items():
        if re.match(pattern, text[:10_000]):
            raise InputError(f"{file} is {kind}, which describes a grid and is not a table. Send it as grid.")
    if re.match(rb'\s*+(\{\s*"|\[\s*[\[{]|<[?!a-zA-Z])', text):
        raise InputError(
            f"{file} starts with {show(text[:30].decode(errors='ignore'))}, but must be a table, such as CSV."
        )
    start = (has_readings and context.options.skip_rows) or 0
    separator = SEPARATORS.get(context.options.separator or "")
    if declared := re.match(rb'"?sep=([\t;|, ])"?[\t;|,]*\n', text):
        separator = separator or declared[1].decode()
        text = text[declared.end() - 1 :]
    separator = separator or guess_separator(text, start, usual=context.remembered.separator)
    return parse_text(Origin(file, context, separator), text, has_readings=has_readings)


def parse_text(origin: Origin, text: bytes, *, has_readings: bool) -> Table:
    """Parse text whose separator is known, from the first row below its titles."""
    context = origin.context
    separator = origin.separator or ","
    text = _without_padding(text, separator)
    lines = count_byte(text, "\n") + 1
    cells = lines + count_byte(text, separator)
    context.check_table(origin.file, cells=cells, width=cells // lines)
    start = table_start(origin, text, has_readings=has_readings)
    if not (sample := first_rows(origin, text, start)):
        raise InputError(
            f"{origin.file} has no rows with values{' after skip_rows' if start else ''}. Export it again."
        )
    number = sample[0][0]
    text = text[line_offset(text, number - 1) :]
    if comment := re.match(rb' *("?)# ', text):
        text = comment[1] + text[comment.end() :]
    if not text.endswith(b"\n") or text.endswith(b"\n\n"):
        text = text.rstrip(b"\n") + b"\n"
    width = mode(len(row) for _, row in sample)
    return _rectangle(origin, _rows_by_width(origin, text, number, width, cells))


def _without_padding(text: bytes, separator: str) -> bytes:
    """Remove the spaces that pyarrow would misread: those before a quote, and those that line up columns."""
    if separator == " ":
        text = text.replace(b"\t", b" ")
        is_padded = b" " in (text[:1], text[-1:]) or any(padding in text for padding in (b"  ", b"\n ", b" \n"))
    else:
        is_padded = b'"' in text and b' "' in text
    if not is_padded:
        return text
    mark = re.escape(separator)
    quoted = rf'(?<![^{mark} \n])"[^"]*(?:""[^"]*)*"'
    return re.sub(rf"({quoted})|(?<![^{mark}\n]) +|(?<! ) ++(?![^\n])".encode(), rb"\1", text)


def _rows_by_width(origin: Origin, text: bytes, first_line: int, width: int, cell_count: int) -> list[Table]:
    """Return a table for each number of cells that a row has. `width` is the usual one."""
    ragged: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: Any) -> str:
        ragged[row.actual_columns][row.number - 1] = row.text
        return "skip"

    parts = []
    cells = _parse(origin, text, width, set_aside)
    if not ragged and b'"' not in text:
        return [Table.of(origin, cells, np.arange(first_line, first_line + len(cells) // width))]
    count = len(cells) // width + sum(map(len, ragged.values()))
    origin.context.check_table(origin.file, cells=cell_count, texts=count - len(cells) // width, width=sum(ragged))
    if len(cells):
        parts.append((cells, np.delete(np.arange(count), [record for rows in ragged.values() for record in rows])))
    for length, rows in ragged.items():
        parts.append(
            (_parse(origin, "".join(f"{row}\n" for row in rows.values()).encode(), length), np.array(list(rows)))
        )
    line_of = np.arange(first_line, first_line + count)
    if b'"' in text:
        breaks = sum(np.bincount(_records_with_breaks(*part), minlength=count) for part in parts)
        line_of += np.cumsum(breaks) - breaks
        # A quote that is left open takes in the line break at the end of the file.
        if count + np.sum(breaks) > count_byte(text, "\n"):
            raise InputError(f"{origin.file}, row {line_of[-1]} does not end. Look for an unclosed quote.")
    return [Table.of(origin, cells, line_of[records]) for cells, records in parts]


def _parse(origin: Origin, text: bytes, width: int, on_ragged_row: Any = None) -> Texts:
    """Return the cells, column after column. An empty line gives a row of empty cells."""
    origin.context.check_table(origin.file, cells=0, width=width)
    names = list(map(str, range(width)))
    has_quotes = b'"' in text
    parsing = pyarrow.csv.ParseOptions(
        delimiter=origin.separator,
        newlines_in_values=has_quotes,
        ignore_empty_lines=False,
        invalid_row_handler=on_ragged_row,
    )
    converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT_TYPE), check_utf8=False)
    # Small blocks are the fastest, but a row has to fit in one.
    for block in (_BLOCK_BYTES + _BLOCK_BYTES_PER_COLUMN * width, _MAX_BLOCK_BYTES):
        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=min(block, _MAX_BLOCK_BYTES), column_names=names
        )
        try:
            table = pyarrow.csv.read_csv(pa.BufferReader(text), reading, parsing, converting)
        except pa.ArrowInvalid as error:
            reason = str(error)[:120]
        else:
            chunks = [chunk for column in table.columns for chunk in column.chunks]
            return pa.concat_arrays(chunks or [pa.array([], TEXT_TYPE)])
    raise InputError(f"{origin.file} cannot be read ({reason}). Look for an unclosed quote.")


def _records_with_breaks(cells: Texts, records: Ints) -> Ints:
    """Return the record of each line break that stands inside quotes."""
    starts, content = layout_of(cells)
    return records[(np.searchsorted(starts, np.flatnonzero(content == ord("\n")), "right") - 1) % len(records)]


def _rectangle(origin: Origin, parts: list[Table]) -> Table:
    """Join the rows that hold values. Empty cells at the end of a row are optional, and other ragged rows fail."""
    extents = list(map(_extents, parts))
    width = max(int(extent.max()) for extent in extents)
    if len(parts) == 1 and extents[0].all() and parts[0].width == width:
        return parts[0]
    if not width:
        raise InputError(f"{origin.file} has no rows with values. Export it again.")
    kept = {part: np.flatnonzero(extent) for part, extent in zip(parts, extents, strict=True) if extent.any()}
    rows = np.concatenate([part.rows[indexes] for part, indexes in kept.items()])
    order = np.argsort(rows, kind="stable")
    rows = rows[order]
    lengths = np.concatenate([np.full(len(indexes), part.width) for part, indexes in kept.items()])[order]
    if lengths.min() < width:
        reach = np.concatenate([extent[extent > 0] for extent in extents])[order]
        (row,) = first(reach > lengths[0]) if lengths[0] < width else first(lengths < width)
        raise InputError(
            f"{origin.file}, row {rows[row]} has {lengths[row]} cell(s), but row {rows[0]} has {lengths[0]}. Give "
            "every row as many cells, quote a value that holds the separator, and remove any lines around the table."
        )
    offsets = np.cumsum([0, *(len(part.cells) for part in kept)])
    starts = np.concatenate([offset + indexes for offset, indexes in zip(offsets, kept.values(), strict=False)])
    heights = np.concatenate([np.full(len(indexes), len(part)) for part, indexes in kept.items()])
    places = starts[order] + np.outer(np.arange(width), heights[order])
    return Table.of(origin, pa.concat_arrays([part.cells for part in kept]).take(places.ravel()), rows)


def _extents(table: Table) -> Ints:
    """Return the number of cells in each row up to its last value. That is 0 for an empty row, or a code fence."""
    fences = [code for code, shape in enumerate(table.shapes) if shape.startswith(FENCE)]
    if table.filled[:, -1].all() and not fences:
        return np.broadcast_to(table.width, len(table))
    has_values = table.filled.any(axis=1) & ~np.isin(table.codes[:, 0], fences)
    return np.where(has_values, table.width - table.filled[:, ::-1].argmax(axis=1), 0)
