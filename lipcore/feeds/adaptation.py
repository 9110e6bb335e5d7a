"""Adaptive conformal inference (Gibbs and Candès, "Adaptive Conformal Inference Under Distribution Shift").

Each output has a scale s that multiplies the widths of the model's statistical band. When the truth arrives,

    log₂ s ← log₂ s + γ (misses − α · labels) / N

where α is 1 less the coverage, and N counts the sensors. Summing this over the polls shows that the share of misses
tends to α whatever the data does, as long as s stays inside its range. The paper moves the level of a quantile
instead, which cannot widen the band past the largest calibration error.

A scale is rounded to a *level*, in sixteenths of a doubling. So one byte, the least level that would have held it,
is all that must be kept of a label to repeat the recursion after a late poll.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lipcore.graph.arrays import Array
from lipcore.numerics.rounding import Floats

_RATE = 0.3
_PATIENT_STEPS = 10
"""γ. It falls for steps further ahead than this, whose feedback comes so late that the band would oscillate."""

_LEVELS_PER_DOUBLING = 16
_LOG_SCALES = (-2, 12)
_NO_LABEL = 255


def scale_of(log_scale: Floats) -> Floats:
    return np.asarray(np.exp2(_level(log_scale) / _LEVELS_PER_DOUBLING + _LOG_SCALES[0]))


def _level(log_scale: Floats) -> Floats:
    return np.asarray(np.ceil((log_scale - _LOG_SCALES[0]) * _LEVELS_PER_DOUBLING))


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def levels_of(errors: Floats, below: Array, above: Array) -> Array:
    """[N, outputs], uint8. `errors` is the truth less the prediction, or NaN, and the widths are those at s = 1."""
    ratios = np.where(errors == 0, 0, np.abs(errors) / np.where(errors > 0, above, below))
    levels = _level(np.log2(ratios)).clip(0, _NO_LABEL - 1)
    return np.where(np.isnan(levels), _NO_LABEL, levels).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Totals:
    """The state of the recursion after one poll. Each field is [outputs], and all but the first are running sums."""

    log_scale: Floats
    labels: Floats
    absolute_error: Floats
    banded: Floats
    """The labels whose prediction had a band."""
    held: Floats

    @classmethod
    def start(cls, outputs: int) -> Self:
        return cls(*np.zeros((5, outputs)))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(*np.frombuffer(content, "<f8").reshape(5, -1))

    def to_bytes(self) -> bytes:
        return np.array([*vars(self).values()], "<f8").tobytes()

    def after(self, errors: Floats, levels: Array, served: Floats, coverage: float, ahead: Array) -> "Totals":
        """`errors` is the count and the absolute sum, [2, outputs]. `served` is log₂ s as it was served."""
        banded = (levels != _NO_LABEL).sum(axis=0)
        held = (levels <= _level(served)).sum(axis=0)
        rate = _RATE * _PATIENT_STEPS / np.maximum(ahead, _PATIENT_STEPS)
        log_scale = (self.log_scale + rate * (coverage * banded - held) / len(levels)).clip(*_LOG_SCALES)
        return Totals(
            log_scale, self.labels + errors[0], self.absolute_error + errors[1], self.banded + banded, self.held + held
        )

    def scores_since(self, earlier: "Totals") -> dict[str, Any]:
        sums = np.array([*vars(self).values()][1:]) - [*vars(earlier).values()][1:]
        return _scores(*sums.sum(axis=1).tolist()) | {"per_output": [_scores(*column) for column in sums.T.tolist()]}


def _scores(labels: float, absolute_error: float, banded: float, held: float) -> dict[str, Any]:
    return {
        "labels": int(labels),
        "mae": absolute_error / labels if labels else None,
        "coverage": held / banded if banded else None,
    }
