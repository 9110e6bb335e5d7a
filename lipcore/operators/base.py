"""What models and proofs need from the matrix M that carries signals along a graph's edges."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats, round_up
from lipcore.operators.product import Propagate
from lipcore.operators.row_products import RowProducts


class Operator(ABC):
    nodes: int
    symmetric: bool
    signed: bool
    """Whether M may have negative entries. Then only the proofs by norms hold."""
    entries: int
    """The multiplications in one product with a vector."""
    operations: int
    """The roundings in one product with M or Mᵀ, those of its entries included."""
    pooled = False
    """Whether the outputs are P times the nodes' own, with a row for each graph."""
    stretch = 1.0
    """An upper bound on ‖P‖."""
    pool_operations = 0
    edges_hash: str | None = None
    """For a cached operator: the hash of the edges that it was made from."""

    @property
    def rows(self) -> int:
        """Of the outputs."""
        return self.nodes

    @property
    def whole(self) -> "Operator":
        """The operator of the whole graph, where this one is a part of it."""
        return self

    def stretched(self, bound: float) -> float:
        """From a bound on the nodes' outputs to one on the rows'."""
        return bound if self.stretch == 1 else round_up(bound * self.stretch, 1)

    def pool(self, device: torch.device, dtype: torch.dtype) -> Propagate:
        """The differentiable map h ↦ P h."""
        return lambda signal: signal

    def collect(self, sizes: Floats) -> Floats:
        """An upper bound on P sizes."""
        return sizes

    def row_starts(self, rows: Ints) -> Floats:
        """An upper bound on those rows of P, as columns."""
        starts = np.zeros((self.nodes, len(rows)))
        starts[rows, np.arange(len(rows))] = 1
        return starts

    @property
    @abstractmethod
    def norm(self) -> float:
        """μ, a proven upper bound on the spectral norm of the exact M."""

    @property
    @abstractmethod
    def top_vector(self) -> Floats:
        """A signal over the nodes that M stretches by nearly ‖M‖."""

    @abstractmethod
    def product(self, device: torch.device, dtype: torch.dtype) -> Propagate:
        """The differentiable map h ↦ M h."""

    @abstractmethod
    def propagate_magnitudes(self, sizes: Floats) -> Floats:
        """An upper bound on |M| sizes, for `sizes` ≥ 0 of shape [N, columns]."""

    @abstractmethod
    def propagate_magnitudes_back(self, sizes: Floats) -> Floats:
        """The same for |M|ᵀ."""

    def size_product(self) -> Propagate:
        """h ↦ |M| h or more, in float64 on the CPU, within `operations` roundings."""
        return lambda sizes: torch.from_numpy(self.propagate_magnitudes(sizes.numpy().reshape(self.nodes, -1))).reshape(
            sizes.shape
        )

    @abstractmethod
    def row_products(self, hops: tuple[int, ...], sources: Ints | None = None) -> RowProducts:
        """How much of a change at `sources` (by default, all nodes) reaches each row, for each of `hops`."""
