"""An empirical lower bound on the Lipschitz constant: a ratio ‖f(X') − f(X)‖ / ‖X' − X‖ that the network attains.

The search is a power iteration on a secant. With the start X fixed, the step is replaced by the normalised gradient of
‖f(X + step) − f(X)‖. It runs in float32, in the subspace of inputs that the first layer reads.

The search proves nothing. Its best pairs of inputs are run again through the float64 forward pass, and the rounding
error is subtracted, so the result is a true lower bound. Inputs and outputs are in network units.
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
"""At this multiple of the usual norm of an input, the biases no longer decide which ReLU units are active."""
_FARTHEST = 1e60
"""The multiple for weights so small that the biases still matter at `_FAR`. It is beyond float32, so it is not
searched."""
_NEAR = 1e-2
"""The length of a local step, relative to the norm of the input."""
_MIN_IMPROVEMENT = 1 + 1e-4
"""The search goes on, or another pair is verified, only for an improvement by this factor."""
_MIN_RELATIVE_CHANGE = 1e-3
_MIN_CHANGE = 1e-20
"""float32 cannot resolve a change under this size, or under `_MIN_RELATIVE_CHANGE` times the outputs' norm."""
_BLOCK_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class _InputPair:
    """Two inputs: `start`, and `start` + `factor` · `step` in the search's basis."""

    start: Array
    step: Tensor
    factor: float
    estimate: float
    """The float32 estimate of the slope between them. It is infinite if float32 cannot resolve the change."""


class _Secant:
    """f(start + step) − f(start), in float32."""

    def __init__(self, function: Callable[[Tensor], Tensor], zero: Tensor) -> None:
        self._function = function
        self._base = function(zero)

    def maximise(self, step: Tensor, length: float, steps: int, trusted: list[int]) -> tuple[Tensor, float]:
        """Improve `step` at a fixed `length`. Returns the best step, and an estimate of its slope."""
        best = 0.0
        best_step = step
        for remaining in reversed(range(steps)):
            with torch.enable_grad():
                point = step.detach().requires_grad_(remaining > 0)
                moved = self._function(point)
            change = moved.detach() - self._base
            distance = _norm(change)
            if not distance > best * _MIN_IMPROVEMENT:
                break
            best = distance
            best_step = step
            if remaining:
                with torch.enable_grad():  # Passing the direction to grad() would import SymPy.
                    (step,) = torch.autograd.grad((moved * (change / distance)).sum(), point)
                step[:, trusted] = 0
                step = step.div_(_norm(step)).mul_(length)
        resolved = best > max(_MIN_RELATIVE_CHANGE * _norm(self._base), _MIN_CHANGE)
        return best_step, best / length if resolved else math.inf


def scaled_input(x: Array, units: Units) -> Array:
    """Convert a raw input [N, columns] to network units in float32. It only starts the search, so it may be inexact."""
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
    """The largest verified slope that the search finds.

    Args:
        inputs: A typical input [N, columns], from `scaled_input`.
        exact: The float64 forward pass with its error bound, called as `exact(x, units=...)`.
    """
    basis = input_basis(network)
    best = 0.0
    pairs = _search(network, operator, DeviceGraph(operator, edges, device, torch.float32), inputs, basis, device)
    for pair in sorted(pairs, key=lambda pair: -pair.estimate):
        if pair.estimate > best * _MIN_IMPROVEMENT:
            slope = _verified_slope(exact, pair, basis)
            best = max(best, slope) if math.isfinite(slope) else best
    return best


def _search(
    network: Network,
    operator: Operator,
    device_graph: DeviceGraph,
    inputs: Array,
    basis: Tensor | None,
    device: torch.device,
) -> Iterator[_InputPair]:
    """Candidate pairs, from several starts and directions."""
    size = _norm(torch.from_numpy(inputs)) or math.sqrt(inputs.size)
    network32 = network.to(device, torch.float32)
    zero = np.broadcast_to(np.float32(0), inputs.shape)
    trusted = list(network.trusted) if basis is None else []
    zero_step = torch.zeros(len(inputs), inputs.shape[1] if basis is None else basis.shape[1], device=device)

    def around(searched: Network, start: Array) -> _Secant:
        origin = zero_step if start is zero else torch.from_numpy(start).to(device)
        if basis is None:
            return _Secant(lambda step: searched.read_out(origin + step, device_graph), zero_step)
        assert isinstance(searched, LayeredNetwork)
        first, *rest = searched.layers
        first = layer_in_basis(first, basis, first.bias if start is zero else first(origin, device_graph.propagate))
        return _Secant(
            partial(replace(searched, layers=(first, *rest), trusted=()).read_out, graph=device_graph), zero_step
        )

    def maximise(secant: _Secant, start: Array, direction: Tensor, length: float, steps: int = _STEPS) -> _InputPair:
        direction[:, trusted] = 0
        step, estimate = secant.maximise(direction * length, length, steps, trusted)
        return _InputPair(start, step, 1.0, estimate)

    def outer(feature: Floats) -> Tensor:
        """The unit step that is the outer product of M's top singular vector and a direction of the features."""
        feature = feature if basis is None else feature @ basis.numpy()
        sides = (side / (np.linalg.norm(side) or 1) for side in (operator.top_vector, feature))
        return torch.outer(*(torch.from_numpy(side).to(zero_step) for side in sides))

    if not isinstance(network32, LayeredNetwork):
        # tanh is flat far away, so this search is local. It is short, as each step solves for two fixed points.
        noise = np.random.default_rng(0).normal(size=inputs.shape)
        direction = torch.from_numpy(noise / np.linalg.norm(noise)).to(zero_step)
        yield maximise(around(network32, inputs), inputs, direction, _NEAR * size / len(inputs) ** 0.25, _STEPS // 2)
        return
    assert isinstance(network, LayeredNetwork)
    envelope, linear = _top_feature_directions(network.exposed, operator)
    from_zero = around(network32, zero)
    if envelope is not None:
        # Far along this direction, a non-negative ReLU network has every unit active and attains the envelope bound.
        direction = outer(np.abs(envelope))
        yield maximise(from_zero, zero, direction, _FAR * size)
        unbiased = replace(network32, layers=tuple(Layer(layer.weights, 0 * layer.bias) for layer in network32.layers))
        yield _InputPair(
            zero, direction, _FARTHEST, maximise(around(unbiased, zero), zero, direction, _FAR * size, 1).estimate
        )
    if linear is not None:
        # These starts suit networks with signed weights or saturating activations.
        direction = outer(linear)
        yield maximise(from_zero, zero, direction, size)
        yield maximise(from_zero, zero, -direction, size)
        yield maximise(around(network32, inputs), inputs, direction, _NEAR * size)


def _norm(tensor: Tensor) -> float:
    """The ℓ2 norm, accumulated in float64 without a full copy."""
    squares = (part @ part for part in map(Tensor.double, tensor.reshape(-1).split(_BLOCK_ENTRIES)))
    return math.sqrt(sum(squares))


@np.errstate(over="ignore", invalid="ignore")
def _top_feature_directions(network: LayeredNetwork, operator: Operator) -> list[Floats | None]:
    """The top singular vectors [columns] of the envelope and of the layers without activations, or None on overflow."""
    linear = np.eye(network.outputs)
    for layer in reversed(network.layers):
        linear = np.sum([weight.T for weight in layer.arrays.values()], axis=0) @ linear
    return [
        np.linalg.svd(matrix, full_matrices=False).U[:, 0] if np.isfinite(matrix).all() else None
        for matrix in (envelope_matrix(network, operator.norm), linear)
    ]


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _verified_slope(exact: Callable[..., Outputs], pair: _InputPair, basis: Tensor | None) -> float:
    """A lower bound on the slope between the pair. The distance is measured on the inputs that are really run."""
    columns = pair.start.shape[1]
    units = Units(np.zeros(columns, np.float32), np.ones(columns, np.float32))

    def outputs_at(point: Floats) -> tuple[Floats, Floats]:
        outputs = exact(point, units=units)
        return outputs.values, outputs.error.at_input

    point = pair.start.astype(np.float64, order="C")
    squares = 0.0
    first, first_error = outputs_at(point)
    count = max(_BLOCK_ENTRIES // columns, 1)
    for rows in (slice(start, start + count) for start in range(0, len(point), count)):
        step = pair.factor * in_float64(pair.step[rows])
        point[rows] += step if basis is None else step @ basis.numpy().T
        squares += float(np.square(point[rows] - pair.start[rows]).sum())
    second, second_error = outputs_at(point)
    change = round_down(float(np.linalg.norm(second - first)), first.size + 4)
    error = round_up(float(np.linalg.norm(first_error + second_error)), len(point) + 4)
    return round_down((change - error) / round_up(math.sqrt(squares), point.size + 4), 2)
