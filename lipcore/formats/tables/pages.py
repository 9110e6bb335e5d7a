"""The pages of a Parquet column. pyarrow allocates by their headers, whatever the file's footer says.

A header is a structure in Thrift's compact protocol.
"""

from collections.abc import Iterator
from typing import Any

_FLAGS, _BYTE, _WHOLES, _BINARY, _STRUCTURE = (1, 2), 3, (4, 5, 6), 8, 12
_UNPACKED, _PACKED, _DICTIONARY = 2, 3, 7
"""The numbers of a header's fields."""

_VALUES = (5, 8)
"""Either holds the count of a data page's values, as its own field 1."""

_ENTRY_BYTES = 16
_DEEPEST = 4


def page_sizes(content: bytes, chunk: Any) -> Iterator[int]:
    """The unpacked bytes of each page. `chunk` is pyarrow's record of one column in one row group."""
    position, left = chunk.data_page_offset, chunk.num_values
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < position:
        position = chunk.dictionary_page_offset
    while left > 0:
        header, position = _structure(content, position, 0)
        entries = header.get(_DICTIONARY, {}).get(1, 0)
        if min(position, header[_UNPACKED], header[_PACKED], entries) < 0:
            raise ValueError("a page has a negative size")
        yield max(header[_UNPACKED], header[_PACKED], entries * _ENTRY_BYTES)
        left -= min((header[field][1] for field in _VALUES if field in header), default=0)
        position += header[_PACKED]


def _structure(content: bytes, position: int, depth: int) -> tuple[dict[int, Any], int]:
    """Its numbers and inner structures by field, and where it ends."""
    fields: dict[int, Any] = {}
    field = 0
    while mark := content[position]:
        step, kind = divmod(mark, 16)
        position += 1
        if step:
            field += step
        else:
            field, position = _signed(content, position)
        if kind in _WHOLES:
            fields[field], position = _signed(content, position)
        elif kind == _STRUCTURE and depth < _DEEPEST:
            fields[field], position = _structure(content, position, depth + 1)
        elif kind == _BINARY:
            length, position = _unsigned(content, position)
            position += length
        elif kind == _BYTE:
            position += 1
        elif kind not in _FLAGS:
            raise ValueError("a page's header has a field of an unknown kind")
    return fields, position + 1


def _unsigned(content: bytes, position: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (content[position + place] & 127) << 7 * place
        if content[position + place] < 128:
            return value, position + place + 1
    raise ValueError("a number in a page's header does not end")


def _signed(content: bytes, position: int) -> tuple[int, int]:
    value, end = _unsigned(content, position)
    return (value >> 1) ^ -(value & 1), end
