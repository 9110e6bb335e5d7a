"""How far the float64 forward pass can be from exact arithmetic, node by node.

Let a_v bound the norm of node v's signal: a ← s (Σ_k ‖W_k‖ M^k a + ‖b‖) + ‖R(0)‖. A layer's rounding error at
v is at most γ_n (Σ_k ‖|W_k|‖ M^k a + ‖b‖), where ‖|W|‖ ≤ √rank ‖W‖, and earlier errors grow no faster than
a does. By induction the output is off by at most γ a_v, with γ taken over all layers' roundings together.
The error in the scaled input, which a large offset can make far larger, passes through the same recursion
without its constant terms, and is added. Gains only shrink a signal. A linear path adds Σ_u ‖D_uv‖ a_u, with the
Frobenius norm of each pair of nodes' block.
"""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from lipcore.certify.bounds import weight_norms
from lipcore.graph.operator import Operator
from lipcore.models.layered import Layer, Network, in_float64
from lipcore.rounding import Floats, gamma, round_up

ACTIVATION_OPERATIONS = 64
"""Allowed for one activation. The exp and tanh of PyTorch's CPU and CUDA builds err by a few roundings."""

INPUT_OPERATIONS = 4
"""Reading a decimal as a double, subtracting the offset, and dividing by the scale."""

_UNDERFLOW_SIZE = 1e-130
"""Added to every magnitude, so that γ times it still exceeds whatever underflow loses."""

_SAFE_SIZE = 1e200
"""While magnitudes stay under this at the input given, no sum overflows within a radius of 3.4e38."""


@dataclass(frozen=True, eq=False)
class FloatError:
    """At any input within ℓ2 distance r, node v's outputs err by at most at_input[v] + r · growth[v], in ℓ2."""

    at_input: Floats
    growth: Floats
    by_column: Floats | None = None
    """For an equilibrium: Σ_f by_column[f] · ‖Δ[:, f]‖ may stand for r · growth[v]. It suits columns of mixed units."""


def layer_operations(layer: Layer, operator: Operator) -> int:
    """The roundings on the way from one entry before an activation to one after the layer."""
    return (layer.inputs + 2) * len(layer.weights) + max(layer.weights) * operator.operations + ACTIVATION_OPERATIONS


_blocks: WeakKeyDictionary[Network, Floats] = WeakKeyDictionary()


@np.errstate(over="ignore", invalid="ignore")
def float_error(network: Network, operator: Operator, input_sizes: Floats, offset_size: Floats) -> FloatError:
    """`input_sizes` bounds each node's scaled input in norm, and `offset_size` that of its offset / scale."""
    activation = network.activation
    # |x| + |offset| ≤ |x − offset| + 2 |offset|
    misread = round_up(gamma(INPUT_OPERATIONS) * (input_sizes + 2 * offset_size), 4)
    # The columns: the magnitude at the input given, its growth per unit of distance, and the input's error.
    magnitude = round_up(input_sizes + 2 * misread, 1) + _UNDERFLOW_SIZE
    sizes = at_start = np.stack([magnitude, np.ones(len(magnitude)), misread], axis=1)
    operations, largest = INPUT_OPERATIONS, 0.0
    for position, layer in enumerate(network.layers):
        if position:
            sizes = round_up(activation.slope * sizes, 1)
            sizes[:, 0] += activation.at_zero * math.sqrt(layer.inputs)
        norms = weight_norms(layer)
        total = np.zeros_like(sizes)
        total[:, 0] = np.linalg.norm(in_float64(layer.bias), axis=-1) + _UNDERFLOW_SIZE
        for hop in range(max(norms) + 1):
            if hop:
                sizes = operator.carry(sizes) + _UNDERFLOW_SIZE
            total += norms.get(hop, 0.0) * sizes
            largest = np.maximum(largest, sizes.max() * max(1.0, *norms.values()))
        sizes = round_up(total, layer.outputs + len(norms) + 6)
        operations += layer_operations(layer, operator) * math.ceil(math.sqrt(min(layer.inputs, layer.outputs)))
    operations += len(network.extras) * math.ceil(math.sqrt(network.inputs))
    if (path := network.path_array) is not None:
        if network not in _blocks:
            _blocks[network] = round_up(np.sqrt((path * path).sum(axis=(1, 3))).T, network.inputs * network.outputs + 2)
        sizes = round_up(sizes + _blocks[network] @ at_start, len(path) + 1)
        operations, largest = operations + len(path) * network.inputs, np.maximum(largest, sizes.max())
    sizes, operations = operator.collect(sizes), operations + operator.pool_operations
    if network.pooled_bias is not None:
        sizes[:, 0] += round_up(float(np.abs(in_float64(network.pooled_bias)).sum()), network.outputs)
    errors = round_up(gamma(operations) * sizes, 1) if largest < _SAFE_SIZE else np.full_like(sizes, np.inf)
    return FloatError(round_up(errors[:, 0] + sizes[:, 2], 1), errors[:, 1])
