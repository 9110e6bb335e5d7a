"""Intervals for y = clip(f, e_(k) − m, e_(k+1) + m), under a tolerance and j faulty nodes. j need not be k.

y never falls when one of its 2k + 1 arguments rises, in floating point too. So its upper end is y at the arguments'
upper ends. A faulty node is either the node itself or in at most one of its groups. So j of them reach at most j
arguments, and the upper end is the largest y over every choice of that many:

    a chosen estimate      its bound with its j worst peers faulty
    f, if it is chosen     its bound with any j nodes faulty
    f, if it is not        its bound with any j nodes faulty but the node itself, since f may read other nodes

The lower end mirrors this. Everything is in the network's units.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from lipcore.cache import memoize
from lipcore.certification.robustness.envelope import Envelope
from lipcore.certification.robustness.intervals import TERMS_BUDGET, FillMap, OutputBounds, PerturbationSet
from lipcore.forecasting.consensus import Consensus, combine
from lipcore.graph.arrays import Ints
from lipcore.models.model import Units
from lipcore.numerics.rounding import UNIT_ROUNDOFF, Floats, gamma, round_up
from lipcore.operators.powers import power_work

Interval = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False, kw_only=True)
class ConsensusBounds(OutputBounds):
    """The inherited fields are about f. Without faults, `of_outputs` also takes a batch that shares its errors."""

    consensus: Consensus
    estimates: Floats
    """[..., N, G, T], at the input given."""
    units: Units
    """Of the inputs."""

    @property
    def network_bounds(self) -> OutputBounds:
        return OutputBounds(self.network, self.operator, self.outputs, self.errors, self.relax)

    def node_effects(self, own: Floats, rows: Ints, alone: Envelope, through_fills: FillMap) -> Floats:
        """One node may move f and, through the readings that it fills, several estimates at once."""
        consensus = self.consensus
        terms = peer_terms(consensus, alone.down, alone.up, rows)
        groups = np.arange(terms.shape[2])[:, None]
        effects = np.empty_like(own)
        for place, row in enumerate(rows):
            by_node = np.zeros((2, len(groups), *own.shape[-2:]))
            by_node.transpose(1, 3, 0, 2)[groups, consensus.peers[row]] = terms[:, place].transpose(1, 2, 0, 3)
            moves = np.moveaxis(through_fills(by_node), -1, 1)
            own_moves = through_fills(own[:, place]).swapaxes(-1, -2)
            arguments = self.outputs.values[row], self.estimates[row]
            clean = combine(*arguments, consensus.margin[row])
            for side, sign in enumerate((-1, 1)):
                moved = arguments[0] + sign * own_moves[side], arguments[1] + sign * moves[side]
                effects[side, place] = sign * (combine(*moved, consensus.margin[row]) - clean).T
        return effects

    @np.errstate(over="ignore", invalid="ignore")
    def of_outputs(self, rows: Ints) -> Interval:
        """The least and the most of each output at `rows`. What overflows is not finite."""
        errors = self.errors
        margin = self.consensus.margin[rows]
        no_faults = replace(errors, faulty=0, fault_down=0.0, fault_up=0.0) if errors.faulty else errors
        own = replace(self.network_bounds, errors=no_faults).of_outputs(rows)
        estimates = self._estimate_interval(no_faults, rows)
        if not errors.faulty or not len(rows):
            return combine(own[0], estimates[0], margin), combine(own[1], estimates[1], margin)
        own, faulty_own = self._own_intervals(own, rows)
        faulty_estimates = self._estimate_interval(errors, rows)
        groups = self.consensus.peers.shape[1]
        ends: list[list[Floats]] = [[], []]
        for chosen in combinations(range(groups + 1), min(errors.faulty, groups + 1)):
            is_chosen = np.isin(np.arange(groups), chosen)[:, None]
            for side, values in enumerate(ends):
                f = (faulty_own if groups in chosen else own)[side]
                values.append(combine(f, np.where(is_chosen, faulty_estimates[side], estimates[side]), margin))
        return np.min(ends[0], axis=0), np.max(ends[1], axis=0)

    def _own_intervals(self, without_faults: Interval, rows: Ints) -> tuple[Interval, Interval]:
        """Those of f while the node itself is not faulty, and while it may be."""
        bounds = self.network_bounds
        network = bounds.network
        errors = bounds.errors
        if network.total_hops == (0,) and network.linear_path is None:
            return without_faults, replace(bounds, errors=errors.with_all_faulty(), relax=False).of_outputs(rows)
        lowest, highest = bounds.of_outputs(rows)
        if power_work(bounds.operator, network.total_hops, len(rows), width=2 * network.outputs) > TERMS_BUDGET:
            return (lowest, highest), (lowest, highest)
        envelope = Envelope(network, bounds.operator, np.asarray(errors.fault_down), np.asarray(errors.fault_up))
        sums = []
        done = 0
        for terms in envelope.terms(rows):
            terms[np.arange(len(terms)), :, rows[done : done + len(terms)]] = 0
            sums.append(_sum_of_largest(terms, errors.faulty, axis=-1))
            done += len(terms)
        rounding = errors.fault_length * bounds.outputs.error.growth[rows, None]
        rounding = rounding + 4 * UNIT_ROUNDOFF * np.maximum(*np.abs(without_faults))
        fall, rise = (
            round_up(moves + rounding, errors.faulty + 8) for moves in np.split(np.concatenate(sums), 2, axis=1)
        )
        return (np.fmax(without_faults[0] - fall, lowest), np.fmin(without_faults[1] + rise, highest)), (
            lowest,
            highest,
        )

    def _estimate_interval(self, errors: PerturbationSet, rows: Ints) -> Interval:
        """[..., rows, G, T]. The estimates are linear, so this is exact up to rounding."""
        consensus = self.consensus
        if errors.faulty:
            moves = _box_moves(consensus, errors, rows)
            faults = peer_terms(consensus, np.asarray(errors.fault_down), np.asarray(errors.fault_up), rows)
            moves = moves + _sum_of_largest(faults, errors.faulty, axis=-2)
        else:
            moves = memoize(errors, rows.tobytes(), lambda: _box_moves(consensus, errors, rows), partner=consensus)
        reach = np.maximum(errors.down + errors.fault_down, errors.up + errors.fault_up) + errors.ball
        sizes = np.abs(self.outputs.inputs) + reach
        # The estimates are rounded at this input and at the changed one, and so are the ends below.
        rounding = 3 * estimate_rounding(consensus, self.units, sizes, rows)
        terms = consensus.weights[0, 0].size + 8
        centre = self.estimates.take(rows, -3)
        lower = centre - round_up(moves[0] + rounding, terms)
        upper = centre + round_up(moves[1] + rounding, terms)
        return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)


def peer_terms(consensus: Consensus, down: Floats, up: Floats, rows: Ints) -> Floats:
    """[2, rows, G, S, T]: how far each peer's errors can lower and raise its estimate."""
    weights = consensus.exact_weights[rows]
    sides = np.stack([consensus.gather(down, rows), consensus.gather(up, rows)], axis=-2)
    terms = sides @ np.maximum(weights, 0) + sides[..., ::-1, :] @ np.maximum(-weights, 0)
    return np.moveaxis(terms, -2, 0)


def _box_moves(consensus: Consensus, errors: PerturbationSet, rows: Ints) -> Floats:
    """[2, rows, G, T]: the fall and the rise of each estimate under the box and the ball."""
    moves = np.zeros((2, *consensus.bias[rows].shape))
    if errors.has_box:
        moves += peer_terms(consensus, errors.down, errors.up, rows).sum(axis=-2)
    if errors.ball:
        moves += errors.ball * np.sqrt(np.square(consensus.exact_weights[rows]).sum(axis=(2, 3)))
    return moves


def estimate_rounding(consensus: Consensus, units: Units, sizes: Floats, rows: Ints) -> Floats:
    """[..., rows, G, T]: the most that a computed estimate, with its margin added, errs by.

    `sizes` bounds the scaled inputs. Scaling errs by a few roundings of them and of offset / scale.
    """
    sizes = (sizes + 2 * np.abs(units.offset / units.scale.astype(np.float64))).take(consensus.columns, axis=-1)
    largest = sizes.max(axis=-1).take(consensus.peers[rows], axis=-1).max(axis=-1)
    gains = memoize(consensus, "gains", lambda: np.abs(consensus.exact_weights).sum(axis=(2, 3)))
    magnitude: Floats = gains[rows] * largest[..., None] + np.abs(consensus.bias[rows]) + consensus.margin[rows, None]
    terms = consensus.peers.shape[-1] * len(consensus.columns)
    return round_up(gamma(terms + 16) * magnitude, terms + 8)


def _sum_of_largest(terms: Floats, count: int, *, axis: int) -> Floats:
    """NaN sorts last, so it is never passed over."""
    ordered = np.moveaxis(np.sort(terms, axis=axis), axis, 0)
    return np.asarray(ordered[-count:].sum(axis=0))
