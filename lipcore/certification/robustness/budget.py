"""Certified accuracy and certified RMSE: bounds on a metric over all perturbations within one budget.

The attacker picks a single perturbation of the source nodes, and the metric is taken over the targets. Each metric has
several bounds that are sound on their own, and the tightest is used.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lipcore.certification.lipschitz.bounds import lipschitz_bound_on
from lipcore.certification.lipschitz.node_slopes import node_slopes, path_gains, source_gains
from lipcore.certification.robustness.collective import most_flips
from lipcore.certification.robustness.influence import DenseInfluence, Influence, propagate_from_sources
from lipcore.certification.robustness.intervals import OutputBounds, PerturbationSet
from lipcore.certification.robustness.radius import MARGIN_FACTOR, margins_by_class, radii_from_slopes
from lipcore.certification.rounding.forward import Outputs
from lipcore.graph.arrays import Bools, Ints
from lipcore.networks.layered import LayeredNetwork, in_float64
from lipcore.numerics.rounding import Floats, round_down, round_up, safe_norm
from lipcore.operators.base import Operator
from lipcore.operators.powers import powers_fit_in_cache
from lipcore.operators.row_products import RowProducts
from lipcore.operators.sparse import SparseOperator

_MAX_POWER_STEPS = 100
_POWER_TOLERANCE = 1e-6

_MAX_SPARSE_HOPS = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class BudgetBounds:
    """The bounds for a network at one input. Budgets are in network units."""

    network: LayeredNetwork
    operator: Operator
    outputs: Outputs
    sources: Ints
    """The nodes that can be perturbed."""
    targets: Ints
    """The output rows that the metric is taken over."""
    norm: str
    """The norm of the budget: "l2" or "linf"."""
    thorough: bool = True
    """Whether the collective certificate also tries its slower and tighter hinge bound."""

    @cached_property
    def bound(self) -> float:
        return lipschitz_bound_on(self.network, self.operator)

    @property
    def total_bound(self) -> float:
        """Of the whole model, which for some forecasts is more than its network."""
        return self.bound

    def length(self, budget: float) -> float:
        """The largest ℓ2 norm of a perturbation within the budget."""
        entries = len(self.sources) * (self.network.inputs - len(self.network.trusted))
        return budget if self.norm == "l2" else round_up(budget * math.sqrt(entries), 2)

    def rounding(self, budget: float) -> Floats:
        """The rounding error of the clean outputs plus that of any perturbed outputs, [targets]."""
        error = self.outputs.error
        return round_up(2 * error.at_input[self.targets] + self.length(budget) * error.growth[self.targets], 2)

    @cached_property
    def _table(self) -> RowProducts:
        return self.operator.row_products(self.network.total_hops, self.sources)

    @cached_property
    def _row_sums(self) -> Floats:
        """The row sums of |M|^k over the sources, [targets, hops]."""
        ones = np.ones(len(self.sources))
        return propagate_from_sources(self.operator, self.network.total_hops, self.sources, ones, self.targets)

    @np.errstate(over="ignore", invalid="ignore")
    def _slopes(self, rows: Ints, predicted: int | None) -> Floats:
        """Lipschitz bounds in `norm` for the targets at the positions `rows`, [n, outputs]. See `node_slopes`.

        For ℓ∞, every source can spend the whole budget, so the bound is the sum of the sources' gains.
        """
        if self.norm == "l2":
            return node_slopes(self.network, self.operator, self.targets[rows], predicted=predicted, table=self._table)
        gains = source_gains(self.network, self.operator, norm=self.norm, predicted=predicted)
        path_term = self._path_terms(rows, predicted)
        slopes = self._row_sums[rows] @ gains + (0 if path_term is None else path_term.sum(axis=-1))
        return round_up(slopes, len(gains) + len(self.sources))

    def _path_terms(self, rows: Ints, predicted: int | None) -> Floats | None:
        gains = path_gains(self.network, self.targets[rows], norm=self.norm, predicted=predicted)
        return None if gains is None else gains[..., self.sources]

    @cached_property
    def radii(self) -> Floats:
        """The certified radius of each target in `norm`, [targets]."""
        return radii_from_slopes(self._slopes, self.outputs, self.targets, bound=self.bound, length=self.length(1))

    def _box_bounds(self, budget: float) -> OutputBounds:
        """Interval bounds for an ℓ∞ budget, which is a box."""
        sizes = np.zeros_like(self.outputs.inputs)
        sizes[self.sources] = budget
        sizes[:, list(self.network.trusted)] = 0
        return OutputBounds(self.network, self.operator, self.outputs, PerturbationSet(down=sizes, up=sizes))

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def surviving(self, correct: Bools, budget: float) -> int:
        """A lower bound on how many of the `correct` targets keep their class under any perturbation in the budget.

        A target is certified if its radius exceeds the budget. For ℓ∞, interval bounds may certify more. For ℓ2, the
        other targets compete for one budget, which limits how many of them can flip together.
        """
        if not budget:
            return int(correct.sum())
        certified = correct & (self.radii > budget)
        at_risk = correct & (self.radii <= budget)
        if self.norm != "l2":
            return int((certified | (correct & self._box_bounds(budget).stable(self.targets))).sum())
        path_term = None if self.network.linear_path is None else np.zeros((len(self.targets), len(self.sources)))
        weights = np.zeros((len(self.targets), len(self.network.total_hops)))
        min_margins = np.zeros(len(self.targets))
        costs = np.zeros(len(self.targets))
        for predicted, rows, margins in margins_by_class(self.outputs, self.targets):
            error_growth = round_up(MARGIN_FACTOR * budget * self.outputs.error.growth[self.targets[rows], None], 2)
            margins = np.delete(round_down(margins - error_growth, 1), predicted, axis=1)
            gains = np.delete(
                source_gains(self.network, self.operator, norm="l2", predicted=predicted), predicted, axis=1
            )
            min_margins[rows] = margins.min(axis=1)
            if self.operator.pooled:
                slopes = np.delete(self._slopes(rows, predicted), predicted, axis=1)
                costs[rows] = round_down(margins / slopes, 1).min(axis=1).clip(min=0)
            for hop, row in enumerate(gains):
                weights[rows, hop] = round_up(round_up(budget * row, 1) / margins, 1).max(axis=1)
            if path_term is not None and (path_gain := self._path_terms(rows, predicted)) is not None:
                path_changes = round_up(budget * np.delete(path_gain, predicted, axis=1), 1)
                path_term[rows] = round_up(path_changes / margins[..., None], 1).max(axis=1)
        # A target whose margin is within the rounding error counts as flipped.
        at_risk &= min_margins > 0
        # To flip, a target's scores must move by margin / √2. All scores together move by at most bound × budget.
        flips = _max_affordable(min_margins[at_risk] / MARGIN_FACTOR, round_up(self.bound * budget, 1))
        if self.operator.pooled:
            # No two graphs share a node, so each flip takes its own part of the budget.
            flips = min(flips, _max_affordable(costs[at_risk], budget))
        if isinstance(self.operator, SparseOperator):
            rows = np.flatnonzero(at_risk)
            influence = self._influence(
                self.operator, rows, weights[rows], None if path_term is None else path_term[rows]
            )
            flips = min(flips, most_flips(influence, thorough=self.thorough))
        return int(certified.sum() + at_risk.sum()) - flips

    def _influence(self, operator: SparseOperator, rows: Ints, weights: Floats, path_term: Floats | None) -> Influence:
        hops = self.network.total_hops
        if path_term is None and not (hops[-1] > _MAX_SPARSE_HOPS and powers_fit_in_cache(operator, hops)):
            return Influence(operator, hops, self.sources, self.targets[rows], weights)
        return DenseInfluence(operator, hops, self.sources, self.targets[rows], weights, path_term)

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def largest_rmse(self, errors: Floats, scale: Floats, budget: float) -> float:
        """An upper bound on the RMSE under any perturbation in the budget, in raw units.

        It is the smallest of three bounds: every output at its own worst, the global Lipschitz bound, and for ℓ2 the
        bound from the influence matrix.

        Args:
            errors: Bounds on the clean absolute errors in raw units, [targets, outputs]. NaN marks a missing label.
            scale: The model's `output_scale`, [outputs].
        """
        rows, columns = np.nonzero(~np.isnan(errors))
        sizes = round_up(errors + self.rounding(budget)[:, None] * scale, 2)[rows, columns]
        changes = round_up(budget * self._slopes(np.arange(len(errors)), None), 1)
        if self.norm != "l2":
            values = self.outputs.values[self.targets]
            lower, upper = self._box_bounds(budget).of_outputs(self.targets)
            changes = np.fmin(changes, np.maximum(values - lower, upper - values))
        changes = round_up(scale * changes, 2)[rows, columns]
        norms = [
            safe_norm(sizes + changes),
            safe_norm(sizes) + scale[columns].max() * self.bound * self.length(budget),
        ]
        if self.norm == "l2" and isinstance(self.operator, SparseOperator):
            gains = round_up(budget * scale * source_gains(self.network, self.operator, norm="l2"), 2)
            weights = gains.T[columns]
            path_term = self._path_terms(np.arange(len(errors)), None)
            if (output_gain := self.network.output_gain) is not None:
                weights = round_up(weights * np.abs(in_float64(output_gain)[self.targets[rows], columns, None]), 1)
            if path_term is not None:
                path_term = round_up(budget * scale[columns, None] * path_term[rows, columns], 2)
            norms.append(_largest_error(self._influence(self.operator, rows, weights, path_term), sizes))
        return round_up(float(np.fmin.reduce(norms)) / math.sqrt(len(sizes)), 4 * len(sizes) + 8)


def _max_affordable(costs: Floats, total: float) -> int:
    """The size of the largest subset of `costs` whose ℓ2 norm is at most `total`."""
    return int(np.count_nonzero(round_down(np.hypot.accumulate(np.sort(costs)), 4 * len(costs) + 2) <= total))


def _largest_error(influence: Influence, sizes: Floats) -> float:
    """An upper bound on ‖e + K a‖ over ‖a‖ ≤ 1, where e is `sizes` and K is the influence matrix.

    For any p > 0, with z = K p, Cauchy–Schwarz gives (e + K a)² ≤ (e + z) (e + Σ_u K[v, u] a_u² / p_u). So the squared
    norm is at most Σ (e + z) e + max_u (Kᵀ (e + z))_u / p_u. Every step of the power iteration on p gives a sound
    bound, and its fixed point gives the exact maximum.
    """
    guess = np.ones(len(influence.sources))
    best = math.inf
    for _ in range(_MAX_POWER_STEPS):
        guess = np.maximum(guess / np.linalg.norm(guess), 1e-60)
        worst = round_up(sizes + influence.forward(guess), 1)
        gradient = influence.backward(worst[:, None])[:, 0]
        best = min(best, round_up(float(worst @ sizes + (gradient / guess).max()), len(sizes) + 2))
        if best <= (1 + _POWER_TOLERANCE) * (worst @ worst):
            break
        guess = gradient / gradient.max()
    return math.sqrt(best)
