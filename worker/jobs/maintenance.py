"""Periodic maintenance of the job queue. Every API process and worker runs it, so it has no single point of failure."""

import logging
import math
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from redis import RedisError

from worker.config.settings import Settings
from worker.errors import NotFoundError
from worker.jobs.broker import Broker
from worker.jobs.lease import release_abandoned
from worker.jobs.store import JobStore
from worker.jobs.tickets import Tickets
from worker.storage.folder import DataFolder

_DAY = 86400.0

log = logging.getLogger("lipserve")


class Maintenance:
    def __init__(self, settings: Settings, folder: DataFolder, jobs: JobStore, broker: Broker) -> None:
        self._settings = settings
        self._folder = folder
        self._jobs = jobs
        self._broker = broker
        self._last_outage = -math.inf

    def steps(self) -> list[Callable[[], None]]:
        return [self.reconcile_tickets, self.requeue, self._broker.resend, self.delete_old_jobs, self.delete_old_drafts]

    def _tickets(self, team: str) -> Tickets:
        return Tickets(self._folder.team(team), self._jobs.of_team(team))

    def reconcile_tickets(self) -> None:
        for team in self._folder.teams():
            self._tickets(team).reconcile()

    def requeue(self) -> None:
        """Queue again the jobs of workers that have died, or have stopped renewing their leases.

        No worker can renew while Redis is unreachable, so nothing expires until a whole lease after an outage.
        """
        try:
            abandoned = release_abandoned(self._folder, self._jobs)
            self._jobs.redis.ping()
            recovered = time.monotonic() - self._last_outage > self._jobs.lease_seconds
            expired = self._jobs.requeue_expired() if recovered else []
        except RedisError:
            self._last_outage = time.monotonic()
            raise
        for jobs, message in ((abandoned, "The job's worker died."), (expired, "The job's lease ran out.")):
            for job in jobs:
                log.warning(message, extra={"fields": {"job_id": job}})

    def delete_old_jobs(self) -> None:
        if days := self._settings.keep_jobs_days:
            for job in self._jobs.ended_before(days * _DAY):
                with suppress(NotFoundError):
                    self._tickets(self._jobs.origin(job).team).delete(job)

    def delete_old_drafts(self) -> None:
        """Delete the temporary files that killed processes left behind. No write takes a day."""
        for team in self._folder.teams():
            for draft in (self._folder.team(team).root / "drafts").iterdir():
                with suppress(FileNotFoundError):
                    if draft.stat().st_mtime < time.time() - _DAY:
                        shutil.rmtree(draft, ignore_errors=True)


def every_second(steps: list[Callable[[], None]], stop: threading.Event) -> threading.Thread:
    """Run the steps in a thread until `stop` is set. A failure is logged once, and stops no other step."""

    def loop() -> None:
        failing = False
        while not stop.is_set():
            failed = False
            for step in steps:
                try:
                    step()
                except Exception as error:
                    if not (failing or failed):
                        log.warning("Job maintenance failed: %s", error, exc_info=not isinstance(error, RedisError))
                    failed = True
            failing = failed
            stop.wait(1)

    thread = threading.Thread(target=loop, name="maintenance", daemon=True)
    thread.start()
    return thread
