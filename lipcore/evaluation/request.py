"""Checks a request for a back-test, and plans it for its models' task."""

from collections.abc import Mapping, Sequence
from typing import Any

from lipcore.errors import InputError, show
from lipcore.evaluation.labels import task_of
from lipcore.evaluation.plan import EvaluationPlan, TrainingData, plan_on_graph
from lipcore.evaluation.power_flow import plan_on_grid
from lipcore.graph.graph import Graph
from lipcore.models.model import Model
from lipcore.models.power_flow import is_power_flow

MAX_MODELS = 8


def plan_evaluation(
    models: Sequence[Model],
    names: Sequence[str],
    graph: Graph,
    fields: Mapping[str, Any],
    training_data: TrainingData | None = None,
    *,
    check_only: bool = False,
) -> EvaluationPlan:
    """`names` are for messages. `fields` has those of `POST /evaluate` but the models and the data; None is absent.

    With `check_only` no power flow is solved for the labels, so the plan gives the cost, but must not be run.
    """
    if not 1 <= len(models) <= MAX_MODELS:
        raise InputError(f"models has {len(models)} entries, but must have from 1 to {MAX_MODELS}.")
    tasks = dict(zip(names, map(task_of, models), strict=True))
    if len(set(tasks.values())) > 1:
        raise InputError(f"The models have different tasks, {show(tasks)}. Evaluate each task on its own.")
    if is_power_flow(models[0]):
        return plan_on_grid(models, names, graph, fields, solve=not check_only)
    return plan_on_graph(models, names, graph, fields, training_data)
