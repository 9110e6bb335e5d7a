"""A worker locks a file for each job that it runs. The kernel frees the lock when the worker dies, so the job is
queued again at once. The lease remains for a worker that hangs, or whose host is gone.
"""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from worker.jobs.store import Claim, JobStore
from worker.storage.folder import DataFolder


@contextmanager
def held(folder: DataFolder, claim: Claim) -> Iterator[None]:
    """The file stays if the block raises, so that the job is still given back."""
    path = folder.root / "holds" / f"{claim.job}.{claim.attempt}"
    with ExitStack() as stack:
        with suppress(OSError), folder.draft() as draft:  # With a full disk, the lease alone will do.
            fcntl.flock(stack.enter_context((draft / "hold").open("w")), fcntl.LOCK_EX)
            (draft / "hold").replace(path)
        yield
        path.unlink(missing_ok=True)


def release_abandoned(folder: DataFolder, jobs: JobStore) -> list[str]:
    """The jobs that were given back."""
    released = []
    for path in (folder.root / "holds").glob("j-*.[0-9]*"):
        with suppress(FileNotFoundError, BlockingIOError), path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            claim = Claim(path.stem, int(path.suffix[1:]))
            if jobs.release(claim, crash="its worker died. Check the worker's log and its memory."):
                released.append(claim.job)
            path.unlink()
    return released
