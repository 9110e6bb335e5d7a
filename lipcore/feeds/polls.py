"""A poll is the readings of some sensors at one time. Several polls for one time add up."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from lipcore.errors import InputError, show, unknown_name
from lipcore.graph.arrays import Array, Bools
from lipcore.graph.graph import Graph
from lipcore.inference.grid.readings import check_columns
from lipcore.numerics.rounding import FLOAT32_MAX, Floats

ABSENT = math.nan
NULL = math.inf
"""A reading that a poll does not mention, and one that it says is missing."""

MICROSECONDS = 10**6

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIELDS = ("time", "readings")
_YEARS = range(1000, 9000)
_SPARE_SENSORS = 100


@dataclass(frozen=True)
class Axes:
    """The sensors and the columns that a feed has met. Both only grow, so a stored poll never has to be rewritten."""

    sensors: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {sensor: row for row, sensor in enumerate(self.sensors)}

    def including(self, sensors: Sequence[str], columns: Sequence[str] = ()) -> "Axes":
        new_sensors = tuple(sensor for sensor in sensors if sensor not in self.row_of)
        new_columns = tuple(column for column in columns if column not in self.columns)
        return Axes(self.sensors + new_sensors, self.columns + new_columns) if new_sensors or new_columns else self

    def renamed(self, columns: Sequence[str]) -> "Axes":
        """The only column keeps its readings when the next model calls it something else."""
        return replace(self, columns=tuple(columns)) if len(self.columns) == len(columns) == 1 else self

    def places(self, sensors: Sequence[str], columns: Sequence[str]) -> tuple[Array, ...]:
        """The index of these sensors and columns in a poll's values."""
        return np.ix_([self.row_of[sensor] for sensor in sensors], [self.columns.index(name) for name in columns])

    def blank(self) -> Floats:
        return np.full((len(self.sensors), len(self.columns)), ABSENT)


@dataclass(frozen=True, eq=False)
class Poll:
    moment: datetime
    values: Floats
    """[sensors, columns] of the feed's `Axes`, in raw units, or `ABSENT`, or `NULL`."""

    @property
    def time(self) -> int:
        """Microseconds since 1970. A time without a zone is counted as if it were in UTC."""
        moment = self.moment if self.moment.tzinfo else self.moment.replace(tzinfo=UTC)
        return (moment - _EPOCH) // timedelta(microseconds=1)


def merged(earlier: Floats, later: Floats) -> Floats:
    """A number wins over `NULL`, which wins over `ABSENT`. Of two numbers, the later wins."""
    return np.where(np.isfinite(later) | np.isnan(earlier), later, earlier)


def contradictions(earlier: Floats, later: Floats) -> Bools:
    return np.asarray(np.isfinite(earlier) & np.isfinite(later) & (earlier != later))


def read_time(name: str, text: object) -> datetime:
    try:
        moment = text if isinstance(text, datetime) else datetime.fromisoformat(text)  # type: ignore[arg-type]
    except (ValueError, TypeError):
        moment = None
    if moment is None or moment.year not in _YEARS:
        raise InputError(f"{name} is {show(text)}, but must be a time in ISO 8601, such as 2024-03-09T17:20:00.")
    return moment


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """The names that a poll may use for one model."""

    sensors: tuple[str, ...]
    features: tuple[str, ...]
    targets: tuple[str, ...]
    """Empty for a forecast, whose truth is one of its features."""
    markers: tuple[float, ...]
    """What meant a missing reading in the training files."""
    fills_from_case: bool
    """If so, a name that is not understood is refused, since the case's value would stand in for its reading."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.features + self.targets


class PollReader:
    """Reads the polls of one request. `axes` grows by the sensors that are new."""

    def __init__(self, vocabulary: Vocabulary, axes: Axes) -> None:
        self._vocabulary = vocabulary
        self.axes = axes
        self.warnings: list[str] = []

    def from_documents(self, documents: Sequence[Any]) -> list[Poll]:
        """Each is `{"time": …, "readings": …}`."""
        places = [f"polls[{index}]." if documents[1:] else "" for index in range(len(documents))]
        readings = [self._by_sensor(place, document) for place, document in zip(places, documents, strict=True)]
        self._meet(list(dict.fromkeys(sensor for one in readings for sensor in one)))
        polls = [
            Poll(read_time(f"{place}time", document.get("time")), self._values(f"{place}readings", one))
            for place, document, one in zip(places, documents, readings, strict=True)
        ]
        return self._without_markers(polls)

    def from_table(
        self, table: Graph, moments: Sequence[datetime], part: slice = slice(None), *, unread: Sequence[str] = ()
    ) -> list[Poll]:
        """A poll for each snapshot in `part`. An empty cell is missing. `unread` are columns that gave no numbers."""
        vocabulary = self._vocabulary
        if table.node_ids is None and table.nodes != len(vocabulary.sensors):
            raise InputError(
                f"The table has {table.nodes} sensors without ids, but the model has {len(vocabulary.sensors)}. "
                "Send all of them in the model's order, or name them."
            )
        self._meet(sensors := table.node_ids or vocabulary.sensors)
        shape = (table.snapshots, table.nodes, -1)
        cells = (table.x if table.missing is None else np.where(table.missing, NULL, table.x)).reshape(shape)
        names = self._column_names(table.feature_names, vocabulary.features, table.features)
        if (labels := table.labels) is not None and labels.classes is None:
            cells = np.dstack([cells, np.nan_to_num(labels.values, nan=NULL).reshape(shape)])
            targets = self._column_names(labels.names, vocabulary.targets, labels.outputs)
            names += [as_target(name, vocabulary.features) for name in targets]
        read = [place for place, name in enumerate(names) if name in vocabulary.columns]
        if unread := [name for name in (*names, *unread) if name not in vocabulary.columns]:
            if vocabulary.fills_from_case:
                check_columns(names, unread)
            if not read:
                raise InputError(
                    f"The table has the column(s) {show(unread)}, but the model reads "
                    f"{show(list(vocabulary.features))}. Name the columns as they were in training."
                )
            self.warnings.append(f"The model does not read the column(s) {show(unread)}, so they are not kept.")
        places = self.axes.places(sensors, [names[place] for place in read])
        polls = [Poll(moment, self.axes.blank()) for moment in moments[part]]
        for poll, snapshot in zip(polls, cells[part], strict=True):
            poll.values[places] = snapshot[:, read]
        return polls

    def _column_names(self, sent: Sequence[str] | None, known: Sequence[str], count: int) -> list[str]:
        if sent is not None and not (count == 1 and known == (unnamed("feature", 0),)):
            return list(sent)
        if count != len(known):
            raise InputError(
                f"The table has {count} value(s) for each sensor and time, but the model has {show(list(known))}. "
                "Send a long table with a named column for each."
            )
        return list(known)

    def _column(self, name: str) -> int:
        return self.axes.columns.index(name)

    def _by_sensor(self, place: str, document: Any) -> Mapping[str, Any]:
        sensors = self._vocabulary.sensors
        if not isinstance(document, Mapping):
            raise InputError(f"{place[:-1] or 'The poll'} is {show(document)}, but must have time and readings.")
        for name in document.keys() - _FIELDS:
            raise unknown_name("field of a poll", name, _FIELDS)
        readings = document.get("readings")
        if isinstance(readings, list | np.ndarray) and len(readings) == len(sensors):
            return dict(zip(sensors, readings, strict=True))
        if not isinstance(readings, Mapping) or not all(isinstance(sensor, str) for sensor in readings):
            raise InputError(
                f"{place}readings is {show(readings)}, but must be an object by sensor, such as "
                f'{{"{sensors[0]}": 61.5}}, '
                f"or a list for all {len(sensors)} sensors in the model's order."
            )
        return readings

    def _meet(self, sensors: Sequence[str]) -> None:
        """An unknown sensor is kept, so that a later model can be trained on it."""
        known = self._vocabulary.sensors
        if tuple(sensors) == known or not (unknown := sorted(set(sensors) - set(known))):
            return
        if self._vocabulary.fills_from_case:
            raise InputError(
                f"The polls name the bus(es) {show(unknown)}, which the model's case lacks or has out of service. Its "
                f"buses are {show(list(known))}. Correct the ids, or remove those readings."
            )
        if len(unknown) == len(sensors) and not set(unknown) <= self.axes.row_of.keys():
            raise InputError(
                f"The model knows none of the sensors {show(unknown)}. It has {show(list(known))}. Spell the ids as "
                "they were in training, or send a new sensor together with a known one."
            )
        if not all(sensor.isprintable() and 0 < len(sensor) <= 200 for sensor in unknown):
            raise InputError(f"The new sensors are {show(unknown)}, but an id must have 1 to 200 printable characters.")
        self.axes = self.axes.including(unknown)
        if len(self.axes.sensors) > (most := 2 * len(known) + _SPARE_SENSORS):
            raise InputError(
                f"With {show(unknown)}, the feed would hold {len(self.axes.sensors)} sensors, past the limit of {most} "
                f"for a model with {len(known)}. Leave out the unknown ones, or train a model that has them."
            )
        self.warnings.append(
            f"The model does not know {len(unknown)} sensor(s), which get no prediction: {show(unknown)}. Their "
            "readings are kept for training."
        )

    def _values(self, place: str, readings: Mapping[str, Any]) -> Floats:
        features = self._vocabulary.features
        values = self.axes.blank()
        if len(features) == 1 and all(type(one) is float and abs(one) <= FLOAT32_MAX for one in readings.values()):
            values[[self.axes.row_of[sensor] for sensor in readings], self._column(features[0])] = [*readings.values()]
            return values
        for sensor, reading in readings.items():
            for name, value in self._by_column(f"{place}[{show(sensor)}]", reading).items():
                values[self.axes.row_of[sensor], self._column(name)] = _number(place, sensor, value)
        return values

    def _by_column(self, place: str, reading: Any) -> Mapping[str, Any]:
        vocabulary = self._vocabulary
        features = vocabulary.features
        if isinstance(reading, Mapping):
            for name in reading.keys() - vocabulary.columns:
                raise InputError(f"In {place}: {unknown_name('column', name, vocabulary.columns)}")
            return reading
        if reading is None:
            return dict.fromkeys(features)
        listed = list(reading) if isinstance(reading, list | tuple | np.ndarray) else [reading]
        if len(listed) != len(features):
            raise InputError(
                f"{place} is {show(reading)}, but the model reads {show(list(features))}. Send an object with some of "
                "those names, or a list with a value for each."
            )
        return dict(zip(features, listed, strict=True))

    def _without_markers(self, polls: list[Poll]) -> list[Poll]:
        """A marker applies to the features alone, since a target such as an angle may well have that value."""
        features = np.isin(np.arange(len(self.axes.columns)), list(map(self._column, self._vocabulary.features)))
        for marker in self._vocabulary.markers:
            marked = [(poll.values == marker) & features for poll in polls]
            if count := sum(map(np.count_nonzero, marked)):
                self.warnings.append(f"As in training, {marker:g} means a missing reading. It came {count} time(s).")
                pairs = zip(polls, marked, strict=True)
                polls = [replace(poll, values=np.where(mask, NULL, poll.values)) for poll, mask in pairs]
        return polls


def unnamed(kind: str, position: int) -> str:
    """What a poll calls a feature or a target that had no name in training."""
    return f"{kind} {position}"


def as_target(name: str, features: Sequence[str]) -> str:
    """What a poll calls a target, which must differ from each feature."""
    return f"target {name}" if name in features else name


def _number(place: str, sensor: str, value: Any) -> float:
    if value is None:
        return NULL
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.integer | np.floating)
        or not -FLOAT32_MAX <= value <= FLOAT32_MAX
    ):
        raise InputError(
            f"{place}[{show(sensor)}] has {show(value)}, but must be a finite number, or null for a missing reading."
        )
    return float(value)
