"""The evaluation job: POST /evaluate."""

import time
from typing import Any

from lipcore import EvaluationProgress, InputError
from lipcore.device import choose_device
from lipcore.evaluation.plan import EvaluationPlan, TrainingData
from lipcore.evaluation.request import plan_evaluation
from lipcore.evaluation.run import run_evaluation
from lipcore.evaluation.scores import Scores
from lipcore.evaluation.series import MAX_ENTRIES
from lipcore.models.cost import CostModel
from worker.config.limits import Limits
from worker.costs import cap, check_cost
from worker.jobs.kinds.base import JOB_OVERHEAD_BYTES, Attempt, JobKind
from worker.storage.catalog import Catalog, JobCatalog, recorded_model
from worker.storage.series import StoredSeries

_REMEDY = "Evaluate fewer models at once, or use a smaller data set"

_BYTES_PER_OUTPUT = 200
"""For one model's running sums of one output of one node, and its terms in a batch."""


class EvaluationJob(JobKind):
    """Its request has the ids in `models`, their `names` as they were sent, `dataset` and `options`."""

    name = "evaluate"
    verb_phrase = "evaluates models"

    def plan(self, form: dict[str, Any], catalog: Catalog, limits: Limits) -> dict[str, Any]:
        if not form.get("models"):
            raise InputError('The request names no model. Add models, a list such as ["roads:1", "roads:2"].')
        if "dataset" not in form:
            raise InputError("The request names no dataset. Add the id of one with labels, from POST /datasets.")
        request: dict[str, Any] = {
            "models": [catalog.models.resolve(name) for name in form["models"]],
            "names": list(form["models"]),
            "dataset": catalog.datasets.resolve(form["dataset"]),
            "options": {name: value for name, value in form.items() if name not in ("models", "dataset")},
        }
        graph = catalog.graph(request["dataset"])
        for identifier in request["models"]:
            check_cost(
                CostModel.of(catalog.model(identifier)).operator(graph), "Checking this request", _REMEDY, limits
            )
        check_evaluation(_evaluation_plan(request, catalog, check_only=True), limits)
        return request

    def run(self, request: dict[str, Any], attempt: Attempt) -> dict[str, Any] | None:
        def report(progress: EvaluationProgress) -> None:
            attempt.reporter(progress)
            if attempt.checkpoints.due():
                attempt.checkpoints.save(b"")  # This lets the worker stop. The next attempt starts over.

        catalog = JobCatalog(attempt.folder)
        started = time.perf_counter()
        plan = _evaluation_plan(request, catalog)
        result = run_evaluation(plan, choose_device(attempt.device), report)
        if not attempt.begin_publishing():
            return None
        if result.series is not None:
            StoredSeries(attempt.folder).publish(attempt.lease, result.series, plan.labels)
        scored = zip(result.models, request["models"], strict=True)
        return {
            **vars(result),
            "dataset": request["dataset"],
            "models": [_entry(scores, identifier) for scores, identifier in scored],
            "baselines": {name: _entry(scores, name) for name, scores in result.baselines.items()},
            "warnings": [*request.get("warnings", ()), *result.warnings],
            "series": result.series is not None,
            "seconds": time.perf_counter() - started,
            "device": attempt.device,
        }


def _entry(scores: Scores, identifier: str) -> dict[str, Any]:
    branches = scores.branches and _entry(scores.branches, identifier)
    return vars(scores) | {"model": identifier, "name": scores.model, "branches": branches}


def _evaluation_plan(request: dict[str, Any], catalog: Catalog, *, check_only: bool = False) -> EvaluationPlan:
    models = [recorded_model(catalog, identifier) for identifier in request["models"]]
    graph = catalog.graph(request["dataset"])
    training_data = _training_data(request, catalog)
    return plan_evaluation(models, request["names"], graph, request["options"], training_data, check_only=check_only)


def _training_data(request: dict[str, Any], catalog: Catalog) -> TrainingData | None:
    """The position of the first model that has a data set, and that data."""
    for position, identifier in enumerate(request["models"]):
        if dataset := catalog.models.record(identifier)["dataset"]:
            return position, catalog.graph(dataset)
    return None


def check_evaluation(plan: EvaluationPlan, limits: Limits) -> float:
    """Refuse a job that is past the limits. Returns the estimate of its peak memory, in bytes."""
    labels = plan.labels
    count = len(plan.contenders)
    memory = max(contender.memory(plan.batches[0]) for contender in plan.contenders)
    memory += JOB_OVERHEAD_BYTES + 4 * MAX_ENTRIES + 10 * (count + 1) * labels.graph.x.size + 32 * labels.table.size
    memory += _BYTES_PER_OUTPUT * (count + 3) * len(labels.rows) * len(labels.names)
    if plan.training_data is not None:
        position, graph = plan.training_data
        costs = CostModel.of(plan.contenders[position].matched.model)
        memory += 16 * graph.x.size + costs.training_bytes(graph, examples=graph.snapshots)
    cap(limits, "max_job_memory_bytes").check(memory, "This evaluation takes about {} bytes of memory", _REMEDY)
    return memory
