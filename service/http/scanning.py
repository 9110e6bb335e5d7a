"""How deep JSON nests, and how much memory it takes once parsed, found without parsing it."""

import json

import numpy as np

from lipcore.errors import InputError, TooLargeError
from lipcore.graph.caps import Cap

_OTHERS = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")] = 1
_STEPS[list(b"]}")] = -1
_PIECE = 2**20

_PRICES = {b"[": 96, b"{": 256, b'"': 32}
_VALUE_BYTES = 56
_FIELD_BYTES = 96
"""What CPython and the parser hold for each, in bytes. A text has two quotes."""

MOST_GROWTH = 2 + max(_PRICES.values())
"""The most that one byte is charged."""

_GROWTH = 45
_ALWAYS_PARSED = 2**28
"""No graph grows more than [[0]], [[0]], … does. Only empty lists and objects do."""


class TooDeepError(InputError):
    """JSON nests past the limit."""


def check_json(content: bytes, what: str, *, deepest: int, memory: Cap) -> None:
    if not (encoding := json.detect_encoding(content)).startswith("utf-8"):
        content = content.decode(encoding, "replace").encode()
    if b"\\" in content:
        content = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = content.translate(None, _OTHERS)
    if len(marks) > deepest and (depth := _depth(marks, deepest)) > deepest:
        raise TooDeepError(
            f"{what} is nested {depth:,} deep or more, past the limit of {deepest}. Remove the extra brackets, or "
            "raise LIPSERVE_MAX_JSON_DEPTH."
        )
    size = 2 * len(content) + sum(price * marks.count(mark) for mark, price in _PRICES.items())
    # Counting takes a pass, which a body that cannot reach the limit is spared.
    if size + _FIELD_BYTES * len(content) > min(memory.most, _ALWAYS_PARSED):
        size += _VALUE_BYTES * content.count(b",") + _FIELD_BYTES * content.count(b":")
        memory.check(size, f"{what} takes about {{}} bytes once parsed", "Send the graph as an npz")
        if size > max(_GROWTH * len(content), _ALWAYS_PARSED):
            raise TooLargeError(
                f"{what} takes about {size:,} bytes once parsed, past the limit of {_GROWTH} times its size. Remove "
                "the lists and objects that hold no data."
            )


def _depth(marks: bytes, enough: int) -> int:
    """Of the brackets outside quotes."""
    depth = deepest = 0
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
