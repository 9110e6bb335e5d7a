"""The forward pass that certificates are about: float64 on any device, so TF32 never takes part."""

from dataclasses import dataclass

import numpy as np
import torch

from lipcore.certify.float_error import FloatError, float_error
from lipcore.graph.arrays import Array
from lipcore.graph.operator import Operator
from lipcore.models.layered import Network, as_batch, from_batch
from lipcore.models.model import Units
from lipcore.rounding import Floats, round_up


@dataclass(frozen=True, eq=False)
class Outputs:
    """The network's outputs, [N, outputs], before `output_scale`, and a bound on their rounding error."""

    values: Floats
    error: FloatError
    inputs: Floats
    """[N, columns], in the network's units."""


def evaluate(network: Network, operator: Operator, x: Array, *, units: Units, device: torch.device) -> Outputs:
    """Run the network on raw inputs [N, columns]."""
    inputs, columns = units.apply(x), len(units.scale)
    values = run(network, operator, inputs[None], device=device)[0]
    with np.errstate(over="ignore"):
        sizes = round_up(np.sqrt(np.einsum("nc,nc->n", inputs, inputs)), columns + 8)
    offset_size = round_up(np.linalg.norm(units.offset / units.scale.astype(np.float64), axis=-1), columns + 8)
    return Outputs(values, float_error(network, operator, sizes, offset_size), inputs)


@torch.no_grad()
def run(network: Network, operator: Operator, inputs: Floats, *, device: torch.device) -> Floats:
    """The outputs alone, for a batch [B, N, columns] in the network's units."""
    signal = as_batch(torch.from_numpy(inputs)).to(device)
    exact = network.exact if device.type == "cpu" else network.to(device, torch.float64)
    outputs = exact.pooled(exact(signal, operator.product(device, torch.float64)), operator.pool(device, torch.float64))
    return from_batch(outputs, operator.rows).cpu().numpy()
