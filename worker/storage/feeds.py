"""Stored feeds. Each has a record under its name, and a database in a folder whose name is never used again."""

import errno
import fcntl
import re
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

from cachetools import LRUCache

from lipcore.errors import show
from lipcore.feeds.log import PollLog
from worker.errors import BusyError, ConflictError, NotFoundError, StorageError
from worker.storage.folder import DataFolder, read_record, timestamp
from worker.storage.names import NAME_PATTERN, filename_of

_DATABASE = "feed.sqlite"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

_idle_logs: LRUCache[Path, PollLog] = LRUCache(128)
"""Open connections that no thread is using. Closing the last one of a database would flush it, which is slow."""
_idle_lock = threading.Lock()


def close_deleted_feeds() -> None:
    """An open connection keeps a deleted file's space in use."""
    with _idle_lock:
        for path in [path for path in _idle_logs if not path.exists()]:
            _idle_logs.pop(path).db.close()


@cache
def _claim_for_this_host(root: Path) -> IO[str]:
    """SQLite's write-ahead log needs shared memory, so processes on two hosts would corrupt a feed.

    Each process keeps a shared lock on a file that is named for its kernel. The result must stay open.
    """
    own = root / f"{_BOOT_ID.read_text().strip() if _BOOT_ID.exists() else 'this'}.host"
    with DataFolder(root.parent).locked(), ExitStack() as files:
        for other in set(root.glob("*.host")) - {own}:
            try:
                fcntl.flock(files.enter_context(other.open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConflictError(
                    "An API process on another host has this team's feeds open. Send /feeds and /metrics to one host."
                ) from None
            other.unlink()
        claim = own.open("a+")
        fcntl.flock(claim, fcntl.LOCK_SH)
        return claim


class Feeds:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._root = folder.root / "feeds"

    def record(self, name: str) -> dict[str, Any]:
        if re.fullmatch(NAME_PATTERN, name):
            with suppress(FileNotFoundError):
                return read_record(self._root / filename_of(name))
        raise NotFoundError(f"There is no feed {show(name)}. GET /feeds lists them, and PUT /feeds/NAME makes one.")

    def records(self) -> list[dict[str, Any]]:
        """Newest first."""
        records = []
        for path in self._root.glob("*.json"):
            with suppress(FileNotFoundError):
                records.append(read_record(path))
        return sorted(records, key=lambda record: (record["created"], record["id"]), reverse=True)

    def put(self, name: str, settings: dict[str, Any], *, most: int) -> tuple[dict[str, Any], bool]:
        """The record, and whether the feed is new. The caller holds the folder's lock."""
        try:
            record = self.record(name)
            is_new = False
        except NotFoundError:
            record = self._create(name, most)
            is_new = True
        record["settings"] = settings
        self._folder.write_record(self._root / filename_of(name), record)
        return record, is_new

    def _create(self, name: str, most: int) -> dict[str, Any]:
        if len(records := self.records()) >= most:
            raise ConflictError(f"The team has the limit of {most} feeds. Delete one, or raise LIPSERVE_MAX_FEEDS.")
        # A crash can leave a database without its record.
        for path in set(self._root.glob("f-*/")) - {self._root / record["id"] for record in records}:
            if path.is_dir():
                self._folder.remove(path)
        identifier = f"f-{secrets.token_hex(16)}"
        with self._folder.draft() as draft:
            PollLog(draft / _DATABASE).db.close()
            self._folder.move_in(draft, self._root / identifier)
        return {"id": identifier, "name": name, "created": timestamp()}

    def delete(self, name: str) -> None:
        with self._folder.locked():
            record = self.record(name)
            self._folder.remove(self._root / filename_of(name))
            with suppress(FileNotFoundError):
                self._folder.remove(self._root / record["id"])
        close_deleted_feeds()

    @contextmanager
    def log(self, record: dict[str, Any]) -> Iterator[PollLog]:
        """The feed's database, for this thread alone. SQLite's errors become those of the service."""
        path = self._root / record["id"] / _DATABASE
        _claim_for_this_host(self._root)
        with _idle_lock:
            log = _idle_logs.pop(path, None)
        try:
            if log is None and not path.exists():
                raise sqlite3.DatabaseError("its file is gone")
            log = log or PollLog(path)
            yield log
        except sqlite3.DatabaseError as error:
            log = None
            raise self._explained(record, error) from None
        finally:
            if log is not None:
                with _idle_lock:
                    _idle_logs[path] = log

    def _explained(self, record: dict[str, Any], error: sqlite3.DatabaseError) -> Exception:
        name = record["name"]
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if self.record(name)["id"] != record["id"] or code == sqlite3.SQLITE_BUSY:
            return BusyError(f"The feed '{name}' is busy with another request. Send this one again.", seconds=1)
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            return OSError(errno.EIO, str(error))
        return StorageError(f"The feed '{name}' cannot be read ({error}). Restore it from a backup, or delete it.")

    def copy_to(self, root: Path) -> None:
        """Put a consistent copy of each feed into another data folder. Polls go on meanwhile."""
        target = DataFolder(root)
        for record in self.records():
            copy = root / "feeds" / record["id"]
            with suppress(NotFoundError), self.log(record) as log:
                copy.mkdir()
                with closing(sqlite3.connect(copy / _DATABASE)) as database:
                    log.db.backup(database)
                target.write_record(root / "feeds" / filename_of(record["name"]), record)

    def check(self, path: Path) -> None:
        """Read all of the feed whose record is at `path`."""
        with self.log(read_record(path)) as log:
            if (problem := log.db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(problem)
