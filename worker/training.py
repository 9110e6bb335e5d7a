"""The training job."""

import time
from typing import Any

from lipcore import Options, fit
from lipcore.device import choose_device
from lipcore.train.warm import continued
from worker.datasets import Datasets
from worker.folder import Folder
from worker.jobs import Claim, JobStore, patiently
from worker.models import Models
from worker.reporting import Reporter
from worker.settings import Settings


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
        options = continued(init, request["options"]) if init else Options.from_mapping(request["options"])
        model = fit(graph, options, init=init, device=device, progress=reporter)
        extra = {"seconds": time.perf_counter() - started, "device": str(device), "init": request.get("model")}
        reporter.flush()
        if not patiently(lambda: jobs.begin_publishing(claim)):
            return None
        models.publish(model, job=claim.job, dataset=request["dataset"], extra=extra)
    return models.result(claim.job, name=request["name"], promote=request["promote"])
