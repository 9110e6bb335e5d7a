"""An attack's errors for each target alone. A pooled RMSE says little where targets differ in their units."""

import math
from typing import Any

import numpy as np

from lipcore.attacks.state import Finding
from lipcore.graph.arrays import Bools
from lipcore.models.model import Model
from lipcore.numerics.rounding import Floats, round_up, safe_norm

_MAX_TARGETS = 16
"""Each target costs one more certificate for each budget."""


def has_several_targets(model: Model) -> bool:
    """The outputs of a forecast are steps of one target."""
    return not (model.classes or model.options.window) and 1 < len(model.output_units.scale) <= _MAX_TARGETS


def rmse_by_target(errors: Floats, known: Bools) -> Floats:
    """[T] from `errors` [nodes, T], over the `known` labels. It is 0 for a target that has none."""
    columns = zip(errors.T, known.T, strict=True)
    return np.array(
        [safe_norm(column[kept]) / math.sqrt(kept.sum()) if kept.any() else 0.0 for column, kept in columns]
    )


def target_curves(
    model: Model, found: dict[float, list[Finding]], budgets: tuple[float, ...]
) -> list[dict[str, Any]] | None:
    """For each target that has labels: its `name`, its `clean` score, and a `curve` with a row for each budget."""
    # A checkpoint of an earlier release has findings without them.
    if any(finding.by_target is None for findings in found.values() for finding in findings):
        return None
    by_budget = {budget: np.array([one.by_target for one in findings]) for budget, findings in found.items()}
    return [
        {
            "name": model.output_names[target] if model.output_names else None,
            "clean": {"rmse": _pooled(by_budget[0][..., target])["attacked_rmse"]},
            "curve": [{"epsilon": budget, **_pooled(by_budget[budget][..., target])} for budget in budgets],
        }
        for target in np.flatnonzero(by_budget[0][:, 0].sum(axis=0))
    ]


def _pooled(examples: Floats) -> dict[str, float | None]:
    """One target's scores over all examples, from [examples, 3] as in `Finding.by_target`."""
    labels, attacked, certified = examples[examples[:, 0] > 0].T
    weights = np.sqrt(labels / labels.sum())
    is_proven = np.isfinite(certified).all()
    return {
        "certified_rmse": float(round_up(safe_norm(certified * weights), 8 * len(labels) + 8)) if is_proven else None,
        "attacked_rmse": float(safe_norm(attacked * weights)),
    }
