"""A graph on a device, as any kind of network runs on it."""

from functools import cached_property

import torch
from torch import Tensor

from lipcore.graph.graph import Edges
from lipcore.networks.equilibrium import EquilibriumNetwork
from lipcore.networks.fixed_point import DAMPING, implicit
from lipcore.networks.layered import LayeredNetwork
from lipcore.operators.base import Operator
from lipcore.operators.message_passing import MessagePassing
from lipcore.operators.pooling import PooledOperator
from lipcore.operators.product import Propagate
from lipcore.operators.sparse import SparseOperator

AnyNetwork = LayeredNetwork | EquilibriumNetwork

_SEARCH_STEPS = 100
_SEARCH_TOLERANCE = 1e-5


class DeviceGraph:
    def __init__(
        self, operator: Operator, edges: Edges, device: torch.device, dtype: torch.dtype, *, gain: float = 1.0
    ) -> None:
        """M is divided by `gain`."""
        self._operator = operator
        self._edges = edges
        self._place = (device, dtype)
        self._gain = gain
        self.pool = operator.pool(device, dtype)

    @cached_property
    def propagate(self) -> Propagate:
        product = self._operator.product(*self._place)
        return product if self._gain == 1 else lambda signal: product(signal / self._gain)

    @cached_property
    def links(self) -> MessagePassing:
        operator = self._operator.inner if isinstance(self._operator, PooledOperator) else self._operator
        assert isinstance(operator, SparseOperator)
        device, dtype = self._place
        return MessagePassing(operator.matrix * (1 / self._gain), self._edges, device=device, dtype=dtype)

    def outputs(self, network: AnyNetwork, signal: Tensor) -> Tensor:
        """Differentiable in the signal, for searches. An equilibrium is solved to about float32's precision."""
        if isinstance(network, LayeredNetwork):
            return network.pooled(network(signal, self.propagate), self.pool)
        states = implicit(network, signal, self.links, steps=_SEARCH_STEPS, share=DAMPING, tolerance=_SEARCH_TOLERANCE)
        return network.pooled(network.read(states), self.pool)
