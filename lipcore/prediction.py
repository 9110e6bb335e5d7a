"""Predictions, each with its certified bound."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lipcore.certify.bounds import network_bounds
from lipcore.certify.certificate import finite_or_none
from lipcore.certify.forward import evaluate
from lipcore.certify.inputs import readings_for
from lipcore.certify.radius import radii
from lipcore.device import Device, choose_device
from lipcore.errors import InputError
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.arrays import Array, first
from lipcore.graph.graph import Label
from lipcore.graph.nodes import select_nodes
from lipcore.models.model import Model, frozen_network
from lipcore.rounding import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """One row per node asked for. For snapshots, each array has a leading axis of S."""

    predictions: Array
    """A class, spelt as in `y`; or numbers [n, T] in raw units."""
    lipschitz_bound: float | None
    """The model's bound on this graph. None only if it overflows."""
    scores: Floats | None = None
    radius: Floats | None = None
    """No change of `x` with a smaller ℓ2 norm, in `input_scale` units, alters that row's class."""
    classes: tuple[Label, ...] | None = None
    node_ids: tuple[str, ...] | None = None


def predict(
    model: Model,
    data: GraphSource,
    *,
    nodes: Sequence[int | str] | Array | None = None,
    device: Device = "auto",
) -> Prediction:
    """Run a model on any graph with its features. `nodes` picks rows, by position or by id."""
    graph = read_graph(data)
    x = readings_for(model, graph)
    rows = select_nodes(graph, nodes)
    chosen = choose_device(device)
    network, operator = frozen_network(model), model.operator(graph.edges)
    values, radius = [], []
    for snapshot in x.reshape(-1, *x.shape[-2:]):
        outputs = evaluate(network, operator, snapshot, units=model.input_units, device=chosen)
        values.append(outputs.values[rows])
        if model.classes:
            radius.append(radii(network, operator, outputs, rows))
    scores = np.stack(values) if x.ndim == 3 else values[0]
    bounds = network_bounds(network, operator_norm=operator.norm, symmetric=operator.symmetric)
    bound = finite_or_none(bounds.best)
    node_ids = graph.node_ids and tuple(graph.node_ids[row] for row in rows)
    if not model.classes:
        with np.errstate(over="ignore", invalid="ignore"):
            numbers = model.output_units.offset + model.output_units.scale * scores
        if not np.isfinite(numbers).all():
            raise InputError(
                f"The prediction for node {rows[first(~np.isfinite(numbers))[-2]]} overflows float64. "
                "Send x and edge_weight in the units that the model was trained on."
            )
        return Prediction(predictions=numbers, lipschitz_bound=bound, node_ids=node_ids)
    return Prediction(
        predictions=np.array(model.classes)[scores.argmax(axis=-1)],
        lipschitz_bound=bound,
        scores=scores,
        radius=np.stack(radius) if x.ndim == 3 else radius[0],
        classes=model.classes,
        node_ids=node_ids,
    )
