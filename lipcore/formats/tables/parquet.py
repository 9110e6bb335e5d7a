"""Parses a Parquet file into a `Table` in batches, so that a small compressed file cannot exhaust the memory."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lipcore.errors import InputError, TooLargeError, show
from lipcore.formats.reading import ReadContext
from lipcore.formats.tables.parquet_pages import footer_size, page_sizes
from lipcore.formats.tables.table import Origin, Table
from lipcore.formats.tables.text_arrays import to_texts

MAGIC = b"PAR1"

_CELL_BYTES = 8
"""The bytes that each cell counts against the limit on the unpacked size, besides its text."""

_FOOTER_GROWTH = 256
"""An upper estimate of the memory that one byte of the footer takes once it is parsed."""

_MAX_BATCH_SIZE = 2**16
_MAX_CHUNKS = 2**18
"""The limit on batches times columns, since each such chunk has a fixed cost in time."""


def read_parquet(file: str, content: bytes, context: ReadContext) -> Table:
    context.check_memory(file, footer_size(content) * _FOOTER_GROWTH)
    try:
        return _read(file, content, pq.ParquetFile(pa.BufferReader(content)), context)
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, RecursionError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is not a whole Parquet file ({str(error)[:120]}). Write it again.") from None


def _read(file: str, content: bytes, source: Any, context: ReadContext) -> Table:
    schema = source.schema_arrow
    rows = source.metadata.num_rows
    for column in schema:
        if column.type.num_fields:
            raise InputError(
                f"{file}, column {show(column.name)} holds lists or records, but each cell must be one value. "
                "Give each a column of its own."
            )
    what = f"{file}, once unpacked,"
    context.check_size(rows * len(schema) * _CELL_BYTES, what)
    context.check_table(file, cells=rows * len(schema), width=len(schema))
    longest = _longest_row(content, source, what, context)
    batch_size = int(min(max(context.caps.unpacked.most / longest, 1), _MAX_BATCH_SIZE))

    columns = [[to_texts(["" if name.startswith("__index_level_") else name])] for name in schema.names]
    size = 0
    rows_read = 0
    for batches, batch in enumerate(source.iter_batches(batch_size, use_threads=False)):
        rows_read += len(batch)
        if max(batches, rows // batch_size) * len(schema) > _MAX_CHUNKS:
            raise TooLargeError(
                f"{file} has pages of up to {longest:,} bytes, so its {rows:,} rows would be read in more than "
                f"{_MAX_CHUNKS:,} pieces. Write it with pages of the usual size, or send fewer rows."
            )
        context.check_table(file, cells=rows_read * len(schema))
        for chunks, column in zip(columns, batch.columns, strict=True):
            chunks.append(to_texts(column))
            chunks[-1].validate(full=True)
            size += chunks[-1].nbytes
            context.check_size(size, what)
    if not columns:
        raise InputError(f"{file} has no columns. Export it again.")
    # pandas writes a frame's index after its columns.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    is_index = set(schema.names).intersection(name for name in index if isinstance(name, str))
    order = np.argsort([name not in is_index for name in schema.names], kind="stable")
    cells = pa.concat_arrays([chunk for column in order for chunk in columns[column]])
    return Table.of(Origin(file, context, has_header=True, typed=True), cells, np.arange(rows_read + 1))


def _longest_row(content: bytes, source: Any, what: str, context: ReadContext) -> int:
    """Return an upper bound on the bytes of text in one row. No value is longer than its uncompressed page."""
    largest = [0] * source.metadata.num_columns
    total = 0
    for position, size in page_sizes(content):
        largest[position] = max(largest[position], size)
        total += size
        context.check_size(total, what)
    longest = 1
    for column, page in zip(source.schema, largest, strict=True):
        longest += {"BYTE_ARRAY": page, "FIXED_LEN_BYTE_ARRAY": column.length}.get(column.physical_type, 0)
    context.check_size(longest, what)
    return longest
