"""Runs each job in a process of its own, and holds the job's lease while that process lives.

A fresh process per job frees all memory afterwards, makes a cancel a plain kill, and keeps CUDA out of the
process that Celery forks. The next one is started ahead of time, so that a job does not wait for torch.
"""

import json
import logging
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from redis import RedisError

from worker.jobs import Claim, JobStore
from worker.settings import Settings

_RENEW_SECONDS = 0.25
"""Each renewal also finds out whether the job was cancelled."""

log = logging.getLogger("lipserve")


class Supervisor:
    def __init__(self, settings: Settings, jobs: JobStore, *, stopping: Callable[[], bool]) -> None:
        self._settings, self._jobs, self._stopping = settings, jobs, stopping
        self._spare: subprocess.Popen[bytes] | None = None

    def prepare(self) -> subprocess.Popen[bytes]:
        """The process that will run the next job."""
        if self._spare is None or self._spare.poll() is not None:
            # -P keeps the working folder off the import path. The process ends when this pipe closes.
            self._spare = subprocess.Popen(
                [sys.executable, "-P", "-m", "worker.runner"],
                stdin=subprocess.PIPE,
                bufsize=0,
                env=self._settings.environment(),
            )
        return self._spare

    def run(self, job: str) -> None:
        claim = None if self._stopping() else self._jobs.claim(job)
        if claim is None:
            return
        with self.prepare() as process:
            self._spare = None
            try:
                assert process.stdin is not None
                with suppress(BrokenPipeError):
                    process.stdin.write(json.dumps(asdict(claim)).encode() + b"\n")
                self.prepare()
                self._watch(process, claim)
            finally:
                process.kill()
        # If the job reached an end, the claim is gone and this does nothing.
        self._jobs.release(claim, crash="" if self._stopping() else _describe_exit(process.returncode))

    def _watch(self, process: subprocess.Popen[bytes], claim: Claim) -> None:
        """Return when the process has ended, or is to be ended."""
        while not self._stopping():
            with suppress(subprocess.TimeoutExpired):
                process.wait(_RENEW_SECONDS)
                return
            try:
                if not self._jobs.renew(claim):
                    return
            except RedisError as error:
                log.debug("The lease on job %s was not renewed: %s", claim.job, error)


def _describe_exit(code: int) -> str:
    if code == -signal.SIGKILL:
        return "its process was killed, which usually means too little memory. Use a smaller model or more memory."
    cause = f"signal {-code}" if code < 0 else f"exit code {code}"
    return f"its process ended with {cause}. See the worker's log."
