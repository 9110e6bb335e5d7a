"""The sizes of a Parquet file's pages. pyarrow allocates by their headers, whatever totals the footer gives.

The footer is read here too, because pyarrow aborts the process when asked for a damaged column's record. Both are
structures in Thrift's compact protocol.
"""

from collections.abc import Iterator
from typing import Any

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST = range(1, 10)
_STRUCTURE = 12

_GROUPS = (4, _LIST)
_COLUMNS = (1, _LIST)
_RECORD = (3, _STRUCTURE)
"""A field is known by its number and its kind. These lead from the footer to a column in a row group."""

_VALUES = (5, _I64)
_DATA_START = (9, _I64)
_DICTIONARY_START = (11, _I64)
_TYPE = (1, _I32)
_UNPACKED = (2, _I32)
_PACKED = (3, _I32)
_DICTIONARY = (7, _STRUCTURE)
_COUNT = (1, _I32)
_DATA = {0: (5, _STRUCTURE), 3: (8, _STRUCTURE)}
"""For each type of page that holds rows, the field that counts them."""

_ENTRY_BYTES = 16
_DEEPEST = 16
_MOST_FIELDS = 1000


def footer_size(content: bytes) -> int:
    return min(int.from_bytes(content[-8:-4], "little"), len(content))


def page_sizes(content: bytes) -> Iterator[tuple[int, int]]:
    """The column of each page, and its unpacked bytes. Damage gives a ValueError, a LookupError or a TypeError."""
    reader = _Reader(content, max(len(content) - 8 - footer_size(content), 0))
    for group in reader.structure()[_GROUPS]:
        for column, chunk in enumerate(group[_COLUMNS]):
            record = chunk[_RECORD]
            start = record[_DATA_START]
            left = record[_VALUES]
            reader.position = min(start, record.get(_DICTIONARY_START) or start)
            while left > 0:
                header = reader.structure()
                entries = header.get(_DICTIONARY, {}).get(_COUNT, 0)
                if min(header[_UNPACKED], header[_PACKED], entries) < 0:
                    raise ValueError("a page has a negative size")
                yield column, max(header[_UNPACKED], header[_PACKED], entries * _ENTRY_BYTES)
                left -= header[_DATA[header[_TYPE]]][_COUNT] if header[_TYPE] in _DATA else 0
                reader.position += header[_PACKED]


class _Reader:
    def __init__(self, content: bytes, position: int) -> None:
        self._content = content
        self.position = position
        self._unread = len(content)

    def _byte(self) -> int:
        self.position = self.position + 1
        self._unread = self._unread - 1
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
        fields = dict[tuple[int, int], Any]()
        field = 0
        while mark := self._byte():
            step, kind = divmod(mark, 16)
            field = field + step if step else self._value(_I16, depth)
            if not 0 <= field < _MOST_FIELDS or (field, kind) in fields:
                raise ValueError("a field is repeated or has no valid number")
            fields[field, kind] = None if kind in (_TRUE, _FALSE) else self._value(kind, depth + 1)
        return fields

    def _value(self, kind: int, depth: int) -> Any:
        """None for what is only passed over."""
        if kind in (_I16, _I32, _I64):
            value = self._unsigned()
            return (value >> 1) ^ -(value & 1)
        if kind == _STRUCTURE and depth < _DEEPEST:
            return self.structure(depth)
        if kind == _LIST and depth < _DEEPEST:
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
