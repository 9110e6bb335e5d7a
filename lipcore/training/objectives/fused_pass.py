"""The forward and backward pass of a `gcn` or `sage` over one whole graph, in buffers that every epoch uses again.

Autograd would make a dozen new arrays of the graph's size in each epoch, which miss the cache and, with the usual
allocator, fault their pages in. Here it sees only the weights and the outputs.

MaxMin runs in another basis: with s = (l + r) / 2 and d = (l − r) / 2, the sorted pair is s ± |d|. The changes of basis
go into the weights on either side, so only an absolute value of half the channels is left.
"""

from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor

from lipcore.networks.layered import LayeredNetwork
from lipcore.operators.product import SparseProduct


class FusedPass:
    def __init__(self, product: SparseProduct, powers: Mapping[int, Tensor], operator_gain: float) -> None:
        """`powers` holds M^k X for the hop 1 and perhaps 0, where M is the product's matrix over `operator_gain`."""
        self._product = product
        self._gain = operator_gain
        self._hops = sorted(powers, reverse=True)
        self._inputs = torch.cat([powers[1], powers[0]], dim=1) if 0 in powers else powers[1]
        self.powers = dict(zip(self._hops, self._inputs.chunk(len(powers), dim=1), strict=True))
        """The same, as views of one array, so that the first layer is one product."""
        self._buffers: dict[tuple[object, int], Tensor] = {}
        self._signals: dict[int, Tensor] = {}
        self._sorts = False

    def fits(self, network: LayeredNetwork) -> bool:
        """A layer that widens is quicker with its product on the other side."""
        return (
            network.activation_name in ("relu", "maxmin")
            and not network.extras
            and all(layer.bias.ndim == 1 and len(layer.weights) == len(self._hops) for layer in network.layers)
            and all(layer.inputs >= layer.outputs for layer in network.layers[1:])
            and len(network.layers) > 1
        )

    def __call__(self, network: LayeredNetwork) -> Tensor:
        """The outputs. Their backward pass must come before the next call."""
        self._sorts = network.activation_name == "maxmin"
        tensors = []
        for position, layer in enumerate(network.layers):
            weights = [layer.weights[hop] for hop in self._hops]
            bias = layer.bias
            if position and self._gain != 1:
                weights[0] = weights[0] / self._gain
            if self._sorts and position:
                weights = [_sums_and_differences(weight, dim=1) for weight in weights]
            if self._sorts and position < len(network.layers) - 1:
                *weights, bias = (_sums_and_differences(one, dim=0) / 2 for one in (*weights, bias))
            tensors += [bias, *weights]
        return cast("Tensor", _Whole.apply(self, *tensors))  # type: ignore[no-untyped-call]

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
        for position, (bias, far, *own) in enumerate(later):
            if self._sorts:
                half = signal[:, signal.shape[1] // 2 :]
                torch.sign(half, out=self._buffer(position, half.shape[1]))
                half.abs_()
            else:
                signal.relu_()
            hidden = self._signals[position] = signal
            # The product has no buffer, so it gets the memory that the last epoch's gives back.
            self._signals.pop(position + 1, None)
            signal = self._product.multiply(torch.mm(hidden, far.T, out=self._buffer("scratch", len(bias)))).add_(bias)
            for weight in own:
                signal.addmm_(hidden, weight.T)
        return signal

    def backward(self, tensors: tuple[Tensor, ...], gradient: Tensor) -> list[Tensor]:
        found: list[Tensor] = []
        for position, (_, far, *own) in reversed(list(enumerate(self._by_layer(tensors)[1:]))):
            hidden = self._signals[position]
            carried = self._product.transpose.multiply(gradient)
            found[:0] = [gradient.sum(dim=0), carried.T @ hidden, *(gradient.T @ hidden for _ in own)]
            # With a weight of its own, `gradient` is still read, so the layers take turns between two buffers.
            earlier = torch.mm(
                carried, far, out=self._buffer("odd" if own and position % 2 else "scratch", far.shape[1])
            )
            del carried
            for weight in own:
                earlier.addmm_(gradient, weight)
            gradient = earlier
            if self._sorts:
                half = gradient[:, gradient.shape[1] // 2 :]
                half.mul_(self._buffer(position, half.shape[1]))
            else:
                torch.ops.aten.threshold_backward.grad_input(gradient, hidden, 0, grad_input=gradient)
        return [gradient.sum(dim=0), *(gradient.T @ self._inputs).chunk(len(self._hops), dim=1), *found]


def _sums_and_differences(tensor: Tensor, dim: int) -> Tensor:
    left, right = tensor.chunk(2, dim)
    return torch.cat([left + right, left - right], dim)


class _Whole(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, whole: FusedPass, *tensors: Tensor) -> Tensor:
        ctx.whole = whole
        ctx.save_for_backward(*tensors)
        return whole.forward(tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.whole.backward(ctx.saved_tensors, gradients[0])
