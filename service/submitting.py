"""From a request to a queued job, at most once for each Idempotency-Key."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from fastapi import Depends, Header, Response

from lipcore import InputError
from lipcore.errors import show
from service.context import Caller, Context, TeamContext
from service.http.bodies import Body
from service.http.fields import Form, read_form
from worker import logs
from worker.errors import BusyError
from worker.jobs.kinds.base import JobKind

Document = dict[str, Any]

_Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Any text. Sending the same request with it again gives the same job, and queues no other.",
    ),
]


@dataclass(frozen=True)
class Submission:
    context: Context
    key: str | None
    response: Response
    caller: str | None

    async def queue(self, kind: JobKind, fields: Form, body: Body) -> Document:
        """Check the body against `fields`, have `kind` plan the job, and queue it. Returns the job."""
        context = self.context
        document = await context.store(body.job_request)
        return await self.queue_planned(
            kind, document, lambda: kind.plan(read_form(fields, document), context, context.settings)
        )

    async def queue_planned(self, kind: JobKind, document: Document, plan: Callable[[], Document]) -> Document:
        """Queue the request that `plan` returns. `document` is JSON that is the same whenever the request is."""
        job = await self.context.store(lambda: self._queue(kind, document, plan))
        self.response.headers["Location"] = f"/jobs/{job['id']}"
        return job

    def _queue(self, kind: JobKind, document: Document, plan: Callable[[], Document]) -> Document:
        context = self.context
        fingerprint = self.key and _fingerprint(kind.name, document)
        if self.key:
            with context.folder.locked():
                if job := self._replayed_job(fingerprint):
                    return job
        _check_queue_length(context, context.jobs.waiting())
        request = plan()
        request |= {"by": self.caller} if self.caller else {}
        with context.folder.locked():
            # Another request may have come first, or deleted what this one needs.
            if job := self._replayed_job(fingerprint):
                return job
            _check_queue_length(context, context.jobs.waiting())
            if "dataset" in request:
                context.datasets.record(request["dataset"])
            for model in [request["model"]] if "model" in request else request.get("models", ()):
                context.models.record(model)
            notes = {"request_id": logs.request_id.get(), "idempotency": self.key, "fingerprint": fingerprint}
            job = context.tickets.create(kind.name, request, **notes)
        context.broker.send(job["id"])
        return job

    def _replayed_job(self, fingerprint: str | None) -> Document | None:
        jobs = self.context.jobs
        if self.key is None or (job := self.context.tickets.find_by_idempotency_key(self.key)) is None:
            return None
        if jobs.ticket(job)["fingerprint"] != fingerprint:
            raise InputError(
                f"The Idempotency-Key {show(self.key)} belongs to the job {job}, whose request was another. "
                "Use a new key for a new request."
            )
        self.response.headers["Idempotent-Replayed"] = "true"
        return jobs.get(job)


def _fingerprint(kind: str, document: Document) -> str:
    """A hash of the request, in which spaces and the order of fields do not count."""
    try:
        text = orjson.dumps(document, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # A whole number past 64 bits, broken Unicode, or deep nesting.
        text = json.dumps(document, sort_keys=True).encode()
    return hashlib.sha256(kind.encode() + text).hexdigest()


def _check_queue_length(context: Context, waiting: int) -> None:
    if waiting >= (limit := context.settings.max_queued_jobs):
        raise BusyError(
            f"{waiting:,} jobs are waiting, and the limit is {limit:,}. Try again when some have started, cancel "
            "some, or raise LIPSERVE_MAX_QUEUED_JOBS.",
            seconds=30,
        )


def _submission(context: TeamContext, response: Response, caller: Caller, key: _Key = None) -> Submission:
    """Calls Redis before the body is read, so that a client does not upload a graph only to get a 503."""
    context.jobs.waiting()
    return Submission(context, key, response, caller)


SubmissionDependency = Annotated[Submission, Depends(_submission)]
