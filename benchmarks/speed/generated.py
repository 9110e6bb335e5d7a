"""Made-up graphs of any size."""

import numpy as np

_TAIL = 0.55
"""The node of rank r draws edges in proportion to r^−0.55, so the degrees follow a power law of exponent 2.8."""
_AT_HOME = 0.8
"""The share of edges that are drawn within a class."""


def hub_graph(nodes: int, edges: int, *, features: int = 128, classes: int = 4, seed: int = 0) -> dict[str, np.ndarray]:
    """A graph document with hubs, and with classes that both the features and the edges hint at.

    It lists exactly `edges` distinct pairs, each once and without self-loops. A node's number says nothing of its
    neighbours' numbers, and a class has no smaller communities, so there is next to no locality to find.
    """
    if edges > nodes * (nodes - 1) // 4:
        raise ValueError("Ask for at most half of all pairs.")
    random = np.random.default_rng(seed)
    pairs = np.empty(0, np.int64)
    while len(pairs) < edges:
        count = (edges - len(pairs)) * 21 // 20 + 16
        one, other = ((nodes * random.random(count) ** (1 / (1 - _TAIL))).astype(np.int64) for _ in range(2))
        other += (random.random(count) < _AT_HOME) * (one % classes - other % classes)
        drawn = (np.minimum(one, other) * nodes + np.maximum(one, other))[(one != other) & (other < nodes)]
        pairs = np.sort(np.concatenate([pairs, drawn]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    number = random.permutation(nodes)
    y = np.empty(nodes, np.int64)
    y[number] = np.arange(nodes) % classes
    x = random.standard_normal((nodes, features), np.float32)
    x += (random.standard_normal((classes, features)) * features**-0.5).astype(np.float32)[y]
    return {"x": x, "edge_index": number[np.stack(np.divmod(random.permutation(pairs)[:edges], nodes))], "y": y}
