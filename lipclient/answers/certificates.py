"""A certificate, its signature, and the keys that check it."""

from typing import Any, Literal

from pydantic import Field

from lipclient.answers.base import Answer


class Certificate(Answer):
    """The model's true Lipschitz constant lies between `attained` and `lipschitz_bound`."""

    model: str
    format_version: int
    lipschitz_bound: float | None
    """The smaller of the two bounds, and never above the one asked for."""
    attained: float | None
    """A slope that the model reaches on its training graph."""
    envelope_bound: float | None
    """Null for `maxmin`, where it does not hold."""
    product_bound: float | None
    method: Literal["envelope", "product"] | None
    input_scale: list[float]
    """The size of one unit of input, per feature, in raw units."""
    output_scale: list[float]
    graphs: Literal["any"] | float | None
    """Where the bound holds: on any graph, or on those whose operator has at most this norm."""
    weights_sha256: str
    options_sha256: str
    graph_sha256: str | None
    """Null for a model that was imported without a data set."""
    witness: dict[str, Any]
    statement: str
    linear_path_bound: float | None
    """The linear path's share of each bound."""
    trusted_features: list[int]
    """The positions of the features that the bound leaves out."""
    nodes: int | None
    """How many nodes a graph must have, for a model with weights of its own for each."""
    largest_graph: int | None
    """For `sum` pooling: the most nodes of any one graph."""
    row_sum: float | None
    """This and the rest are for an equilibrium. The bound holds where no row of the operator sums to more."""
    q: float | None
    """The contraction factor. Under 1, the fixed point exists and is unique."""
    residual: float | None
    """Of the solve on the training graph."""
    solver_error: float | None
    """That solve's outputs are within this of the true fixed point's, in `output_scale` units."""
    converged: bool | None
    faults: int | None = None
    """For a forecast that was trained with `faults`, like the next field: that number."""
    consensus_bound: float | None = None
    """The norm of the estimates from other sensors. Each bound is √(the network's bound² + this²)."""
    case_sha256: str | None = None
    """For a `power_flow` model, like the next field: the hash of its case."""
    outages: list[str] | None = None
    """The topology that the bound is for: the branches that are out."""


class Signature(Answer):
    keyid: str
    sig: str


class Envelope(Answer):
    """A certificate signed with Ed25519, in the DSSE format."""

    payload_type: str = Field(alias="payloadType")
    payload: str
    """The certificate's JSON, in base64."""
    signatures: list[Signature]


class SigningKey(Answer):
    keyid: str
    algorithm: Literal["ed25519"]
    public_key: str
    """The 32 bytes, in base64."""
    pem: str
    created: str
    retired: str | None
    """Null for the key that signs now."""


class SigningKeys(Answer):
    keys: list[SigningKey]
    """Newest first."""
