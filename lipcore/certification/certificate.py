"""The certificate of a model: its proven bound, with what that rests on and what it promises."""

from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from typing import Any, Literal

from lipcore.models.model import Model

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


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """What a certificate needs to know of one graph. Training records it, so that the graph is not needed again."""

    operator_norm: float | None = None
    attained: float | None = None
    """This and `operator_norm` are None for a defence that has no certificate."""
    largest_graph: int | None = None
    """For `sum` pooling, in nodes."""
    row_sum: float | None = None
    """This and the rest are for an equilibrium."""
    residual: float | None = None
    solver_error: float | None = None
    converged: bool | None = None


def without_bound(certificate: Certificate, reason: str) -> Certificate:
    return replace(certificate, statement=f"This model has no certificate: {reason}.")


def statement_of(model: Model, certificate: Certificate) -> str:
    if (bound := certificate.lipschitz_bound) is None:
        return "Nothing is promised: the bound on these weights is too large to write down."
    where = "any one graph" if model.readout.per_node else "any set of graphs"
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
        f"Both changes are ℓ2 norms over all nodes{' or graphs' * (not model.readout.per_node)}, and each feature is "
        "divided by its input_scale. "
        + ("The readings are those of the whole window. " if model.options.window else "")
        + ("Trusted features and timestamps must not change. " if model.network.trusted else "")
        + "This is for exact arithmetic: served numbers also carry float64 rounding, which each radius and "
        f"interval allows for{solved}. "
        "Nothing is promised about edges, or their weights or labels, that change, or about whether "
        "a prediction is right."
    )
