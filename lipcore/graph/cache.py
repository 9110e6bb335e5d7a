"""The operators of the latest graphs, by the hash of every edge and weight."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from lipcore.graph.arrays import Ints
from lipcore.graph.graph import Edges, digest
from lipcore.graph.low_rank import LowRankOperator
from lipcore.graph.operator import Operator
from lipcore.graph.pooling import PooledOperator
from lipcore.graph.sparse import Mixing, SparseOperator

CACHED_OPERATORS = 8

_cache: OrderedDict[tuple[object, ...], Operator] = OrderedDict()
_lock = threading.Lock()


def operator_for(edges: Edges, mixing: Mixing, *, rank: int | None = None) -> Operator:
    def make() -> Operator:
        if rank is None:
            return SparseOperator(edges, mixing)
        return LowRankOperator(edges, rank=rank, loop_weight=mixing.loop_weight)

    return _cached((edges.hash, mixing, rank), make)


def pooled_operator(inner: Operator, graph_index: Ints, *, pooling: str) -> Operator:
    assert isinstance(inner, SparseOperator)
    return _cached((inner, digest(pooling, graph_index)), lambda: PooledOperator(inner, graph_index, pooling=pooling))


def _cached(key: tuple[object, ...], make: Callable[[], Operator]) -> Operator:
    with _lock:
        found = _cache.get(key)
    found = found or make()
    with _lock:
        found = _cache.setdefault(key, found)
        _cache.move_to_end(key)
        if len(_cache) > CACHED_OPERATORS:
            _cache.popitem(last=False)
    return found
