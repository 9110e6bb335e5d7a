"""The process that runs one job. It loads torch, waits for a claim on standard input, and dies with its parent."""

import json
import logging
import os
import signal
import sys
import threading

import torch

from lipcore import CertificateError, LipcoreError
from worker.attacking import run_attack
from worker.errors import ServiceError
from worker.folder import Folder
from worker.jobs import Claim, JobStore, patiently
from worker.settings import Settings, read_settings
from worker.training import run_training

_KINDS = {"train": run_training, "attack": run_attack}

log = logging.getLogger("lipserve")


def run_job(settings: Settings, folder: Folder, jobs: JobStore, claim: Claim) -> None:
    """End the job with a result or a stated failure, unless the claim is lost first."""
    try:
        job = patiently(lambda: jobs.get(claim.job))
        result = _KINDS[job["kind"]](job["request"], settings, folder, jobs, claim)
    except Exception as error:
        reason = _explain(error)
        patiently(lambda: jobs.fail(claim, reason))
    else:
        if result is not None:
            patiently(lambda: jobs.succeed(claim, result))


def _explain(error: Exception) -> str:
    if isinstance(error, CertificateError):
        log.critical("%s", error)
    if isinstance(error, LipcoreError | ServiceError):
        return str(error)
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        return "The worker ran out of memory. Use narrower layers or fewer hops, or give the worker more memory."
    if isinstance(error, OSError):
        return f"The data folder could not be read or written ({error.strerror}). Check its space and rights."
    log.error("The job failed.", exc_info=error)
    return f"The job met a fault in lipserve ({type(error).__name__}: {error}). The worker's log has the trace."


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the supervisor, which hands the job back.
    settings = read_settings()
    folder = Folder(settings.data_dir)
    jobs = JobStore(settings, folder)
    torch.set_num_threads(settings.compute_threads)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # The first optimiser takes seconds of imports.
    if line := sys.stdin.readline():
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        run_job(settings, folder, jobs, Claim(**json.loads(line)))


if __name__ == "__main__":
    main()
