"""What a job's own code is given."""

from dataclasses import dataclass

from worker.jobs.progress import Reporter
from worker.jobs.store import Claim, JobStore, patiently
from worker.storage.checkpoints import CheckpointFile
from worker.storage.folder import DataFolder


@dataclass(frozen=True)
class Attempt:
    claim: Claim
    folder: DataFolder
    """That of the job's team."""
    device: str
    """Checked, and never `auto`."""
    jobs: JobStore
    reporter: Reporter
    checkpoints: CheckpointFile

    def may_publish(self) -> bool:
        """False if the claim is lost. Otherwise the job can no longer be cancelled."""
        self.reporter.flush()
        return patiently(lambda: self.jobs.begin_publishing(self.claim))
