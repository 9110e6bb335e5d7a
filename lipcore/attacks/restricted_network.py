"""A layered network as a map from a change at some nodes to the outputs at others.

The first sparse product reads only the attacked nodes' columns of M, and the last only the scored nodes' rows.
"""

from collections.abc import Callable

import torch
from scipy.sparse import csr_array
from torch import Tensor

from lipcore.graph.arrays import Ints
from lipcore.networks.input_subspace import layer_in_basis
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.operators.product import SparseProduct
from lipcore.operators.sparse import SparseOperator


def restricted_network(
    network: LayeredNetwork,
    operator: SparseOperator,
    signal: Tensor,
    sources: Ints,
    targets: Ints,
    basis: Tensor | None,
) -> Callable[[Tensor], Tensor]:
    """For two layers or more, whose first and last reach a neighbour. With a `basis`, a change is given in that."""
    device = signal.device
    (first, *middle, last) = network.layers
    propagate = operator.product(device, signal.dtype)
    activation = network.activation.apply
    leaving, arriving = (
        SparseProduct(csr_array(part), symmetric=False, device=device, dtype=signal.dtype)
        for part in (operator.matrix[:, sources], operator.matrix[targets])
    )
    attacked, scored = (torch.from_numpy(nodes).to(device) for nodes in (sources, targets))
    clean = first(signal, propagate)
    deepest = max(first.weights)
    entry = first if basis is None else layer_in_basis(first, basis, clean)
    one_short = Layer({hop - 1: w for hop, w in last.weights.items() if hop}, signal.new_zeros(last.outputs))
    bias = last.bias if last.bias.ndim == 1 else last.bias[scored]

    def run(change: Tensor) -> Tensor:
        hidden = leaving(change @ entry.weights[deepest].T)
        for hop in reversed(range(deepest)):
            if hop in entry.weights:
                hidden = hidden.index_add(0, attacked, change @ entry.weights[hop].T)
            hidden = propagate(hidden) if hop else hidden
        hidden = activation(hidden + clean)
        for layer in middle:
            hidden = activation(layer(hidden, propagate))
        outputs = arriving(one_short(hidden, propagate)) + bias
        return torch.addmm(outputs, hidden.index_select(0, scored), last.weights[0].T) if 0 in last.weights else outputs

    return run
