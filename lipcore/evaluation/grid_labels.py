"""The labels of a `power_flow` model: the data's own voltages, or else the AC solutions of its readings.

As in training, what is given is not scored: a regulated bus's magnitude, and the slack's angle.
"""

from dataclasses import dataclass, replace

import numpy as np

from lipcore.errors import InputError, show
from lipcore.evaluation.labels import ScoredLabels
from lipcore.graph.arrays import Bools, Ints
from lipcore.graph.graph import Graph
from lipcore.inference.grid.readings import GridInput, from_graph, from_readings
from lipcore.models.model import Model
from lipcore.models.power_flow import TARGETS, as_features, bus_positions, schedule_graph, system_of
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.newton import solve_many
from lipcore.powerflow.scenarios import draw_inputs
from lipcore.powerflow.topology import Topology, mva
from lipcore.training.power_flow.plan import scenario_ranges

SCENARIOS = 500

UNUSED_SEED = 2**32
"""Training seeds its scenarios with numbers below this one."""


@dataclass(frozen=True, kw_only=True, eq=False)
class BranchLabels(ScoredLabels):
    """Its rows are branches, and its one output is the apparent power at the more loaded end."""

    ids: tuple[str, ...]

    @property
    def unit(self) -> str:
        return "branches"

    @property
    def row_ids(self) -> list[int | str]:
        return list(self.ids)


def with_scenarios(graph: Graph, model: Model, warnings: list[str]) -> Graph:
    """A case alone has a single snapshot, so new scenarios round its schedule take its place."""
    if graph.case is None or graph.x.ndim == 3 or graph.labels is not None:
        return graph
    system = system_of(model)
    if not np.array_equal(from_graph(model, graph).features[0, :, :3], system.schedule):
        return graph
    warnings.append(f"The data set is a case alone, so {SCENARIOS} new scenarios of the intact grid are scored.")
    x = draw_inputs(system, SCENARIOS, np.random.default_rng(UNUSED_SEED), scenario_ranges(model.options))
    return replace(schedule_graph(model), x=as_features(system, x))


def grid_input(model: Model, graph: Graph) -> GridInput:
    if graph.case is not None or len(graph.edges):
        return from_graph(model, graph)
    names = ("x", "missing", "node_ids", "feature_names", "timestamps")
    return from_readings(model, {name: getattr(graph, name) for name in names})


def grid_labels(
    graph: Graph, readings: GridInput, period: Bools, warnings: list[str], *, solve: bool
) -> tuple[ScoredLabels, BranchLabels | None]:
    """`readings` is `graph` as the first model reads it. Without `solve`, its set-points stand in for the solutions."""
    model = readings.model
    system = system_of(model)
    topology = Topology(system, outages=())
    ends = np.flatnonzero(period)
    if graph.labels is not None:
        voltages = _given_voltages(graph, model, warnings)
    elif solve:
        voltages = _solved_voltages(readings, topology, ends, warnings)
    else:
        voltages = readings.features[..., [2, 2]]
    buses = ScoredLabels(
        graph=readings.graph,
        readout=model.readout,
        rows=readings.graph.positions,
        table=np.where(system.fixed, np.nan, voltages),
        ends=ends,
        names=TARGETS,
    ).only(None)
    if not len(buses.ends):
        raise InputError("There is no voltage to score: y has none, or no power flow was found. Check the readings.")
    branches = BranchLabels(
        graph=buses.graph,
        readout=buses.readout,
        rows=np.arange(len(system.branch_ids)),
        table=mva(topology.flows(voltages))[..., None],
        ends=ends,
        names=("mva",),
        ids=system.branch_ids,
    ).only(None)
    return buses, branches if len(branches.ends) else None


def _given_voltages(graph: Graph, model: Model, warnings: list[str]) -> Floats:
    y = graph.labels
    assert y is not None
    names = y.names or (TARGETS if y.outputs == len(TARGETS) else ())
    if y.classes is not None or y.values.shape[:-1] != graph.x.shape[:-1] or set(names).isdisjoint(TARGETS):
        raise InputError(
            f"y has {show(y.classes or y.names or y.outputs)}, but a power_flow model predicts {show(list(TARGETS))} "
            "at each bus. Name the targets so, or upload the data without them to have its power flows solved."
        )
    if unread := [name for name in names if name not in TARGETS]:
        warnings.append(f"The target(s) {show(unread)} are not scored.")
    whole = schedule_graph(model)
    values = y.values.reshape(graph.snapshots, graph.nodes, -1)
    voltages = np.full((graph.snapshots, whole.nodes, len(TARGETS)), np.nan)
    for column, name in enumerate(TARGETS):
        if name in names:
            voltages[:, bus_positions(whole, graph), column] = values[..., names.index(name)]
    return voltages


def _solved_voltages(readings: GridInput, topology: Topology, ends: Ints, warnings: list[str]) -> Floats:
    x = readings.features[..., :3]
    is_defined = np.asarray(~readings.missing.any(axis=(1, 2)) & ~readings.retyped.any(axis=1))
    solvable = ends[is_defined[ends]]
    voltages = np.full((*x.shape[:2], len(TARGETS)), np.nan)
    voltages[solvable] = solve_many(topology, x[solvable])
    warnings.append("The data has no voltages, so the labels are the AC power flows of its readings.")
    if lost := np.count_nonzero(np.isnan(voltages[ends, 0, 0])):
        warnings.append(f"{lost} snapshot(s) are not scored: a reading is missing, or no power flow was found.")
    return voltages
