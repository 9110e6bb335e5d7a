"""Reads the page sizes of a Parquet file, so that they can be checked before pyarrow allocates memory.

pyarrow allocates by the page headers, whatever totals the footer gives. The footer is parsed here too, because pyarrow
aborts the process when it is asked for a damaged column's metadata. Both use Thrift's compact protocol.
"""

from collections.abc import Iterator
from typing import Any

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST = range(1, 10)
_STRUCTURE = 12

_ROW_GROUPS = (4, _LIST)
_COLUMNS = (1, _LIST)
_METADATA = (3, _STRUCTURE)
"""A Thrift field is keyed by its id and its type. These three lead from the footer to a column's metadata."""

_VALUES = (5, _I64)
_DATA_START = (9, _I64)
_DICTIONARY_START = (11, _I64)
_TYPE = (1, _I32)
_UNCOMPRESSED = (2, _I32)
_COMPRESSED = (3, _I32)
_DICTIONARY = (7, _STRUCTURE)
_COUNT = (1, _I32)
_DATA = {0: (5, _STRUCTURE), 3: (8, _STRUCTURE)}
"""For each type of data page, the header field that holds its number of values."""

_ENTRY_BYTES = 16
_MAX_DEPTH = 16
_MAX_FIELDS = 1000


def footer_size(content: bytes) -> int:
    return min(int.from_bytes(content[-8:-4], "little"), len(content))


def page_sizes(content: bytes) -> Iterator[tuple[int, int]]:
    """Yield each page's column and uncompressed size. Damage raises `ValueError`, `LookupError` or `TypeError`."""
    reader = _ThriftReader(content, max(len(content) - 8 - footer_size(content), 0))
    for group in reader.structure()[_ROW_GROUPS]:
        for column, chunk in enumerate(group[_COLUMNS]):
            metadata = chunk[_METADATA]
            start = metadata[_DATA_START]
            remaining = metadata[_VALUES]
            reader.position = min(start, metadata.get(_DICTIONARY_START) or start)
            while remaining > 0:
                header = reader.structure()
                entries = header.get(_DICTIONARY, {}).get(_COUNT, 0)
                if min(header[_UNCOMPRESSED], header[_COMPRESSED], entries) < 0:
                    raise ValueError("a page has a negative size")
                yield column, max(header[_UNCOMPRESSED], header[_COMPRESSED], entries * _ENTRY_BYTES)
                remaining -= header[_DATA[header[_TYPE]]][_COUNT] if header[_TYPE] in _DATA else 0
                reader.position += header[_COMPRESSED]


class _ThriftReader:
    def __init__(self, content: bytes, position: int) -> None:
        self._content = content
        self.position = position
        self._unread = len(content)

    def _byte(self) -> int:
        self.position += 1
        self._unread -= 1
        if self._unread < 0 or self.position < 1:
            raise ValueError("its pages overlap, or start before the file")
        return self._content[self.position - 1]

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self._byte()) & 127) << shift
            if byte < 128:
                return value
        raise ValueError("a number does not end")

    def structure(self, depth: int = 0) -> dict[tuple[int, int], Any]:
        fields: dict[tuple[int, int], Any] = {}
        field = 0
        while mark := self._byte():
            step, kind = divmod(mark, 16)
            field = field + step if step else self._value(_I16, depth)
            if not 0 <= field < _MAX_FIELDS or (field, kind) in fields:
                raise ValueError("a field is repeated or has no valid number")
            fields[field, kind] = None if kind in (_TRUE, _FALSE) else self._value(kind, depth + 1)
        return fields

    def _value(self, kind: int, depth: int) -> Any:
        """Read one value of a Thrift type. Types that are not needed are skipped, and give None."""
        if kind in (_I16, _I32, _I64):
            value = self._unsigned()
            return (value >> 1) ^ -(value & 1)
        if kind == _STRUCTURE and depth < _MAX_DEPTH:
            return self.structure(depth)
        if kind == _LIST and depth < _MAX_DEPTH:
            count, inner = divmod(self._byte(), 16)
            return [self._value(inner, depth + 1) for _ in range(self._unsigned() if count == 15 else count)]
        if kind == _BINARY:
            length = self._unsigned()
            self.position += length
        elif kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
            for _ in range(8 if kind == _DOUBLE else 1):
                self._byte()
        else:
            raise ValueError("a field is of an unknown kind, or nested too deeply")
        return None
