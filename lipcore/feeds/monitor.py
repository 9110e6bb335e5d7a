"""Directs a feed: stores its polls, has them scored, and predicts from the latest window."""

import json
import time as wall_clock
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.feeds.adaptation import scale_of
from lipcore.feeds.changes import events_between, glance, worst_verdicts
from lipcore.feeds.doubts import ANOTHER_GRID, doubtful, is_for_another_grid, varied_readings, with_varied
from lipcore.feeds.feed_model import FeedModel
from lipcore.feeds.history import history_of
from lipcore.feeds.intake import Intake, lateness_warnings
from lipcore.feeds.log import EARLIEST, LATEST, PollLog
from lipcore.feeds.polls import MICROSECONDS, NULL, Axes, Poll, PollReader, merged
from lipcore.feeds.scoring import Scorer
from lipcore.feeds.sensors import STUCK_STEPS
from lipcore.feeds.timeline import Timeline, Window
from lipcore.graph.arrays import Array
from lipcore.graph.graph import Graph
from lipcore.inference.request import DEFAULT_COVERAGE
from lipcore.inference.result import Prediction
from lipcore.numerics.rounding import Floats
from lipcore.options.feed import FeedOptions

Predictor = Callable[[Graph, Mapping[str, Any]], Prediction]
"""Runs the model on a graph, with the fields of a request."""

_CACHED_POLLS = 256

_NEW_STATE: dict[str, Any] = {
    "sensors": [],
    "columns": [],
    "polls": 0,
    "stored": 0,
    "oldest": EARLIEST,
    "received": None,
    "advanced": None,
    "time": None,
    "varied": [],
    "scored_with": None,
    "since": EARLIEST,
    "asked": None,
    "glance": glance(None, worst_verdicts(None, ()), [], []),
}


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


class Monitor:
    """For one request to one feed. `request` has the `tolerance`, `limits` and `coverage` of its predictions."""

    def __init__(
        self,
        log: PollLog,
        model: FeedModel,
        *,
        model_id: str,
        request: Mapping[str, Any],
        options: FeedOptions,
        predictor: Predictor,
    ) -> None:
        self._log = log
        self._model = model
        self._model_id = model_id
        self._request = request
        self._options = options
        self._predictor = predictor
        clock = model.model.clock
        seconds = (clock.step if clock else options.step_seconds) if model.is_forecast else 0
        self._step = None if seconds is None else round(seconds * MICROSECONDS)
        self._scored_with = [model_id, request.get("coverage") or DEFAULT_COVERAGE, self._step]
        self._asked = json.dumps(request, sort_keys=True, default=np.ndarray.tolist)

    def add(self, read: Callable[[PollReader], Sequence[Poll]]) -> FeedState:
        """Store the polls that `read` returns. When this returns, they are on the disk."""
        with self._log.transaction(writes=True):
            state = self._begin()
            self._follow_model(state)
            reader = PollReader(self._model.vocabulary, self._axes)
            polls = read(reader)
            if not self._model.is_forecast:
                state["varied"] = with_varied(state["varied"], reader.axes, self._model, polls)
            self._use(state, reader.axes)
            intake = Intake(self._log, reader.axes, state)
            if changed := intake.store(polls):
                self._scorer.update(min(changed), max(changed))
            if polls:
                state["received"] = wall_clock.time()
            intake.prune(self._options.keep_polls, spare=2 * self._scorer.reach)
            current, window, forecast = self._current(state, (*reader.warnings, *intake.warnings))
            if polls and current.time != state["time"]:
                state["advanced"] = state["received"]
                current = replace(current, advanced=state["advanced"])
            current = replace(current, warnings=current.warnings + lateness_warnings(polls, current.time))
            if window is not None:
                self._scorer.remember(window, forecast)
            self._publish(state, current)
            return current

    def state(self) -> FeedState:
        """It only writes if the model or the request has changed since the last poll."""
        with self._log.transaction(writes=False):
            state = self._begin()
            if (state["scored_with"], state["asked"]) == (self._scored_with, self._asked):
                self._use(state, self._axes)
                return self._current(state, ())[0]
        return self.add(lambda _: ())

    def history(self) -> Graph:
        with self._log.transaction(writes=False):
            state = self._begin()
            return history_of(self._model, self._axes, list(self._log.polls(state["oldest"], self._axes)))

    def _begin(self) -> dict[str, Any]:
        state = _NEW_STATE | self._log.state()
        axes = Axes(tuple(state["sensors"]), tuple(state["columns"])).renamed(self._model.columns)
        self._axes = axes.including(self._model.vocabulary.sensors, self._model.columns)
        return state

    def _follow_model(self, state: dict[str, Any]) -> None:
        """A new model may have been trained on the stored polls, so it is scored only on those to come."""
        if state["scored_with"] == self._scored_with:
            return
        if state["scored_with"] and state["scored_with"][0] != self._model_id:
            self._log.add_event("model", {"from": state["scored_with"][0], "to": self._model_id})
        state["scored_with"] = self._scored_with
        self._use(state, self._axes)
        self._scorer.restart()
        if state["stored"]:
            timeline, position = self._latest()
            state["since"] = timeline.times[position or 0] + (not self._model.is_forecast)

    def _use(self, state: dict[str, Any], axes: Axes) -> None:
        """Start reading polls with these axes."""
        model = self._model
        log = self._log
        self._axes = axes
        state["sensors"] = axes.sensors
        state["columns"] = axes.columns
        places = axes.places(model.vocabulary.sensors, model.columns)

        @lru_cache(_CACHED_POLLS)
        def poll_at(time: int) -> Poll:
            poll = log.poll(time, axes)
            assert poll is not None
            return replace(poll, values=poll.values[places])

        self._poll_at = poll_at
        self._blank = axes.blank()[places]
        self._varied = varied_readings(state["varied"], axes)[places] & (not model.is_forecast)
        self._scorer = Scorer(
            log,
            model,
            step=self._step,
            since=state["since"],
            coverage=self._request.get("coverage") or DEFAULT_COVERAGE,
            values_at=lambda time: poll_at(time).values,
            forecast=self._past_forecast,
        )

    def _latest(self) -> tuple[Timeline, int | None]:
        """The last polls, and the position of the latest origin among them."""
        end = LATEST
        if self._model.future:
            times = self._log.times_backward()
            end = next((time for time in times if self._model.is_origin(self._poll_at(time).values)), EARLIEST)
        reach = max(self._scorer.reach, Timeline.reach(STUCK_STEPS))
        index = self._log.index(end + 1, end, before=reach + 1, after=reach)
        count = sum(time <= end for time, _ in index)
        return Timeline(index, self._step), count - 1 if count else None

    def _steps(self, window: Window) -> Floats:
        """[steps, N, columns]"""
        steps = [[self._poll_at(time).values for time, _ in polls] for polls in window.steps]
        return np.stack([reduce(merged, values) if values else self._blank for values in steps])

    def _latest_steps(self, window: Window) -> Floats:
        """Here a reading that has ever varied is missing when it is left out. Scores rest on nearby polls alone."""
        steps = self._steps(window)
        return np.where(self._varied & np.isnan(steps), NULL, steps)

    def _predict(self, window: Window, steps: Floats, request: Mapping[str, Any]) -> Prediction:
        graph = self._model.graph_of(steps, self._poll_at(window.origin).moment, timedelta(microseconds=window.step))
        prediction = self._predictor(graph, request)
        notes = self._model.assumption_note(self._model.assumed(steps))
        return replace(prediction, warnings=(*prediction.warnings, *notes)) if notes else prediction

    def _past_forecast(self, window: Window) -> Array | None:
        """Without intervals, unless the model needs the tolerance to answer at all."""
        if not window.is_spanned or not self._model.is_origin(self._poll_at(window.origin).values):
            return None
        for request in ({"coverage": self._request.get("coverage")}, self._request):
            try:
                return _outputs(self._predict(window, self._steps(window), {**request, "band_scale": 1.0}))
            except InputError:
                continue
        return None

    def _current(
        self, state: dict[str, Any], warnings: tuple[str, ...]
    ) -> tuple[FeedState, Window | None, Array | None]:
        """With the window and the outputs of its prediction, if there is one."""
        model = self._model
        timeline, position = self._latest()
        origin = EARLIEST if position is None else timeline.times[position]
        scale = scale_of(self._scorer.totals_at(origin - (not model.is_forecast)).log_scale)
        current = FeedState(
            time=None,
            received=state["received"],
            advanced=state["advanced"],
            polls=state["polls"],
            prediction=None,
            worst_verdicts=worst_verdicts(None, ()),
            scores=self._scorer.scores(origin, state["oldest"]),
            band_scale=tuple(scale.tolist()),
            silent=[],
            stuck=[],
            warnings=warnings,
        )
        if position is None:
            return current, None, None
        moment = self._poll_at(origin).moment
        recent = timeline.window(position, STUCK_STEPS)
        polled = self._latest_steps(replace(recent, steps=tuple(polls for polls in recent.steps if polls)))
        current = replace(current, time=moment.isoformat(), **model.sensor_states(polled))
        window = timeline.window(position, model.past, model.future)
        warnings += self._window_warnings(timeline, position, window, moment)
        if not window.is_spanned:
            return replace(current, warnings=warnings), None, None
        if is_for_another_grid(model, self._log.poll(origin, self._axes), self._axes):
            return replace(current, warnings=(*warnings, ANOTHER_GRID)), None, None
        steps = self._latest_steps(window)
        try:
            prediction = self._predict(window, steps, {**self._request, "band_scale": scale})
        except InputError as error:
            return replace(current, warnings=(*warnings, f"There is no prediction. {error}")), None, None
        worst = worst_verdicts(prediction, model.vocabulary.sensors, doubtful(model, prediction, steps, self._request))
        current = replace(current, prediction=prediction, worst_verdicts=worst, warnings=warnings)
        return current, window, _outputs(prediction)

    def _window_warnings(self, timeline: Timeline, position: int, window: Window, moment: datetime) -> tuple[str, ...]:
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
        if unused := [self._poll_at(time).moment.isoformat() for time in inside if time not in used]:
            warnings.append(
                f"The model takes steps of {seconds:g} s back from {moment.isoformat()}, so this prediction does not "
                f"read the poll(s) at {show(unused)}."
            )
        if skipped := sum(not polls for polls in window.steps[:past]):
            warnings.append(f"{skipped} of the window's {past} steps of {seconds:g} s have no poll.")
        return tuple(warnings)

    def _publish(self, state: dict[str, Any], current: FeedState) -> None:
        """Record the events, and what can be told of the feed without its model."""
        now = glance(current.prediction, current.worst_verdicts, current.silent, current.stuck)
        for kind, document in events_between(state["glance"], now):
            self._log.add_event(kind, {"time": current.time, **document})
        figures = {"time": current.time, "scores": current.scores, "band_scale": current.band_scale}
        self._log.set_state(state | figures | {"glance": now, "asked": self._asked})


def _outputs(prediction: Prediction) -> Array:
    """[3, N, outputs]: the prediction, and the widths of its band before any scaling, or NaN."""
    widths = np.full((2, *prediction.predictions.shape), np.nan)
    return np.concatenate(
        [prediction.predictions[None], widths if prediction.band_widths is None else prediction.band_widths]
    )
