"""A graph's features as the detectors take them: in the model's column order, with NaN for a missing reading."""

from dataclasses import dataclass

import numpy as np

from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import Graph
from lipcore.numerics.rounding import FLOAT32_MAX


@dataclass(frozen=True, eq=False)
class Readings:
    graph: Graph
    columns: Ints | None
    """The graph's column for each of the model's features, if they differ."""

    def snapshots(self, picked: Ints | slice) -> Array:
        """Return the picked snapshots [B, N, F]. The result may be a view of the graph's own array."""
        return self._take((-1, *self.graph.x.shape[-2:]), picked)

    def rows(self, picked: Ints) -> Array:
        """Return the picked rows [B, F], where row s N + v is node v of snapshot s."""
        return self._take((-1, self.graph.features), picked)

    def _take(self, shape: tuple[int, ...], picked: Ints | slice) -> Array:
        x = self.graph.x.reshape(shape)[picked]
        if self.graph.missing is not None:
            x = np.where(self.graph.missing.reshape(shape)[picked], np.nan, x)
        return x if self.columns is None else x[..., self.columns]


def to_float32(values: object) -> Array:
    """Convert to float32, clipping to its finite range."""
    return np.asarray(np.asarray(values, np.float64).clip(-FLOAT32_MAX, FLOAT32_MAX), np.float32)
