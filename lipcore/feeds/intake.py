"""Adds polls to a feed's log, whatever their order, and deletes the oldest."""

import time as wall_clock
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.feeds.log import PollLog
from lipcore.feeds.polls import MICROSECONDS, Axes, Poll, contradictions, merged
from lipcore.graph.clock import DAY

_LARGEST_LEAP_DAYS = 30
"""A poll from further ahead than this, of both the feed and the clock, would be the latest for a long time."""
_VERY_LATE = timedelta(hours=1)


class Intake:
    """It keeps `polls`, `stored` and `oldest` up to date in the feed's `state`."""

    def __init__(self, log: PollLog, axes: Axes, state: dict[str, Any]) -> None:
        self._log = log
        self._axes = axes
        self._state = state
        self.warnings: list[str] = []

    def store(self, polls: Sequence[Poll]) -> list[int]:
        """Return the times whose readings have changed."""
        polls = self._not_too_old(polls)
        self._check_times(polls)
        changed = []
        replaced = []
        for poll in polls:
            if (old := self._log.poll(poll.time, self._axes)) is None:
                self._state["polls"] += 1
                self._state["stored"] += 1
            else:
                for row in np.flatnonzero(contradictions(old.values, poll.values).any(axis=1)):
                    replaced.append(f"{self._axes.sensors[row]} at {poll.moment.isoformat()}")
                moment = min(old.moment, poll.moment, key=str)
                poll = Poll(moment, merged(old.values, poll.values))
                if str(moment) == str(old.moment) and np.array_equal(poll.values, old.values, equal_nan=True):
                    continue
            self._log.put(poll)
            changed.append(poll.time)
        if replaced:
            self.warnings.append(f"{len(replaced)} reading(s) replace others that were sent before: {show(replaced)}.")
        return changed

    def _not_too_old(self, polls: Sequence[Poll]) -> list[Poll]:
        kept = [poll for poll in polls if poll.time >= self._state["oldest"]]
        if old := [poll.moment.isoformat() for poll in polls if poll.time < self._state["oldest"]]:
            problem = f"{len(old)} poll(s) are older than all that the feed keeps, and are not stored: {show(old)}."
            if not kept:
                raise InputError(f"{problem} Send them to a new feed.")
            self.warnings.append(problem)
        return kept

    def _check_times(self, polls: Sequence[Poll]) -> None:
        if not polls:
            return
        latest = self._log.poll(self._log.time_at(-1), self._axes) if self._state["stored"] else None
        reference = latest or polls[0]
        for poll in polls:
            if (poll.moment.tzinfo is None) != (reference.moment.tzinfo is None):
                raise InputError(
                    f"The poll at {poll.moment.isoformat()} cannot be compared with that at "
                    f"{reference.moment.isoformat()}. Give all times of a feed with a UTC offset, or all without."
                )
        end = latest.time if latest else min(poll.time for poll in polls)
        for poll in sorted(polls, key=lambda poll: poll.time):
            if poll.time > max(end, wall_clock.time() * MICROSECONDS) + _LARGEST_LEAP_DAYS * DAY * MICROSECONDS:
                raise InputError(
                    f"The poll at {poll.moment.isoformat()} is over {_LARGEST_LEAP_DAYS} days ahead of the clock and "
                    "of the poll before it. Correct its time."
                )
            end = max(end, poll.time)

    def prune(self, keep: int, *, spare: int) -> None:
        """Close all but the latest `keep` polls to changes. A few more stay, since the scores after them read them."""
        state = self._state
        if (excess := state["stored"] - keep) > 0:
            state["oldest"] = max(state["oldest"], self._log.time_at(excess))
        if excess > spare:
            self._log.delete_before(self._log.time_at(excess - spare))
            state["stored"] = keep + spare


def lateness_warnings(polls: Sequence[Poll], latest: str | None) -> tuple[str, ...]:
    """One poll with a time far ahead makes all that follow it late, and the prediction stands still."""
    if not polls or latest is None:
        return ()
    newest = max(polls, key=lambda poll: poll.time)
    if Poll(datetime.fromisoformat(latest) - _VERY_LATE, newest.values).time <= newest.time:
        return ()
    return (
        f"The prediction is still for {latest}, over an hour after these polls. If that time was a mistake, delete "
        "the feed and send its polls again.",
    )
