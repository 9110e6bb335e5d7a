"""What the prediction of a `power_flow` model has beside its voltages."""

from dataclasses import dataclass

from lipcore.errors import show
from lipcore.graph.arrays import Array, Bools
from lipcore.numerics.rounding import Floats


@dataclass(frozen=True, kw_only=True)
class FromCase:
    """What the readings left out, and was taken from the case. The tolerance covers it too."""

    features: tuple[str, ...]
    """At every bus."""
    buses: tuple[str, ...]
    """With all their features."""

    @property
    def notes(self) -> list[str]:
        parts = [f"{' and '.join(self.features)} at every bus"] if self.features else []
        parts += [f"all readings of {len(self.buses)} bus(es), {show(list(self.buses))}"] if self.buses else []
        return [f"Taken from the case: {', and '.join(parts)}. The tolerance covers those values too."] if parts else []


@dataclass(frozen=True, kw_only=True, eq=False)
class Branches:
    """Every branch that the case has in service. One that is in `outages` carries 0."""

    ids: tuple[str, ...]
    from_: tuple[str, ...]
    """`from` in the API. With `to`: the ids of the buses at its ends."""
    to: tuple[str, ...]
    in_service: Bools
    rating: Floats
    """In MVA, and infinite where there is none."""
    mva: Floats
    """The apparent power at the more loaded end: [B], or [S, B]."""
    loading: Floats
    """`mva` as a share of the rating, and NaN where there is none."""
    lower: Floats
    upper: Floats
    verdict: Array
    statistical_lower: Floats | None = None
    """This and the next two add the model's own error. The physical proof has no need of them."""
    statistical_upper: Floats | None = None
    statistical_verdict: Array | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Physical:
    """Bounds on the AC solution itself, for all readings within the tolerance.

    The arrays are None if no snapshot is proven. A snapshot that is not proven has NaN, and the verdict `undecided`.
    """

    proven: bool
    """For several snapshots: whether all of them are."""
    proven_snapshots: Bools | None = None
    reason: str | None = None
    solution: Floats | None = None
    """The AC power flow at the readings as sent, shaped like `predictions`."""
    lower: Floats | None = None
    upper: Floats | None = None
    verdict: Array | None = None
    branches: Branches | None = None
    case_sha256: str
    scope: str
