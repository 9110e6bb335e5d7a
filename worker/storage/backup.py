"""Copies of the data folder, taken while the service runs, and the integrity check of a folder."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from worker.errors import ServiceError
from worker.storage.datasets import Datasets
from worker.storage.feeds import Feeds
from worker.storage.folder import DataFolder, read_record
from worker.storage.models import Models

_FOLDERS = ("datasets", "models", "names", "receipts", "attacks", "tickets", "checkpoints")
_RECORDS = ("keys.json", "signing-key.json")


def back_up(folder: DataFolder, target: Path) -> None:
    """Copy the data folder to `target`, which appears atomically and is itself a data folder.

    It gets a new id, so that it does not share the original's jobs in Redis.
    """
    target = target.resolve()
    unfinished = target.with_name(f"{target.name}.unfinished")
    if target.is_relative_to(folder.root):
        raise ServiceError(f"{target} is inside the data folder. Choose a place outside it.")
    for path in (target, unfinished):
        if path.exists():
            raise ServiceError(f"{path} exists already. Remove it, or name a new folder.")
    try:
        for team_folder in map(folder.team, folder.teams()):
            with team_folder.draft() as draft:
                with team_folder.locked():
                    _snapshot(team_folder.root, draft)
                copy = unfinished / team_folder.root.relative_to(folder.root)
                DataFolder(shutil.copytree(draft, copy, dirs_exist_ok=True))
            Feeds(team_folder).copy_to(copy)
        os.sync()
        unfinished.rename(target)
    except (OSError, ServiceError) as error:
        shutil.rmtree(unfinished, ignore_errors=True)
        raise ServiceError(f"The backup failed ({error}). Check space and rights.") from None


def _snapshot(root: Path, draft: Path) -> None:
    """No file is changed in place, so hard links keep this moment's state, and the lock is held only briefly."""
    for name in _FOLDERS:
        shutil.copytree(root / name, draft / name, copy_function=_link)
    for name in _RECORDS:
        _link(str(root / name), str(draft / name))


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except FileNotFoundError:
        return
    except OSError:  # This file system has no hard links.
        shutil.copy2(source, target)


def faults(folder: DataFolder) -> Iterator[str]:
    """Read every file that a model, a name, a data set, a feed or a key needs, and yield a message for each bad one."""
    for team in folder.teams():
        for check in _checks(folder.team(team)):
            try:
                check()
            except (ServiceError, OSError) as error:
                yield f"Team {team}: {error}"


def _checks(folder: DataFolder) -> Iterator[Callable[[], object]]:
    datasets = Datasets(folder)
    models = Models(folder)

    def check_model(identifier: str) -> None:
        models.load(identifier)
        if dataset := models.record(identifier)["dataset"]:
            datasets.record(dataset)

    def check_name(path: Path) -> None:
        for version in read_record(path)["versions"]:
            models.record(version["model"])

    for identifier in datasets.ids():
        yield from (partial(datasets.load, identifier), partial(datasets.record, identifier))
    yield from (partial(check_model, identifier) for identifier in models.ids())
    yield from (partial(check_name, path) for path in folder.root.glob("names/*.json"))
    yield from (partial(Feeds(folder).check, path) for path in folder.root.glob("feeds/*.json"))
    records = [*folder.root.glob("*.json"), *folder.root.glob("receipts/*.json")]
    yield from (partial(read_record, path) for path in records)
