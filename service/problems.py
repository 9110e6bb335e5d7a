"""Every error, as an RFC 9457 problem document."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from lipcore.errors import InputError, TooLargeError, show
from worker.errors import ConflictError, NotFoundError, StorageError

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


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    document = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    # ASCII only, since a detail may quote text that is not valid Unicode.
    return Response(json.dumps(document), status, headers, MEDIA_TYPE)


def unavailable(detail: str) -> Response:
    return problem(503, detail, _RETRY)


async def _answer(request: Request, error: Exception) -> Response:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return problem(status, str(error))
    match error:
        case HTTPException(status_code=204):
            return Response(status_code=204)
        case HTTPException():
            return problem(error.status_code, _http_detail(request, error), error.headers)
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
    others = (HTTPException, RequestValidationError, ClientDisconnect, RedisError, OSError, MemoryError)
    for kind in (*_STATUSES, *others, Exception):
        app.add_exception_handler(kind, _answer)
