"""The answer of `POST /predict`."""

from typing import Any

from lipclient.answers.base import Answer, Label
from lipclient.answers.grids import Branches, FromCase, Physical


class Statistical(Answer):
    """The certified interval, or the prediction, widened by the model's held-out error. It is not certified."""

    lower: list[Any]
    upper: list[Any]
    verdict: list[Any] | None
    coverage: float
    test_coverage: float | None
    """The share of test labels that the band held, with no tolerance."""
    note: str


class Limits(Answer):
    """The limits as they were applied, shaped like one snapshot's `predictions`, with null for none."""

    min: list[list[float | None]]
    max: list[list[float | None]]


class Explanation(Answer):
    """The nodes whose errors matter most, in falling order: `[N, T, 5]` for numbers, and `[N, 5]` for classes."""

    nodes: list[Any]
    """Positions among the rows of the input."""
    node_ids: list[Any] | None
    effects: list[Any]
    """The most that this node's error can do alone: in raw units, or as a share of the class's lead."""


class Solve(Answer):
    """How an equilibrium's solve went, in the snapshot where it went worst."""

    q: float | None
    """The contraction factor on the graph of this request. There is a certificate only under 1."""
    converged: bool
    steps: int
    residual: float | None
    error: float | None
    """The ℓ2 distance from the true fixed point's outputs, in `output_scale` units. Radii and intervals add it."""


class Prediction(Answer):
    """One row per node asked for, or per graph. For snapshots, each array has a leading axis of S."""

    model: str
    lipschitz_bound: float | None
    """The bound on the graph of this request."""
    node_ids: list[str] | None
    classes: list[Label] | None
    """The label of each column of `scores`."""
    class_names: list[str] | None
    target_names: list[str] | None
    predictions: list[Any]
    """A class per node, spelt as in `y`; or numbers `[N, T]` in raw units, where a forecast's T is its horizon."""
    scores: list[Any] | None
    radius: list[Any] | None
    """No change of `x` with a smaller ℓ2 norm, in `input_scale` units, alters that node's class."""
    probabilistic_radius: list[Any] | None
    """For `smoothing`: a radius that holds with 99.9% confidence, node by node."""
    abstained: list[Any] | None
    """For `smoothing`: where the vote was too close to call. In JSON, the prediction is null there."""
    lower: list[Any] | None
    """With `upper`: every number or score stays between these, whatever the error within `tolerance`."""
    upper: list[Any] | None
    verdict: list[Any] | None
    """`within`, `outside` or `undecided` against `limits`; for classes, `stable` or `undecided`."""
    limits: Limits | None = None
    """An output with no limit has the verdict `within`, so leave those out of any count."""
    unfamiliar: bool | list[bool] | None = None
    """Whether the input as a whole is unlike the training data: a list for several snapshots, and null if the model
    cannot tell. The intervals still hold for the model, but the model may be far from the truth."""
    unfamiliar_nodes: list[Any] | None = None
    """The nodes most to blame, or the few that are odd in an ordinary input, worst first. They are ids, or positions
    where there are no ids. Several snapshots have a list each."""
    filled: list[bool] | None = None
    """For a forecast, per row: whether that node's latest reading was missing and was filled in."""
    suspects: list[int | str] | None = None
    """For a forecast: the nodes whose own readings disagree with what the others say, worst first. They are ids, or
    positions where there are no ids. Null if the model cannot tell."""
    scope: str | None
    """What the intervals and the verdict are about."""
    statistical: Statistical | None
    explain: Explanation | None
    timestamps: list[str] | None
    """For a forecast that was trained with timestamps: the time of each step."""
    snapshot_times: list[str] | None
    """For several snapshots with timestamps: the time of each."""
    solver: Solve | None
    outages: list[str] | None = None
    """For a `power_flow` model, like the next five: the topology of this answer, as the branches that are out."""
    case_sha256: str | None = None
    doubt: str | None = None
    """Why the model's verdicts say nothing of the real grid, such as no power flow or a missing reading."""
    from_case: FromCase | None = None
    branches: Branches | None = None
    physical: Physical | None = None
    """With `prove`."""
    warnings: list[str]
