"""The accuracy or errors of a stored model, from the forward pass that serves it, and those of the baselines."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from lipcore.certification.certifier import certifier_for
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.graph import TRAIN, UNLABELLED, Labels
from lipcore.graph.splits import PARTS
from lipcore.models.examples import batches
from lipcore.models.input_layout import find_feature
from lipcore.models.model import Model
from lipcore.numerics.rounding import Floats
from lipcore.training.linear.regression import Regression
from lipcore.training.setup.plan import TrainingPlan

Metrics = dict[str, dict[str, Any] | None]


def _map_examples(plan: TrainingPlan, function: Callable[[Ints], Array], width: int) -> Array:
    return np.concatenate(
        [function(rows) for rows in batches(np.arange(len(plan.examples.ends)), plan.graph.nodes * width)]
    )


def predict_labels(model: Model, plan: TrainingPlan, device: torch.device) -> Array:
    """Predictions in the shape of the labels: class indices, or regression outputs in raw units."""
    certifier = certifier_for(model, plan.graph)

    def predict_batch(rows: Ints) -> Array:
        if plan.graph.x.ndim == 3:
            values = certifier.values(plan.raw_inputs(rows), device)
            return values.argmax(axis=-1) if model.classes else model.output_units.restore(values)
        x = plan.whole_inputs
        evaluation = certifier.evaluate(plan.raw_inputs(rows)[0] if x is None else x, device)
        return (evaluation.classes if model.classes else model.output_units.restore(evaluation.values))[None]

    return _map_examples(plan, predict_batch, model.network.widest)


def score(plan: TrainingPlan, predictions: Array) -> Metrics:
    """Accuracy from 0 to 1, or RMSE and MAE in raw units, for each split. A split with no label gets None."""
    labels = plan.labels
    metrics = Metrics()
    for name, part in PARTS.items():
        mask = plan.examples.split == part
        predicted = predictions[mask]
        truth = labels.values[mask]
        counts = {f"{plan.readout.unit}s": int(mask.any(axis=0).sum())}
        if plan.graph.x.ndim == 3:
            counts["snapshots"] = int(mask.any(axis=1).sum())
        if not len(truth):
            metrics[name] = None
        elif labels.classes:
            metrics[name] = {**counts, "accuracy": float((predicted == truth).mean())}
        else:
            errors = predicted.astype(np.float64) - truth
            names = labels.names or [None] * labels.outputs
            # A forecast also has the mean absolute percentage error, as is usual for traffic and load.
            sizes = np.abs(truth) if plan.options.task == "forecast" else None
            per_output = [
                {"name": target, **error_metrics(errors[:, column], None if sizes is None else sizes[:, column])}
                for column, target in enumerate(names)
            ]
            metrics[name] = {**counts, **error_metrics(errors, sizes), "per_output": per_output}
    return metrics


def error_metrics(errors: Floats, label_sizes: Array | None = None) -> dict[str, float | None]:
    known = errors[~np.isnan(errors)]
    metrics: dict[str, float | None] = {"rmse": None, "mae": None}
    if len(known):
        metrics = {"rmse": float(np.sqrt(np.mean(known**2))), "mae": float(np.abs(known).mean())}
    if label_sizes is not None:
        counted = (label_sizes > 0) & ~np.isnan(errors)
        shares = np.abs(errors[counted]) / np.maximum(label_sizes[counted], 1e-30)
        metrics["mape"] = float(100 * shares.mean()) if len(shares) else None
    return metrics


def score_baselines(plan: TrainingPlan, regression: Regression) -> dict[str, dict[str, Any]]:
    """The metrics of the persistence, node-mean and ridge baselines. `regression` must be fitted on `plan`."""
    labels = plan.labels
    outputs = plan.outputs

    def ridge(rows: Ints) -> Array:
        fitted = regression(rows)
        return fitted.argmax(axis=-1) if labels.classes else outputs.units.offset + outputs.deviation * fitted

    usual = np.broadcast_to(node_mean(labels, plan.examples.split == TRAIN), labels.values.shape)
    baselines: dict[str, dict[str, Any]] = {}
    if plan.graph.x.ndim == 3:
        baselines["persistence"] = score(plan, _persistence(plan, usual))
    baselines["node_mean"] = score(plan, usual)
    baselines["ridge"] = {"inputs": regression.name, **score(plan, _map_examples(plan, ridge, 2 * len(plan.dead)))}
    return baselines


def node_mean(labels: Labels, training: Bools) -> Array:
    """Each node's training mean or most common class. A node with no training label gets that of all nodes."""
    if labels.classes:
        counts = np.zeros((training.shape[1], labels.outputs))
        np.add.at(counts, (np.nonzero(training)[1], labels.values[training]), 1)
        return np.asarray((counts + counts.sum(axis=0) / (2 * counts.sum())).argmax(axis=1))
    known = training[..., None] & ~np.isnan(labels.values)
    sums = np.where(known, labels.values, 0).sum(axis=0, dtype=np.float64)
    label_counts = known.sum(axis=0)
    return np.asarray(
        np.where(label_counts > 0, sums / np.maximum(label_counts, 1), sums.sum(axis=0) / label_counts.sum(axis=0))
    )


def _persistence(plan: TrainingPlan, usual: Array) -> Array:
    """The latest reading of a forecast's target. For other tasks, the node's latest earlier label."""
    graph = plan.graph
    values = plan.labels.values
    if plan.options.target is not None:
        target = find_feature("target", plan.options.target, graph.feature_names, graph.features)
        return np.broadcast_to(graph.x[plan.examples.ends, :, target, None], values.shape)
    known = values != UNLABELLED if plan.labels.classes else ~np.isnan(values)
    times = np.arange(1, len(values) + 1).reshape(-1, *[1] * (values.ndim - 1))
    latest = np.maximum.accumulate(np.concatenate([np.zeros_like(known[:1]), known * times])[:-1], axis=0)
    return np.asarray(np.take_along_axis(np.concatenate([usual[:1], values]), latest, axis=0))
