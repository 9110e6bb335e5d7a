"""The held-out error band, by split conformal prediction. It is statistical, and no part of a certificate.

Each error is divided by its node's training RMSE, and one quantile per output is taken on the validation part. The
nodes of a snapshot err together, so n counts snapshots, and the quantile's level is coverage · (n + 1) / n
(Angelopoulos et al., "Conformal Risk Control"). Where the split holds nodes out, n counts nodes.
"""

import numpy as np

from lipcore.graph.graph import TEST, TRAIN, VALIDATION
from lipcore.graph.splits import splits_nodes
from lipcore.models.model import ErrorBand
from lipcore.numerics.rounding import FLOAT32_MAX, Floats
from lipcore.training.setup.plan import TrainingPlan

COVERAGES = (0.5, 0.8, 0.9, 0.95, 0.99)


def fit_band(plan: TrainingPlan, answers: Floats) -> ErrorBand | None:
    """It has each coverage that the validation part is large enough for."""
    sizes = np.abs(answers - plan.labels.values)
    training, validation, test = (
        np.where(plan.examples.split[..., None] == part, sizes, np.nan) for part in (TRAIN, VALIDATION, TEST)
    )
    squares = np.nansum(training**2, axis=0)
    counts = (~np.isnan(training)).sum(axis=0)
    pooled = squares.sum(axis=0) / counts.sum(axis=0)
    # One pooled error for each node keeps a node with few labels from getting a band of nothing.
    spread = np.sqrt((squares + pooled) / (counts + 1) if plan.options.per_node else pooled)
    scale = spread.clip(1e-30, FLOAT32_MAX).astype(np.float32)
    by_node = plan.graph.x.ndim == 2 or splits_nodes(plan.graph)
    cases = (~np.isnan(validation)).any(axis=0 if by_node else 1).sum(axis=0)
    ratios = [column[~np.isnan(column)] for column in (validation / scale).reshape(-1, len(cases)).T]
    factors = {}
    held = {}
    for coverage in COVERAGES if cases.all() else ():
        if ((levels := coverage * (cases + 1) / cases) <= 1).all():
            pairs = zip(ratios, levels, strict=True)
            factors[coverage] = [float(np.quantile(column, level, method="inverted_cdf")) for column, level in pairs]
            inside = (test <= scale * np.array(factors[coverage]))[~np.isnan(test)]
            held[coverage] = float(inside.mean()) if len(inside) else None
    return ErrorBand(scale, factors, held) if factors else None
