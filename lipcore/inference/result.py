"""What a prediction returns."""

from dataclasses import dataclass

from lipcore.certification.equilibrium.verified_solve import Solve
from lipcore.familiarity.assessment import NodeNames
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.graph import Label
from lipcore.inference.grid.results import Branches, FromCase, Physical
from lipcore.inference.limits import Limits
from lipcore.numerics.rounding import Floats

_STATISTICAL_SCOPE = (
    "Statistical, not certified: the certified interval, widened by the model's error on held-out data (split "
    "conformal). The coverage is an average over nodes and times, for data like the held-out data."
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Statistical:
    lower: Floats
    upper: Floats
    verdict: Array | None
    coverage: float
    test_coverage: float | None
    """The share of test labels that the band held, with no tolerance."""
    note: str = _STATISTICAL_SCOPE


@dataclass(frozen=True, kw_only=True, eq=False)
class Explanation:
    """The nodes whose errors matter most, in falling order: [n, T, 5] for regression, or else [n, 5]."""

    nodes: Ints
    node_ids: Array | None
    effects: Floats
    """The most that this node's error can do alone: in raw units, or as a share of the class's lead."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    """One row per node asked for, or per graph. For several snapshots, each array has a leading axis of S."""

    predictions: Array
    """A class, spelt as in `y`; or numbers [n, T] in raw units, where a forecast's T is its horizon."""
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
    lower: Floats | None = None
    """With `upper`: every number or score stays between these, whatever the error within the tolerance."""
    upper: Floats | None = None
    verdict: Array | None = None
    """`within`, `outside` or `undecided` against the limits; for classes, `stable` or `undecided`."""
    limits: Limits | None = None
    """As they were applied, shaped like one snapshot's `predictions`. They are infinite where there is none."""
    scope: str | None = None
    """What the intervals and the verdict are about."""
    unfamiliar: bool | Bools | None = None
    """Whether the input as a whole is unlike the training data: [S] for several snapshots. None with no profile."""
    unfamiliar_nodes: NodeNames | list[NodeNames] | None = None
    """Worst first: the nodes most to blame, or the few that are odd in an otherwise ordinary input.

    They are ids where the graph has ids, and otherwise positions as sent. Several snapshots have a list each.
    """
    filled: Bools | None = None
    """For a forecast, [n]: where that node's latest reading was missing and was filled in."""
    suspects: NodeNames | None = None
    """For a forecast: the nodes whose own readings disagree with what the others say, worst first."""
    statistical: Statistical | None = None
    band_widths: Floats | None = None
    """For a feed: how far the band reaches below and above, [2, n, T], before `band_scale` multiplies that."""
    explain: Explanation | None = None
    timestamps: tuple[str, ...] | None = None
    """For a forecast that was trained with timestamps: the time of each step."""
    snapshot_times: tuple[str, ...] | None = None
    """For several snapshots with timestamps: the time of each."""
    solver: Solve | None = None
    """For an equilibrium: how the solve went, in the snapshot where it went worst."""
    outages: tuple[str, ...] | None = None
    """For a `power_flow` model, like the next five: the topology of this answer, as the branches that are out."""
    case_sha256: str | None = None
    doubt: str | None = None
    """Why the model's verdicts say nothing of the real grid, such as no power flow or a missing reading."""
    from_case: FromCase | None = None
    branches: Branches | None = None
    physical: Physical | None = None
    """With `prove`: the bounds on the AC solution itself, or why there are none."""
    warnings: tuple[str, ...] = ()
