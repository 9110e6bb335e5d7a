"""Reports a job's progress to Redis."""

import math
import time
from contextlib import suppress
from dataclasses import asdict

from redis import RedisError

from lipcore import AttackProgress, ContingencyProgress, EvaluationProgress, Progress
from worker.jobs.lease import Lease
from worker.jobs.store import JobStore

AnyProgress = Progress | AttackProgress | ContingencyProgress | EvaluationProgress

_REPORT_SECONDS = 0.2


class ProgressReporter:
    """Sends a few reports a second, the first of each stage, and the last. It drops them while Redis is down."""

    def __init__(self, jobs: JobStore, lease: Lease, device: str) -> None:
        self._jobs = jobs
        self._claim = lease
        self._device = device
        self._due = 0.0
        self._stage = ""
        self._unsent: AnyProgress | None = None

    def __call__(self, progress: AnyProgress) -> None:
        self._unsent = progress
        is_new_stage = progress.stage != self._stage
        self._stage = progress.stage
        if is_new_stage or time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        if self._unsent is not None:
            figures = {name: None if _is_nonfinite(value) else value for name, value in asdict(self._unsent).items()}
            with suppress(RedisError):
                self._jobs.report(self._claim, figures | {"device": self._device})
        self._unsent = None
        self._due = time.monotonic() + _REPORT_SECONDS


def _is_nonfinite(value: object) -> bool:
    return isinstance(value, float) and not math.isfinite(value)
