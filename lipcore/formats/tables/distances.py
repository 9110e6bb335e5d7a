"""Converts distances to edge weights, by the thresholded Gaussian kernel of Li et al., "Diffusion Convolutional
Recurrent Neural Network".
"""

import numpy as np

from lipcore.formats.reading import ReadContext
from lipcore.graph.arrays import Array, Bools, Ints

_MIN_WEIGHT = 0.1
"""An edge whose distance gives a smaller weight than this is dropped."""


def to_weights(index: Ints, distances: Array, listed: Array, nodes: int, context: ReadContext) -> tuple[Ints, Array]:
    """Return the edges [2, E] that are kept, and their weights w = exp(−(d/σ)²).

    σ is `distance_scale`, or else the standard deviation of the finite distances in `listed`, in the file's unit.
    """
    finite = np.sort(listed[np.isfinite(listed)])
    given = context.options.distance_scale
    if given is None and (not len(finite) or finite[0] == finite[-1] or not finite.std()):
        context.warn("The distances in edges are all equal, so every edge has the weight 1.")
        index = index[:, np.isfinite(distances)]
        return index, np.ones(index.shape[1])
    scale = given or float(finite.std())
    with np.errstate(over="ignore"):
        weights = np.exp(-np.square(distances / scale))
    rescued = np.zeros(len(weights), bool) if given else _nearest_of_isolated(index, distances, weights, nodes)
    weights[rescued] = _MIN_WEIGHT
    kept = weights >= _MIN_WEIGHT
    context.warn(
        f"Each distance d in edges becomes the weight exp(−(d/σ)²) with σ = {scale:.6g}, and "
        f"{np.count_nonzero(~kept)} of {len(weights)} edge(s) are left out for a weight under "
        f"{_MIN_WEIGHT}. To keep more, set a larger distance_scale."
    )
    if rescued.any():
        context.warn(
            f"{np.count_nonzero(rescued)} edge(s) with a weight under {_MIN_WEIGHT} are kept at that weight, since "
            "each is the nearest of a sensor that would have no other."
        )
    return index[:, kept], weights[kept]


def _nearest_of_isolated(index: Ints, distances: Array, weights: Array, nodes: int) -> Bools:
    """Return a mask of the shortest edges, in either direction, of the nodes that the threshold would isolate."""
    joins = (index[0] != index[1]) & np.isfinite(distances)
    nearest = np.full(nodes, np.inf)
    for ends in index:
        np.minimum.at(nearest, ends[joins], distances[joins])
    return np.asarray(joins & (weights < _MIN_WEIGHT) & (nearest[index] == distances).any(axis=0))
