"""The input of a `power_flow` model. Readings may leave out columns and buses, which are then as in the case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Bools
from lipcore.graph.document import from_document
from lipcore.graph.graph import Graph
from lipcore.inference.grid.results import FromCase
from lipcore.models.matching import MatchedInput
from lipcore.models.model import Model
from lipcore.models.power_flow import FEATURES, bus_positions, check_same_grid, schedule_graph, system_of
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.case import SCHEDULE

_INJECTIONS = ("p_mw", "q_mvar")


@dataclass(frozen=True, kw_only=True, eq=False)
class GridInput:
    matched: MatchedInput
    """Its graph has every bus and every feature, in the model's order, and the model's case."""
    from_case: FromCase
    sent_features: tuple[str, ...] = FEATURES
    """The columns as they were sent, which a list in `tolerance` follows."""

    @property
    def model(self) -> Model:
        return self.matched.model

    @property
    def graph(self) -> Graph:
        return self.matched.graph

    @cached_property
    def missing(self) -> Bools:
        """[S, N, 3]. An empty cell does not count where the equations do not read it, such as P at the slack."""
        graph = self.graph
        shape = (graph.snapshots, graph.nodes, len(FEATURES))
        marked = np.zeros(shape, bool) if graph.missing is None else graph.missing.reshape(shape)
        return np.asarray(marked[..., :3] & system_of(self.model).reads)

    @cached_property
    def features(self) -> Floats:
        """[S, N, 6], with the case's value for a missing one."""
        graph = self.graph
        x = graph.x if graph.missing is None else np.where(graph.missing, schedule_graph(self.model).x, graph.x)
        return x.astype(np.float64).reshape(graph.snapshots, graph.nodes, -1)

    @cached_property
    def retyped(self) -> Bools:
        """[S, N]: where a bus is said to be of another type than in the case."""
        return np.asarray((self.features[..., 3:] != system_of(self.model).bus_types).any(axis=-1))


def own_schedule(model: Model) -> GridInput:
    graph = schedule_graph(model)
    matched = MatchedInput(model=model, graph=graph, order=graph.positions, columns=None, warnings=())
    return GridInput(matched=matched, from_case=FromCase(features=SCHEDULE, buses=()))


def from_readings(
    model: Model, document: Mapping[str, Any], *, unread: Sequence[str] = (), base: GridInput | None = None
) -> GridInput:
    """`document` has `x`, and may have `node_ids`, `feature_names`, `missing` and `timestamps`.

    `unread` names the columns of a table that gave no numbers. `base` has a schedule to use in place of the case's.
    """
    return _completed(model, from_document({**document, "edge_index": []}), unread, base)


def from_graph(model: Model, graph: Graph) -> GridInput:
    """For a whole graph or a data set, whose grid must be the model's."""
    return _completed(model, graph, (), schedule_of(model, graph))


def schedule_of(model: Model, graph: Graph) -> GridInput:
    """The schedule of the graph's case, or of the model's if it has none. Its grid must be the model's."""
    warnings = check_same_grid(model, graph)
    own = own_schedule(model)
    x = own.graph.x.copy()
    if case := graph.case:
        x[:, :3] = [[getattr(case.live_buses[bus], name) for name in SCHEDULE] for bus in own.graph.node_ids or ()]
    return replace(own, matched=replace(own.matched, graph=replace(own.graph, x=x), warnings=tuple(warnings)))


def _completed(model: Model, sent: Graph, unread: Sequence[str], base: GridInput | None) -> GridInput:
    base = base or own_schedule(model)
    whole = base.graph
    buses = bus_positions(whole, sent)
    names = _feature_names(sent)
    read = [name for name in names if name in FEATURES]
    warnings = check_columns(read, [*(name for name in names if name not in FEATURES), *unread])
    cells = (..., buses[:, None], np.array([FEATURES.index(name) for name in read], np.int64))
    columns = [names.index(name) for name in read]
    x = np.broadcast_to(whole.x, (*sent.x.shape[:-2], *whole.x.shape)).copy()
    x[cells] = sent.x[..., columns]
    missing = None
    if sent.missing is not None and sent.missing[..., columns].any():
        missing = np.zeros(x.shape, bool)
        missing[cells] = sent.missing[..., columns]
    is_whole = len(buses) == whole.nodes
    graph = replace(
        whole,
        x=x,
        missing=missing,
        timestamps=sent.timestamps,
        warnings=sent.warnings,
        # With some buses left out, positions count in the case's order, and so need a warning.
        reordered_from=None if is_whole and sent.reordered_from is None else (),
    )
    absent = np.setdiff1d(whole.positions, buses).tolist()
    from_case = FromCase(
        features=tuple(name for name in SCHEDULE if name not in read),
        buses=tuple((whole.node_ids or ())[bus] for bus in absent),
    )
    order = buses if is_whole and (buses != whole.positions).any() else graph.positions
    notes = (*base.matched.warnings, *warnings, *from_case.notes)
    matched = MatchedInput(model=model, graph=graph, order=order, columns=None, warnings=notes)
    return GridInput(matched=matched, from_case=from_case, sent_features=names)


def _feature_names(sent: Graph) -> tuple[str, ...]:
    if sent.feature_names is None and sent.features != len(FEATURES):
        raise InputError(
            f"x has {sent.features} feature(s) and no feature_names, but the model expects {len(FEATURES)}: "
            f"{', '.join(FEATURES)}. Send all of them, or name those that are sent."
        )
    return sent.feature_names or FEATURES


def check_columns(read: Sequence[str], unread: Sequence[str]) -> list[str]:
    """A column that is not understood may be a misspelt injection, for which the case's value must not stand in."""
    if unread and (absent := [name for name in _INJECTIONS if name not in read]):
        raise InputError(
            f"The readings have the column(s) {show(list(unread))}, which the model does not read, and no numbers for "
            f"{' or '.join(absent)}. Name a column of injections p_mw or q_mvar (generation minus load). To take them "
            "from the case, remove the other columns or list them in ignore."
        )
    return [f"The model does not read the column(s) {show(list(unread))}."] if unread else []
