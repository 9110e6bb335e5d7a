"""JSON whose `x` is a full table of numbers, parsed without a Python list for each row."""

import math
import re
import secrets
from collections.abc import Iterator

import numpy as np
import orjson

from lipcore.graph.arrays import MAX_AXES
from lipcore.numerics.rounding import Floats

_START = re.compile(rb'"x":[ \t\n\r]*(?=\[)')
_SPACE = b" \t\n\r"
_NUMBER = b"0123456789.eE+-"
_UNBRACKETED = bytes.maketrans(b"[]", b"  ")
_PIECE = 2**16

PLACEHOLDER = secrets.token_hex(16)
"""It is random, so the field that has it after parsing is the one that was cut out."""


def cut_out_readings(content: bytes) -> tuple[bytes, Floats] | None:
    """The body with `PLACEHOLDER` for the first field named x, and that field's numbers.

    None for anything but a valid, rectangular table: the ordinary parser then says what is wrong.
    """
    if not (match := _START.search(content)):
        return None
    start = match.end()
    following = content.find(b'"', start)
    end = content.rfind(b"]", start, following if following >= 0 else None) + 1
    if end <= start or (shape := _shape(table := content[start:end])) is None:
        return None
    try:
        numbers = np.concatenate(list(_numbers(table)))
    except orjson.JSONDecodeError:
        return None
    if len(numbers) != math.prod(shape):
        return None
    rest = b'%b"%b"%b' % (content[:start], PLACEHOLDER.encode(), content[end:])
    return rest, numbers.reshape(shape)


def _numbers(table: bytes) -> Iterator[Floats]:
    """They are parsed in pieces, since orjson holds the GIL and other requests would stall."""
    start = 0
    while start < len(table):
        comma = table.find(b",", start + _PIECE)
        end = len(table) if comma < 0 else comma
        numbers = orjson.loads(b"[%b]" % table[start:end].translate(_UNBRACKETED))
        yield np.fromiter(numbers, np.float64, len(numbers))
        start = end + 1


def _shape(table: bytes) -> list[int] | None:
    """The shape that the brackets and commas describe. None if it is ragged, or a number is outside a row."""
    if any(space in table for space in _SPACE):
        table = table.translate(None, _SPACE)
    marks = table.translate(None, _NUMBER)
    axes = len(marks) - len(marks.lstrip(b"["))
    if not 2 <= axes <= MAX_AXES:
        return None
    shape = list[int]()
    item = b""
    for depth in range(1, axes + 1):
        # The first list of this depth is a bracket, and its items with a comma or a bracket after each.
        length = marks.find(b"]" * depth) + depth - (axes - depth)
        shape.insert(0, (length - 1) // (len(item) + 1))
        item = b"[%b]" % ((item + b",") * shape[0])[:-1]
    if item != marks or min(shape) < 1:
        return None
    codes = np.frombuffer(table, np.uint8)
    opens, closes, commas = (codes == mark for mark in b"[],")
    misplaced = (closes[:-1] > (closes | commas)[1:]) | (opens[1:] > (opens | commas)[:-1])
    return None if misplaced.any() else shape
