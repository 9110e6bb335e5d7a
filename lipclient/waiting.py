"""Follows the server-sent events of a job or a feed, even across restarts of the service."""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import httpx
from pydantic import TypeAdapter

from lipclient.answers import AnyProgress, Job
from lipclient.answers.feeds import FeedEvent
from lipclient.errors import JobError, NotFoundError, UnavailableError, WaitTimeoutError
from lipclient.transport import Transport

Report = Callable[[AnyProgress], object]

MAX_OUTAGE_SECONDS = 120.0
"""How long the service may be unreachable before the wait fails."""

_READ_TIMEOUT_SECONDS = 5.0
_FEED_TIMEOUT_SECONDS = 45.0
"""The server sends a comment every 15 seconds."""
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
    with suppress(ValueError):
        for event in _stream(transport, f"/jobs/{job}/events", last_event_id, read_timeout):
            last_event_id = event.get("id", last_event_id)
            progress = _EVENT.validate_json(event["data"])["progress"] if event.get("event") == "progress" else None
            yield last_event_id, None if isinstance(progress, str) else progress


def feed_events(transport: Transport, path: str, exists: Callable[[], bool], after: int) -> Iterator[FeedEvent]:
    """`exists` tells a deleted feed from a broken stream. It raises an error if the service cannot be reached."""
    last_contact = time.monotonic()
    while True:
        for event in _stream(transport, f"{path}/events", str(after), _FEED_TIMEOUT_SECONDS):
            last_contact = time.monotonic()
            if "id" in event:
                after = int(event["id"])
                yield FeedEvent(id=after, kind=event["event"], data=json.loads(event["data"]))
        try:
            if not exists():
                return
            last_contact = time.monotonic()
        except NotFoundError:
            return
        except UnavailableError:
            if time.monotonic() - last_contact > MAX_OUTAGE_SECONDS:
                raise
        time.sleep(_PAUSE_SECONDS)


def _stream(transport: Transport, path: str, last_event_id: str, read_timeout: float) -> Iterator[dict[str, str]]:
    """The fields of each event, until the stream ends, breaks or times out."""
    request = transport.http.stream("GET", path, headers={"Last-Event-ID": last_event_id}, timeout=read_timeout)
    event: dict[str, str] = {}
    with suppress(httpx.RequestError), request as stream:
        for line in stream.iter_lines():
            name, _, value = line.partition(":")
            event[name] = value.strip()
            if not line:
                yield event
                event = {}
