"""The interface that networks and proofs use for the graph operator M [N, N]."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats, round_up
from lipcore.operators.product import Propagate
from lipcore.operators.row_products import RowProducts


class Operator(ABC):
    """M, and the readout matrix P ≥ 0 [rows, N] that is applied to a network's outputs. P = I unless `pooled`."""

    nodes: int
    symmetric: bool
    signed: bool
    """Whether M may have negative entries. If so, only the bounds from spectral norms apply."""
    entries: int
    """The multiplications in one product with a vector."""
    roundings: int
    """The most roundings in one entry of a product with M or Mᵀ, including those of M's own entries."""
    pooled = False
    """Whether P pools the nodes of each graph into one row."""
    stretch = 1.0
    """An upper bound on ‖P‖."""
    pool_roundings = 0
    """The most roundings in one entry of a product with P."""
    edges_hash: str | None = None
    """For a cached operator, the hash of the edges that it was built from."""

    @property
    def rows(self) -> int:
        """The number of output rows: nodes, or graphs if `pooled`."""
        return self.nodes

    @property
    def whole(self) -> "Operator":
        """The operator of the whole graph. It differs from this one only for a `Neighbourhood`."""
        return self

    def pooled_bound(self, bound: float) -> float:
        """Turn a Lipschitz bound on the outputs at the nodes into one on the rows, by multiplying it by ‖P‖."""
        return bound if self.stretch == 1 else round_up(bound * self.stretch, 1)

    def pool(self, device: torch.device, dtype: torch.dtype) -> Propagate:
        """The differentiable map h ↦ P h."""
        return lambda signal: signal

    def pool_magnitudes(self, sizes: Floats) -> Floats:
        """An upper bound on P `sizes`, for `sizes` ≥ 0: from [N, columns] to [rows, columns]."""
        return sizes

    def readout_rows(self, rows: Ints) -> Floats:
        """An upper bound on those rows of P, transposed: [N, n]."""
        columns = np.zeros((self.nodes, len(rows)))
        columns[rows, np.arange(len(rows))] = 1
        return columns

    @property
    @abstractmethod
    def norm(self) -> float:
        """μ, a proven upper bound on the spectral norm of the exact M."""

    @property
    @abstractmethod
    def top_vector(self) -> Floats:
        """An approximation [N] of M's top right singular vector. It need not have a norm of 1."""

    @abstractmethod
    def product(self, device: torch.device, dtype: torch.dtype) -> Propagate:
        """The differentiable map h ↦ M h, for h of shape [N, width]."""

    @abstractmethod
    def propagate_magnitudes(self, sizes: Floats) -> Floats:
        """An upper bound on |M| `sizes`, for `sizes` ≥ 0 of shape [N, columns]."""

    @abstractmethod
    def propagate_magnitudes_back(self, sizes: Floats) -> Floats:
        """An upper bound on |M|ᵀ `sizes`, for `sizes` ≥ 0 of shape [N, columns]."""

    def magnitude_product(self) -> Propagate:
        """The map h ↦ |M| h, or an upper bound on it, on float64 CPU tensors. It is accurate to `roundings`."""

        def multiply(sizes: torch.Tensor) -> torch.Tensor:
            by_node = sizes.numpy().reshape(self.nodes, -1)
            return torch.from_numpy(self.propagate_magnitudes(by_node)).reshape(sizes.shape)

        return multiply

    @abstractmethod
    def row_products(self, hops: tuple[int, ...], sources: Ints | None = None) -> RowProducts:
        """Each row's Gram matrix of M^k for k in `hops`, over the columns `sources` (by default, all nodes)."""
