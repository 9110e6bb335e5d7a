"""From readings to the columns that a network takes at each node.

They are the F features. A forecast has them once for each step of its window, oldest first. Then come its known
features, once for each step of its horizon, and last the time of the window's last step, if it has a clock.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.clock import Clock
from lipcore.graph.graph import Graph
from lipcore.numerics.rounding import Floats
from lipcore.options.training import Options


@dataclass(frozen=True, kw_only=True)
class InputLayout:
    features: int
    window: int = 1
    clock: Clock | None = None
    known: tuple[int, ...] = ()
    """The features whose future is known."""
    future_steps: int = 0
    """How many snapshots after the window those are read from: the horizon, or 0 if there are none."""

    @property
    def window_columns(self) -> int:
        return self.window * self.features

    @property
    def readings(self) -> int:
        """The columns that hold readings, of the window or of the future."""
        return self.window_columns + self.future_steps * len(self.known)

    @property
    def clock_columns(self) -> int:
        return self.clock.columns if self.clock else 0

    @property
    def columns(self) -> int:
        return self.readings + self.clock_columns

    def steps_of(self, feature: int) -> slice:
        """The columns of one feature through the window."""
        return slice(feature, self.window_columns, self.features)

    def per_column(self, values: Array, *, time: Any) -> Array:
        """[..., F] to [..., columns], with `time` in the columns of the clock."""
        future = np.tile(values[..., list(self.known)], self.future_steps)
        rest = np.full((*values.shape[:-1], self.clock_columns), time, values.dtype)
        return np.concatenate([np.tile(values, self.window), future, rest], axis=-1)

    def trusted_columns(self, trusted: Sequence[int | str] | None, names: tuple[str, ...] | None) -> Bools:
        mask = np.zeros(self.features, bool)
        mask[find_features("trusted_features", trusted or (), names, self.features)] = True
        return self.per_column(mask, time=True)

    def cut(self, graph: Graph, ends: Ints, order: Ints | None = None, nodes: Ints | None = None) -> Floats:
        """The inputs whose windows end at the snapshots `ends`: [B, N, columns], raw, with NaN for a missing reading.

        `order` gives the graph's column for each feature, and `nodes` picks rows.
        """
        steps = ends[:, None] + np.arange(1 - self.window, 1 + self.future_steps)
        shape = (graph.snapshots, graph.nodes, graph.features)
        picked = (steps,) if nodes is None else (steps[..., None], nodes)
        x = graph.x.reshape(shape)[picked].astype(np.float64, copy=False)
        if graph.missing is not None:
            x[graph.missing.reshape(shape)[picked]] = np.nan
        by_node = (x if order is None else x[..., order]).swapaxes(1, 2)
        parts: list[Floats] = [by_node[:, :, : self.window].reshape(*by_node.shape[:2], -1)]
        if self.known:
            parts.append(by_node[:, :, self.window :][..., list(self.known)].reshape(*by_node.shape[:2], -1))
        if self.clock is not None:
            assert graph.timestamps is not None
            times = self.clock.encode([graph.timestamps[end] for end in ends])
            parts.append(times[:, None].repeat(by_node.shape[1], axis=1))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def as_readings(self, columns: Array) -> Array:
        """[..., N, columns] back to [..., window + future_steps, N, F]. A feature has 0 where its future is unknown."""
        rows = columns.shape[:-1]
        readings = np.zeros((*rows, self.window + self.future_steps, self.features), columns.dtype)
        readings[..., : self.window, :] = columns[..., : self.window_columns].reshape(*rows, self.window, -1)
        future = columns[..., self.window_columns : self.readings]
        readings[..., self.window :, list(self.known)] = future.reshape(*rows, self.future_steps, len(self.known))
        return readings.swapaxes(-2, -3)


def layout_of(options: Options, features: int, names: tuple[str, ...] | None, clock: Clock | None) -> InputLayout:
    known = tuple(find_features("known_features", options.known_features or (), names, features))
    future_steps = (options.horizon or 0) if known else 0
    return InputLayout(
        features=features, window=options.window or 1, clock=clock, known=known, future_steps=future_steps
    )


def target_feature(options: Options, names: tuple[str, ...] | None, count: int) -> int:
    """The position of the feature that a forecast predicts."""
    assert options.target is not None
    return find_feature("target", options.target, names, count)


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
