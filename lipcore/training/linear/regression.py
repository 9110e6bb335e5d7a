"""Two ridge regressions that serve as baselines: one on each node's neighbourhood, and one on all nodes at once.

The second can also become the model's linear path, a dense skip connection from all inputs to all outputs.
"""

import copy
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from scipy import sparse

from lipcore.errors import InputError
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import TRAIN
from lipcore.models.examples import Examples, batches, evenly
from lipcore.models.model import Units
from lipcore.networks.base import CPU
from lipcore.numerics.norms import spectral_norm
from lipcore.numerics.rounding import Floats
from lipcore.operators.cache import operator_for
from lipcore.operators.sparse import Normalisation, SparseOperator
from lipcore.training.linear.ridge import Ridge, fit_ridge
from lipcore.training.setup.plan import TrainingPlan, path_fits

_MAX_ENTRIES = 2**24
_MAX_SIDE = 3000
"""Training rows are subsampled until the design matrix has at most that many entries, and this shorter side."""

_REQUIRED_ERROR_RATIO = 0.8
"""By default, a linear path is used only if its validation RMSE is under this fraction of the local regression's."""

_MIN_REMAINDER = 1e-4
"""In standard deviations of a target. Smaller errors are close to float32's rounding."""

_PATH_FRACTION = {"regression": 0.95, "classification": 0.5}
"""The largest fraction of the bound that the linear path may take from the layers."""

_CLASS_LOGIT = 2.0
"""The linear path's logit for a class that it predicts with certainty."""


class Regression(ABC):
    """Maps standardised inputs to standardised targets, or to one-hot classes."""

    name: str

    def __init__(self, plan: TrainingPlan, *, samples: int, width: int) -> None:
        """One example gives `samples` rows of `width` inputs."""
        self.plan = plan
        max_samples = max(min(_MAX_ENTRIES // width, _MAX_SIDE if width > _MAX_SIDE else _MAX_ENTRIES), 1)
        training, self.validation = (
            self._samples(part, max_samples, samples) for part in (TRAIN, plan.examples.judging)
        )
        self.ridge = fit_ridge(training, self.validation, targets=plan.labels.outputs)
        squares = [
            (self(rows) - self._targets(rows, plan.examples.judging)) ** 2
            for rows in batches(self._usable(plan.examples.judging), plan.graph.nodes * width // samples)
        ]
        self.error = float(np.sqrt(np.nanmean(np.concatenate(squares))))

    def on(self, examples: Examples) -> Self:
        """The same fitted regression, for the inputs of other data."""
        other = copy.copy(self)
        other.plan = replace(self.plan, examples=examples)
        return other

    @abstractmethod
    def _design(self, rows: Ints, kept: Ints) -> Floats:
        """The design matrix for the samples `kept` of the examples `rows`."""

    @abstractmethod
    def __call__(self, rows: Ints) -> Floats:
        """The predictions for the examples `rows`, [B, N, outputs]."""

    def _targets(self, rows: Ints, part: int) -> Floats:
        plan = self.plan
        values = plan.labels.values[rows]
        targets = np.eye(plan.labels.outputs)[values] if plan.labels.classes else plan.outputs.standardise(values)
        return np.where(plan.examples.split[rows, :, None] == part, targets, np.nan).astype(np.float64)

    def _usable(self, part: int) -> Ints:
        return self.plan.examples.holding(part)

    def _samples(self, part: int, max_samples: int, samples: int) -> tuple[Floats, Floats]:
        rows = evenly(self._usable(part), max(max_samples // samples, 1))
        targets = self._targets(rows, part).reshape(len(rows) * samples, -1)
        kept = evenly(np.flatnonzero(~np.isnan(targets).all(axis=1)), max_samples)
        return self._design(rows, kept), targets[kept]


class LocalRegression(Regression):
    """Regresses each node's targets on [X, M X], with weights that all nodes share."""

    name = "each node's readings and its neighbours', with shared weights"

    def __init__(self, plan: TrainingPlan) -> None:
        if not plan.readout.per_node:
            self.name = f"the {plan.options.pooling} over each graph of its nodes' readings and their neighbours'"
        super().__init__(plan, samples=plan.examples.split.shape[1], width=2 * plan.examples.layout.columns)

    @property
    def _matrix(self) -> sparse.csr_array:
        operator = operator_for(self.plan.graph.edges, Normalisation("sym", None))
        assert isinstance(operator, SparseOperator)
        return operator.matrix

    def _design(self, rows: Ints, kept: Ints) -> Floats:
        examples, nodes = np.divmod(kept, self.plan.examples.split.shape[1])
        chosen = np.split(nodes, np.searchsorted(examples, np.arange(1, len(rows))))
        return np.concatenate(
            [self._design_at(*pair) for pair in zip(self.plan.standard_inputs(rows), chosen, strict=True)]
        )

    def _design_at(self, inputs: Array, chosen: Ints) -> Floats:
        """The design at some nodes, or graphs, of one example."""
        if not self.plan.readout.per_node:
            return self._pool(np.hstack([inputs, self._matrix @ inputs]))[chosen]
        matrix = self._matrix if len(chosen) == len(inputs) else self._matrix[chosen]
        parts = np.array_split(inputs, min(_chunk_count(inputs), inputs.shape[1]), axis=1)
        return np.hstack([inputs[chosen], *(matrix @ part.astype(np.float64) for part in parts)])

    def __call__(self, rows: Ints) -> Floats:
        """The weights come first, so that the sparse product is as narrow as the outputs."""
        ridge = self.ridge
        fitted = []
        weights = np.hstack(np.split(ridge.weights, 2))
        for inputs in self.plan.standard_inputs(rows):
            both = np.concatenate([part @ weights for part in np.array_split(inputs, _chunk_count(inputs))])
            root, neighbours = np.split(both, 2, axis=1)
            fitted.append(self._pool(root + self._matrix @ neighbours))
        return np.stack(fitted) + (ridge.output_mean - ridge.input_mean @ ridge.weights)

    def _pool(self, values: Floats) -> Floats:
        return self.plan.operator.pool(CPU, torch.float64)(torch.from_numpy(values)).numpy()


def _chunk_count(inputs: Array) -> int:
    """The number of chunks that keeps each float64 copy small."""
    return 1 + inputs.size // _MAX_ENTRIES


class WholeRegression(Regression):
    """Regresses the targets of all nodes on the features of all nodes. One snapshot is one sample."""

    name = "the readings of all nodes"

    def __init__(self, plan: TrainingPlan) -> None:
        super().__init__(plan, samples=1, width=plan.graph.nodes * plan.examples.layout.columns)

    def _design(self, rows: Ints, kept: Ints) -> Floats:
        return self.plan.standard_inputs(rows[kept]).reshape(len(kept), -1).astype(np.float64)

    def __call__(self, rows: Ints) -> Floats:
        return self.ridge(self._design(rows, np.arange(len(rows)))).reshape(len(rows), -1, self.plan.labels.outputs)

    def _usable(self, part: int) -> Ints:
        """One imputed feature affects every output, so examples with missing values are dropped if they are few."""
        examples = self.plan.examples
        rows = super()._usable(part)
        if (missing := examples.graph.missing) is None:
            return rows
        missing_so_far = np.append(0, (missing & ~missing.all(axis=0)).any(axis=(1, 2)).cumsum())
        complete = rows[
            missing_so_far[examples.ends[rows] + 1] == missing_so_far[examples.ends[rows] + 1 - examples.layout.window]
        ]
        return complete if 2 * len(complete) >= len(rows) else rows


def regressions(plan: TrainingPlan) -> tuple[LocalRegression, WholeRegression | None]:
    fits = plan.options.per_node and path_fits(plan.graph.nodes, plan.examples.layout.columns, plan.labels.outputs)
    return LocalRegression(plan), WholeRegression(plan) if fits else None


def with_linear_path(plan: TrainingPlan, local: LocalRegression, all_nodes: WholeRegression | None) -> TrainingPlan:
    """Decides whether to use a linear path, and fits it. The layers then learn its residual, standardised again."""
    options = plan.options
    classes = plan.labels.classes
    if plan.graph.x.ndim == 2:
        return plan
    helps = (
        all_nodes is not None
        and options.task == "node_regression"
        and not options.solver
        and all_nodes.error + _MIN_REMAINDER < _REQUIRED_ERROR_RATIO * local.error
    )
    if all_nodes is None or not (helps if options.linear_path is None else options.linear_path):
        return replace(plan, options=replace(options, linear_path=False))
    nodes = plan.graph.nodes
    ridge = all_nodes.ridge
    trusted = np.tile(plan.trusted, plan.graph.nodes)
    rows = np.tile(1 / plan.inputs.spread, nodes)
    columns = np.tile(plan.outputs.spread, nodes) * (_CLASS_LOGIT if classes else 1)
    path = rows[:, None] * ridge.weights * columns
    if isinstance(options.lipschitz_bound, float) and path[~trusted].any():
        untrusted = replace(ridge, weights=ridge.weights[~trusted], basis=ridge.basis[~trusted])
        limit = _PATH_FRACTION["classification" if classes else "regression"] * options.lipschitz_bound
        path[~trusted] = untrusted.capped(rows[~trusted], columns, limit)
    if not np.abs(path).max() < np.finfo(np.float32).max:
        raise InputError('The linear path does not fit in float32 in these units. Use the scales "standard".')
    stored = path.astype(np.float32)
    norm = spectral_norm(stored[~trusted].astype(np.float64))
    plan = replace(plan, options=replace(options, linear_path=True), path=stored, path_norm=norm)
    if classes:
        return plan
    return _with_remainder(plan, all_nodes, replace(ridge, weights=path / rows[:, None] / columns))


def _with_remainder(plan: TrainingPlan, all_nodes: WholeRegression, fitted: Ridge) -> TrainingPlan:
    outputs = plan.outputs
    inputs, targets = all_nodes.validation
    residuals = (targets - fitted(inputs)).reshape(-1, plan.labels.outputs)
    fraction = np.sqrt(np.nansum(residuals**2, axis=0) / np.maximum((~np.isnan(residuals)).sum(axis=0), 1)).clip(
        _MIN_REMAINDER, 1
    )
    intercept = fitted(np.zeros(inputs.shape[1])).reshape(plan.graph.nodes, -1)
    units = Units((outputs.units.offset + intercept * outputs.deviation).astype(np.float32), outputs.units.scale)
    outputs = replace(outputs, units=units, deviation=outputs.deviation * fraction)
    return replace(plan, outputs=outputs, remainder=float(np.sqrt(np.mean(fraction**2))))
