"""The learned part g of a `power_flow` model, which corrects the linear path of each topology.

Its layers give a correction of the voltage magnitude and the angle at each bus. The correction of a branch's four flows
is a linear map of those at its two ends.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

from torch import Tensor

from lipcore.networks.layered import LayeredNetwork


@dataclass(frozen=True, eq=False, kw_only=True)
class ResidualNetwork(LayeredNetwork):
    branch_readout: Tensor
    """[B, 4, 4], in raw units: from (vm, va) at the from bus and at the to bus, to P and Q at those two ends."""

    @classmethod
    def of(cls, layered: LayeredNetwork, branch_readout: Tensor) -> Self:
        parts = {field.name: getattr(layered, field.name) for field in fields(LayeredNetwork) if field.init}
        return cls(**parts, branch_readout=branch_readout)

    @property
    def named_tensors(self) -> dict[str, Tensor]:
        return super().named_tensors | {"branch_readout": self.branch_readout}

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(super().map(change), branch_readout=change(self.branch_readout))
