"""A graph on a device, in the forms that a forward pass needs. Each is built when it is first used."""

from functools import cached_property

import torch

from lipcore.graph.graph import Edges
from lipcore.operators.base import Operator
from lipcore.operators.message_passing import MessagePassing
from lipcore.operators.pooling import PooledOperator
from lipcore.operators.product import Propagate
from lipcore.operators.sparse import SparseOperator


class DeviceGraph:
    def __init__(
        self, operator: Operator, edges: Edges, device: torch.device, dtype: torch.dtype, *, gain: float = 1.0
    ) -> None:
        """M is divided by `gain`."""
        self._operator = operator
        self._edges = edges
        self._device = device
        self._dtype = dtype
        self._gain = gain
        self.pool = operator.pool(device, dtype)
        """The readout's linear map, H ↦ P H."""

    @cached_property
    def propagate(self) -> Propagate:
        """The sparse product H ↦ M H."""
        product = self._operator.product(self._device, self._dtype)
        return product if self._gain == 1 else lambda signal: product(signal / self._gain)

    @cached_property
    def message_passing(self) -> MessagePassing:
        """Gather and scatter, for a network that computes a message on each edge."""
        operator = self._operator.inner if isinstance(self._operator, PooledOperator) else self._operator
        assert isinstance(operator, SparseOperator)
        return MessagePassing(operator.matrix * (1 / self._gain), self._edges, device=self._device, dtype=self._dtype)
