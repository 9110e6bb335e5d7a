"""Fits the imputer: each node's donors, the limit past which a reading is suspect, and the age of a useful reading."""

from dataclasses import replace

import numpy as np

from lipcore.forecasting.imputation import MAX_DONORS, Donors, Imputer
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import TRAIN
from lipcore.models.examples import batches
from lipcore.numerics.rounding import FLOAT32_MAX, Floats
from lipcore.training.forecasting.history import FeatureHistory
from lipcore.training.setup.plan import TrainingPlan

_RIDGE = 0.05
"""The share of each donor's variance that is added to it, as if that much were noise."""

_RECENT_STEPS = 2
"""A node's own reading is always preferred to its donors while it is this recent."""

_SUSPECT_SHARE = 1e-3
_MIN_SUSPECT_DEVIATIONS = 5.0
"""About that share of held-out readings is suspect, but none within this many deviations of its estimate."""


def fit_imputer(plan: TrainingPlan, *, has_peers: bool) -> Imputer:
    window = plan.examples.layout.window
    histories = [FeatureHistory(plan, feature) for feature in range(plan.graph.features)]
    if not has_peers:
        return Imputer(max_age=np.full(len(histories), window))
    nodes, covariance, cross_covariance = map(np.stack, zip(*map(_moments, histories), strict=True))
    donors = Donors(nodes=nodes, covariance=covariance, cross_covariance=cross_covariance, suspect_limit=np.empty(0))
    limits = np.stack([_suspect_limit(history, donors) for history in histories])
    ages = [_max_age(history, donors, window) for history in histories]
    return Imputer(max_age=np.array(ages), donors=replace(donors, suspect_limit=limits))


def _moments(history: FeatureHistory) -> tuple[Ints, Array, Array]:
    """The fields of `Donors` for one feature."""
    series = history.training
    count = min(MAX_DONORS, len(series) - 1)
    donors, _ = history.most_correlated(count)
    moments = []
    for rows in batches(np.arange(len(series)), series.shape[1]):
        together = series[np.column_stack([rows, donors[rows]])]
        moments.append(together @ together.swapaxes(1, 2) / series.shape[1])
    joint = np.concatenate(moments)
    covariance = (joint[:, 1:, 1:] + joint[:, 1:, 1:].swapaxes(1, 2)) / 2
    variances = np.einsum("ndd->nd", covariance)
    variances += _RIDGE * variances + 1e-6 * (1 + variances.max(axis=1, keepdims=True))
    return donors, covariance.astype(np.float32), joint[:, 0, 1:].astype(np.float32)


def _residuals(history: FeatureHistory, donors: Donors, snapshots: Ints) -> Floats:
    """[snapshots, N]: each reading less what its donors say, or NaN."""
    parts = [history.at(rows) for rows in batches(snapshots, donors.nodes[0].size // 4 + 1)]
    return np.concatenate([part - donors.conditional_mean(np.nan_to_num(part), history.feature) for part in parts])


def _held_out(history: FeatureHistory) -> Ints:
    snapshots = history.snapshots(history.plan.examples.judging)
    return snapshots if len(snapshots) else history.snapshots(TRAIN)


def _suspect_limit(history: FeatureHistory, donors: Donors) -> Array:
    """[N]. A node with few readings, or none, takes the deviation that is usual over all nodes."""
    squares = _residuals(history, donors, history.snapshots(TRAIN)) ** 2
    usual = max(_mean(squares), 1e-6)
    deviations = np.sqrt((np.nansum(squares, axis=0) + usual) / (np.count_nonzero(~np.isnan(squares), axis=0) + 1))
    scores = np.abs(_residuals(history, donors, _held_out(history))) / deviations
    factor = max(_MIN_SUSPECT_DEVIATIONS, np.quantile(np.nan_to_num(scores), 1 - _SUSPECT_SHARE))
    return np.asarray((factor * history.deviation * deviations).clip(1e-30, FLOAT32_MAX), np.float32)


def _max_age(history: FeatureHistory, donors: Donors, window: int) -> int:
    """The most steps for which repeating a reading has a smaller held-out error than the donors have."""
    snapshots = _held_out(history)
    readings = history.at(snapshots)
    donors_error = _mean(_residuals(history, donors, snapshots) ** 2)
    age = min(_RECENT_STEPS, window)
    while age < window and _mean((readings - history.at(np.maximum(snapshots - age - 1, 0))) ** 2) <= donors_error:
        age += 1
    return age


def _mean(values: Floats) -> float:
    return float(np.nansum(values) / max(int(np.count_nonzero(~np.isnan(values))), 1))
