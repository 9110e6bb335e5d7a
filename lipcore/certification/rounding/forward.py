"""The forward pass that certificates are about: float64 on any device, so TF32 never takes part."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from lipcore.certification.rounding.float_error import FloatError, float_error
from lipcore.graph.arrays import Array
from lipcore.models.model import Units
from lipcore.networks.base import CPU
from lipcore.networks.layered import LayeredNetwork, as_batch, from_batch
from lipcore.numerics.rounding import Floats, round_up
from lipcore.operators.base import Operator

_BLOCK_ENTRIES = 2**16


@dataclass(frozen=True, eq=False)
class Outputs:
    """The network's outputs, [N, outputs], before `output_scale`, and a bound on their rounding error."""

    values: Floats
    error: FloatError
    find_inputs: Callable[[], Floats]

    @cached_property
    def inputs(self) -> Floats:
        """[N, columns], in the network's units. A radius does not need them."""
        return self.find_inputs()


def evaluate(network: LayeredNetwork, operator: Operator, x: Array, *, units: Units, device: torch.device) -> Outputs:
    """Run the network on raw inputs [N, columns], which must not change while the result is in use.

    A batch [B, N, columns] gives the values, the inputs and the error at them that axis too.
    """
    first = network.layers[0]
    columns = len(units.scale)
    inputs = None
    shared = units.offset.ndim == 1 and network.extras.keys() <= {"pooled_bias"}
    if x.ndim == 2 and x.size > _BLOCK_ENTRIES and shared and first.inputs >= first.outputs and device.type == "cpu":
        values, lengths = _run_in_blocks(network.exact, operator, x, units)
    else:
        inputs = units.apply(x)
        values = run(network, operator, inputs.reshape(-1, *x.shape[-2:]), device=device)
        lengths = _lengths(inputs)
        values = values[0] if x.ndim == 2 else values
    offset_size = round_up(_lengths(units.offset / units.scale.astype(np.float64)), columns + 8)
    error = float_error(network, operator, round_up(lengths, columns + 8), offset_size)
    return Outputs(values, error, lambda: units.apply(x) if inputs is None else inputs)


@np.errstate(over="ignore")
def _lengths(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(rows, rows)))


@torch.no_grad()
def _run_in_blocks(network: LayeredNetwork, operator: Operator, x: Array, units: Units) -> tuple[Floats, Floats]:
    """The outputs, and the norm of each node's scaled input. The operations are those of `run`.

    A block of rows is scaled, measured and multiplied by the first weights while it is in the cache, so x is read
    once and never held in float64.
    """
    first = network.layers[0]
    count = max(_BLOCK_ENTRIES // x.shape[1], 1)
    offset, scale = (torch.from_numpy(side.astype(np.float64)) for side in (units.offset, units.scale))
    room = np.empty((count, x.shape[1]))
    lengths = offset.new_empty(len(x))
    terms = {hop: offset.new_empty((len(x), first.outputs)) for hop in first.weights}
    for start in range(0, len(x), count):
        rows = slice(start, start + count)
        np.copyto(part := room[: len(x) - start], x[rows])
        block = torch.from_numpy(part).sub_(offset).div_(scale)
        torch.linalg.vector_norm(block, dim=1, out=lengths[rows])
        for hop, weight in first.weights.items():
            torch.mm(block, weight.T, out=terms[hop][rows])
    product = operator.product(CPU, torch.float64)
    total = terms.pop(deepest := max(terms))
    for hop in reversed(range(deepest)):
        total = product(total).add_(terms.pop(hop)) if hop in terms else product(total)
    outputs = network.after_first(total.add_(first.bias), product)
    return network.pooled(outputs, operator.pool(CPU, torch.float64)).numpy(), lengths.numpy()


@torch.no_grad()
def run(network: LayeredNetwork, operator: Operator, inputs: Floats, *, device: torch.device) -> Floats:
    """The outputs alone, for a batch [B, N, columns] in the network's units."""
    signal = as_batch(torch.from_numpy(inputs)).to(device)
    exact = network.exact if device.type == "cpu" else network.to(device, torch.float64)
    outputs = exact.pooled(exact(signal, operator.product(device, torch.float64)), operator.pool(device, torch.float64))
    return from_batch(outputs, operator.rows).cpu().numpy()
