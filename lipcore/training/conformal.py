"""The statistical error band of a regression model, by split conformal prediction. It is not part of a certificate.

The nonconformity score is the absolute error divided by the node's training RMSE. One quantile of it is taken for each
output on the validation set, at the level coverage · (n + 1) / n. The errors within a snapshot are correlated, so n
counts snapshots (Angelopoulos et al., "Conformal Risk Control"). If the split holds out nodes, n counts nodes.
"""

import numpy as np

from lipcore.graph.arrays import Array
from lipcore.graph.graph import TEST, TRAIN, VALIDATION
from lipcore.graph.splits import splits_nodes
from lipcore.models.model import ErrorBand
from lipcore.numerics.rounding import FLOAT32_MAX, Floats
from lipcore.training.setup.plan import TrainingPlan

COVERAGES = (0.5, 0.8, 0.9, 0.95, 0.99)


def fit_error_band(plan: TrainingPlan, predictions: Floats) -> ErrorBand | None:
    """The band for each of `COVERAGES` that the validation set is large enough for, or None if there is none."""
    return error_band(plan, np.abs(predictions - plan.labels.values), plan.examples.split)


def error_band(plan: TrainingPlan, errors: Floats, split: Array) -> ErrorBand | None:
    """From absolute errors [examples, rows, outputs], with NaN for none, and the split of each example and row."""
    training, validation, test = (
        np.where(split[..., None] == part, errors, np.nan) for part in (TRAIN, VALIDATION, TEST)
    )
    squares = np.nansum(training**2, axis=0)
    counts = (~np.isnan(training)).sum(axis=0)
    pooled = squares.sum(axis=0) / counts.sum(axis=0)
    # Each node's RMSE is shrunk toward the pooled one, so that a node with few labels gets no band of zero width.
    node_rmse = np.sqrt((squares + pooled) / (counts + 1) if plan.options.per_node else pooled)
    scale = node_rmse.clip(1e-30, FLOAT32_MAX).astype(np.float32)
    factors = conformal_factors(plan, validation / scale)
    test_coverage = {}
    for coverage, row in factors.items():
        covered = (test <= scale * np.array(row))[~np.isnan(test)]
        test_coverage[coverage] = float(covered.mean()) if len(covered) else None
    return ErrorBand(scale, factors, test_coverage) if factors else None


def conformal_factors(plan: TrainingPlan, scores: Floats) -> dict[float, list[float]]:
    """Each output's quantile of the held-out `scores`, [examples, N, outputs] with NaN for none, by coverage."""
    by_node = plan.graph.x.ndim == 2 or splits_nodes(plan.graph)
    sample_sizes = (~np.isnan(scores)).any(axis=0 if by_node else 1).sum(axis=0)
    columns = [column[~np.isnan(column)] for column in scores.reshape(-1, len(sample_sizes)).T]
    factors = {}
    for coverage in COVERAGES if sample_sizes.all() else ():
        if ((levels := coverage * (sample_sizes + 1) / sample_sizes) <= 1).all():
            pairs = zip(columns, levels, strict=True)
            factors[coverage] = [float(np.quantile(column, level, method="inverted_cdf")) for column, level in pairs]
    return factors
