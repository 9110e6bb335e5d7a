"""Following a job to its end, through restarts of the service."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import httpx
from pydantic import TypeAdapter

from lipclient.answers import AttackProgress, Job, Progress
from lipclient.errors import JobError, UnavailableError, WaitTimeoutError
from lipclient.transport import Transport

Report = Callable[[Progress | AttackProgress], object]

PATIENCE_SECONDS = 120.0
"""How long the service may be away before the wait fails."""

_SILENCE_SECONDS = 5.0
_PAUSE_SECONDS = 0.2
_EVENT = TypeAdapter(dict[str, Progress | AttackProgress | str])


def wait(transport: Transport, job: Job, fetch: Callable[[], Job], report: Report, timeout: float | None) -> Job:
    """The job, once it has succeeded. Events only show progress: what counts is the state that `fetch` gives."""
    seen = time.monotonic()
    after = "0-0"
    deadline = seen + (math.inf if timeout is None else timeout)
    while not job.finished:
        if (left := deadline - time.monotonic()) <= 0:
            late = WaitTimeoutError(f"The job {job.id} is still {job.status} after {timeout:g} s. It goes on.")
            late.job = job
            raise late
        for place, event in _events(transport, job.id, after, min(left, _SILENCE_SECONDS)):
            seen = time.monotonic()
            after = place
            if event:
                report(event)
            if seen > deadline:
                break
        try:
            job = fetch()
            seen = time.monotonic()
        except UnavailableError as error:
            if time.monotonic() - seen > PATIENCE_SECONDS:
                detail = f"{error} The job {job.id} is not lost, and can be waited for again."
                raise UnavailableError(detail, error.status, error.request_id) from None
        if not job.finished:
            time.sleep(_PAUSE_SECONDS)
    if job.status != "succeeded":
        failure = JobError(job.error or f"The job {job.id} was {job.status}.")
        failure.job = job
        raise failure
    return job


def _events(
    transport: Transport, job: str, after: str, silence: float
) -> Iterator[tuple[str, Progress | AttackProgress | None]]:
    """Each event's id and progress, until the stream ends, breaks or falls silent."""
    opening = transport.http.stream("GET", f"/jobs/{job}/events", headers={"Last-Event-ID": after}, timeout=silence)
    event: dict[str, str] = {}
    with suppress(httpx.RequestError, ValueError), opening as stream:
        for line in stream.iter_lines():
            name, _, value = line.partition(":")
            event[name] = value.strip()
            if not line:
                after = event.get("id", after)
                news = _EVENT.validate_json(event["data"])["progress"] if event.get("event") == "progress" else None
                yield after, None if isinstance(news, str) else news
                event = {}
