"""Stored models, and their publication by a job."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, BinaryIO

from lipcore import Certificate, InputError, Model, certify
from lipcore.graph.splits import PARTS
from lipcore.models.storage import from_bytes, to_bytes
from worker.errors import ConflictError, NotFoundError, StorageError
from worker.storage.content_store import ContentStore
from worker.storage.datasets import Datasets
from worker.storage.feeds import Feeds
from worker.storage.folder import DataFolder, read_record
from worker.storage.names import Cause, Names, Version

Decision = Callable[[Version | None, str], dict[str, Any] | None]
"""From a name's current version and a new model's id, to the `promotion` of a job's result."""


class Models(ContentStore):
    def __init__(self, folder: DataFolder) -> None:
        super().__init__(folder, part="models", noun="model", prefix="m-", filename="model.safetensors")
        self.names = Names(folder)

    def in_full(self, reference: str) -> str:
        """A short id as the whole id, and any other reference as it is. A name that looks like a short id is a name."""
        is_short = self.is_short_id(reference) and self.names.current(reference) is None
        return self.complete(reference) if is_short else reference

    def resolve(self, reference: str) -> str:
        """The id that an id, a short id, a name or `name:version` stands for."""
        reference = self.in_full(reference)
        identifier = reference if self.is_id(reference) else self.names.find(reference)[2]
        if not self.has(identifier):
            raise self.missing(reference)
        return identifier

    def read_naming(self, form: dict[str, Any]) -> tuple[str | None, bool | str]:
        """The `name` and `promote` of a request that stores a model, once they are checked."""
        name = form.get("name")
        promote = form.get("promote", False)
        if name is not None and self.is_id(name):
            raise InputError(f"name is '{name}', which has the form of a model's id. Choose another name.")
        if promote and name is None:
            raise InputError(
                f"promote is {json.dumps(promote)}, but there is no name to promote the model under. Add a name."
            )
        return name, promote

    def dataset_of(self, identifier: str) -> str:
        """The id of the data set that a model was trained on, or imported with."""
        dataset: str | None = self.record(identifier)["dataset"]
        if dataset is None:
            raise InputError(
                f"The model {identifier} was imported without a data set, so it has no graph of its own. Name one "
                "with dataset, or import it again with one."
            )
        return dataset

    def open(self, identifier: str) -> BinaryIO:
        """The file, after a check of its hash."""
        try:
            file = self.path(identifier).open("rb")
        except FileNotFoundError:
            raise self.missing(identifier) from None
        if self.id_for(hashlib.file_digest(file, "sha256").hexdigest()) != identifier:
            file.close()
            raise StorageError(f"The model {identifier} does not match its hash. Restore it from a backup.")
        file.seek(0)
        return file

    def load(self, identifier: str) -> Model:
        try:
            with self.open(identifier) as file:
                return from_bytes(file.read())
        except InputError as error:
            raise StorageError(f"The model {identifier} cannot be read. {error}") from None

    def receipt_path(self, job: str) -> Path:
        return self.folder.root / "receipts" / f"{job}.json"

    def publish(self, model: Model, *, job: str, dataset: str, extra: dict[str, Any]) -> None:
        """Store a job's model with a receipt, once.

        The receipt is a record of the job's result. An attempt that finds one uses it, and publishes nothing.
        """
        content = to_bytes(model)
        identifier = self.id_for(hashlib.sha256(content).hexdigest())
        record = summary(model, certify(model), dataset)
        with self.folder.draft() as draft:
            self.fill(draft, identifier, record, lambda path: path.write_bytes(content))
            with self.folder.locked():
                if not self.receipt_path(job).exists():
                    self.place(draft, identifier)
                    self.folder.write_record(self.receipt_path(job), {"model": identifier, **record, **extra})

    def add(self, model: Model, record: dict[str, Any], *, name: str | None, promote: bool, by: str | None) -> str:
        """Store an imported model, and give the reference that means it. Sending it again changes nothing."""
        content = to_bytes(model)
        identifier = self.id_for(hashlib.sha256(content).hexdigest())
        with self.folder.draft() as draft:
            self.fill(draft, identifier, record, lambda path: path.write_bytes(content))
            with self.folder.locked():
                if record["dataset"] is not None:
                    Datasets(self.folder).record(record["dataset"])
                if self.has(identifier) and record["dataset"] and self.record(identifier)["dataset"] is None:
                    self.folder.move_in(draft / "record.json", self.path(identifier).with_name("record.json"))
                self.place(draft, identifier)
                if name is None:
                    return identifier
                cause = Cause("import", by)
                version = self.names.add(name, identifier, job=f"import of {identifier}", promote=promote, cause=cause)
                if promote:
                    self.names.promote(name, version, cause)
                return f"{name}:{version}"

    def result(self, job: str, *, name: str | None, decide: Decision, cause: Cause) -> dict[str, Any]:
        """A published job's result, after giving its model the name. Calling it again changes nothing.

        `decide` may take long, so it runs without the lock, and again if the current version has changed meanwhile.
        """
        receipt = read_record(self.receipt_path(job))
        model = receipt["model"]
        while name is not None and self.has(model) and self.names.added_by(name, job) is None:
            previous = self.names.current(name)
            promotion = decide(previous, model)
            with self.folder.locked():
                if self.has(model) and self.names.current(name) == previous and self.names.added_by(name, job) is None:
                    self.folder.write_record(self.receipt_path(job), receipt | {"promotion": promotion})
                    promote = promotion is not None and promotion["promoted"]
                    reason = promotion["reason"] if promotion and cause.how == "if_better" else None
                    self.names.add(name, model, job=job, promote=promote, cause=replace(cause, reason=reason))
        with self.folder.locked():
            version = None if name is None else self.names.added_by(name, job)
            current = None if name is None or version is None else self.names.current(name) == Version(version, model)
            return read_record(self.receipt_path(job)) | {"name": name, "version": version, "current": current}

    def _labels(self, reference: str) -> tuple[str, list[dict[str, Any]], list[dict[str, Any]]]:
        """The model's id, all its versions, and those of them that the reference means."""
        reference = self.in_full(reference)
        identifier = self.resolve(reference)
        all_versions = self.names.by_model().get(identifier, [])
        if self.is_id(reference):
            return identifier, all_versions, all_versions
        selected = self.names.find(reference)[:2]
        return (
            identifier,
            all_versions,
            [label for label in all_versions if (label["name"], label["version"]) == selected],
        )

    def describe(self, reference: str) -> dict[str, Any]:
        identifier, all_versions, selected = self._labels(reference)
        return _named(self.record(identifier), all_versions, selected)

    def describe_all(self) -> list[dict[str, Any]]:
        labels = self.names.by_model()
        return [_named(record, labels.get(record["id"], []), labels.get(record["id"], [])) for record in self.records()]

    def _one_name(self, reference: str) -> tuple[str, list[dict[str, Any]]]:
        """The name that a reference is about, and the versions of it that the reference means."""
        _, _, selected = self._labels(reference)
        names = sorted({label["name"] for label in selected})
        if not names:
            raise ConflictError(f"The model {reference} has no name to be promoted under. Train with a name.")
        if len(names) > 1:
            raise ConflictError(f"The model {reference} has the names {names}. Give it as name:version.")
        return names[0], selected

    def promote(self, reference: str, *, by: str | None) -> tuple[dict[str, Any], Version | None]:
        """The model's record, and the version that was current."""
        with self.folder.locked():
            name, selected = self._one_name(reference)
            previous = self.names.current(name)
            self.names.promote(name, selected[-1]["version"], Cause("promote", by))
            return self.describe(name), previous

    def roll_back(self, reference: str, *, by: str | None) -> tuple[dict[str, Any], Version | None]:
        """Like `promote`, for the version before the current one. The reference must mean the current one."""
        with self.folder.locked():
            name, selected = self._one_name(reference)
            if not any(label["current"] for label in selected):
                raise ConflictError(
                    f"{reference} is not the current version of '{name}', so it cannot be rolled back. Give the name "
                    "alone to go back from whichever is."
                )
            previous = self.names.current(name)
            self.names.promote(name, self.names.rollback_target(name), Cause("rollback", by))
            return self.describe(name), previous

    def history(self, reference: str) -> list[dict[str, Any]]:
        return self.names.history(self._one_name(reference)[0])

    def delete(self, reference: str, *, users: Callable[[str], list[str]]) -> None:
        """Drop the versions that the reference means, and the model itself if no other version is it.

        `users` lists the unfinished jobs that need a model.
        """
        with self.folder.locked():
            identifier, all_versions, selected = self._labels(reference)
            for feed in Feeds(self.folder).records():
                if self._would_lose(feed["settings"]["model"], identifier, all_versions, selected):
                    raise ConflictError(
                        f"The model {reference} is run by the feed '{feed['name']}'. Give that another model, or "
                        "delete it."
                    )
            others = [label for labels in self.names.by_model().values() for label in labels if label not in selected]
            for label in selected:
                if label["current"] and any(other["name"] == label["name"] for other in others):
                    raise ConflictError(
                        f"{reference} is the current version of '{label['name']}'. Promote another version "
                        "first, or delete the other versions first."
                    )
            if selected == all_versions and (jobs := users(identifier)):
                raise ConflictError(f"The model {reference} is needed by the job {jobs[0]}. Cancel it, or wait for it.")
            for label in sorted(selected, key=lambda label: label["current"]):
                self.names.forget(label["name"], label["version"])
            if selected == all_versions:
                self.remove(identifier)

    def _would_lose(
        self, reference: str, identifier: str, all_versions: list[dict[str, Any]], deleted: list[dict[str, Any]]
    ) -> bool:
        """Whether a reference would mean nothing once some versions of the model `identifier` are deleted."""
        try:
            model, _, meant = self._labels(reference)
        except NotFoundError:
            return False
        if model != identifier:
            return False
        return deleted == all_versions if self.is_id(reference) else meant[0] in deleted


def _named(
    record: dict[str, Any], all_versions: list[dict[str, Any]], selected: list[dict[str, Any]]
) -> dict[str, Any]:
    unnamed = {"name": None, "version": None, "current": None}
    label = max(selected, key=lambda label: (label["current"], label["version"]), default=unnamed)
    return record | label | {"names": all_versions}


def summary(model: Model, certificate: Certificate, dataset: str | None) -> dict[str, Any]:
    defaults = {"epochs": 0, "metrics": dict.fromkeys(PARTS), "baselines": {}, "sweep": [], "warnings": []}
    return {
        "dataset": dataset,
        "options": asdict(model.options),
        "lipschitz_bound": certificate.lipschitz_bound,
        "classes": model.classes,
        "file_options": model.file_options or {},
        **{name: getattr(model.training, name, default) for name, default in defaults.items()},
    }
