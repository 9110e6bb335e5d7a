"""Model names. Each has numbered versions, of which one is current, and a history of its promotions.

The caller of a change holds the lock.
"""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from lipcore.errors import show
from worker.errors import ConflictError, NotFoundError
from worker.storage.folder import DataFolder, read_record, timestamp

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"


@dataclass(frozen=True)
class Version:
    number: int
    model: str


@dataclass(frozen=True)
class Cause:
    """Of a promotion."""

    how: Literal["train", "if_better", "import", "promote", "rollback"]
    by: str | None
    """The id of the caller's key."""
    job: str | None = None
    reason: str | None = None


def filename_of(name: str) -> str:
    """A capital is marked, so that names that differ in case stay apart on any file system."""
    return re.sub("[A-Z]", lambda capital: "+" + capital[0].lower(), name) + ".json"


class Names:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._root = folder.root / "names"

    def _path(self, name: str) -> Path:
        return self._root / filename_of(name)

    def _read(self, name: str) -> dict[str, Any]:
        if re.fullmatch(NAME_PATTERN, name):
            with suppress(FileNotFoundError):
                return read_record(f"{self._root}/{filename_of(name)}")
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

    def current(self, name: str) -> Version | None:
        record = self._read(name)
        return _version(record, record["current"])

    def added_by(self, name: str, job: str) -> int | None:
        """The number of the version that a job has added."""
        return next((entry["version"] for entry in self._read(name)["versions"] if entry["job"] == job), None)

    def add(self, name: str, model: str, *, job: str, promote: bool, cause: Cause) -> int:
        """The new version's number. A job adds a version only once, and a name's only version is always current."""
        if (version := self.added_by(name, job)) is not None:
            return version
        record = self._read(name)
        version = record["last_version"] = int(record["last_version"]) + 1
        record["versions"].append({"version": version, "model": model, "job": job})
        if promote or record["current"] is None:
            _make_current(record, version, cause)
        self._folder.write_record(self._path(name), record)
        return version

    def promote(self, name: str, version: int, cause: Cause) -> None:
        record = self._read(name)
        if record["current"] != version:
            _make_current(record, version, cause)
            self._folder.write_record(self._path(name), record)

    def history(self, name: str) -> list[dict[str, Any]]:
        """The promotions, oldest first."""
        return list(self._read(name).get("history", ()))

    def rollback_target(self, name: str) -> int:
        """The version that was current before the latest promotion which has not been rolled back."""
        replaced: list[int | None] = []
        for entry in self.history(name):
            replaced = replaced[:-1] if entry["how"] == "rollback" else [*replaced, entry["previous_version"]]
        if not replaced or replaced[-1] is None:
            raise ConflictError(f"'{name}' has no earlier promotion to go back to. Promote a version by its number.")
        if _version(self._read(name), replaced[-1]) is None:
            raise ConflictError(
                f"'{name}' would go back to version {replaced[-1]}, which was deleted. Promote another by its number."
            )
        return replaced[-1]

    def forget(self, name: str, version: int) -> None:
        """Drop a version. Its number is never used again, so `name:version` never changes its meaning."""
        record = self._read(name)
        record["versions"] = [entry for entry in record["versions"] if entry["version"] != version]
        if record["current"] == version:
            record["current"] = None
        self._folder.write_record(self._path(name), record)


def _version(record: dict[str, Any], number: int | None) -> Version | None:
    return next((Version(one["version"], one["model"]) for one in record["versions"] if one["version"] == number), None)


def _make_current(record: dict[str, Any], number: int, cause: Cause) -> None:
    version = _version(record, number)
    assert version is not None
    entry = {"time": timestamp(), "version": number, "model": version.model, "previous_version": record["current"]}
    record.setdefault("history", []).append(entry | asdict(cause))
    record["current"] = number
