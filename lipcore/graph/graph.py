"""The validated graph, which every reader produces and the rest of lipcore consumes."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.powerflow.case import Case

Label = int | str | bool

TRAIN = 0
VALIDATION = 1
TEST = 2
UNUSED = -1
UNLABELLED = -1


def digest(header: Any, *arrays: Array | None) -> str:
    """Return the SHA-256 of a JSON header and of the dtypes, shapes and little-endian bytes of some arrays."""
    present = [
        None if array is None else np.ascontiguousarray(array, array.dtype.newbyteorder("<")) for array in arrays
    ]
    layout = [None if array is None else [array.dtype.str, array.shape] for array in present]
    state = hashlib.sha256(json.dumps([header, layout]).encode())
    for array in present:
        if array is not None:
            state.update(array.reshape(-1).view(np.uint8).data)
    return state.hexdigest()


@dataclass(frozen=True, eq=False)
class Edges:
    """Coalesced edges, sorted by source and then target. An undirected edge is stored once, with source ≤ target."""

    nodes: int
    index: Ints
    """[2, E]: sources, then targets."""
    weight: Array
    """[E], float32, positive."""
    attr: Array | None
    directed: bool

    def __len__(self) -> int:
        return len(self.weight)

    @cached_property
    def hash(self) -> str:
        """A hash of everything that the graph operator depends on. It excludes `attr`."""
        return digest([self.nodes, self.directed], self.index, self.weight)


@dataclass(frozen=True, eq=False)
class Labels:
    """Classification or regression labels, for each node, each snapshot and node, or each graph."""

    values: Array
    """Classification: indexes into `classes`, or `UNLABELLED`. Regression: targets on a last axis, or NaN."""
    classes: tuple[Label, ...] | None
    """The sorted class labels, as the user wrote them. None for regression."""
    names: tuple[str, ...] | None
    """A name for each class or target."""

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.classes is not None else int(self.values.shape[-1])

    @property
    def known(self) -> Bools:
        """A mask of the rows that have a class, or at least one target."""
        if self.classes is not None:
            return np.asarray(self.values != UNLABELLED)
        return np.asarray(~np.isnan(self.values).all(axis=-1))


@dataclass(frozen=True, eq=False)
class Graph:
    """A validated graph in canonical form, with its features and labels. Make one with `read_graph`."""

    x: Array
    """[N, F] or [S, N, F], finite. float32 where that is exact, else float64. A missing reading is 0."""
    edges: Edges
    labels: Labels | None = None
    split: Array | None = None
    missing: Bools | None = None
    graph_index: Ints | None = None
    node_ids: tuple[str, ...] | None = None
    feature_names: tuple[str, ...] | None = None
    timestamps: tuple[str, ...] | None = None
    warnings: tuple[str, ...] = ()
    pos: Array | None = None
    """[N, 2]: east and north, or NaN. It is only used for drawing, and is not hashed."""
    reordered_from: tuple[str, ...] | None = None
    """The ids in the order of the user's table, if a reader sorted the nodes differently, and otherwise None.

    It is empty if the table had no single order. It only decides how lists by position are read, and is not hashed.
    """
    case: Case | None = None
    """The power-flow case, if the graph was read from a grid file. It is hashed separately."""
    file_options: dict[str, Any] | None = None
    """How the readings were read, if they came from files. A model keeps this for new readings. It is not hashed."""

    @property
    def nodes(self) -> int:
        return int(self.x.shape[-2])

    @property
    def features(self) -> int:
        return int(self.x.shape[-1])

    @property
    def snapshots(self) -> int:
        return len(self.x) if self.x.ndim == 3 else 1

    @property
    def graphs(self) -> int:
        return 1 if self.graph_index is None else int(self.graph_index.max()) + 1

    @property
    def graph_of_node(self) -> Ints:
        return np.zeros(self.nodes, np.int64) if self.graph_index is None else self.graph_index

    @cached_property
    def positions(self) -> Ints:
        """0 to N − 1. This and the next two are cached, so that a request for a few nodes does not cost O(N)."""
        return np.arange(self.nodes)

    @cached_property
    def position_of(self) -> dict[str, int]:
        """The position of each node, by id."""
        return {node: position for position, node in enumerate(self.node_ids or ())}

    @cached_property
    def longest_id(self) -> int:
        return max(map(len, self.node_ids or [""]))

    @cached_property
    def hash(self) -> str:
        """A hash of the content, except the coordinates and the case. Equivalent documents have the same hash."""
        labels = self.labels
        names = [self.node_ids, self.feature_names, self.timestamps]
        return digest(
            [self.edges.hash, names, labels and [labels.classes, labels.names]],
            *(self.x, self.edges.attr, self.split, self.missing, self.graph_index),
            labels.values if labels else None,
        )
