"""One team's models and data sets, as objects."""

from functools import cache
from typing import Protocol

from lipcore import Graph, Model
from lipcore.models.model import with_seen_labels
from worker.storage.datasets import Datasets
from worker.storage.folder import DataFolder
from worker.storage.models import Models


class Catalog(Protocol):
    """The API's implementation loads them through its cache."""

    models: Models
    datasets: Datasets

    def model(self, identifier: str) -> Model: ...

    def graph(self, dataset: str) -> Graph: ...


class JobCatalog:
    """For a job's own process. It loads each object once, and keeps it to the end."""

    def __init__(self, folder: DataFolder) -> None:
        self.models = Models(folder)
        self.datasets = Datasets(folder)
        self._model = cache(self.models.load)
        self._graph = cache(self.datasets.load)

    def model(self, identifier: str) -> Model:
        return self._model(identifier)

    def graph(self, dataset: str) -> Graph:
        return self._graph(dataset)


def recorded_model(catalog: Catalog, identifier: str) -> Model:
    """With a record of the labels that it has seen. Where its file has none, that comes from its data set."""
    model = catalog.model(identifier)
    dataset = catalog.models.record(identifier)["dataset"]
    if model.training is None or model.training.seen is not None or dataset is None:
        return model
    return with_seen_labels(model, catalog.graph(dataset))
