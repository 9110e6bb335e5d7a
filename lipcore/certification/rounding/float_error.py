"""How far the float64 forward pass can be from exact arithmetic, node by node.

Let a_v bound the norm of node v's signal: a ← s (Σ_k ‖W_k‖ M^k a + ‖b‖) + ‖R(0)‖. A layer's rounding error at
v is at most γ_n (Σ_k ‖|W_k|‖ M^k a + ‖b‖), where ‖|W|‖ ≤ √rank ‖W‖, and earlier errors grow no faster than
a does. By induction the output is off by at most γ a_v, with γ taken over all layers' roundings together.
The error in the scaled input, which a large offset can make far larger, passes through the same recursion
without its constant terms, and is added. Gains only shrink a signal. A linear path adds Σ_u ‖D_uv‖ a_u, with the
Frobenius norm of each pair of nodes' block.

The recursion is affine in the input's sizes. So its result for an input of size 0 is kept for each network and graph,
and only the linear part is run for each input.
"""

import math
from dataclasses import dataclass

import numpy as np

from lipcore.cache import memoize
from lipcore.certification.lipschitz.bounds import weight_norms
from lipcore.networks.layered import Layer, LayeredNetwork, in_float64
from lipcore.numerics.rounding import Floats, gamma, round_up
from lipcore.operators.base import Operator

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


@dataclass(frozen=True, eq=False)
class _AtZero:
    """All that does not depend on the input."""

    error: FloatError
    share: float
    """γ over all roundings."""
    largest: float


@np.errstate(over="ignore", invalid="ignore")
def float_error(network: LayeredNetwork, operator: Operator, input_sizes: Floats, offset_size: Floats) -> FloatError:
    """`input_sizes` bounds each node's scaled input in norm, and `offset_size` that of its offset / scale.

    For a batch, `input_sizes` and `at_input` are [B, N].
    """
    key = ("error at zero", np.asarray(offset_size).tobytes())
    zero = memoize(operator, key, lambda: _find_at_zero(network, operator, offset_size), partner=network)
    reached, largest = _spread(network, operator, np.atleast_2d(input_sizes).T, constants=False)
    shape = (*input_sizes.shape[:-1], operator.rows)
    if not zero.largest + 2 * largest < _SAFE_SIZE:
        return FloatError(np.full(shape, np.inf), np.full(operator.rows, np.inf))
    # A size a is misread by up to γ a, and so has a magnitude of up to (1 + 2γ) a.
    misread = gamma(INPUT_OPERATIONS)
    rate = round_up(zero.share * (1 + 2 * misread) + misread, 8)
    return FloatError(round_up(zero.error.at_input + rate * reached.T.reshape(shape), 2), zero.error.growth)


def _find_at_zero(network: LayeredNetwork, operator: Operator, offset_size: Floats) -> _AtZero:
    # |x| + |offset| ≤ |x − offset| + 2 |offset|
    misread = round_up(gamma(INPUT_OPERATIONS) * 2 * offset_size, 4)
    # The columns: the magnitude, its growth per unit of distance, and the input's error.
    start = np.ones((operator.nodes, 3))
    start[:, 0] = 2 * misread + _UNDERFLOW_SIZE
    start[:, 2] = misread
    sizes, largest = _spread(network, operator, start, constants=True)
    operations = INPUT_OPERATIONS + len(network.extras) * math.ceil(math.sqrt(network.inputs))
    for layer in network.layers:
        operations += layer_operations(layer, operator) * math.ceil(math.sqrt(min(layer.inputs, layer.outputs)))
    share = gamma(operations + operator.pool_operations + (0 if (path := network.linear_path) is None else len(path)))
    error = FloatError(round_up(share * sizes[:, 0] + sizes[:, 2], 2), round_up(share * sizes[:, 1], 1))
    return _AtZero(error, share, largest)


def _block_norms(path: Floats) -> Floats:
    """[target, source]: the Frobenius norm of the linear path's block for each pair of nodes, rounded up."""
    norms: Floats = np.sqrt((path * path).sum(axis=(1, 3))).T
    return round_up(norms, path.shape[1] * path.shape[3] + 2)


def _spread(network: LayeredNetwork, operator: Operator, start: Floats, *, constants: bool) -> tuple[Floats, float]:
    """The recursion's result for each column, and the largest size on the way. `constants` go into the first column."""
    activation = network.activation
    sizes = start
    largest = 0.0
    for position, layer in enumerate(network.layers):
        if position and activation.slope != 1:
            sizes = round_up(activation.slope * sizes, 1)
        norms = weight_norms(layer)
        total = np.zeros(sizes.shape)
        if constants:
            total[:, 0] = np.linalg.norm(in_float64(layer.bias), axis=-1) + _UNDERFLOW_SIZE
        if constants and position:
            sizes[:, 0] += activation.at_zero * math.sqrt(layer.inputs)
        for hop in range(max(norms) + 1):
            if hop:
                sizes = operator.propagate_magnitudes(sizes)
                sizes += _UNDERFLOW_SIZE
            if hop in norms:
                total += norms[hop] * sizes
            largest = np.maximum(largest, sizes.max() * max(1.0, *norms.values()))
        sizes = round_up(total, layer.outputs + len(norms) + 6)
    if (path := network.path_array) is not None:
        sizes = round_up(sizes + memoize(network, "block norms", lambda: _block_norms(path)) @ start, len(path) + 1)
        largest = np.maximum(largest, sizes.max())
    sizes = operator.collect(sizes)
    if constants and network.pooled_bias is not None:
        sizes[:, 0] += round_up(float(np.abs(in_float64(network.pooled_bias)).sum()), network.outputs)
    return sizes, largest
