"""A semaphore that counts bytes, so that large requests together do not fill the memory of the API."""

import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
from fastapi import HTTPException

_POLL_SECONDS = 0.02
_MAX_WAIT_SECONDS = 120.0

_MAX_WAITING_THREADS = 4
"""Fewer than the threads that compute, so that some are always left for small requests."""


class MemoryGate:
    """Counts the bytes that requests have reserved. A request waits until its own fit under the limit.

    One that finds nothing reserved proceeds, however large it is. Sizes up to `small` are not counted, and never wait.
    """

    def __init__(self, *, small: int) -> None:
        self._small = small
        self._reserved = 0
        self._lock = threading.Lock()
        self._waiting_threads = threading.Semaphore(_MAX_WAITING_THREADS)

    def try_acquire(self, size: int, limit: float) -> bool:
        with self._lock:
            fits = not self._reserved or self._reserved + size <= limit
            if fits:
                self._reserved += size
        return fits

    def release(self, size: int) -> None:
        with self._lock:
            self._reserved -= size

    @asynccontextmanager
    async def reserve(self, size: int, limit: float) -> AsyncIterator[None]:
        size = size if size > self._small else 0
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while size and not self.try_acquire(size, limit):
            if time.monotonic() > deadline:
                raise busy()
            await anyio.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            self.release(size)

    @contextmanager
    def reserve_in_thread(self, size: int, limit: float) -> Iterator[None]:
        size = size if size > self._small else 0
        if size and not self.try_acquire(size, limit):
            self._wait(size, limit)
        try:
            yield
        finally:
            self.release(size)

    def _wait(self, size: int, limit: float) -> None:
        if not self._waiting_threads.acquire(blocking=False):
            raise busy()
        try:
            deadline = time.monotonic() + _MAX_WAIT_SECONDS
            while not self.try_acquire(size, limit):
                if time.monotonic() > deadline:
                    raise busy()
                time.sleep(_POLL_SECONDS)
        finally:
            self._waiting_threads.release()


def busy() -> HTTPException:
    return HTTPException(
        503,
        "Other large requests hold the memory that this one needs. Send it again in a few seconds.",
        {"Retry-After": "5"},
    )
