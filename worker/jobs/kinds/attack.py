"""The attack job: POST /attack."""

import time
from dataclasses import asdict
from typing import Any

from lipcore import AttackOptions, InputError, attack
from lipcore.attacks.plan import AttackPlan, plan_attack
from lipcore.models.cost import CostModel
from worker.config.limits import Limits
from worker.costs import cap
from worker.jobs.kinds.base import JOB_OVERHEAD_BYTES, Attempt, Catalog, JobKind
from worker.storage.datasets import Datasets
from worker.storage.models import Models
from worker.storage.perturbations import Perturbations

_NOT_OPTIONS = ("model", "dataset")

_FAULT_SEARCH_BYTES = 2**28
"""For the readings that are tried against each node, and their gradients."""


class AttackJob(JobKind):
    """Its request has `model`, `dataset` and `options`."""

    name = "attack"
    verb_phrase = "attacks a model"
    has_perturbations = True

    def plan(self, form: dict[str, Any], catalog: Catalog, limits: Limits) -> dict[str, Any]:
        if "model" not in form:
            raise InputError("The request names no model. Add model: an id, a name, or name:version.")
        given = {name: value for name, value in form.items() if name not in _NOT_OPTIONS}
        options = AttackOptions.from_mapping(given)
        model = catalog.models.resolve(form["model"])
        dataset = catalog.datasets.resolve(form.get("dataset") or catalog.models.dataset_of(model))
        check_attack(plan_attack(catalog.model(model), catalog.graph(dataset), options), limits)
        return {"model": model, "dataset": dataset, "options": given}

    def run(self, request: dict[str, Any], attempt: Attempt) -> dict[str, Any] | None:
        attempt.folder.check_free_space()
        model = Models(attempt.folder).load(request["model"])
        graph = Datasets(attempt.folder).load(request["dataset"])
        device = attempt.device
        options = AttackOptions.from_mapping(request["options"])
        started = time.perf_counter()
        result = attack(
            model, graph, options, device=device, progress=attempt.reporter, checkpoints=attempt.checkpoints
        )
        seconds = attempt.checkpoints.earlier_seconds + time.perf_counter() - started
        if not attempt.begin_publishing():
            return None
        Perturbations(attempt.folder).publish(attempt.lease, result)
        return {
            "model": request["model"],
            "dataset": request["dataset"],
            "options": asdict(result.options),
            "steps": result.steps,
            "nodes": len(result.nodes),
            "attacked_nodes": len(result.attacked_nodes),
            "snapshots": None if result.snapshots is None else len(result.snapshots),
            "clean": result.clean,
            "curve": result.curve,
            "per_target": result.per_target,
            "warnings": result.warnings,
            "seconds": seconds,
            "device": device,
        }


def check_attack(plan: AttackPlan, limits: Limits) -> float:
    """Refuse a job that is past the limits. Returns the estimate of its peak memory, in bytes."""
    costs = CostModel.of(plan.model)
    graph = plan.graph
    readings = len(plan.ends) * graph.nodes * costs.inputs
    memory = 16 * readings * (len(plan.options.epsilons) + 4) + costs.gradient_bytes(graph)
    memory += (costs.operator(graph) + costs.slopes(graph, rows=len(plan.targets), leaders=1)).memory
    memory += costs.forward(graph).memory + costs.proof_bytes(boxes=True)
    if plan.options.norm == "linf":
        memory += costs.intervals(graph, leaders=1).memory
    memory += costs.forecast_bytes(graph, inputs=len(plan.ends))
    if plan.options.faulty:
        memory += costs.term_bytes(graph, rows=len(plan.targets)) + _FAULT_SEARCH_BYTES
    memory += max(costs.table_block_bytes(graph), JOB_OVERHEAD_BYTES)
    remedy = "List fewer epsilons or snapshots, or use a smaller graph"
    cap(limits, "max_job_memory_bytes").check(memory, "This attack takes about {} bytes of memory", remedy)
    return memory
