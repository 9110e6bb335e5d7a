"""The data folder: its id, its lock, and atomic writes."""

import errno
import fcntl
import io
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from worker.errors import StartError, StorageError, check_format

FORMAT_VERSION = 1
"""The version of the folder's layout and of every JSON record in it."""

DEFAULT_TEAM = "default"
"""It owns the folder's top level, and so all that was stored while there were no keys."""

TEAM_PATTERN = "[a-z0-9][a-z0-9_-]{0,63}"

_PARTS = ("datasets", "models", "names", "receipts", "attacks", "tickets", "checkpoints", "holds", "feeds", "drafts")
_MAX_RESERVE = 2**26


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_record(path: Path | str) -> dict[str, Any]:
    """Raises FileNotFoundError if there is none."""
    with io.FileIO(path) as file:
        content = file.read()
        name = str(path).rpartition("/")[2]
    try:
        record: dict[str, Any] = json.loads(content)
        version = record.pop("format_version")
    except (ValueError, KeyError, AttributeError, TypeError):
        raise StorageError(f"The record {name} is damaged. Restore the data folder from a backup.") from None
    check_format(f"The record {name}", version, FORMAT_VERSION)
    return record


def encode_record(record: dict[str, Any]) -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION, **record}, allow_nan=False).encode()


class DataFolder:
    def __init__(self, root: Path, *, create: bool = True) -> None:
        self.root = root.resolve()
        marker = self.root / "store.json"
        if not create and not marker.exists():
            raise StartError(f"{self.root} is not a data folder of lipserve. Name the service's with --data-dir.")
        try:
            for part in _PARTS:
                (self.root / part).mkdir(parents=True, exist_ok=True)
            with self.locked():
                if not marker.exists():
                    self.write_record(marker, {"id": secrets.token_hex(8)})
        except OSError as error:
            raise StartError(
                f"The data folder {self.root} cannot be used ({error.strerror}). Choose another with --data-dir."
            ) from None
        self.id: str = read_record(marker)["id"]
        """Prefixes this folder's keys in Redis, so that several stacks can share one Redis."""
        self._teams = {DEFAULT_TEAM: self}

    def team(self, name: str) -> "DataFolder":
        """Each team has a whole data folder, with its own lock, so that no id reaches across teams."""
        if name not in self._teams:
            self._teams[name] = DataFolder(self.root / "teams" / name)
        return self._teams[name]

    def teams(self) -> list[str]:
        names = {marker.parent.name for marker in self.root.glob("teams/*/store.json")} | {DEFAULT_TEAM}
        return sorted(name for name in names if re.fullmatch(TEAM_PATTERN, name))

    def checkpoint_path(self, job: str) -> Path:
        return self.root / "checkpoints" / f"{job}.state"

    def checkpoint_files(self, job: str) -> list[Path]:
        """The job's checkpoint, and the parts of it that are done."""
        return list((self.root / "checkpoints").glob(f"{job}.*"))

    def check_free_space(self, size: int = 0) -> None:
        """Raise ENOSPC if writing `size` bytes would use the reserve that Redis and the small records need."""
        disk = shutil.disk_usage(self.root)
        if disk.free - size < min(disk.total // 50, _MAX_RESERVE):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Excludes other threads and processes. It is not reentrant, and the kernel frees it on a crash."""
        with (self.root / "store.lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A temporary folder on the same file system, which is removed afterwards unless it was moved."""
        path = self.root / "drafts" / secrets.token_hex(8)
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def move_in(self, draft: Path, target: Path) -> None:
        """Flush a file or a flat folder to disk, and then rename it into place."""
        for path in [*(draft.iterdir() if draft.is_dir() else ()), draft]:
            _sync(path)
        draft.replace(target)
        _sync(target.parent)

    def write_record(self, target: Path, record: dict[str, Any], *, private: bool = False) -> None:
        """Write a JSON record atomically. A private one is readable by its owner only."""
        with self.draft() as draft:
            (draft / "record").touch(0o600 if private else 0o666)
            (draft / "record").write_bytes(encode_record(record))
            self.move_in(draft / "record", target)

    def remove(self, target: Path) -> None:
        """Delete a file or a folder atomically, by renaming it first."""
        with self.draft() as draft:
            target.replace(draft / "removed")
            _sync(target.parent)
