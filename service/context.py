"""What the routes share: the stores, the caches, and the threads that compute."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, TypeVar

import anyio
from fastapi import Depends, Request

from lipcore import Certificate, Graph, InputError, Model, certify
from lipcore.certify.certificate import certify_unseen
from service.signing import SigningKeys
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
        self.keys = SigningKeys(self.folder)
        self._certificate = lru_cache(settings.cached_models)(self._certify)
        self._graph = lru_cache(settings.cached_datasets)(self.datasets.load)
        self._computing = anyio.CapacityLimiter(_COMPUTING_AT_ONCE)

    def certificate(self, identifier: str) -> Certificate:
        record = self.models.record(identifier)
        return self._certificate(identifier, record["dataset"], record.get("imported", False))

    def _certify(self, identifier: str, dataset: str | None, imported: bool) -> Certificate:
        model = self.model(identifier)
        return self.certify_import(model, dataset) if imported else certify(model)

    def certify_import(self, model: Model, dataset: str | None) -> Certificate:
        """Certificates get signed, so nothing in one is taken from an uploaded file's own record."""
        return certify(model, self.graph(dataset), device="cpu") if dataset else certify_unseen(model)

    def naming(self, form: dict[str, Any]) -> tuple[str | None, bool]:
        """The checked `name` and `promote`."""
        name, promote = form.get("name"), form.get("promote", False)
        if name is not None and self.models.is_id(name):
            raise InputError(f"name is '{name}', which has the form of a model's id. Choose another name.")
        if promote and name is None:
            raise InputError("promote is true, but there is no name to promote the model under. Add a name.")
        return name, promote

    def graph(self, dataset: str) -> Graph:
        if not self.datasets.has(dataset):
            raise self.datasets.missing(dataset)
        return self._graph(dataset)

    def dataset_of(self, identifier: str) -> str:
        """The one that a model was trained on, or imported with."""
        dataset: str | None = self.models.record(identifier)["dataset"]
        if dataset is None:
            raise InputError(
                f"The model {identifier} was imported without a data set, so it has no graph of its own. Name one "
                "with dataset, or import it again with one."
            )
        return dataset

    def training_graph(self, identifier: str) -> Graph:
        return self.graph(self.dataset_of(identifier))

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
