"""Predictions, each with its certified bound."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lipcore.certify.bounds import bound_on
from lipcore.certify.certificate import finite_or_none
from lipcore.certify.inputs import readings_for
from lipcore.device import Device, choose_device
from lipcore.errors import InputError
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.arrays import Array, Bools, first
from lipcore.graph.graph import Label
from lipcore.graph.nodes import select_nodes
from lipcore.models.model import Model
from lipcore.rounding import Floats
from lipcore.serving import Served, serve


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """One row per node asked for. For snapshots, each array has a leading axis of S."""

    predictions: Array
    """A class, spelt as in `y`; or numbers [n, T] in raw units."""
    lipschitz_bound: float | None
    """The model's bound on this graph. None if it has no certificate."""
    scores: Floats | None = None
    radius: Floats | None = None
    """No change of `x` with a smaller ℓ2 norm, in `input_scale` units, alters that row's class."""
    probabilistic_radius: Floats | None = None
    """For `smoothing`: a radius that holds with 99.9% confidence, node by node."""
    abstained: Bools | None = None
    """For `smoothing`: where the vote was too close to call, so that `predictions` is only the likeliest class."""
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
    answers = [serve(model, graph.edges, snapshot, device=chosen) for snapshot in x.reshape(-1, *x.shape[-2:])]

    def gather(part: Callable[[Served], Array | None]) -> Any:
        arrays = [array for answer in answers if (array := part(answer)) is not None]
        return None if not arrays else np.stack(arrays) if x.ndim == 3 else arrays[0]

    scores = gather(lambda answer: answer.values[rows])
    proof = answers[0].proof
    bound = finite_or_none(bound_on(proof.network, proof.operator)) if proof else None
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
        radius=gather(lambda answer: answer.radius(rows)),
        probabilistic_radius=gather(lambda answer: answer.votes.radius[rows] if answer.votes else None),
        abstained=gather(lambda answer: answer.votes.abstained[rows] if answer.votes else None),
        classes=model.classes,
        node_ids=node_ids,
    )
