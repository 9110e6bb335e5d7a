"""The errors of `power_flow` models of one case on the same new scenarios, of the intact grid and of single outages."""

from collections.abc import Sequence

import numpy as np

from lipcore.certification.power_flow.topology_model import find_topology_model
from lipcore.errors import InputError
from lipcore.evaluation.grid_labels import SCENARIOS, UNUSED_SEED
from lipcore.evaluation.scores import Figures
from lipcore.graph.graph import Graph
from lipcore.models.model import Model
from lipcore.models.power_flow import TARGETS, system_of
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.scenarios import draw_outages, make_scenarios
from lipcore.powerflow.topology import Topology, mva
from lipcore.training.metrics import error_metrics
from lipcore.training.power_flow.plan import plan_power_flow

_MAX_OUTAGES = 40


def outage_metrics(models: Sequence[Model], graph: Graph) -> list[Figures]:
    """The scenarios are drawn as for the training of the last model, whose data set is `graph`."""
    plan = plan_power_flow(graph, models[-1].options)
    topologies = [(), *draw_outages(plan.system, _MAX_OUTAGES, 0, seed=UNUSED_SEED)]
    each = SCENARIOS // len(topologies)
    drawn = make_scenarios(plan.system, topologies, each, seed=UNUSED_SEED, ranges=plan.ranges, history=plan.history)
    errors: list[list[tuple[Floats, Floats, Floats]]] = [[] for _ in models]
    for position, outages in enumerate(drawn.outages):
        solvers = [find_topology_model(model, Topology(system_of(model), outages=outages)) for model in models]
        own = drawn.topology == position
        for found, solver in zip(errors, solvers, strict=True):
            if solver is not None:  # The case alone decides that, so it is the same for every model.
                state = solver(drawn.x[own])
                voltages = state.voltages - drawn.voltages[own]
                apparent = mva(state.flows) - mva(drawn.flows[own])
                free = ~plan.system.fixed
                found.append(
                    (voltages[:, free[:, 0], 0], voltages[:, free[:, 1], 1], apparent[:, solver.topology.in_service])
                )
    if not errors[0]:
        raise InputError("No power flow was found for any new scenario.")
    return [_metrics(found) for found in errors]


def _metrics(by_topology: list[tuple[Floats, Floats, Floats]]) -> Figures:
    columns = [np.concatenate([errors.ravel() for errors in column]) for column in zip(*by_topology, strict=True)]
    named = zip((*TARGETS, "mva"), columns, strict=True)
    return {
        "labels": sum(map(len, columns)),
        "topologies": len(by_topology),
        "per_output": [{"name": name, "labels": len(errors), **error_metrics(errors)} for name, errors in named],
    }
