"""The documents that the routes of feeds answer with."""

from typing import Any, Literal

from lipclient.answers.base import Answer
from lipclient.answers.predictions import Prediction


class OutputScores(Answer):
    labels: int
    """How many predicted values have met their truth."""
    mae: float | None
    coverage: float | None
    """The share of those labels that the adapted band held, with no tolerance."""


class PeriodScores(OutputScores):
    per_output: list[OutputScores]
    """By step of a forecast, or by target."""


class FeedScores(PeriodScores):
    """Of all predictions since the feed's model last changed."""

    recent: PeriodScores
    """Of those whose truth came in the last day of polls, or in the last 24 polls if that is longer."""


class _FeedBase(Answer):
    id: str
    name: str
    created: str
    model: str
    """As it was given."""
    model_id: str | None
    """The model that this stands for."""
    tolerance: dict[str, Any] | None
    limits: dict[str, Any] | None
    coverage: float | None
    step_seconds: float | None
    keep_polls: int
    polls: int
    """The number of different times received, including those that are no longer kept."""
    time: str | None
    """That of the latest poll, from which the prediction starts."""
    received: str | None
    """When the last poll arrived, by the server's clock."""
    advanced: str | None
    """When `time` last changed. A poll that is late or repeated leaves this as it is."""
    band_scale: list[float]
    """By output: what the widths of the model's statistical band are multiplied by."""
    silent: list[str]
    """The sensors with no reading in the last three polls."""
    stuck: list[str]
    """The sensors that have repeated one value for twelve steps."""


class FeedSummary(_FeedBase):
    """A feed as it was after its last poll."""

    scores: FeedScores | None
    verdicts: dict[str, int]
    """How many nodes and branches with a limit have each verdict as their worst."""
    input: Literal["familiar", "unfamiliar", "none"]
    """Whether the latest window is like the training data, or `none` if there is no prediction."""


class Feed(_FeedBase):
    scores: FeedScores
    prediction: Prediction | None
    """As `POST /predict` gives it for the latest window, but with the adapted band. Null until there is one."""
    worst_verdicts: dict[str, dict[str, str]]
    """For `node` and for `branch`: by id, the worst verdict of each that has a limit. A `within` is `undecided` here
    if the input is unfamiliar, a grid has no power flow, or readings are missing that `faulty_range` does not cover."""
    warnings: list[str]
    """About the polls that were just sent, and why there is no prediction."""
    remaining: int | None = None
    """After polls were sent: how many more the request held, which `count` left out."""


class FeedEvent(Answer):
    id: int
    kind: str
    """`verdict`, `sensor`, `input` or `model`."""
    data: dict[str, Any]
