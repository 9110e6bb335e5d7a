"""What a feed answers with."""

from dataclasses import dataclass
from typing import Any

from lipcore.inference.result import Prediction


@dataclass(frozen=True, kw_only=True, eq=False)
class FeedState:
    time: str | None
    """That of the poll which the prediction starts from."""
    received: float | None
    """When the last poll arrived, in seconds since 1970."""
    advanced: float | None
    """When `time` last changed. A poll that is late or repeated leaves this as it is."""
    polls: int
    """The number of different times that the feed has received."""
    prediction: Prediction | None
    worst_verdicts: dict[str, dict[str, str]]
    """For `node` and for `branch`: by id, the worst verdict of each that has a limit. A `within` is `undecided` here
    if the input is unfamiliar, a grid has no power flow, or readings are missing that `faulty_range` does not cover."""
    scores: dict[str, Any]
    band_scale: tuple[float, ...]
    """By output: what the widths of the statistical band are multiplied by."""
    silent: list[str]
    stuck: list[str]
    warnings: tuple[str, ...]
    """About the polls that were just sent, and why there is no prediction."""
