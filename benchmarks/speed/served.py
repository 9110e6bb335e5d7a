"""The service that the serving parts measure."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.speed.rows import Setting
from benchmarks.stack import Stack, temporary_stack


def server_settings(setting: Setting) -> dict[str, str]:
    """The defaults, but for the threads and the limit on a team's rate."""
    return {"LIPSERVE_THREADS": str(setting.threads), "LIPSERVE_MAX_REQUESTS_PER_SECOND": "1000000"}


@contextmanager
def service(setting: Setting) -> Iterator[tuple[Stack, int]]:
    """A fresh stack, and its port."""
    with temporary_stack(server_settings(setting)) as stack:
        assert stack.http.base_url.port is not None
        yield stack, stack.http.base_url.port


def upload(stack: Stack, **request: Any) -> str:
    return str(stack.http.post("/datasets", **request).raise_for_status().json()["id"])


def train(stack: Stack, **request: Any) -> dict[str, Any]:
    """The job's result."""
    job = stack.finished(stack.http.post("/train", json=request).raise_for_status().json()["id"], seconds=600)
    if not job["result"]:
        raise RuntimeError(job["error"])
    result: dict[str, Any] = job["result"]
    return result
