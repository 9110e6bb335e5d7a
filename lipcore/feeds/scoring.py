"""Scores a feed's past predictions against the polls that came after them.

Each poll has a row in `scores`, with a hash of all the polls that it depends on. After a change, the rows nearby whose
hash no longer fits are computed again, and the recursion of `adaptation` is repeated from the first of them.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np

from lipcore.feeds.adaptation import Totals, levels_of
from lipcore.feeds.feed_model import FeedModel
from lipcore.feeds.log import EARLIEST, LATEST, PollLog
from lipcore.feeds.polls import MICROSECONDS
from lipcore.feeds.timeline import MAX_POLLS_PER_STEP, Timeline, Window
from lipcore.graph.arrays import Array
from lipcore.graph.clock import DAY
from lipcore.numerics.rounding import Floats

_RECENT_POLLS = 24
"""The recent scores cover a day, but at least so many polls."""


class Scorer:
    def __init__(
        self,
        log: PollLog,
        model: FeedModel,
        *,
        step: int | None,
        since: int,
        coverage: float,
        values_at: Callable[[int], Floats],
        forecast: Callable[[Window], Array | None],
    ) -> None:
        """`forecast` gives a prediction with the band's widths below and above it, [3, N, outputs], if there is one.

        Only predictions from the time `since` on are scored.
        """
        self._db = log.db
        self._log = log
        self._model = model
        self._step = step
        self._since = since
        self._coverage = coverage
        self._values_at = values_at
        self._forecast = forecast
        self._outputs = len(model.model.output_units.scale)
        self.reach = Timeline.reach(model.past + model.horizon)
        """How many polls before its own a row of scores can depend on."""

    def restart(self) -> None:
        self._db.execute("DELETE FROM scores")
        self._db.execute("DELETE FROM forecasts")

    def update(self, first: int, last: int) -> None:
        """After the polls from the time `first` to `last` have changed."""
        ahead = MAX_POLLS_PER_STEP * self._model.future
        index = self._log.index(first, last, before=self.reach + ahead, after=self.reach + ahead)
        timeline = Timeline(index, self._step)
        start = max(bisect_left(timeline.times, first) - ahead, bisect_left(timeline.times, self._since))
        stop = min(bisect_right(timeline.times, last) + self.reach, len(index))
        changed = [timeline.times[position] for position in range(start, stop) if self._score(timeline, position)]
        if changed:
            self._accumulate(changed[0])

    def _score(self, timeline: Timeline, position: int) -> bool:
        """Whether the row of this poll had to be written."""
        model = self._model
        time = timeline.times[position]
        origins = [timeline.origin_of(position, ahead + 1) for ahead in range(model.horizon)] or [position]
        windows = [
            None if at is None or timeline.times[at] < self._since else timeline.window(at, model.past, model.future)
            for at in origins
        ]
        parts = [repr(timeline.index[position]).encode(), *(window.basis if window else b"-" for window in windows)]
        basis = hashlib.blake2b(b"".join(parts), digest_size=16).digest()
        if self._db.execute("SELECT 1 FROM scores WHERE time = ? AND basis = ?", (time, basis)).fetchone():
            return False
        truth = model.truth(self._values_at(time))
        predicted = np.full((3, *truth.shape), np.nan)
        for place, window in enumerate(windows):
            outputs = place if model.is_forecast else slice(None)
            if window and not np.isnan(truth).all() and (forecast := self._remembered(window)) is not None:
                predicted[..., outputs] = forecast[..., outputs]
        errors = truth - predicted[0]
        sums = np.array([(~np.isnan(errors)).sum(axis=0), np.nansum(np.abs(errors), axis=0)], "<f8")
        # A model that reads one snapshot served its band before this poll's truth could move it.
        served = [window.origin - (not model.is_forecast) if window else EARLIEST for window in windows]
        levels = levels_of(errors, predicted[1], predicted[2])
        row = (time, basis, np.array(served, "<i8").tobytes(), sums.tobytes(), levels.tobytes())
        self._db.execute("REPLACE INTO scores VALUES (?, ?, ?, ?, NULL, ?)", row)
        return True

    def _remembered(self, window: Window) -> Array | None:
        query = "SELECT outputs FROM forecasts WHERE time = ? AND basis = ?"
        if row := self._db.execute(query, (window.origin, window.basis)).fetchone():
            return np.frombuffer(row[0], "<f8").reshape(3, -1, self._outputs) if row[0] else None
        forecast = self._forecast(window)
        self.remember(window, forecast)
        return forecast

    def remember(self, window: Window, forecast: Array | None) -> None:
        """Keep a forecast until its truth has come."""
        if self._model.is_forecast:
            outputs = b"" if forecast is None else forecast.astype("<f8").tobytes()
            self._db.execute("REPLACE INTO forecasts VALUES (?, ?, ?)", (window.origin, window.basis, outputs))
            span = (2 * self._model.horizon + 2) * window.step
            self._db.execute("DELETE FROM forecasts WHERE time < ?", (window.origin - span,))

    def _accumulate(self, first: int) -> None:
        totals = self.totals_at(first - 1)
        time = first - 1
        query = "SELECT time, origins, errors, levels FROM scores WHERE time > ? ORDER BY time LIMIT 1"
        while row := self._db.execute(query, (time,)).fetchone():
            time, origins, errors, levels = row
            scales = [self.totals_at(origin).log_scale for origin in np.frombuffer(origins, "<i8").tolist()]
            totals = totals.after(
                np.frombuffer(errors, "<f8").reshape(2, -1),
                np.frombuffer(levels, np.uint8).reshape(-1, self._outputs),
                np.diagonal(scales) if self._model.is_forecast else scales[0],
                self._coverage,
                np.arange(1, self._outputs + 1) * self._model.is_forecast,
            )
            self._db.execute("UPDATE scores SET totals = ? WHERE time = ?", (totals.to_bytes(), time))

    def totals_at(self, time: int) -> Totals:
        """After the last poll up to that time."""
        query = "SELECT totals FROM scores WHERE time <= ? ORDER BY time DESC LIMIT 1"
        row = self._db.execute(query, (time,)).fetchone()
        return Totals.from_bytes(row[0]) if row else Totals.start(self._outputs)

    def scores(self, latest: int, oldest: int) -> dict[str, Any]:
        """Of all predictions, and of those whose truth came in the day up to `latest`, but not before `oldest`."""
        totals = self.totals_at(LATEST)
        query = "SELECT time FROM scores WHERE time <= ? ORDER BY time DESC LIMIT 1 OFFSET ?"
        row = self._db.execute(query, (latest, _RECENT_POLLS)).fetchone()
        start = min(latest - DAY * MICROSECONDS, row[0]) if row else EARLIEST
        recent = totals.scores_since(self.totals_at(max(start, oldest)))
        return totals.scores_since(Totals.start(self._outputs)) | {"recent": recent}
