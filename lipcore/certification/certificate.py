"""The certificate of a model: its proven bound, with what that rests on and what it promises."""

import hashlib
import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from typing import Any, Literal

from lipcore.certification.certifier import UNCERTIFIED, no_contraction
from lipcore.certification.equilibrium.contraction import Contraction
from lipcore.certification.lipschitz.bounds import finite_or_none, network_bounds, witness_of
from lipcore.certification.measurement import Measurement, measure
from lipcore.device import Device, choose_device
from lipcore.errors import InputError
from lipcore.formats.source import GraphSource, read_graph
from lipcore.models.matching import match
from lipcore.models.model import Model, frozen_network, function_hash, graph_hash
from lipcore.models.storage import metadata_text, to_bytes
from lipcore.networks.equilibrium import EquilibriumNetwork
from lipcore.networks.layered import LayeredNetwork
from lipcore.numerics.rounding import round_up
from lipcore.operators.pooling import pooling_stretch
from lipcore.options.training import Options

FORMAT_VERSION = 2
"""A certificate that needs none of the fields of version 2 says that it is version 1."""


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
    graph_sha256: str | None
    """None if no graph was given or recorded."""
    witness: dict[str, Any]
    statement: str
    linear_path_bound: float | None = None
    """The linear path's share of each bound."""
    trusted_features: tuple[int, ...] = ()
    """The positions of the features that the bound leaves out."""
    nodes: int | None = None
    """How many nodes a graph must have, for a model with weights of its own for each."""
    largest_graph: int | None = None
    """For `sum` pooling: the most nodes of any one graph."""
    row_sum: float | None = None
    """This and the rest are for an equilibrium. The bound holds where no row of the operator sums to more."""
    q: float | None = None
    """The contraction factor. Under 1, the fixed point exists and is unique."""
    residual: float | None = None
    """Of the solve on the graph with `graph_sha256`."""
    solver_error: float | None = None
    """That solve's outputs are within this of the true fixed point's, in `output_scale` units."""
    converged: bool | None = None
    options_sha256: str | None = None
    """Of the JSON text under the weights file's metadata key `lipserve`."""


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
    largest = math.ceil(nodes) if model.options.pooling == "sum" else None
    return _certify(model, Measurement(operator_norm=float(norm), row_sum=float(rows), largest_graph=largest), None)


def _certify(model: Model, found: Measurement, graph_sha256: str | None) -> Certificate:
    content = to_bytes(model)
    reason = UNCERTIFIED.get(model.options.defence or "")
    features = model.layout.features
    network = frozen_network(model)
    options = model.options
    plain = isinstance(network, LayeredNetwork) and not (
        network.trusted or model.nodes or options.window or options.pooling
    )
    empty = Certificate(
        format_version=1 if plain else FORMAT_VERSION,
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
        statement=f"This model has no certificate: {reason or 'its record is not whole'}.",
        trusted_features=tuple(column for column in model.network.trusted if column < features),
        nodes=model.nodes,
    )
    if reason or found.operator_norm is None or (options.pooling == "sum" and not found.largest_graph):
        return empty
    if isinstance(network, LayeredNetwork):
        proven = _prove_layers(empty, network, options, found.operator_norm)
    else:
        proven = _prove_equilibrium(empty, network, found)
    return proven if proven.graphs is None else _conclude(proven, model, found)


def _prove_layers(empty: Certificate, network: LayeredNetwork, options: Options, operator_norm: float) -> Certificate:
    signed = options.svd_rank is not None
    anywhere = options.aggregation == "sym" and not signed
    operator_norm = 1.0 if anywhere else operator_norm
    bounds = network_bounds(network, operator_norm=operator_norm, signed=signed)
    return replace(
        empty,
        envelope_bound=bounds.envelope,
        product_bound=bounds.product,
        graphs="any" if anywhere and options.pooling != "sum" else operator_norm,
        linear_path_bound=bounds.path,
        witness={
            "operator_norm": operator_norm,
            "activation_slope": network.activation.slope,
            **witness_of(network, bounds),
        },
    )


def _prove_equilibrium(empty: Certificate, network: EquilibriumNetwork, found: Measurement) -> Certificate:
    if found.operator_norm is None or found.row_sum is None:
        return empty
    contraction = Contraction(network.exact, operator_norm=found.operator_norm, row_sum=found.row_sum)
    solved = replace(empty, q=finite_or_none(contraction.q), residual=found.residual, converged=found.converged)
    if not math.isfinite(contraction.best):
        return replace(solved, statement=f"This model has no certificate: {no_contraction(contraction.q)}.")
    return replace(
        solved,
        envelope_bound=contraction.envelope,
        product_bound=contraction.product,
        graphs=found.operator_norm,
        row_sum=found.row_sum,
        solver_error=found.solver_error,
        witness=contraction.witness(),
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
    return replace(whole, statement=_statement(model, whole))


def _statement(model: Model, certificate: Certificate) -> str:
    if (bound := certificate.lipschitz_bound) is None:
        return "Nothing is promised: the bound on these weights is too large to write down."
    where = "any set of graphs" if model.options.pooling else "any one graph"
    where += f" of the model's {model.nodes} nodes" if model.nodes else ""
    where += f" of up to {certificate.largest_graph} nodes each," if certificate.largest_graph else ""
    if certificate.graphs != "any":
        kind = "low-rank" if model.options.svd_rank else f"'{model.options.aggregation}'"
        where += f" whose {kind} operator has a norm of at most {certificate.graphs!r}"
        undirected = model.options.aggregation == "sym_in" and (certificate.graphs or 0) >= 1
        where += " (as that of every undirected graph has)" if undirected else ""
    if certificate.row_sum is not None:
        where += f" and row sums of at most {certificate.row_sum!r}, the states have exactly one fixed point, and there"
    solved = "" if certificate.q is None else ", with the solver's error"
    shown = Context(prec=6, rounding=ROUND_CEILING).create_decimal(bound)
    outputs = "the class scores" if model.classes else "the outputs, each divided by its output_scale,"
    return (
        f"On {where}, if the readings change by d, then {outputs} change by at most {shown:g} × d. "
        f"Both changes are ℓ2 norms over all nodes{' or graphs' * bool(model.options.pooling)}, and each feature is "
        "divided by its input_scale. "
        + ("The readings are those of the whole window. " if model.options.window else "")
        + ("Trusted features and timestamps must not change. " if model.network.trusted else "")
        + "This is for exact arithmetic: served numbers also carry float64 rounding, which each radius and "
        f"interval allows for{solved}. "
        "Nothing is promised about edges, or their weights or labels, that change, or about whether "
        "a prediction is right."
    )
