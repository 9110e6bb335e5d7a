"""Waits for a job to finish, following its server-sent events, even across restarts of the service."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import httpx
from pydantic import TypeAdapter

from lipclient.answers import AnyProgress, Job
from lipclient.errors import JobError, UnavailableError, WaitTimeoutError
from lipclient.transport import Transport

Report = Callable[[AnyProgress], object]

MAX_OUTAGE_SECONDS = 120.0
"""How long the service may be unreachable before the wait fails."""

_READ_TIMEOUT_SECONDS = 5.0
_PAUSE_SECONDS = 0.2
_EVENT = TypeAdapter(dict[str, AnyProgress | str])


def wait(transport: Transport, job: Job, fetch: Callable[[], Job], report: Report, timeout: float | None) -> Job:
    """Return the job once it has succeeded. Events only report progress, and `fetch` gives the job's true state."""
    last_contact = time.monotonic()
    last_event_id = "0-0"
    deadline = last_contact + (math.inf if timeout is None else timeout)
    while not job.finished:
        if (remaining := deadline - time.monotonic()) <= 0:
            timed_out = WaitTimeoutError(f"The job {job.id} is still {job.status} after {timeout:g} s. It goes on.")
            timed_out.job = job
            raise timed_out
        for event_id, event in _events(transport, job.id, last_event_id, min(remaining, _READ_TIMEOUT_SECONDS)):
            last_contact = time.monotonic()
            last_event_id = event_id
            if event:
                report(event)
            if last_contact > deadline:
                break
        try:
            job = fetch()
            last_contact = time.monotonic()
        except UnavailableError as error:
            if time.monotonic() - last_contact > MAX_OUTAGE_SECONDS:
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
    transport: Transport, job: str, last_event_id: str, read_timeout: float
) -> Iterator[tuple[str, AnyProgress | None]]:
    """Each event's id and progress, until the stream ends, breaks or times out."""
    request = transport.http.stream(
        "GET", f"/jobs/{job}/events", headers={"Last-Event-ID": last_event_id}, timeout=read_timeout
    )
    event: dict[str, str] = {}
    with suppress(httpx.RequestError, ValueError), request as stream:
        for line in stream.iter_lines():
            name, _, value = line.partition(":")
            event[name] = value.strip()
            if not line:
                last_event_id = event.get("id", last_event_id)
                progress = _EVENT.validate_json(event["data"])["progress"] if event.get("event") == "progress" else None
                yield last_event_id, None if isinstance(progress, str) else progress
                event = {}
