"""JSON text to Python values, a piece at a time. A key that an object has twice is refused.

The parser holds the interpreter's lock for a whole call, and meanwhile no other request moves. So a long text is cut
at commas. Each piece is wrapped in the brackets that are open at its ends, parsed alone, and added to the document.
"""

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

from lipcore.errors import InputError, show
from service.http.json_text import as_utf8, without_escapes

_PIECE = 2**15
_DEEPEST = 256
_NOT_MARKS = bytes(set(range(256)) - set(b'[]{}":'))
_CLOSING = bytes.maketrans(b"[{", b"]}")

_BEFORE = secrets.token_hex(16)
_AFTER = secrets.token_hex(16)
"""Placeholder keys for the text before and after a piece. They are random, so that no client can send them."""


def parse_json(content: bytes, what: str, *, lenient: bool) -> Any:
    """Raises what `json.loads` does for invalid text, and an `InputError` about `what` for a repeated key.

    `lenient` also reads NaN, Infinity, a byte order mark and UTF-16, so that a later check can name the node at fault.
    """
    if lenient:
        content = as_utf8(content)
    document = None
    unfinished: list[Any] = []
    head = b""
    for start, end, brackets in _pieces(content):
        text = content[start:end]
        try:
            piece = _parse(head + text + _tail(brackets), what, lenient=lenient, has_keys=b":" in text)
        except json.JSONDecodeError as error:
            if not start:
                raise
            before = content[:start].decode("utf-8", "surrogatepass") + error.doc[len(head) : error.pos]
            raise json.JSONDecodeError(error.msg, before, len(before)) from None
        if not start:
            document = piece
        for container in unfinished:
            piece = _extend(container, piece, what)
        unfinished = _unfinished(document, len(brackets))
        head = brackets.replace(b"{", b'{"%b":' % _BEFORE.encode()) + b"0"
    return document


def _pieces(content: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The start and end of each piece, and the brackets that are open at its end. The next one starts at a comma."""
    start = 0
    brackets = b""
    while (end := content.find(b",", start + _PIECE)) >= 0:
        if content.find(b'"', start, end) >= 0 and without_escapes(content[start:end]).count(b'"') % 2:
            end = _comma_after_string(content, end)
        brackets = _still_open(brackets + _marks(content[start:end]).replace(b":", b""))
        if end == len(content) or not brackets:
            break
        yield start, end, brackets
        start = end
    yield start, len(content), b""


def _comma_after_string(content: bytes, comma: int) -> int:
    """The first comma outside quotes, after one that is inside them. The length of `content` if there is none."""
    quotes = 1
    while quotes % 2:
        quote = content.find(b'"', comma)
        following = content.find(b",", quote)
        if quote < 0 or following < 0:
            return len(content)
        quotes += without_escapes(content[comma:following]).count(b'"')
        comma = following
    return comma


def _marks(text: bytes) -> bytes:
    """The brackets and colons outside quotes."""
    marks = without_escapes(text).translate(None, _NOT_MARKS).replace(b'""', b"")
    return b"".join(marks.split(b'"')[::2])


def _still_open(brackets: bytes) -> bytes:
    """The brackets that are not closed. Empty if they do not match, which the parser then reports."""
    for _ in range(_DEEPEST):
        if b"]" not in brackets and b"}" not in brackets:
            return brackets
        brackets = brackets.replace(b"[]", b"").replace(b"{}", b"")
    return b""


def _tail(brackets: bytes) -> bytes:
    """A placeholder entry, and the brackets that close the piece."""
    if not brackets:
        return b""
    entry = b",0" if brackets.endswith(b"[") else b',"%b":0' % _AFTER.encode()
    return entry + brackets[::-1].translate(_CLOSING)


def _parse(text: bytes, what: str, *, lenient: bool, has_keys: bool) -> Any:
    """orjson is the faster parser, but only `json` can show a repeated key."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        if not lenient:
            raise
    else:
        with suppress(orjson.JSONEncodeError):
            # Every key has one colon, so the value has fewer of them than the text if a key was overwritten.
            if not has_keys or _marks(text).count(b":") == _marks(orjson.dumps(value)).count(b":"):
                return value
    return json.loads(text.decode("utf-8", "surrogatepass"), object_pairs_hook=partial(_object, what))


def _object(what: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if key in entries:
            raise _repeated(what, key)
        entries[key] = value
    return entries


def _repeated(what: str, key: str) -> InputError:
    return InputError(f"{what} has the key {show(key)} twice in one object. Give it once.")


def _extend(container: Any, entries: Any, what: str) -> Any:
    """Add a piece's entries to a list or an object. Returns those for the container that is open inside it."""
    if isinstance(container, list):
        inner = entries.pop(0)
        container.extend(entries)
        return inner
    inner = entries.pop(_BEFORE)
    if not container.keys().isdisjoint(entries.keys()):
        raise _repeated(what, next(key for key in entries if key in container))
    container.update(entries)
    return inner


def _unfinished(document: Any, depth: int) -> list[Any]:
    """The lists and objects that the next piece continues, outermost first. It removes the entry that `_tail` added."""
    containers = []
    last = document
    for _ in range(depth):
        containers.append(last)
        last = last[-1] if isinstance(last, list) else next(reversed(last.values()))
    if containers:
        del containers[-1][-1 if isinstance(containers[-1], list) else _AFTER]
    return containers
