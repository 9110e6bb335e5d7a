"""A hand-written float32 forward and backward pass for full-batch training of a `gcn` or `sage`.

It exists beside `Network.forward` only for speed: it reuses its buffers in every epoch, where autograd would allocate a
dozen graph-sized arrays that miss the cache and cause page faults. Autograd sees only the weights and the outputs.

The MaxMin activation runs in another basis: with s = (l + r) / 2 and d = (l − r) / 2, the sorted pair is s ± |d|. The
changes of basis are folded into the weights on either side, which leaves an absolute value of half the channels.
"""

from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor

from lipcore.networks.layered import LayeredNetwork
from lipcore.operators.product import SparseProduct


class FusedPass:
    def __init__(self, product: SparseProduct, powers: Mapping[int, Tensor], operator_gain: float) -> None:
        """`powers` holds M^k X for k = 1 and perhaps k = 0, where M is the product's matrix over `operator_gain`."""
        self._product = product
        self._gain = operator_gain
        self._hops = sorted(powers, reverse=True)
        self._inputs = torch.cat([powers[1], powers[0]], dim=1) if 0 in powers else powers[1]
        self.powers = dict(zip(self._hops, self._inputs.chunk(len(powers), dim=1), strict=True))
        """The same, as views of one array, so that the first layer is one product."""
        self._buffers: dict[tuple[object, int], Tensor] = {}
        self._activations: dict[int, Tensor] = {}
        self._maxmin = False

    def supports(self, network: LayeredNetwork) -> bool:
        """A layer that widens is left to autograd, where it can propagate first, on the narrower side."""
        return (
            network.activation_name in ("relu", "maxmin")
            and not (network.extras or network.linear_layers or network.head_layers)
            and all(layer.bias.ndim == 1 and len(layer.weights) == len(self._hops) for layer in network.layers)
            and all(layer.inputs >= layer.outputs for layer in network.layers[1:])
            and len(network.layers) > 1
        )

    def __call__(self, network: LayeredNetwork) -> Tensor:
        """Returns the outputs, [N, outputs]. Run their backward pass before the next call overwrites the buffers."""
        self._maxmin = network.activation_name == "maxmin"
        tensors = []
        for position, layer in enumerate(network.layers):
            weights = [layer.weights[hop] for hop in self._hops]
            bias = layer.bias
            if position and self._gain != 1:
                weights[0] = weights[0] / self._gain
            if self._maxmin and position:
                weights = [_sums_and_differences(weight, dim=1) for weight in weights]
            if self._maxmin and position < len(network.layers) - 1:
                *weights, bias = (_sums_and_differences(tensor, dim=0) / 2 for tensor in (*weights, bias))
            tensors += [bias, *weights]
        return cast("Tensor", _FusedFunction.apply(self, *tensors))  # type: ignore[no-untyped-call]

    def _buffer(self, name: object, width: int) -> Tensor:
        if (name, width) not in self._buffers:
            self._buffers[name, width] = self._inputs.new_empty(len(self._inputs), width)
        return self._buffers[name, width]

    def _by_layer(self, tensors: tuple[Tensor, ...]) -> list[tuple[Tensor, ...]]:
        size = 1 + len(self._hops)
        return [tensors[start : start + size] for start in range(0, len(tensors), size)]

    def forward(self, tensors: tuple[Tensor, ...]) -> Tensor:
        (bias, *first), *later = self._by_layer(tensors)
        stacked = torch.cat([weight.T for weight in first])
        signal = torch.mm(self._inputs, stacked, out=self._buffer("first", len(bias))).add_(bias)
        for position, (bias, neighbour_weight, *root_weights) in enumerate(later):
            if self._maxmin:
                half = signal[:, signal.shape[1] // 2 :]
                torch.sign(half, out=self._buffer(position, half.shape[1]))
                half.abs_()
            else:
                signal.relu_()
            hidden = signal
            self._activations[position] = hidden
            # The sparse product allocates its result, so free the last epoch's first and let it reuse that memory.
            self._activations.pop(position + 1, None)
            signal = self._product.multiply(
                torch.mm(hidden, neighbour_weight.T, out=self._buffer("scratch", len(bias)))
            ).add_(bias)
            for weight in root_weights:
                signal.addmm_(hidden, weight.T)
        return signal

    def backward(self, tensors: tuple[Tensor, ...], gradient: Tensor) -> list[Tensor]:
        gradients: list[Tensor] = []
        for position, (_, neighbour_weight, *root_weights) in reversed(list(enumerate(self._by_layer(tensors)[1:]))):
            hidden = self._activations[position]
            propagated = self._product.transpose.multiply(gradient)
            gradients[:0] = [gradient.sum(dim=0), propagated.T @ hidden, *(gradient.T @ hidden for _ in root_weights)]
            # A root weight still needs `gradient` after this, so such layers alternate between two buffers.
            input_gradient = torch.mm(
                propagated,
                neighbour_weight,
                out=self._buffer("odd" if root_weights and position % 2 else "scratch", neighbour_weight.shape[1]),
            )
            del propagated
            for weight in root_weights:
                input_gradient.addmm_(gradient, weight)
            gradient = input_gradient
            if self._maxmin:
                half = gradient[:, gradient.shape[1] // 2 :]
                half.mul_(self._buffer(position, half.shape[1]))
            else:
                torch.ops.aten.threshold_backward.grad_input(gradient, hidden, 0, grad_input=gradient)
        return [gradient.sum(dim=0), *(gradient.T @ self._inputs).chunk(len(self._hops), dim=1), *gradients]


def _sums_and_differences(tensor: Tensor, dim: int) -> Tensor:
    left, right = tensor.chunk(2, dim)
    return torch.cat([left + right, left - right], dim)


class _FusedFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: FusedPass, *tensors: Tensor) -> Tensor:
        ctx.fused = fused
        ctx.save_for_backward(*tensors)
        return fused.forward(tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.fused.backward(ctx.saved_tensors, gradients[0])
