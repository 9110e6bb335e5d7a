"""The certificate of a model: its proven bound, with what that rests on and what it promises."""

import hashlib
import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Any, Literal

import numpy as np

from lipcore.certify.attained import attained_slope
from lipcore.certify.bounds import network_bounds, weight_norms
from lipcore.certify.inputs import readings_for
from lipcore.device import Device, choose_device
from lipcore.errors import InputError
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.graph import Graph
from lipcore.models.model import Model, frozen_network, function_hash
from lipcore.models.storage import to_bytes

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """The model's true Lipschitz constant lies between `attained` and `lipschitz_bound`."""

    format_version: int
    lipschitz_bound: float | None
    """The smaller of the two bounds. None only if both overflow."""
    attained: float
    """A slope that the model reaches on the graph with `graph_sha256`."""
    envelope_bound: float | None
    product_bound: float | None
    method: Literal["envelope", "product"] | None
    input_scale: list[float]
    """The size of one unit of input, per feature, in raw units."""
    output_scale: list[float]
    graphs: Literal["any"] | float
    """Where the bound holds: on any graph, or on those whose operator has at most this norm."""
    weights_sha256: str
    """Of the whole safetensors file."""
    graph_sha256: str
    witness: dict[str, Any]
    statement: str


def finite_or_none(bound: float | None) -> float | None:
    return bound if bound is not None and math.isfinite(bound) else None


def measure_attained(model: Model, graph: Graph, *, device: Device) -> float:
    x = readings_for(model, graph)
    units = model.input_units
    inputs = ((x if x.ndim == 2 else x[-1]).astype(np.float64) - units.offset) / units.scale
    return attained_slope(frozen_network(model), model.operator(graph.edges), inputs, device=choose_device(device))


def certify(model: Model, data: GraphSource | None = None, *, device: Device = "auto") -> Certificate:
    """Prove a bound from the model's weights, for `data`.

    Without `data`, the operator's norm and the attained slope are those recorded for the training graph.
    """
    training, network = model.training, frozen_network(model)
    if data is not None:
        graph = read_graph(data)
        graph_hash, operator_norm = graph.edges.hash, model.operator(graph.edges).norm
        attained = measure_attained(model, graph, device=device)
    elif training is not None and training.attained_by == function_hash(model):
        graph_hash, operator_norm, attained = training.graph_hash, training.operator_norm, training.attained
    else:
        raise InputError("These weights are not the ones that training recorded. Pass the graph to certify them on.")
    anywhere = model.options.aggregation == "sym"
    if anywhere:
        operator_norm = 1.0
    bounds = network_bounds(network, operator_norm=operator_norm)
    if attained > bounds.best:
        raise InputError(
            f"The model's record says that it reached a slope of {attained:g}, above the bound of {bounds.best:g} "
            "that its weights give. Pass the graph to certify it on."
        )
    method: Literal["envelope", "product"] = "envelope" if bounds.best == bounds.envelope else "product"
    graphs: Literal["any"] | float = "any" if anywhere else operator_norm
    return Certificate(
        format_version=FORMAT_VERSION,
        lipschitz_bound=finite_or_none(bounds.best),
        attained=attained,
        envelope_bound=finite_or_none(bounds.envelope),
        product_bound=finite_or_none(bounds.product),
        method=method if math.isfinite(bounds.best) else None,
        input_scale=model.input_units.scale.tolist(),
        output_scale=model.output_units.scale.tolist(),
        graphs=graphs,
        weights_sha256=hashlib.sha256(to_bytes(model)).hexdigest(),
        graph_sha256=graph_hash,
        witness={
            "operator_norm": operator_norm,
            "activation_slope": network.activation.slope,
            "envelope_vector": None if bounds.witness is None else bounds.witness.tolist(),
            "weight_norms": [{str(hop): norm for hop, norm in weight_norms(layer).items()} for layer in network.layers],
        },
        statement=_statement(model, bounds.best, graphs),
    )


def _statement(model: Model, bound: float, graphs: str | float) -> str:
    if not math.isfinite(bound):
        return "Nothing is promised: the bound on these weights is too large to write down."
    where = "any one graph"
    if not isinstance(graphs, str):
        where += f" whose '{model.options.aggregation}' operator has a norm of at most {graphs!r}"
    shown = Context(prec=6, rounding=ROUND_CEILING).create_decimal(bound)
    outputs = "the class scores" if model.classes else "the outputs, each divided by its output_scale,"
    return (
        f"On {where}, if the readings change by d, then {outputs} change by at most {shown:g} × d. "
        "Both changes are ℓ2 norms over all nodes, and each feature is divided by its input_scale. "
        "This is for exact arithmetic: served numbers also carry float64 rounding, which each radius allows for. "
        "Nothing is promised about edges or edge weights that change, or about whether a prediction is right."
    )
