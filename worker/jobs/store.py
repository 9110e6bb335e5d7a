"""The job store, in Redis. It owns every job's state; Celery only carries a job's id to a worker.

    queued → running → succeeded, failed or cancelled

A running job goes back to queued if its lease is released or expires (see `lease.py`). The transitions themselves are
in `store.lua`, where each is atomic.
"""

import copy
import json
import logging
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.resources import files
from typing import Any, TypeVar

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from worker.config.settings import Settings
from worker.devices import WorkerDevice
from worker.errors import ConflictError, NotFoundError, check_format
from worker.jobs.lease import LOCK_FOLDER, Lease
from worker.storage.folder import DEFAULT_TEAM, DataFolder, timestamp

FORMAT_VERSION = 2
"""Version 2 added teams. A job of the default team is still written as version 1."""

MAX_CRASHES = 3
FINAL_STATUSES = frozenset({"succeeded", "failed", "cancelled"})
REDIS_TIMEOUT = 2.0

_SCRIPT = files("worker.jobs").joinpath("store.lua").read_text()
_TICKET_FIELDS = ("kind", "request", "created", "request_id", "idempotency", "fingerprint")
_SHORT_TIMEOUT = 1.25
_HEARTBEAT_TIMEOUT = 5.0
"""A worker counts as alive for this many seconds after its last `mark_alive`."""

_DEVICE_FORMAT_VERSION = 1
_DEVICE_KEPT_SECONDS = 60

Event = tuple[str, str, dict[str, Any]]
"""A position in the job's stream, `status` or `progress`, and the data."""

_Result = TypeVar("_Result")

log = logging.getLogger("lipserve")


def wait_for_redis(call: Callable[[], _Result]) -> _Result:
    """Retry until Redis answers, so that an outage does not throw away a finished model."""
    while True:
        try:
            return call()
        except RedisError as error:
            log.warning("Waiting for Redis: %s", error)
            time.sleep(1)


@dataclass(frozen=True)
class Origin:
    team: str
    request_id: str | None


def _connect(url: str, timeout: float) -> Any:
    # A write whose answer was lost must not be sent twice.
    no_retry = Retry(NoBackoff(), 0)
    return Redis.from_url(
        url, decode_responses=True, socket_timeout=timeout, socket_connect_timeout=timeout, retry=no_retry
    )


class JobStore:
    """The API's methods see the jobs of one team. The others work on any job."""

    def __init__(self, settings: Settings, folder: DataFolder) -> None:
        self.url = settings.require_redis()
        self.lease_seconds = settings.lease_seconds
        self.prefix = f"lipserve:{folder.id}:"
        self.team = DEFAULT_TEAM
        self._lock_files = folder.root / LOCK_FOLDER
        self.redis = _connect(self.url, REDIS_TIMEOUT)
        self._short_timeout_redis = _connect(self.url, _SHORT_TIMEOUT)
        self._script = self.redis.register_script(_SCRIPT)

    def of_team(self, team: str) -> "JobStore":
        other = copy.copy(self)
        other.team = team
        return other

    def _team_key(self, name: str) -> str:
        return self.prefix + name + ("" if self.team == DEFAULT_TEAM else f":{self.team}")

    def _transition(self, action: str, job: str, *arguments: str | float) -> int:
        return int(self._script(args=[action, self.prefix, job, *arguments]))

    # For the API

    def create(self, kind: str, request: dict[str, Any], **metadata: str | None) -> dict[str, Any]:
        """The metadata is `request_id`, and for an idempotent request, `idempotency` and `fingerprint`."""
        job = f"j-{secrets.token_hex(12)}"
        self.restore(job, {"kind": kind, "request": json.dumps(request), **metadata})
        return self.get(job)

    def ticket(self, job: str) -> dict[str, str | None]:
        """The fields from which `restore` can create the job again."""
        return dict(zip(_TICKET_FIELDS, self.redis.hmget(f"{self.prefix}job:{job}", _TICKET_FIELDS), strict=True))

    def restore(self, job: str, ticket: dict[str, str | None]) -> None:
        fields = {"format_version": "1"}
        if self.team != DEFAULT_TEAM:
            fields = {"format_version": str(FORMAT_VERSION), "team": self.team}
        # A worker from before Redis lost the job may still be running. Its attempt number must not be used again.
        attempts = [int(path.suffix[1:]) for path in self._lock_files.glob(f"{job}.[0-9]*")]
        fields["attempts"] = str(max(attempts, default=0))
        pairs = [(name, value) for name, value in (ticket | fields).items() if value is not None]
        self._transition("create", job, *(word for pair in pairs for word in pair))

    def waiting(self) -> int:
        """How many jobs are queued. It times out sooner than the other methods."""
        return int(self._short_timeout_redis.scard(self._team_key("waiting")))

    def find_by_idempotency_key(self, idempotency: str) -> str | None:
        job: str | None = self.redis.hget(self._team_key("idempotency"), idempotency)
        return job

    def get(self, job: str) -> dict[str, Any]:
        stored = re.fullmatch("j-[0-9a-f]{24}", job) and self.redis.hgetall(f"{self.prefix}job:{job}")
        if not stored or stored.get("team", DEFAULT_TEAM) != self.team:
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

    def poll(self, job: str, after: str) -> tuple[dict[str, Any], list[Event]]:
        """The job and its later events. If either shows that it has ended, both do."""
        events = self.events(job, after=after)
        state = self.get(job)
        return state, self.events(job, after=after) if state["status"] in FINAL_STATUSES else events

    def page(self, limit: int, after: int | None) -> tuple[list[dict[str, Any]], int | None]:
        """Jobs, newest first, and the `after` of the next page."""
        highest = "+inf" if after is None else f"({after}"
        rows = self.redis.zrevrangebyscore(self._team_key("jobs"), highest, 0, 0, limit + 1, withscores=True)
        following = int(rows[limit - 1][1]) if len(rows) > limit else None
        return self._existing([job for job, _ in rows[:limit]]), following

    def needing(self, field: str, identifier: str) -> list[str]:
        """The queued and running jobs whose request has this `dataset` or `model`."""
        pipeline = self.redis.pipeline().zrange(self.prefix + "queued", 0, -1).zrange(self.prefix + "leases", 0, -1)
        active = self._existing([job for part in pipeline.execute() for job in part])
        requests = {job["id"]: job["request"] for job in active}
        return [job for job, sent in requests.items() if identifier in (sent.get(field), *sent.get(f"{field}s", ()))]

    def _existing(self, jobs: list[str]) -> list[dict[str, Any]]:
        existing = []
        for job in jobs:
            try:
                existing.append(self.get(job))
            except NotFoundError:
                continue
        return existing

    def cancel(self, job: str) -> dict[str, Any]:
        self.get(job)
        self._transition("cancel", job)
        state = self.get(job)
        if state["status"] != "cancelled":
            done = f"has already {state['status']}" if state["finished"] else "is already storing its result"
            raise ConflictError(f"The job {job} {done}, so it cannot be cancelled. Delete what is not wanted.")
        return state

    def delete(self, job: str) -> None:
        """Does nothing unless the job has ended."""
        self._transition("delete", job)

    # For a worker. A method that returns False has found that the lease is lost.

    def origin(self, job: str) -> Origin:
        team, request_id = self.redis.hmget(f"{self.prefix}job:{job}", "team", "request_id")
        return Origin(team or DEFAULT_TEAM, request_id)

    def claim(self, job: str) -> Lease | None:
        """Start a new attempt, and take its lease. None unless the job is queued."""
        attempt = self._transition("claim", job, self.lease_seconds)
        return Lease(job, attempt) if attempt else None

    def renew(self, lease: Lease) -> bool:
        """Extend the lease to `lease_seconds` from now."""
        return bool(self._transition("renew", lease.job, lease.attempt, self.lease_seconds))

    def holds(self, lease: Lease) -> bool:
        """Whether the lease still stands. It is not extended."""
        return bool(self._transition("holds", lease.job, lease.attempt))

    def draw_part(self, lease: Lease) -> int | None:
        """The next number from 0 that this attempt has not given out, or None if the lease is lost."""
        drawn = self._transition("draw_part", lease.job, lease.attempt)
        return drawn - 1 if drawn else None

    def report(self, lease: Lease, progress: dict[str, Any]) -> bool:
        return bool(self._transition("report", lease.job, lease.attempt, json.dumps(progress, allow_nan=False)))

    def begin_publishing(self, lease: Lease) -> bool:
        """From here on the job cannot be cancelled, so a cancelled job never leaves a model behind."""
        return bool(self._transition("begin_publishing", lease.job, lease.attempt, self.lease_seconds))

    def succeed(self, lease: Lease, result: dict[str, Any]) -> bool:
        return bool(self._transition("finish", lease.job, lease.attempt, "succeeded", "result", json.dumps(result)))

    def fail(self, lease: Lease, error: str) -> bool:
        return bool(self._transition("finish", lease.job, lease.attempt, "failed", "error", error))

    def abort(self, lease: Lease, error: str) -> bool:
        """Fail the job, unless it is already storing its result."""
        return bool(self._transition("abort", lease.job, lease.attempt, error))

    def release(self, lease: Lease, *, crash: str = "") -> bool:
        """Queue the job again. With a `crash`, which completes "Last, ...", this counts toward its failure."""
        return bool(self._transition("release", lease.job, lease.attempt, crash, MAX_CRASHES))

    def mark_alive(self, worker: str, device: WorkerDevice) -> None:
        record = json.dumps({"format_version": _DEVICE_FORMAT_VERSION, "device": asdict(device)})
        pipeline = self.redis.pipeline().set(f"{self.prefix}device:{worker}", record, ex=_DEVICE_KEPT_SECONDS)
        pipeline.zadd(self.prefix + "workers", {worker: self._now()}).execute()

    def mark_gone(self, worker: str) -> None:
        self.redis.zrem(self.prefix + "workers", worker)

    def live_workers(self) -> list[str]:
        self.redis.zremrangebyscore(self.prefix + "workers", "-inf", self._now() - _HEARTBEAT_TIMEOUT)
        return list(self.redis.zrange(self.prefix + "workers", 0, -1))

    def worker_devices(self) -> dict[str, WorkerDevice | None]:
        """Each live worker's device, by name. None for a worker of another release, which does not report it so."""
        workers = sorted(self.live_workers())
        texts = self.redis.mget([f"{self.prefix}device:{worker}" for worker in workers]) if workers else []
        records = [json.loads(text or "{}") for text in texts]
        return {
            worker: WorkerDevice(**record["device"]) if record.get("format_version") == _DEVICE_FORMAT_VERSION else None
            for worker, record in zip(workers, records, strict=True)
        }

    # For maintenance and metrics

    def statuses(self, jobs: list[str]) -> dict[str, str | None]:
        pipeline = self.redis.pipeline(transaction=False)
        for job in jobs:
            pipeline.hget(f"{self.prefix}job:{job}", "status")
        return dict(zip(jobs, pipeline.execute(), strict=True))

    def ended_before(self, seconds_ago: float) -> list[str]:
        """The oldest hundred jobs that ended at least that long ago."""
        return list(self.redis.zrangebyscore(self.prefix + "ended", "-inf", self._now() - seconds_ago, 0, 100))

    def counts(self) -> tuple[int, int, dict[str, str]]:
        """The jobs queued and running, and those ended so far under keys such as "train failed"."""
        pipeline = self._short_timeout_redis.pipeline().zcard(self.prefix + "queued").zcard(self.prefix + "leases")
        queued, running, outcomes = pipeline.hgetall(self.prefix + "outcomes").execute()
        return queued, running, outcomes

    def requeue_expired(self) -> list[str]:
        """Queue again each job whose lease has run out.

        Nothing expires until Redis has been up for a whole lease, since no worker could renew while it was down.
        """
        expired = self.redis.zrangebyscore(self.prefix + "leases", "-inf", self._now())
        if not expired or self.redis.info("server")["uptime_in_seconds"] <= self.lease_seconds:
            return []
        reason = "its worker stopped answering. Check the worker's log and its memory."
        return [job for job in expired if self._transition("expire", job, reason, MAX_CRASHES)]

    def due_for_resend(self, seconds: float) -> list[str]:
        """The queued jobs that have not been sent in the last `seconds`."""
        return list(self.redis.zrangebyscore(self.prefix + "queued", "-inf", self._now() - seconds))

    def reserve_resend(self, job: str, seconds: float) -> bool:
        """True for only one of the processes that find the job due."""
        return bool(self._transition("resend", job, seconds))

    def _now(self) -> float:
        seconds, microseconds = self.redis.time()
        return float(seconds + microseconds / 1e6)
