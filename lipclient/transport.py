"""HTTP requests, retried with exponential backoff where that is safe. Error responses become exceptions."""

import os
import random
import time
from contextlib import suppress
from typing import Any

import httpx

from lipclient import errors

_ERROR_BY_STATUS: dict[int, type[errors.LipserveError]] = {
    **dict.fromkeys((400, 415, 422), errors.InputError),
    **dict.fromkeys((401, 403), errors.AccessError),
    **dict.fromkeys((408, 429, 502, 503, 504), errors.UnavailableError),
    404: errors.NotFoundError,
    409: errors.ConflictError,
    413: errors.TooLargeError,
}
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_NOT_PROCESSED = (408, 429)
_FIRST_PAUSE = 0.25
_MAX_PAUSE = 30.0
_CONNECT_SECONDS = 10.0


class Transport:
    def __init__(self, url: str | None, key: str | None, *, timeout: float, retries: int, **options: Any) -> None:
        url = url or os.environ.get("LIPSERVE_URL") or f"http://127.0.0.1:{os.environ.get('LIPSERVE_PORT') or 8000}"
        address = _parse_url(url)
        key = (key or os.environ.get("LIPSERVE_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise errors.InputError("The API key has characters that no key has. Copy it again.")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._retries = retries
        # A proxy from the environment would look for the service on its own host.
        options.setdefault("trust_env", address.host not in ("127.0.0.1", "localhost", "::1"))
        self.http = httpx.Client(
            base_url=address,
            headers={"X-API-Key": key} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            **options,
        )

    def send(self, method: str, path: str, *, repeatable: bool = True, **request: Any) -> httpx.Response:
        """A request that is not `repeatable` (idempotent) is retried only if the server cannot have acted on it."""
        attempt = 0
        while True:
            pause = _FIRST_PAUSE * 2**attempt * random.uniform(0.75, 1.25)
            try:
                response = self.http.request(method, path, **request)
            except httpx.InvalidURL as error:
                raise errors.InputError(
                    f"The question does not fit in a URL ({error}). Send the readings as an array, not as a file."
                ) from None
            except httpx.RequestError as error:
                failure = self._connection_error(error, repeatable)
                retry = isinstance(error, _NOT_SENT) or (repeatable and not isinstance(error, httpx.ReadTimeout))
            else:
                if response.is_success:
                    return response
                failure = self._error_from_response(response)
                retry = isinstance(failure, errors.UnavailableError) and (
                    repeatable or failure.status in _NOT_PROCESSED
                )
                if (retry_after := response.headers.get("retry-after", "")).isdecimal():
                    pause = max(pause, int(retry_after))
            if not retry or attempt >= self._retries:
                raise failure
            time.sleep(min(pause, _MAX_PAUSE))
            attempt += 1

    def _connection_error(self, error: httpx.RequestError, repeatable: bool) -> errors.LipserveError:
        remedy = "Try again." if repeatable else "It may have been carried out: look before you send it again."
        if isinstance(error, _NOT_SENT):
            remedy = "Start the service with `lipserve up`, or give its address in LIPSERVE_URL."
        cause = str(error).rstrip(".") or type(error).__name__
        return errors.UnavailableError(f"No answer came from {self.url} ({cause}). {remedy}")

    def _error_from_response(self, response: httpx.Response) -> errors.LipserveError:
        status = response.status_code
        target = f" to {response.headers['location']}" if "location" in response.headers else ""
        detail = (
            f"{self.url} answered {status} {response.reason_phrase}{target}, and not in lipserve's words. "
            "Check the address, and any proxy on the way."
        )
        with suppress(ValueError, LookupError, TypeError):
            if response.headers.get("content-type") == "application/problem+json":
                detail = str(response.json()["detail"])
        if status == 401:
            detail += " The client and the command read the key from LIPSERVE_API_KEY."
        return _ERROR_BY_STATUS.get(status, errors.LipserveError)(detail, status, response.headers.get("x-request-id"))


def _parse_url(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url if "://" in url else f"http://{url}")
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 2**16:
            return address
    raise errors.InputError(f"The service's address is {url!r}, but must be a URL such as http://127.0.0.1:8000.")
