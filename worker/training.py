"""The training job."""

import math
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from redis import RedisError

from lipcore import Options, Progress, fit
from lipcore.device import choose_device
from worker.datasets import Datasets
from worker.folder import Folder
from worker.jobs import Claim, JobStore, patiently
from worker.models import Models
from worker.settings import Settings

_REPORT_SECONDS = 0.2


class _Reporter:
    """Passes on a few reports a second, and the last one. Training goes on while Redis is away."""

    def __init__(self, jobs: JobStore, claim: Claim) -> None:
        self._jobs, self._claim = jobs, claim
        self._due = 0.0
        self._unsent: Progress | None = None

    def __call__(self, progress: Progress) -> None:
        self._unsent = progress
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        if self._unsent is not None:
            figures = asdict(self._unsent)
            if not math.isfinite(self._unsent.lipschitz_bound):
                figures["lipschitz_bound"] = None
            with suppress(RedisError):
                self._jobs.report(self._claim, figures)
        self._unsent, self._due = None, time.monotonic() + _REPORT_SECONDS


def run_training(settings: Settings, folder: Folder, jobs: JobStore, claim: Claim) -> dict[str, Any] | None:
    """The job's result, or None if the claim was lost."""
    request = patiently(lambda: jobs.get(claim.job))["request"]
    models = Models(folder)
    if not models.receipt_path(claim.job).exists():
        graph = Datasets(folder).load(request["dataset"])
        device = choose_device(settings.device)
        reporter = _Reporter(jobs, claim)
        started = time.perf_counter()
        model = fit(graph, Options.from_mapping(request["options"]), device=device, progress=reporter)
        extra = {"seconds": time.perf_counter() - started, "device": str(device)}
        reporter.flush()
        if not patiently(lambda: jobs.begin_publishing(claim)):
            return None
        models.publish(model, job=claim.job, dataset=request["dataset"], extra=extra)
    return models.result(claim.job, name=request["name"], promote=request["promote"])
