"""The keys that sign certificates. Only the current key keeps its private half."""

import base64
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from lipclient import dsse
from worker.storage.folder import DataFolder, read_record, timestamp


class SigningKeys:
    """The file is read at each use, so every API process follows a rotation at once."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._path = folder.root / "signing-key.json"
        with folder.locked():
            if not self._path.exists():
                self._add([])

    def _add(self, previous: list[dict[str, Any]]) -> str:
        key = Ed25519PrivateKey.generate()
        now = timestamp()
        public = key.public_key()
        entry = {
            "keyid": dsse.key_id(public),
            "algorithm": "ed25519",
            "public_key": base64.b64encode(public.public_bytes_raw()).decode(),
            "pem": public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode(),
            "created": now,
            "retired": None,
        }
        keys = [entry, *(record | {"retired": record["retired"] or now} for record in previous)]
        secret = base64.b64encode(key.private_bytes_raw()).decode()
        self._folder.write_record(self._path, {"private_key": secret, "keys": keys}, private=True)
        return dsse.key_id(public)

    def public(self) -> list[dict[str, Any]]:
        """Newest first."""
        keys: list[dict[str, Any]] = read_record(self._path)["keys"]
        return keys

    def rotate(self) -> str:
        """Retire the current key, and return the id of a new one."""
        with self._folder.locked():
            return self._add(self.public())

    def sign(self, payload: bytes) -> dict[str, Any]:
        secret = base64.b64decode(read_record(self._path)["private_key"])
        return dsse.sign(payload, Ed25519PrivateKey.from_private_bytes(secret))
