"""All that a forecast's outputs depend on beside its network, and the names of those tensors in a model's file."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array

from lipcore.cache import memoize
from lipcore.forecasting.consensus import Consensus
from lipcore.forecasting.imputation import Imputer
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import Edges, digest


@dataclass(frozen=True, kw_only=True, eq=False)
class CorrelationEdges:
    """Edges between nodes whose readings moved together in training. They are added to those of any graph."""

    neighbours: Ints
    """[N, K]"""
    weights: Array
    """[N, K], float32 and not negative. Each is that of an edge in both directions."""

    def added_to(self, edges: Edges) -> Edges:
        """The weights of an edge that is listed more than once add up."""
        return memoize(self, "added", lambda: self._merge(edges), partner=edges)

    def _merge(self, edges: Edges) -> Edges:
        nodes, places = np.nonzero(self.weights)
        pairs = np.sort(np.stack([nodes, self.neighbours[nodes, places]]), axis=0)
        weights = self.weights[nodes, places]
        if edges.directed:
            pairs = np.hstack([pairs, pairs[::-1]])
            weights = np.tile(weights, 2)
        sources, targets = np.hstack([edges.index, pairs])
        merged = coo_array(
            (np.concatenate([edges.weight, weights], dtype=float), (sources, targets)), (edges.nodes,) * 2
        )
        merged.sum_duplicates()
        weight = np.minimum(merged.data, np.finfo(np.float32).max).astype(np.float32)
        return Edges(edges.nodes, np.stack(merged.coords).astype(np.int64), weight, None, edges.directed)


@dataclass(frozen=True, kw_only=True, eq=False)
class ForecastParts:
    imputer: Imputer
    consensus: Consensus | None = None
    """For a model that was trained with `faults`."""
    correlation_edges: CorrelationEdges | None = None

    def __post_init__(self) -> None:
        # Their hash, and all that is proven from them, is computed once.
        for tensor in self.tensors.values():
            tensor.flags.writeable = False

    @cached_property
    def tensors(self) -> dict[str, Array]:
        named = {"imputer.max_age": self.imputer.max_age}
        groups = {
            "donors": self.imputer.donors,
            "consensus": self.consensus,
            "correlation_edges": self.correlation_edges,
        }
        for prefix, group in groups.items():
            if group is not None:
                named |= {f"{prefix}.{field.name}": getattr(group, field.name) for field in fields(group)}
        return named

    @cached_property
    def hash(self) -> str:
        return digest(list(self.tensors), *self.tensors.values())

    def with_margin(self, margin: Array) -> "ForecastParts":
        assert self.consensus is not None
        return replace(self, consensus=replace(self.consensus, margin=margin))
