"""The SQLite database of one feed.

`polls` is what was sent. `forecasts`, `scores` and most of `state` are derived from it. All arrays are little-endian.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from typing import Any

import numpy as np

from lipcore.errors import InputError
from lipcore.feeds.polls import Axes, Poll

FORMAT_VERSION = 1

EARLIEST = -(2**62)
LATEST = 2**62

_KEPT_EVENTS = 1000
_WAIT_SECONDS = 60

_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS state (document TEXT);
CREATE TABLE IF NOT EXISTS polls (
    time INTEGER PRIMARY KEY, checksum INTEGER, moment TEXT, columns INTEGER, readings BLOB
);
CREATE TABLE IF NOT EXISTS forecasts (time INTEGER PRIMARY KEY, basis BLOB, outputs BLOB);
CREATE TABLE IF NOT EXISTS scores (
    time INTEGER PRIMARY KEY, basis BLOB, origins BLOB, errors BLOB, totals BLOB, levels BLOB
);
CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, kind TEXT, document TEXT);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class Event:
    id: int
    kind: str
    document: dict[str, Any]


class PollLog:
    """One connection, for one thread at a time. Several processes of one host may each open the same file."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.db = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        self.db.executescript("PRAGMA synchronous = FULL; PRAGMA cache_size = -256; PRAGMA wal_autocheckpoint = 256;")
        (version,) = self.db.execute("PRAGMA user_version").fetchone()
        if not version:
            self.db.execute("PRAGMA journal_mode = WAL")
            self.db.executescript(_TABLES)
        elif version > FORMAT_VERSION:
            raise InputError(
                f"The feed has format version {version}, but this release reads version {FORMAT_VERSION}. "
                "Upgrade lipserve."
            )

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[None]:
        """Writers take turns. What one wrote is on the disk when its block ends, or else none of it is."""
        self.db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        with self.db:
            yield

    def state(self) -> dict[str, Any]:
        row = self.db.execute("SELECT document FROM state").fetchone()
        return json.loads(row[0]) if row else {}

    def set_state(self, state: dict[str, Any]) -> None:
        self.db.execute("REPLACE INTO state (rowid, document) VALUES (1, ?)", (json.dumps(state, allow_nan=False),))

    def poll(self, time: int, axes: Axes) -> Poll | None:
        row = self.db.execute("SELECT moment, columns, readings FROM polls WHERE time = ?", (time,)).fetchone()
        return _decoded(axes, *row) if row else None

    def polls(self, start: int, axes: Axes) -> Iterator[Poll]:
        rows = self.db.execute("SELECT moment, columns, readings FROM polls WHERE time >= ? ORDER BY time", (start,))
        return (_decoded(axes, *row) for row in rows)

    def put(self, poll: Poll) -> None:
        readings = poll.values.astype("<f8").tobytes()
        moment = poll.moment.isoformat()
        row = (poll.time, zlib.crc32(moment.encode() + readings), moment, poll.values.shape[1], readings)
        self.db.execute("REPLACE INTO polls VALUES (?, ?, ?, ?, ?)", row)

    def index(self, start: int, end: int, *, before: int = 0, after: int = 0) -> list[tuple[int, int]]:
        """The time and checksum of each poll from `start` to `end`, and of so many polls on either side."""
        select = "SELECT time, checksum FROM polls WHERE"
        earlier = self.db.execute(f"{select} time < ? ORDER BY time DESC LIMIT ?", (start, before)).fetchall()
        inside = self.db.execute(f"{select} time BETWEEN ? AND ? ORDER BY time", (start, end)).fetchall()
        later = self.db.execute(f"{select} time > ? ORDER BY time LIMIT ?", (end, after)).fetchall()
        return earlier[::-1] + inside + later

    def times_backward(self) -> Iterator[int]:
        time = LATEST
        while page := self.index(time, time - 1, before=64):
            yield from (time for time, _ in reversed(page))
            time = page[0][0]

    def time_at(self, position: int) -> int:
        """Counted from the oldest poll, which is 0, or from the latest, which is −1."""
        order = "ASC" if position >= 0 else "DESC"
        query = f"SELECT time FROM polls ORDER BY time {order} LIMIT 1 OFFSET ?"
        return int(self.db.execute(query, (max(position, ~position),)).fetchone()[0])

    def delete_before(self, time: int) -> None:
        for table in ("polls", "scores"):
            self.db.execute(f"DELETE FROM {table} WHERE time < ?", (time,))

    def add_event(self, kind: str, document: dict[str, Any]) -> None:
        added = self.db.execute("INSERT INTO events (kind, document) VALUES (?, ?)", (kind, json.dumps(document)))
        self.db.execute("DELETE FROM events WHERE id <= ?", ((added.lastrowid or 0) - _KEPT_EVENTS,))

    def events(self, after: int) -> list[Event]:
        rows = self.db.execute("SELECT id, kind, document FROM events WHERE id > ? ORDER BY id", (after,))
        return [Event(number, kind, json.loads(document)) for number, kind, document in rows]


def _decoded(axes: Axes, moment: str, columns: int, readings: bytes) -> Poll:
    """A poll lacks the sensors and columns that the feed met after it."""
    stored = np.frombuffer(readings, "<f8").reshape(-1, columns)
    values = axes.blank()
    values[: len(stored), :columns] = stored
    return Poll(datetime.fromisoformat(moment), values)
