"""A slope that the network really reaches: a lower bound on its Lipschitz constant on one graph.

The search is a power iteration on a secant: with the start fixed, the step is replaced by the gradient of
‖f(start + step) − f(start)‖. The slope reported is that of the best pair of inputs, measured again in
float64, less its rounding error.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lipcore.certify.bounds import envelope_matrix
from lipcore.certify.forward import evaluate
from lipcore.certify.settling import settle
from lipcore.graph.graph import Edges
from lipcore.graph.operator import Operator
from lipcore.models.layered import Network
from lipcore.models.model import Units
from lipcore.models.wiring import AnyNetwork, Wiring
from lipcore.rounding import Floats, round_down, round_up

_STEPS = 12
_FAR = 1e7
"""At this many times the usual size of an input, biases no longer decide which ReLU units are active."""
_FARTHEST = 1e60
"""For weights so small that they still do. It is past the range of float32, so there is no search."""
_NEAR = 1e-2


@torch.inference_mode(False)
def attained_slope(
    network: AnyNetwork, operator: Operator, edges: Edges, inputs: Floats, *, device: torch.device
) -> float:
    """`inputs` is a typical input, [N, F], in the network's own units."""
    size = float(np.linalg.norm(inputs)) or math.sqrt(inputs.size)
    search = partial(Wiring(operator, edges, device, torch.float32).outputs, network.to(device, torch.float32))
    measure = partial(_measure, network, operator, edges, device)
    slopes, trusted = [0.0], list(network.trusted)
    if isinstance(network, Network):
        starts, steps = _starts(network.exposed, operator, inputs, size), _STEPS
    else:
        # Far out, tanh is flat. Each step is a whole solve and its adjoint, so there are few.
        direction = np.random.default_rng(0).normal(size=inputs.shape)
        starts, steps = (
            iter([(inputs, direction / np.linalg.norm(direction), _NEAR * size / len(inputs) ** 0.25)]),
            _STEPS // 2,
        )
    for start, direction, length in starts:
        direction[:, trusted] = 0
        if length == _FARTHEST:
            slopes.append(measure(start, direction * length))
            continue
        origin = torch.from_numpy(start).to(device, torch.float32)
        step = torch.from_numpy(direction * length).to(device, torch.float32)
        base = search(origin)
        best, best_step = 0.0, step
        for _ in range(steps):
            with torch.enable_grad():
                point = (origin + step).requires_grad_()
                moved = search(point)
            change = moved.detach() - base
            distance = _norm(change)
            if not distance > best * (1 + 1e-4):
                break
            best, best_step = distance, step
            with torch.enable_grad():  # Passing the direction to grad() would import SymPy.
                (gradient,) = torch.autograd.grad((moved * (change / distance)).sum(), point)
            gradient[:, trusted] = 0
            step = gradient / _norm(gradient) * length
        slopes.append(measure(start, start + best_step.cpu().numpy()))
    return max(slope for slope in slopes if math.isfinite(slope))


def _norm(tensor: Tensor) -> float:
    return float(torch.linalg.vector_norm(tensor, dtype=torch.float64))


def _starts(
    network: Network, operator: Operator, inputs: Floats, size: float
) -> Iterator[tuple[Floats, Floats, float]]:
    """Triples of a start, a unit direction and a length.

    Along the operator's top vector times the envelope's top singular vector, far out, a non-negative ReLU
    network has every unit active and meets the envelope. The other starts suit signed or saturating networks.
    """
    linear = np.eye(network.outputs)
    with np.errstate(over="ignore", invalid="ignore"):
        for layer in reversed(network.layers):
            linear = np.sum([weight.T for weight in layer.arrays.values()], axis=0) @ linear
        envelope = envelope_matrix(network, operator.norm)
    nodes = operator.top_vector / np.linalg.norm(operator.top_vector)
    zero = np.zeros_like(inputs)
    if np.isfinite(envelope).all():
        direction = np.outer(nodes, np.abs(_top_feature(envelope)))
        yield zero, direction, _FAR * size
        yield zero, direction, _FARTHEST
    if np.isfinite(linear).all():
        direction = np.outer(nodes, _top_feature(linear))
        yield zero, direction, size
        yield zero, -direction, size
        yield inputs, direction, _NEAR * size


def _top_feature(matrix: Floats) -> Floats:
    top: Floats = np.linalg.svd(matrix, full_matrices=False).U[:, 0]
    return top


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _measure(
    network: AnyNetwork, operator: Operator, edges: Edges, device: torch.device, start: Floats, end: Floats
) -> float:
    units = Units(np.zeros(network.inputs, np.float32), np.ones(network.inputs, np.float32))
    one, other = (
        evaluate(network, operator, point, units=units, device=device)
        if isinstance(network, Network)
        else settle(network, operator, edges, point, units=units, device=device)[0]
        for point in (start, end)
    )
    rise = round_down(float(np.linalg.norm(other.values - one.values)), one.values.size + 4)
    error = round_up(float(np.linalg.norm(one.error.at_input + other.error.at_input)), len(start) + 4)
    return round_down((rise - error) / round_up(float(np.linalg.norm(end - start)), start.size + 4), 2)
