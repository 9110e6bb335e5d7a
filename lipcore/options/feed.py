"""The options of a feed."""

from dataclasses import dataclass
from typing import Annotated

from lipcore.options.constraints import Range
from lipcore.options.validation import BaseOptions


@dataclass(frozen=True, kw_only=True)
class FeedOptions(BaseOptions):
    """How a feed keeps and reads its polls."""

    step_seconds: Annotated[float, Range(0.001, 4e7)] | None = None
    """For a forecast that was trained without timestamps: the time from one step to the next. By default, the median
    interval of the latest polls."""

    keep_polls: Annotated[int, Range(100, 10**7)] = 10_000
    """How many of the latest polls are kept. Older ones are deleted."""
