"""A radius per node: no change of the inputs with a smaller ℓ2 norm alters that node's predicted class.

    radius = min over rivals j of (score_c − score_j) / L_j

less the rounding of the scores, both at the input given and anywhere in the ball.
"""

import math

import numpy as np

from lipcore.certify.bounds import network_bounds
from lipcore.certify.forward import Outputs
from lipcore.certify.slopes import node_slopes
from lipcore.graph.arrays import Ints
from lipcore.graph.operator import Operator
from lipcore.models.layered import Network
from lipcore.rounding import Floats, round_down, round_up

LARGEST_RADIUS = 3.4e38

_PAIR = round_up(math.sqrt(2), 1)
"""A difference of two scores moves by at most this times the ℓ2 change in all of a node's scores."""


@np.errstate(over="ignore", invalid="ignore")
def radii(network: Network, operator: Operator, outputs: Outputs, nodes: Ints) -> Floats:
    """The radius of each of `nodes`, in the network's input units. A tie, a NaN or an infinity gives 0."""
    scores = outputs.values[nodes]
    leaders = scores.argmax(axis=1)
    result = np.zeros(len(nodes))
    bounds = network_bounds(network, operator_norm=operator.norm, symmetric=operator.symmetric)
    steepest = round_up(_PAIR * bounds.best, 1)
    for leader in np.unique(leaders).tolist():
        rows = np.flatnonzero(leaders == leader)
        chosen = nodes[rows]
        margins = round_down(scores[rows, leader, None] - scores[rows], 1)
        margins -= round_up(2 * _PAIR * outputs.error.at_input[chosen, None], 1)
        slopes = np.minimum(node_slopes(network, operator, chosen, leader=leader), steepest)
        reach = round_down(margins / (slopes + _PAIR * outputs.error.growth[chosen, None]), 4)
        reach[:, leader] = np.inf
        result[rows] = reach.min(axis=1)
    certain = np.isfinite(scores).all(axis=1) & (result > 0)
    return np.where(certain, np.minimum(result, LARGEST_RADIUS), 0.0)
