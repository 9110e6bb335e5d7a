"""The process's one cache: least recently used (LRU), with a budget in bytes.

An entry is a whole object, such as a model or a graph operator, with all that has been derived from it. Derived values
live on the object that they come from (see `cached_attribute` and `memoize`), so reading one takes no lock, and they
are freed with it. Storing one adds its size to the entry that holds the object.

Eviction only drops the cache's own reference. A computation keeps the objects that it is using, so a value that is
larger than the whole budget still serves its request, and is freed afterwards.
"""

import math
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from cachetools import LRUCache

from lipcore.sizes import Buffer, added_bytes

DEFAULT_BUDGET = 2**32

_Value = TypeVar("_Value")


@dataclass(eq=False)
class _Entry:
    section: "Section[Any]"
    key: Hashable
    value: Any
    cached: bool = True
    size: int = 0
    size_when_measured: int = 0
    buffers: set[Buffer] = field(default_factory=set)
    """The arrays that `size` has counted."""
    borrowers: set["_Entry"] = field(default_factory=set)
    """Entries that refer to objects which are counted here. They take over the count when this one goes."""


class Cache:
    """The byte accounting that all sections share. Methods with a leading underscore need `lock` to be held."""

    def __init__(self, budget: int) -> None:
        self.lock = threading.Lock()
        self._sizes: LRUCache[_Entry, int] = LRUCache(budget, getsizeof=int)
        self._holders: WeakKeyDictionary[object, _Entry] = WeakKeyDictionary()
        self._to_measure: list[_Entry] = []

    @property
    def used_bytes(self) -> int:
        return int(self._sizes.currsize)

    @property
    def budget(self) -> int:
        return int(self._sizes.maxsize)

    def resize(self, budget: int) -> None:
        """Set the budget, and measure every entry again."""
        with self.lock:
            while self._sizes:
                self._to_measure.insert(0, self._sizes.popitem()[0])
            self._sizes = LRUCache(budget, getsizeof=int)
            self._rebalance()

    def charge(self, owner: object, value: object) -> None:
        """Add the size of a value that was just stored on `owner` to the entry that holds `owner`, if there is one."""
        if (entry := self._holders.get(owner)) is None:
            return
        with self.lock:
            if not entry.cached:
                return
            entry.size += self._count(entry, value)
            if entry.size > 2 * entry.size_when_measured:
                # Some of what was charged may have been freed since.
                self._to_measure.append(entry)
            else:
                self._record(entry)
            self._rebalance()

    def _touch(self, entry: _Entry) -> None:
        self._sizes.get(entry)

    def _rebalance(self) -> None:
        while self._to_measure:
            if (entry := self._to_measure.pop()).cached:
                entry.buffers.clear()
                entry.size = self._count(entry, entry.value) + entry.section.reserve(entry.value)
                entry.size_when_measured = entry.size
                self._record(entry)

    def _count(self, entry: _Entry, value: object) -> int:
        def claim(item: object) -> bool:
            holder = self._holders.get(item)
            if holder is not None and holder is not entry and holder.cached:
                holder.borrowers = {borrower for borrower in holder.borrowers if borrower.cached} | {entry}
                return False
            self._holders[item] = entry
            return True

        return added_bytes(value, entry.buffers, claim)

    def _record(self, entry: _Entry) -> None:
        self._sizes.pop(entry, None)
        if entry.size > self.budget:
            self._drop(entry)
            return
        while self.used_bytes + entry.size > self.budget:
            self._drop(self._sizes.popitem()[0])
        self._sizes[entry] = entry.size

    def _drop(self, entry: _Entry) -> None:
        if not entry.cached:
            return
        entry.cached = False
        self._sizes.pop(entry, None)
        entry.section._entries.pop(entry.key, None)
        self._to_measure += entry.borrowers
        entry.borrowers.clear()
        entry.value = None


CACHE = Cache(DEFAULT_BUDGET)


class Section(Generic[_Value]):
    """The cache's entries of one kind, by key. It is thread-safe.

    Args:
        max_entries: A limit on the number of entries, beside the budget in bytes that all sections share.
        reuse_live: Whether an evicted value is found again for as long as something else refers to it.
        reserve: The bytes to set aside for what a value may grow by without being charged.
    """

    def __init__(
        self, max_entries: float = math.inf, *, reuse_live: bool = False, reserve: Callable[[_Value], int] = lambda _: 0
    ) -> None:
        self.reserve = reserve
        self._entries: LRUCache[Hashable, _Entry] = LRUCache(max_entries)
        self._reuse_live = reuse_live
        self._live: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self._loading: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def __len__(self) -> int:
        return len(self._entries)

    def keys(self) -> list[Any]:
        with CACHE.lock:
            return list(self._entries)

    def find(self, key: Hashable) -> _Value | None:
        hit = self._lookup(key)
        return hit[0] if hit else None

    def get(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        """The cached value, or else that of `make`. Threads that ask for one key together wait for a single call."""
        if hit := self._lookup(key):
            return hit[0]
        with CACHE.lock:
            loading = self._loading.setdefault(key, threading.Lock())
        with loading:
            if hit := self._lookup(key):
                return hit[0]
            live: _Value | None = self._live.get(key)
            value = make() if live is None else live
            self.put(key, value)
            return value

    def put(self, key: Hashable, value: _Value) -> None:
        with CACHE.lock:
            if key in self._entries:
                CACHE._drop(self._entries[key])
            elif len(self._entries) >= self._entries.maxsize:
                CACHE._drop(self._entries.popitem()[1])
            if self._reuse_live:
                self._live[key] = value
            entry = self._entries[key] = _Entry(self, key, value)
            CACHE._to_measure.append(entry)
            CACHE._rebalance()

    def discard(self, *keys: Hashable) -> None:
        with CACHE.lock:
            for key in keys:
                self._live.pop(key, None)
                if key in self._entries:
                    CACHE._drop(self._entries[key])
            CACHE._rebalance()

    def _lookup(self, key: Hashable) -> tuple[_Value] | None:
        with CACHE.lock:
            if (entry := self._entries.get(key)) is None:
                return None
            CACHE._touch(entry)
            return (entry.value,)


def cached_attribute(compute: Callable[[Any], _Value]) -> cached_property[_Value]:
    """`functools.cached_property`, for a value whose size must count against the budget."""

    @wraps(compute)
    def charged(owner: Any) -> _Value:
        value: _Value = vars(owner).setdefault(compute.__name__, compute(owner))
        CACHE.charge(owner, value)
        return value

    return cached_property(charged)


def memoize(owner: object, key: Hashable, make: Callable[[], _Value], *, partner: object | None = None) -> _Value:
    """The value of `make`, which is kept on `owner` under `key` and counts against the budget.

    A value that also depends on a second object names it as `partner`, and is freed with either. It must refer to
    neither of them.
    """
    attributes = vars(owner)
    try:
        values = attributes["_memo"] if partner is None else attributes["_memo_by_partner"][partner]
        known: _Value = values[key]
    except KeyError:
        pass
    else:
        return known
    value = make()
    with CACHE.lock:
        if partner is None:
            values = attributes.setdefault("_memo", {})
        else:
            values = attributes.setdefault("_memo_by_partner", WeakKeyDictionary()).setdefault(partner, {})
        value = values.setdefault(key, value)
    CACHE.charge(owner, (key, value))
    return value
