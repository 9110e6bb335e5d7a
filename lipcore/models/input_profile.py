"""What a model remembers of its training inputs, so that it can tell when a new input is unlike them.

This module holds the stored form. `lipcore.familiarity` fits it and tests inputs against it. Every array is float32
and, unless its docstring says otherwise, in the raw units of `x`. N counts nodes and F features.
"""

from dataclasses import dataclass, fields

import numpy as np

from lipcore.cache import cached_attribute
from lipcore.graph.arrays import Array
from lipcore.numerics.rounding import Floats

TENSOR_PREFIX = "input_profile."

MAX_FACTORS = 64
"""The highest rank of `NodeProfile.loadings` that a model file may have."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureProfile:
    """Statistics of each feature over all nodes. They apply to any graph."""

    seen: Array
    """[2, F]: the smallest and the largest reading."""
    reading_limits: Array
    """[2, F]: a reading outside these is odd."""
    mean_limits: Array
    """[2, F]: limits on the mean over the nodes of a very large input."""
    magnitude_limits: Array
    """[2, F]: the same for the mean of the absolute values."""
    floor: Array
    """[F]: some reading must reach this in absolute value, unless all are 0."""
    mean: Array
    """[F]"""
    magnitude: Array
    """[F]: the mean of the absolute values."""
    deviation: Array
    """[F]: the standard deviation, or a positive stand-in for a constant feature."""


@dataclass(frozen=True, kw_only=True, eq=False)
class NodeProfile:
    """A factor analysis of whole snapshots, for a model with fixed nodes.

    With z = vec((x − mean) / noise), the covariance of z is taken to be I + L Lᵀ, where L is `loadings`.
    """

    mean: Array
    """[N, F]"""
    noise: Array
    """[N, F]: the standard deviation of what the factors leave unexplained. It is positive."""
    loadings: Array
    """[N F, rank], without units."""
    reading_limits: Array
    """[2, N, F]: a reading outside these is odd."""
    mean_limits: Array
    """[2, F]: limits on the mean over the nodes."""
    least_peak: Array
    """[F]: a lower limit on the largest absolute value over the nodes."""
    least_correlation: Array
    """[F]: a lower limit on the correlation with `mean` over the nodes. It is −2 where that is not tested."""
    deviation: Array
    """[F]: the standard deviation around each node's mean. It is 0 for a feature that changed at no node."""
    distance_limit: Array
    """[1]: the limit on the squared Mahalanobis distance zᵀ (I + L Lᵀ)⁻¹ z."""
    residual_limit: Array
    """[1]: the limit on one entry of (I + L Lᵀ)⁻¹ z, which is a reading's residual in units of `noise`."""

    @cached_attribute
    def pattern(self) -> Floats:
        """[N, F]: `mean`, centred and of norm 1 over the nodes, or 0 where all nodes are alike."""
        centred = self.mean - self.mean.mean(axis=0, dtype=np.float64)
        norms = np.linalg.norm(centred, axis=0)
        return np.asarray(centred / np.where(norms > 0, norms, 1))

    @cached_attribute
    def projection(self) -> Floats:
        """B [N F, rank] with (I + L Lᵀ)⁻¹ = I − B Bᵀ, by the Woodbury identity."""
        directions, sizes, _ = np.linalg.svd(self.loadings.astype(np.float64), full_matrices=False)
        return np.asarray(directions * (sizes / np.hypot(1, sizes)))


@dataclass(frozen=True, eq=False)
class InputProfile:
    features: FeatureProfile
    nodes: NodeProfile | None = None
    """None for a model that takes any graph, or that had too few snapshots."""

    @property
    def tensors(self) -> dict[str, Array]:
        """By their names in a model file."""
        parts = {"features": self.features, "nodes": self.nodes}
        return {
            f"{TENSOR_PREFIX}{name}.{field.name}": getattr(part, field.name)
            for name, part in parts.items()
            if part is not None
            for field in fields(part)
        }
