"""The result of testing one input, and the thresholds that both detectors share."""

from dataclasses import dataclass, field

import numpy as np

from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.numerics.rounding import Floats

MAX_REPORTED_NODES = 10
"""The number of nodes that are reported for an unfamiliar input, at most."""

_NODES_PER_OUTLIER = 20


def _no_indexes() -> Ints:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding:
    unfamiliar: bool
    nodes: Ints = field(default_factory=_no_indexes)
    """Worst first: the nodes that contribute most to an unfamiliar input, and otherwise all outlier nodes."""
    features: Ints = field(default_factory=_no_indexes)
    """The features that fail a test on their own, worst first."""
    extreme: bool = False
    """Whether the first few nodes are so far out of range that they alone make every output unreliable."""


def max_outlier_nodes(observed: Bools) -> int:
    """Return how many outlier nodes an ordinary input may have: 1 in 20, at least one, and always a minority.

    `observed` is a mask [steps, N, F] of the readings that are present.
    """
    nodes = int(np.count_nonzero(observed.any(axis=(0, 2))))
    return min(max(nodes // _NODES_PER_OUTLIER, 1), max(nodes - 1, 0) // 2)


def extreme_threshold(nodes: int) -> float:
    """Return the distance past its limits, in standard deviations, from which a reading is an extreme outlier.

    It is max(100, 10 √N): one reading that is off by 10 √N has the ℓ2 norm of N readings that are off by 10. A single
    extreme outlier counts as a broken sensor, but with a second outlier the input is unfamiliar.
    """
    return max(100.0, 10 * float(np.sqrt(nodes)))


def excess(values: Array, limits: Array) -> Floats:
    """Return how far each value is outside the limits [2, ...]. It is 0 for a value that is inside or missing."""
    low, high = limits.astype(np.float64)
    return np.asarray(np.fmax(np.fmax(low - values, values - high), 0))


def worst_first(scores: Floats) -> Ints:
    """Return the indexes of the positive scores, in descending order of score."""
    positive = np.flatnonzero(scores > 0)
    return positive[np.argsort(-scores[positive], kind="stable")]
