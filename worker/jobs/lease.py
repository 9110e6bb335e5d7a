"""A job's lease: the right of one worker to run it, which expires unless that worker renews it.

Celery's own redelivery cannot tell a dead worker from a slow one. With `acks_late`, a killed worker's job comes back
only after the visibility timeout, which is an hour. With a short timeout, a long job runs several times at once. So
Celery only delivers job ids, and the lease decides who runs a job:

1. `JobStore.claim` raises the job's attempt number and grants the lease for LIPSERVE_LEASE_SECONDS.
2. `Supervisor` calls `JobStore.renew` four times a second. If that is refused, because the job was cancelled or given
   to another worker, it kills the job's process.
3. Every write to the job carries the attempt number as a fencing token. `store.lua` rejects one with an old number, so
   a worker that has lost its lease cannot change the job.
4. `Maintenance.requeue` queues the job again once the lease has expired, and the next attempt resumes from the
   checkpoint.

A worker also locks a file for each lease. The kernel frees that lock when the worker dies, so its job is queued again
within a second. Expiry is still needed for a worker that hangs, or whose host is gone.
"""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from worker.storage.folder import DataFolder

if TYPE_CHECKING:
    from worker.jobs.store import JobStore

LOCK_FOLDER = "holds"


@dataclass(frozen=True)
class Lease:
    job: str
    attempt: int


@contextmanager
def lock_file(folder: DataFolder, lease: Lease) -> Iterator[None]:
    """Lock the lease's file. It stays behind if the block raises, so that `release_abandoned` finds the job."""
    path = folder.root / LOCK_FOLDER / f"{lease.job}.{lease.attempt}"
    with ExitStack() as stack:
        with suppress(OSError), folder.draft() as draft:  # With a full disk, expiry alone will do.
            fcntl.flock(stack.enter_context((draft / "lock").open("w")), fcntl.LOCK_EX)
            (draft / "lock").replace(path)
        yield
        path.unlink(missing_ok=True)


def release_abandoned(folder: DataFolder, jobs: "JobStore") -> list[str]:
    """Queue again each job whose lease file is no longer locked, and return their ids."""
    released = []
    for path in (folder.root / LOCK_FOLDER).glob("j-*.[0-9]*"):
        with suppress(FileNotFoundError, BlockingIOError), path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lease = Lease(path.stem, int(path.suffix[1:]))
            if jobs.release(lease, crash="its worker died. Check the worker's log and its memory."):
                released.append(lease.job)
            path.unlink()
    return released
