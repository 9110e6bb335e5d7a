"""The training job."""

import time
from typing import Any

from lipcore import Graph, Model, Options
from lipcore.training.fit import fit_plan
from lipcore.training.setup.plan import TrainingPlan, plan_training
from lipcore.training.setup.warm_start import plan_from
from worker.jobs.attempt import Attempt
from worker.storage.datasets import Datasets
from worker.storage.models import Models


def plan_for(graph: Graph, given: dict[str, Any], init: Model | None) -> TrainingPlan:
    return plan_from(init, graph, given) if init else plan_training(graph, Options.from_mapping(given))


def run_training(request: dict[str, Any], attempt: Attempt) -> dict[str, Any] | None:
    """The job's result, or None if the claim was lost."""
    models = Models(attempt.folder)
    job = attempt.claim.job
    if not models.receipt_path(job).exists():
        attempt.folder.check_room()
        graph = Datasets(attempt.folder).load(request["dataset"])
        device = attempt.device
        started = time.perf_counter()
        plan = plan_for(graph, request["options"], models.load(request["model"]) if "model" in request else None)
        model = fit_plan(plan, device=device, progress=attempt.reporter, checkpoints=attempt.checkpoints)
        seconds = attempt.checkpoints.earlier_seconds + time.perf_counter() - started
        if not attempt.may_publish():
            return None
        extra = {"seconds": seconds, "device": device, "init": request.get("model")}
        models.publish(model, job=job, dataset=request["dataset"], extra=extra)
    return models.result(job, name=request["name"], promote=request["promote"])
