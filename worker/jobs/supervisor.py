"""Runs each job in a process of its own, and renews the job's lease while that process lives.

A fresh process per job frees all memory afterwards, makes a cancel a plain kill, and keeps CUDA out of the
process that Celery forks. It comes from a fork server, so that a job does not wait for torch.
"""

import json
import logging
import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from redis import RedisError

from worker import logs
from worker.config.settings import Settings
from worker.jobs.fork_server import Fork, ForkServer
from worker.jobs.lease import Lease, lock_file
from worker.jobs.store import JobStore
from worker.storage.folder import DataFolder

_RENEW_SECONDS = 0.25
"""Each renewal also finds out whether the job was cancelled."""

_PUBLISH_SECONDS = 60.0
"""How much longer a job past a limit may take, if it is already storing its result."""

log = logging.getLogger("lipserve")


class Supervisor:
    def __init__(self, settings: Settings, folder: DataFolder, jobs: JobStore, *, stopping: Callable[[], bool]) -> None:
        self._settings = settings
        self._folder = folder
        self._jobs = jobs
        self._stopping = stopping
        self._forks = ForkServer("worker.jobs.runner", settings.environment())

    def prepare(self) -> None:
        """Start the fork server, so that torch is loaded before the next job arrives."""
        self._forks.start()

    def close(self) -> None:
        self._forks.close()

    def run(self, job: str) -> None:
        """Claim the job and run it. If its process dies, it is retried here, ahead of the jobs in the queue."""
        logs.job_id.set(job)
        try:
            while lease := None if self._stopping() else self._jobs.claim(job):
                with lock_file(self._folder, lease):
                    crash = self._attempt(lease)
                    # If the job reached an end, the lease is gone and this does nothing.
                    if self._jobs.release(lease, crash=crash):
                        log.warning("Attempt %d stopped: %s", lease.attempt, crash or "it was handed back.")
        except RedisError as error:
            log.warning("Redis failed, so the job is left to maintenance: %s", error)
        if not self._stopping():
            self.prepare()

    def assist(self, lease: Lease) -> None:
        """Do parts of another worker's job, for as long as its `lease` stands. Nothing is lost if this ends early."""
        logs.job_id.set(lease.job)
        with suppress(RedisError):
            if not self._stopping() and self._jobs.holds(lease):
                with self._forks.fork(json.dumps(asdict(lease) | {"assist": True})) as process:
                    while not process.wait(_RENEW_SECONDS):
                        if self._stopping() or self._exceeded_limit(process, 0) or not self._jobs.holds(lease):
                            break
        if not self._stopping():
            self.prepare()

    def _attempt(self, lease: Lease) -> str:
        """Run one attempt. Returns how its process ended, or an empty string if it was told to stop."""
        with self._forks.fork(json.dumps(asdict(lease))) as process:
            self._watch(process, lease)
        assert process.exit_code is not None
        was_stopped = self._stopping() or process.exit_code in (os.EX_TEMPFAIL, -signal.SIGTERM)
        return "" if was_stopped else _describe_exit(process.exit_code)

    def _watch(self, process: Fork, lease: Lease) -> None:
        """Renew the lease and enforce the limits. Returns when the process has ended, or must be killed."""
        started = time.monotonic()
        deadline = math.inf
        while time.monotonic() < deadline and not process.wait(_RENEW_SECONDS):
            if self._stopping():
                process.send_signal(signal.SIGTERM)
                deadline = min(deadline, time.monotonic() + self._settings.stop_seconds)
            try:
                if reason := self._exceeded_limit(process, time.monotonic() - started):
                    if self._jobs.abort(lease, reason):
                        log.warning("%s", reason)
                    deadline = min(deadline, time.monotonic() + _PUBLISH_SECONDS)
                if not self._jobs.renew(lease):
                    return
            except RedisError as error:
                log.debug("The lease was not renewed: %s", error)

    def _exceeded_limit(self, process: Fork, seconds: float) -> str | None:
        max_seconds = self._settings.max_job_seconds
        max_bytes = self._settings.max_job_resident_bytes
        if seconds > max_seconds:
            return (
                f"The job ran past the time limit of {max_seconds:g} s. Ask for fewer epochs or steps, give a "
                "number for lipschitz_bound, or raise LIPSERVE_MAX_JOB_SECONDS."
            )
        if max_bytes and (used := process.resident_bytes()) > max_bytes:
            return (
                f"The job took {used:,} bytes of memory, past the limit of {max_bytes:,}. Use narrower layers or "
                "fewer hops, or raise LIPSERVE_MAX_JOB_RESIDENT_BYTES."
            )
        return None


def _describe_exit(code: int) -> str:
    if code == -signal.SIGKILL:
        return "its process was killed, which usually means too little memory. Use a smaller model or more memory."
    cause = f"signal {-code}" if code < 0 else f"exit code {code}"
    return f"its process ended with {cause}. See the worker's log."
