"""From a network in training units to a stored model whose float32 weights provably meet the bound."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TypeVar

import numpy as np
import torch

from lipcore.errors import TrainingError
from lipcore.graph.graph import TRAIN, Graph
from lipcore.graph.splits import snapshot_split
from lipcore.models.model import Model
from lipcore.networks.base import CPU, Network
from lipcore.powerflow.case import SCHEDULE, Case
from lipcore.powerflow.case_changes import same
from lipcore.training.setup.folding import fold
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan

_SHRINK = 1e-6
"""Rounding to float32 can raise a norm, so a rescale aims this share below the limit."""

_HEADROOM = 1e-8
"""The proven bound ends at least this share under the limit, so that it is under it on every machine."""

_MOST_RESCALES = 40

_Net = TypeVar("_Net", bound=Network)


def finish(plan: TrainingPlan, hyperparameters: Hyperparameters, network: Network, *, limit: float | None) -> Model:
    exact = fold(plan, network.to(CPU, torch.float64))
    at_nodes = None if limit is None else limit / plan.stretch
    return Model(
        network=plan.architecture.enforce_bound(plan, exact, at_nodes),
        options=replace(plan.options, **asdict(hyperparameters), lipschitz_bound=limit),
        input_units=plan.inputs.units,
        output_units=plan.outputs.units,
        classes=plan.labels.classes,
        output_names=plan.labels.names,
        feature_names=plan.graph.feature_names,
        node_ids=plan.graph.node_ids if plan.options.per_node else None,
        clock=plan.examples.layout.clock,
        case=plan.graph.case and _with_unvaried(plan.graph.case, plan.graph),
    )


def _with_unvaried(case: Case, graph: Graph) -> Case:
    """Notes the readings whose effect training cannot have shown. One that was never read keeps the case's value."""
    names = graph.feature_names or ()
    training = (snapshot_split(graph) == TRAIN).any(axis=1)
    unvaried: dict[str, dict[str, float]] = {}
    for feature in set(SCHEDULE).intersection(names):
        column = names.index(feature)
        readings = graph.x[..., column].reshape(-1, graph.nodes)
        known = training[:, None] & (True if graph.missing is None else ~graph.missing[..., column])
        lows = np.min(readings, axis=0, where=known, initial=np.inf).tolist()
        highs = np.max(readings, axis=0, where=known, initial=-np.inf).tolist()
        unvaried[feature] = {
            name: low if low <= high else getattr(case.live_buses[name], feature)
            for name, low, high in zip(graph.node_ids or (), lows, highs, strict=True)
            if low > high or same(low, high)
        }
    return replace(case, unvaried=unvaried)


def shrink(
    scaled: Callable[[float], _Net], measure: Callable[[_Net], tuple[float, float]], limit: float | None
) -> _Net:
    """`scaled(factor)` in float32, for a factor of 1 or just small enough that a proven figure is at most `limit`.

    `measure` gives that figure, and the part of it that the factor does not scale.
    """
    factor = 1.0
    for attempt in range(_MOST_RESCALES):
        stored = scaled(factor).to(CPU, torch.float32)
        if not all(tensor.isfinite().all() for tensor in stored.tensors):
            break
        if limit is None:
            return stored
        size, fixed = measure(stored)
        if size <= limit * (1 - _HEADROOM):
            return stored
        # Weights near underflow round coarsely, so the margin grows with each try.
        factor *= (limit - fixed) / (size - fixed) / (1 + _SHRINK * 2**attempt)
    raise TrainingError(
        'The weights do not fit in float32 in these units. Use input_scale and output_scale "standard".'
    )
