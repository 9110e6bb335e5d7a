"""The operators of the latest graphs, by the hash of every edge and weight."""

import threading
from collections import OrderedDict

from lipcore.graph.graph import Edges
from lipcore.graph.low_rank import LowRankOperator
from lipcore.graph.operator import Operator
from lipcore.graph.sparse import SparseOperator

CACHED_OPERATORS = 8

_cache: OrderedDict[tuple[str, str, bool, int | None], Operator] = OrderedDict()
_lock = threading.Lock()


def operator_for(edges: Edges, *, aggregation: str, self_loops: bool, rank: int | None = None) -> Operator:
    key = (edges.hash, aggregation, self_loops, rank)
    with _lock:
        found = _cache.get(key)
    if found is None:
        found = (
            SparseOperator(edges, aggregation=aggregation, self_loops=self_loops)
            if rank is None
            else LowRankOperator(edges, rank=rank, self_loops=self_loops)
        )
    with _lock:
        found = _cache.setdefault(key, found)
        _cache.move_to_end(key)
        if len(_cache) > CACHED_OPERATORS:
            _cache.popitem(last=False)
    return found
