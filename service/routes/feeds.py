"""Feeds: live networks whose window the service keeps."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from lipclient import answers
from lipcore import InputError
from lipcore.feeds.log import Event
from service.context import TeamContext
from service.feeds.monitoring import ServedFeed, summary
from service.feeds.polls import SentPolls
from service.http.bodies import FORM, RequestBody, read_body
from service.http.fields import FEED, FEED_NAME, POLL_TABLE, read_form
from service.http.paging import DEFAULT_LIMIT, Cursor, Limit, page_of_records
from service.http.rendering import render_json
from service.http.uploads import read_upload
from worker.errors import NotFoundError, ServiceError

_WATCH_SECONDS = 0.2

router = APIRouter(tags=["feeds"])


def _json(document: dict[str, Any], status: int = 200) -> Response:
    return Response(render_json(document), status, media_type="application/json")


@router.get("/feeds", response_model=answers.Page[answers.FeedSummary])
def list_feeds(context: TeamContext, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None) -> Any:
    page = page_of_records("/feeds", context.feeds.records(), limit, cursor)
    items = []
    for record in page["items"]:
        with suppress(NotFoundError):
            items.append(summary(context, record))
    return page | {"items": items}


@router.put("/feeds/{name}", response_model=answers.Feed, responses={201: {"model": answers.Feed}})
async def put_feed(name: Annotated[str, FEED_NAME], body: RequestBody, context: TeamContext) -> Response:
    """Make a feed, or replace all of its settings. It keeps its polls."""

    def put() -> Response:
        settings = read_form(FEED, body.json())
        if "model" not in settings:
            raise InputError("The request names no model. Add model.")
        settings["model"] = context.models.in_full(settings["model"])
        feed = ServedFeed(context, settings)
        feed.check()
        with context.folder.locked():
            context.models.resolve(settings["model"])
            record, is_new = context.feeds.put(name, settings, most=context.settings.max_feeds)
        return _json(feed.state(record), 201 if is_new else 200)

    return await context.store(put)


@router.get("/feeds/{name}", response_model=answers.Feed)
async def get_feed(name: str, context: TeamContext) -> Response:
    """The prediction for the latest window, the scores of past predictions, and the silent and stuck sensors."""

    def get() -> Response:
        record = context.feeds.record(name)
        return _json(ServedFeed.of(context, record).state(record))

    return await context.store(get)


@router.delete("/feeds/{name}", status_code=204)
def delete_feed(name: str, context: TeamContext) -> None:
    """Delete a feed with all of its polls."""
    context.feeds.delete(name)


@router.post("/feeds/{name}/readings", response_model=answers.Feed)
async def add_polls(
    name: str,
    request: Request,
    context: TeamContext,
    start: Annotated[str | None, Query(description="For a table without times: that of its first row.")] = None,
    skip: Annotated[int, Query(ge=0, le=2**31, description="Leave out this many polls at the start.")] = 0,
    count: Annotated[int, Query(ge=1, le=2**31, description="Take at most this many polls.")] = 2**31,
) -> Response:
    """Take one poll, a list of polls, or a table of them. Once this answers, they are on the disk."""
    async with read_body(request, context.settings, forms=True) as body:
        upload = await read_upload(body, request.headers, POLL_TABLE) if body.media_type == FORM else None

        def add() -> Response:
            record = context.feeds.record(name)
            feed = ServedFeed.of(context, record)
            part = slice(skip, skip + count)
            sent = SentPolls(feed, body, upload, start=start, part=part, most=context.settings.max_feed_polls)
            return _json(feed.add(record, sent.read) | {"remaining": sent.total - sent.taken.stop})

        return await context.store(add)


@router.post("/feeds/{name}/dataset", status_code=201, response_model=answers.Dataset)
async def store_feed_as_dataset(name: str, response: Response, context: TeamContext) -> Any:
    """Store the polls that the feed keeps as a data set, on the graph of its model."""

    def store() -> dict[str, Any]:
        record = context.feeds.record(name)
        return context.datasets.add(ServedFeed.of(context, record).history(record))

    dataset = await context.store(store)
    response.headers["Location"] = f"/datasets/{dataset['id']}"
    return dataset


def _feed_id(name: str, context: TeamContext) -> str:
    """Runs before the stream opens, while an error can still have its own status."""
    return str(context.feeds.record(name)["id"])


@router.get("/feeds/{name}/events", response_class=EventSourceResponse)
async def watch_feed(
    name: str,
    context: TeamContext,
    feed_id: Annotated[str, Depends(_feed_id)],
    last_event_id: Annotated[int, Header(ge=0, le=2**53)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """The feed's last 1,000 events, and then its news, until it is deleted. `Last-Event-ID` resumes a stream.

    A `verdict` or `sensor` event has `time` and `changes`. An `input` or `model` event has `from` and `to`.
    """

    def read() -> list[Event] | None:
        with suppress(ServiceError, OSError):
            if (record := context.feeds.record(name))["id"] == feed_id:
                with context.feeds.log(record) as log:
                    return log.events(after=last_event_id)
        return None

    while (events := await anyio.to_thread.run_sync(read)) is not None:
        for event in events:
            last_event_id = event.id
            yield ServerSentEvent(id=str(event.id), event=event.kind, data={"feed": name, **event.document})
        await anyio.sleep(_WATCH_SECONDS)
