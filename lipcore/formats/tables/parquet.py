"""A Parquet file to a table, a few rows at a time, so that a small file cannot fill the memory."""

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.reading import Reading
from lipcore.formats.tables.table import Table, tidy

MAGIC = b"PAR1"

_CELL_BYTES, _TEXT_BYTES = 8, 64
"""What is charged for each cell, and for each different value."""

_MOST_ROWS_AT_ONCE = 2**16


def read_parquet(file: str, content: bytes, reading: Reading) -> Table:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError(f"{file} is Parquet, which needs pyarrow. Install pyarrow, or save it as CSV.") from None
    try:
        return _read(file, pq.ParquetFile(pa.BufferReader(content)), reading)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is not a whole Parquet file ({str(error)[:120]}). Write it again.") from None


def _read(file: str, source: Any, reading: Reading) -> Table:
    schema, metadata = source.schema_arrow, source.metadata
    for column in schema:
        if column.type.num_fields:
            raise InputError(
                f"{file}, column {show(column.name)} holds lists or records, but each cell must be one value. "
                "Give each a column of its own."
            )
    what = f"{file}, once unpacked,"
    size = metadata.num_rows * len(schema) * _CELL_BYTES
    groups = [metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)]
    reading.check_size(max(size, sum(groups)), what)
    # No row is larger than its row group, however its text is packed.
    has_text = any("BYTE_ARRAY" in source.schema.column(column).physical_type for column in range(len(schema)))
    at_once = min(max(reading.limit // max([1, *groups]), 1), _MOST_ROWS_AT_ONCE) if has_text else _MOST_ROWS_AT_ONCE

    lookup: dict[str, int] = defaultdict(count().__next__)
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    parts, size = [np.array([[lookup[name] for name in names]], np.int32)], 0
    for batch in source.iter_batches(at_once, use_threads=False):
        columns = []
        for column in batch.columns:
            # A number gets the shortest spelling that gives it back, as in a CSV file of the same table.
            cells = column.cast("large_string").fill_null("")
            encoded = cells.dictionary_encode()
            size += cells.nbytes
            reading.check_size(size + len(lookup) * _TEXT_BYTES, what)
            found = np.array([lookup[text] for text in encoded.dictionary.to_pylist()], np.int32)
            columns.append(found[encoded.indices.to_numpy()])
        parts.append(np.column_stack(columns))
    texts, tidied = tidy(lookup)
    # pandas writes a frame's index after its columns.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    order = sorted(range(len(schema)), key=lambda column: schema.names[column] not in index)
    codes = tidied[np.concatenate(parts)[:, order]]
    if not codes.size:
        raise InputError(f"{file} has no columns. Export it again.")
    return Table.of(file, texts, codes, np.arange(len(codes)), None)
