"""The shape of a statistical band that follows the input: narrow in steady traffic, and wide where a jam comes or goes.

A small perceptron, shared by all nodes, estimates the 5% and 95% quantiles of a forecast's error. Calibration on
held-out data then scales them (Romano et al., "Conformalized Quantile Regression"). No certificate depends on it.
"""

from dataclasses import dataclass

import numpy as np

from lipcore.graph.arrays import Array
from lipcore.numerics.rounding import Floats

RECENT_STEPS = 12
PEER_STEPS = 4
"""How many of the latest steps the perceptron reads of the node itself, and of its donors."""

_LARGEST_FEATURE = 10.0
"""In standard deviations. The perceptron has seen nothing further out."""


def feature_count(window: int, clock_columns: int) -> int:
    """The length of the last axis of `BandInputs.features`."""
    return min(window, RECENT_STEPS) + min(window, PEER_STEPS) + 15 + clock_columns


@dataclass(frozen=True, kw_only=True, eq=False)
class BandInputs:
    """What the perceptron reads of each node, in raw units. Each array is [..., N, some] or broadcasts to that."""

    recent: Floats
    """The target's latest readings, oldest first, with the missing ones filled in."""
    missing: Array
    """Which of those were missing."""
    peers: Floats
    """What the node's donors say of the last few of those readings."""
    forecast: Floats
    mean: Array
    """The target's training mean at the node."""
    error_scale: Array
    """The forecast's RMSE in training, by step."""
    clock: Floats
    """The input columns that tell the time."""

    def features(self, centre: float, deviation: float) -> Array:
        """[..., N, features], in float32. Readings are standardised by the target's overall mean and deviation."""
        ends = [0, self.forecast.shape[-1] // 2, -1]
        latest = self.recent[..., -1:]
        levels = [self.recent, self.forecast[..., ends], self.mean]
        changes = [
            self.forecast[..., ends] - latest,
            self.peers - self.recent[..., -self.peers.shape[-1] :],
            np.abs(np.diff(self.recent, prepend=self.recent[..., :1])).mean(axis=-1, keepdims=True),
            self.recent.min(axis=-1, keepdims=True) - latest,
            self.recent.max(axis=-1, keepdims=True) - latest,
            self.error_scale[..., ends],
        ]
        plain = [self.missing[..., -1:], self.missing.mean(axis=-1, keepdims=True), self.clock]
        parts = [
            *((level - centre) / deviation for level in levels),
            *(change / deviation for change in changes),
            *plain,
        ]
        features = np.empty((*latest.shape[:-1], sum(part.shape[-1] for part in parts)), np.float32)
        start = 0
        for part in parts:
            features[..., start : start + part.shape[-1]] = part.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE)
            start += part.shape[-1]
        return features


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantileHeads:
    standardisation: Array
    """[2]: the target's mean and standard deviation over all nodes."""
    weights: tuple[Array, ...]
    """[in, out] for each layer, with ReLU between them."""
    biases: tuple[Array, ...]

    @property
    def tensors(self) -> dict[str, Array]:
        named = {"band.standardisation": self.standardisation}
        for position, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            named |= {f"band.{position}.weight": weight, f"band.{position}.bias": bias}
        return named

    def features(self, inputs: BandInputs) -> Array:
        return inputs.features(*self.standardisation.tolist())

    def widths(self, features: Array) -> Floats:
        """[..., N, 2, T]: how far the truth may be below and above the forecast, as multiples of `error_scale`."""
        signal = features.reshape(-1, features.shape[-1])
        for position, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            signal = (np.maximum(signal, 0) if position else signal) @ weight + bias
        widths: Floats = np.exp(signal.clip(-8, 8), dtype=np.float64)
        return widths.reshape(*features.shape[:-1], 2, widths.shape[-1] // 2)
