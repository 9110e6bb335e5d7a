"""What no change within one budget can do to a set of nodes: a floor on accuracy, or a ceiling on RMSE."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lipcore.certification.lipschitz.bounds import bound_on
from lipcore.certification.lipschitz.node_slopes import node_slopes, path_gains, source_gains
from lipcore.certification.robustness.collective import most_flips
from lipcore.certification.robustness.influence import DenseInfluence, Influence, spread_sizes
from lipcore.certification.robustness.intervals import OutputBounds, PerturbationSet
from lipcore.certification.robustness.radius import PAIR, by_leader, radii_from
from lipcore.certification.rounding.forward import Outputs
from lipcore.graph.arrays import Bools, Ints
from lipcore.networks.layered import LayeredNetwork, in_float64
from lipcore.numerics.rounding import Floats, round_down, round_up, safe_norm
from lipcore.operators.base import Operator
from lipcore.operators.powers import is_small
from lipcore.operators.row_products import RowProducts
from lipcore.operators.sparse import SparseOperator

_ERROR_STEPS = 100
_ERROR_GAP = 1e-6

_NEAR_HOPS = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class BudgetBounds:
    """A network at one input, whose `sources` may change within a budget in `norm`, and whose `targets` are scored."""

    network: LayeredNetwork
    operator: Operator
    outputs: Outputs
    sources: Ints
    targets: Ints
    norm: str
    thorough: bool = True
    """Whether to spend a longer search on the collective certificate."""

    @cached_property
    def bound(self) -> float:
        return bound_on(self.network, self.operator)

    def length(self, budget: float) -> float:
        """The largest ℓ2 norm of a change within the budget."""
        readings = len(self.sources) * (self.network.inputs - len(self.network.trusted))
        return budget if self.norm == "l2" else round_up(budget * math.sqrt(readings), 2)

    def rounding(self, budget: float) -> Floats:
        """Per target, the errors of the outputs at the input given and anywhere in the budget, added."""
        error = self.outputs.error
        return round_up(2 * error.at_input[self.targets] + self.length(budget) * error.growth[self.targets], 2)

    @cached_property
    def _table(self) -> RowProducts:
        return self.operator.row_products(self.network.total_hops, self.sources)

    @cached_property
    def _reach(self) -> Floats:
        """The row sums of |M|^k over the sources."""
        ones = np.ones(len(self.sources))
        return spread_sizes(self.operator, self.network.total_hops, self.sources, ones, self.targets)

    @np.errstate(over="ignore", invalid="ignore")
    def _slopes(self, rows: Ints, leader: int | None) -> Floats:
        """How far each output of some targets moves per unit of budget, in exact arithmetic."""
        table = self._table if self.norm == "l2" else None
        if table is not None:
            return node_slopes(self.network, self.operator, self.targets[rows], leader=leader, table=table)
        gains = source_gains(self.network, self.operator, norm=self.norm, leader=leader)
        straight = self._straight(rows, leader)
        slopes = self._reach[rows] @ gains + (0 if straight is None else straight.sum(axis=-1))
        return round_up(slopes, len(gains) + len(self.sources))

    def _straight(self, rows: Ints, leader: int | None) -> Floats | None:
        gains = path_gains(self.network, self.targets[rows], norm=self.norm, leader=leader)
        return None if gains is None else gains[..., self.sources]

    @cached_property
    def radii(self) -> Floats:
        """Per target, the budget below which its class cannot change."""
        return radii_from(self._slopes, self.outputs, self.targets, bound=self.bound, length=self.length(1))

    def _boxed(self, budget: float) -> OutputBounds:
        """An ℓ∞ budget is a box."""
        sizes = np.zeros_like(self.outputs.inputs)
        sizes[self.sources] = budget
        sizes[:, list(self.network.trusted)] = 0
        return OutputBounds(self.network, self.operator, self.outputs, PerturbationSet(down=sizes, up=sizes))

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def surviving(self, correct: Bools, budget: float) -> int:
        """How many of the `correct` targets keep their class under any one change within the budget."""
        if not budget:
            return int(correct.sum())
        safe = correct & (self.radii > budget)
        exposed = correct & (self.radii <= budget)
        if self.norm != "l2":
            return int((safe | (correct & self._boxed(budget).stable(self.targets))).sum())
        straight = None if self.network.linear_path is None else np.zeros((len(self.targets), len(self.sources)))
        weights = np.zeros((len(self.targets), len(self.network.total_hops)))
        leads = np.zeros(len(self.targets))
        costs = np.zeros(len(self.targets))
        for leader, rows, margins in by_leader(self.outputs, self.targets):
            drift = round_up(PAIR * budget * self.outputs.error.growth[self.targets[rows], None], 2)
            margins = np.delete(round_down(margins - drift, 1), leader, axis=1)
            gains = np.delete(source_gains(self.network, self.operator, norm="l2", leader=leader), leader, axis=1)
            leads[rows] = margins.min(axis=1)
            if self.operator.pooled:
                slopes = np.delete(self._slopes(rows, leader), leader, axis=1)
                costs[rows] = round_down(margins / slopes, 1).min(axis=1).clip(min=0)
            for hop, row in enumerate(gains):
                weights[rows, hop] = round_up(round_up(budget * row, 1) / margins, 1).max(axis=1)
            if straight is not None and (own := self._straight(rows, leader)) is not None:
                pushes = round_up(budget * np.delete(own, leader, axis=1), 1)
                straight[rows] = round_up(pushes / margins[..., None], 1).max(axis=1)
        # A node whose lead is within rounding counts as lost.
        exposed &= leads > 0
        # To flip, a node's scores must move by its lead / √2, and all scores together move by at most bound × budget.
        flips = _affordable(leads[exposed] / PAIR, round_up(self.bound * budget, 1))
        if self.operator.pooled:
            # No two graphs share a node, so each flip takes its own part of the budget.
            flips = min(flips, _affordable(costs[exposed], budget))
        if isinstance(self.operator, SparseOperator):
            rows = np.flatnonzero(exposed)
            influence = self._influence(
                self.operator, rows, weights[rows], None if straight is None else straight[rows]
            )
            flips = min(flips, most_flips(influence, thorough=self.thorough))
        return int(safe.sum() + exposed.sum()) - flips

    def _influence(self, operator: SparseOperator, rows: Ints, weights: Floats, straight: Floats | None) -> Influence:
        hops = self.network.total_hops
        if straight is None and not (hops[-1] > _NEAR_HOPS and is_small(operator, hops)):
            return Influence(operator, hops, self.sources, self.targets[rows], weights)
        return DenseInfluence(operator, hops, self.sources, self.targets[rows], weights, straight)

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def largest_rmse(self, errors: Floats, scale: Floats, budget: float) -> float:
        """`errors` bounds each target's present errors in raw units, with NaN where there is no label."""
        rows, columns = np.nonzero(~np.isnan(errors))
        sizes = round_up(errors + self.rounding(budget)[:, None] * scale, 2)[rows, columns]
        moves = round_up(budget * self._slopes(np.arange(len(errors)), None), 1)
        if self.norm != "l2":
            values = self.outputs.values[self.targets]
            (least, most) = self._boxed(budget).of_outputs(self.targets)
            moves = np.fmin(moves, np.maximum(values - least, most - values))
        moves = round_up(scale * moves, 2)[rows, columns]
        norms = [
            safe_norm(sizes + moves),
            safe_norm(sizes) + scale.max() * self.bound * self.length(budget),
        ]
        if self.norm == "l2" and isinstance(self.operator, SparseOperator):
            gains = round_up(budget * scale * source_gains(self.network, self.operator, norm="l2"), 2)
            weights = gains.T[columns]
            straight = self._straight(np.arange(len(errors)), None)
            if (output_gain := self.network.output_gain) is not None:
                weights = round_up(weights * np.abs(in_float64(output_gain)[self.targets[rows], columns, None]), 1)
            if straight is not None:
                straight = round_up(budget * scale[columns, None] * straight[rows, columns], 2)
            norms.append(_largest_error(self._influence(self.operator, rows, weights, straight), sizes))
        return round_up(float(np.fmin.reduce(norms)) / math.sqrt(len(sizes)), 4 * len(sizes) + 8)


def _affordable(costs: Floats, total: float) -> int:
    """The most costs that have an ℓ2 norm of at most `total`."""
    return int(np.count_nonzero(round_down(np.hypot.accumulate(np.sort(costs)), 4 * len(costs) + 2) <= total))


def _largest_error(influence: Influence, sizes: Floats) -> float:
    """An upper bound on ‖e + K a‖ over ‖a‖ ≤ 1, where e is `sizes`.

    For any p > 0, with z = K p, Cauchy–Schwarz gives (e + K a)² ≤ (e + z) (e + Σ_u K[v, u] a_u² / p_u). So the square
    is at most Σ (e + z) e + max_u (Kᵀ (e + z))_u / p_u, which is exact at the fixed point of this iteration.
    """
    guess = np.ones(len(influence.sources))
    best = math.inf
    for _ in range(_ERROR_STEPS):
        guess = np.maximum(guess / np.linalg.norm(guess), 1e-60)
        worst = round_up(sizes + influence.forward(guess), 1)
        pull = influence.backward(worst[:, None])[:, 0]
        best = min(best, round_up(float(worst @ sizes + (pull / guess).max()), len(sizes) + 2))
        if best <= (1 + _ERROR_GAP) * (worst @ worst):
            break
        guess = pull / pull.max()
    return math.sqrt(best)
