"""Limits on how deep JSON nests and on how much memory it takes once parsed, checked before it is parsed.

A parser cannot enforce these: `[[],[],...]` grows about 30-fold as Python objects, and the memory is gone by the time
that the parser returns. So this module counts brackets, quotes, commas and colons in the raw bytes.
"""

import numpy as np

from lipcore.errors import InputError, TooLargeError
from lipcore.graph.caps import Cap
from service.http.json_text import as_utf8, without_escapes

_NOT_MARKS = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")] = 1
_STEPS[list(b"]}")] = -1
_PIECE = 2**20

_MARK_BYTES = {b"[": 96, b"{": 256, b'"': 32}
_VALUE_BYTES = 56
_FIELD_BYTES = 96
"""The bytes that CPython and the parser allocate for each of these. A string has two quotes."""

MAX_GROWTH = 2 + max(_MARK_BYTES.values())
"""The most memory that the estimate charges for one byte of JSON."""

_GROWTH = 45
_ALWAYS_PARSED = 2**28
"""No graph grows more than [[0]], [[0]], … does. Only empty lists and objects do."""


class TooDeepError(InputError):
    """JSON nests past the limit."""


def check_json(content: bytes, what: str, *, deepest: int, memory: Cap) -> None:
    """Refuse JSON that nests more than `deepest` levels, or whose Python objects would take more than `memory`."""
    content = without_escapes(as_utf8(content, "replace"))
    marks = content.translate(None, _NOT_MARKS)
    if len(marks) > deepest and (depth := _depth(marks, deepest)) > deepest:
        raise TooDeepError(
            f"{what} is nested {depth:,} deep or more, past the limit of {deepest}. Remove the extra brackets, or "
            "raise LIPSERVE_MAX_JSON_DEPTH."
        )
    size = 2 * len(content) + sum(cost * marks.count(mark) for mark, cost in _MARK_BYTES.items())
    # Counting commas and colons takes another pass, which is skipped if the body cannot reach the limit.
    if size + _FIELD_BYTES * len(content) > min(memory.most, _ALWAYS_PARSED):
        size += _VALUE_BYTES * content.count(b",") + _FIELD_BYTES * content.count(b":")
        memory.check(size, f"{what} takes about {{}} bytes once parsed", "Send the graph as an npz")
        if size > max(_GROWTH * len(content), _ALWAYS_PARSED):
            raise TooLargeError(
                f"{what} takes about {size:,} bytes once parsed, past the limit of {_GROWTH} times its size. Remove "
                "the lists and objects that hold no data."
            )


def _depth(marks: bytes, enough: int) -> int:
    """The deepest nesting of the brackets outside strings. It stops counting once that is past `enough`."""
    depth = 0
    deepest = 0
    quoted = False
    for start in range(0, len(marks), _PIECE):
        piece = np.frombuffer(marks[start : start + _PIECE], np.uint8)
        inside = np.logical_xor.accumulate(piece == ord('"')) ^ quoted
        depths = depth + np.cumsum(_STEPS[piece] * ~inside)
        depth = int(depths[-1])
        quoted = bool(inside[-1])
        deepest = max(deepest, int(depths.max()))
        if deepest > enough:
            break
    return deepest
