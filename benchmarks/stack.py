"""A real `lipserve up` in a child process, for benchmarks and tests."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

import httpx
import psutil

from benchmarks.processes import filter_living, map_living

_Value = TypeVar("_Value")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def wait_for(condition: Callable[[], _Value | None], *, seconds: float = 120) -> _Value:
    """The first value of `condition` that is true. The longer it takes, the less often it is asked."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > seconds:
            raise TimeoutError(f"Still waiting after {seconds} s.")
        time.sleep(min(0.02 + waited / 20, 0.25))
    return value


def clean_environment() -> dict[str, str]:
    """Without the caller's settings, which might point at a service in use."""
    return {name: value for name, value in os.environ.items() if not name.startswith("LIPSERVE_")}


@dataclass(frozen=True)
class Stack:
    process: subprocess.Popen[bytes]
    http: httpx.Client
    data_dir: Path

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"lipserve ended with code {self.process.returncode}.")
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success
        return False

    def job(self, identifier: str) -> dict[str, Any]:
        job: dict[str, Any] = self.http.get(f"/jobs/{identifier}").raise_for_status().json()
        return job

    def finished(self, identifier: str, *, seconds: float = 120) -> dict[str, Any]:
        return wait_for(lambda: job if (job := self.job(identifier))["finished"] else None, seconds=seconds)

    def processes(self, word: str = "") -> list[psutil.Process]:
        """The descendants whose command line holds `word`, oldest first."""
        descendants = psutil.Process(self.process.pid).children(recursive=True)
        matching = filter_living(lambda child: word in " ".join(child.cmdline()), descendants)
        started = map_living(psutil.Process.create_time, matching)
        return sorted(started, key=lambda child: (started[child], child.pid))

    def job_processes(self) -> list[psutil.Process]:
        """Those of the running jobs, oldest first. Each has the command line of its parent, a fork server."""
        alike = self.processes("worker.jobs.runner")
        return filter_living(lambda process: process.parent() in alike, alike)

    def redis_processes(self) -> list[psutil.Process]:
        """The stack's own Redis, without the children that it forks to rewrite its files."""
        children = psutil.Process(self.process.pid).children()
        return filter_living(lambda child: child.name().endswith("-server"), children)


@contextmanager
def running_stack(
    data_dir: Path,
    *,
    command: Sequence[str] = (sys.executable, "-m", "lipclient", "up"),
    environment: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    log: IO[bytes] | None = None,
    out: IO[bytes] | int = subprocess.DEVNULL,
) -> Iterator[Stack]:
    port = free_port()
    flags = ["--port", str(port), "--data-dir", str(data_dir)]
    variables = {**clean_environment(), "LIPSERVE_LOG_LEVEL": "warning", **(environment or {})}
    with (
        subprocess.Popen([*command, *flags], env=variables, cwd=cwd, stdout=out, stderr=log) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http,
    ):
        try:
            stack = Stack(process, http, data_dir)
            wait_for(stack.is_ready)
            yield stack
        finally:
            process.terminate()


@contextmanager
def temporary_stack(environment: Mapping[str, str] | None = None) -> Iterator[Stack]:
    """With an empty data folder, which is deleted afterwards."""
    with tempfile.TemporaryDirectory() as folder, running_stack(Path(folder), environment=environment) as stack:
        yield stack
