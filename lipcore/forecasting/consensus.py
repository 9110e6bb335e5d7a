"""A forecast that survives k broken sensors, by redundancy.

Each node v has the network's forecast f, and 2k linear estimates e from disjoint groups of other nodes. With the
estimates sorted, e_(1) ≤ … ≤ e_(2k), the answer is

    y = clip(f, e_(k) − m, e_(k+1) + m)

So y is f while f is within the margin m of what the other nodes say. A broken sensor moves f or one estimate, and k of
them cannot take y more than m beyond the range of the arguments that are left.

y never falls when an argument rises, which is all that the intervals need. It also moves no further than the argument
that moves most, so its Lipschitz constant is at most √(L_f² + ‖E‖²), where the matrix E stacks all estimates.
Everything here is in the network's units.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lipcore.graph.arrays import Array, Ints
from lipcore.numerics.rounding import Floats, round_up

_POWER_STEPS = 50


@dataclass(frozen=True, kw_only=True, eq=False)
class Consensus:
    """G = 2k groups of S peers for each of N nodes. An estimate reads P columns of each peer, and gives T steps."""

    peers: Ints
    """[N, G, S]. A node's peers are all different, and it is not one of them."""
    columns: Ints
    """[P], all different."""
    weights: Array
    """[N, G, S, P, T], float32"""
    bias: Array
    """[N, G, T], float32"""
    margin: Array
    """[N, T], float32 and not negative"""

    @cached_property
    def exact_weights(self) -> Floats:
        return self.weights.astype(np.float64)

    def gather(self, inputs: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """From [..., N, columns] to [..., rows, G, S, P]."""
        return inputs.take(self.columns, axis=-1).take(self.peers[rows], axis=-2)

    def estimates(self, inputs: Floats) -> Floats:
        """From [..., N, columns] to [..., N, G, T]."""
        return weighted_sum(self.gather(inputs), self.exact_weights) + self.bias

    @cached_property
    def _norm_proof(self) -> tuple[float, Floats]:
        """For any v > 0, ‖E‖² ≤ max (|E|ᵀ |E| v) / v (Collatz–Wielandt). Power iteration makes it tight."""
        sizes = np.abs(self.exact_weights)
        places = (self.peers[..., None] * len(self.columns) + np.arange(len(self.columns))).ravel()
        vector = np.ones((len(self.peers), len(self.columns)))
        best = (math.inf, vector)
        for _ in range(_POWER_STEPS):
            outputs = weighted_sum(vector[self.peers], sizes)
            terms = np.einsum("ngspt,ngt->ngsp", sizes, outputs)
            image = np.bincount(places, terms.ravel(), vector.size).reshape(vector.shape)
            ratio = float((image / vector).max())
            best = min(best, (ratio, vector), key=lambda pair: pair[0])
            vector = image / (image.max() or 1) + 1e-6
        return round_up(math.sqrt(best[0]) + 1e-100, self.weights.size + 8), best[1]

    @property
    def norm(self) -> float:
        """A proven bound on ‖E‖."""
        return self._norm_proof[0]

    @property
    def witness(self) -> Floats:
        """[N, P]: the vector v that proves `norm`."""
        return self._norm_proof[1]

    def total_bound(self, network_bound: float) -> float:
        """The Lipschitz bound of y, from that of f."""
        return round_up(math.hypot(network_bound, self.norm), 4)


def weighted_sum(gathered: Floats, weights: Floats) -> Floats:
    """[..., n, G, S, P] and [n, G, S, P, T] to [..., n, G, T]."""
    nodes, groups, size, columns, horizon = weights.shape
    batch = np.moveaxis(gathered.reshape(-1, nodes, groups, size * columns), 0, 2)
    sums = batch @ weights.reshape(nodes, groups, size * columns, horizon)
    return np.moveaxis(sums, 2, 0).reshape(*gathered.shape[:-2], horizon)


def combine(own: Floats, estimates: Floats, margin: Array) -> Floats:
    """y, from f as [..., T] and the estimates as [..., G, T]. A NaN among the arguments gives NaN."""
    faults = estimates.shape[-2] // 2
    if faults == 1:
        low = estimates.min(axis=-2)
        high = estimates.max(axis=-2)
    else:
        ordered = np.sort(estimates, axis=-2)
        low = np.where(np.isnan(ordered[..., -1, :]), np.nan, ordered[..., faults - 1, :])
        high = ordered[..., faults, :]
    return np.asarray(np.minimum(np.maximum(own, low - margin), high + margin))
