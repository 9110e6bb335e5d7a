"""Large requests take turns, so that together they do not fill the API's memory. Small ones never wait."""

import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
from fastapi import HTTPException

_PAUSE = 0.02
_PATIENCE = 120.0
"""In seconds."""

_WAITING_THREADS = 4
"""Fewer than the threads that compute, so that some are always left for small requests."""


class MemoryGate:
    """A count of the bytes that requests hold. Whoever finds it empty gets in, however large."""

    def __init__(self, *, small: int) -> None:
        self._small = small
        self._held = 0
        self._lock = threading.Lock()
        self._seats = threading.Semaphore(_WAITING_THREADS)

    def take(self, size: int, most: float) -> bool:
        with self._lock:
            fits = not self._held or self._held + size <= most
            self._held += size * fits
        return fits

    def give_back(self, size: int) -> None:
        with self._lock:
            self._held -= size

    @asynccontextmanager
    async def turn(self, size: int, most: float) -> AsyncIterator[None]:
        size = size * (size > self._small)
        deadline = time.monotonic() + _PATIENCE
        while size and not self.take(size, most):
            if time.monotonic() > deadline:
                raise busy()
            await anyio.sleep(_PAUSE)
        try:
            yield
        finally:
            self.give_back(size)

    @contextmanager
    def thread_turn(self, size: int, most: float) -> Iterator[None]:
        size *= size > self._small
        if size and not self.take(size, most):
            self._wait(size, most)
        try:
            yield
        finally:
            self.give_back(size)

    def _wait(self, size: int, most: float) -> None:
        if not self._seats.acquire(blocking=False):
            raise busy()
        try:
            deadline = time.monotonic() + _PATIENCE
            while not self.take(size, most):
                if time.monotonic() > deadline:
                    raise busy()
                time.sleep(_PAUSE)
        finally:
            self._seats.release()


def busy() -> HTTPException:
    return HTTPException(
        503,
        "Other large requests hold the memory that this one needs. Send it again in a few seconds.",
        {"Retry-After": "5"},
    )
