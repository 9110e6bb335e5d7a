"""The library's feed."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from os import PathLike
from typing import Any

from lipcore.errors import InputError
from lipcore.feeds.feed_model import FeedModel
from lipcore.feeds.log import PollLog
from lipcore.feeds.monitor import Monitor
from lipcore.feeds.polls import read_time
from lipcore.feeds.state import FeedState
from lipcore.feeds.windows import Predictor
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.graph import Graph
from lipcore.inference.grid.predict import GridPrediction
from lipcore.inference.grid.readings import from_graph
from lipcore.inference.inputs import match_stored
from lipcore.inference.predict import run_prediction
from lipcore.inference.request import PredictionRequest
from lipcore.inference.result import Prediction
from lipcore.models.model import Model, function_hash
from lipcore.models.power_flow import is_power_flow
from lipcore.networks.base import CPU
from lipcore.options.feed import FeedOptions


class Feed:
    """Keeps the polls of a live network, predicts from the latest, and scores its predictions as the truth arrives.

    `data` is the model's training data, which gives the graph. With a `path`, the polls are kept in that SQLite file,
    and otherwise in memory. The other keywords are the fields of `PUT /feeds/{name}`. Use a feed from one thread.
    """

    def __init__(
        self,
        model: Model,
        data: GraphSource,
        *,
        path: str | PathLike[str] = ":memory:",
        tolerance: Mapping[str, Any] | None = None,
        limits: Mapping[str, Any] | None = None,
        coverage: float | None = None,
        **options: Any,
    ) -> None:
        self._model = FeedModel(model, read_graph(data))
        self._options = FeedOptions.from_mapping(options)
        request = {"tolerance": tolerance, "limits": limits, "coverage": coverage}
        check_feed(self._model, request, self._options, self._predict)
        self._monitor = Monitor(
            PollLog(path),
            self._model,
            model_id=function_hash(model),
            request=request,
            options=self._options,
            predictor=self._predict,
        )

    def add(self, time: str | datetime, readings: Mapping[str, Any] | Sequence[Any]) -> FeedState:
        """Add one poll. `readings` is by sensor, as in `POST /feeds/{name}/readings`."""
        return self._monitor.add(lambda reader: reader.from_documents([{"time": time, "readings": readings}]))

    def replay(self, data: GraphSource, *, start: str | datetime | None = None) -> FeedState:
        """Add a poll for each snapshot. Data without timestamps needs the time of its first snapshot as `start`."""
        table = read_graph(data)
        moments = list(moments_of(table, start, self._model, self._options))
        return self._monitor.add(lambda reader: reader.from_table(table, moments))

    def state(self) -> FeedState:
        return self._monitor.state()

    def history(self) -> Graph:
        """The polls that are kept, as data to train on."""
        return self._monitor.history()

    def _predict(self, graph: Graph, request: Mapping[str, Any]) -> Prediction:
        model = self._model.model
        if is_power_flow(model):
            return GridPrediction(from_graph(model, graph), request).run()
        return run_prediction(PredictionRequest(match_stored(model, graph), request), CPU)


def check_feed(model: FeedModel, request: Mapping[str, Any], options: FeedOptions, predictor: Predictor) -> None:
    """Refuse now what would leave every poll without a prediction."""
    clock = model.model.clock
    if options.step_seconds is not None and (not model.is_forecast or (clock and clock.step != options.step_seconds)):
        reason = f"takes steps of {clock.step:g} s" if clock else "is no forecast"
        raise InputError(f"step_seconds is {options.step_seconds:g}, but the model {reason}. Leave it out.")
    predictor(model.typical_input(), request)


def moments_of(
    table: Graph, start: str | datetime | None, model: FeedModel, options: FeedOptions
) -> Iterable[datetime]:
    """The time of each snapshot of a table."""
    if table.timestamps is not None:
        if start is not None:
            raise InputError("start is given, but the table has times of its own. Leave start out.")
        return (read_time("A time in the table", text) for text in table.timestamps)
    step = model.model.clock.step if model.model.clock else options.step_seconds
    if start is None or (step is None and table.snapshots > 1):
        raise InputError(
            "The table has no times. Add a column of them, or give the time of its first row as start"
            + ("." if step else ", and set step_seconds on the feed.")
        )
    first = read_time("start", start)
    if (step or 0) * table.snapshots > timedelta(days=365_000).total_seconds():
        raise InputError(f"{table.snapshots} steps of {step:g} s take over a thousand years. Correct step_seconds.")
    return (first + timedelta(seconds=(step or 0) * row) for row in range(table.snapshots))
