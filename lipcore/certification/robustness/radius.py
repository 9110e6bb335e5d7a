"""The certified radius: no perturbation with a smaller ℓ2 norm changes a node's predicted class.

This is the Lipschitz-margin certificate (Tsuzuku, Sato and Sugiyama, "Lipschitz-Margin Training"), with a Lipschitz
bound for each node and pair of classes. For the predicted class c at node v,

    radius_v = min over j ≠ c of (score_c − score_j − 2√2 e_v) / (L_vj + √2 g_v)

L_vj bounds the Lipschitz constant of the margin score_c − score_j (see `node_slopes`), so a perturbation of norm r
lowers the exact margin by at most r L_vj. The other terms cover float64 rounding (see `FloatError`). The computed
scores are off by at most e_v at this input, and by at most e_v + r g_v at the perturbed one. A margin is off by at most
√2 times that. So for every r under the radius, each computed margin stays positive.

The norm is taken over all nodes and untrusted features together, in network units.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from lipcore.cache import memoize
from lipcore.certification.lipschitz.bounds import lipschitz_bound_on
from lipcore.certification.lipschitz.node_slopes import node_slopes
from lipcore.certification.rounding.forward import Outputs
from lipcore.graph.arrays import Ints
from lipcore.networks.layered import LayeredNetwork
from lipcore.numerics.rounding import Floats, round_down, round_up
from lipcore.operators.base import Operator
from lipcore.operators.row_products import RowProducts

MAX_RADIUS = 3.4e38
"""Radii are capped just under the largest float32. `float_error` rules out overflow within this distance."""

MARGIN_FACTOR = round_up(math.sqrt(2), 1)
"""√2. A margin, the difference of two scores, moves by at most this times the ℓ2 change in its node's scores."""

_MAX_CACHED_ENTRIES = 2**20
_MAX_CACHED_CLASSES = 8


def margins_by_class(outputs: Outputs, nodes: Ints) -> Iterator[tuple[int, Ints, Floats]]:
    """Group `nodes` by predicted class, and bound their margins from below.

    Yields the class c, the positions [n] in `nodes` that predict it, and the margins score_c − score_j [n, classes].
    The rounding error at this input is subtracted twice, once for the clean forward pass and once for the perturbed
    one. Column c is infinite, and a margin that is not finite becomes −1.
    """
    scores = outputs.values.take(nodes, axis=0)
    predicted_classes = scores.argmax(axis=1)
    for predicted in np.flatnonzero(np.bincount(predicted_classes)).tolist():
        positions = np.flatnonzero(predicted_classes == predicted)
        class_scores = np.asfortranarray(scores.take(positions, axis=0))  # numpy is slow along a short last axis.
        with np.errstate(over="ignore", invalid="ignore"):
            margins = round_down(class_scores[:, predicted, None] - class_scores, 1)
            margins -= round_up(2 * MARGIN_FACTOR * outputs.error.at_input[nodes[positions], None], 1)
        margins[~np.isfinite(margins)] = -1
        margins[:, predicted] = np.inf
        yield predicted, positions, margins


def _cached_slopes(network: LayeredNetwork, operator: Operator, predicted: int) -> Floats:
    """The margins' Lipschitz bounds [rows, classes]. They do not depend on the input, so they are cached."""
    return memoize(
        operator,
        ("slopes", predicted),
        lambda: node_slopes(network, operator, np.arange(operator.rows), predicted=predicted),
        partner=network,
    )


def radii(
    network: LayeredNetwork, operator: Operator, outputs: Outputs, nodes: Ints, *, table: RowProducts | None = None
) -> Floats:
    """The certified ℓ2 radius [n] of each of `nodes`, in network units. A tie, a NaN or an infinity gives 0.

    `table` replaces the operator's Gram matrices when only some nodes can be perturbed.
    """
    small = operator.rows * network.outputs**2 <= _MAX_CACHED_ENTRIES and network.outputs <= _MAX_CACHED_CLASSES
    use_cache = small and table is None and network.linear_path is None and len(nodes) == operator.rows

    def slopes(positions: Ints, predicted: int) -> Floats:
        if use_cache:
            return _cached_slopes(network, operator, predicted).take(nodes[positions], axis=0)
        return node_slopes(network, operator, nodes[positions], predicted=predicted, table=table)

    return radii_from_slopes(slopes, outputs, nodes, bound=lipschitz_bound_on(network, operator), length=1.0)


@np.errstate(over="ignore", invalid="ignore")
def radii_from_slopes(
    slopes: Callable[[Ints, int], Floats], outputs: Outputs, nodes: Ints, *, bound: float, length: float
) -> Floats:
    """The certified radius [n] in any norm, as the smallest ratio of a margin to its Lipschitz bound.

    Args:
        slopes: Maps positions in `nodes` and their predicted class to the Lipschitz bounds of their margins in that
            norm, [positions, classes].
        bound: The ℓ2 Lipschitz bound of the whole network. It caps the slopes.
        length: The largest ℓ2 norm in that norm's unit ball, which is 1 for ℓ2 itself.
    """
    result = np.zeros(len(nodes))
    for predicted, positions, margins in margins_by_class(outputs, nodes):
        lipschitz = np.fmin(slopes(positions, predicted), round_up(MARGIN_FACTOR * length * bound, 2), order="F")
        error_growth = MARGIN_FACTOR * length * outputs.error.growth[nodes[positions], None]
        radius_by_class = round_down(margins / (lipschitz + error_growth), 6)
        radius_by_class[:, predicted] = np.inf
        result[positions] = radius_by_class.min(axis=1)
    return np.where(result > 0, np.minimum(result, MAX_RADIUS), 0.0)
