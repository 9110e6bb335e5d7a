"""A layered network as a function from a perturbation at the attacked nodes to the outputs at the scored nodes.

This float32 forward pass exists beside `Network.forward` only for speed: an attack calls it thousands of times, so it
computes the clean first layer once, and its first and last sparse products use only the attacked nodes' columns and the
scored nodes' rows of M.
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
    x: Tensor,
    sources: Ints,
    targets: Ints,
    basis: Tensor | None,
) -> Callable[[Tensor], Tensor]:
    """It needs two or more layers, of which the first and the last read neighbours.

    `x` is the clean input, [N, columns]. With a `basis`, a perturbation is given by its coordinates in that basis.
    """
    device = x.device
    first, *middle, last = network.layers
    propagate = operator.product(device, x.dtype)
    first_activation, *later_activations = network.activations
    from_attacked, to_scored = (
        SparseProduct(csr_array(part), symmetric=False, device=device, dtype=x.dtype)
        for part in (operator.matrix[:, sources], operator.matrix[targets])
    )
    attacked, scored = (torch.from_numpy(nodes).to(device) for nodes in (sources, targets))
    clean = first(x, propagate)
    deepest = max(first.weights)
    input_layer = first if basis is None else layer_in_basis(first, basis, clean)
    last_without_final_hop = Layer(
        {hop - 1: weight for hop, weight in last.weights.items() if hop}, x.new_zeros(last.outputs)
    )
    bias = last.bias if last.bias.ndim == 1 else last.bias[scored]

    def forward(perturbation: Tensor) -> Tensor:
        hidden = from_attacked(perturbation @ input_layer.weights[deepest].T)
        for hop in reversed(range(deepest)):
            if hop in input_layer.weights:
                hidden = hidden.index_add(0, attacked, perturbation @ input_layer.weights[hop].T)
            hidden = propagate(hidden) if hop else hidden
        hidden = first_activation.apply(hidden + clean)
        for layer, activation in zip(middle, later_activations, strict=True):
            hidden = activation.apply(layer(hidden, propagate))
        outputs = to_scored(last_without_final_hop(hidden, propagate)) + bias
        return torch.addmm(outputs, hidden.index_select(0, scored), last.weights[0].T) if 0 in last.weights else outputs

    return forward
