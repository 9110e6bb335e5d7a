"""The changes of its input that a network can see.

The first layer reads each node's columns only through its weights. With Q an orthonormal basis of their rows, a change
Δ acts as Δ Q Qᵀ does, which is no longer in ℓ2, and every gradient has that form already. So an ℓ2 search loses nothing
by moving Z = Δ Q, which has as many columns as the layer has rows of weights.
"""

import torch
from torch import Tensor

from lipcore.networks.base import Network
from lipcore.networks.layered import Layer, LayeredNetwork


def input_basis(network: Network) -> Tensor | None:
    """Q as [inputs, fewer] in float64 on the CPU, with 0 for trusted inputs. None if there is no narrower basis."""
    if not isinstance(network, LayeredNetwork) or network.input_gain is not None or network.linear_path is not None:
        return None
    exposed = sorted(set(range(network.inputs)) - set(network.trusted))
    weights = torch.cat(list(network.layers[0].weights.values())).detach().cpu().double()[:, exposed]
    if len(weights) >= len(exposed):
        return None
    basis = weights.new_zeros(network.inputs, len(weights))
    basis[exposed] = torch.linalg.qr(weights.T).Q
    return basis


def layer_in_basis(layer: Layer, basis: Tensor, bias: Tensor) -> Layer:
    """The layer as a function of Z, where `bias` is its output at Z = 0."""
    return Layer({hop: (w.double() @ basis.to(w.device)).to(w.dtype) for hop, w in layer.weights.items()}, bias)
