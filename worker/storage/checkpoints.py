"""A job's checkpoint file: a line with the format version and the SHA-256 of the rest, a line with the seconds of
work that it holds, and then the state.
"""

import hashlib
import logging
import threading
import time

from worker.storage.folder import DataFolder

FORMAT_VERSION = 1

_WORK_PER_SAVE = 20
"""A job works at least this many times as long as its last save took."""

log = logging.getLogger("lipserve")


class JobInterrupted(BaseException):
    """The worker is stopping. The job has saved a checkpoint, from which another attempt will resume."""


def _header(rest: bytes) -> bytes:
    return f"lipserve-checkpoint {FORMAT_VERSION} {hashlib.sha256(rest).hexdigest()}".encode()


class CheckpointFile:
    """An attempt that has lost its lease may write it too. That costs only time, since jobs are deterministic."""

    def __init__(self, folder: DataFolder, job: str, *, seconds: float, stopping: threading.Event) -> None:
        self._folder = folder
        self._path = folder.checkpoint_path(job)
        self._seconds = seconds
        self._stopping = stopping
        self._began = time.monotonic()
        self._due = self._began + seconds
        self.earlier_seconds = 0.0
        """The work of earlier attempts that `load` found."""

    def load(self) -> bytes | None:
        try:
            header, _, rest = self._path.read_bytes().partition(b"\n")
        except FileNotFoundError:
            return None
        if header != _header(rest):
            log.warning("The checkpoint does not match its hash or this release, so the job starts over.")
            return None
        log.info("The job goes on from its checkpoint.")
        seconds, _, state = rest.partition(b"\n")
        self.earlier_seconds = float(seconds)
        return state

    def due(self) -> bool:
        return self._stopping.is_set() or time.monotonic() >= self._due

    def save(self, state: bytes) -> None:
        started = time.monotonic()
        rest = b"%f\n%b" % (self.earlier_seconds + started - self._began, state)
        self._folder.check_free_space(len(rest))
        with self._folder.draft() as draft:
            with (draft / "state").open("wb") as file:
                file.writelines([_header(rest), b"\n", rest])
            self._folder.move_in(draft / "state", self._path)
        if self._stopping.is_set():
            raise JobInterrupted
        now = time.monotonic()
        self._due = now + max(self._seconds, _WORK_PER_SAVE * (now - started))
