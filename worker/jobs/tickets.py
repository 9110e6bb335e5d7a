"""A ticket is a file with the request of an unfinished job. If Redis loses the job, it is restored from there."""

import logging
from contextlib import suppress
from typing import Any

from worker.errors import ConflictError, NotFoundError, StorageError
from worker.jobs.store import FINAL_STATUSES, JobStore
from worker.storage.folder import DataFolder, read_record

log = logging.getLogger("lipserve")


class Tickets:
    """The tickets of one team. Changes to a job that touch both Redis and the team's folder go through here."""

    def __init__(self, folder: DataFolder, jobs: JobStore) -> None:
        self._folder = folder
        self._jobs = jobs
        self._root = folder.root / "tickets"

    def create(self, kind: str, request: dict[str, Any], **metadata: str | None) -> dict[str, Any]:
        """The caller holds the folder's lock."""
        job = self._jobs.create(kind, request, **metadata)
        try:
            self._write(job["id"])
        except OSError:
            self._jobs.cancel(job["id"])
            self._jobs.delete(job["id"])
            raise
        return job

    def find_by_idempotency_key(self, idempotency: str) -> str | None:
        """The caller holds the folder's lock. The first request may have died before it wrote the ticket."""
        self._restore()
        job = self._jobs.find_by_idempotency_key(idempotency)
        if job and job not in self._ids() and self._jobs.get(job)["status"] not in FINAL_STATUSES:
            self._write(job)
        return job

    def get(self, job: str) -> dict[str, Any]:
        """The job. It is restored first if Redis has lost it since maintenance last ran."""
        with suppress(NotFoundError):
            return self._jobs.get(job)
        if job in self._ids():
            with self._folder.locked():
                self._restore()
        return self._jobs.get(job)

    def cancel(self, job: str) -> dict[str, Any]:
        self.get(job)
        state = self._jobs.cancel(job)
        self._remove_files(job)
        return state

    def delete(self, job: str) -> None:
        """The files go first, so that a crash half way neither brings the job back nor strands them."""
        if (status := self.get(job)["status"]) not in FINAL_STATUSES:
            raise ConflictError(f"The job {job} is {status}. Cancel it, or wait for its end, and then delete it.")
        self._remove_files(job)
        for part in ("receipts", "attacks"):
            for path in (self._folder.root / part).glob(f"{job}.*"):
                path.unlink(missing_ok=True)
        self._jobs.delete(job)

    def needing(self, field: str, identifier: str) -> list[str]:
        """The unfinished jobs whose request has this `dataset` or `model`. The caller holds the folder's lock."""
        self._restore()
        return self._jobs.needing(field, identifier)

    def reconcile(self) -> None:
        """Drop the tickets and checkpoints of jobs that have ended, and queue again those that Redis has lost."""
        saved = {path.stem for path in (self._folder.root / "checkpoints").iterdir()}
        tickets = self._ids()
        statuses = self._jobs.statuses([*saved.union(tickets)])
        for job, status in statuses.items():
            if status in FINAL_STATUSES or (status is None and job not in tickets):
                self._remove_files(job)
        if any(statuses[job] is None for job in tickets):
            with self._folder.locked():
                self._restore()

    def _write(self, job: str) -> None:
        self._folder.write_record(self._root / f"{job}.json", self._jobs.ticket(job))

    def _ids(self) -> list[str]:
        return [path.stem for path in self._root.glob("j-*.json")]

    def _restore(self) -> None:
        lost = {}
        for job, status in self._jobs.statuses(self._ids()).items():
            path = self._root / f"{job}.json"
            try:
                if status is None:
                    lost[job] = read_record(path)
            except StorageError as error:
                log.error("The job is lost. %s", error, extra={"fields": {"job_id": job}})
                path.replace(path.with_suffix(".unread"))
        for job in sorted(lost, key=lambda job: float(lost[job]["created"])):
            self._jobs.restore(job, lost[job])
            log.warning("Redis had lost the job. It is queued again.", extra={"fields": {"job_id": job}})

    def _remove_files(self, job: str) -> None:
        with self._folder.locked():
            (self._root / f"{job}.json").unlink(missing_ok=True)
        for path in self._folder.checkpoint_files(job):
            path.unlink(missing_ok=True)
