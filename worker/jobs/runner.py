"""The process that runs one job. It is forked from a server that has imported this module."""

import errno
import json
import logging
import os
import signal
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from lipcore import CertificateError, LipcoreError
from lipcore.device import choose_device
from worker import logs
from worker.config.settings import Settings, read_settings
from worker.errors import ServiceError
from worker.jobs.kinds import JOB_KINDS
from worker.jobs.kinds.base import Attempt
from worker.jobs.progress import Reporter
from worker.jobs.store import Claim, JobStore, patiently
from worker.storage.checkpoints import CheckpointFile, HandBack
from worker.storage.folder import DataFolder

_GPU_FULL = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED")
_HOST_FULL = ("can't allocate memory", "Cannot allocate memory", "std::bad_alloc")

log = logging.getLogger("lipserve")


def run_job(
    settings: Settings, folder: DataFolder, jobs: JobStore, claim: Claim, stopping: threading.Event | None = None
) -> None:
    """End the job with a result or a stated failure, unless the claim is lost first.

    Once `stopping` is set, the job saves its state and raises HandBack.
    """
    logs.job_id.set(claim.job)
    try:
        origin = patiently(lambda: jobs.origin(claim.job))
        logs.request_id.set(origin.request_id)
        job = patiently(lambda: jobs.of_team(origin.team).get(claim.job))
        team_folder = folder.team(origin.team)
        log.info("Attempt %d starts.", claim.attempt, extra={"fields": {"kind": job["kind"], "team": origin.team}})
        checkpoints = CheckpointFile(
            team_folder, claim.job, seconds=settings.checkpoint_seconds, stopping=stopping or threading.Event()
        )
        device = str(choose_device(settings.device))
        attempt = Attempt(claim, team_folder, device, jobs, Reporter(jobs, claim, device), checkpoints)
        result = JOB_KINDS[job["kind"]].run(job["request"], attempt)
    except Exception as error:
        reason = _explain(error)
        log.info("The job failed: %s", reason)
        patiently(lambda: jobs.fail(claim, reason))
    else:
        if result is not None:
            log.info("The job succeeded.")
            patiently(lambda: jobs.succeed(claim, result))


def _explain(error: Exception) -> str:
    if isinstance(error, CertificateError):
        log.critical("%s", error)
    if isinstance(error, LipcoreError | ServiceError):
        return str(error)
    if isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in _GPU_FULL):
        return "The GPU ran out of memory. Use narrower layers or fewer hops, a larger GPU, or the device cpu."
    if isinstance(error, MemoryError) or any(words in str(error) for words in _HOST_FULL):
        return "The worker ran out of memory. Use narrower layers or fewer hops, or give the worker more memory."
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return "The data folder's disk is full. Free some space, for example by deleting old models, and try again."
    if isinstance(error, OSError):
        return f"The data folder could not be read or written ({error.strerror}). Check its space and rights."
    log.error("The job failed.", exc_info=error)
    return f"The job met a fault in lipserve ({type(error).__name__}: {error}). The worker's log has the trace."


def main(line: str) -> int:
    """Run the job of the claim in `line`, and give the exit code."""
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    with suppress(OSError):  # When memory runs out, the kernel should end this process before Redis or the API.
        Path("/proc/self/oom_score_adj").write_text("1000")
    # Every fork starts with the server's state of these two. Python seeds its own again by itself.
    np.random.seed()
    torch.default_generator.seed()
    settings = read_settings()
    logs.log_as_json("job", settings.log_level)
    folder = DataFolder(settings.data_dir)
    torch.set_num_threads(settings.compute_threads)
    try:
        run_job(settings, folder, JobStore(settings, folder), Claim(**json.loads(line)), stopping)
    except HandBack:
        return os.EX_TEMPFAIL
    return os.EX_OK
