"""Readouts: what a row of a model's output stands for, and how the rows come from the outputs at the nodes.

A readout is a linear map P with no negative entry, from [N, outputs] to [rows, outputs]. The proofs see it as part of
the graph operator, so they need to know nothing else of it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import Graph, Labels
from lipcore.graph.splits import graph_split, node_split
from lipcore.operators.base import Operator
from lipcore.operators.cache import pooled_operator
from lipcore.operators.pooling import PooledOperator
from lipcore.operators.sparse import SparseOperator
from lipcore.options.training import Options


class Readout(ABC):
    unit: str
    """What one row stands for, as messages and metrics call it."""
    per_node = False
    """Whether P is the identity."""

    @property
    def grows_with_size(self) -> bool:
        """Whether ‖P‖ grows with the size of a graph, so that a bound holds only up to some size."""
        return False

    @abstractmethod
    def rows(self, graph: Graph) -> int: ...

    @abstractmethod
    def row_ids(self, graph: Graph) -> tuple[str, ...] | None: ...

    @abstractmethod
    def row_of_node(self, graph: Graph) -> Ints | None:
        """[N]: the row that each node adds to. None where each node is its own row."""

    @abstractmethod
    def split(self, graph: Graph, labels: Labels, *, seed: int) -> Array:
        """[rows]: the part of the split that each row of one snapshot is in."""

    @abstractmethod
    def operator(self, inner: Operator, graph: Graph) -> Operator:
        """M on this graph, together with P."""

    @abstractmethod
    def mini_batch(self, inner: SparseOperator, graph: Graph, graphs: Ints, nodes: Ints) -> tuple[Operator, Ints]:
        """For some whole graphs, with these nodes and the operator `inner`: that with P, and the rows that it gives."""

    def typical_gain(self, graph: Graph) -> float:
        """The factor by which P multiplies a constant signal, on average. Training divides it out."""
        return 1.0

    def size_limit(self, graph: Graph) -> int | None:
        """The most nodes of any one graph, if a bound depends on that."""
        return None

    def to_nodes(self, values: Array, graph: Graph) -> Array:
        """From a value for each row, on the last axis, to that of its row for each node."""
        rows = self.row_of_node(graph)
        return values if rows is None else values[..., rows]

    def rows_of(self, nodes: Ints, graph: Graph) -> Ints:
        rows = self.row_of_node(graph)
        return nodes if rows is None else rows[nodes]

    def nodes_of(self, rows: Ints, graph: Graph) -> Ints:
        owners = self.row_of_node(graph)
        return rows if owners is None else np.flatnonzero(np.isin(owners, rows))


class NodeReadout(Readout):
    unit = "node"
    per_node = True

    def rows(self, graph: Graph) -> int:
        return graph.nodes

    def row_ids(self, graph: Graph) -> tuple[str, ...] | None:
        return graph.node_ids

    def row_of_node(self, graph: Graph) -> None:
        return None

    def split(self, graph: Graph, labels: Labels, *, seed: int) -> Array:
        return node_split(graph, labels, seed=seed)

    def operator(self, inner: Operator, graph: Graph) -> Operator:
        return inner

    def mini_batch(self, inner: SparseOperator, graph: Graph, graphs: Ints, nodes: Ints) -> tuple[Operator, Ints]:
        return inner, nodes


@dataclass(frozen=True)
class GraphReadout(Readout):
    """PyG's `global_add_pool` or `global_mean_pool`."""

    pooling: str
    unit = "graph"

    @property
    def grows_with_size(self) -> bool:
        return self.pooling == "sum"

    def rows(self, graph: Graph) -> int:
        return graph.graphs

    def row_ids(self, graph: Graph) -> None:
        return None

    def row_of_node(self, graph: Graph) -> Ints:
        return graph.graph_of_node

    def split(self, graph: Graph, labels: Labels, *, seed: int) -> Array:
        return graph_split(graph, labels, seed=seed)

    def operator(self, inner: Operator, graph: Graph) -> Operator:
        return pooled_operator(inner, graph.graph_of_node, pooling=self.pooling)

    def mini_batch(self, inner: SparseOperator, graph: Graph, graphs: Ints, nodes: Ints) -> tuple[Operator, Ints]:
        places = np.searchsorted(graphs, graph.graph_of_node[nodes])
        return PooledOperator(inner, places, pooling=self.pooling), graphs

    def typical_gain(self, graph: Graph) -> float:
        return graph.nodes / graph.graphs if self.grows_with_size else 1.0

    def size_limit(self, graph: Graph) -> int | None:
        return int(np.bincount(graph.graph_of_node).max()) if self.grows_with_size else None


_NODES = NodeReadout()


def readout_of(options: Options) -> Readout:
    return _NODES if options.pooling is None else GraphReadout(options.pooling)
