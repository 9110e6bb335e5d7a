"""From a model to its certificate. The certifier proves the bounds, and this module adds the fields that all share."""

import hashlib
import math
from collections.abc import Sequence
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
from lipcore.models.power_flow import check_same_grid, is_power_flow, read_outages, require_power_flow
from lipcore.models.storage import metadata_text, to_bytes
from lipcore.numerics.rounding import round_up
from lipcore.operators.pooling import pooling_norm
from lipcore.registry import architecture_of


def certify(
    model: Model, data: GraphSource | None = None, *, outages: Sequence[str] | None = None, device: Device = "auto"
) -> Certificate:
    """Prove a bound from the model's weights, for `data`.

    Without `data`, the operator's norm and the attained slope are those recorded for the training graph. For a model
    with no such record, the bound is for operators with a norm of at most 1. That of a `power_flow` model is
    for its own case, with the branches in `outages` out.
    """
    training = model.training
    if outages:
        require_power_flow(model, "outages")
    if is_power_flow(model):
        if data is not None:
            check_same_grid(model, read_graph(data))
        return _certify(model, Measurement(operator_norm=1.0, outages=read_outages(outages)), None)
    if data is not None:
        matched = match(model, read_graph(data))
        return _certify(model, measure(matched, choose_device(device)), graph_hash(model, matched.graph))
    if training is None:
        return certify_unseen(model)
    if training.attained_by != function_hash(model):
        raise InputError("These weights are not the ones that training recorded. Pass the graph to certify them on.")
    measurement = Measurement(operator_norm=training.operator_norm, attained=training.attained, **training.measured)
    return _certify(model, measurement, training.graph_hash)


def certify_unseen(model: Model) -> Certificate:
    """Certify a model without a graph and without trusting its training record, as for an imported file.

    The record only chooses which graphs the certificate covers. The bound itself is proven from the weights.
    """
    training = model.training
    recorded = {"operator_norm": training.operator_norm, **training.measured} if training else {}
    norm, row_sum, nodes = (max(recorded.get(name) or 1, 1) for name in ("operator_norm", "row_sum", "largest_graph"))
    largest = math.ceil(nodes) if model.readout.grows_with_size else None
    return _certify(model, Measurement(operator_norm=float(norm), row_sum=float(row_sum), largest_graph=largest), None)


def measure(matched: MatchedInput, device: torch.device) -> Measurement:
    """Measure what a certificate needs to know of a graph, at its last snapshot."""
    model = matched.model
    graph = matched.graph
    certifier = certifier_for(model, graph)
    if not certifier.certifies:
        return Measurement()
    end = graph.snapshots - 1 - model.layout.future_steps
    if end + 1 < model.layout.window:
        matched.check_window(max(end, -1))
    measurement = certifier.measure(model.impute(matched.inputs(np.array([end]))[0])[0], device)
    return replace(measurement, largest_graph=model.readout.size_limit(graph))


def _certify(model: Model, measurement: Measurement, graph_sha256: str | None) -> Certificate:
    blank = without_bound(_certificate_without_proof(model, graph_sha256), "its record is not whole")
    if model.readout.grows_with_size and not measurement.largest_graph:
        return blank
    proven = architecture_of(model.options).certifier.prove(model, blank, measurement)
    return proven if proven.graphs is None else _add_readout_and_statement(proven, model, measurement)


def _certificate_without_proof(model: Model, graph_sha256: str | None) -> Certificate:
    """A certificate with the scales and the hashes, and no bounds yet."""
    content = to_bytes(model)
    features = model.layout.features
    trusted = frozen_network(model).trusted
    certifier = architecture_of(model.options).certifier
    needs_version_2 = certifier.iterates or trusted or model.nodes or model.options.window or not model.readout.per_node
    return Certificate(
        format_version=FORMAT_VERSION if model.options.faults or is_power_flow(model) else 2 if needs_version_2 else 1,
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


def _add_readout_and_statement(proven: Certificate, model: Model, measurement: Measurement) -> Certificate:
    """Extend the bounds at the nodes through the readout, choose the smaller, and write the statement.

    Sum pooling over up to n nodes multiplies a bound by √n. Mean pooling is bounded as if a graph had one node, so that
    the bound holds at every size.
    """
    envelope, product = (
        math.inf if bound is None else bound for bound in (proven.envelope_bound, proven.product_bound)
    )
    if largest := measurement.largest_graph:
        envelope, product = (round_up(bound * pooling_norm("sum", largest), 1) for bound in (envelope, product))
    best = min(envelope, product)
    if (measurement.attained or 0) > best:
        raise InputError(
            f"The model's record says that it reached a slope of {measurement.attained:g}, above the bound of {best:g} "
            "that its weights give. Pass the graph to certify it on."
        )
    certificate = replace(
        proven,
        lipschitz_bound=finite_or_none(best),
        attained=measurement.attained,
        envelope_bound=finite_or_none(envelope),
        product_bound=finite_or_none(product),
        method=None if not math.isfinite(best) else "envelope" if best == envelope else "product",
        largest_graph=largest,
    )
    return replace(certificate, statement=statement_of(model, certificate))
