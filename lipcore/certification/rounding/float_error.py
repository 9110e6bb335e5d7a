"""Forward error analysis: how far the float64 forward pass can be from exact arithmetic, at each node.

γ_n bounds the relative error after n roundings (see `lipcore.numerics.rounding`). Let a_v bound the norm of node v's
signal. With R the activation, each layer maps these magnitudes as

    a ← s (Σ_k ‖W_k‖ |M|^k a + ‖b‖) + ‖R(0)‖

The layer's rounding error at v is at most γ_n (Σ_k ‖|W_k|‖ |M|^k a + ‖b‖), where ‖|W|‖ ≤ √rank ‖W‖, and earlier errors
grow no faster than a does. By induction the output is off by at most γ a_v, with γ taken over the roundings of all
layers together.

A large offset can make the error of the scaled input far larger than γ times its size. That error passes through the
same recursion without the constant terms, and is added. Gains are at most 1 in size, so they can be ignored. A linear
path D adds Σ_u ‖D_uv‖ a_u, with the Frobenius norm of the block for each pair of nodes.

The recursion is affine in the norms of the inputs. So its constant part is cached for each network and graph, and only
the linear part is computed for each input.
"""

import math
from dataclasses import dataclass

import numpy as np

from lipcore.cache import memoize
from lipcore.certification.lipschitz.bounds import weight_norms
from lipcore.networks.activations import IDENTITY
from lipcore.networks.layered import Layer, LayeredNetwork, in_float64
from lipcore.numerics.rounding import Floats, gamma, round_up
from lipcore.operators.base import Operator

ACTIVATION_ROUNDINGS = 64
"""The allowance for one activation. The exp and tanh of PyTorch's CPU and CUDA builds err by a few roundings."""

INPUT_ROUNDINGS = 4
"""The allowance for reading a decimal as a float64, subtracting the offset, and dividing by the scale."""

_UNDERFLOW_MAGNITUDE = 1e-130
"""Added to every magnitude, so that γ times it still exceeds whatever underflow loses."""

_MAX_SAFE_MAGNITUDE = 1e200
"""If all magnitudes are under this at the clean input, no sum overflows within a radius of 3.4e38."""


@dataclass(frozen=True, eq=False)
class FloatError:
    """A bound on the rounding error, in network units. Both arrays are [rows].

    At any input within an ℓ2 distance r of the clean one, the outputs of row v are off by at most at_input[v] + r ·
    growth[v] in the ℓ2 norm.
    """

    at_input: Floats
    growth: Floats
    by_column: Floats | None = None
    """For an equilibrium network, [columns]. Σ_f by_column[f] · ‖Δ[:, f]‖ is a sound replacement for r · growth[v], and
    is tighter when the columns are perturbed by very different amounts."""


def layer_roundings(layer: Layer, operator: Operator) -> int:
    """The roundings on any one path through an activation and the layer after it."""
    return (layer.inputs + 2) * len(layer.weights) + max(layer.weights) * operator.roundings + ACTIVATION_ROUNDINGS


@dataclass(frozen=True, eq=False)
class _ConstantPart:
    """The part of the error bound that does not depend on the input."""

    error: FloatError
    relative_error: float
    """γ over all roundings."""
    largest: float
    """The largest intermediate magnitude."""


@np.errstate(over="ignore", invalid="ignore")
def float_error(network: LayeredNetwork, operator: Operator, input_norms: Floats, offset_norm: Floats) -> FloatError:
    """Bound the rounding error of the forward pass. The bound is infinite if overflow cannot be ruled out.

    Args:
        input_norms: Bounds on the ℓ2 norm of each node's input in network units, [N]. For a batch they are [B, N], and
            `at_input` is then [B, rows].
        offset_norm: A bound on the ℓ2 norm of offset / scale, for each node or for all.
    """
    key = ("error at zero", np.asarray(offset_norm).tobytes())
    constant = memoize(operator, key, lambda: _constant_part(network, operator, offset_norm), partner=network)
    linear_part, largest = _propagate_norms(network, operator, np.atleast_2d(input_norms).T, constants=False)
    shape = (*input_norms.shape[:-1], operator.rows)
    if not constant.largest + 2 * largest < _MAX_SAFE_MAGNITUDE:
        return FloatError(np.full(shape, np.inf), np.full(operator.rows, np.inf))
    # Scaling an input of norm a errs by up to γ a, so its magnitude is at most (1 + 2γ) a.
    input_error = gamma(INPUT_ROUNDINGS)
    rate = round_up(constant.relative_error * (1 + 2 * input_error) + input_error, 8)
    return FloatError(round_up(constant.error.at_input + rate * linear_part.T.reshape(shape), 2), constant.error.growth)


def _constant_part(network: LayeredNetwork, operator: Operator, offset_norm: Floats) -> _ConstantPart:
    # |x| + |offset| ≤ |x − offset| + 2 |offset|
    input_error = round_up(gamma(INPUT_ROUNDINGS) * 2 * offset_norm, 4)
    # The columns: the magnitude, its growth per unit of distance, and the input's error.
    start = np.ones((operator.nodes, 3))
    start[:, 0] = 2 * input_error + _UNDERFLOW_MAGNITUDE
    start[:, 2] = input_error
    sizes, largest = _propagate_norms(network, operator, start, constants=True)
    roundings = INPUT_ROUNDINGS + len(network.extras) * math.ceil(math.sqrt(network.inputs))
    for layer in network.layers:
        roundings += layer_roundings(layer, operator) * math.ceil(math.sqrt(min(layer.inputs, layer.outputs)))
    relative_error = gamma(
        roundings + operator.pool_roundings + (0 if (path := network.linear_path) is None else len(path))
    )
    error = FloatError(
        round_up(relative_error * sizes[:, 0] + sizes[:, 2], 2), round_up(relative_error * sizes[:, 1], 1)
    )
    return _ConstantPart(error, relative_error, largest)


def _block_norms(path: Floats) -> Floats:
    """[target, source]: the Frobenius norm of the linear path's block for each pair of nodes, rounded up."""
    norms: Floats = np.sqrt((path * path).sum(axis=(1, 3))).T
    return round_up(norms, path.shape[1] * path.shape[3] + 2)


def _propagate_norms(
    network: LayeredNetwork, operator: Operator, start: Floats, *, constants: bool
) -> tuple[Floats, float]:
    """Run the recursion on each column of `start` [N, K]. Returns [rows, K], and the largest magnitude on the way.

    With `constants`, the biases and R(0) are added to the first column.
    """
    sizes = start
    largest = 0.0
    for position, (activation, layer) in enumerate(zip([IDENTITY, *network.activations], network.layers, strict=True)):
        if activation.slope != 1:
            sizes = round_up(activation.slope * sizes, 1)
        if constants and position:
            sizes[:, 0] += activation.at_zero * math.sqrt(layer.inputs)
        if position == network.node_layers:
            sizes = operator.pool_magnitudes(sizes)
        norms = weight_norms(layer)
        total = np.zeros(sizes.shape)
        if constants:
            total[:, 0] = np.linalg.norm(in_float64(layer.bias), axis=-1) + _UNDERFLOW_MAGNITUDE
        for hop in range(max(norms) + 1):
            if hop:
                sizes = operator.propagate_magnitudes(sizes)
                sizes += _UNDERFLOW_MAGNITUDE
            if hop in norms:
                total += norms[hop] * sizes
            largest = np.maximum(largest, sizes.max() * max(1.0, *norms.values()))
        sizes = round_up(total, layer.outputs + len(norms) + 6)
    if (path := network.path_array) is not None:
        sizes = round_up(sizes + memoize(network, "block norms", lambda: _block_norms(path)) @ start, len(path) + 1)
        largest = np.maximum(largest, sizes.max())
    if not network.head_layers:
        sizes = operator.pool_magnitudes(sizes)
    if constants and network.pooled_bias is not None:
        sizes[:, 0] += round_up(float(np.abs(in_float64(network.pooled_bias)).sum()), network.outputs)
    return sizes, largest
