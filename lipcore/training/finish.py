"""Turns a trained network into a stored model whose float32 weights provably meet the bound."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TypeVar

import numpy as np
import torch

from lipcore.errors import TrainingError
from lipcore.graph.graph import TRAIN, Graph
from lipcore.graph.splits import snapshot_split
from lipcore.models.model import Model, output_limits
from lipcore.networks.base import CPU, Network
from lipcore.powerflow.case import SCHEDULE, Case
from lipcore.powerflow.case_changes import same
from lipcore.training.setup.folding import fold
from lipcore.training.setup.hyperparameters import Hyperparameters
from lipcore.training.setup.plan import TrainingPlan

_ROUNDING_MARGIN = 1e-6
"""Rounding to float32 can raise a norm, so a rescale aims this fraction below the limit."""

_HEADROOM = 1e-8
"""The proven bound ends at least this fraction under the limit, so that it is under it on every machine."""

_MAX_RESCALES = 40

_Net = TypeVar("_Net", bound=Network)


def finish(plan: TrainingPlan, hyperparameters: Hyperparameters, network: Network, *, limit: float | None) -> Model:
    folded = fold(plan, network.to(CPU, torch.float64))
    node_limit = None if limit is None else plan.network_limit(limit) / plan.stretch
    return Model(
        network=plan.architecture.enforce_bound(plan, folded, node_limit),
        options=replace(plan.options, **asdict(hyperparameters), lipschitz_bound=limit),
        input_units=plan.inputs.units,
        output_units=replace(plan.outputs.units, limits=output_limits(plan.options)),
        classes=plan.labels.classes,
        output_names=plan.labels.names,
        feature_names=plan.graph.feature_names,
        node_ids=plan.graph.node_ids if plan.options.per_node else None,
        clock=plan.examples.layout.clock,
        forecast_parts=plan.forecast_parts,
        file_options=plan.graph.file_options or (plan.start.file_options if plan.start else None),
        case=plan.graph.case and _with_unvaried(plan.graph.case, plan.graph),
    )


def _with_unvaried(case: Case, graph: Graph) -> Case:
    """Records the power-flow inputs that were constant in training, whose effect the model cannot have learned.

    An input that was always missing keeps the value in the case.
    """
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
    """Returns `scaled(factor)` in float32, with a factor ≤ 1 just small enough that a proven bound is at most `limit`.

    `measure` returns that bound, and the part of it that does not scale with the factor.
    """
    factor = 1.0
    for attempt in range(_MAX_RESCALES):
        stored = scaled(factor).to(CPU, torch.float32)
        if not all(tensor.isfinite().all() for tensor in stored.tensors):
            break
        if limit is None:
            return stored
        bound, fixed = measure(stored)
        if bound <= limit * (1 - _HEADROOM):
            return stored
        # Weights near underflow round coarsely, so the margin grows with each attempt.
        factor *= (limit - fixed) / (bound - fixed) / (1 + _ROUNDING_MARGIN * 2**attempt)
    raise TrainingError(
        'The weights do not fit in float32 in these units. Use input_scale and output_scale "standard".'
    )
