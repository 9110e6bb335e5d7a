"""How far each node's error can move each output, from any input.

With P_k and Q_k the sums of the positive and of the negative paths of k hops, an output at v rises by at most

    Σ_u Σ_k M^k[v, u] (up_u P_k + down_u Q_k)

and falls by at most the same with up and down swapped. Each u is one term. Where R is not monotone, the larger of
up and down goes along all paths. Where it is not entrywise, the term is ‖Δ_u‖ times a scalar made of norms.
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
    """For inputs [N, columns] that may each go down or up by this much. A last axis is (fall, rise) × outputs."""

    network: LayeredNetwork
    operator: Operator
    down: Floats
    up: Floats

    @cached_property
    def _by_hop(self) -> Floats:
        """[hops, N, 2 · outputs]: each node's term, before M carries it."""
        network = self.network
        down = self.down
        up = self.up
        if network.input_gain is not None:
            down, up = _through(in_float64(network.input_gain), down, up)
        if (gains := signed_gains(network, self.operator)) is not None:
            if not network.activation.monotone:
                down = np.maximum(down, up)
                up = np.zeros_like(up)
            return round_up(np.hstack([down, up]) @ gains, 2 * network.inputs + 1)
        sizes = round_up(np.linalg.norm(np.maximum(down, up), axis=1, keepdims=True), network.inputs + 2)
        terms: Floats = sizes * np.tile(hop_gains(network, self.operator)[0], 2)
        return round_up(terms, 1)

    def _straight(self, rows: Ints) -> Floats | None:
        """[n, 2 · outputs, N]: the linear path's terms."""
        if (path := self.network.path_array) is None:
            return None
        columns = path[:, :, rows].reshape(len(path), self.network.inputs, -1)
        sides = np.stack([self.down, self.up], axis=1)
        terms = sides @ np.maximum(columns, 0) + sides[:, ::-1] @ np.maximum(-columns, 0)
        by_row = terms.reshape(len(path), 2, len(rows), -1).transpose(2, 1, 3, 0).reshape(len(rows), -1, len(path))
        return round_up(by_row, self.network.inputs + 1)

    def _finish(self, layered: Floats, rows: Ints, straight: Floats | None) -> Floats:
        if self.network.output_gain is not None:
            gain = in_float64(self.network.output_gain)[rows]
            sides = _through(gain if layered.ndim == 2 else gain[..., None], *np.split(layered, 2, axis=1))
            layered = np.concatenate(sides, axis=1)
        return round_up(layered if straight is None else layered + straight, 2)

    def total(self, rows: Ints) -> Floats:
        """[n, 2 · outputs], with every node at its worst."""
        by_hop = dict(zip(self.network.total_hops, self._by_hop, strict=True))
        total = self._by_hop[-1]
        for hop in reversed(range(self.network.total_hops[-1])):
            total = self.operator.propagate_magnitudes(total)
            if hop in by_hop:
                total += by_hop[hop]
        straight = self._straight(rows)
        summed = None if straight is None else round_up(straight.sum(axis=-1), self.operator.nodes)
        return self._finish(round_up(self.operator.collect(total)[rows], len(by_hop)), rows, summed)

    def _layered(self, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The layers' terms before the output gain, and not yet rounded up."""
        width = 2 * self.network.outputs
        for some, powers in power_rows(self.operator, self.network.total_hops, rows, width=width):
            yield some, (powers @ self._by_hop.swapaxes(0, 1)).transpose(1, 2, 0)

    def terms(self, rows: Ints) -> Iterator[Floats]:
        """[some of the rows, 2 · outputs, N], until all are done."""
        for some, layered in self._layered(rows):
            yield self._finish(round_up(layered, len(self._by_hop)), some, self._straight(some))

    def largest(self, rows: Ints, count: int) -> Floats:
        """[n, 2 · outputs], with each output's own `count` worst nodes at their worst."""
        if self.network.linear_path is not None:
            return round_up(np.concatenate([_top_sum(terms, count) for terms in self.terms(rows)]), count)
        sums = np.concatenate([_top_sum(layered, count) for _, layered in self._layered(rows)])
        return self._finish(round_up(sums, len(self._by_hop) + count), rows, None)


def _top_sum(terms: Floats, count: int) -> Floats:
    """NaN sorts last, so it is never passed over."""
    ordered = np.ascontiguousarray(terms)
    skipped = max(terms.shape[-1] - count, 0)
    ordered.partition(skipped, axis=-1)
    return np.asarray(ordered[..., skipped:].sum(axis=-1))


def _through(gain: Floats, down: Floats, up: Floats) -> tuple[Floats, Floats]:
    """A negative gain turns a rise into a fall. Each result takes one rounding."""
    if (gain >= 0).all():
        return gain * down, gain * up
    return np.abs(gain) * np.where(gain < 0, up, down), np.abs(gain) * np.where(gain < 0, down, up)
