"""The scores of a stored model on each part of the split, from the same forward pass that serves it."""

from typing import Any

import numpy as np
import torch

from lipcore.graph.splits import PARTS
from lipcore.models.model import Model
from lipcore.rounding import Floats
from lipcore.serving import serve
from lipcore.train.plan import Plan


def measure_metrics(model: Model, plan: Plan, device: torch.device) -> dict[str, dict[str, Any] | None]:
    """Accuracy from 0 to 1, or errors in raw units. A part with no labelled node has no score."""
    served = serve(model, plan.graph.edges, plan.graph.x, device=device)
    outputs = served.values
    metrics: dict[str, dict[str, Any] | None] = {}
    for name, part in PARTS.items():
        rows = plan.rows(part)
        truth = plan.labels.values[rows]
        if not len(rows):
            metrics[name] = None
        elif model.classes:
            metrics[name] = {
                "nodes": len(rows),
                "accuracy": float((served.classes[rows] == truth).mean()),
            }
        else:
            errors = model.output_units.offset + model.output_units.scale * outputs[rows] - truth
            names = model.output_names or [None] * errors.shape[1]
            each = [{"name": target, **_sizes(column)} for target, column in zip(names, errors.T, strict=True)]
            metrics[name] = {"nodes": len(rows), **_sizes(errors), "per_output": each}
    return metrics


def _sizes(errors: Floats) -> dict[str, float | None]:
    known = errors[~np.isnan(errors)]
    if not len(known):
        return {"rmse": None, "mae": None}
    return {"rmse": float(np.sqrt(np.mean(known**2))), "mae": float(np.abs(known).mean())}
