"""The predictions that a back-test keeps beside the truth, for a chart."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lipcore.evaluation.labels import ScoredLabels
from lipcore.evaluation.scores import Answers
from lipcore.graph.arrays import Array, Ints
from lipcore.models.examples import evenly
from lipcore.numerics.rounding import Floats

MAX_ENTRIES = 2**23
_MAX_EXAMPLES = 2016
"""A week of five-minute steps."""

_MAX_TARGETS = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """Of a forecast it has the first and the last step. A long period is thinned evenly. The numbers are float32."""

    ends: Ints
    """[E]: the last snapshot of each input."""
    outputs: Ints
    """[K]: the steps or targets that are kept, counted from 0."""
    snapshots: Ints
    """[E, K]: the snapshot of each label."""
    truth: Array
    """[E, rows, K], with NaN where nothing is scored."""
    predictions: Array
    """[models, E, rows, K], like the next two."""
    lower: Array
    """With `upper`: the statistical band, or NaN for a model that has none."""
    upper: Array

    @classmethod
    def empty(cls, labels: ScoredLabels, models: int) -> Self | None:
        """None for classes, for a single snapshot, and for a graph so large that not even two examples fit."""
        outputs = evenly(np.arange(len(labels.names)), 2 if labels.horizon else _MAX_TARGETS)
        room = MAX_ENTRIES // (len(labels.rows) * len(outputs) * (1 + 3 * models))
        if labels.classes or labels.graph.x.ndim == 2 or room < 2:
            return None
        ends = evenly(labels.ends, min(room, _MAX_EXAMPLES))
        truth = np.full((len(ends), len(labels.rows), len(outputs)), np.nan, np.float32)
        blank = {name: np.repeat(truth[None], models, axis=0) for name in ("predictions", "lower", "upper")}
        return cls(ends=ends, outputs=outputs, snapshots=labels.snapshots(ends)[:, outputs], truth=truth, **blank)

    @np.errstate(over="ignore")
    def keep(self, model: int, ends: Ints, truth: Floats, answers: Answers) -> None:
        _, places, kept = np.intersect1d(self.ends, ends, return_indices=True)
        pairs = [(self.truth, truth), (self.predictions[model], answers.values)]
        if answers.band is not None:
            pairs += zip((self.lower[model], self.upper[model]), answers.band, strict=True)
        for stored, values in pairs:
            stored[places] = values[kept][..., self.outputs]
