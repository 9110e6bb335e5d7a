"""Stored data sets."""

from typing import Any

from lipcore import Graph, InputError
from lipcore.formats.stored import load_graph, save_graph
from lipcore.graph.summary import summarise
from worker.errors import StorageError
from worker.folder import Folder
from worker.shelf import Shelf


class Datasets(Shelf):
    def __init__(self, folder: Folder) -> None:
        super().__init__(folder, part="datasets", noun="data set", prefix="d-", filename="graph.safetensors")

    def add(self, graph: Graph) -> dict[str, Any]:
        """Store a graph, unless it is there already. The record returned has this upload's warnings."""
        identifier = self.id_for(graph.hash)
        summary = summarise(graph) | {"warnings": list(graph.warnings)}
        if not self.has(identifier):
            with self.folder.draft() as draft:
                self.fill(draft, identifier, summary, lambda path: save_graph(graph, path))
                with self.folder.locked():
                    self.place(draft, identifier)
        return self.record(identifier) | summary

    def load(self, identifier: str) -> Graph:
        try:
            graph = load_graph(self.path(identifier))
            if self.id_for(graph.hash) != identifier:
                raise InputError("Its content does not match its hash. Restore it from a backup.")
        except FileNotFoundError:
            raise self.missing(identifier) from None
        except InputError as error:
            raise StorageError(f"The data set {identifier} cannot be read. {error}") from None
        return graph
