"""The float64 forward passes of a layered network, whose outputs are the ones that are served and certified.

Training and attacks search in float32. Its rounding error is 2²⁹ times that of float64, and a GPU may replace it with
TF32, so no proof refers to it. There is one float64 computation, with three functions:

- `run` is the forward pass itself. Metrics and batches of plain predictions call it directly, because they need no
  proof and so need not pay for the error bound.
- `evaluate` scales the raw input, runs the network, and bounds the rounding error. Radii and intervals start here.
- `_run_in_blocks` replaces `run` inside `evaluate` for one large input on the CPU. It saves the time and the memory of
  a float64 copy of the input. It has no more roundings than `run`, so the same error bound covers it.

This package has two more float64 passes. `propagate_intervals` maps an interval instead of a point, and
`solve_fixed_point` iterates an equilibrium network, which has no fixed number of layers.
"""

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
    """The outputs [rows, outputs] in network units, and a bound on their rounding error."""

    values: Floats
    error: FloatError
    find_inputs: Callable[[], Floats]

    @cached_property
    def inputs(self) -> Floats:
        """The inputs [N, columns] in network units. They are computed on demand, as a radius does not need them."""
        return self.find_inputs()


def evaluate(network: LayeredNetwork, operator: Operator, x: Array, *, units: Units, device: torch.device) -> Outputs:
    """Run the network on raw inputs `x` [N, columns], and bound the rounding error.

    `x` must not be modified while the result is in use. For a batch [B, N, columns], the result's `values`, `inputs`
    and `error.at_input` also have the leading axis B.
    """
    first = network.layers[0]
    columns = len(units.scale)
    inputs = None
    large = x.ndim == 2 and x.size > _BLOCK_ENTRIES
    same_for_all_nodes = units.offset.ndim == 1 and network.extras.keys() <= {"pooled_bias"}
    if large and same_for_all_nodes and first.inputs >= first.outputs and device.type == "cpu":
        values, input_norms = _run_in_blocks(network.exact, operator, x, units)
    else:
        inputs = units.apply(x)
        values = run(network, operator, inputs.reshape(-1, *x.shape[-2:]), device=device)
        input_norms = _row_norms(inputs)
        values = values[0] if x.ndim == 2 else values
    offset_norm = round_up(_row_norms(units.offset / units.scale.astype(np.float64)), columns + 8)
    error = float_error(network, operator, round_up(input_norms, columns + 8), offset_norm)
    return Outputs(values, error, lambda: units.apply(x) if inputs is None else inputs)


@np.errstate(over="ignore")
def _row_norms(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(rows, rows)))


@torch.no_grad()
def _run_in_blocks(network: LayeredNetwork, operator: Operator, x: Array, units: Units) -> tuple[Floats, Floats]:
    """The outputs [rows, outputs], and the ℓ2 norm of each node's scaled input [N], from raw inputs `x`.

    Each block of rows is scaled, measured and multiplied by the first layer's weights while it is in the CPU's cache.
    So `x` is read once, and is never held in float64 as a whole.
    """
    first = network.layers[0]
    block_rows = max(_BLOCK_ENTRIES // x.shape[1], 1)
    offset, scale = (torch.from_numpy(side.astype(np.float64)) for side in (units.offset, units.scale))
    buffer = np.empty((block_rows, x.shape[1]))
    input_norms = offset.new_empty(len(x))
    terms = {hop: offset.new_empty((len(x), first.outputs)) for hop in first.weights}
    for start in range(0, len(x), block_rows):
        rows = slice(start, start + block_rows)
        part = buffer[: len(x) - start]
        np.copyto(part, x[rows])
        block = torch.from_numpy(part).sub_(offset).div_(scale)
        torch.linalg.vector_norm(block, dim=1, out=input_norms[rows])
        for hop, weight in first.weights.items():
            torch.mm(block, weight.T, out=terms[hop][rows])
    product = operator.product(CPU, torch.float64)
    deepest = max(terms)
    total = terms.pop(deepest)
    for hop in reversed(range(deepest)):
        total = product(total).add_(terms.pop(hop)) if hop in terms else product(total)
    outputs = network.after_first(total.add_(first.bias), product)
    return network.pooled(outputs, operator.pool(CPU, torch.float64)).numpy(), input_norms.numpy()


@torch.no_grad()
def run(network: LayeredNetwork, operator: Operator, inputs: Floats, *, device: torch.device) -> Floats:
    """The outputs [B, rows, outputs] for inputs [B, N, columns], both in network units, with no error bound."""
    signal = as_batch(torch.from_numpy(inputs)).to(device)
    exact = network.exact if device.type == "cpu" else network.to(device, torch.float64)
    outputs = exact.pooled(exact(signal, operator.product(device, torch.float64)), operator.pool(device, torch.float64))
    return from_batch(outputs, operator.rows).cpu().numpy()
