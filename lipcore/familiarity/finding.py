"""The result of testing one input, and the rules that both tests share."""

from dataclasses import dataclass, field

import numpy as np

from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.numerics.rounding import Floats

MOST_BLAMED = 10
"""How many nodes an unfamiliar input names."""

_NODES_PER_ODD_NODE = 20


def _nothing() -> Ints:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding:
    unfamiliar: bool
    nodes: Ints = field(default_factory=_nothing)
    """Worst first: those most to blame in an unfamiliar input, and otherwise every odd node."""
    features: Ints = field(default_factory=_nothing)
    """The features that fail a test on their own, worst first."""
    wild: bool = False
    """Whether its first few nodes are so far off that they alone put every output in doubt."""


def most_odd_nodes(observed: Bools) -> int:
    """How many nodes may be odd in an ordinary input: 1 in 20 or else one, and always a minority.

    `observed` is [steps, N, F], and true where there is a reading.
    """
    nodes = int(np.count_nonzero(observed.any(axis=(0, 2))))
    return min(max(nodes // _NODES_PER_ODD_NODE, 1), max(nodes - 1, 0) // 2)


def wild_excess(nodes: int) -> float:
    """The standard deviations past its limits from which a reading is wild.

    One reading that is off by 10 √N has the ℓ2 norm of all N readings being off by 10. A single wild node is
    still taken for a broken sensor, but with a second odd node the input is unfamiliar.
    """
    return max(100.0, 10 * float(np.sqrt(nodes)))


def excess(values: Array, limits: Array) -> Floats:
    """How far each value is outside limits [2, ...]. It is 0 for one that is inside or missing."""
    low, high = limits.astype(np.float64)
    return np.asarray(np.fmax(np.fmax(low - values, values - high), 0))


def worst_first(scores: Floats) -> Ints:
    """The positions of the positive scores."""
    positive = np.flatnonzero(scores > 0)
    return positive[np.argsort(-scores[positive], kind="stable")]
