"""The two ridge regressions that a model is compared with. The one over all nodes is also its linear path."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import torch

from lipcore.errors import InputError
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import TRAIN
from lipcore.models.examples import batches, evenly
from lipcore.models.model import Units
from lipcore.networks.base import CPU
from lipcore.numerics.norms import spectral_norm
from lipcore.numerics.rounding import Floats
from lipcore.operators.cache import operator_for
from lipcore.operators.sparse import Normalisation, SparseOperator
from lipcore.training.linear.ridge import Ridge, fit_ridge
from lipcore.training.setup.plan import TrainingPlan, path_fits

_MOST_ENTRIES = 2**24
_MOST_SIDE = 3000
"""Training rows are thinned until the inputs have at most that many entries, and a side of at most this length."""

_CLEAR_GAIN = 0.8
"""By default, a linear path must bring the validation RMSE of the local regression down to this share."""

_LEAST_REMAINDER = 1e-4
"""In deviations of a target. Smaller errors are near float32's own."""

_PATH_SHARE = {"numbers": 0.95, "classes": 0.5}
"""The most of a bound that the path may take from the layers."""

_CLASS_SCORE = 2.0
"""The path's score for a class that it is sure of."""


class Regression(ABC):
    """From standardised inputs to standardised targets, or to 1 for a node's class and 0 for the others."""

    name: str

    def __init__(self, plan: TrainingPlan, *, cases: int, width: int) -> None:
        """One example gives `cases` rows of `width` inputs."""
        self.plan = plan
        most = max(min(_MOST_ENTRIES // width, _MOST_SIDE if width > _MOST_SIDE else _MOST_ENTRIES), 1)
        training, self.held_out = (self._cases(part, most, cases) for part in (TRAIN, plan.examples.judging))
        self.ridge = fit_ridge(training, self.held_out, targets=plan.labels.outputs)
        squares = [
            (self(rows) - self._targets(rows, plan.examples.judging)) ** 2
            for rows in batches(self._usable(plan.examples.judging), plan.graph.nodes * width // cases)
        ]
        self.error = float(np.sqrt(np.nanmean(np.concatenate(squares))))

    @abstractmethod
    def _design(self, rows: Ints, kept: Ints) -> Floats:
        """The inputs of some of these examples' cases, a row for each."""

    @abstractmethod
    def __call__(self, rows: Ints) -> Floats:
        """[B, N, outputs]"""

    def _targets(self, rows: Ints, part: int) -> Floats:
        plan = self.plan
        values = plan.labels.values[rows]
        targets = np.eye(plan.labels.outputs)[values] if plan.labels.classes else plan.outputs.standardise(values)
        return np.where(plan.examples.split[rows, :, None] == part, targets, np.nan).astype(np.float64)

    def _usable(self, part: int) -> Ints:
        return self.plan.examples.holding(part)

    def _cases(self, part: int, most: int, cases: int) -> tuple[Floats, Floats]:
        rows = evenly(self._usable(part), max(most // cases, 1))
        targets = self._targets(rows, part).reshape(len(rows) * cases, -1)
        kept = evenly(np.flatnonzero(~np.isnan(targets).all(axis=1)), most)
        return self._design(rows, kept), targets[kept]


class LocalRegression(Regression):
    name = "each node's readings and its neighbours', with shared weights"

    def __init__(self, plan: TrainingPlan) -> None:
        operator = operator_for(plan.graph.edges, Normalisation("sym", None))
        assert isinstance(operator, SparseOperator)
        self._matrix = operator.matrix
        if not plan.readout.per_node:
            self.name = f"the {plan.options.pooling} over each graph of its nodes' readings and their neighbours'"
        super().__init__(plan, cases=plan.examples.split.shape[1], width=2 * plan.examples.layout.columns)

    def _design(self, rows: Ints, kept: Ints) -> Floats:
        examples, nodes = np.divmod(kept, self.plan.examples.split.shape[1])
        chosen = np.split(nodes, np.searchsorted(examples, np.arange(1, len(rows))))
        return np.concatenate([self._at(*pair) for pair in zip(self.plan.standard_inputs(rows), chosen, strict=True)])

    def _at(self, inputs: Array, chosen: Ints) -> Floats:
        """The design at some nodes, or graphs, of one example."""
        if not self.plan.readout.per_node:
            return self._pool(np.hstack([inputs, self._matrix @ inputs]))[chosen]
        matrix = self._matrix if len(chosen) == len(inputs) else self._matrix[chosen]
        parts = np.array_split(inputs, min(_pieces(inputs), inputs.shape[1]), axis=1)
        return np.hstack([inputs[chosen], *(matrix @ part.astype(np.float64) for part in parts)])

    def __call__(self, rows: Ints) -> Floats:
        """The weights come first, so that the sparse product is as narrow as the outputs."""
        ridge = self.ridge
        fitted = []
        weights = np.hstack(np.split(ridge.weights, 2))
        for inputs in self.plan.standard_inputs(rows):
            both = np.concatenate([part @ weights for part in np.array_split(inputs, _pieces(inputs))])
            own, passed = np.split(both, 2, axis=1)
            fitted.append(self._pool(own + self._matrix @ passed))
        return np.stack(fitted) + (ridge.output_mean - ridge.input_mean @ ridge.weights)

    def _pool(self, values: Floats) -> Floats:
        return self.plan.operator.pool(CPU, torch.float64)(torch.from_numpy(values)).numpy()


def _pieces(inputs: Array) -> int:
    """Into how many to cut them, so that no float64 copy is large."""
    return 1 + inputs.size // _MOST_ENTRIES


class WholeRegression(Regression):
    name = "the readings of all nodes"

    def __init__(self, plan: TrainingPlan) -> None:
        super().__init__(plan, cases=1, width=plan.graph.nodes * plan.examples.layout.columns)

    def _design(self, rows: Ints, kept: Ints) -> Floats:
        return self.plan.standard_inputs(rows[kept]).reshape(len(kept), -1).astype(np.float64)

    def __call__(self, rows: Ints) -> Floats:
        return self.ridge(self._design(rows, np.arange(len(rows)))).reshape(len(rows), -1, self.plan.labels.outputs)

    def _usable(self, part: int) -> Ints:
        """A mean in place of one reading spoils every output here, so such examples are left out if they are few."""
        examples = self.plan.examples
        rows = super()._usable(part)
        if (missing := examples.graph.missing) is None:
            return rows
        seen = np.append(0, (missing & ~missing.all(axis=0)).any(axis=(1, 2)).cumsum())
        whole = rows[seen[examples.ends[rows] + 1] == seen[examples.ends[rows] + 1 - examples.layout.window]]
        return whole if 2 * len(whole) >= len(rows) else rows


def regressions(plan: TrainingPlan) -> tuple[LocalRegression, WholeRegression | None]:
    fits = plan.options.per_node and path_fits(plan.graph.nodes, plan.examples.layout.columns, plan.labels.outputs)
    return LocalRegression(plan), WholeRegression(plan) if fits else None


def with_linear_path(plan: TrainingPlan, local: LocalRegression, whole: WholeRegression | None) -> TrainingPlan:
    """Decide on a linear path, and fit it. The layers then learn what it leaves, in units of that remainder."""
    options = plan.options
    classes = plan.labels.classes
    if plan.graph.x.ndim == 2:
        return plan
    helps = (
        whole is not None
        and options.task == "node_regression"
        and not options.solver
        and whole.error + _LEAST_REMAINDER < _CLEAR_GAIN * local.error
    )
    if whole is None or not (helps if options.linear_path is None else options.linear_path):
        return replace(plan, options=replace(options, linear_path=False))
    nodes = plan.graph.nodes
    ridge = whole.ridge
    trusted = np.tile(plan.trusted, plan.graph.nodes)
    rows = np.tile(1 / plan.inputs.spread, nodes)
    columns = np.tile(plan.outputs.spread, nodes) * (_CLASS_SCORE if classes else 1)
    path = rows[:, None] * ridge.weights * columns
    if isinstance(options.lipschitz_bound, float) and path[~trusted].any():
        exposed = replace(ridge, weights=ridge.weights[~trusted], basis=ridge.basis[~trusted])
        limit = _PATH_SHARE["classes" if classes else "numbers"] * options.lipschitz_bound
        path[~trusted] = exposed.capped(rows[~trusted], columns, limit)
    if not np.abs(path).max() < np.finfo(np.float32).max:
        raise InputError('The linear path does not fit in float32 in these units. Use the scales "standard".')
    stored = path.astype(np.float32)
    norm = spectral_norm(stored[~trusted].astype(np.float64))
    plan = replace(plan, options=replace(options, linear_path=True), path=stored, path_norm=norm)
    if classes:
        return plan
    return _with_remainder(plan, whole, replace(ridge, weights=path / rows[:, None] / columns))


def _with_remainder(plan: TrainingPlan, whole: WholeRegression, fitted: Ridge) -> TrainingPlan:
    outputs = plan.outputs
    (inputs, targets) = whole.held_out
    left = (targets - fitted(inputs)).reshape(-1, plan.labels.outputs)
    share = np.sqrt(np.nansum(left**2, axis=0) / np.maximum((~np.isnan(left)).sum(axis=0), 1)).clip(_LEAST_REMAINDER, 1)
    intercept = fitted(np.zeros(inputs.shape[1])).reshape(plan.graph.nodes, -1)
    units = Units((outputs.units.offset + intercept * outputs.deviation).astype(np.float32), outputs.units.scale)
    outputs = replace(outputs, units=units, deviation=outputs.deviation * share)
    return replace(plan, outputs=outputs, remainder=float(np.sqrt(np.mean(share**2))))
