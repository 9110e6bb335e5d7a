"""Jobs, and their progress as server-sent events."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Depends, Header, HTTPException, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent
from redis import RedisError

from lipclient import answers
from service.context import TeamContext
from service.http.paging import DEFAULT_LIMIT, Limit, page
from worker.errors import NotFoundError
from worker.jobs.store import FINAL_STATUSES, Event

_POLL_SECONDS = 0.1

router = APIRouter(tags=["jobs"])


@router.get("/jobs", response_model=answers.Page[answers.Job])
def list_jobs(
    context: TeamContext,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Annotated[int | None, Query(ge=1, le=2**53, description="As in a page's `next`.")] = None,
) -> Any:
    """A contingency analysis is listed without its input and its rows, which `GET /jobs/{id}` has."""
    jobs, following = context.jobs.page(limit, cursor)
    for job in jobs:
        if job["kind"] == "contingencies":
            job["request"].pop("input", None)
            job["result"] = job["result"] and job["result"] | {"rows": None}
    return page("/jobs", jobs, limit, following)


@router.get("/jobs/{id}", response_model=answers.Job)
def get_job(id: str, context: TeamContext) -> Any:
    return context.tickets.get(id)


@router.post("/jobs/{id}/cancel", response_model=answers.Job)
def cancel_job(id: str, context: TeamContext) -> Any:
    """A cancelled job leaves no model. A job that has already ended otherwise is a 409."""
    return context.tickets.cancel(id)


@router.delete("/jobs/{id}", status_code=204)
def delete_job(id: str, context: TeamContext) -> None:
    """Forget a job that has ended, with its perturbations. Its model stays."""
    context.tickets.delete(id)


def _resume_after(
    id: str,
    context: TeamContext,
    last_event_id: Annotated[str, Header(pattern=r"^[0-9]{1,18}-[0-9]{1,18}$")] = "0-0",
) -> str:
    """Runs before the stream opens, while an error can still have its own status."""
    if context.tickets.get(id)["status"] in FINAL_STATUSES and not context.jobs.events(id, after=last_event_id):
        raise HTTPException(204)  # This tells a browser's EventSource not to connect again.
    return last_event_id


@router.get("/jobs/{id}/events", response_class=EventSourceResponse)
async def watch_job(
    id: str, context: TeamContext, after: Annotated[str, Depends(_resume_after)]
) -> AsyncIterator[ServerSentEvent]:
    """The job's history, and then its news, until it ends.

    A `status` event has `id`, `status` and `attempts`. A `progress` event has `id`, `status` and `progress`.
    The last event is a `status` event with the whole job. `Last-Event-ID` resumes a stream.
    """

    def poll() -> tuple[dict[str, Any], list[Event]]:
        context.tickets.get(id)
        return context.jobs.poll(id, after)

    while True:
        try:
            job, events = await anyio.to_thread.run_sync(poll)
        except RedisError:
            await anyio.sleep(1)
            continue
        except NotFoundError:
            return
        for after, kind, data in events:
            if kind == "progress":
                yield ServerSentEvent(id=after, event=kind, data={"id": id, "status": "running", kind: data})
            elif data["status"] not in FINAL_STATUSES:
                yield ServerSentEvent(id=after, event=kind, data={"id": id, **data})
            else:
                yield ServerSentEvent(id=after, event=kind, data=answers.Job(**job))
        if job["status"] in FINAL_STATUSES:
            return
        await anyio.sleep(_POLL_SECONDS)
