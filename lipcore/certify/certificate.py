"""The certificate of a model: its proven bound, with what that rests on and what it promises."""

import hashlib
import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from typing import Any, Literal

import numpy as np

from lipcore.certify.attained import attained_slope
from lipcore.certify.bounds import network_bounds, weight_norms
from lipcore.certify.inputs import match
from lipcore.device import Device, choose_device
from lipcore.errors import InputError
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.graph import Graph
from lipcore.models.model import Model, frozen_network, function_hash
from lipcore.models.storage import to_bytes

FORMAT_VERSION = 2
"""A certificate that needs none of the fields of version 2 says that it is version 1."""

UNCERTIFIED = {
    "smoothing": "it answers by a vote over noise. Its probabilistic_radius holds with 99.9% confidence per node",
    "jaccard": "it drops edges by the readings, so a change of any size can make its outputs jump",
    "rgcn": "its attention multiplies one hidden signal by another, so its slope has no bound",
}
"""The defences that have no certificate, and why."""


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """The model's true Lipschitz constant lies between `attained` and `lipschitz_bound`."""

    format_version: int
    lipschitz_bound: float | None
    """The smaller of the two bounds. None if there is no certificate, and `statement` then says why."""
    attained: float | None
    """A slope that the model reaches on the graph with `graph_sha256`."""
    envelope_bound: float | None
    product_bound: float | None
    method: Literal["envelope", "product"] | None
    input_scale: list[float]
    """The size of one unit of input, per feature, in raw units."""
    output_scale: list[float]
    graphs: Literal["any"] | float | None
    """Where the bound holds: on any graph, or on those whose operator has at most this norm."""
    weights_sha256: str
    """Of the whole safetensors file."""
    graph_sha256: str
    witness: dict[str, Any]
    statement: str
    linear_path_bound: float | None = None
    """The linear path's share of each bound."""
    trusted_features: tuple[int, ...] = ()
    """The positions of the features that the bound leaves out."""
    nodes: int | None = None
    """How many nodes a graph must have, for a model with weights of its own for each."""


def no_certificate(model: Model) -> list[str]:
    """The warning, for a model that has none."""
    reason = UNCERTIFIED.get(model.options.defence or "")
    return [f"The model has no certificate: {reason}."] if reason else []


def finite_or_none(bound: float | None) -> float | None:
    return bound if bound is not None and math.isfinite(bound) else None


def measure(model: Model, graph: Graph, *, device: Device) -> tuple[float, float] | tuple[None, None]:
    """The operator's norm on a graph, and a slope attained there; or neither, for a model with no certificate."""
    matched = match(model, graph)
    if model.options.defence in UNCERTIFIED:
        return None, None
    if graph.snapshots < model.frame.window:
        matched.check_window(graph.snapshots - 1)
    operator, units = model.operator(matched.graph.edges), model.input_units
    inputs = units.apply(units.fill(matched.inputs(np.array([graph.snapshots - 1]))[0]))
    return operator.norm, attained_slope(frozen_network(model), operator, inputs, device=choose_device(device))


def certify(model: Model, data: GraphSource | None = None, *, device: Device = "auto") -> Certificate:
    """Prove a bound from the model's weights, for `data`.

    Without `data`, the operator's norm and the attained slope are those recorded for the training graph.
    """
    training = model.training
    if data is not None:
        graph = match(model, read_graph(data)).graph
        graph_hash, (operator_norm, attained) = graph.edges.hash, measure(model, graph, device=device)
    elif training is not None and training.attained_by == function_hash(model):
        graph_hash, operator_norm, attained = training.graph_hash, training.operator_norm, training.attained
    else:
        raise InputError("These weights are not the ones that training recorded. Pass the graph to certify them on.")
    reason = UNCERTIFIED.get(model.options.defence or "")
    features = model.frame.features
    empty = Certificate(
        format_version=FORMAT_VERSION if model.network.trusted or model.nodes or model.options.window else 1,
        lipschitz_bound=None,
        attained=None,
        envelope_bound=None,
        product_bound=None,
        method=None,
        input_scale=model.input_units.scale[:features].tolist(),
        output_scale=model.output_units.scale.tolist(),
        graphs=None,
        weights_sha256=hashlib.sha256(to_bytes(model)).hexdigest(),
        graph_sha256=graph_hash,
        witness={},
        statement=f"This model has no certificate: {reason or 'its record is not whole'}.",
        trusted_features=tuple(column for column in model.network.trusted if column < features),
        nodes=model.nodes,
    )
    if reason or operator_norm is None or attained is None:
        return empty
    return _prove(empty, model, operator_norm, attained)


def _prove(empty: Certificate, model: Model, operator_norm: float, attained: float) -> Certificate:
    network, signed = frozen_network(model), model.options.svd_rank is not None
    anywhere = model.options.aggregation == "sym" and not signed
    operator_norm = 1.0 if anywhere else operator_norm
    bounds = network_bounds(network, operator_norm=operator_norm, signed=signed)
    if attained > bounds.best:
        raise InputError(
            f"The model's record says that it reached a slope of {attained:g}, above the bound of {bounds.best:g} "
            "that its weights give. Pass the graph to certify it on."
        )
    method: Literal["envelope", "product"] = "envelope" if bounds.best == bounds.envelope else "product"
    graphs: Literal["any"] | float = "any" if anywhere else operator_norm
    return replace(
        empty,
        lipschitz_bound=finite_or_none(bounds.best),
        attained=attained,
        envelope_bound=finite_or_none(bounds.envelope),
        product_bound=finite_or_none(bounds.product),
        method=method if math.isfinite(bounds.best) else None,
        graphs=graphs,
        linear_path_bound=bounds.path,
        witness={
            "operator_norm": operator_norm,
            "activation_slope": network.activation.slope,
            "envelope_vector": None if bounds.witness is None else bounds.witness.tolist(),
            "weight_norms": [
                {str(hop): norm for hop, norm in weight_norms(layer).items()} for layer in network.exposed.layers
            ],
        },
        statement=_statement(model, bounds.best, graphs),
    )


def _statement(model: Model, bound: float, graphs: str | float) -> str:
    if not math.isfinite(bound):
        return "Nothing is promised: the bound on these weights is too large to write down."
    where = "any one graph" + (f" of the model's {model.nodes} nodes" if model.nodes else "")
    if not isinstance(graphs, str):
        kind = "low-rank" if model.options.svd_rank else f"'{model.options.aggregation}'"
        where += f" whose {kind} operator has a norm of at most {graphs!r}"
    shown = Context(prec=6, rounding=ROUND_CEILING).create_decimal(bound)
    outputs = "the class scores" if model.classes else "the outputs, each divided by its output_scale,"
    return (
        f"On {where}, if the readings change by d, then {outputs} change by at most {shown:g} × d. "
        "Both changes are ℓ2 norms over all nodes, and each feature is divided by its input_scale. "
        + ("The readings are those of the whole window. " if model.options.window else "")
        + ("Trusted features and timestamps must not change. " if model.network.trusted else "")
        + "This is for exact arithmetic: served numbers also carry float64 rounding, which each radius and "
        "interval allows for. "
        "Nothing is promised about edges or edge weights that change, or about whether a prediction is right."
    )
