"""Cache of graph operators, keyed by the hash of the edges and their weights, and by the normalisation."""

from collections.abc import Container

from lipcore.cache import Section
from lipcore.graph.arrays import Ints
from lipcore.graph.graph import Edges, digest
from lipcore.operators.base import Operator
from lipcore.operators.low_rank import LowRankOperator
from lipcore.operators.pooling import PooledOperator
from lipcore.operators.sparse import Normalisation, SparseOperator

CACHED_OPERATORS = 8

_operators: Section[Operator] = Section(CACHED_OPERATORS, reuse_live=True)
"""Each key starts with the hash of the edges."""


def operator_for(edges: Edges, normalisation: Normalisation, *, rank: int | None = None) -> Operator:
    """M for these edges. With a `rank`, it is the low-rank operator of the SVD defence."""

    def make() -> Operator:
        operator: Operator
        if rank is None:
            operator = SparseOperator(edges, normalisation)
        else:
            operator = LowRankOperator(edges, rank=rank, loop_weight=normalisation.loop_weight)
        operator.edges_hash = edges.hash
        return operator

    return _operators.get((edges.hash, normalisation, rank), make)


def pooled_operator(inner: Operator, graph_index: Ints, *, pooling: str) -> Operator:
    assert isinstance(inner, SparseOperator)
    # The pooled operator refers to the inner one, so no other object can have that id while the key is in use.
    key = (inner.edges_hash, id(inner), digest(pooling, graph_index))
    return _operators.get(key, lambda: PooledOperator(inner, graph_index, pooling=pooling))


def cached_edge_hashes() -> set[str]:
    """The hashes of the edges that have an operator in the cache."""
    keys = _operators.keys()
    return {key[0] for key in keys}


def keep_only_operators_of(edge_hashes: Container[str]) -> None:
    """Drop every operator that was made from other edges."""
    keys = _operators.keys()
    _operators.discard(*(key for key in keys if key[0] not in edge_hashes))
