"""What the routes share: the stores, the caches, and the threads that compute."""

import copy
import logging
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import anyio
from fastapi import Depends, Request

from lipcore import Certificate, Graph, InputError, Model, certify
from lipcore.certification.certify import certify_unseen
from lipcore.drawing.view import draw
from lipcore.familiarity import with_input_profile
from service.caching import LoadedObjects
from service.metrics import Metrics
from service.signing import SigningKeys
from worker.config.settings import Settings
from worker.errors import NotFoundError, StorageError
from worker.jobs.broker import Broker
from worker.jobs.store import JobStore
from worker.jobs.tickets import Tickets
from worker.storage.datasets import Datasets
from worker.storage.feeds import Feeds
from worker.storage.folder import DEFAULT_TEAM, DataFolder
from worker.storage.models import Models
from worker.storage.perturbations import Perturbations

_POOL_THREADS = 8

_Result = TypeVar("_Result")

log = logging.getLogger("lipserve")


class Context:
    """What one team's requests see. All teams share the caches, whose keys hold the team's own stores.

    Stored objects never change, so a cached one is never stale. It can be deleted, so look it up first.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        folder = self._root_folder = DataFolder(settings.data_dir)
        self._open(folder, JobStore(settings, folder))
        self.broker = Broker(self.jobs)
        self.keys = SigningKeys(folder)
        self.loaded = LoadedObjects(settings)
        self.metrics = Metrics(self.jobs)
        self._computing = anyio.CapacityLimiter(_POOL_THREADS)
        self._storing = anyio.CapacityLimiter(_POOL_THREADS)
        self._teams = {DEFAULT_TEAM: self}

    def _open(self, folder: DataFolder, jobs: JobStore) -> None:
        self.folder = folder
        self.jobs = jobs
        self.tickets = Tickets(folder, jobs)
        self.datasets = Datasets(folder)
        self.models = Models(folder)
        self.feeds = Feeds(folder)
        self.perturbations = Perturbations(folder)

    async def of_team(self, team: str) -> "Context":
        if team not in self._teams:
            other = copy.copy(self)
            other._open(await anyio.to_thread.run_sync(self._root_folder.team, team), self.jobs.of_team(team))
            self._teams.setdefault(team, other)
        return self._teams[team]

    def model(self, identifier: str) -> Model:
        return self.loaded.model((self.models, identifier), lambda: self.models.load(identifier))

    def profiled_model(self, identifier: str) -> Model:
        """The model for predictions. One whose file has no input profile gets that of its data set, if it has one."""
        model = self.model(identifier)
        if model.input_profile is not None or (dataset := self.models.record(identifier)["dataset"]) is None:
            return model
        return self.loaded.model((self.models, identifier, dataset), lambda: self._with_profile(model, dataset))

    def _with_profile(self, model: Model, dataset: str) -> Model:
        """A damaged data set must not stop predictions on other graphs. Their `unfamiliar` is then null."""
        try:
            return with_input_profile(model, self.graph(dataset))
        except (InputError, NotFoundError, StorageError) as error:
            log.warning("The data set %s gives no input profile. %s", dataset, error)
            return model

    def certificate(self, identifier: str) -> Certificate:
        record = self.models.record(identifier)
        source = (identifier, record["dataset"], record.get("imported", False))
        return self.loaded.certificates.get((self.models, *source), lambda: self._certify(*source))

    def _certify(self, identifier: str, dataset: str | None, imported: bool) -> Certificate:
        model = self.model(identifier)
        return self.certify_import(model, dataset) if imported else certify(model)

    def certify_import(self, model: Model, dataset: str | None) -> Certificate:
        """Certificates get signed, so nothing in one is taken from an uploaded file's own record."""
        return certify(model, self.graph(dataset), device="cpu") if dataset else certify_unseen(model)

    def graph(self, dataset: str) -> Graph:
        dataset = self.datasets.resolve(dataset)
        if not self.datasets.has(dataset):
            raise self.datasets.missing(dataset)
        return self.loaded.graph(self.datasets, dataset)

    def drawing(self, dataset: str) -> dict[str, Any]:
        dataset = self.datasets.resolve(dataset)
        graph = self.graph(dataset)
        coordinates = self.datasets.coordinates(dataset, graph.nodes)
        if coordinates is not None:
            return draw(graph, coordinates)
        return self.loaded.layouts.get((self.datasets, dataset), lambda: draw(graph, None))

    async def compute(self, work: Callable[[], _Result]) -> _Result:
        """Run heavy work off the event loop, and apart from the threads that answer quick requests."""
        return await anyio.to_thread.run_sync(work, limiter=self._computing)

    async def store(self, work: Callable[[], _Result]) -> _Result:
        """The same for work that may wait for the folder's lock or for Redis, which must not hold up predictions."""
        return await anyio.to_thread.run_sync(work, limiter=self._storing)


async def authorized_context(request: Request) -> Context:
    """The context of the caller's team. It is a route's only way to the stores, so none can skip authorization."""
    state = request.app.state
    context: Context = state.context
    return await context.of_team(state.access.authorize(request))


TeamContext = Annotated[Context, Depends(authorized_context)]


async def _caller(request: Request, _: TeamContext) -> str | None:
    key: str | None = request.state.logged.get("key")
    return key


Caller = Annotated[str | None, Depends(_caller)]
"""The id of the request's API key, or None where no keys are in use."""
