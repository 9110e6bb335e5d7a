"""The fixed-point network of Scarselli et al., "The Graph Neural Network Model", with one or more layers of states.

A layer's states x are a fixed point of

    F_v(x) = Σ_u M[v, u] tanh(l_v Pᵀ + l_u Qᵀ + x_u Uᵀ + a_uv Eᵀ + b) Wᵀ

where l is the input, or the states of the layer below, and a is `edge_attr`. A tanh network reads the last states.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

from lipcore.cache import cached_attribute
from lipcore.graph.arrays import Ints
from lipcore.networks.base import CPU, Network, Rescaling
from lipcore.networks.device_graph import DeviceGraph
from lipcore.networks.fixed_point import DAMPING, Transition, iterate, with_implicit_gradient
from lipcore.networks.layered import LayeredNetwork, by_node
from lipcore.operators.message_passing import MessagePassing
from lipcore.operators.product import Propagate
from lipcore.options.training import Options

_FORWARD_STEPS = 100
_FORWARD_TOLERANCE = 1e-5
"""`forward` solves to about the precision of float32."""


def _tanh(signal: Tensor) -> Tensor:
    """In place. On a CPU the sigmoid is several times faster, but certificates count the roundings of tanh itself."""
    return signal.tanh_() if signal.dtype == torch.float64 else signal.mul_(2).sigmoid_().mul(2).sub_(1)


@dataclass(frozen=True, kw_only=True, eq=False)
class StateLayer:
    """Each weight is [out, in]."""

    own: Tensor
    """P"""
    neighbour: Tensor
    """Q"""
    state: Tensor
    """U"""
    out: Tensor
    """W"""
    bias: Tensor
    edge: Tensor | None = None
    """E"""

    @property
    def named(self) -> dict[str, Tensor]:
        return {one.name: tensor for one in fields(self) if (tensor := getattr(self, one.name)) is not None}

    def transition(self, labels: Tensor, messages: MessagePassing) -> Transition:
        """F, with all that does not depend on x computed once."""
        fixed = messages.at_targets(torch.addmm(self.bias, labels, self.own.T))
        sent = labels @ self.neighbour.T
        if self.edge is not None:
            assert messages.attr is not None
            fixed = by_node(torch.add, fixed, messages.attr @ self.edge.T)

        def step(states: Tensor) -> Tensor:
            return (
                messages.total(_tanh(fixed + messages.at_sources(torch.addmm(sent, states, self.state.T)))) @ self.out.T
            )

        return step

    def zeros(self, labels: Tensor) -> Tensor:
        return labels.new_zeros(len(labels), len(self.out))


@dataclass(frozen=True, eq=False)
class EquilibriumNetwork(Network):
    states: tuple[StateLayer, ...]
    readout: LayeredNetwork
    """Its layers have only hop 0."""
    trusted: tuple[int, ...] = ()

    @property
    def inputs(self) -> int:
        return self.states[0].own.shape[1]

    @property
    def outputs(self) -> int:
        return self.readout.outputs

    @property
    def edge_inputs(self) -> int | None:
        return None if (edge := self.states[0].edge) is None else edge.shape[1]

    @property
    def widest(self) -> int:
        """Messages are on edges, of which a node has several."""
        return 8 * max(max(tensor.shape) for tensor in self.tensors)

    @property
    def named_tensors(self) -> dict[str, Tensor]:
        named: dict[str, Tensor] = {}
        for position, layer in enumerate(self.states):
            named |= {f"states.{position}.{name}": tensor for name, tensor in layer.named.items()}
        return named | self.readout.tensors_under("readout")

    @property
    def input_weights(self) -> list[Tensor]:
        return [self.states[0].own, self.states[0].neighbour]

    @cached_attribute
    def exact(self) -> "EquilibriumNetwork":
        with torch.inference_mode(False):
            return self.to(CPU, torch.float64)

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        named: Iterator[dict[str, Any]] = ({k: change(t) for k, t in layer.named.items()} for layer in self.states)
        return replace(self, states=tuple(StateLayer(**one) for one in named), readout=self.readout.map(change))

    def forward(self, signal: Tensor, graph: DeviceGraph) -> Tensor:
        """The gradient is that of the fixed point itself, so autograd keeps one step of each layer."""
        for layer in self.states:
            transition = layer.transition(signal, graph.message_passing)
            with torch.no_grad():
                start = layer.zeros(signal)
                states = iterate(
                    transition, start, steps=_FORWARD_STEPS, share=DAMPING, relative=_FORWARD_TOLERANCE
                ).states
            if signal.requires_grad:
                states = with_implicit_gradient(
                    transition, states, steps=_FORWARD_STEPS, share=DAMPING, tolerance=_FORWARD_TOLERANCE
                )
            signal = states
        return self.read(signal)

    def unrolled(self, signal: Tensor, graph: DeviceGraph, *, steps: int, share: float, tolerance: float) -> Tensor:
        """The last layer's states. Autograd keeps every step, so the weights get gradients too."""
        for layer in self.states:
            transition = layer.transition(signal, graph.message_passing)
            signal = iterate(transition, layer.zeros(signal), steps=steps, share=share, relative=tolerance).states
        return signal

    def rescaled(self, rescaling: Rescaling) -> Self:
        states = []
        for position, layer in enumerate(self.states):
            columns = 1 if position else rescaling.inputs
            layer = replace(
                layer, own=layer.own / columns, neighbour=layer.neighbour / columns, out=layer.out / rescaling.operator
            )
            if layer.edge is not None and rescaling.edge_scale is not None and rescaling.edge_offset is not None:
                edge = layer.edge / rescaling.edge_scale
                layer = replace(layer, edge=edge, bias=layer.bias - edge @ rescaling.edge_offset)
            states.append(layer)
        return replace(self, states=tuple(states), readout=self.readout.with_outputs_times(rescaling.outputs))

    def reordered(self, nodes: Ints, outputs: list[int]) -> Self:
        return replace(self, readout=self.readout.reordered(nodes, outputs))

    def structure(self, options: Options) -> tuple[list[Any], list[str]]:
        return ["equilibrium", options.aggregation], [name for layer in self.states for name in layer.named]

    def read(self, states: Tensor) -> Tensor:
        return self.readout(states, lambda signal: signal)

    def pooled(self, outputs: Tensor, pool: Propagate) -> Tensor:
        return self.readout.pooled(outputs, pool)
