"""Stored data sets, and their names."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lipcore import Graph, InputError
from lipcore.formats.stored import load_coordinates, load_graph, save_coordinates, save_graph
from lipcore.graph.arrays import Array
from lipcore.graph.graph import digest
from lipcore.graph.summary import summarise
from worker.errors import ConflictError, NotFoundError, StorageError
from worker.storage.content_store import ContentStore
from worker.storage.folder import DataFolder, read_record

_NAME_FILE = "name.json"


class Datasets(ContentStore):
    def __init__(self, folder: DataFolder) -> None:
        super().__init__(folder, part="datasets", noun="data set", prefix="d-", filename="graph.safetensors")

    def resolve(self, reference: str) -> str:
        """The id that an id, a short id or a name stands for. A whole id is not looked up."""
        if self.is_id(reference):
            return reference
        if self.is_short_id(reference):
            return self.complete(reference)
        if (identifier := self._named(reference)) is None:
            raise self.missing(reference)
        return identifier

    def add(self, graph: Graph, name: str | None = None) -> dict[str, Any]:
        """Store a graph, unless it is there already. The record returned has this upload's warnings."""
        identifier = self._id_of(graph)
        self._check_name(name, identifier)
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
        if name is not None and (kept := self._name(identifier)) not in (None, name):
            summary["warnings"].append(f"This data set was already here, and keeps its name '{kept}'.")
        elif name is not None:
            self.rename(identifier, name)
        return self.record(identifier) | summary

    def rename(self, identifier: str, name: str | None) -> None:
        """A name is no part of the id. It stands for one data set of the team, and None removes it."""
        with self.folder.locked():
            path = self.path(identifier).with_name(_NAME_FILE)
            self._check_name(name, identifier)
            self.folder.write_record(path, {"name": name})

    def _check_name(self, name: str | None, identifier: str) -> None:
        if name is None:
            return
        if self.is_id(name) or self.is_short_id(name):
            raise InputError(f"name is '{name}', which has the form of a data set's id. Choose another name.")
        if (owner := self._named(name)) not in (None, identifier):
            raise ConflictError(f"The data set {owner} is called '{name}' already. Choose another name, or rename it.")

    def _name(self, identifier: str) -> str | None:
        with suppress(FileNotFoundError, NotFoundError):
            name: str | None = read_record(self.path(identifier).with_name(_NAME_FILE))["name"]
            return name
        return None

    def _named(self, name: str) -> str | None:
        return next((identifier for identifier in self.ids() if self._name(identifier) == name), None)

    def _id_of(self, graph: Graph) -> str:
        return self.id_for(graph.hash if graph.case is None else digest([graph.hash, graph.case.hash]))

    def record(self, identifier: str) -> dict[str, Any]:
        record = super().record(identifier)
        return record | {"name": self._name(identifier), "coordinates": self._coordinates_path(identifier).exists()}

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
