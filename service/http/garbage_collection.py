"""Keeps the garbage collector from walking a large request's millions of lists, which stops every other request."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_POSTPONED = 10_000
"""The collections of young objects between two full ones. It is finite, since large requests may overlap for ever."""

_LOCK = threading.Lock()
_SAVED: list[tuple[int, int, int]] = []


@contextmanager
def full_collections_postponed() -> Iterator[None]:
    """Blocks may overlap in any order. The last one to end restores the thresholds that the first one found."""
    with _LOCK:
        _SAVED.append(gc.get_threshold())
        young, middle, _ = _SAVED[0]
        gc.set_threshold(young, middle, _POSTPONED)
    try:
        yield
    finally:
        with _LOCK:
            gc.set_threshold(*_SAVED.pop())
