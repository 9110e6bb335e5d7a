"""Splits the nodes, graphs or snapshots of a data set into training, validation and test sets."""

import numpy as np

from lipcore.errors import InputError
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import TEST, TRAIN, UNUSED, VALIDATION, Graph, Labels

PARTS = {"train": TRAIN, "validation": VALIDATION, "test": TEST}


def node_split(graph: Graph, labels: Labels, *, seed: int) -> Array:
    """Return the split [N]: the graph's own, or else a random 60/20/20 split that is stratified by class.

    A document of three or more graphs is split by graph instead. Unlabelled nodes are `UNUSED`.
    """
    if graph.split is not None:
        split = graph.split if len(graph.split) == graph.nodes else graph.split[graph.graph_index]
    elif graph.graphs >= len(PARTS):
        split = _stratified_split(np.zeros(graph.graphs, np.int64), seed)[graph.graph_index]
    else:
        split = _stratified_split(labels.values if labels.classes is not None else labels.known.astype(np.int64), seed)
    return np.where(labels.known, split, UNUSED).astype(np.int8)


def graph_split(graph: Graph, labels: Labels, *, seed: int) -> Array:
    """Return the split [G] for graph-level labels: the document's own, or else a stratified 60/20/20 split."""
    if graph.split is None:
        return _stratified_split(labels.values if labels.classes is not None else labels.known.astype(np.int64), seed)
    if len(graph.split) == graph.graphs:
        return graph.split
    split = np.zeros(graph.graphs, np.int8)
    split[graph.graph_of_node] = graph.split
    if (inconsistent := split[graph.graph_of_node] != graph.split).any():
        raise InputError(
            f"split puts the nodes of graph {graph.graph_of_node[inconsistent][0]} in different parts, but y has "
            f"one label per graph. Send split with {graph.graphs} entries."
        )
    return split


def splits_nodes(graph: Graph) -> bool:
    """Whether a series has a split per node or per graph. A split of length S is taken to be per snapshot."""
    return graph.split is not None and len(graph.split) != graph.snapshots


def snapshot_split(graph: Graph) -> Array:
    """Return the split [S, N]: the graph's own, or else a chronological 70/10/20 split."""
    count = graph.snapshots
    split = graph.split
    if split is None:
        split = np.searchsorted([max(7 * count // 10, 1), max(8 * count // 10, 1)], np.arange(count), side="right")
    if splits_nodes(graph):
        split = split if len(split) == graph.nodes else split[graph.graph_index]
    return np.broadcast_to(split if splits_nodes(graph) else split[:, None], (count, graph.nodes)).astype(np.int8)


def _stratified_split(strata: Ints, seed: int) -> Array:
    """Split each stratum 60/20/20 at random."""
    order = np.lexsort((_shuffle_keys(len(strata), seed), strata))
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    rank = np.arange(len(strata)) - np.repeat(starts, sizes)
    size = np.repeat(sizes, sizes)
    training = np.rint(0.6 * size)
    split = np.empty(len(strata), np.int8)
    split[order] = np.select([rank < training, rank < training + np.rint(0.2 * size)], [TRAIN, VALIDATION], TEST)
    return split


def _shuffle_keys(count: int, seed: int) -> Array:
    """Return pseudo-random sort keys: SplitMix64 of each position.

    A stored model's split is recomputed from its seed, so this must never change. numpy does not promise that of its
    own generators.
    """
    keys = (np.arange(1, count + 1, dtype=np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(keys ^ (keys >> np.uint64(31)))
