"""What the routes share: the stores, the caches, and the threads that compute."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, TypeVar

import anyio
from fastapi import Depends, Request

from lipcore import Certificate, Graph, certify
from worker.broker import Broker
from worker.datasets import Datasets
from worker.folder import Folder
from worker.jobs import JobStore
from worker.models import Models
from worker.perturbations import Perturbations
from worker.settings import Settings

_COMPUTING_AT_ONCE = 8

_Result = TypeVar("_Result")


class Context:
    """Stored objects never change, so a cached one is never stale. It can be deleted, so look it up first."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.folder = Folder(settings.data_dir)
        self.datasets, self.models = Datasets(self.folder), Models(self.folder)
        self.perturbations = Perturbations(self.folder)
        self.jobs = JobStore(settings, self.folder)
        self.broker = Broker(self.jobs)
        self.model = lru_cache(settings.cached_models)(self.models.load)
        self.certificate = lru_cache(settings.cached_models)(self._certify)
        self._graph = lru_cache(settings.cached_datasets)(self.datasets.load)
        self._computing = anyio.CapacityLimiter(_COMPUTING_AT_ONCE)

    def _certify(self, identifier: str) -> Certificate:
        return certify(self.model(identifier))

    def graph(self, dataset: str) -> Graph:
        if not self.datasets.has(dataset):
            raise self.datasets.missing(dataset)
        return self._graph(dataset)

    def training_graph(self, identifier: str) -> Graph:
        return self.graph(self.models.record(identifier)["dataset"])

    def queue(self, kind: str, request: dict[str, Any]) -> dict[str, Any]:
        """Create a job, unless what it needs was deleted since it was checked."""
        with self.folder.locked():
            self.datasets.record(request["dataset"])
            if "model" in request:
                self.models.record(request["model"])
            job = self.jobs.create(kind, request)
        self.broker.send(job["id"])
        return job

    async def compute(self, work: Callable[[], _Result]) -> _Result:
        """Run heavy work off the event loop, and apart from the threads that answer quick requests."""
        return await anyio.to_thread.run_sync(work, limiter=self._computing)


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Shared = Annotated[Context, Depends(_context)]
