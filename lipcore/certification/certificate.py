"""The certificate of a model: its proven Lipschitz bound, the assumptions behind it, and a statement in words."""

from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from typing import Any, Literal

from lipcore.models.model import Model

FORMAT_VERSION = 3
"""A certificate is written as the earliest version that has all the fields which it needs."""


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """The model's true Lipschitz constant lies between `attained` and `lipschitz_bound`."""

    format_version: int
    lipschitz_bound: float | None
    """The smaller of the two bounds. None if there is no certificate, and `statement` then says why."""
    attained: float | None
    """A lower bound: a slope that the model attains on the graph with `graph_sha256`."""
    envelope_bound: float | None
    """The norm of the product of the absolute weights."""
    product_bound: float | None
    """The product of the layers' spectral norms."""
    method: Literal["envelope", "product"] | None
    input_scale: list[float]
    """The size of one unit of input, per feature, in raw units."""
    output_scale: list[float]
    graphs: Literal["any"] | float | None
    """Where the bound holds: on any graph, or on those whose operator has at most this norm."""
    weights_sha256: str
    """The hash of the whole safetensors file."""
    graph_sha256: str | None
    """None if no graph was given or recorded."""
    witness: dict[str, Any]
    """The values with which the offline checker verifies the bounds."""
    statement: str
    linear_path_bound: float | None = None
    """The norm of the linear path, which both bounds include."""
    trusted_features: tuple[int, ...] = ()
    """The positions of the features that the bound leaves out."""
    nodes: int | None = None
    """How many nodes a graph must have, for a model with per-node parameters."""
    largest_graph: int | None = None
    """For `sum` pooling: the most nodes of any one graph."""
    row_sum: float | None = None
    """For an equilibrium network, like the next four fields. The operator's row sums must be at most this."""
    q: float | None = None
    """The contraction factor. Under 1, the fixed point exists and is unique."""
    residual: float | None = None
    """The residual of the fixed-point iteration on the graph with `graph_sha256`."""
    solver_error: float | None = None
    """A bound on the distance from that iteration's outputs to the exact fixed point's, in `output_scale` units."""
    converged: bool | None = None
    options_sha256: str | None = None
    """The hash of the JSON text under the weights file's metadata key `lipserve`."""
    faults: int | None = None
    """For a forecast that is held to a consensus, like the next field: how many broken sensors it was built for."""
    consensus_bound: float | None = None
    """The norm of the estimates from other sensors. Each bound is √(the network's bound² + this²)."""
    case_sha256: str | None = None
    """For a `power_flow` model, like the next field: the hash of its case."""
    outages: tuple[str, ...] | None = None
    """The topology that the bound is for: the branches that are out."""


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """What a certificate needs to know of one graph. Training records it, so that the graph is not needed again."""

    operator_norm: float | None = None
    attained: float | None = None
    """This and `operator_norm` are None for a defence that has no certificate."""
    largest_graph: int | None = None
    """For `sum` pooling, in nodes."""
    outages: tuple[str, ...] | None = None
    """For a `power_flow` model: the branches that are out."""
    row_sum: float | None = None
    """This and the later fields are for an equilibrium network."""
    residual: float | None = None
    solver_error: float | None = None
    converged: bool | None = None


def without_bound(certificate: Certificate, reason: str) -> Certificate:
    return replace(certificate, statement=f"This model has no certificate: {reason}.")


def statement_of(model: Model, certificate: Certificate) -> str:
    """What the certificate guarantees, in words. The bound is rounded up to six digits."""
    if (bound := certificate.lipschitz_bound) is None:
        return "Nothing is promised: the bound on these weights is too large to write down."
    if certificate.case_sha256 is not None:
        return _topology_statement(certificate, bound)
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
    solver_note = "" if certificate.q is None else ", with the solver's error"
    rounded_bound = Context(prec=6, rounding=ROUND_CEILING).create_decimal(bound)
    outputs = "the class scores" if model.classes else "the outputs, each divided by its output_scale,"
    rows = "nodes" if model.readout.per_node else "nodes or graphs"
    return (
        f"On {where}, if the readings change by d, then {outputs} change by at most {rounded_bound:g} × d. "
        f"Both changes are ℓ2 norms over all {rows}, and each feature is "
        "divided by its input_scale. "
        + ("The readings are those of the whole window. " if model.options.window else "")
        + ("A reading that was filled in counts as a reading. " if model.imputer else "")
        + (_consensus_statement(certificate.faults) if certificate.faults else "")
        + ("Trusted features and timestamps must not change. " if model.network.trusted else "")
        + "This is for exact arithmetic: served numbers also carry float64 rounding, which each radius and "
        f"interval allows for{solver_note}. "
        "Nothing is promised about edges, or their weights or labels, that change, or about whether "
        "a prediction is right."
    )


def _topology_statement(certificate: Certificate, bound: float) -> str:
    outages = f"the branch(es) {', '.join(certificate.outages)}" if certificate.outages else "no branch"
    return (
        f"On the case {certificate.case_sha256} with {outages} out, if the readings change by d, then the predicted "
        "voltage magnitudes and angles, each divided by its output_scale, change by at most "
        f"{Context(prec=6, rounding=ROUND_CEILING).create_decimal(bound):g} × d. Both changes are ℓ2 norms over all "
        "buses, and each feature is divided by its input_scale. Trusted features must not change. This is for exact "
        "arithmetic: served numbers also carry float64 rounding, which each interval allows for. Each topology has a "
        "bound of its own. Nothing is promised here about the real power flow: for that, ask for the physical proof."
    )


def _consensus_statement(faults: int) -> str:
    return (
        f"Each forecast stays within a stored margin of the middle two of {2 * faults} estimates, which read separate "
        "groups of other sensors. "
    )
