"""The file of edges to the edge fields of a graph document."""

from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.reading import Reading
from lipcore.formats.sensors import Sensors
from lipcore.formats.tables.links import Links, read_list
from lipcore.formats.tables.matrix import is_matrix, read_matrix
from lipcore.formats.tables.repeats import conflict, merge
from lipcore.formats.tables.table import Table
from lipcore.graph.arrays import Array

_LIGHTEST = 0.1
"""The smallest weight that a distance may give."""


def read_edges(table: Table, sensors: Sensors, reading: Reading) -> dict[str, Any]:
    links = (read_matrix if is_matrix(table, sensors, reading) else read_list)(table, sensors, reading)
    nodes = len(sensors)
    how = reading.options.merge_edges
    values = np.ones(len(links.rows)) if links.values is None else links.values
    directed = reading.options.directed
    if directed is None:
        directed = _is_directed(links, values, nodes, reading)
    ends = links.ends if directed else np.sort(links.ends, axis=0)
    keys = ends[0] * nodes + ends[1]
    if how is None and (pair := conflict(keys, values.astype(np.float32))):
        raise _listed_twice(links, values, *pair)
    distinct, merged = merge(keys, values, how or "first")
    if len(distinct) < len(keys) and (how or directed):
        outcome = f"are merged by their {how}" if how else "count once"
        reading.warn(f"{len(keys) - len(distinct)} repeated listing(s) of an edge {outcome}.")
    weights = merged[:, 0]
    if links.distances:
        weights = _closeness(weights, values, reading)
        distinct = distinct[weights >= _LIGHTEST]
        weights = weights[weights >= _LIGHTEST]
    index = np.stack(np.divmod(distinct, nodes))
    return {"edge_index": index, "edge_weight": weights, "directed": directed, "node_ids": links.ids}


def _is_directed(links: Links, values: Array, nodes: int, reading: Reading) -> bool:
    """A list that gives each edge once, or alike in both directions, is undirected."""
    keys, firsts = np.unique(links.ends[0] * nodes + links.ends[1], return_index=True)
    value = values[firsts].astype(np.float32)
    reverse = keys % nodes * nodes + keys // nodes
    mirror = np.searchsorted(keys, reverse).clip(max=len(keys) - 1)
    both = keys[mirror] == reverse
    one_way = np.count_nonzero(~both)
    unequal = np.count_nonzero(both & (value[mirror] != value)) // 2
    if not one_way and not unequal:
        return False
    # In a list of weights, a single unequal pair is more likely a slip, and is refused as one.
    directed = (links.is_matrix or unequal >= (1 if links.distances else 2)) and not reading.options.merge_edges
    reading.guess(
        f"edges is read as {'directed' if directed else 'undirected'}: {one_way} edge(s) are listed one way only, and "
        f"{unequal} differ between the two ways.",
        f"set directed={str(not directed).lower()}",
    )
    return bool(directed)


def _listed_twice(links: Links, values: Array, earlier: int, later: int) -> InputError:
    def describe(position: int) -> str:
        source, target = (show(links.ids[node]) if links.ids else node for node in links.ends[:, position])
        return f"{source} → {target} has {values[position]:.9g} in row {links.rows[position]}"

    reversed_ = links.ends[0, earlier] != links.ends[0, later]
    return InputError(
        f"edges lists one edge with two values: {describe(earlier)}, and {describe(later)}. "
        f"{'If each direction has its own value, set directed=true. ' if reversed_ else ''}"
        "To merge them, set merge_edges to max, min, mean or sum."
    )


def _closeness(distances: Array, listed: Array, reading: Reading) -> Array:
    """exp(−(d/σ)²), where σ is the deviation of all the finite distances in the file."""
    finite = np.sort(listed[np.isfinite(listed)])
    scale = reading.options.distance_scale
    if scale is None and (not len(finite) or finite[0] == finite[-1] or not finite.std()):
        reading.warn("The distances in edges are all equal, so every edge has the weight 1.")
        return np.isfinite(distances).astype(np.float64)
    scale = scale or float(finite.std())
    with np.errstate(over="ignore"):
        weights = np.exp(-np.square(distances / scale))
    reading.warn(
        f"Each distance d in edges becomes the weight exp(−(d/σ)²) with σ = {scale:.6g}, and "
        f"{np.count_nonzero(weights < _LIGHTEST)} of {len(weights)} edge(s) are left out for a weight under "
        f"{_LIGHTEST}. To keep more, set a larger distance_scale."
    )
    return np.asarray(weights)
