"""Aligns an input graph's nodes, feature columns and timestamps with those that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Annotated

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import LARGEST_WHOLE, Array, Ints
from lipcore.graph.clock import zones_of
from lipcore.graph.graph import Graph
from lipcore.graph.nodes import reordered, select_nodes
from lipcore.models.grid_matching import check_branches, check_case, check_supplied
from lipcore.models.model import Model, graph_hash
from lipcore.numerics.rounding import Floats
from lipcore.options.constraints import Range, items
from lipcore.options.validation import Validator

_POSITIONS = Validator(Annotated[tuple[Annotated[int, Range(0, LARGEST_WHOLE)], ...], items()])


@dataclass(frozen=True, kw_only=True, eq=False)
class MatchedInput:
    """A graph that has been checked against a model, with the permutations between the two."""

    model: Model
    graph: Graph
    """With its nodes in the model's order, if the model has one."""
    order: Ints
    """The position in `graph` of each row as the caller sent it."""
    columns: Ints | None
    """The graph's column for each of the model's features, if they differ."""
    warnings: tuple[str, ...]
    list_order: tuple[str, ...] | None = None
    """The ids in the order that a list by position follows, for a caller who sent a table and never saw `graph`."""
    sent_rows: Ints | None = None
    """For a forecast whose input lacked sensors or had unknown ones: the position in `graph` of each row that was sent,
    or −1. The answer then has the rows of `graph`, and a position in the request would be ambiguous."""
    absent_columns: tuple[str, ...] = ()
    """For a forecast: the features that the input lacked. They are the last columns of `graph`, and all missing."""

    def refuse_positions(self, what: str, remedy: str) -> None:
        if self.sent_rows is not None:
            raise InputError(f"{what}, but the input's sensors are not the model's, so positions are unclear. {remedy}")

    def listed_nodes(self, name: str, remedy: str, warnings: list[str]) -> Ints:
        """The position in `graph` of each entry of the caller's list `name`, or −1 for a sensor that it lacks."""
        graph = self.graph
        positions = self.order if self.sent_rows is None else self.sent_rows
        if graph.reordered_from is None or graph.node_ids is None:
            return positions
        listed = self.list_order or [graph.node_ids[node] for node in positions if node >= 0]
        warning = (
            f"{name} has a list by position, but the rows of the table were reordered when it was read. The list is "
            f"applied to the ids in the order {show(list(listed[:7]))}. {remedy}"
        )
        if warning not in warnings:
            warnings.append(warning)
        return np.array([graph.position_of.get(node, -1) for node in listed]) if self.list_order else positions

    def select(self, nodes: Sequence[int | str] | Array | None, *, name: str = "nodes") -> Ints:
        """Positions in `graph`, from ids and from positions as sent."""
        if self.sent_rows is not None and nodes is not None and np.ndim(np.array(nodes, object)) == 1:
            for position in (node for node in nodes if not isinstance(node, str)):
                self.refuse_positions(f"{name} has the position {show(position)}", "Give ids, as text.")
        return select_nodes(self.graph, nodes, name=name, order=self.order)

    @property
    def rows(self) -> int:
        """The number of rows in a prediction for the whole graph."""
        return self.model.readout.rows(self.graph)

    def select_rows(self, rows: Sequence[int | str] | Array | None) -> Ints:
        """The rows to predict: positions of nodes, or of graphs for a graph task."""
        if self.model.readout.per_node:
            positions = self.select(rows)
            check_supplied(self.model, self.graph, positions)
            return positions
        if rows is None:
            return np.arange(self.rows)
        listed = rows.tolist() if isinstance(rows, np.ndarray) else list(rows) if isinstance(rows, range) else rows
        if not _POSITIONS.accepts(listed) or any(int(row) >= self.rows for row in listed):
            raise InputError(
                f"nodes, which picks {self.model.readout.unit}s, is {show(listed)}, but must be a list, each a whole "
                f"number from 0 to {self.rows - 1}."
            )
        return np.array(listed, int)

    def rows_as_sent(self, rows: Ints) -> Ints:
        return self.as_sent(rows) if self.model.readout.per_node else rows

    def as_sent(self, positions: Ints) -> Ints:
        """Convert positions in `graph` to positions in the caller's input."""
        return positions if self.order is self.graph.positions else np.argsort(self.order)[positions]

    def inputs(self, ends: Ints, nodes: Ints | None = None) -> Floats:
        """The model inputs [B, N or len(nodes), columns] that end at `ends`, in raw units, with NaN where missing."""
        return self.model.layout.cut(self.graph, ends, self.columns, nodes)

    def readings(self, ends: Ints, nodes: Ints | None = None) -> Array:
        """Like `inputs`, but if the graph already has that layout, the result keeps its dtype and may be a view."""
        graph = self.graph
        layout = self.model.layout
        if len(ends) > 1 or layout.columns > layout.features or graph.missing is not None or self.columns is not None:
            return self.inputs(ends, nodes)
        x = graph.x if graph.x.ndim == 2 else graph.x[ends[0]]
        return np.asarray(x if nodes is None else x.take(nodes, axis=0))[None]

    @cached_property
    def _position_by_time(self) -> dict[datetime, int]:
        return {datetime.fromisoformat(text): position for position, text in enumerate(self.graph.timestamps or ())}

    def find_snapshot(self, snapshot: object, *, name: str = "snapshot") -> int:
        """A snapshot's position, given its timestamp or a position that may be negative."""
        count = self.graph.snapshots
        timestamps = self.graph.timestamps
        if isinstance(snapshot, int | np.integer) and not isinstance(snapshot, bool) and -count <= snapshot < count:
            return int(snapshot) % count
        if isinstance(snapshot, str) and timestamps:
            try:
                return self._position_by_time[datetime.fromisoformat(snapshot)]
            except (ValueError, KeyError):
                pass
        times = f", or one of the timestamps from {timestamps[0]} to {timestamps[-1]}" if timestamps else ""
        raise InputError(f"{name} is {show(snapshot)}, but must be a position from {-count} to {count - 1}{times}.")

    def check_window(self, end: int) -> None:
        layout = self.model.layout
        timestamps = self.graph.timestamps
        if end + 1 < layout.window:
            raise InputError(
                f"The forecast has {end + 1} snapshot(s) to read, but its window is {layout.window}. "
                f"Send x as [{layout.window}, {self.graph.nodes}, {layout.features}], oldest first."
            )
        if layout.clock and timestamps:
            times = timestamps[end + 1 - layout.window : end + 1]
            if len(gaps := np.flatnonzero(layout.clock.breaks(times))):
                raise InputError(
                    f"timestamps goes from {times[gaps[0] - 1]} to {times[gaps[0]]} within the window, but the model "
                    f"takes steps of {layout.clock.step:g} s. Send a row for each step, with null where a reading is "
                    "missing, or pick another snapshot."
                )


def match(
    model: Model,
    graph: Graph,
    order: Ints | None = None,
    *,
    spare_columns: bool = False,
    feature_names: tuple[str, ...] | None = None,
) -> MatchedInput:
    """Match columns by name where both sides have names, and likewise nodes if the model has per-node weights.

    With `spare_columns`, the graph may have named columns that the model does not read. `feature_names` is used in
    place of the model's. A model without `training` is not compared with the graph or the grid that it came from.
    """
    order = graph.positions if order is None else order
    warnings = [] if model.training is None else check_case(model, graph)
    columns = _match_columns(model, graph, feature_names or model.feature_names, spare_columns, warnings)
    if expected := model.network.edge_inputs:
        if (attr := graph.edges.attr) is None and not len(graph.edges):
            graph = replace(graph, edges=replace(graph.edges, attr=np.zeros((0, expected), np.float32)))
        elif attr is None or attr.shape[1] != expected:
            actual = "none" if attr is None else attr.shape[1]
            raise InputError(
                f"The model reads {expected} label(s) of each edge, but edge_attr has {actual}. Send [E, {expected}]."
            )
    if model.nodes is not None and (positions := _match_nodes(model, graph)) is not None:
        graph = reordered(graph, positions)
        order = positions[order]
    check_branches(model, graph)
    if model.nodes is not None and model.training and graph_hash(model, graph) != model.training.graph_hash:
        if model.network.has_linear_path:
            raise InputError(
                "The edges or their weights differ from the training graph's, but the model's linear_path holds that "
                "graph and would ignore the change. This model does not cover outages or other changes of the edges. "
                "Train a model on this graph."
            )
        warnings.append(
            "The edges differ from those that the model was trained on. The certificate holds on this graph, "
            "but the model's accuracy and its statistical band were measured on the other."
        )
    if model.clock is not None:
        if graph.timestamps is None:
            raise InputError(
                "The model was trained with timestamps and reads the time of day, but the input has none. "
                "Send timestamps: ISO 8601, one per snapshot."
            )
        if unseen := set(zones_of(graph.timestamps[-1:])) - set(model.clock.zones):
            sent, trained = (
                " and ".join(
                    f"at UTC{zone[:3]}:{zone[3:5]}" if zone else "in local time, with no zone" for zone in zones
                )
                for zones in (unseen, model.clock.zones)
            )
            warnings.append(
                f"The timestamps are {sent}, but those of the training data were {trained}. The time of day is read "
                "as it is written, so write them by the same clock."
            )
    return MatchedInput(model=model, graph=graph, order=order, columns=columns, warnings=tuple(warnings))


def _match_columns(
    model: Model, graph: Graph, model_names: tuple[str, ...] | None, allow_spare: bool, warnings: list[str]
) -> Ints | None:
    expected = model.layout.features
    graph_names = graph.feature_names
    has_spare = allow_spare and model_names is not None and graph_names is not None and graph.features > expected
    if graph.features != expected and not has_spare:
        raise InputError(
            f"Row 0 of x, like every row, has {graph.features} features, but the model expects {expected}. "
            "Send the columns that it was trained on."
        )
    if model_names is None or graph_names is None or model_names == graph_names:
        return None
    columns = {name: column for column, name in enumerate(graph_names)}
    if absent := [name for name in model_names if name not in columns]:
        raise InputError(
            f"feature_names lacks {show(absent)}, which the model was trained on. Send those columns, named as they "
            "were in training."
        )
    if has_spare:
        used = set(model_names)
        unused = [name for name in graph_names if name not in used]
        warnings.append(f"The model does not read the column(s) {show(unused)}.")
    return np.array([columns[name] for name in model_names])


def _match_nodes(model: Model, graph: Graph) -> Ints | None:
    """The model's position for each of the graph's nodes, if they differ."""
    model_ids = model.node_ids
    graph_ids = graph.node_ids
    remedy = "It has weights of its own for each. Send those nodes, or train with per_node false."
    if graph.case is not None or model.case is not None:
        remedy = "This model does not cover outages or other changes to the grid. Train a model on this one."
    if graph.nodes != model.nodes:
        raise InputError(f"The graph has {graph.nodes} nodes, but the model was trained on {model.nodes}. {remedy}")
    if model_ids is None or graph_ids is None or model_ids == graph_ids:
        return None
    positions = {node: position for position, node in enumerate(model_ids)}
    if unknown := [node for node in graph_ids if node not in positions]:
        raise InputError(f"node_ids has {show(unknown)}, which the model was not trained on. {remedy}")
    return np.array([positions[node] for node in graph_ids])
