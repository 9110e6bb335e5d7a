"""Fits the consensus: a ridge regression for each group of peers, and then the margin round their estimates."""

import math
from dataclasses import replace

import numpy as np
import torch

from lipcore.certification.certifier import certifier_for
from lipcore.errors import InputError
from lipcore.forecasting.consensus import Consensus, combine
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import TRAIN
from lipcore.models.examples import batches, evenly
from lipcore.models.model import Model
from lipcore.numerics.rounding import Floats
from lipcore.training.forecasting.history import FeatureHistory
from lipcore.training.setup.plan import TrainingPlan

GROUP_SIZE = 8
PEER_STEPS = 12
"""The most peers in a group, and the most steps of each that an estimate reads."""

_RIDGES = (0.003, 0.01, 0.03, 0.1, 0.3)
"""The penalties that are tried, as shares of each regressor's variance."""

_BOUND_SHARE = 0.8
"""Under a Lipschitz bound, the most that the estimates may take of it. The network then has 0.6 of it."""

_MAX_ROWS = 2**19
"""Windows times nodes."""

_MARGINS = np.concatenate([[0], np.geomspace(0.05, 20, 24)])
"""In units of the RMSE of the network's own forecast at that node."""

_PRICES = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32)
_FLOORS = (0.1, 0.2, 0.3, 0.45, 0.7, 1.0, 1.5)
_ALLOWED_LOSS = 0.02
"""The share of the best validation RMSE that is given up for a smaller margin."""


def fit_consensus(plan: TrainingPlan, history: FeatureHistory) -> Consensus:
    """With a margin of 0."""
    groups = 2 * plan.options.faults
    size = min(GROUP_SIZE, (plan.graph.nodes - 1) // groups)
    ranked = history.most_correlated(groups * size)[0].reshape(-1, size, groups)
    # Every second round is dealt backwards, so that no group gets the best peer of each round.
    ranked[:, 1::2] = ranked[:, 1::2, ::-1].copy()
    peers = np.ascontiguousarray(ranked.swapaxes(1, 2))
    columns = np.arange(plan.examples.layout.columns)[plan.examples.layout.steps_of(history.feature)][-PEER_STEPS:]
    regression = _GroupRegression(plan, peers, columns)
    ridge = min(_RIDGES, key=regression.validation_error)
    consensus = regression.consensus(ridge)
    limit = plan.options.lipschitz_bound
    while isinstance(limit, float) and consensus.norm > _BOUND_SHARE * limit:
        ridge *= max(1.5, consensus.norm / (_BOUND_SHARE * limit))
        consensus = regression.consensus(ridge)
    return consensus


def _sample(plan: TrainingPlan, part: int) -> Ints:
    return evenly(plan.examples.holding(part), max(_MAX_ROWS // plan.graph.nodes, 64))


class _GroupRegression:
    """Of each peer it reads the latest step, the mean of the three before, and the mean of the rest.

    Each node's regressions take the windows in which it has every label. All arithmetic is in standard units.
    """

    def __init__(self, plan: TrainingPlan, peers: Ints, columns: Ints) -> None:
        self._plan = plan
        self._peers = peers
        self._columns = columns
        ages = np.arange(len(columns))[::-1]
        spans = [span for span in (ages == 0, (ages > 0) & (ages < 4), ages >= 4) if span.any()]
        self._basis = np.stack([span / span.sum() for span in spans], axis=1)
        self._training = self._moments(TRAIN)
        self._validation = self._moments(plan.examples.judging)

    def _moments(self, part: int) -> tuple[Floats, Floats]:
        """XᵀX as [N, G, R, R] and XᵀY as [N, G, R, T]. The last of the R regressors is the constant 1."""
        plan = self._plan
        rows = _sample(plan, part)
        inputs = [plan.standard_inputs(some) for some in batches(rows, plan.graph.nodes * plan.examples.layout.columns)]
        summaries = np.concatenate([some[..., self._columns] @ self._basis for some in inputs]).swapaxes(0, 1)
        targets = plan.outputs.standardise(plan.labels.values[rows]).swapaxes(0, 1).astype(np.float64)
        usable = np.asarray((plan.examples.split[rows] == part).T & ~np.isnan(targets).any(axis=-1))
        grams = []
        crosses = []
        for nodes in batches(np.arange(plan.graph.nodes), len(rows) * self._peers[0].size):
            design = (
                summaries[self._peers[nodes]].swapaxes(2, 3).reshape(len(nodes), self._peers.shape[1], len(rows), -1)
            )
            design = np.concatenate([design, np.ones_like(design[..., :1])], axis=-1) * usable[nodes, None, :, None]
            grams.append(design.swapaxes(-1, -2) @ design)
            crosses.append(design.swapaxes(-1, -2) @ np.nan_to_num(targets[nodes, None]))
        return np.concatenate(grams), np.concatenate(crosses)

    def _solve(self, ridge: float) -> Floats:
        gram, cross = self._training
        penalty = ridge * (np.einsum("ngrr->ngr", gram) + 1e-3 * gram[..., -1:, -1])
        penalty[..., -1] = 0
        return np.asarray(np.linalg.solve(gram + (penalty + 1e-6)[..., None] * np.eye(gram.shape[-1]), cross))

    def validation_error(self, ridge: float) -> float:
        """The squared error, less a constant."""
        gram, cross = self._validation
        weights = self._solve(ridge)
        return float((weights * (gram @ weights - 2 * cross)).sum())

    def consensus(self, ridge: float) -> Consensus:
        plan = self._plan
        solved = self._solve(ridge) * plan.outputs.spread
        by_span = solved[:, :, :-1].reshape(*self._peers.shape, self._basis.shape[1], -1)
        weights = (self._basis / plan.inputs.spread[self._columns, None]) @ by_span
        if not np.abs(solved).max() + np.abs(weights).max() < np.finfo(np.float32).max:
            raise InputError('The estimates of faults do not fit in float32 in these units. Use the scales "standard".')
        return Consensus(
            peers=self._peers,
            columns=self._columns,
            weights=weights.astype(np.float32),
            bias=solved[:, :, -1].astype(np.float32),
            margin=np.zeros((plan.graph.nodes, plan.labels.outputs), np.float32),
        )


def with_margin(model: Model, plan: TrainingPlan, device: torch.device) -> Model:
    """The model with the narrowest margin that costs little accuracy on the validation part.

    Each candidate gives a node the margin that minimises its training error plus a price for the margin, but at least a
    floor. So a node whose peers say little about it gets a large margin, and with that a wide interval.
    """
    assert model.forecast_parts is not None
    training = _Outcomes(model, plan, TRAIN, device)
    validation = _Outcomes(model, plan, plan.examples.judging, device)
    own_error = training.squared_error(np.full(1, np.inf))
    own_error += 1e-3 * own_error.mean() + 1e-60
    unit = np.sqrt(own_error)
    errors = np.stack([training.squared_error(margin * unit) / own_error for margin in _MARGINS]).mean(axis=-1)
    choices = [_MARGINS[(errors + price * _MARGINS[:, None]).argmin(axis=0), None] for price in _PRICES]
    candidates = [np.maximum(choice, floor) * unit for choice in choices for floor in _FLOORS]
    scores = [math.sqrt(validation.squared_error(margin).mean()) for margin in candidates]
    good = [
        margin for margin, score in zip(candidates, scores, strict=True) if score <= (1 + _ALLOWED_LOSS) * min(scores)
    ]
    margin = min(good, key=np.mean).astype(np.float32)
    return replace(model, forecast_parts=model.forecast_parts.with_margin(margin))


class _Outcomes:
    """The network's forecasts, the estimates and the labels of some windows, in the network's units."""

    def __init__(self, model: Model, plan: TrainingPlan, part: int, device: torch.device) -> None:
        rows = evenly(_sample(plan, part), 512)
        certifier = certifier_for(model, plan.graph)
        own = []
        middles = []
        for some in batches(rows, plan.graph.nodes * model.network.widest):
            evaluation = certifier.evaluate(plan.raw_inputs(some), device)
            assert evaluation.proof is not None and evaluation.estimates is not None
            own.append(evaluation.proof.outputs.values)
            faults = evaluation.estimates.shape[-2] // 2
            middles.append(np.sort(evaluation.estimates, axis=-2)[..., faults - 1 : faults + 1, :])
        self._own = np.concatenate(own)
        self._middle_estimates = np.concatenate(middles)
        self._truth = model.output_units.apply(plan.labels.values[rows])
        self._known = (plan.examples.split[rows] == part)[..., None] & ~np.isnan(self._truth)

    def squared_error(self, margin: Array) -> Floats:
        """[N, T]: the mean over the windows."""
        errors = np.where(self._known, combine(self._own, self._middle_estimates, margin) - self._truth, 0)
        return np.asarray((errors**2).sum(axis=0) / np.maximum(self._known.sum(axis=0), 1))
