"""Bounds on the change of each output that hold at any input, as a sum with one term for each perturbed node.

The change of an output is a sum over paths through the network. Each path is a product of weights, entries of M ≥ 0,
and secant slopes of the activation, which lie in [0, s] if it is monotone. Let P_k and Q_k [columns, outputs] bound the
total size of the positive and of the negative paths of k hops (see `signed_gains`). If the inputs of node u may rise by
up_u and fall by down_u, the outputs at node v rise by at most

    Σ_u Σ_k M^k[v, u] (up_u P_k + down_u Q_k)

and fall by at most the same with up and down swapped. If the activation is not monotone, the larger of up and down goes
along every path. If it is not entrywise, or M has negative entries, a node's term uses |M|, and ‖Δ_u‖ times a product
of spectral norms.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lipcore.certification.lipschitz.node_slopes import hop_gains, signed_gains
from lipcore.graph.arrays import Ints
from lipcore.networks.layered import LayeredNetwork, in_float64
from lipcore.numerics.rounding import Floats, round_up
from lipcore.operators.base import Operator
from lipcore.operators.powers import power_rows


@dataclass(frozen=True, eq=False)
class Envelope:
    """The bounds for inputs that may fall by `down` or rise by `up`. Both are [N, columns], in network units.

    In each result, the axis of size 2 · outputs holds the falls of all outputs and then their rises.
    """

    network: LayeredNetwork
    operator: Operator
    down: Floats
    up: Floats

    @cached_property
    def _by_hop(self) -> Floats:
        """Each node's term before the product with M^k, [hops, N, 2 · outputs]."""
        network = self.network
        down = self.down
        up = self.up
        if network.input_gain is not None:
            down, up = _apply_gain(in_float64(network.input_gain), down, up)
        if (gains := signed_gains(network, self.operator)) is not None:
            if not network.activation.monotone:
                down = np.maximum(down, up)
                up = np.zeros_like(up)
            return round_up(np.hstack([down, up]) @ gains, 2 * network.inputs + 1)
        sizes = round_up(np.linalg.norm(np.maximum(down, up), axis=1, keepdims=True), network.inputs + 2)
        terms: Floats = sizes * np.tile(hop_gains(network, self.operator)[0], 2)
        return round_up(terms, 1)

    def _path_terms(self, rows: Ints) -> Floats | None:
        """The terms of the linear path, [n, 2 · outputs, N]."""
        if (path := self.network.path_array) is None:
            return None
        columns = path[:, :, rows].reshape(len(path), self.network.inputs, -1)
        sides = np.stack([self.down, self.up], axis=1)
        terms = sides @ np.maximum(columns, 0) + sides[:, ::-1] @ np.maximum(-columns, 0)
        by_row = terms.reshape(len(path), 2, len(rows), -1).transpose(2, 1, 3, 0).reshape(len(rows), -1, len(path))
        return round_up(by_row, self.network.inputs + 1)

    def _combine(self, layer_terms: Floats, rows: Ints, path_term: Floats | None) -> Floats:
        """Apply the output gain to the layers' terms, and add the linear path's."""
        if self.network.output_gain is not None:
            gain = in_float64(self.network.output_gain)[rows]
            sides = _apply_gain(gain if layer_terms.ndim == 2 else gain[..., None], *np.split(layer_terms, 2, axis=1))
            layer_terms = np.concatenate(sides, axis=1)
        return round_up(layer_terms if path_term is None else layer_terms + path_term, 2)

    def total(self, rows: Ints) -> Floats:
        """The bound when all nodes are perturbed, [n, 2 · outputs]. The sum over hops uses Horner's rule."""
        by_hop = dict(zip(self.network.total_hops, self._by_hop, strict=True))
        total = self._by_hop[-1]
        for hop in reversed(range(self.network.total_hops[-1])):
            total = self.operator.propagate_magnitudes(total)
            if hop in by_hop:
                total += by_hop[hop]
        path_term = self._path_terms(rows)
        summed = None if path_term is None else round_up(path_term.sum(axis=-1), self.operator.nodes)
        return self._combine(round_up(self.operator.pool_magnitudes(total)[rows], len(by_hop)), rows, summed)

    def _layer_terms(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Batches of rows with the layers' terms, before the output gain and not yet rounded up."""
        width = 2 * self.network.outputs
        for batch_rows, powers in power_rows(self.operator, self.network.total_hops, rows, width=width):
            yield batch_rows, (powers @ self._by_hop.swapaxes(0, 1)).transpose(1, 2, 0)

    def terms(self, rows: Ints) -> Iterator[Floats]:
        """Each node's term, [rows in the batch, 2 · outputs, N], for consecutive batches of `rows`."""
        for batch_rows, layer_terms in self._layer_terms(rows):
            yield self._combine(round_up(layer_terms, len(self._by_hop)), batch_rows, self._path_terms(batch_rows))

    def largest(self, rows: Ints, count: int) -> Floats:
        """The bound when at most `count` nodes are perturbed, [n, 2 · outputs]: the sum of the largest terms."""
        if self.network.linear_path is not None:
            return round_up(np.concatenate([_sum_of_largest(terms, count) for terms in self.terms(rows)]), count)
        sums = np.concatenate([_sum_of_largest(layer_terms, count) for _, layer_terms in self._layer_terms(rows)])
        return self._combine(round_up(sums, len(self._by_hop) + count), rows, None)


def _sum_of_largest(terms: Floats, count: int) -> Floats:
    """Sum the `count` largest entries of the last axis. NaN sorts as the largest, so it is never dropped."""
    ordered = np.ascontiguousarray(terms)
    skipped = max(terms.shape[-1] - count, 0)
    ordered.partition(skipped, axis=-1)
    return np.asarray(ordered[..., skipped:].sum(axis=-1))


def _apply_gain(gain: Floats, down: Floats, up: Floats) -> tuple[Floats, Floats]:
    """The fall and the rise after a product with `gain`, in one rounding. A negative gain swaps them."""
    if (gain >= 0).all():
        return gain * down, gain * up
    return np.abs(gain) * np.where(gain < 0, up, down), np.abs(gain) * np.where(gain < 0, down, up)
