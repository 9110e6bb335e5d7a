"""A slope that the network really reaches: a lower bound on its Lipschitz constant on one graph.

The search is a power iteration on a secant: with the start fixed, the step is replaced by the gradient of
‖f(start + step) − f(start)‖. It runs in float32, on the columns that the first layer can see. The slope reported is
that of the best pair of inputs, measured again on the network itself in float64, less its rounding error.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lipcore.certification.lipschitz.bounds import envelope_matrix
from lipcore.certification.rounding.forward import Outputs
from lipcore.graph.arrays import Array
from lipcore.graph.graph import Edges
from lipcore.models.examples import batches
from lipcore.models.model import Units
from lipcore.networks.base import Network
from lipcore.networks.device_graph import DeviceGraph
from lipcore.networks.input_subspace import input_basis, layer_in_basis
from lipcore.networks.layered import Layer, LayeredNetwork, in_float64
from lipcore.numerics.rounding import FLOAT32_MAX, Floats, round_down, round_up
from lipcore.operators.base import Operator

_STEPS = 12
_FAR = 1e7
"""At this many times the usual size of an input, biases no longer decide which ReLU units are active."""
_FARTHEST = 1e60
"""For weights so small that they still do. It is past the range of float32, so there is no search."""
_NEAR = 1e-2
_LEAST_GAIN = 1 + 1e-4
"""A step of the search, or another pair's measurement, must promise this factor."""
_CLEAR_SHARE = 1e-3
_CLEAR_SIZE = 1e-20
"""float32 says little about a change under this share of the outputs, or under this size."""
_BLOCK_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class _Pair:
    """Two inputs: `start`, and `start` + `factor` · `step` in the search's basis."""

    start: Array
    step: Tensor
    factor: float
    estimate: float
    """Of the slope between them. It is infinite where float32 cannot tell."""


class _Secant:
    """f(start + step) − f(start), in float32."""

    def __init__(self, function: Callable[[Tensor], Tensor], zero: Tensor) -> None:
        self._function = function
        self._base = function(zero)

    def climb(self, step: Tensor, length: float, steps: int, trusted: list[int]) -> tuple[Tensor, float]:
        """The best step of that length, and an estimate of its slope."""
        best = 0.0
        best_step = step
        for left in reversed(range(steps)):
            with torch.enable_grad():
                point = step.detach().requires_grad_(left > 0)
                moved = self._function(point)
            change = moved.detach() - self._base
            distance = _norm(change)
            if not distance > best * _LEAST_GAIN:
                break
            best = distance
            best_step = step
            if left:
                with torch.enable_grad():  # Passing the direction to grad() would import SymPy.
                    (step,) = torch.autograd.grad((moved * (change / distance)).sum(), point)
                step[:, trusted] = 0
                step = step.div_(_norm(step)).mul_(length)
        clear = best > max(_CLEAR_SHARE * _norm(self._base), _CLEAR_SIZE)
        return best_step, best / length if clear else math.inf


def scaled_input(x: Array, units: Units) -> Array:
    """A raw input in the network's units and in float32, as a start for the search. It need not be exact."""
    scaled = np.empty(x.shape, np.float32)
    for rows in batches(np.arange(len(x)), x.shape[1]):
        scaled[rows] = units.at(rows).apply(x[rows]).clip(-FLOAT32_MAX, FLOAT32_MAX)
    return scaled


@torch.inference_mode(False)
def attained_slope(
    network: Network,
    operator: Operator,
    edges: Edges,
    inputs: Array,
    *,
    exact: Callable[..., Outputs],
    device: torch.device,
) -> float:
    """`inputs` is from `scaled_input`. `exact(x, units=...)` is the float64 forward pass, with its rounding error."""
    basis = input_basis(network)
    best = 0.0
    pairs = _search(network, operator, DeviceGraph(operator, edges, device, torch.float32), inputs, basis, device)
    for pair in sorted(pairs, key=lambda pair: -pair.estimate):
        if pair.estimate > best * _LEAST_GAIN:
            slope = _measure(exact, pair, basis)
            best = max(best, slope) if math.isfinite(slope) else best
    return best


def _search(
    network: Network,
    operator: Operator,
    device_graph: DeviceGraph,
    inputs: Array,
    basis: Tensor | None,
    device: torch.device,
) -> Iterator[_Pair]:
    size = _norm(torch.from_numpy(inputs)) or math.sqrt(inputs.size)
    single = network.to(device, torch.float32)
    zero = np.broadcast_to(np.float32(0), inputs.shape)
    trusted = list(network.trusted) if basis is None else []
    still = torch.zeros(len(inputs), inputs.shape[1] if basis is None else basis.shape[1], device=device)

    def around(net: Network, start: Array) -> _Secant:
        origin = still if start is zero else torch.from_numpy(start).to(device)
        if basis is None:
            return _Secant(lambda step: net.read_out(origin + step, device_graph), still)
        assert isinstance(net, LayeredNetwork)
        first, *rest = net.layers
        first = layer_in_basis(first, basis, first.bias if start is zero else first(origin, device_graph.propagate))
        return _Secant(partial(replace(net, layers=(first, *rest), trusted=()).read_out, graph=device_graph), still)

    def climb(secant: _Secant, start: Array, direction: Tensor, length: float, steps: int = _STEPS) -> _Pair:
        direction[:, trusted] = 0
        step, estimate = secant.climb(direction * length, length, steps, trusted)
        return _Pair(start, step, 1.0, estimate)

    def outer(feature: Floats) -> Tensor:
        """The unit step that M stretches most, along one mix of the features."""
        feature = feature if basis is None else feature @ basis.numpy()
        sides = (side / (np.linalg.norm(side) or 1) for side in (operator.top_vector, feature))
        return torch.outer(*(torch.from_numpy(side).to(still) for side in sides))

    if not isinstance(single, LayeredNetwork):
        # Far out, tanh is flat. Each step is a whole solve and its adjoint, so there are few.
        noise = np.random.default_rng(0).normal(size=inputs.shape)
        direction = torch.from_numpy(noise / np.linalg.norm(noise)).to(still)
        yield climb(around(single, inputs), inputs, direction, _NEAR * size / len(inputs) ** 0.25, _STEPS // 2)
        return
    assert isinstance(network, LayeredNetwork)
    envelope, linear = _top_features(network.exposed, operator)
    from_zero = around(single, zero)
    if envelope is not None:
        # Far out along it, a non-negative ReLU network has every unit active and meets the envelope.
        direction = outer(np.abs(envelope))
        yield climb(from_zero, zero, direction, _FAR * size)
        unbiased = replace(single, layers=tuple(Layer(layer.weights, 0 * layer.bias) for layer in single.layers))
        yield _Pair(zero, direction, _FARTHEST, climb(around(unbiased, zero), zero, direction, _FAR * size, 1).estimate)
    if linear is not None:
        # These suit signed or saturating networks.
        direction = outer(linear)
        yield climb(from_zero, zero, direction, size)
        yield climb(from_zero, zero, -direction, size)
        yield climb(around(single, inputs), inputs, direction, _NEAR * size)


def _norm(tensor: Tensor) -> float:
    """In float64, with no large copy."""
    squares = (part @ part for part in map(Tensor.double, tensor.reshape(-1).split(_BLOCK_ENTRIES)))
    return math.sqrt(sum(squares))


@np.errstate(over="ignore", invalid="ignore")
def _top_features(network: LayeredNetwork, operator: Operator) -> list[Floats | None]:
    """The top singular vector of the envelope, and that of the layers without their activations. None on overflow."""
    linear = np.eye(network.outputs)
    for layer in reversed(network.layers):
        linear = np.sum([weight.T for weight in layer.arrays.values()], axis=0) @ linear
    return [
        np.linalg.svd(matrix, full_matrices=False).U[:, 0] if np.isfinite(matrix).all() else None
        for matrix in (envelope_matrix(network, operator.norm), linear)
    ]


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _measure(exact: Callable[..., Outputs], pair: _Pair, basis: Tensor | None) -> float:
    """It trusts nothing of the search: the distance is that of the two inputs that it runs."""
    columns = pair.start.shape[1]
    units = Units(np.zeros(columns, np.float32), np.ones(columns, np.float32))

    def outputs_at(point: Floats) -> tuple[Floats, Floats]:
        outputs = exact(point, units=units)
        return outputs.values, outputs.error.at_input

    point = pair.start.astype(np.float64, order="C")
    squares = 0.0
    one, one_error = outputs_at(point)
    count = max(_BLOCK_ENTRIES // columns, 1)
    for rows in (slice(first, first + count) for first in range(0, len(point), count)):
        step = pair.factor * in_float64(pair.step[rows])
        point[rows] += step if basis is None else step @ basis.numpy().T
        squares += float(np.square(point[rows] - pair.start[rows]).sum())
    other, other_error = outputs_at(point)
    rise = round_down(float(np.linalg.norm(other - one)), one.size + 4)
    error = round_up(float(np.linalg.norm(one_error + other_error)), len(point) + 4)
    return round_down((rise - error) / round_up(math.sqrt(squares), point.size + 4), 2)
