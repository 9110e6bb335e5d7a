"""The training job."""

import time
from typing import Any

from lipcore import Graph, Model, Options
from lipcore.device import choose_device
from lipcore.train.fit import fit_plan
from lipcore.train.plan import Plan, plan_training
from lipcore.train.warm import plan_from
from worker.datasets import Datasets
from worker.folder import Folder
from worker.jobs import Claim, JobStore, patiently
from worker.models import Models
from worker.reporting import Reporter
from worker.settings import Settings


def plan_for(graph: Graph, given: dict[str, Any], init: Model | None) -> Plan:
    return plan_from(init, graph, given) if init else plan_training(graph, Options.from_mapping(given))


def run_training(
    request: dict[str, Any], settings: Settings, folder: Folder, jobs: JobStore, claim: Claim
) -> dict[str, Any] | None:
    """The job's result, or None if the claim was lost."""
    models = Models(folder)
    if not models.receipt_path(claim.job).exists():
        graph = Datasets(folder).load(request["dataset"])
        device = choose_device(settings.device)
        reporter = Reporter(jobs, claim)
        started = time.perf_counter()
        init = models.load(request["model"]) if "model" in request else None
        model = fit_plan(plan_for(graph, request["options"], init), device=device, progress=reporter)
        extra = {"seconds": time.perf_counter() - started, "device": str(device), "init": request.get("model")}
        reporter.flush()
        if not patiently(lambda: jobs.begin_publishing(claim)):
            return None
        models.publish(model, job=claim.job, dataset=request["dataset"], extra=extra)
    return models.result(claim.job, name=request["name"], promote=request["promote"])
