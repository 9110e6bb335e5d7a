"""The checked graph: what every reader produces and everything else consumes."""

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
    """SHA-256 of a JSON header and of the types, shapes and little-endian bytes of some arrays."""
    present = [None if a is None else np.ascontiguousarray(a, a.dtype.newbyteorder("<")) for a in arrays]
    layout = [None if a is None else [a.dtype.str, a.shape] for a in present]
    state = hashlib.sha256(json.dumps([header, layout]).encode())
    for array in present:
        if array is not None:
            state.update(array.reshape(-1).view(np.uint8).data)
    return state.hexdigest()


@dataclass(frozen=True, eq=False)
class Edges:
    """Each edge once, sorted by source and then target. An undirected edge has source ≤ target."""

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
        """Covers all that the operator depends on."""
        return digest([self.nodes, self.directed], self.index, self.weight)


@dataclass(frozen=True, eq=False)
class Labels:
    """Either classes or numbers, for each node, snapshot or graph."""

    values: Array
    """Positions in `classes`, with UNLABELLED for none; or numbers with a last axis, with NaN for none."""
    classes: tuple[Label, ...] | None
    """The labels as the user wrote them, sorted. None for numbers."""
    names: tuple[str, ...] | None
    """A name for each class or target."""

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.classes is not None else int(self.values.shape[-1])

    @property
    def known(self) -> Bools:
        """Which rows have a class, or at least one target."""
        if self.classes is not None:
            return np.asarray(self.values != UNLABELLED)
        return np.asarray(~np.isnan(self.values).all(axis=-1))


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph with its readings and labels, checked and in canonical form. Make one with `read_graph`."""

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
    """[N, 2]: east and north, or NaN. It is only for drawing, so no hash covers it."""
    reordered_from: tuple[str, ...] | None = None
    """None unless a reader put the nodes in another order than their table's. Then it is that table's order of ids,
    or empty where no single order is known. It only decides how lists by position are read, so no hash covers it."""
    case: Case | None = None
    """For a graph that was read from a grid's file. It has a hash of its own."""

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
        """0 to N − 1. This and the next two are kept, so that a question about a few nodes passes over no others."""
        return np.arange(self.nodes)

    @cached_property
    def position_of(self) -> dict[str, int]:
        """By id."""
        return {node: position for position, node in enumerate(self.node_ids or ())}

    @cached_property
    def longest_id(self) -> int:
        return max(map(len, self.node_ids or [""]))

    @cached_property
    def hash(self) -> str:
        """Covers all but the coordinates and the case. Documents that mean the same have the same hash."""
        labels = self.labels
        names = [self.node_ids, self.feature_names, self.timestamps]
        return digest(
            [self.edges.hash, names, labels and [labels.classes, labels.names]],
            *(self.x, self.edges.attr, self.split, self.missing, self.graph_index),
            labels.values if labels else None,
        )
