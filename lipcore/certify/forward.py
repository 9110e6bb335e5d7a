"""The forward pass that certificates are about: float64 on any device, so TF32 never takes part."""

from dataclasses import dataclass

import numpy as np
import torch

from lipcore.certify.float_error import FloatError, float_error
from lipcore.graph.arrays import Array
from lipcore.graph.operator import Operator
from lipcore.models.layered import Network
from lipcore.models.model import Units
from lipcore.rounding import Floats, round_up


@dataclass(frozen=True, eq=False)
class Outputs:
    """The network's outputs, [N, outputs], before `output_scale`, and a bound on their rounding error."""

    values: Floats
    error: FloatError


@torch.no_grad()
def evaluate(network: Network, operator: Operator, x: Array, *, units: Units, device: torch.device) -> Outputs:
    """Run the network on raw readings [N, F]."""
    offset, scale = units.offset.astype(np.float64), units.scale.astype(np.float64)
    signal = torch.from_numpy(units.apply(x)).to(device)
    values = network.to(device, torch.float64)(signal, operator.product(device, torch.float64))
    sizes = round_up(torch.linalg.vector_norm(signal, dim=1).cpu().numpy(), len(scale) + 8)
    offset_size = round_up(float(np.linalg.norm(offset / scale)), len(scale) + 8)
    return Outputs(values.cpu().numpy(), float_error(network, operator, sizes, offset_size))
