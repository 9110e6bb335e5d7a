"""Refuses a power grid that differs from a model's in a way that its answer would not reflect."""

from collections.abc import Iterator, Sequence

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import Graph
from lipcore.graph.nodes import reordered
from lipcore.graph.summary import isolated_nodes
from lipcore.models.model import Model, graph_hash
from lipcore.powerflow.case import SCHEDULE, Case
from lipcore.powerflow.case_changes import branch_name, changes_between, describe, same

_MAX_NAMED = 5
_NO_OUTAGES = "This model does not cover outages or other changes to the grid."
_REMEDY = "Solve this case with a power-flow program, or train a power_flow model, which covers outages."


def check_case(model: Model, graph: Graph) -> list[str]:
    """Compares the case that came with `graph` with the model's, and returns the warnings."""
    ours = model.case
    theirs = graph.case
    if ours is None and theirs is None:
        return []
    if ours is None:
        return [
            "The model does not hold the case that it was trained on, so it cannot check this grid against it. A "
            "change that is not in its features, as of a shunt or a set-point, is not reflected in the answer. Train "
            "it again with grid to have that checked."
        ]
    if theirs is None:
        return [
            "The input has no grid file, so only its edges are checked. The answer is for the shunts, set-points and "
            "devices of the case that the model was trained on."
        ]
    is_schedule = _is_schedule(graph, theirs)
    if ours.hash == theirs.hash and not is_schedule:
        return []
    changes = changes_between(ours, theirs)
    if changes.outages:
        cut_off = f" That leaves the bus(es) {show(list(theirs.cut_off))} cut off." if theirs.cut_off else ""
        raise InputError(f"In the grid, {_listed(changes.outages)}.{cut_off} {_NO_OUTAGES} {_REMEDY}")
    replaced: list[str] = []
    if unseen := changes.network or list(_unseen_schedule(ours, theirs, graph, is_schedule, replaced)):
        raise InputError(
            f"The grid differs from the one that the model was trained on: {_listed(unseen)}. The answer would not "
            f"reflect that. {_REMEDY}"
        )
    warnings = []
    if replaced:
        warnings.append(f"In the grid, {_listed(replaced)}. The answer is for the readings, which take their place.")
    if changes.limits:
        warnings.append(f"In the grid, {_listed(changes.limits)}. A case's limits are not applied: send limits.")
    return warnings


def _listed(changes: Sequence[str]) -> str:
    more = f"; and {len(changes) - _MAX_NAMED} more" if len(changes) > _MAX_NAMED else ""
    return "; ".join(changes[:_MAX_NAMED]) + more


def _is_schedule(graph: Graph, case: Case) -> bool:
    """Whether the readings are the case's own, as they are for a grid that was sent without series."""
    if graph.x.ndim != 2 or (graph.feature_names or ())[: len(SCHEDULE)] != SCHEDULE:
        return False
    schedule = [[getattr(bus, name) for name in SCHEDULE] for bus in case.live_buses.values()]
    return np.array_equal(graph.x[:, : len(SCHEDULE)], schedule)


def _unseen_schedule(ours: Case, theirs: Case, graph: Graph, is_schedule: bool, replaced: list[str]) -> Iterator[str]:
    """The changed injections and set-points that the model misses. Those that readings override go to `replaced`."""
    for feature in SCHEDULE:
        unvaried = ours.unvaried.get(feature)
        for name, bus in theirs.live_buses.items():
            before = getattr(ours.live_buses[name], feature)
            after = getattr(bus, feature)
            if same(before, after) and (unvaried is None or not is_schedule):
                continue
            what = f"bus {show(name)}"
            change = describe(what, feature, before, after)
            if unvaried is None:
                yield f"{change}, which is not a feature of the model"
            elif name in unvaried and not same(unvaried[name], after):
                yield f"{describe(what, feature, unvaried[name], after)}, which never varied in training"
            elif is_schedule or _among(after, _readings(graph, name, feature)):
                continue
            elif feature == "vm_setpoint_pu":
                yield f"{change}, which the readings do not show"
            else:
                replaced.append(change)


def _readings(graph: Graph, bus: str, feature: str) -> Array:
    if feature not in (names := graph.feature_names or ()) or bus not in graph.position_of:
        return np.zeros(0)
    cells = (..., graph.position_of[bus], names.index(feature))
    return np.asarray(graph.x[cells].ravel() if graph.missing is None else graph.x[cells][~graph.missing[cells]])


def _among(value: float, readings: Array) -> bool:
    return bool(np.isclose(readings, value, rtol=1e-6, atol=1e-12).any())


def _is_grid(model: Model, graph: Graph) -> bool:
    """A grid that came as arrays is known by the names of its features."""
    return model.case is not None or graph.case is not None or not set(SCHEDULE).isdisjoint(model.feature_names or ())


def check_branches(model: Model, graph: Graph) -> None:
    """Refuses a grid whose edges are not those of training. A model with nodes has put `graph` in its own order."""
    if model.training is None or not _is_grid(model, graph):
        return
    buses = tuple(model.case.live_buses) if model.case else ()
    if graph.node_ids and graph.node_ids != buses and set(graph.node_ids) == set(buses):
        place = {name: position for position, name in enumerate(buses)}
        graph = reordered(graph, np.array([place[name] for name in graph.node_ids]))
    if graph_hash(model, graph) == model.training.graph_hash:
        return
    if model.case is not None:
        out = _absent_branches(model.case, graph)
    else:
        branches = graph.case.branches if graph.case else ()
        out = [f"{branch_name(branch)} is out" for branch in branches if not all(branch.closed)]
        if model.nodes is None and not out:
            return  # Such a model may have been trained on many grids.
    which = f": {_listed(out)}" if out else ""
    raise InputError(
        f"The branches or their admittances differ from those that the model was trained on{which}. {_NO_OUTAGES} "
        f"{_REMEDY}"
    )


def _absent_branches(case: Case, graph: Graph) -> list[str]:
    ids = graph.node_ids or (tuple(case.live_buses) if graph.nodes == len(case.live_buses) else None)
    if ids is None:
        return []
    joined = {frozenset((ids[source], ids[target])) for source, target in graph.edges.index.T.tolist()}
    closed = [branch for branch in case.branches if all(branch.closed)]
    return [f"{branch_name(branch)} is out" for branch in closed if frozenset(branch.ends) not in joined]


def check_supplied(model: Model, graph: Graph, rows: Ints) -> None:
    """Refuses to answer for a bus that is cut off: it has no voltage, whatever the model computes."""
    if not model.readout.per_node or not _is_grid(model, graph):
        return
    case = graph.case or (model.case if model.training else None)
    cut_off = case.cut_off if case else isolated_nodes(graph)
    if not cut_off:
        return
    ids = graph.node_ids or (tuple(case.live_buses) if case else range(graph.nodes))
    asked = {ids[row] for row in rows.tolist()}
    if named := [name for name in cut_off if name in asked]:
        raise InputError(
            f"The bus(es) {show(named)} are cut off from the grid's supply, so the model has no answer for them. "
            "Use nodes to ask for the other buses, or train on a case in which these are out of service."
        )
