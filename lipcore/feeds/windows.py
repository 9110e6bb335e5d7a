"""Reads windows out of a feed's log, and runs the model on them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.feeds.feed_model import FeedModel
from lipcore.feeds.log import EARLIEST, LATEST, PollLog
from lipcore.feeds.polls import MICROSECONDS, NULL, Axes, Poll, merged
from lipcore.feeds.sensors import STUCK_STEPS
from lipcore.feeds.timeline import Timeline, Window
from lipcore.graph.arrays import Array, Bools
from lipcore.graph.graph import Graph
from lipcore.inference.result import Prediction
from lipcore.numerics.rounding import Floats

Predictor = Callable[[Graph, Mapping[str, Any]], Prediction]
"""Runs the model on a graph, with the fields of a request."""

_CACHED_POLLS = 256


class WindowReader:
    """It caches polls, so none may change once it has been read. Values are in the order of the `FeedModel`."""

    def __init__(
        self,
        log: PollLog,
        model: FeedModel,
        axes: Axes,
        *,
        varied: Bools,
        step: int | None,
        request: Mapping[str, Any],
        predictor: Predictor,
    ) -> None:
        """`varied` marks the readings of `axes` that the polls have ever given another value than training did."""
        self._log = log
        self._model = model
        self._step = step
        self._request = request
        self._predictor = predictor
        places = axes.places(model.vocabulary.sensors, model.columns)
        self._blank = axes.blank()[places]
        self._varied = varied[places] & (not model.is_forecast)

        @lru_cache(_CACHED_POLLS)
        def poll_at(time: int) -> Poll:
            poll = log.poll(time, axes)
            assert poll is not None
            return replace(poll, values=poll.values[places])

        self.poll_at = poll_at

    def latest(self, reach: int) -> tuple[Timeline, int | None]:
        """At least the last `reach` polls, and the position of the latest origin among them."""
        end = LATEST
        if self._model.future:
            times = self._log.times_backward()
            end = next((time for time in times if self._model.is_origin(self.poll_at(time).values)), EARLIEST)
        reach = max(reach, Timeline.reach(STUCK_STEPS))
        index = self._log.index(end + 1, end, before=reach + 1, after=reach)
        count = sum(time <= end for time, _ in index)
        return Timeline(index, self._step), count - 1 if count else None

    def _steps(self, window: Window) -> Floats:
        """[steps, N, columns]"""
        steps = [[self.poll_at(time).values for time, _ in polls] for polls in window.steps]
        return np.stack([reduce(merged, values) if values else self._blank for values in steps])

    def latest_steps(self, window: Window) -> Floats:
        """Here a reading that has ever varied is missing when it is left out. Scores rest on nearby polls alone."""
        steps = self._steps(window)
        return np.where(self._varied & np.isnan(steps), NULL, steps)

    def predict(self, window: Window, steps: Floats, request: Mapping[str, Any]) -> Prediction:
        graph = self._model.graph_of(steps, self.poll_at(window.origin).moment, timedelta(microseconds=window.step))
        prediction = self._predictor(graph, request)
        notes = self._model.assumption_note(self._model.assumed(steps))
        return replace(prediction, warnings=(*prediction.warnings, *notes)) if notes else prediction

    def past_forecast(self, window: Window) -> Array | None:
        """Without intervals, unless the model needs the tolerance to answer at all."""
        if not window.is_spanned or not self._model.is_origin(self.poll_at(window.origin).values):
            return None
        for request in ({"coverage": self._request.get("coverage")}, self._request):
            try:
                return outputs_of(self.predict(window, self._steps(window), {**request, "band_scale": 1.0}))
            except InputError:
                continue
        return None

    def window_warnings(self, timeline: Timeline, position: int, window: Window, moment: datetime) -> tuple[str, ...]:
        past = self._model.past
        seconds = window.step / MICROSECONDS
        if not window.is_spanned:
            length = f" of {seconds:g} s" if position or self._step else ""
            return (f"There is no prediction until the latest polls span the model's window of {past} steps{length}.",)
        if not window.step:
            return ()
        warnings = []
        used = {time for polls in window.steps for time, _ in polls}
        inside = [time for time in timeline.times[: position + 1] if time > window.origin - (past - 1) * window.step]
        if unused := [self.poll_at(time).moment.isoformat() for time in inside if time not in used]:
            warnings.append(
                f"The model takes steps of {seconds:g} s back from {moment.isoformat()}, so this prediction does not "
                f"read the poll(s) at {show(unused)}."
            )
        if skipped := sum(not polls for polls in window.steps[:past]):
            warnings.append(f"{skipped} of the window's {past} steps of {seconds:g} s have no poll.")
        return tuple(warnings)


def outputs_of(prediction: Prediction) -> Array:
    """[3, N, outputs]: the prediction, and the widths of its band before any scaling, or NaN."""
    widths = np.full((2, *prediction.predictions.shape), np.nan)
    return np.concatenate(
        [prediction.predictions[None], widths if prediction.band_widths is None else prediction.band_widths]
    )
