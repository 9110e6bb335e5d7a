"""The record of which labels a model was trained or validated on, so that a later score can say whether it is fair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np

from lipcore.graph.arrays import Bools
from lipcore.graph.clock import Clock
from lipcore.graph.graph import TRAIN, VALIDATION, Graph
from lipcore.graph.splits import snapshot_split
from lipcore.networks.readouts import Readout
from lipcore.numerics.rounding import Floats

_WIDEST_OFFSET = 14 * 3600
"""In seconds: how far a time without a zone may be from UTC."""


@dataclass(frozen=True, kw_only=True)
class SeenLabels:
    """The training and validation parts of one data set. With no `spans`, only that same data set can be matched."""

    data_hash: str
    seed: int = 0
    """With `data_hash`, it gives the split."""
    spans: tuple[tuple[float, float], ...] | None = None
    """The first and last time of each unbroken run of snapshots, in Unix seconds. One with no zone counts as UTC."""
    zoned: bool = False
    node_ids: tuple[str, ...] | None = None

    @classmethod
    def of(cls, graph: Graph, readout: Readout, seed: int) -> Self:
        if graph.timestamps is None or not readout.per_node:
            return cls(data_hash=graph.hash, seed=seed)
        used = _used(graph, readout, seed)
        snapshots = np.flatnonzero(used.any(axis=1))
        gaps = Clock.of(graph.timestamps).breaks(graph.timestamps) if graph.snapshots > 1 else np.zeros(1, bool)
        starts = np.flatnonzero((np.diff(snapshots) > 1) | gaps[snapshots[1:]]) + 1
        runs = np.split(_seconds(graph.timestamps)[snapshots], starts)
        return cls(
            data_hash=graph.hash,
            seed=seed,
            spans=tuple((float(run[0]), float(run[-1])) for run in runs if len(run)),
            zoned=_is_zoned(graph.timestamps),
            node_ids=graph.node_ids and tuple(graph.node_ids[node] for node in np.flatnonzero(used.any(axis=0))),
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        spans = stored["spans"]
        ids = stored["node_ids"]
        return cls(
            data_hash=str(stored["data_hash"]),
            seed=int(stored["seed"]) % 2**32,
            spans=None if spans is None else tuple((float(first), float(last)) for first, last in spans),
            zoned=stored["zoned"] is True,
            node_ids=None if ids is None else tuple(map(str, ids)),
        )

    def match(self, graph: Graph, readout: Readout) -> tuple[Bools, Bools]:
        """The labels of `graph` that are surely among these, and those that may be. Both broadcast to [S, rows]."""
        none = np.zeros((1, 1), bool)
        has_ids = self.node_ids is not None and graph.node_ids is not None
        if graph.hash == self.data_hash and not has_ids:
            used = _used(graph, readout, self.seed)
            return used, used
        if self.spans is None or graph.timestamps is None or not readout.per_node:
            return none, ~none
        same_clock = self.zoned == _is_zoned(graph.timestamps)
        possible = _within(_seconds(graph.timestamps), self.spans, margin=0 if same_clock else _WIDEST_OFFSET)[:, None]
        if has_ids:
            known = set(self.node_ids or ())
            possible = possible & np.array([node in known for node in graph.node_ids or ()])
        return possible if has_ids and same_clock else none, possible


UNKNOWN = SeenLabels(data_hash="")
"""For a model that was trained elsewhere: it may have seen any label."""


def joined(earlier: Sequence[SeenLabels], latest: SeenLabels) -> tuple[SeenLabels, ...]:
    """The record of a fine-tuned model. Series of the same nodes share an entry, so that it stays short."""
    kept = []
    for entry in earlier:
        if latest.node_ids is not None and (entry.node_ids, entry.zoned) == (latest.node_ids, latest.zoned):
            latest = replace(latest, spans=_union([*(entry.spans or ()), *(latest.spans or ())]))
        elif entry != latest:
            kept.append(entry)
    return *kept, latest


def _union(spans: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    merged: list[tuple[float, float]] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((first, last))
    return tuple(merged)


def _within(seconds: Floats, spans: Sequence[tuple[float, float]], *, margin: float) -> Bools:
    firsts, lasts = np.sort(np.reshape(spans, (-1, 2)), axis=0).T
    begun = np.searchsorted(firsts - margin, seconds, side="right")
    return np.asarray(begun > np.searchsorted(lasts + margin, seconds, side="left"))


def _used(graph: Graph, readout: Readout, seed: int) -> Bools:
    """[S, rows]: the training and validation parts."""
    if graph.x.ndim == 3:
        return np.isin(snapshot_split(graph), (TRAIN, VALIDATION))
    if graph.labels is None:
        return np.zeros((1, 1), bool)
    return np.isin(readout.split(graph, graph.labels, seed=seed), (TRAIN, VALIDATION))[None]


def _seconds(timestamps: Sequence[str]) -> Floats:
    moments = map(datetime.fromisoformat, timestamps)
    return np.array([moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments])


def _is_zoned(timestamps: Sequence[str]) -> bool:
    return datetime.fromisoformat(timestamps[0]).tzinfo is not None
