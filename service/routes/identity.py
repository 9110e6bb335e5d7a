"""Who the caller is."""

from typing import Any

from fastapi import APIRouter, Request

from lipclient import answers
from service.http.keys import SCOPES
from worker.storage.folder import DEFAULT_TEAM

router = APIRouter(tags=["access"])


@router.get("/whoami", response_model=answers.Identity)
async def whoami(request: Request) -> Any:
    """The caller's key, team and scopes. Any valid key may ask."""
    if (key := getattr(request.state, "key", None)) is None:
        return {"key": None, "note": None, "team": DEFAULT_TEAM, "scopes": SCOPES}
    return {"key": key["id"], "note": key["note"] or None, "team": key["team"], "scopes": key["scopes"]}
