"""The interface of a kind of job."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from lipcore import Graph, Model
from worker.config.limits import Limits
from worker.jobs.lease import Lease
from worker.jobs.progress import ProgressReporter
from worker.jobs.store import JobStore, wait_for_redis
from worker.storage.checkpoints import CheckpointFile
from worker.storage.datasets import Datasets
from worker.storage.folder import DataFolder
from worker.storage.models import Models

JOB_OVERHEAD_BYTES = 2**26
"""The memory for the samples and batches of a fixed size that any job works on."""


class Catalog(Protocol):
    """One team's stored models and data sets. The API's implementation loads them through its cache."""

    models: Models
    datasets: Datasets

    def model(self, identifier: str) -> Model: ...

    def graph(self, dataset: str) -> Graph: ...


@dataclass(frozen=True)
class Attempt:
    """One run of a job. A job that is interrupted gets another attempt, which resumes from `checkpoints`."""

    lease: Lease
    folder: DataFolder
    """The data folder of the job's team."""
    device: str
    """A device that is known to work, and never `auto`."""
    jobs: JobStore
    reporter: ProgressReporter
    checkpoints: CheckpointFile

    def begin_publishing(self) -> bool:
        """Call it before storing a result. It is False if the lease is lost, and otherwise rules out a cancel."""
        self.reporter.flush()
        return wait_for_redis(lambda: self.jobs.begin_publishing(self.lease))


class JobKind(ABC):
    name: ClassVar[str]
    """The job's `kind`, in the API and in storage."""
    verb_phrase: ClassVar[str]
    """Completes "The job ..." in a message."""
    has_perturbations: ClassVar[bool] = False
    """Whether it stores a file for GET /jobs/{id}/perturbations."""

    @abstractmethod
    def plan(self, form: dict[str, Any], catalog: Catalog, limits: Limits) -> dict[str, Any]:
        """In the API: turn the body's fields into the job's request, or refuse what would fail or cost too much.

        The request is stored as JSON, so `run` must also read those of earlier releases. It may have the id of a
        `dataset` and that of a `model`. Neither can be deleted until the job has ended.
        """

    @abstractmethod
    def run(self, request: dict[str, Any], attempt: Attempt) -> dict[str, Any] | None:
        """In the job's own process: do the work. Returns the job's result, or None if the lease was lost."""

    def assist(self, request: dict[str, Any], folder: DataFolder, jobs: JobStore, lease: Lease) -> None:  # noqa: B027
        """In another worker, if `run` has invited it: do some of the job's parts. See `worker/jobs/parts.py`."""
