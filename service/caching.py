"""A cache of slow loads."""

import threading
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakValueDictionary

_Value = TypeVar("_Value")


def loaded_once(size: int, load: Callable[..., _Value]) -> Callable[..., _Value]:
    """Keeps the last `size` values. Threads that ask for the same one together wait for a single load."""
    cached, guard = lru_cache(size)(load), threading.Lock()
    locks: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def get(*key: Hashable) -> _Value:
        with guard:
            lock = locks.setdefault(key, threading.Lock())
        with lock:
            return cached(*key)

    return get
