"""Validates the edges of a graph document, and brings them to one canonical form."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import (
    Array,
    Ints,
    as_array,
    check_finite,
    check_shape,
    first,
    is_instance,
    numbers,
    place,
    wholes,
)
from lipcore.graph.graph import Edges
from lipcore.numerics.rounding import FLOAT32_MAX


def read_edges(
    document: Mapping[str, Any], *, nodes: int, node_ids: tuple[str, ...] | None, warnings: list[str]
) -> Edges:
    """Read `edge_index` or `edges`, with their weights and attributes."""
    directed = _read_directed(document.get("directed", False))
    weight = document.get("edge_weight")
    if "edges" in document and "edge_index" in document:
        raise InputError("The graph has both edges and edge_index. Send only one of them.")
    if "edges" in document:
        index, weight = _read_pairs(document["edges"], weight, nodes, node_ids, warnings)
    elif "edge_index" in document:
        index = _read_index(document["edge_index"], nodes)
    else:
        warnings.append("The graph has neither edges nor edge_index, so every node is isolated.")
        index = np.zeros((2, 0), np.int64)

    def describe(position: int) -> str:
        source, target = (show(node_ids[node]) if node_ids else int(node) for node in index[:, position])
        return f"edge {position} ({source} → {target})"

    listed = index.shape[1]
    weights = _read_weights(weight, listed, describe)
    attr = _read_attr(document["edge_attr"], listed) if "edge_attr" in document else None

    keys = edge_keys(index, nodes, directed=directed)
    if attr is None and (weights == weights[:1]).all():
        # With equal weights only the keys need sorting, which is several times faster than an argsort.
        keys.sort()
        keys = np.delete(keys, np.flatnonzero(keys[1:] == keys[:-1]))
        weights = weights[: len(keys)].copy()
    else:
        kept = _coalesce(keys, weights, attr, directed=directed, describe=describe)
        keys = keys[kept]
        weights = weights[kept]
        attr = None if attr is None else attr[kept]
    if directed and len(keys) < listed:
        warnings.append(f"{listed - len(keys)} repeated directed edge(s) count once, and are not added.")
    if absent := np.count_nonzero(weights == 0):
        warnings.append(f"{absent} edge(s) of weight 0 (or under 1e-45) are left out.")
        nonzero = weights > 0
        keys = keys[nonzero]
        weights = weights[nonzero]
        attr = None if attr is None else attr[nonzero]
    ends = np.empty((2, len(keys)), np.int64)
    np.floor_divide(keys, nodes, out=ends[0])
    np.subtract(keys, np.multiply(ends[0], nodes, out=ends[1]), out=ends[1])
    return Edges(nodes, ends, weights, attr, directed)


def edge_keys(index: Ints, nodes: int, *, directed: bool) -> Ints:
    """Return source · N + target for each edge [2, E]. Without a direction, the lower end is the source."""
    if directed:
        return np.asarray(index[0] * nodes + index[1])
    keys: Ints = np.minimum(*index)
    keys *= nodes - 1
    keys += index[0]
    keys += index[1]
    return keys


def check_unread_attr(edges: Edges, *, weighted: bool, imported: bool) -> list[str]:
    """Return the warnings for a model that ignores `edge_attr`. `weighted` is whether it reads `edge_weight`.

    PyG modules often keep their weights in a one-column `edge_attr`. For a model `imported` from PyG, such a graph is
    refused unless it has weights too, since the bound for unit weights would not hold for the module.
    """
    attr = edges.attr
    if attr is None or not attr.size:
        return []
    if weighted and attr.shape[1] == 1:
        if np.array_equal(attr[:, 0], edges.weight):
            return []
        if imported and (edges.weight == 1).all():
            raise InputError(
                "The graph has one column of edge_attr and no edge weights, but this imported model reads weights "
                "only from edge_weight. If edge_attr holds the weights, send them as edge_weight. Otherwise remove it."
            )
    remedy = "Weights go in edge_weight." if weighted else "It reads no edge weights either."
    return [f"edge_attr is ignored, because this model does not read it. {remedy}"]


def _read_directed(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if not isinstance(value, int) or value not in (0, 1):
        raise InputError(f"directed is {show(value)}, but must be true or false.")
    return bool(value)


def _read_index(value: Any, nodes: int) -> Ints:
    array = as_array("edge_index", value)
    if not array.size:
        return np.zeros((2, 0), np.int64)
    if array.ndim != 2 or len(array) != 2:
        raise InputError(
            f"edge_index has the shape {list(array.shape)}, but must be [2, E]: a row of sources and a row "
            "of targets. For a list of [source, target] pairs, use the field edges."
        )
    index = wholes("edge_index", array, copy=False)
    _check_range("edge_index", index, nodes)
    return index


def _read_pairs(
    value: Any, weight: Any, nodes: int, node_ids: tuple[str, ...] | None, warnings: list[str]
) -> tuple[Ints, Any]:
    array = as_array("edges", value)
    if not len(array):
        return np.zeros((2, 0), np.int64), weight
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise InputError(
            f"edges has the shape {list(array.shape)}, but each row must be [source, target] or "
            "[source, target, weight]. For a row of sources and a row of targets, use the field edge_index."
        )
    if array.shape[1] == 3:
        if weight is not None:
            raise InputError("Weights are given both in edges and in edge_weight. Send only one of them.")
        weight = array[:, 2]
    ends = array[:, :2].astype(object) if array.dtype.kind == "U" else array[:, :2].copy()
    named = is_instance(ends, str) if ends.dtype == object else np.zeros(ends.shape, bool)
    if named.any():
        positions = {node: position for position, node in enumerate(node_ids or ())}
        indexes = np.full(ends.shape, 0)
        indexes[named] = [positions.get(node, -1) for node in ends[named]]
        if (indexes < 0).any():
            index = first(indexes < 0)
            raise InputError(
                f"{place('edges', index)} is the id {show(ends[index])}, which has no readings: it is not in "
                "node_ids. Add it to node_ids with a row of x, or remove the edge."
            )
        ends[named] = indexes[named].tolist()
    pairs = wholes("edges", ends)
    _check_range("edges", pairs, nodes)
    if (
        node_ids
        and not named.all()
        and any(name.isdigit() and name != str(position) for position, name in enumerate(node_ids))
    ):
        warnings.append("Whole numbers in edges are read as positions. To mean node_ids, write them as text.")
    return pairs.T, weight


def _check_range(name: str, ends: Ints, nodes: int) -> None:
    if ends.min() >= 0 and ends.max() < nodes:
        return
    index = first((ends < 0) | (ends >= nodes))
    if ends.min() >= 1 and ends.max() == nodes:
        remedy = "The nodes look numbered from 1: subtract 1 from every entry."
    else:
        remedy = "Add the node's row to x, or give ids as text in edges, with node_ids."
    raise InputError(
        f"{place(name, index)} is {ends[index]}, but x has {nodes} nodes, numbered from 0 to {nodes - 1}. " + remedy
    )


def _read_weights(value: Any, count: int, describe: Callable[[int], str]) -> Array:
    if value is None:
        return np.ones(count, np.float32)
    weights, _ = numbers("edge_weight", value)
    check_shape("edge_weight", weights, (count,), "one weight per listed edge")
    wrong = ~((weights >= 0) & (weights <= FLOAT32_MAX))
    if wrong.any():
        (position,) = first(wrong)
        raise InputError(
            f"The edge_weight of {describe(position)} is {float(weights[position]):g}, but must be finite "
            "and not negative. Use its magnitude, or remove the edge."
        )
    return weights.astype(np.float32)


def _read_attr(value: Any, count: int) -> Array:
    attr, _ = numbers("edge_attr", value)
    if attr.ndim != 2 or len(attr) != count:
        raise InputError(
            f"edge_attr has the shape {list(attr.shape)}, but must be [{count}, D]: one row per listed edge. "
            "For one weight per edge, use edge_weight."
        )
    check_finite(attr, lambda index: place("edge_attr", index), remedy="Correct it or remove the edge.")
    return attr.astype(np.float32)


def _coalesce(
    keys: Ints, weights: Array, attr: Array | None, *, directed: bool, describe: Callable[[int], str]
) -> Ints:
    """Return the index of each edge's first occurrence, sorted by key. Duplicates that disagree are refused."""
    _, kept, group = np.unique(keys, return_index=True, return_inverse=True)
    original = kept[group]
    for name, values in (("weights", weights), ("edge_attr", attr)):
        if values is None or not (differs := values != values[original]).any():
            continue
        later = first(differs)[0]
        earlier = int(original[later])
        remedy = "Merge them into one entry first, for example by their sum or their maximum."
        if not directed:
            remedy = f"If each direction has its own value, set directed to true. Otherwise, {remedy.lower()}"
        raise InputError(
            f"One edge is listed with two different {name}: {describe(earlier)} has {values[earlier]!s} and "
            f"{describe(later)} has {values[later]!s}. {remedy}"
        )
    return kept
