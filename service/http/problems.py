"""Every error, as an RFC 9457 problem document."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from lipcore.errors import InputError, TooLargeError, show
from worker.errors import BusyError, ConflictError, NotFoundError, StorageError

MEDIA_TYPE = "application/problem+json"

_RETRY = {"Retry-After": "5"}
_STATUSES: dict[type[Exception], int] = {
    TooLargeError: 413,
    InputError: 422,
    NotFoundError: 404,
    ConflictError: 409,
    StorageError: 409,
}

log = logging.getLogger("lipserve")


class _Problem(Response):
    """Under /v2 it repeats `detail` as `error`, which is where clients of the Open Inference Protocol look."""

    media_type = MEDIA_TYPE

    def __init__(self, document: dict[str, Any], headers: Mapping[str, str] | None) -> None:
        # ASCII only, since a detail may quote text that is not valid Unicode.
        super().__init__(json.dumps(document), document["status"], headers)
        self._document = document

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if f"{scope['path']}/".startswith("/v2/"):
            self.body = json.dumps(self._document | {"error": self._document["detail"]}).encode()
            self.headers["content-length"] = str(len(self.body))
        await super().__call__(scope, receive, send)


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    document = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return _Problem(document, headers)


def unavailable(detail: str) -> Response:
    return problem(503, detail, _RETRY)


async def _handle(request: Request, error: Exception) -> Response:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return problem(status, str(error))
    match error:
        case HTTPException(status_code=204):
            return Response(status_code=204)
        case HTTPException():
            return problem(error.status_code, _http_detail(request, error), error.headers)
        case BusyError():
            return problem(429, str(error), {"Retry-After": str(error.seconds)})
        case RequestValidationError():
            first = error.errors()[0]
            return problem(422, f"{first['loc'][-1]} is {show(first.get('input'))}. {first['msg']}.")
        case ClientDisconnect():
            return problem(400, "The connection closed before the body was whole. Send it again.")
        case RedisError():
            log.warning("Redis failed: %s", error)
            return unavailable("Redis, which holds the jobs, does not answer. Try again in a few seconds.")
        case OSError():
            log.warning("The data folder failed: %s", error)
            return unavailable(f"The data folder cannot be used ({error.strerror}). Check its space and rights.")
        case MemoryError():
            return unavailable("The API ran out of memory. Send a smaller graph, or give the API more memory.")
    return problem(500, f"This is a fault in lipserve ({type(error).__name__}). The API's log has the trace.")


def _http_detail(request: Request, error: HTTPException) -> str:
    if error.status_code in (404, 405):
        return f"There is no route {request.method} {show(request.scope['path'])}. GET /docs lists the routes."
    return error.detail


def answer_with_problems(app: FastAPI) -> None:
    others = (HTTPException, BusyError, RequestValidationError, ClientDisconnect, RedisError, OSError, MemoryError)
    for kind in (*_STATUSES, *others, Exception):
        app.add_exception_handler(kind, _handle)
