"""Model names. Each has numbered versions, of which one is current. The caller of a change holds the lock."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from lipcore.errors import show
from worker.errors import NotFoundError
from worker.storage.folder import DataFolder, read_record

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"


def _filename(name: str) -> str:
    """A capital is marked, so that names that differ in case stay apart on any file system."""
    return re.sub("[A-Z]", lambda capital: "+" + capital[0].lower(), name) + ".json"


class Names:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._root = folder.root / "names"

    def _path(self, name: str) -> Path:
        return self._root / _filename(name)

    def _read(self, name: str) -> dict[str, Any]:
        if re.fullmatch(NAME_PATTERN, name):
            with suppress(FileNotFoundError):
                return read_record(f"{self._root}/{_filename(name)}")
        return {"name": name, "current": None, "last_version": 0, "versions": []}

    def _all(self) -> list[dict[str, Any]]:
        return [read_record(path) for path in sorted(self._root.glob("*.json"))]

    def find(self, reference: str) -> tuple[str, int, str]:
        """The name, version and model id that `name` or `name:version` stands for."""
        name, colon, number = reference.partition(":")
        record = self._read(name)
        versions = {str(entry["version"]): entry["model"] for entry in record["versions"]}
        if not versions:
            raise NotFoundError(f"There is no model {show(reference)}. GET /models lists them.")
        wanted = number if colon else str(record["current"])
        if wanted not in versions:
            raise NotFoundError(f"The model '{name}' has no version {show(wanted)}. It has {', '.join(versions)}.")
        return name, int(wanted), versions[wanted]

    def by_model(self) -> dict[str, list[dict[str, Any]]]:
        """The `name`, `version` and `current` of every version, by model id."""
        labels: dict[str, list[dict[str, Any]]] = {}
        for record in self._all():
            for entry in record["versions"]:
                current = entry["version"] == record["current"]
                label = {"name": record["name"], "version": entry["version"], "current": current}
                labels.setdefault(entry["model"], []).append(label)
        return labels

    def add(self, name: str, model: str, *, job: str, promote: bool) -> tuple[int, bool]:
        """The new version's number, and whether it is current. A job adds a version only once."""
        record = self._read(name)
        version = next((entry["version"] for entry in record["versions"] if entry["job"] == job), None)
        if version is None:
            version = record["last_version"] = record["last_version"] + 1
            record["versions"].append({"version": version, "model": model, "job": job})
            if promote or record["current"] is None:
                record["current"] = version
            self._folder.write_record(self._path(name), record)
        return version, record["current"] == version

    def promote(self, name: str, version: int) -> None:
        self._folder.write_record(self._path(name), self._read(name) | {"current": version})

    def forget(self, name: str, version: int) -> None:
        """Drop a version. Its number is never used again, so `name:version` never changes its meaning."""
        record = self._read(name)
        record["versions"] = [entry for entry in record["versions"] if entry["version"] != version]
        if record["current"] == version:
            record["current"] = None
        self._folder.write_record(self._path(name), record)
