"""Certified intervals: bounds on every output that can be served for an input within a perturbation set.

A perturbation is the sum of up to three parts, and each has its own bound:

    a box (a weighted ℓ∞ ball)    the tightest of IBP, the linear relaxation and the envelope
    an ℓ2 ball                    its radius times the node's Lipschitz bound
    a few faulty nodes            the sum of the envelope's largest terms

The bounds can be added because the last two hold at any input, and so also after the box has moved the input. The
rounding error of the float64 forward pass is added last.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from lipcore.cache import memoize
from lipcore.certification.lipschitz.bounds import lipschitz_bound_on
from lipcore.certification.lipschitz.node_slopes import node_slopes
from lipcore.certification.robustness.envelope import Envelope
from lipcore.certification.robustness.interval_propagation import Interval, propagate_intervals
from lipcore.certification.robustness.linear_relaxation import linear_relaxation_bounds
from lipcore.certification.robustness.radius import MARGIN_FACTOR, margins_by_class
from lipcore.certification.rounding.forward import Outputs
from lipcore.graph.arrays import Bools, Ints
from lipcore.models.cost import KEPT_LEADERS
from lipcore.networks.layered import Layer, LayeredNetwork, as_batch, from_batch
from lipcore.numerics.rounding import UNIT_ROUNDOFF, Floats, round_up
from lipcore.operators.base import Operator
from lipcore.operators.powers import power_work

TERMS_BUDGET = 1e10
"""The most multiplications to spend on the envelope's per-node terms. Past it, faults get two looser bounds: an ℓ2 ball
that contains them, and a box in which every node is faulty."""

FillMap = Callable[[Floats], Floats]
"""From each node's term, [..., N], to that term plus its share in the terms of the nodes whose readings it fills."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PerturbationSet:
    """The perturbations to certify against, in network units.

    Each array is [N, columns], non-negative, and 0 in trusted columns.
    """

    down: Floats
    """The box: each input may fall by `down` or rise by `up`."""
    up: Floats
    ball: float = 0.0
    """The radius of the ℓ2 ball."""
    faulty: int = 0
    """How many nodes may be faulty at once."""
    fault_down: Floats | float = 0.0
    """How far beyond the box an input of a faulty node may fall. `fault_up` is the same for a rise."""
    fault_up: Floats | float = 0.0
    _last_envelope: dict[tuple[LayeredNetwork, Operator, bytes], Floats] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def has_box(self) -> bool:
        return bool(self.down.any() or self.up.any())

    def envelope(self, network: LayeredNetwork, operator: Operator, rows: Ints) -> Floats:
        """The envelope's bound on the fall and the rise under the box, [2, n, outputs].

        It does not depend on the input, so the last result is cached.
        """
        if (changes := self._last_envelope.get(key := (network, operator, rows.tobytes()))) is None:
            changes = np.stack(np.split(Envelope(network, operator, self.down, self.up).total(rows), 2, axis=1))
            self._last_envelope.clear()
            self._last_envelope[key] = changes
        return changes

    @cached_property
    def fault_length(self) -> float:
        """The largest ℓ2 norm of the faults."""
        if not self.faulty:
            return 0.0
        squares = np.sort((np.maximum(self.fault_down, self.fault_up) ** 2).sum(axis=1))[-self.faulty :]
        return round_up(math.sqrt(squares.sum()), self.down.size + 2)

    @cached_property
    def length(self) -> float:
        """The largest ℓ2 norm of a perturbation in the set."""
        box = float(np.linalg.norm(np.maximum(self.down, self.up)))
        return round_up(box + self.ball + self.fault_length, self.down.size + 4)

    @cached_property
    def column_lengths(self) -> Floats:
        """The largest ℓ2 norm of each column of a perturbation, [columns]."""
        faults = np.broadcast_to(np.maximum(self.fault_down, self.fault_up), self.down.shape)
        worst = np.sort(faults, axis=0)[max(len(faults) - self.faulty, 0) :]
        lengths = np.linalg.norm(np.maximum(self.down, self.up), axis=0) + np.linalg.norm(worst, axis=0) + self.ball
        return round_up(np.asarray(lengths), len(faults) + 4)

    def with_all_faulty(self) -> "PerturbationSet":
        """A superset with no faults, whose box is wide enough for every node to be faulty."""
        down = round_up(self.down + self.fault_down, 1)
        up = round_up(self.up + self.fault_up, 1)
        return PerturbationSet(down=down, up=up, ball=self.ball)

    def without_faults_at(self, exempt: Bools) -> "PerturbationSet":
        """`exempt` broadcasts to [N, columns]."""
        if not self.faulty:
            return self
        return replace(
            self, fault_down=np.where(exempt, 0, self.fault_down), fault_up=np.where(exempt, 0, self.fault_up)
        )

    def of_single_nodes(self, trusted: tuple[int, ...]) -> tuple[Floats, Floats]:
        """How far each input can fall and rise, [N, columns], if all of the perturbation goes to its node."""
        box = self.with_all_faulty() if self.faulty else self
        ball = np.full(self.down.shape[-1], self.ball)
        ball[list(trusted)] = 0
        return box.down + ball, box.up + ball


@dataclass(frozen=True, eq=False)
class OutputBounds:
    """Bounds on a network's outputs around one input, over the perturbation set `errors`.

    `relax` turns on the linear relaxation. Without it and without faults, `outputs` may be those of a batch of inputs
    that share one perturbation set, and `of_outputs` then bounds them all.
    """

    network: LayeredNetwork
    operator: Operator
    outputs: Outputs
    errors: PerturbationSet
    relax: bool = False

    def of_outputs(self, rows: Ints) -> tuple[Floats, Floats]:
        """The lower and upper bounds [n, outputs] at `rows`, in network units. A bound that overflows is infinite."""
        return self._bounds(self.network, self.outputs.values.take(rows, -2), rows, 1.0)

    def node_effects(self, own: Floats, rows: Ints, alone: Envelope, through_fills: FillMap) -> Floats:
        """How far each node alone can lower and raise the outputs, [2, n, outputs, N], from the terms of `alone`."""
        return through_fills(own)

    def stable(self, rows: Ints) -> Bools:
        """Whether each row's class is the same under every perturbation, [n].

        Each margin is bounded as a single output, which is tighter than comparing the intervals of two scores.
        """
        result = np.zeros(len(rows), bool)
        for predicted, positions, margins in margins_by_class(self.outputs, rows):
            scores = self.outputs.values[rows[positions]]
            with np.errstate(over="ignore", invalid="ignore"):
                clean_margins = scores[:, predicted, None] - scores
            lower, _ = self._bounds(
                margin_network(self.network, predicted), clean_margins, rows[positions], MARGIN_FACTOR
            )
            result[positions] = (np.delete(np.minimum(lower, margins), predicted, axis=1) > 0).all(axis=1)
        return result

    @np.errstate(over="ignore", invalid="ignore")
    def _bounds(self, network: LayeredNetwork, values: Floats, rows: Ints, factor: float) -> tuple[Floats, Floats]:
        """The lower and upper bounds on the outputs of `network`, whose clean values at `rows` are `values`.

        `network` is `self.network` with a `factor` of 1, or one of its margin networks with a `factor` of √2.
        """
        errors = self.errors
        error = self.outputs.error
        fall, rise = self._max_changes(network, values, rows, errors, factor)
        if errors.faulty and len(rows):
            faults = Envelope(network, self.operator, np.asarray(errors.fault_down), np.asarray(errors.fault_up))
            if power_work(self.operator, network.total_hops, len(rows), width=2 * network.outputs) <= TERMS_BUDGET:
                from_faults = faults.largest(rows, errors.faulty)
            else:
                from_faults = np.full((len(rows), 2 * network.outputs), np.inf)
            if not (network.activation.entrywise and network.runs and np.isfinite(from_faults).all()):
                from_faults = np.fmin(
                    from_faults, np.tile(errors.fault_length * self._slopes(network, rows, factor), 2)
                )
            all_faulty = self._max_changes(network, values, rows, errors.with_all_faulty(), factor, ibp_only=True)
            fall, rise = np.fmin(np.stack([fall, rise]) + np.split(from_faults, 2, axis=1), all_faulty)
        error_growth = errors.length * error.growth[rows, None]
        if error.by_column is not None:
            error_growth = np.fmin(error_growth, round_up(error.by_column @ errors.column_lengths, network.inputs))
        # Rounding counts three times: in the clean outputs, in scaling the input, and in the perturbed outputs.
        rounding = factor * (3 * error.at_input.take(rows, -1)[..., None] + error_growth)
        rounding = rounding + 8 * UNIT_ROUNDOFF * np.abs(values)
        lower = values - round_up(fall + rounding, 12)
        upper = values + round_up(rise + rounding, 12)
        return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)

    def _max_changes(
        self,
        network: LayeredNetwork,
        values: Floats,
        rows: Ints,
        errors: PerturbationSet,
        factor: float,
        *,
        ibp_only: bool = False,
    ) -> Floats:
        """The largest fall and rise from `values` under the box and the ball, [2, n, outputs], before rounding.

        `ibp_only` skips the envelope and the relaxation. A majorant cannot be run, so it always uses the envelope.
        """
        changes = np.zeros((2, *values.shape))
        if len(rows) and errors.has_box:
            changes[0], changes[1] = (
                (np.inf,) * 2 if ibp_only and network.runs else errors.envelope(network, self.operator, rows)
            )
            for bounds in (
                self._propagated_bounds(network, rows, errors, relax=self.relax and not ibp_only)
                if network.runs
                else ()
            ):
                changes = np.fmin(changes, [values - bounds.low.numpy(), bounds.high.numpy() - values]).clip(min=0)
        return changes + errors.ball * self._slopes(network, rows, factor) if errors.ball else changes

    def _propagated_bounds(
        self, network: LayeredNetwork, rows: Ints, errors: PerturbationSet, *, relax: bool
    ) -> Iterator[Interval]:
        """The output bounds at `rows` from IBP, and then from the linear relaxation if `relax` is set."""
        inputs = Interval.around(self.outputs.inputs, errors.down, errors.up)
        if batch := inputs.centre.ndim == 3:
            inputs = Interval(as_batch(inputs.centre), as_batch(inputs.radius.expand_as(inputs.centre)))
        all_rows, pre_activations = propagate_intervals(network, self.operator, inputs)
        sides = (from_batch(side, self.operator.rows) if batch else side for side in (all_rows.centre, all_rows.radius))
        yield Interval(*(torch.from_numpy(side.numpy().take(rows, -2)) for side in sides))
        if relax:
            yield linear_relaxation_bounds(network, self.operator, inputs, pre_activations, rows)

    def _slopes(self, network: LayeredNetwork, rows: Ints, factor: float) -> Floats:
        """The ℓ2 Lipschitz bound of each output at `rows`, [n, outputs]."""
        global_bound = round_up(factor * lipschitz_bound_on(self.network, self.operator), 1)
        return np.minimum(node_slopes(network, self.operator, rows), global_bound)


def margin_network(network: LayeredNetwork, predicted: int) -> LayeredNetwork:
    """The network whose output j is the margin score_predicted − score_j.

    It shares all but its last layer with `network.exact`. The last weights are float64 differences, with one rounding
    each. It is cached unless it has a linear path, which is too large to keep for each class.
    """
    if predicted >= KEPT_LEADERS or network.linear_path is not None:
        return _margin_network(network.exact, predicted)
    return memoize(network, ("leads", predicted), lambda: _margin_network(network.exact, predicted))


def _margin_network(exact: LayeredNetwork, predicted: int) -> LayeredNetwork:
    *earlier, last = exact.layers
    last = Layer(
        {hop: w[predicted] - w for hop, w in last.weights.items()}, last.bias[..., predicted, None] - last.bias
    )
    path = exact.linear_path
    if path is not None:
        columns = path.view(len(path), -1, exact.outputs)
        path = (columns[..., predicted, None] - columns).flatten(1)
    constant = None if exact.pooled_bias is None else exact.pooled_bias[predicted] - exact.pooled_bias
    return replace(exact, layers=(*earlier, last), linear_path=path, pooled_bias=constant)
