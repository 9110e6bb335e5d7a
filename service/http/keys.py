"""API keys. Only their SHA-256 is stored, which is enough because each holds 256 random bits."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from typing import Any

from worker.config.settings import Settings
from worker.errors import NotFoundError, ServiceError, StartError
from worker.storage.folder import TEAM_PATTERN, DataFolder, read_record, timestamp

SCOPES = ("read", "predict", "train")

Key = dict[str, Any]


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class ApiKeys:
    """The file is checked for changes on each use, so every API process sees them at once, without Redis."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._path = folder.root / "keys.json"
        self._cached: tuple[tuple[int, ...], dict[str, Key]] = ((), {})

    def _by_hash(self) -> dict[str, Key]:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return {}
        file_version = (status.st_ino, status.st_mtime_ns, status.st_size)
        cached = self._cached
        if file_version != cached[0]:
            cached = self._cached = (file_version, {key["sha256"]: key for key in read_record(self._path)["keys"]})
        return cached[1]

    def all(self) -> list[Key]:
        """Includes revoked keys, which are kept so that revoking the last key does not turn authentication off."""
        return list(self._by_hash().values())

    def exist(self) -> bool:
        return bool(self._by_hash())

    def find(self, secret: str) -> Key | None:
        key = self._by_hash().get(_hash(secret))
        return key if key and not key["revoked"] else None

    def create(self, team: str, scopes: Sequence[str], note: str = "") -> tuple[Key, str]:
        """Return the stored record and the secret key, which cannot be recovered later."""
        if not re.fullmatch(TEAM_PATTERN, team):
            raise ServiceError(
                f"The team is {team!r}. Use up to 64 small letters, digits, - and _, starting with a letter or digit."
            )
        if not scopes or set(scopes) - set(SCOPES):
            raise ServiceError(f"The scopes are {list(scopes)}. Choose one or more of {', '.join(SCOPES)}.")
        identifier = f"k-{secrets.token_hex(6)}"
        secret = f"lipserve_{identifier}_{secrets.token_hex(32)}"
        key: Key = {
            "id": identifier,
            "team": team,
            "scopes": [scope for scope in SCOPES if scope in scopes],
            "note": note,
            "sha256": _hash(secret),
            "created": timestamp(),
            "revoked": None,
        }
        self._folder.team(team)
        with self._folder.locked():
            self._write([*self.all(), key])
        return key, secret

    def revoke(self, identifier: str) -> None:
        with self._folder.locked():
            keys = self.all()
            if all(key["id"] != identifier for key in keys):
                raise NotFoundError(
                    f"There is no key with the id {identifier[:23]!r}. `lipserve keys list` shows them."
                )
            revoked = {"revoked": timestamp()}
            self._write([key | revoked if key["id"] == identifier and not key["revoked"] else key for key in keys])

    def _write(self, keys: list[Key]) -> None:
        self._folder.write_record(self._path, {"keys": keys}, private=True)


def check_exposure(settings: Settings, folder: DataFolder) -> None:
    """Refuse to listen on an address that other machines can reach while there are no API keys."""
    if settings.needs_keys and not ApiKeys(folder).exist():
        raise StartError(
            f"Other machines may reach the address {settings.host}, and there are no API keys. Make one with "
            f"`lipserve keys create --data-dir {folder.root}`. To let anyone in instead, pass --allow-no-keys."
        )
