"""A Parquet file to a table, a few rows at a time, so that a small file cannot fill the memory."""

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np

from lipcore.errors import InputError, TooLargeError, show
from lipcore.formats.reading import Reading
from lipcore.formats.tables.pages import footer_size, page_sizes
from lipcore.formats.tables.table import Table, tidy

MAGIC = b"PAR1"

_CELL_BYTES = 8
_TEXT_BYTES = 32
"""What is charged for each cell, and for each different value."""

_FOOTER_GROWTH = 256
"""About the most memory that one byte of the footer takes once read."""

_MOST_ROWS_AT_ONCE = 2**16
_MOST_PIECES = 2**18
"""Of a column in a batch of rows. Each takes its time, however small."""


def read_parquet(file: str, content: bytes, reading: Reading) -> Table:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError(f"{file} is Parquet, which needs pyarrow. Install pyarrow, or save it as CSV.") from None
    reading.check_memory(file, footer_size(content) * _FOOTER_GROWTH)
    try:
        return _read(file, content, pq.ParquetFile(pa.BufferReader(content)), reading)
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, RecursionError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is not a whole Parquet file ({str(error)[:120]}). Write it again.") from None


def _read(file: str, content: bytes, source: Any, reading: Reading) -> Table:
    schema = source.schema_arrow
    rows = source.metadata.num_rows
    for column in schema:
        if column.type.num_fields:
            raise InputError(
                f"{file}, column {show(column.name)} holds lists or records, but each cell must be one value. "
                "Give each a column of its own."
            )
    what = f"{file}, once unpacked,"
    reading.check_size(rows * len(schema) * _CELL_BYTES, what)
    reading.check_table(file, cells=rows * len(schema), width=len(schema))
    longest = _longest_row(content, source, what, reading)
    at_once = int(min(max(reading.caps.unpacked.most / longest, 1), _MOST_ROWS_AT_ONCE))

    lookup: dict[str, int] = defaultdict(count().__next__)
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    parts = [np.array([[lookup[name] for name in names]], np.int32)]
    size = 0
    read = 0
    for batch in source.iter_batches(at_once, use_threads=False):
        read = read + len(batch)
        columns = []
        if max(len(parts) - 1, rows // at_once) * len(schema) > _MOST_PIECES:
            raise TooLargeError(
                f"{file} has pages of up to {longest:,} bytes, so its {rows:,} rows would be read in more than "
                f"{_MOST_PIECES:,} pieces. Write it with pages of the usual size, or send fewer rows."
            )
        for column in batch.columns:
            # A number gets the shortest spelling that gives it back, as in a CSV file of the same table.
            cells = column.cast("large_string").fill_null("")
            encoded = cells.dictionary_encode()
            size += cells.nbytes
            reading.check_size(size + len(lookup) * _TEXT_BYTES, what)
            reading.check_table(file, cells=read * len(schema), texts=len(lookup) + len(encoded.dictionary))
            found = np.array([lookup[text] for text in encoded.dictionary.to_pylist()], np.int32)
            columns.append(found[encoded.indices.to_numpy()])
        parts.append(np.column_stack(columns))
    texts, tidied = tidy(lookup)
    # pandas writes a frame's index after its columns.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    is_index = set(schema.names).intersection(name for name in index if isinstance(name, str))
    order = np.argsort([name not in is_index for name in schema.names], kind="stable")
    codes = tidied[np.concatenate(parts)[:, order]]
    if not codes.size:
        raise InputError(f"{file} has no columns. Export it again.")
    return Table.of(file, texts, codes, np.arange(len(codes)), None)


def _longest_row(content: bytes, source: Any, what: str, reading: Reading) -> int:
    """The most bytes of text that a row can have: no value is longer than its page, however it is packed."""
    largest = [0] * source.metadata.num_columns
    total = 0
    for position, size in page_sizes(content):
        largest[position] = max(largest[position], size)
        total = total + size
        reading.check_size(total, what)
    longest = 1
    for column, page in zip(source.schema, largest, strict=True):
        longest += {"BYTE_ARRAY": page, "FIXED_LEN_BYTE_ARRAY": column.length}.get(column.physical_type, 0)
    reading.check_size(longest, what)
    return longest
