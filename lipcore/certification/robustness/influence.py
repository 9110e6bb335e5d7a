"""The influence matrix K ≥ 0 [targets, sources], for the certificates in which all nodes share one budget.

K[v, u] bounds how far a perturbation of norm 1 at the source node u can move the target v:

    K[v, u] = Σ_k weights[v, k] M^k[v, u] + the linear path's term

So a perturbation with the norm a_u at each source moves v by at most (K a)_v. The caller picks the units through
`weights`. For classification, a move of 1 uses up a margin.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import Floats, round_up
from lipcore.operators.base import Operator
from lipcore.operators.powers import power_rows
from lipcore.operators.sparse import SparseOperator


def propagate_from_sources(
    operator: Operator, hops: tuple[int, ...], sources: Ints, sizes: Floats, targets: Ints
) -> Floats:
    """Upper bounds on |M|^k `sizes` at the targets, [targets, hops]. `sizes` ≥ 0 has one entry for each source."""
    signal = np.zeros((operator.nodes, 1))
    signal[sources, 0] = sizes
    columns = []
    for hop in range(hops[-1] + 1):
        signal = operator.propagate_magnitudes(signal) if hop else signal
        if hop in hops:
            columns.append(operator.pool_magnitudes(signal)[targets, 0])
    return np.stack(columns, axis=1)


@dataclass(frozen=True, eq=False)
class Influence:
    """Products with K, without forming it. A target may be listed more than once, but a source only once."""

    operator: SparseOperator
    hops: tuple[int, ...]
    sources: Ints
    targets: Ints
    weights: Floats
    """[targets, hops]"""

    def forward(self, sizes: Floats) -> Floats:
        """K `sizes`, rounded up: from [sources] to [targets]."""
        reached = propagate_from_sources(self.operator, self.hops, self.sources, sizes, self.targets)
        return round_up(np.asarray((reached * self.weights).sum(axis=1)), len(self.hops))

    def backward(self, values: Floats) -> Floats:
        """Kᵀ `values`, rounded up, for `values` ≥ 0: from [targets, columns] to [sources, columns]."""
        signal = np.zeros((self.operator.nodes, values.shape[1]))
        for hop in reversed(range(self.hops[-1] + 1)):
            if hop in self.hops:
                np.add.at(signal, self.targets, values * self.weights[:, self.hops.index(hop), None])
                signal = round_up(signal, len(self.targets) + 1)
            signal = self.operator.propagate_magnitudes_back(signal) if hop else signal
        return signal[self.sources]

    @cached_property
    def float32_products(self) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
        """Differentiable products with K and Kᵀ. They are not rounded up, so only a search may use them."""
        product = self.operator.product(torch.device("cpu"), torch.float32)
        sources = torch.from_numpy(self.sources)
        targets = torch.from_numpy(self.targets)
        weights = dict(zip(self.hops, torch.from_numpy(self.weights).float().split(1, dim=1), strict=True))

        def forward(sizes: Tensor) -> Tensor:
            signal = sizes.new_zeros(self.operator.nodes, sizes.shape[1]).index_add_(0, sources, sizes)
            total = sizes.new_zeros(len(targets), 1)
            for hop in range(self.hops[-1] + 1):
                signal = product(signal) if hop else signal
                if hop in weights:
                    total = total + weights[hop] * signal.index_select(0, targets)
            return total

        def backward(values: Tensor) -> Tensor:
            signal = values.new_zeros(self.operator.nodes, values.shape[1])
            for hop in reversed(range(self.hops[-1] + 1)):
                if hop in weights:
                    signal = signal.index_add(0, targets, weights[hop] * values)
                signal = product.transpose(signal) if hop else signal
            return signal.index_select(0, sources)

        return forward, backward


@dataclass(frozen=True, eq=False)
class DenseInfluence(Influence):
    """K as a dense matrix. A linear path needs this, and it is faster for many hops on a small graph."""

    path_term: Floats | None = None
    """[targets, sources]: the linear path's term."""

    @cached_property
    def _matrix(self) -> Floats:
        nodes, node_of_target = np.unique(self.targets, return_inverse=True)
        matrix = np.zeros((len(self.targets), len(self.sources))) if self.path_term is None else self.path_term.copy()
        for batch_nodes, powers in power_rows(self.operator, self.hops, nodes, width=1):
            for position, node in enumerate(batch_nodes):
                rows = np.flatnonzero(nodes[node_of_target] == node)
                matrix[rows] += self.weights[rows] @ powers[self.sources, position].T
        return round_up(matrix, len(self.hops) + 1)

    def forward(self, sizes: Floats) -> Floats:
        return round_up(self._matrix @ sizes, len(self.sources))

    def backward(self, values: Floats) -> Floats:
        return round_up(self._matrix.T @ values, len(self.targets))

    @cached_property
    def float32_products(self) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
        matrix = torch.from_numpy(self._matrix).float()
        return matrix.matmul, matrix.T.matmul
