"""Signs and verifies certificates with Ed25519, in the Dead Simple Signing Envelope (DSSE) format."""

import base64
import hashlib
import json
from contextlib import suppress
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from lipclient.checker import RefusedError, parse, require

PAYLOAD_TYPE = "application/vnd.lipserve.certificate+json"

_MAX_SIGNATURES = 64
"""Each signature is checked against the whole payload, so this limits the work."""

_TO_STANDARD_ALPHABET = str.maketrans("-_", "+/")


def _decode(text: str) -> bytes:
    """DSSE allows standard and URL-safe base64. Writers of the URL-safe kind often leave out the padding."""
    standard = str.translate(text, _TO_STANDARD_ALPHABET)
    return base64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)


def _pre_authentication_encoding(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:32]


def sign(payload: bytes, key: Ed25519PrivateKey) -> dict[str, Any]:
    signature = {
        "keyid": key_id(key.public_key()),
        "sig": base64.b64encode(key.sign(_pre_authentication_encoding(payload))).decode(),
    }
    return {"payloadType": PAYLOAD_TYPE, "payload": base64.b64encode(payload).decode(), "signatures": [signature]}


def read_keys(content: bytes) -> list[Ed25519PublicKey]:
    """Read the response of `GET /signing-keys`, one of its entries, a PEM, or a key's base64."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, UnsupportedAlgorithm):
        content = content.decode(json.detect_encoding(content)).encode()
        if content.lstrip().startswith(b"{"):
            document = parse(content)
            return [_from_base64(entry["public_key"]) for entry in document.get("keys", [document])]
        if b"-----" not in content:
            return [_from_base64(content.strip())]
        if isinstance(key := load_pem_public_key(content), Ed25519PublicKey):
            return [key]
    raise RefusedError("the key is not an Ed25519 public key. Give the answer of GET /signing-keys, a PEM, or base64")


def _from_base64(text: str | bytes) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(base64.b64decode(text, validate=True))


def is_envelope(content: bytes) -> bool:
    """Raises `RefusedError` if the content is not JSON."""
    return isinstance(document := parse(content), dict) and "payload" in document


def signer(content: bytes, keys: list[Ed25519PublicKey]) -> str:
    """The id of the key that signed this envelope. Its own `keyid` is only a label, and is not trusted."""
    require(is_envelope(content), "the certificate has no signature. Fetch it with ?format=dsse")
    envelope = parse(content)
    with suppress(ValueError, LookupError, TypeError):
        require(envelope["payloadType"] == PAYLOAD_TYPE, f"payloadType is not {PAYLOAD_TYPE}")
        message = _pre_authentication_encoding(_decode(envelope["payload"]))
        require(len(envelope["signatures"]) <= _MAX_SIGNATURES, f"the envelope has over {_MAX_SIGNATURES} signatures")
        for signature in envelope["signatures"]:
            for key in keys:
                with suppress(InvalidSignature, ValueError):  # A damaged signature must not hide a later one.
                    key.verify(_decode(signature["sig"]), message)
                    return key_id(key)
    raise RefusedError("no signature is valid for the key given: the envelope was changed, or another key signed it")
