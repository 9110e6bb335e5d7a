"""From a network in training units to a stored model whose float32 weights provably meet the bound."""

from dataclasses import asdict, replace

import numpy as np
import torch

from lipcore.certify.bounds import network_bounds
from lipcore.errors import TrainingError
from lipcore.models.layered import Layer, Network
from lipcore.models.model import Model
from lipcore.train.plan import Plan
from lipcore.train.recipe import Recipe

_SHRINK = 1e-6
"""Rounding to float32 can raise a norm, so a rescale aims this share below the limit."""

_HEADROOM = 1e-8
"""The proven bound ends at least this share under the limit, so that it is under it on every machine."""

_MOST_RESCALES = 40


def finish(plan: Plan, recipe: Recipe, network: Network, *, limit: float | None) -> Model:
    stored = rescale(_fold(plan, network), limit=limit, operator_norm=plan.operator.norm)
    return Model(
        network=stored,
        options=replace(plan.options, **asdict(recipe), lipschitz_bound=limit),
        input_units=plan.inputs.units,
        output_units=plan.outputs.units,
        classes=plan.labels.classes,
        output_names=plan.labels.names,
        feature_names=plan.graph.feature_names,
        node_ids=plan.graph.node_ids if plan.options.per_node else None,
        clock=plan.examples.frame.clock,
    )


def _fold(plan: Plan, network: Network) -> Network:
    """Move the standardisation and the operator's gain into the weights, in float64."""
    network = network.to(torch.device("cpu"), torch.float64)
    layers = []
    for position, layer in enumerate(network.layers):
        columns = plan.inputs.spread if position == 0 else np.ones(layer.inputs)
        rows = (
            plan.outputs.spread
            if position == len(network.layers) - 1 and not plan.labels.classes
            else np.ones(layer.outputs)
        )
        factor = torch.from_numpy(rows[:, None] / columns)
        weights = {hop: w * factor / plan.operator_gain**hop for hop, w in layer.weights.items()}
        layers.append(Layer(weights, layer.bias * torch.from_numpy(rows)))
    return replace(network, layers=tuple(layers), linear_path=None if plan.path is None else torch.tensor(plan.path))


def rescale(network: Network, *, limit: float | None, operator_norm: float) -> Network:
    """Round to float32, and shrink the last layer's weights until the proven bound is at most `limit`."""
    *earlier, last = network.layers
    factor = 1.0
    for attempt in range(_MOST_RESCALES):
        scaled = Layer({hop: weight * factor for hop, weight in last.weights.items()}, last.bias)
        stored = replace(network, layers=(*earlier, scaled)).to(torch.device("cpu"), torch.float32)
        if not all(tensor.isfinite().all() for tensor in stored.tensors):
            break
        if limit is None:
            return stored
        bounds = network_bounds(stored, operator_norm=operator_norm)
        if bounds.best <= limit * (1 - _HEADROOM):
            return stored
        # Weights near underflow round coarsely, so the margin grows with each try.
        path = bounds.path or 0.0
        factor *= (limit - path) / (bounds.best - path) / (1 + _SHRINK * 2**attempt)
    raise TrainingError(
        'The weights do not fit in float32 in these units. Use input_scale and output_scale "standard".'
    )
