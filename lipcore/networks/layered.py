"""The layered network behind `gcn`, `sage` and `poly`, which differ only in their hops and self-loops.

    H ← R(Σ_k M^k H W_kᵀ + b)        with no R after the last layer

H is [N, width] and W_k is [out, in]. See Juvină et al., "Training Graph Neural Networks Subject to a Tight
Lipschitz Constraint". A network for one set of nodes may also have a bias per node, gains and a linear path:

    net(Z) = output_gain ⊙ layers(input_gain ⊙ Z) + vec(Z) · linear_path

An imported network may have hidden layers with no R after them, and a head of dense layers that runs after the pooling.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor

from lipcore.cache import cached_attribute, memoize
from lipcore.errors import InputError
from lipcore.graph.arrays import Ints
from lipcore.networks.activations import IDENTITY, MAJORANTS, Activation, activation_of
from lipcore.networks.base import CPU, Network, Rescaling
from lipcore.networks.device_graph import DeviceGraph
from lipcore.numerics.rounding import Floats
from lipcore.operators.product import Propagate, repeat
from lipcore.options.training import Options


def propagate_hops(signal: Tensor, hops: Iterable[int], propagate: Propagate) -> dict[int, Tensor]:
    """M^k H for each k in `hops`."""
    result = {}
    for earlier, hop in pairwise([0, *sorted(hops)]):
        signal = result[hop] = repeat(propagate, signal, hop - earlier)
    return result


def as_batch(signals: Tensor) -> Tensor:
    """[B, N, width] to the [N·B, width] that a network takes."""
    return signals.transpose(0, 1).reshape(-1, signals.shape[-1])


def from_batch(signal: Tensor, nodes: int) -> Tensor:
    return signal.view(nodes, -1, signal.shape[-1]).transpose(0, 1)


def by_node(operation: Callable[[Tensor, Tensor], Tensor], signal: Tensor, values: Tensor | None) -> Tensor:
    """Combine a batch with `values`, which have a row for each node or one for all."""
    if values is None:
        return signal
    if values.ndim == 1:
        return operation(signal, values)
    return operation(signal.reshape(len(values), -1, signal.shape[-1]), values[:, None]).reshape(signal.shape)


def _adders() -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """add and addmm, for a first argument that nothing else holds. Without gradients they work in place."""
    return (torch.add, torch.addmm) if torch.is_grad_enabled() else (Tensor.add_, Tensor.addmm_)


def in_float64(tensor: Tensor) -> Floats:
    """Which holds it exactly."""
    return tensor.detach().cpu().double().numpy()


@dataclass(frozen=True, eq=False)
class Layer:
    weights: Mapping[int, Tensor]
    """By hop. An absent hop is zero."""
    bias: Tensor
    """[out], or [N, out]"""

    @property
    def inputs(self) -> int:
        return next(iter(self.weights.values())).shape[1]

    @property
    def outputs(self) -> int:
        return self.bias.shape[-1]

    @cached_attribute
    def arrays(self) -> dict[int, Floats]:
        return {hop: in_float64(weight) for hop, weight in self.weights.items()}

    def __call__(self, signal: Tensor, propagate: Propagate) -> Tensor:
        """The sparse products are taken on whichever side of the layer is narrower."""
        if self.inputs < self.outputs:
            return self.combine(propagate_hops(signal, self.weights, propagate))
        hops = sorted(self.weights, reverse=True)
        add, add_product = _adders()
        total = signal @ self.weights[hops[0]].T
        for later, hop in pairwise(hops):
            total = add_product(repeat(propagate, total, later - hop), signal, self.weights[hop].T)
        return by_node(add, repeat(propagate, total, hops[-1]), self.bias)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Layer":
        return Layer({hop: change(weight) for hop, weight in self.weights.items()}, change(self.bias))

    def without_columns(self, columns: tuple[int, ...]) -> "Layer":
        """With no weight on these inputs. It is kept, so that networks which share this layer share the result."""

        def make() -> Layer:
            kept = self.bias.new_ones(self.inputs)
            kept[list(columns)] = 0
            return Layer({hop: weight * kept for hop, weight in self.weights.items()}, self.bias)

        return memoize(self, ("without columns", columns), make)

    def combine(self, powers: Mapping[int, Tensor]) -> Tensor:
        """The layer's output, from M^k H for each of its hops."""
        shared = self.bias.ndim == 1
        add, add_product = _adders()
        (hop, weight), *others = self.weights.items()
        total = torch.addmm(self.bias, powers[hop], weight.T) if shared else powers[hop] @ weight.T
        for hop, weight in others:
            total = add_product(total, powers[hop], weight.T)
        return total if shared else by_node(add, total, self.bias)


@dataclass(frozen=True, eq=False)
class LayeredNetwork(Network):
    layers: tuple[Layer, ...]
    activation_name: str
    input_gain: Tensor | None = None
    """[N, inputs], from −1 to 1, so that no bound needs to know of it."""
    output_gain: Tensor | None = None
    linear_path: Tensor | None = None
    """[N·inputs, N·outputs], node by node."""
    trusted: tuple[int, ...] = ()
    pooled_bias: Tensor | None = None
    """[outputs], added after a sum over each graph, which has no constant term of its own."""
    negative_slope: float | None = None
    linear_layers: tuple[int, ...] = ()
    """The positions of the hidden layers that no activation follows."""
    head_layers: int = 0
    """How many of the last layers run after the pooling, on one row for each graph. They have only hop 0."""

    @property
    def activation(self) -> Activation:
        """To run the network, use `activations`. This one's flags hold for all, as the identity is monotone."""
        return MAJORANTS.get(self.activation_name) or activation_of(self.activation_name, self.negative_slope)

    @property
    def activations(self) -> list[Activation]:
        """What follows each hidden layer."""
        activation = self.activation
        return [IDENTITY if position in self.linear_layers else activation for position in range(len(self.layers) - 1)]

    @property
    def node_layers(self) -> int:
        """How many layers run before the pooling."""
        return len(self.layers) - self.head_layers

    @property
    def runs(self) -> bool:
        """False for a majorant, which has slopes but no values."""
        return self.activation_name not in MAJORANTS

    @property
    def inputs(self) -> int:
        return self.layers[0].inputs

    @property
    def outputs(self) -> int:
        return self.layers[-1].outputs

    @property
    def widest(self) -> int:
        return max(self.inputs, *(layer.outputs for layer in self.layers))

    @cached_property
    def total_hops(self) -> tuple[int, ...]:
        """Every number of hops that a path from input to output can take."""
        totals = {0}
        for layer in self.layers:
            totals = {total + hop for total in totals for hop in layer.weights}
        return tuple(sorted(totals))

    @property
    def extras(self) -> dict[str, Tensor]:
        """The gains, the linear path and the pooled bias, where there are any."""
        named = {"input_gain": self.input_gain, "output_gain": self.output_gain, "linear_path": self.linear_path}
        named["pooled_bias"] = self.pooled_bias
        return {name: tensor for name, tensor in named.items() if tensor is not None}

    @property
    def named_tensors(self) -> dict[str, Tensor]:
        return self.tensors_under("layers")

    def tensors_under(self, prefix: str) -> dict[str, Tensor]:
        named: dict[str, Tensor] = {}
        for position, layer in enumerate(self.layers):
            named |= {f"{prefix}.{position}.weight.{hop}": weight for hop, weight in layer.weights.items()}
            named[f"{prefix}.{position}.bias"] = layer.bias
        return named | self.extras

    @property
    def nodes(self) -> int | None:
        if self.linear_path is not None:
            return len(self.linear_path) // self.inputs
        tables = [*(layer.bias for layer in self.layers), self.input_gain, self.output_gain]
        return next((len(table) for table in tables if table is not None and table.ndim == 2), None)

    @property
    def has_linear_path(self) -> bool:
        return self.linear_path is not None

    @property
    def input_weights(self) -> list[Tensor]:
        return list(self.layers[0].weights.values())

    @property
    def exposed(self) -> "LayeredNetwork":
        """With no weight on trusted columns. Its bounds on a change are this network's, but its outputs are not."""
        return self._without_trusted if self.trusted else self

    @cached_attribute
    def _without_trusted(self) -> "LayeredNetwork":
        first = self.layers[0]
        path = self.linear_path
        kept = first.bias.new_ones(self.inputs)
        kept[list(self.trusted)] = 0
        first = first.without_columns(self.trusted)
        path = None if path is None else path * kept.repeat(len(path) // self.inputs)[:, None]
        return replace(self, layers=(first, *self.layers[1:]), linear_path=path, trusted=())

    @property
    def exact(self) -> "LayeredNetwork":
        """In float64 on the CPU."""
        return self if self._is_exact else self._in_float64

    @cached_property
    def _is_exact(self) -> bool:
        return all(tensor.dtype == torch.float64 and tensor.device == CPU for tensor in self.tensors)

    @cached_attribute
    def _in_float64(self) -> "LayeredNetwork":
        with torch.inference_mode(False):
            return self.to(CPU, torch.float64)

    @cached_attribute
    def path_array(self) -> Floats | None:
        """The linear path as [source node, input, target node, output]."""
        if self.linear_path is None:
            return None
        nodes = len(self.linear_path) // self.inputs
        return in_float64(self.linear_path).reshape(nodes, self.inputs, nodes, self.outputs)

    def __call__(self, signal: Tensor, propagate: Propagate) -> Tensor:
        first = self.layers[0](by_node(torch.mul, signal, self.input_gain), propagate)
        outputs = by_node(torch.mul, self.after_first(first, propagate), self.output_gain)
        if self.linear_path is None:
            return outputs
        nodes = len(self.linear_path) // self.inputs
        straight = from_batch(signal, nodes).flatten(1) @ self.linear_path
        return outputs + as_batch(straight.view(-1, nodes, self.outputs))

    def pooled(self, outputs: Tensor, pool: Propagate) -> Tensor:
        """From the outputs at the nodes to the rows of the answer."""
        signal = pool(outputs)
        for position in range(self.node_layers, len(self.layers)):
            signal = self.layers[position].combine({0: signal})
            if position < len(self.layers) - 1:
                signal = self.activations[position].apply(signal)
        return by_node(torch.add, signal, self.pooled_bias)

    def after_first(self, signal: Tensor, propagate: Propagate) -> Tensor:
        """The outputs at the nodes, from the first layer's. With a head, they are the activations that are pooled."""
        activations = self.activations
        for layer, activation in zip(self.layers[1 : self.node_layers], activations, strict=False):
            signal = layer(activation.apply(signal), propagate)
        return activations[self.node_layers - 1].apply(signal) if self.head_layers else signal

    def forward(self, signal: Tensor, graph: DeviceGraph) -> Tensor:
        return self(signal, graph.propagate)

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        extras: dict[str, Any] = {name: change(tensor) for name, tensor in self.extras.items()}
        return replace(self, layers=tuple(layer.map(change) for layer in self.layers), **extras)

    def rescaled(self, rescaling: Rescaling) -> Self:
        layers = []
        for position, layer in enumerate(self.layers):
            columns = 1 if position else rescaling.inputs
            weights = {hop: weight / columns / rescaling.operator**hop for hop, weight in layer.weights.items()}
            layers.append(Layer(weights, layer.bias))
        return replace(self, layers=tuple(layers)).with_outputs_times(rescaling.outputs)

    def with_outputs_times(self, factors: Tensor) -> Self:
        """The last layer may have several rows for each output, as that of `rgcn` has."""
        *earlier, last = self.layers
        rows = factors.repeat(last.outputs // len(factors))
        last = Layer({hop: weight * rows[:, None] for hop, weight in last.weights.items()}, last.bias * rows)
        pooled_bias = None if self.pooled_bias is None else self.pooled_bias * rows
        return replace(self, layers=(*earlier, last), pooled_bias=pooled_bias)

    def with_last_weights_times(self, factor: float) -> Self:
        """It scales the Lipschitz bound of the layers by that factor, and leaves the biases alone."""
        *earlier, last = self.layers
        last = Layer({hop: weight * factor for hop, weight in last.weights.items()}, last.bias)
        return replace(self, layers=(*earlier, last))

    def reordered(self, nodes: Ints, outputs: list[int]) -> Self:
        def in_node_order(table: Any) -> Any:
            return table[nodes] if table is not None and table.ndim == 2 else table

        *earlier, last = (Layer(layer.weights, in_node_order(layer.bias)) for layer in self.layers)
        rows = [start + row for start in range(0, last.outputs, len(outputs)) for row in outputs]
        last = Layer({hop: weight[rows] for hop, weight in last.weights.items()}, last.bias[..., rows])
        return replace(
            self,
            layers=(*earlier, last),
            input_gain=in_node_order(self.input_gain),
            output_gain=in_node_order(self.output_gain),
            linear_path=None,
            pooled_bias=None if self.pooled_bias is None else self.pooled_bias[outputs],
        )

    def structure(self, options: Options) -> tuple[list[Any], list[str]]:
        hops = [list(layer.weights) for layer in self.layers]
        defence = (options.defence, options.smoothing_noise, options.jaccard_threshold, options.svd_rank)
        header: list[Any] = [self.activation_name, hops, options.aggregation, options.self_loops, *defence]
        if self.negative_slope is not None or self.linear_layers or self.head_layers:
            header.append([self.negative_slope, self.linear_layers, self.head_layers])
        return header, list(self.extras)

    def check(self, *, classifies: bool) -> None:
        if not all(gain is None or (gain.abs() <= 1).all() for gain in (self.input_gain, self.output_gain)):
            raise InputError("The model has a gain outside −1 to 1, so no bound holds. Move that factor into a layer.")
        if any(max(layer.weights) for layer in self.layers[self.node_layers :]):
            raise InputError("A layer after the pooling reads neighbours, but a graph has none. Lower head_layers.")
        if classifies and self.output_gain is not None:
            raise InputError("A classifier has an output_gain, so no radius holds. Remove it.")


def layer_settings(options: Options) -> dict[str, Any]:
    """The fields of `LayeredNetwork` that are options of the same name."""
    return {
        "negative_slope": options.negative_slope,
        "linear_layers": options.linear_layers or (),
        "head_layers": options.head_layers or 0,
    }
