"""Which polls make up the window that ends at a given poll, its *origin*.

The steps are counted from the origin, and a poll belongs to a step if it is within a quarter of a step of it. So polls
may jitter, and a step with no poll is a skipped one.
"""

import hashlib
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median_low

from lipcore.graph.clock import JITTER

MAX_POLLS_PER_STEP = 6
"""A window of n steps is looked for among the latest 6 n polls, which bounds what a late poll can change."""

_INTERVALS_FOR_STEP = 24


@dataclass(frozen=True)
class Window:
    origin: int
    step: int
    """Both are in microseconds. The step is 0 for a model that reads one snapshot, whose steps are the last polls."""
    steps: tuple[tuple[tuple[int, int], ...], ...]
    """Oldest first: the time and checksum of each poll of each step."""
    is_spanned: bool
    """Whether the polls reach back to the first step."""

    @cached_property
    def basis(self) -> bytes:
        """A hash of all that a prediction from this window depends on, beside the model."""
        return hashlib.blake2b(repr(self).encode(), digest_size=16).digest()


class Timeline:
    """A run of consecutive polls, by time and checksum."""

    def __init__(self, index: list[tuple[int, int]], step: int | None) -> None:
        """Without a `step`, each origin has the median interval of the polls before it."""
        self.index = index
        self.times = [time for time, _ in index]
        self._step = step

    @staticmethod
    def reach(steps: int) -> int:
        """How many polls before an origin can matter to a window of so many steps."""
        return max(MAX_POLLS_PER_STEP * steps, _INTERVALS_FOR_STEP)

    def step_at(self, position: int) -> int:
        if self._step is not None:
            return self._step
        times = self.times[max(position - _INTERVALS_FOR_STEP, 0) : position + 1]
        return median_low([later - earlier for earlier, later in pairwise(times)] or [1])

    def window(self, position: int, past: int, future: int = 0) -> Window:
        origin = self.times[position]
        if not (step := self.step_at(position)):
            return Window(origin, 0, tuple((row,) for row in self.index[: position + 1][-past:]), True)
        slack = JITTER * step
        first = max(position - MAX_POLLS_PER_STEP * past, 0)
        steps = []
        for count in range(1 - past, future + 1):
            stop = min(position + 1 + MAX_POLLS_PER_STEP * future * (count > 0), len(self.times))
            low = bisect_left(self.times, origin + count * step - slack, first, stop)
            high = bisect_right(self.times, origin + count * step + slack, first, stop)
            steps.append(tuple(self.index[low:high]))
        return Window(origin, step, tuple(steps), self.times[first] <= origin + (1 - past) * step + slack)

    def origin_of(self, position: int, ahead: int) -> int | None:
        """The position of the last poll that is `ahead` steps before this one, if there is such a poll."""
        step = self.step_at(position)
        due = self.times[position] - ahead * step
        first = max(position - MAX_POLLS_PER_STEP * ahead, 0)
        last = bisect_right(self.times, due + JITTER * step, first, position) - 1
        return last if last >= first and self.times[last] >= due - JITTER * step else None
