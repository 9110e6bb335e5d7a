"""What the rest of the package needs from a network of any architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from lipcore.errors import InputError
from lipcore.graph.arrays import Ints
from lipcore.networks.device_graph import DeviceGraph
from lipcore.operators.product import Propagate
from lipcore.options.training import Options

CPU = torch.device("cpu")


@dataclass(frozen=True, kw_only=True, eq=False)
class Rescaling:
    """A change of units, which a network absorbs into its weights. Each tensor is float64."""

    inputs: Tensor
    """[inputs]: the new network reads the old one's inputs times these."""
    operator: float
    """It runs on M times this."""
    outputs: Tensor
    """[outputs]: it gives the old one's outputs times these."""
    edge_scale: Tensor | None = None
    """[edge_inputs]: it reads the old edge attributes times `edge_scale`, plus `edge_offset`."""
    edge_offset: Tensor | None = None


class Network(ABC):
    """An immutable set of weights, with the function from node features to node outputs that they define.

    A subclass is a frozen dataclass with `eq=False` and a field `trusted`. Proofs are cached by a network's identity,
    so every change makes a new one. A signal is [N, width], and a batch of B signals is [N·B, width], node by node.
    """

    trusted: tuple[int, ...]
    """The input columns that cannot be perturbed. Every bound leaves them out."""

    @property
    @abstractmethod
    def inputs(self) -> int:
        """The number of input columns."""

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The number of output columns."""

    @property
    @abstractmethod
    def named_tensors(self) -> dict[str, Tensor]:
        """Every tensor, by its name in the model's file."""

    @abstractmethod
    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """The same network with `change` applied to every tensor."""

    @abstractmethod
    def forward(self, signal: Tensor, graph: DeviceGraph) -> Tensor:
        """From [N·B, inputs] to [N·B, outputs], before the readout. It is differentiable."""

    @abstractmethod
    def rescaled(self, rescaling: Rescaling) -> Self:
        """The same function in other units. It folds the standardisation of training into the stored weights."""

    @property
    def tensors(self) -> list[Tensor]:
        return list(self.named_tensors.values())

    @property
    def widest(self) -> int:
        """About how many numbers a forward pass holds for each node. Batches are sized by it."""
        return max(max(tensor.shape) for tensor in self.tensors)

    @property
    def edge_inputs(self) -> int | None:
        """How many columns of `edge_attr` it reads, if any."""
        return None

    @property
    def nodes(self) -> int | None:
        """For a network with parameters per node: how many nodes it has them for."""
        return None

    @property
    def has_linear_path(self) -> bool:
        """Whether a dense map from all inputs to all outputs ties it to its training graph."""
        return False

    def to(self, device: torch.device, dtype: torch.dtype) -> Self:
        return self.map(lambda tensor: tensor.to(device, dtype))

    def with_trusted(self, columns: tuple[int, ...]) -> Self:
        return replace(self, trusted=columns)  # type: ignore[type-var]

    def pooled(self, outputs: Tensor, pool: Propagate) -> Tensor:
        """From the outputs at the nodes to the rows of the answer, where `pool` is the readout's linear map."""
        return pool(outputs)

    def read_out(self, signal: Tensor, graph: DeviceGraph) -> Tensor:
        """`forward`, and then the readout."""
        return self.pooled(self.forward(signal, graph), graph.pool)

    def structure(self, options: Options) -> tuple[list[Any], list[str]]:
        """For `function_hash`: the settings that its outputs depend on, and the names of tensors that it may lack."""
        return [options.architecture, options.aggregation], list(self.named_tensors)

    def check(self, *, classifies: bool) -> None:  # noqa: B027
        """Raise `InputError` if the weights break a rule that the proofs take for granted."""

    @property
    def input_weights(self) -> list[Tensor]:
        """For a warm start: the matrices [out, inputs] that read the inputs. An empty list says nothing of them."""
        return []

    def reordered(self, nodes: Ints, outputs: list[int]) -> Self:
        """For a warm start: with its per-node parameters and its outputs in these orders, and no linear path."""
        raise InputError("Training cannot go on from a model of this architecture. Leave init out.")
