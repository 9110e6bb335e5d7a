"""From readings to the columns that a network takes at each node.

They are the F features. A forecast has them once for each step of its window, oldest first, and then the time of
day of the last step if it was trained with timestamps.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.clock import TIME_COLUMNS, Clock, time_of_day
from lipcore.graph.graph import Graph
from lipcore.numerics.rounding import Floats


@dataclass(frozen=True, kw_only=True)
class InputLayout:
    features: int
    window: int = 1
    clock: Clock | None = None

    @property
    def readings(self) -> int:
        """The columns that hold readings."""
        return self.window * self.features

    @property
    def columns(self) -> int:
        return self.readings + (TIME_COLUMNS if self.clock else 0)

    def per_column(self, values: Array, *, time: Any) -> Array:
        """[..., F] to [..., columns], with `time` in the columns of the time of day."""
        rest = np.full((*values.shape[:-1], self.columns - self.readings), time, values.dtype)
        return np.concatenate([np.tile(values, self.window), rest], axis=-1)

    def trusted_columns(self, trusted: Sequence[int | str] | None, names: tuple[str, ...] | None) -> Bools:
        mask = np.zeros(self.features, bool)
        mask[find_features("trusted_features", trusted or (), names, self.features)] = True
        return self.per_column(mask, time=True)

    def cut(self, graph: Graph, ends: Ints, order: Ints | None = None, nodes: Ints | None = None) -> Floats:
        """The inputs whose last snapshots are `ends`: [B, N, columns], raw, with NaN for a missing reading.

        `order` gives the graph's column for each feature, and `nodes` picks rows.
        """
        steps = ends[:, None] + np.arange(1 - self.window, 1)
        shape = (graph.snapshots, graph.nodes, graph.features)
        picked = (steps,) if nodes is None else (steps[..., None], nodes)
        x = graph.x.reshape(shape)[picked].astype(np.float64, copy=False)
        if graph.missing is not None:
            x[graph.missing.reshape(shape)[picked]] = np.nan
        inputs: Floats = (x if order is None else x[..., order]).swapaxes(1, 2).reshape(len(ends), x.shape[2], -1)
        if self.clock is None:
            return inputs
        assert graph.timestamps is not None
        times = time_of_day([graph.timestamps[end] for end in ends])
        return np.concatenate([inputs, times[:, None].repeat(x.shape[2], axis=1)], axis=-1)

    def as_readings(self, columns: Array) -> Array:
        """[..., N, columns] back to [..., window, N, F]."""
        return columns[..., : self.readings].reshape(*columns.shape[:-1], self.window, -1).swapaxes(-2, -3)


def find_features(option: str, features: Iterable[int | str], names: tuple[str, ...] | None, count: int) -> list[int]:
    places: dict[int | str, int] = {name: place for place, name in enumerate(names or ())}
    return [places[one] if one in places else find_feature(option, one, names, count) for one in features]


def find_feature(option: str, feature: int | str, names: tuple[str, ...] | None, count: int) -> int:
    """A whole number is a position, and text is a name."""
    if isinstance(feature, int) and feature < count:
        return feature
    if isinstance(feature, str) and names and feature in names:
        return names.index(feature)
    known = f", or one of the names {show(names)}" if names else ": the data has no feature_names"
    raise InputError(f"{option} has {show(feature)}, which is no feature. Use a position from 0 to {count - 1}{known}.")
