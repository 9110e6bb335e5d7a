"""The fixed-point network of Scarselli et al., "The Graph Neural Network Model", with one or more layers of states.

A layer's states x are a fixed point of

    F_v(x) = Σ_u M[v, u] tanh(l_v Pᵀ + l_u Qᵀ + x_u Uᵀ + a_uv Eᵀ + b) Wᵀ

where l is the input, or the states of the layer below, and a is `edge_attr`. A tanh network reads the last states.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

from lipcore.cache import cached_attribute
from lipcore.networks.layered import CPU, LayeredNetwork, by_node
from lipcore.operators.message_passing import MessagePassing
from lipcore.operators.product import Propagate

Transition = Callable[[Tensor], Tensor]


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

    def transition(self, labels: Tensor, links: MessagePassing) -> Transition:
        """F, with all that does not depend on x computed once."""
        fixed = links.at_targets(torch.addmm(self.bias, labels, self.own.T))
        sent = labels @ self.neighbour.T
        if self.edge is not None:
            assert links.attr is not None
            fixed = by_node(torch.add, fixed, links.attr @ self.edge.T)

        def step(states: Tensor) -> Tensor:
            return links.total(_tanh(fixed + links.at_sources(torch.addmm(sent, states, self.state.T)))) @ self.out.T

        return step

    def zeros(self, labels: Tensor) -> Tensor:
        return labels.new_zeros(len(labels), len(self.out))


@dataclass(frozen=True, eq=False)
class EquilibriumNetwork:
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
    def tensors(self) -> list[Tensor]:
        return [*(tensor for layer in self.states for tensor in layer.named.values()), *self.readout.tensors]

    @cached_attribute
    def exact(self) -> "EquilibriumNetwork":
        with torch.inference_mode(False):
            return self.to(CPU, torch.float64)

    def map(self, change: Callable[[Tensor], Tensor]) -> "EquilibriumNetwork":
        named: Iterator[dict[str, Any]] = ({k: change(t) for k, t in layer.named.items()} for layer in self.states)
        return replace(self, states=tuple(StateLayer(**one) for one in named), readout=self.readout.map(change))

    def to(self, device: torch.device, dtype: torch.dtype) -> "EquilibriumNetwork":
        return self.map(lambda tensor: tensor.to(device, dtype))

    def read(self, states: Tensor) -> Tensor:
        return self.readout(states, lambda signal: signal)

    def pooled(self, outputs: Tensor, pool: Propagate) -> Tensor:
        return self.readout.pooled(outputs, pool)
