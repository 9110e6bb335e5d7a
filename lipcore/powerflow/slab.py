"""The range of linear functions over the part of a box that lies between two parallel planes."""

from dataclasses import dataclass

import numpy as np

from lipcore.numerics.rounding import Floats, gamma


@dataclass(frozen=True, eq=False)
class Slab:
    """The vectors e with `low` ≤ `normal` · e ≤ `high`."""

    normal: Floats
    low: float
    high: float

    def ranges(self, rows: Floats, tolerance: Floats) -> tuple[Floats, Floats]:
        """Return a centre and a radius for each g · e, where g is one of the `rows`, |e| ≤ `tolerance` and e is here.

        With n the normal, g · e ≤ |g − λ n| · tolerance + max(λ low, λ high) for every λ. The best λ is a weighted
        quantile of g / n, as in the fractional knapsack problem. A poor λ costs tightness, never soundness.
        """
        uncertain = tolerance > 0
        rows = rows[:, uncertain]
        normal = self.normal[uncertain]
        tolerance = tolerance[uncertain]
        weights = np.abs(normal) * tolerance
        total = float(weights.sum())
        ratios = np.divide(rows, normal, out=np.zeros(rows.shape), where=normal != 0)
        order = np.argsort(ratios, axis=1)
        below = np.cumsum(weights[order], axis=1)
        every = np.arange(len(rows))

        def quantile(level: float) -> Floats:
            rank = np.count_nonzero(below[:, :-1] < (total + level) / 2, axis=1)
            return np.asarray(ratios[every, order[every, rank]])

        for_upper = np.maximum(quantile(-self.high), 0) + np.minimum(quantile(-self.low), 0)
        for_lower = np.maximum(quantile(self.low), 0) + np.minimum(quantile(self.high), 0)
        upper = np.abs(rows - np.outer(for_upper, normal)) @ tolerance
        upper += np.maximum(for_upper * self.low, for_upper * self.high)
        lower = -np.abs(rows - np.outer(for_lower, normal)) @ tolerance
        lower += np.minimum(for_lower * self.low, for_lower * self.high)
        terms = np.abs(rows) @ tolerance
        terms += (np.abs(for_upper) + np.abs(for_lower)) * (total + abs(self.low) + abs(self.high))
        return (lower + upper) / 2, np.abs(upper - lower) / 2 + gamma(2 * len(normal) + 16) * terms
