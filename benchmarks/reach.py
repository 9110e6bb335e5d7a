"""How far an attack can push each output on its own, which says how tight an interval is."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lipcore import Graph, Model
from lipcore.certification.certifier import certifier_for
from lipcore.graph.arrays import Ints
from lipcore.models.examples import batches
from lipcore.networks.base import CPU
from lipcore.networks.device_graph import DeviceGraph
from lipcore.networks.layered import as_batch, from_batch
from lipcore.numerics.rounding import Floats

STEPS = 12


@dataclass(frozen=True)
class Faults:
    count: int
    low: float
    high: float


def reach(
    model: Model, graph: Graph, x: Floats, noise: Floats, outputs: Ints, faults: Faults | None = None
) -> tuple[Floats, Floats]:
    """The least and the most that sign descent reaches, in raw units, as they are served.

    `x` and `noise` are [N, columns], raw. `outputs` are positions in the flattened [N, T].
    """
    found: dict[int, list[Floats]] = {-1: [], 1: []}
    for some in batches(outputs, graph.nodes * model.network.widest):
        for sign, values in found.items():
            attacked = _push(model, graph, x, noise, torch.from_numpy(some), sign, faults)
            served = model.output_units.restore(certifier_for(model, graph).values(attacked, CPU))
            values.append(served.reshape(len(some), -1)[np.arange(len(some)), some])
    return np.concatenate(found[-1]), np.concatenate(found[1])


def _push(
    model: Model, graph: Graph, x: Floats, noise: Floats, outputs: Tensor, sign: int, faults: Faults | None
) -> Floats:
    device_graph = DeviceGraph(model.operator(graph), graph.edges, CPU, torch.float32)

    def slope(point: Tensor) -> tuple[Tensor, Tensor]:
        signal = torch.from_numpy(model.input_units.apply(point.numpy())).float().requires_grad_()
        values = from_batch(model.network.read_out(as_batch(signal), device_graph), graph.nodes).flatten(1)
        own = sign * values.gather(1, outputs[:, None])
        return own.detach()[..., None], torch.autograd.grad(own.sum(), signal)[0]

    point = torch.from_numpy(x).expand(len(outputs), -1, -1)
    low = point - torch.from_numpy(noise)
    high = point + torch.from_numpy(noise)
    if faults is not None:
        gradient = slope(point)[1] / torch.from_numpy(model.input_units.scale)
        gains = torch.maximum(gradient * (faults.high - point), gradient * (faults.low - point)).sum(dim=-1)
        broken = torch.zeros_like(gains, dtype=torch.bool).scatter(1, gains.topk(faults.count).indices, True)[..., None]
        low = torch.where(broken, faults.low, low)
        high = torch.where(broken, faults.high, high)
    best = point
    top = torch.tensor(-torch.inf)
    for step in range(STEPS + 1):
        value, gradient = slope(point)
        best = torch.where(value > top, point, best)
        top = torch.maximum(value, top)
        point = (point + gradient.sign() * (high - low) * 0.75**step).clamp(low, high)
    return best.numpy()
