"""A content-addressed store: immutable objects, each in a subfolder that is named by a hash of its content."""

import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lipcore.errors import show
from worker.errors import ConflictError, NotFoundError
from worker.storage.folder import DataFolder, encode_record, read_record, timestamp

_ID_DIGITS = 32
_SHORT_ID_DIGITS = 8


def _is_folder(path: str) -> bool:
    """Every prediction calls this, and making a `Path` would take longer than the system call."""
    try:
        return stat.S_ISDIR(os.stat(path).st_mode)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return False


class ContentStore:
    """Each object is a content file and a `record.json` that describes it."""

    def __init__(self, folder: DataFolder, *, part: str, noun: str, prefix: str, filename: str) -> None:
        self.folder = folder
        self._root = folder.root / part
        self._part = part
        self._noun = noun
        self._prefix = prefix
        self._filename = filename

    def id_for(self, content_hash: str) -> str:
        return self._prefix + content_hash[:_ID_DIGITS]

    def is_id(self, text: str) -> bool:
        return bool(re.fullmatch(f"{self._prefix}[0-9a-f]{{{_ID_DIGITS}}}", text))

    def is_short_id(self, text: str) -> bool:
        return bool(re.fullmatch(f"{self._prefix}[0-9a-f]{{{_SHORT_ID_DIGITS},{_ID_DIGITS - 1}}}", text))

    def complete(self, short_id: str) -> str:
        """The one id that starts so."""
        matches = sorted(identifier for identifier in self.ids() if identifier.startswith(short_id))
        if not matches:
            raise self.missing(short_id)
        if len(matches) > 1:
            raise ConflictError(f"{short_id} is the start of several ids: {', '.join(matches[:5])}. Give one in full.")
        return matches[0]

    def has(self, identifier: str) -> bool:
        return self.is_id(identifier) and _is_folder(f"{self._root}/{identifier}")

    def missing(self, reference: str) -> NotFoundError:
        return NotFoundError(f"There is no {self._noun} {show(reference)}. GET /{self._part} lists them.")

    def path(self, identifier: str) -> Path:
        """The content file."""
        if not self.has(identifier):
            raise self.missing(identifier)
        return self._root / identifier / self._filename

    def record(self, identifier: str) -> dict[str, Any]:
        if self.is_id(identifier):
            with suppress(FileNotFoundError, NotADirectoryError):
                return read_record(f"{self._root}/{identifier}/record.json")
        raise self.missing(identifier)

    def ids(self) -> list[str]:
        return [path.name for path in self._root.iterdir() if self.is_id(path.name)]

    def records(self) -> list[dict[str, Any]]:
        """Every object's record, newest first."""
        records = []
        for identifier in self.ids():
            try:
                records.append(self.record(identifier))
            except NotFoundError:
                continue
        return sorted(records, key=lambda record: (record["created"], record["id"]), reverse=True)

    def fill(self, draft: Path, identifier: str, record: dict[str, Any], write: Callable[[Path], object]) -> None:
        """Write an object into a draft folder. This is the slow part, and needs no lock."""
        self.folder.check_free_space()
        write(draft / self._filename)
        self.folder.check_free_space()
        (draft / "record.json").write_bytes(encode_record({"id": identifier, "created": timestamp(), **record}))

    def place(self, draft: Path, identifier: str) -> None:
        """Make a filled draft visible, unless the same content is there. The caller holds the folder's lock."""
        if not self.has(identifier):
            self.folder.move_in(draft, self._root / identifier)

    def remove(self, identifier: str) -> None:
        """The caller holds the folder's lock."""
        self.folder.remove(self.path(identifier).parent)
