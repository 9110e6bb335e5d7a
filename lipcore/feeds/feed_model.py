"""A model with the graph that it runs on, as a feed needs them: which columns it reads, and its input for a window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from lipcore.cache import memoize
from lipcore.errors import InputError, show
from lipcore.feeds.polls import ABSENT, Vocabulary, unnamed
from lipcore.feeds.sensors import resting_values
from lipcore.formats.reading import marker_number
from lipcore.graph.arrays import Bools
from lipcore.graph.graph import Graph
from lipcore.inference.inputs import match_stored
from lipcore.models.model import Model
from lipcore.numerics.rounding import Floats

RECENT_POLLS = 12
"""A model that reads one snapshot also looks back this far, to see which readings the feed usually sends."""


@dataclass(frozen=True, kw_only=True, eq=False)
class _Habits:
    """What the training data says of each reading, [N, F]."""

    constants: Floats
    """Its value if that never changed, and otherwise NaN."""
    resting: Floats
    """The value at which it often stood still, and otherwise NaN."""


class FeedModel:
    """Arrays here are [..., N, F + targets], in the order of the graph. A forecast has no columns for targets."""

    def __init__(self, model: Model, graph: Graph) -> None:
        if model.classes or not model.readout.per_node:
            raise InputError(
                f"The model's task is {model.options.task}, but a feed takes a forecast, or a model that predicts "
                "numbers for each node. For other tasks, use POST /predict."
            )
        self.model = model
        self.graph = graph
        self.is_forecast = model.options.task == "forecast"
        self.past = model.layout.window if self.is_forecast else RECENT_POLLS
        self.future = model.layout.future_steps
        self.horizon = model.network.outputs if self.is_forecast else 0
        self.vocabulary = memoize(model, "feed vocabulary", self._vocabulary, partner=graph)
        self.columns = tuple(self.vocabulary.stored_as.values())
        self._known, self._target = memoize(model, "feed roles", self._roles, partner=graph)
        self.habits = memoize(model, "feed habits", self._habits, partner=graph)

    def _vocabulary(self) -> Vocabulary:
        graph = self.graph
        model = self.model
        features = graph.feature_names or tuple(unnamed("feature", place) for place in range(graph.features))
        outputs = 0 if self.is_forecast else len(model.output_units.scale)
        targets = model.output_names or tuple(unnamed("target", place) for place in range(outputs))
        targets = targets[:outputs]
        # The only feature of a forecast keeps its column when the next model calls it something else.
        stored_as = {features[0]: ""} if len(features + targets) == 1 else {name: name for name in features + targets}
        given = (model.file_options or {}).get("missing_value", [])
        return Vocabulary(
            sensors=graph.node_ids or tuple(map(str, range(graph.nodes))),
            features=features,
            targets=targets,
            stored_as=stored_as,
            markers=tuple(map(marker_number, given if isinstance(given, list) else [given])),
        )

    def _roles(self) -> tuple[Bools, int | None]:
        """Which columns are known features, and which one a forecast predicts."""
        if not self.is_forecast:
            return np.zeros(len(self.columns), bool), None
        order = match_stored(self.model, self.graph).columns
        order = np.arange(self.graph.features) if order is None else order
        known = np.isin(np.arange(len(self.columns)), order[list(self.model.layout.known)])
        return known, int(order[self.model.target_feature])

    def _habits(self) -> _Habits:
        graph = self.graph
        shape = (graph.snapshots, graph.nodes, graph.features)
        x = graph.x.reshape(shape)
        is_constant = x.min(axis=0) == x.max(axis=0)
        if graph.missing is not None:
            is_constant &= ~graph.missing.reshape(shape).any(axis=0)
        if self._target is not None:
            is_constant[:, self._target] = False
        if graph.snapshots == 1 and graph.case is None:
            is_constant[:] = False
        constants = np.where(is_constant, x[0].astype(np.float64), ABSENT)
        return _Habits(constants=constants, resting=resting_values(x))

    def is_origin(self, values: Floats) -> bool:
        """False for a poll that only tells the known features of a time to come."""
        present = np.asarray(np.isfinite(values).any(axis=0))
        return bool(present[~self._known].any() or not present[self._known].any())

    def truth(self, values: Floats) -> Floats:
        """[N, outputs], with NaN for none. Each step of a forecast has the same truth, from another origin."""
        truth = values[:, self.graph.features :] if self._target is None else values[:, [self._target] * self.horizon]
        return np.where(np.isfinite(truth), truth, np.nan)

    def assumed(self, steps: Floats) -> Bools:
        """[N, F]: the readings that were constant in training, and that none of these polls mentions."""
        unmentioned = np.isnan(steps[..., : self.graph.features]).all(axis=0)
        return np.asarray(unmentioned & ~np.isnan(self.habits.constants))

    def assumption_note(self, assumed: Bools) -> list[str]:
        if not assumed.any():
            return []
        names = [self.vocabulary.features[column] for column in np.flatnonzero(assumed.any(axis=0))]
        source = "the case" if self.graph.case and self.graph.snapshots == 1 else "training, where they never changed"
        return [f"{assumed.sum()} reading(s) of {show(names)} are not in the polls, and are taken as in {source}."]

    def typical_input(self) -> Graph:
        """One with no missing reading, on which a request can be tried."""
        graph = self.graph
        latest = graph.x.reshape(graph.snapshots, graph.nodes, graph.features)[-1]
        steps = np.broadcast_to(latest.astype(np.float64), (self.past + self.future, *latest.shape))
        origin = datetime.fromisoformat(graph.timestamps[-1] if graph.timestamps else "2000-01-01")
        return self.graph_of(steps, origin, timedelta(seconds=self.model.clock.step if self.model.clock else 1))

    def graph_of(self, steps: Floats, origin: datetime, step: timedelta) -> Graph:
        """The model's input, from the values of each step of a window."""
        x = np.where(self.assumed(steps), self.habits.constants, steps[..., : self.graph.features])
        moments: Sequence[datetime] = ()
        if not self.is_forecast:
            x = x[-1]
        elif self.model.clock is not None:
            moments = [origin + count * step for count in range(1 - self.past, 1 + self.future)]
        if self.future:
            x[self.past :, :, ~self._known] = ABSENT
        missing = ~np.isfinite(x)
        return replace(
            self.graph,
            x=np.where(missing, 0.0, x),
            missing=missing if missing.any() else None,
            timestamps=tuple(moment.isoformat() for moment in moments) or None,
            labels=None,
            split=None,
            warnings=(),
            reordered_from=None,
        )
