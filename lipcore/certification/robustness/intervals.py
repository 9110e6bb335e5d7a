"""Intervals that hold every output served, whatever the input's error within a set.

An error of the set is a sum of three, and each moves the outputs from wherever the one before left them:

    a box for every reading        the tightest of `propagate_intervals`, `relaxed_box` and the envelope
    an ℓ2 ball                     its radius times the node's slope
    a few faulty nodes             the envelope's largest terms
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from lipcore.cache import memoize
from lipcore.certification.lipschitz.bounds import bound_on
from lipcore.certification.lipschitz.node_slopes import node_slopes
from lipcore.certification.robustness.envelope import Envelope
from lipcore.certification.robustness.interval_propagation import Box, propagate_intervals
from lipcore.certification.robustness.linear_relaxation import relaxed_box
from lipcore.certification.robustness.radius import PAIR, by_leader
from lipcore.certification.rounding.forward import Outputs
from lipcore.graph.arrays import Bools, Ints
from lipcore.models.cost import KEPT_LEADERS
from lipcore.networks.layered import Layer, LayeredNetwork, as_batch, from_batch
from lipcore.numerics.rounding import UNIT_ROUNDOFF, Floats, round_up
from lipcore.operators.base import Operator
from lipcore.operators.powers import power_work

TERMS_BUDGET = 1e10
"""In multiplications. Past it, faulty nodes count as an ℓ2 ball, and as a box for all nodes."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PerturbationSet:
    """In the network's units. Arrays are [N, columns], not negative, and 0 in trusted columns."""

    down: Floats
    up: Floats
    ball: float = 0.0
    faulty: int = 0
    fault_down: Floats | float = 0.0
    """How much further than the box a faulty node's reading may go."""
    fault_up: Floats | float = 0.0
    _latest: dict[tuple[LayeredNetwork, Operator, bytes], Floats] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def has_box(self) -> bool:
        return bool(self.down.any() or self.up.any())

    def envelope(self, network: LayeredNetwork, operator: Operator, rows: Ints) -> Floats:
        """[2, n, outputs]: the box's fall and rise. They hold at any input, so the latest are kept."""
        if (moves := self._latest.get(key := (network, operator, rows.tobytes()))) is None:
            moves = np.stack(np.split(Envelope(network, operator, self.down, self.up).total(rows), 2, axis=1))
            self._latest.clear()
            self._latest[key] = moves
        return moves

    @cached_property
    def fault_length(self) -> float:
        """The largest ℓ2 norm of the faults."""
        if not self.faulty:
            return 0.0
        squares = np.sort((np.maximum(self.fault_down, self.fault_up) ** 2).sum(axis=1))[-self.faulty :]
        return round_up(math.sqrt(squares.sum()), self.down.size + 2)

    @cached_property
    def length(self) -> float:
        """The largest ℓ2 norm of an error."""
        box = float(np.linalg.norm(np.maximum(self.down, self.up)))
        return round_up(box + self.ball + self.fault_length, self.down.size + 4)

    @cached_property
    def column_lengths(self) -> Floats:
        """The largest ℓ2 norm of each column of an error."""
        faults = np.broadcast_to(np.maximum(self.fault_down, self.fault_up), self.down.shape)
        worst = np.sort(faults, axis=0)[max(len(faults) - self.faulty, 0) :]
        lengths = np.linalg.norm(np.maximum(self.down, self.up), axis=0) + np.linalg.norm(worst, axis=0) + self.ball
        return round_up(np.asarray(lengths), len(faults) + 4)

    def with_all_faulty(self) -> "PerturbationSet":
        down = round_up(self.down + self.fault_down, 1)
        up = round_up(self.up + self.fault_up, 1)
        return PerturbationSet(down=down, up=up, ball=self.ball)


@dataclass(frozen=True, eq=False)
class OutputBounds:
    """A network's outputs at one input, and what an error can do to them.

    Without faults or `relax`, `of_outputs` also takes the outputs at a batch of inputs that share their errors.
    """

    network: LayeredNetwork
    operator: Operator
    outputs: Outputs
    errors: PerturbationSet
    relax: bool = False

    def of_outputs(self, rows: Ints) -> tuple[Floats, Floats]:
        """The least and the most of each output at `rows`. What overflows is infinite."""
        return self._ends(self.network, self.outputs.values.take(rows, -2), rows, 1.0)

    def stable(self, rows: Ints) -> Bools:
        """Where no error can alter the class. The lead over each rival is bounded as one output."""
        result = np.zeros(len(rows), bool)
        for leader, places, margins in by_leader(self.outputs, rows):
            scores = self.outputs.values[rows[places]]
            with np.errstate(over="ignore", invalid="ignore"):
                leads = scores[:, leader, None] - scores
            least, _ = self._ends(lead_network(self.network, leader), leads, rows[places], PAIR)
            result[places] = (np.delete(np.minimum(least, margins), leader, axis=1) > 0).all(axis=1)
        return result

    @np.errstate(over="ignore", invalid="ignore")
    def _ends(self, network: LayeredNetwork, values: Floats, rows: Ints, pair: float) -> tuple[Floats, Floats]:
        """`network` is linear in this one's outputs, and stretches a node's by at most `pair`."""
        errors = self.errors
        error = self.outputs.error
        fall, rise = self._moves(network, values, rows, errors, pair)
        if errors.faulty and len(rows):
            faults = Envelope(network, self.operator, np.asarray(errors.fault_down), np.asarray(errors.fault_up))
            if power_work(self.operator, network.total_hops, len(rows), width=2 * network.outputs) <= TERMS_BUDGET:
                further = faults.largest(rows, errors.faulty)
            else:
                further = np.full((len(rows), 2 * network.outputs), np.inf)
            if not (network.activation.entrywise and network.runs and np.isfinite(further).all()):
                further = np.fmin(further, np.tile(errors.fault_length * self._slopes(network, rows, pair), 2))
            everyone = self._moves(network, values, rows, errors.with_all_faulty(), pair, quick=True)
            fall, rise = np.fmin(np.stack([fall, rise]) + np.split(further, 2, axis=1), everyone)
        drift = errors.length * error.growth[rows, None]
        if error.by_column is not None:
            drift = np.fmin(drift, round_up(error.by_column @ errors.column_lengths, network.inputs))
        # Of the outputs at the input given, of its scaling, and of the outputs at the changed input.
        rounding = pair * (3 * error.at_input.take(rows, -1)[..., None] + drift)
        rounding = rounding + 8 * UNIT_ROUNDOFF * np.abs(values)
        least = values - round_up(fall + rounding, 12)
        most = values + round_up(rise + rounding, 12)
        return np.where(np.isnan(least), -np.inf, least), np.where(np.isnan(most), np.inf, most)

    def _moves(
        self,
        network: LayeredNetwork,
        values: Floats,
        rows: Ints,
        errors: PerturbationSet,
        pair: float,
        *,
        quick: bool = False,
    ) -> Floats:
        """[2, n, outputs]: the fall and the rise from `values` under the box and the ball, up to rounding."""
        moves = np.zeros((2, *values.shape))
        if len(rows) and errors.has_box:
            moves[0], moves[1] = (
                (np.inf,) * 2 if quick and network.runs else errors.envelope(network, self.operator, rows)
            )
            for box in self._boxes(network, rows, errors, relax=self.relax and not quick) if network.runs else ():
                moves = np.fmin(moves, [values - box.low.numpy(), box.high.numpy() - values]).clip(min=0)
        return moves + errors.ball * self._slopes(network, rows, pair) if errors.ball else moves

    def _boxes(self, network: LayeredNetwork, rows: Ints, errors: PerturbationSet, *, relax: bool) -> Iterator[Box]:
        start = Box.around(self.outputs.inputs, errors.down, errors.up)
        if batch := start.centre.ndim == 3:
            start = Box(as_batch(start.centre), as_batch(start.radius.expand_as(start.centre)))
        whole, passed = propagate_intervals(network, self.operator, start)
        sides = (from_batch(side, self.operator.rows) if batch else side for side in (whole.centre, whole.radius))
        yield Box(*(torch.from_numpy(side.numpy().take(rows, -2)) for side in sides))
        if relax:
            yield relaxed_box(network, self.operator, start, passed, rows)

    def _slopes(self, network: LayeredNetwork, rows: Ints, pair: float) -> Floats:
        steepest = round_up(pair * bound_on(self.network, self.operator), 1)
        return np.minimum(node_slopes(network, self.operator, rows), steepest)


def lead_network(network: LayeredNetwork, leader: int) -> LayeredNetwork:
    """Its output j is score `leader` minus score j. Its last weights are float64, each after one rounding.

    It shares its earlier layers with `network.exact`. One with a linear path is too large to keep for each class.
    """
    if leader >= KEPT_LEADERS or network.linear_path is not None:
        return _lead_network(network.exact, leader)
    return memoize(network, ("leads", leader), lambda: _lead_network(network.exact, leader))


def _lead_network(exact: LayeredNetwork, leader: int) -> LayeredNetwork:
    *earlier, last = exact.layers
    last = Layer({hop: w[leader] - w for hop, w in last.weights.items()}, last.bias[..., leader, None] - last.bias)
    path = exact.linear_path
    if path is not None:
        columns = path.view(len(path), -1, exact.outputs)
        path = (columns[..., leader, None] - columns).flatten(1)
    constant = None if exact.pooled_bias is None else exact.pooled_bias[leader] - exact.pooled_bias
    return replace(exact, layers=(*earlier, last), linear_path=path, pooled_bias=constant)
