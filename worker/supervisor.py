"""Runs each job in a process of its own, and holds the job's lease while that process lives.

A fresh process per job frees all memory afterwards, makes a cancel a plain kill, and keeps CUDA out of the
process that Celery forks. The next one is started ahead of time, so that a job does not wait for torch.
"""

import fcntl
import json
import logging
import math
import os
import signal
import subprocess
import sys
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

import psutil
from redis import RedisError

from worker import logs
from worker.folder import Folder
from worker.holds import held
from worker.jobs import Claim, JobStore
from worker.settings import Settings

_RENEW_SECONDS = 0.25
"""Each renewal also finds out whether the job was cancelled."""

_PUBLISH_SECONDS = 60.0
"""How much longer a job past a limit may take, if it is already storing its result."""

log = logging.getLogger("lipserve")


class Supervisor:
    def __init__(self, settings: Settings, folder: Folder, jobs: JobStore, *, stopping: Callable[[], bool]) -> None:
        self._settings, self._folder, self._jobs, self._stopping = settings, folder, jobs, stopping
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
        """A job whose process dies is tried again here, ahead of those that wait."""
        logs.job_id.set(job)
        try:
            while claim := None if self._stopping() else self._jobs.claim(job):
                with held(self._folder, claim):
                    crash = self._attempt(claim)
                    # If the job reached an end, the claim is gone and this does nothing.
                    if self._jobs.release(claim, crash=crash):
                        log.warning("Attempt %d stopped: %s", claim.attempt, crash or "it was handed back.")
        except RedisError as error:
            log.warning("Redis failed, so the job is left to upkeep: %s", error)
        if not self._stopping():
            self.prepare()

    def _attempt(self, claim: Claim) -> str:
        """How the process crashed, or nothing if it was told to stop."""
        with self.prepare() as process:
            self._spare = None
            try:
                assert process.stdin is not None
                with suppress(BrokenPipeError):
                    process.stdin.write(json.dumps(asdict(claim)).encode() + b"\n")
                self._watch(process, claim)
            finally:
                process.kill()
        told = self._stopping() or process.returncode in (os.EX_TEMPFAIL, -signal.SIGTERM)
        return "" if told else _describe_exit(process.returncode)

    def _watch(self, process: subprocess.Popen[bytes], claim: Claim) -> None:
        """Return when the process has ended, or is to be ended."""
        started, last_moment = time.monotonic(), math.inf
        while time.monotonic() < last_moment:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_RENEW_SECONDS)
                return
            if self._stopping():
                process.terminate()
                last_moment = min(last_moment, time.monotonic() + self._settings.stop_seconds)
            elif self._spare is None and _has_loaded(process):
                self.prepare()  # Any sooner, and two processes would load torch at once while the job waits.
            try:
                if excess := self._excess(process, time.monotonic() - started):
                    if self._jobs.abort(claim, excess):
                        log.warning("%s", excess)
                    last_moment = min(last_moment, time.monotonic() + _PUBLISH_SECONDS)
                if not self._jobs.renew(claim):
                    return
            except RedisError as error:
                log.debug("The lease was not renewed: %s", error)

    def _excess(self, process: subprocess.Popen[bytes], seconds: float) -> str | None:
        most_seconds, most_bytes = self._settings.max_job_seconds, self._settings.max_job_resident_bytes
        if seconds > most_seconds:
            return (
                f"The job ran past the time limit of {most_seconds:g} s. Ask for fewer epochs or steps, give a "
                "number for lipschitz_bound, or raise LIPSERVE_MAX_JOB_SECONDS."
            )
        if most_bytes and (used := psutil.Process(process.pid).memory_info().rss) > most_bytes:
            return (
                f"The job took {used:,} bytes of memory, past the limit of {most_bytes:,}. Use narrower layers or "
                "fewer hops, or raise LIPSERVE_MAX_JOB_RESIDENT_BYTES."
            )
        return None


def _has_loaded(process: subprocess.Popen[bytes]) -> bool:
    """It takes its claim out of the pipe when it is ready."""
    assert process.stdin is not None
    return not any(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)))


def _describe_exit(code: int) -> str:
    if code == -signal.SIGKILL:
        return "its process was killed, which usually means too little memory. Use a smaller model or more memory."
    cause = f"signal {-code}" if code < 0 else f"exit code {code}"
    return f"its process ended with {cause}. See the worker's log."
