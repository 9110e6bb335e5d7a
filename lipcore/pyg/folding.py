"""Turns a sequence of affine layers, activations and a pooling into the layers of a `LayeredNetwork`.

Affine maps with no activation between them are multiplied out where that is exact on every graph, since ‖B A‖ is a
tighter bound than ‖B‖ ‖A‖. A bias before a convolution cannot be, as it goes through the operator M and M·1 depends on
the graph. It stays in a layer of its own that no activation follows.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lipcore.errors import InputError
from lipcore.networks.layered import Layer, LayeredNetwork


class LayerFolder:
    """Takes the steps of a forward pass in order. All tensors are float64."""

    def __init__(self, reserve: Callable[[int], None]) -> None:
        """`reserve` is called with the number of entries of each new matrix, before it is made."""
        self._reserve = reserve
        self._layers: list[Layer] = []
        self._activated: set[int] = set()
        """The positions of the layers that the activation follows."""
        self._node_layers = 0
        """The number of layers before the pooling, or 0 while there is none."""
        self.pooling: str | None = None

    @property
    def width(self) -> int | None:
        return self._layers[-1].outputs if self._layers else None

    @property
    def _ends_in_layer(self) -> bool:
        """Whether the latest step is a layer, and not an activation or the pooling."""
        return len(self._layers) > self._node_layers and len(self._layers) - 1 not in self._activated

    def add(self, layer: Layer) -> None:
        if not self._ends_in_layer:
            self._layers.append(layer)
            return
        previous = self._layers.pop()
        if _is_dense(layer):
            self._layers.append(self._dense_after(previous, layer))
        elif _is_dense(previous):
            self._layers += self._dense_before(previous, layer)
        else:
            self._layers += [previous, layer]

    def add_batch_norm(self, mean: Tensor, factor: Tensor, shift: Tensor) -> None:
        """(h − mean) · factor + shift, for each channel."""
        layer = self._last_layer()
        weights = {hop: weight * factor[:, None] for hop, weight in layer.weights.items()}
        self._layers[-1] = Layer(weights, (layer.bias - mean) * factor + shift)

    def add_activation(self) -> None:
        self._last_layer()
        self._activated.add(len(self._layers) - 1)

    def add_pooling(self, pooling: str) -> None:
        if self.pooling or not self._layers:
            raise InputError("A model can pool only once, and only after a layer. Remove the other pooling.")
        self.pooling = pooling
        self._node_layers = len(self._layers)

    def finish(self, activation: str, negative_slope: float | None, *, one_logit: bool) -> LayeredNetwork:
        """With `one_logit`, the only output z becomes the scores (0, z), whose softmax is (1 − σ(z), σ(z))."""
        head: dict[str, Any] = {}
        if one_logit:
            self.add(_dense(torch.tensor([[0.0], [1.0]], dtype=torch.float64)))
        if self.pooling and max(self._activated, default=-1) < self._node_layers and self._head_size <= 1:
            head["pooled_bias"] = self._move_head_before_pooling()
        self._last_layer()
        if self._node_layers:
            head["head_layers"] = self._head_size
        linear_layers = tuple(sorted(set(range(len(self._layers) - 1)) - self._activated))
        return LayeredNetwork(
            tuple(self._layers), activation, negative_slope=negative_slope, linear_layers=linear_layers, **head
        )

    @property
    def _head_size(self) -> int:
        return len(self._layers) - self._node_layers

    def _move_head_before_pooling(self) -> Tensor | None:
        """An affine head commutes with a mean. Its bias does not commute with a sum, so that is returned."""
        head = self._layers.pop() if self._head_size else None
        self._node_layers = 0
        if head is None:
            return None
        self.add(head if self.pooling == "mean" else _dense(head.weights[0]))
        return None if self.pooling == "mean" else head.bias

    def _last_layer(self) -> Layer:
        """The layer that the steps end in. After an activation or the pooling, it is a new identity layer."""
        if not self._ends_in_layer:
            self._layers.append(_dense(self._identity(self._layers[-1].outputs)))
        return self._layers[-1]

    def _identity(self, width: int) -> Tensor:
        self._reserve(width * width)
        return torch.eye(width, dtype=torch.float64)

    def _product(self, left: Tensor, right: Tensor) -> Tensor:
        self._reserve(max(len(left) * right.shape[1] - left.numel() - right.numel(), 0))
        return left @ right

    def _dense_after(self, layer: Layer, dense: Layer) -> Layer:
        matrix = dense.weights[0]
        weights = {hop: self._product(matrix, weight) for hop, weight in layer.weights.items()}
        return Layer(weights, matrix @ layer.bias + dense.bias)

    def _dense_before(self, dense: Layer, convolution: Layer) -> list[Layer]:
        """The same function, with all weights in one of the layers wherever that is possible."""
        matrix = dense.weights[0]
        if not dense.bias.any():
            weights = {hop: self._product(weight, matrix) for hop, weight in convolution.weights.items()}
            return [Layer(weights, convolution.bias)]
        if len(convolution.weights) == 1:
            ((hop, weight),) = convolution.weights.items()
            aggregation = Layer({hop: self._identity(convolution.outputs)}, convolution.bias)
            return [self._dense_after(dense, _dense(weight)), aggregation]
        if dense.inputs == dense.outputs and matrix.count_nonzero() == matrix.diagonal().count_nonzero():
            scale = matrix.diagonal().where(matrix.diagonal() != 0, 1)
            weights = {hop: weight * scale for hop, weight in convolution.weights.items()}
            return [Layer({0: matrix / scale[:, None]}, dense.bias / scale), Layer(weights, convolution.bias)]
        return [dense, convolution]


def _is_dense(layer: Layer) -> bool:
    return set(layer.weights) == {0}


def _dense(matrix: Tensor) -> Layer:
    return Layer({0: matrix}, matrix.new_zeros(len(matrix)))
