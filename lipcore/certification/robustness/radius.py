"""A radius per node: no change of the inputs with a smaller ℓ2 norm alters that node's predicted class.

    radius = min over rivals j of (score_c − score_j) / L_j

less the rounding of the scores, both at the input given and anywhere in the ball.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from lipcore.cache import memoize
from lipcore.certification.lipschitz.bounds import bound_on
from lipcore.certification.lipschitz.node_slopes import node_slopes
from lipcore.certification.rounding.forward import Outputs
from lipcore.graph.arrays import Ints
from lipcore.networks.layered import LayeredNetwork
from lipcore.numerics.rounding import Floats, round_down, round_up
from lipcore.operators.base import Operator
from lipcore.operators.row_products import RowProducts

LARGEST_RADIUS = 3.4e38

PAIR = round_up(math.sqrt(2), 1)
"""A difference of two scores moves by at most this times the ℓ2 change in all of a node's scores."""


def by_leader(outputs: Outputs, nodes: Ints) -> Iterator[tuple[int, Ints, Floats]]:
    """Each predicted class, where among `nodes` it leads, and its lead there over every class.

    A lead is less the rounding of the scores at the input given, twice: once for each of two forward passes.
    It is infinite over the leader itself, and negative where a score is not finite.
    """
    scores = outputs.values.take(nodes, axis=0)
    leaders = scores.argmax(axis=1)
    for leader in np.flatnonzero(np.bincount(leaders)).tolist():
        rows = np.flatnonzero(leaders == leader)
        own = np.asfortranarray(scores.take(rows, axis=0))  # numpy is slow along a short last axis.
        with np.errstate(over="ignore", invalid="ignore"):
            margins = round_down(own[:, leader, None] - own, 1)
            margins -= round_up(2 * PAIR * outputs.error.at_input[nodes[rows], None], 1)
        margins[~np.isfinite(margins)] = -1
        margins[:, leader] = np.inf
        yield leader, rows, margins


_KEPT_ENTRIES = 2**20
_KEPT_CLASSES = 8


def _all_slopes(network: LayeredNetwork, operator: Operator, leader: int) -> Floats:
    """They do not depend on the input, so they are kept for each network and graph."""
    return memoize(
        operator,
        ("slopes", leader),
        lambda: node_slopes(network, operator, np.arange(operator.rows), leader=leader),
        partner=network,
    )


def radii(
    network: LayeredNetwork, operator: Operator, outputs: Outputs, nodes: Ints, *, table: RowProducts | None = None
) -> Floats:
    """The radius of each of `nodes`, in the network's input units. A tie, a NaN or an infinity gives 0."""

    small = operator.rows * network.outputs**2 <= _KEPT_ENTRIES and network.outputs <= _KEPT_CLASSES
    keeps = small and table is None and network.linear_path is None and len(nodes) == operator.rows

    def slopes(rows: Ints, leader: int) -> Floats:
        if keeps:
            return _all_slopes(network, operator, leader).take(nodes[rows], axis=0)
        return node_slopes(network, operator, nodes[rows], leader=leader, table=table)

    return radii_from(slopes, outputs, nodes, bound=bound_on(network, operator), length=1.0)


@np.errstate(over="ignore", invalid="ignore")
def radii_from(
    slopes: Callable[[Ints, int], Floats], outputs: Outputs, nodes: Ints, *, bound: float, length: float
) -> Floats:
    """In any norm, whose unit ball has an ℓ2 radius of `length`. `slopes` takes places among `nodes`, and a leader."""
    result = np.zeros(len(nodes))
    for leader, rows, margins in by_leader(outputs, nodes):
        steepest = np.fmin(slopes(rows, leader), round_up(PAIR * length * bound, 2), order="F")
        reach = round_down(margins / (steepest + PAIR * length * outputs.error.growth[nodes[rows], None]), 6)
        reach[:, leader] = np.inf
        result[rows] = reach.min(axis=1)
    return np.where(result > 0, np.minimum(result, LARGEST_RADIUS), 0.0)
