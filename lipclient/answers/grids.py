"""The parts of the API's answers that are about a power grid."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from lipclient.answers.base import Answer

if TYPE_CHECKING:
    import pandas as pd

RowStatus = Literal["unsolved", "violated", "islanded", "undecided", "secure"]


class FromCase(Answer):
    """What the readings left out, and was taken from the case. The tolerance covers it too."""

    features: list[str]
    """At every bus."""
    buses: list[str]
    """With all their features."""


class Branches(Answer):
    """Every branch that the case has in service. For several snapshots, the flows have a leading axis of S."""

    ids: list[str]
    from_: list[str] = Field(alias="from")
    to: list[str]
    in_service: list[bool]
    """False for a branch in `outages`, which carries 0."""
    rating: list[float | None]
    """In MVA, or null for none. A branch with none has the verdict `within`."""
    mva: list[Any]
    """The apparent power at the more loaded end."""
    loading: list[Any]
    """`mva` as a share of `rating`."""
    lower: list[Any]
    upper: list[Any]
    verdict: list[Any]
    statistical_lower: list[Any] | None
    """This and the next two add the model's own error, and are null in `physical`."""
    statistical_upper: list[Any] | None
    statistical_verdict: list[Any] | None


class Physical(Answer):
    """Bounds on the AC solution itself, for all readings within the tolerance. With no proof, its arrays are null."""

    proven: bool
    """For several snapshots: whether all of them are."""
    proven_snapshots: list[bool] | None
    """For several snapshots. One that is not proven has null for each number, and the verdict `undecided`."""
    reason: str | None
    """Why there is no proof."""
    solution: list[Any] | None
    """The AC power flow at the readings as sent, shaped like `predictions`."""
    lower: list[Any] | None
    upper: list[Any] | None
    verdict: list[Any] | None
    branches: Branches | None
    case_sha256: str
    scope: str
    """What is proven, and what the equations leave out."""


class Violation(Answer):
    """A limit that is or may be broken. It has either `bus` or `branch`."""

    bus: str | None = Field(default=None, exclude_if=lambda value: value is None)
    branch: str | None = Field(default=None, exclude_if=lambda value: value is None)
    quantity: Literal["vm_pu", "va_degree", "mva"]
    side: Literal["min", "max"]
    limit: float
    lower: float
    upper: float
    broken: bool
    """Whether it is broken at the readings as sent."""

    @property
    def place(self) -> str:
        return f"branch {self.branch}" if self.bus is None else f"bus {self.bus}"

    def __str__(self) -> str:
        return f"{self.place}: {self.quantity} {self.lower!r} to {self.upper!r}, {self.side} {self.limit!r}"


class Row(Answer):
    outages: list[str]
    """All the branches that are out. The intact grid has none."""
    snapshot: int
    time: str | None
    status: RowStatus
    """`secure`: every limit holds for all readings within the tolerance. `violated`: one is broken at the readings as
    sent. `undecided`: neither is shown. `islanded`: the grid splits. `unsolved`: no power flow was found."""
    proven: bool
    """Whether the status rests on the physical proof or on connectivity. If not, it rests on the model."""
    reason: str | None
    violations: list[Violation]
    """Worst first."""
    margin: float | None
    """The least room to any limit, as a share of a rating, of 0.1 pu or of 10°. It is negative past a limit."""
    min_vm_pu: float | None
    """This and the next two are at the readings as sent."""
    max_vm_pu: float | None
    max_loading: float | None
    cut_off: list[str]
    """The buses with no path to a slack bus."""
    load_cut_off_mw: float | None
    """With the next: the sum of those buses' net injections of each sign."""
    generation_cut_off_mw: float | None
    warnings: list[str]


class ContingencyProgress(Answer):
    stage: str
    """`proving` or `screening`."""
    step: int
    """The rows that are done."""
    steps: int
    device: str | None = None


class ContingencyResult(Answer):
    model: str
    rows: list[Row] | None
    """One for each contingency and snapshot, worst first. It is null in a list of jobs."""
    counts: dict[RowStatus, int]
    prove: bool
    coverage: float | None
    """Of the statistical band in each estimate."""
    case_sha256: str
    scope: str
    """What a status means, and what the equations leave out."""
    from_case: FromCase
    warnings: list[str]
    seconds: float

    def columns(self) -> dict[str, list[Any]]:
        """The rows as a table, with each list as text. The first row also has the `scope`."""
        rows = self.rows or []
        columns = {name: [getattr(row, name) for row in rows] for name in Row.model_fields}
        for name, separator in (("outages", " + "), ("violations", "; "), ("cut_off", "; "), ("warnings", " ")):
            columns[name] = [separator.join(map(str, entries)) for entries in columns[name]]
        return columns | {"scope": [None if position else self.scope for position in range(len(rows))]}

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns())
