"""From a model to its certificate. Its certifier proves the bounds, and this adds what all certificates share."""

import hashlib
import math
from dataclasses import replace

import numpy as np
import torch

from lipcore.certification.certificate import FORMAT_VERSION, Certificate, Measurement, statement_of, without_bound
from lipcore.certification.certifier import certifier_for
from lipcore.certification.lipschitz.bounds import finite_or_none
from lipcore.device import Device, choose_device
from lipcore.errors import InputError
from lipcore.formats.source import GraphSource, read_graph
from lipcore.models.matching import MatchedInput, match
from lipcore.models.model import Model, frozen_network, function_hash, graph_hash
from lipcore.models.storage import metadata_text, to_bytes
from lipcore.numerics.rounding import round_up
from lipcore.operators.pooling import pooling_stretch
from lipcore.registry import architecture_of


def certify(model: Model, data: GraphSource | None = None, *, device: Device = "auto") -> Certificate:
    """Prove a bound from the model's weights, for `data`.

    Without `data`, the operator's norm and the attained slope are those recorded for the training graph. For a model
    with no such record, the bound is for operators with a norm of at most 1.
    """
    training = model.training
    if data is not None:
        matched = match(model, read_graph(data))
        return _certify(model, measure(matched, choose_device(device)), graph_hash(model, matched.graph))
    if training is None:
        return certify_unseen(model)
    if training.attained_by != function_hash(model):
        raise InputError("These weights are not the ones that training recorded. Pass the graph to certify them on.")
    found = Measurement(operator_norm=training.operator_norm, attained=training.attained, **training.measured)
    return _certify(model, found, training.graph_hash)


def certify_unseen(model: Model) -> Certificate:
    """With no graph at hand, and no faith in the model's record: that only picks the limits on the graphs covered."""
    training = model.training
    recorded = {"operator_norm": training.operator_norm, **training.measured} if training else {}
    norm, rows, nodes = (max(recorded.get(name) or 1, 1) for name in ("operator_norm", "row_sum", "largest_graph"))
    largest = math.ceil(nodes) if model.readout.grows_with_size else None
    return _certify(model, Measurement(operator_norm=float(norm), row_sum=float(rows), largest_graph=largest), None)


def measure(matched: MatchedInput, device: torch.device) -> Measurement:
    """At the latest input."""
    model = matched.model
    graph = matched.graph
    certifier = certifier_for(model, graph)
    if not certifier.certifies:
        return Measurement()
    if graph.snapshots < model.layout.window:
        matched.check_window(graph.snapshots - 1)
    measurement = certifier.measure(model.input_units.fill(matched.inputs(np.array([graph.snapshots - 1]))[0]), device)
    return replace(measurement, largest_graph=model.readout.size_limit(graph))


def _certify(model: Model, found: Measurement, graph_sha256: str | None) -> Certificate:
    blank = without_bound(_blank(model, graph_sha256), "its record is not whole")
    if model.readout.grows_with_size and not found.largest_graph:
        return blank
    proven = architecture_of(model.options).certifier.prove(model, blank, found)
    return proven if proven.graphs is None else _conclude(proven, model, found)


def _blank(model: Model, graph_sha256: str | None) -> Certificate:
    """With the fields that need no proof."""
    content = to_bytes(model)
    features = model.layout.features
    trusted = frozen_network(model).trusted
    certifier = architecture_of(model.options).certifier
    needs_version_2 = certifier.iterates or trusted or model.nodes or model.options.window or not model.readout.per_node
    return Certificate(
        format_version=FORMAT_VERSION if needs_version_2 else 1,
        lipschitz_bound=None,
        attained=None,
        envelope_bound=None,
        product_bound=None,
        method=None,
        input_scale=model.input_units.scale[:features].tolist(),
        output_scale=model.output_units.scale.tolist(),
        graphs=None,
        weights_sha256=hashlib.sha256(content).hexdigest(),
        options_sha256=hashlib.sha256(metadata_text(content).encode()).hexdigest(),
        graph_sha256=graph_sha256,
        witness={},
        statement="",
        trusted_features=tuple(column for column in trusted if column < features),
        nodes=model.nodes,
    )


def _conclude(proven: Certificate, model: Model, found: Measurement) -> Certificate:
    """A mean over each graph is bounded as if the graph had one node, so that it holds at every size."""
    envelope, product = (
        math.inf if bound is None else bound for bound in (proven.envelope_bound, proven.product_bound)
    )
    if largest := found.largest_graph:
        envelope, product = (round_up(bound * pooling_stretch("sum", largest), 1) for bound in (envelope, product))
    best = min(envelope, product)
    if (found.attained or 0) > best:
        raise InputError(
            f"The model's record says that it reached a slope of {found.attained:g}, above the bound of {best:g} "
            "that its weights give. Pass the graph to certify it on."
        )
    whole = replace(
        proven,
        lipschitz_bound=finite_or_none(best),
        attained=found.attained,
        envelope_bound=finite_or_none(envelope),
        product_bound=finite_or_none(product),
        method=None if not math.isfinite(best) else "envelope" if best == envelope else "product",
        largest_graph=largest,
    )
    return replace(whole, statement=statement_of(model, whole))
