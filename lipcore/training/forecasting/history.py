"""A forecast's series as its parts are fitted on it, and the nodes that move together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.graph import TRAIN
from lipcore.graph.splits import snapshot_split
from lipcore.models.examples import batches, evenly
from lipcore.numerics.rounding import Floats
from lipcore.training.setup.plan import TrainingPlan

_MAX_READINGS = 2**22
_CORRELATION_WORK = 2e11
_MIN_SNAPSHOTS = 64
"""A long series, or one of very many nodes, is thinned evenly to fit the first two, but not below this."""


@dataclass(frozen=True, eq=False)
class FeatureHistory:
    """One feature, less each node's training mean and divided by the feature's deviation."""

    plan: TrainingPlan
    feature: int

    @property
    def deviation(self) -> float:
        return float(self.plan.inputs.deviation[self.feature])

    def at(self, snapshots: Ints) -> Floats:
        """[snapshots, N], with NaN for a missing reading."""
        graph = self.plan.graph
        values: Floats = graph.x[snapshots, :, self.feature].astype(np.float64)
        values -= self.plan.inputs.units.offset[..., self.feature]
        if graph.missing is not None:
            values[graph.missing[snapshots, :, self.feature]] = np.nan
        return values / self.deviation

    def snapshots(self, part: int) -> Ints:
        """Some or all of those in which every node is in this part of the split."""
        nodes = self.plan.graph.nodes
        most = max(int(min(_MAX_READINGS / nodes, _CORRELATION_WORK / nodes**2)), _MIN_SNAPSHOTS)
        in_part: Bools = (snapshot_split(self.plan.graph) == part).all(axis=1)
        return evenly(np.flatnonzero(in_part), most)

    @cached_property
    def training(self) -> Floats:
        """[N, snapshots], with 0, which is the mean, for a missing reading."""
        return np.ascontiguousarray(np.nan_to_num(self.at(self.snapshots(TRAIN))).T)

    def most_correlated(self, count: int) -> tuple[Ints, Array]:
        """[N, count] twice: the other nodes that correlate most with each node, best first, and those correlations."""
        lengths = np.linalg.norm(self.training, axis=1, keepdims=True)
        unit = (self.training / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        others = []
        correlations = []
        for rows in batches(np.arange(len(unit)), len(unit) // 8 + 1):
            table = unit[rows] @ unit.T
            strength = np.abs(table)
            strength[np.arange(len(rows)), rows] = -1
            best = np.sort(np.argpartition(-strength, count - 1, axis=1)[:, :count], axis=1)
            ranks = np.argsort(-np.take_along_axis(strength, best, 1), axis=1, kind="stable")
            others.append(np.take_along_axis(best, ranks, 1))
            correlations.append(np.take_along_axis(table, others[-1], 1))
        return np.concatenate(others), np.concatenate(correlations)
