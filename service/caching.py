"""The service's part of the process's cache: what it has loaded from the data folder, and when that is dropped."""

import ctypes
import gc
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from lipcore import Certificate, Graph, Model
from lipcore.cache import CACHE, Section
from lipcore.models.model import frozen_network, sealed
from lipcore.networks.base import Network
from lipcore.operators.cache import cached_edge_hashes, keep_only_operators_of
from service.prediction.prepared import PreparedRequest
from worker.config.settings import Settings
from worker.storage.datasets import Datasets

_CACHED_LAYOUTS = 16
_CACHED_REQUESTS = 64

_POSITION_BYTES = 8
_ID_INDEX_BYTES = 90
"""Per node: what a graph grows by when it first lists its positions, and when it first looks up a node by id."""

_Value = TypeVar("_Value")


def loaded_once(size: int, load: Callable[..., _Value]) -> Callable[..., _Value]:
    """Keeps the last `size` values. Threads that ask for the same one together wait for a single load."""
    section: Section[_Value] = Section(size)
    return lambda *key: section.get(key, lambda: load(*key))


@dataclass(frozen=True)
class _LoadedModel:
    model: Model
    network: Network
    """The copy that proofs are computed on. All that they derive from the weights is kept on it."""


class LoadedObjects:
    """Each key starts with a team's store and the id of the model or data set that the value comes from."""

    def __init__(self, settings: Settings) -> None:
        CACHE.resize(settings.max_cache_bytes)
        self.certificates: Section[Certificate] = Section(settings.cached_models)
        self.layouts: Section[dict[str, Any]] = Section(_CACHED_LAYOUTS)
        self.prepared: Section[PreparedRequest] = Section(_CACHED_REQUESTS)
        """By a team's `Models`, the model's id, the data set's id, and the signature of the request."""
        self._models: Section[_LoadedModel] = Section(settings.cached_models)
        self._graphs: Section[Graph] = Section(settings.cached_datasets, reserve=_index_bytes)
        self._edge_hashes: dict[tuple[Datasets, str], str] = {}
        """By data set. An operator is cached by the hash of its edges, and can outlast the graph that it came from."""
        self._sweeping = threading.Lock()

    def model(self, key: Hashable, load: Callable[[], Model]) -> Model:
        def make() -> _LoadedModel:
            model = sealed(load())
            return _LoadedModel(model, frozen_network(model))

        return self._models.get(key, make).model

    def graph(self, datasets: Datasets, identifier: str) -> Graph:
        graph = self._graphs.get((datasets, identifier), lambda: datasets.load(identifier))
        self._edge_hashes[datasets, identifier] = graph.edges.hash
        return graph

    def forget_deleted(self) -> None:
        """Drop all that came from a model or a data set which is no longer stored, whichever process deleted it."""
        with self._sweeping:
            dropped = self._forget_prepared()
            for section in (self.certificates, self.layouts, self._models, self._graphs):
                keys = section.keys()
                deleted = [key for key in keys if not key[0].has(key[1])]
                section.discard(*deleted)
                dropped |= bool(deleted)
            dropped |= self._forget_operators()
            if dropped:
                _release_memory()

    def _forget_prepared(self) -> bool:
        keys = self.prepared.keys()
        deleted = [key for key in keys if not (key[0].has(key[1]) and Datasets(key[0].folder).has(key[2]))]
        self.prepared.discard(*deleted)
        return bool(deleted)

    def _forget_operators(self) -> bool:
        """A model may have renumbered a deleted graph's nodes, so only operators of known, stored graphs are kept."""
        loaded = self._graphs.keys()
        in_use = cached_edge_hashes()
        deleted = False
        for (datasets, identifier), edges_hash in self._edge_hashes.copy().items():
            stored = datasets.has(identifier)
            deleted |= not stored
            if not stored or ((datasets, identifier) not in loaded and edges_hash not in in_use):
                del self._edge_hashes[datasets, identifier]
        if deleted:
            keep_only_operators_of(set(self._edge_hashes.copy().values()))
        return deleted

    def clear(self) -> None:
        for section in (self.prepared, self.certificates, self.layouts, self._models, self._graphs):
            section.discard(*section.keys())


def _index_bytes(graph: Graph) -> int:
    return graph.nodes * (_POSITION_BYTES + _ID_INDEX_BYTES * bool(graph.node_ids))


def _release_memory() -> None:
    """Count what is left, and hand freed pages back to the kernel. glibc keeps them unless it is asked."""
    gc.collect()
    CACHE.resize(CACHE.budget)
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
