"""Gives each request an id, logs it, and records its latency."""

import logging
import re
import secrets
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from worker import logs

_ROUTINE = frozenset({"/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready"})
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_ID = re.compile(r"[\w.:=-]{1,128}", re.ASCII)
_JOB = re.compile(r"/jobs/(j-[0-9a-f]{24})")

log = logging.getLogger("lipserve")


class RequestLogging:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        identifier = given if _ID.fullmatch(given) else secrets.token_hex(12)
        logs.request_id.set(identifier)
        # `AccessControl` adds the key and the team.
        fields = scope["state"]["logged"] = {"method": scope["method"], "path": scope["path"][:200], "status": 500}
        started = time.perf_counter()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["X-Request-Id"] = identifier
                headers["X-Frame-Options"] = "DENY"
                job = _JOB.match(headers.get("location", scope["path"]))
                fields.update(status=message["status"], job_id=job and job[1])
            await send(message)

        try:
            return await self._app(scope, receive, send_with_headers)
        finally:
            seconds = time.perf_counter() - started
            # Labels come from fixed sets, so that no caller can make the metrics grow.
            route = getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in _METHODS else "other"
            scope["app"].state.context.metrics.latency.labels(method, route, fields["status"]).observe(seconds)
            level = logging.DEBUG if route in _ROUTINE else logging.INFO
            log.log(level, "Answered a request.", extra={"fields": fields | {"seconds": round(seconds, 6)}})
