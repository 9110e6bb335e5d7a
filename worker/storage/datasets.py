"""Stored data sets."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from lipcore import Graph, InputError
from lipcore.formats.stored import load_coordinates, load_graph, save_coordinates, save_graph
from lipcore.graph.arrays import Array
from lipcore.graph.graph import digest
from lipcore.graph.summary import summarise
from worker.errors import StorageError
from worker.storage.content_store import ContentStore
from worker.storage.folder import DataFolder, read_record


class Datasets(ContentStore):
    def __init__(self, folder: DataFolder) -> None:
        super().__init__(folder, part="datasets", noun="data set", prefix="d-", filename="graph.safetensors")

    def add(self, graph: Graph) -> dict[str, Any]:
        """Store a graph, unless it is there already. The record returned has this upload's warnings."""
        identifier = self._id_of(graph)
        summary = summarise(graph) | {"warnings": list(graph.warnings)}
        if graph.case is not None:
            summary["case_sha256"] = graph.case.hash
        if graph.reordered_from is not None:
            summary["reordered"] = True
        if not self.has(identifier):
            with self.folder.draft() as draft:
                self.fill(draft, identifier, summary, lambda path: save_graph(graph, path))
                with self.folder.locked():
                    self.place(draft, identifier)
        if graph.pos is not None:
            self._place_coordinates(identifier, graph.pos)
        # Like the coordinates, these are no part of the id, and the latest upload's are kept.
        if graph.file_options is not None and graph.file_options != self._file_options(identifier):
            with self.folder.locked():
                self.folder.write_record(self._file_options_path(identifier), graph.file_options)
        return self.record(identifier) | summary

    def _id_of(self, graph: Graph) -> str:
        return self.id_for(graph.hash if graph.case is None else digest([graph.hash, graph.case.hash]))

    def record(self, identifier: str) -> dict[str, Any]:
        return super().record(identifier) | {"coordinates": self._coordinates_path(identifier).exists()}

    def _file_options_path(self, identifier: str) -> Path:
        return self.path(identifier).with_name("file_options.json")

    def _file_options(self, identifier: str) -> dict[str, Any]:
        """How the data set's files were read, which a model that is trained on it remembers."""
        path = self._file_options_path(identifier)
        return read_record(path) if path.exists() else {}

    def _coordinates_path(self, identifier: str) -> Path:
        return self.path(identifier).with_name("pos.safetensors")

    def _place_coordinates(self, identifier: str, pos: Array) -> None:
        """Coordinates are not part of the id, so a later upload of the same graph can add or correct them."""
        with self.folder.draft() as draft:
            self.folder.check_free_space()
            save_coordinates(pos, draft / "pos")
            with self.folder.locked():
                self.folder.move_in(draft / "pos", self._coordinates_path(identifier))

    def coordinates(self, identifier: str, nodes: int) -> Array | None:
        try:
            return load_coordinates(self._coordinates_path(identifier), nodes)
        except FileNotFoundError:
            return None
        except InputError as error:
            raise StorageError(f"The coordinates of the data set {identifier} cannot be read. {error}") from None

    def load(self, identifier: str) -> Graph:
        try:
            graph = load_graph(self.path(identifier))
            if self._id_of(graph) != identifier:
                raise InputError("Its content does not match its hash. Restore it from a backup.")
        except FileNotFoundError:
            raise self.missing(identifier) from None
        except InputError as error:
            raise StorageError(f"The data set {identifier} cannot be read. {error}") from None
        graph = replace(graph, file_options=self._file_options(identifier) or None)
        return replace(graph, reordered_from=()) if self.record(identifier).get("reordered") else graph
