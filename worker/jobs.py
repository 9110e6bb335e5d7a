"""The job store. It owns every job's state; Celery only carries a job's id to a worker.

A worker claims a job, which raises its attempt number, and holds it by a lease. Every later write names that
attempt, so a worker that has lost its job can change nothing. The transitions themselves are in `jobs.lua`.
"""

import json
import logging
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, TypeVar

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from worker.errors import ConflictError, NotFoundError, check_format
from worker.folder import Folder, timestamp
from worker.settings import Settings

FORMAT_VERSION = 1
MOST_CRASHES = 3
FINAL_STATUSES = frozenset({"succeeded", "failed", "cancelled"})
REDIS_TIMEOUT = 2.0

_SCRIPT = files("worker").joinpath("jobs.lua").read_text()
_WORKER_SILENCE = 5.0
"""Seconds after its last sign of life at which a worker no longer counts."""

Event = tuple[str, str, dict[str, Any]]
"""A position in the job's stream, `status` or `progress`, and the data."""

_Answer = TypeVar("_Answer")

log = logging.getLogger("lipserve")


def patiently(call: Callable[[], _Answer]) -> _Answer:
    """Wait for Redis for as long as it takes, rather than throw a finished model away."""
    while True:
        try:
            return call()
        except RedisError as error:
            log.warning("Waiting for Redis: %s", error)
            time.sleep(1)


@dataclass(frozen=True)
class Claim:
    job: str
    attempt: int


class JobStore:
    def __init__(self, settings: Settings, folder: Folder) -> None:
        self.url = settings.require_redis()
        self.lease = settings.lease_seconds
        self.prefix = f"lipserve:{folder.id}:"
        self.redis: Any = Redis.from_url(
            self.url,
            decode_responses=True,
            socket_timeout=REDIS_TIMEOUT,
            socket_connect_timeout=REDIS_TIMEOUT,
            # A write whose answer was lost must not be sent twice.
            retry=Retry(NoBackoff(), 0),
        )
        self._script = self.redis.register_script(_SCRIPT)

    def _do(self, action: str, job: str, *arguments: str | float) -> int:
        return int(self._script(args=[action, self.prefix, job, *arguments]))

    # For the API

    def create(self, kind: str, request: dict[str, Any]) -> dict[str, Any]:
        job = f"j-{secrets.token_hex(12)}"
        self._do("create", job, FORMAT_VERSION, kind, json.dumps(request))
        return self.get(job)

    def get(self, job: str) -> dict[str, Any]:
        stored = re.fullmatch("j-[0-9a-f]{24}", job) and self.redis.hgetall(f"{self.prefix}job:{job}")
        if not stored:
            raise NotFoundError(f"There is no job {job[:80]!r}. GET /jobs lists them.")
        check_format(f"The job {job}", int(stored["format_version"]), FORMAT_VERSION)
        times = ("created", "started", "finished")
        return {
            "id": job,
            "kind": stored["kind"],
            "status": stored["status"],
            "attempts": int(stored["attempts"]),
            "error": stored.get("error"),
            **{name: json.loads(stored.get(name, "null")) for name in ("request", "progress", "result")},
            **{name: timestamp(float(stored[name])) if name in stored else None for name in times},
        }

    def events(self, job: str, *, after: str) -> list[Event]:
        entries = self.redis.xrange(f"{self.prefix}events:{job}", f"({after}")
        return [(position, entry["kind"], json.loads(entry["data"])) for position, entry in entries]

    def news(self, job: str, after: str) -> tuple[dict[str, Any], list[Event]]:
        """The job and its later events. If either shows that it has ended, both do."""
        events = self.events(job, after=after)
        state = self.get(job)
        return state, self.events(job, after=after) if state["status"] in FINAL_STATUSES else events

    def page(self, limit: int, after: int | None) -> tuple[list[dict[str, Any]], int | None]:
        """Jobs, newest first, and the `after` of the next page."""
        highest = "+inf" if after is None else f"({after}"
        rows = self.redis.zrevrangebyscore(self.prefix + "jobs", highest, 0, 0, limit + 1, withscores=True)
        following = int(rows[limit - 1][1]) if len(rows) > limit else None
        return self._existing([job for job, _ in rows[:limit]]), following

    def needing(self, field: str, identifier: str) -> list[str]:
        """The queued and running jobs whose request has this `dataset` or `model`."""
        both = self.redis.pipeline().zrange(self.prefix + "queued", 0, -1).zrange(self.prefix + "leases", 0, -1)
        active = self._existing([job for part in both.execute() for job in part])
        return [job["id"] for job in active if job["request"].get(field) == identifier]

    def _existing(self, jobs: list[str]) -> list[dict[str, Any]]:
        found = []
        for job in jobs:
            try:
                found.append(self.get(job))
            except NotFoundError:
                continue
        return found

    def cancel(self, job: str) -> dict[str, Any]:
        self.get(job)
        self._do("cancel", job)
        state = self.get(job)
        if state["status"] != "cancelled":
            done = f"has already {state['status']}" if state["finished"] else "is already storing its result"
            raise ConflictError(f"The job {job} {done}, so it cannot be cancelled. Delete what is not wanted.")
        return state

    def delete(self, job: str) -> None:
        status = self.get(job)["status"]
        if not self._do("delete", job):
            raise ConflictError(f"The job {job} is {status}. Cancel it, or wait for its end, and then delete it.")

    # For a worker. A method that returns False has found that the claim is lost.

    def claim(self, job: str) -> Claim | None:
        attempt = self._do("claim", job, self.lease)
        return Claim(job, attempt) if attempt else None

    def renew(self, claim: Claim) -> bool:
        return bool(self._do("renew", claim.job, claim.attempt, self.lease))

    def report(self, claim: Claim, progress: dict[str, Any]) -> bool:
        return bool(self._do("report", claim.job, claim.attempt, json.dumps(progress, allow_nan=False)))

    def begin_publishing(self, claim: Claim) -> bool:
        """From here on the job cannot be cancelled, so a cancelled job never leaves a model behind."""
        return bool(self._do("begin_publishing", claim.job, claim.attempt, self.lease))

    def succeed(self, claim: Claim, result: dict[str, Any]) -> bool:
        return bool(self._do("finish", claim.job, claim.attempt, "succeeded", "result", json.dumps(result)))

    def fail(self, claim: Claim, error: str) -> bool:
        return bool(self._do("finish", claim.job, claim.attempt, "failed", "error", error))

    def release(self, claim: Claim, *, crash: str = "") -> bool:
        """Queue the job again. With a `crash`, which completes "Last, ...", this counts toward its failure."""
        return bool(self._do("release", claim.job, claim.attempt, crash, MOST_CRASHES))

    def mark_alive(self, worker: str) -> None:
        self.redis.zadd(self.prefix + "workers", {worker: self._now()})

    def mark_gone(self, worker: str) -> None:
        self.redis.zrem(self.prefix + "workers", worker)

    def live_workers(self) -> list[str]:
        self.redis.zremrangebyscore(self.prefix + "workers", "-inf", self._now() - _WORKER_SILENCE)
        return list(self.redis.zrange(self.prefix + "workers", 0, -1))

    # For the reaper

    def requeue_expired(self) -> list[str]:
        """Queue again each job whose lease has run out.

        Nothing expires until Redis has been up for a whole lease, since no worker could renew while it was down.
        """
        expired = self.redis.zrangebyscore(self.prefix + "leases", "-inf", self._now())
        if not expired or self.redis.info("server")["uptime_in_seconds"] <= self.lease:
            return []
        reason = "its worker stopped answering. Check the worker's log and its memory."
        return [job for job in expired if self._do("expire", job, reason, MOST_CRASHES)]

    def due_for_sending(self, quiet: float) -> list[str]:
        """The queued jobs that have not been sent in the last `quiet` seconds."""
        return list(self.redis.zrangebyscore(self.prefix + "queued", "-inf", self._now() - quiet))

    def take_sending(self, job: str, quiet: float) -> bool:
        return bool(self._do("resend", job, quiet))

    def _now(self) -> float:
        seconds, microseconds = self.redis.time()
        return float(seconds + microseconds / 1e6)
