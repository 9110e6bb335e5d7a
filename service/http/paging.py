"""Paged lists. A cursor names the last item given, so additions and deletions shift nothing."""

from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Query

DEFAULT_LIMIT = 50

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items in a page.")]
Cursor = Annotated[
    str | None, Query(pattern=r"^[0-9TZ:.-]{27}_[dfm]-[0-9a-f]{32}$", description="As in a page's `next`.")
]


def page(path: str, items: list[dict[str, Any]], limit: int, following: object) -> dict[str, Any]:
    query = urlencode({"limit": limit, "cursor": following})
    return {"items": items, "next": None if following is None else f"{path}?{query}"}


def page_of_records(path: str, records: list[dict[str, Any]], limit: int, cursor: str | None) -> dict[str, Any]:
    """`records` are newest first."""
    rest = [record for record in records if cursor is None or _cursor(record) < cursor]
    return page(path, rest[:limit], limit, _cursor(rest[limit - 1]) if len(rest) > limit else None)


def _cursor(record: dict[str, Any]) -> str:
    return f"{record['created']}_{record['id']}"
