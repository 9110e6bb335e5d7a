"""The back-test of `power_flow` models on the intact grid, beside their linear path alone and a DC power flow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from lipcore.certification.power_flow.topology_model import intact_path
from lipcore.evaluation.contenders import Contender, ModelContender
from lipcore.evaluation.grid_labels import BranchLabels, grid_input, grid_labels, with_scenarios
from lipcore.evaluation.labels import ScoredLabels
from lipcore.evaluation.period import in_period
from lipcore.evaluation.plan import EvaluationPlan, about
from lipcore.evaluation.scores import Answers
from lipcore.graph.arrays import Ints
from lipcore.graph.graph import Graph
from lipcore.inference.grid.limits import read_grid_limits
from lipcore.inference.grid.predict import GridPrediction
from lipcore.inference.grid.readings import GridInput
from lipcore.inference.limits import Limits
from lipcore.models.model import Model
from lipcore.models.power_flow import system_of
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.dc import dc_power_flow
from lipcore.powerflow.topology import Topology, mva

_Solver = Callable[[Floats], tuple[Floats, Floats]]
"""From readings [S, N, 3] to voltages [S, N, 2] and flows [S, B, 4]."""


class GridContender(ModelContender):
    """It was trained on random scenarios, so it has seen no label."""

    def __init__(self, name: str, readings: GridInput, labels: ScoredLabels, fields: Mapping[str, Any]) -> None:
        super().__init__(name, readings.matched, labels, record=[])
        self._readings = readings
        self._fields = {field: fields.get(field) for field in ("tolerance", "coverage")}
        self._fields["nodes"] = list(labels.graph.node_ids or ())
        self.coverage = self._prediction(labels.ends[:1]).coverage
        if isinstance(labels, BranchLabels):
            position_of = system_of(readings.model).branch_position
            self._branches = [position_of[branch] for branch in labels.ids]

    def _prediction(self, ends: Ints) -> GridPrediction:
        graph = self.matched.graph
        shape = (graph.snapshots, graph.nodes, graph.features)
        missing = None if graph.missing is None else graph.missing.reshape(shape)[ends]
        batch = replace(graph, x=graph.x.reshape(shape)[ends], missing=missing, timestamps=None)
        return GridPrediction(replace(self._readings, matched=replace(self.matched, graph=batch)), self._fields)

    def memory(self, batch: Ints) -> float:
        return self._prediction(batch).cost.memory

    def answers(self, ends: Ints, device: torch.device) -> Answers:
        answer = self._prediction(ends).run()
        arrays: list[Any] = [answer.predictions, answer.lower, answer.upper]
        arrays += [answer.statistical.lower, answer.statistical.upper] if answer.statistical else []
        if isinstance(self.labels, BranchLabels) and (branches := answer.branches):
            of_branches: list[Any] = [branches.mva, branches.lower, branches.upper]
            of_branches += [branches.statistical_lower, branches.statistical_upper] if answer.statistical else []
            arrays = [array[:, self._branches, None] for array in of_branches]
        return Answers(
            values=arrays[0],
            interval=None if self._fields["tolerance"] is None else (arrays[1], arrays[2]),
            band=(arrays[3], arrays[4]) if answer.statistical else None,
        )


class GridBaseline(Contender):
    def __init__(self, name: str, readings: GridInput, labels: ScoredLabels, solver: _Solver) -> None:
        super().__init__(name, labels, record=[])
        self._x = readings.features[..., :3]
        self._solver = solver

    def answers(self, ends: Ints, device: torch.device) -> Answers:
        voltages, flows = self._solver(self._x[ends])
        return Answers(values=mva(flows)[..., None] if isinstance(self.labels, BranchLabels) else voltages)


def plan_on_grid(
    models: Sequence[Model], names: Sequence[str], graph: Graph, fields: Mapping[str, Any], *, solve: bool
) -> EvaluationPlan:
    """The case's own limits apply, unless `limits` replaces them."""
    warnings: list[str] = []
    with about(names[0]):
        graph = with_scenarios(graph, models[0], warnings)
        first = grid_input(models[0], graph)
    inputs = [first]
    for name, model in zip(names[1:], models[1:], strict=True):
        with about(name):
            # Every model gets the readings that the labels are for, with what the first took from its case.
            inputs.append(replace(grid_input(model, first.graph), sent_features=first.sent_features))
    warnings += first.matched.warnings
    period = in_period(graph, fields.get("start"), fields.get("end"))
    buses, branches = grid_labels(graph, first, period, warnings, solve=solve)
    limits = read_grid_limits(fields.get("limits"), first.matched, warnings)
    solvers: dict[str, _Solver | None] = {
        "linear_path": intact_path(first.model),
        "dc_power_flow": partial(dc_power_flow, Topology(system_of(first.model), outages=())),
    }

    def plan_for(labels: ScoredLabels, applied: Limits) -> EvaluationPlan:
        contenders: list[ModelContender] = []
        for name, readings in zip(names, inputs, strict=True):
            with about(name):
                contenders.append(GridContender(name, readings, labels, fields))
        baselines = [GridBaseline(name, first, labels, solver) for name, solver in solvers.items() if solver]
        return EvaluationPlan(
            labels=labels, contenders=contenders, baselines=baselines, limits=applied, warnings=tuple(warnings)
        )

    ratings = Limits(limits.branches.min[:, None], limits.branches.max[:, None])
    return replace(plan_for(buses, limits.buses), branches=None if branches is None else plan_for(branches, ratings))
