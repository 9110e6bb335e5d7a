import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lipclient import dsse
from lipclient.checker import RefusedError

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
PAYLOAD = b'{"a": "???>>>~~~"}\n'


def signer(envelope):
    return dsse.signer(json.dumps(envelope).encode(), [KEY.public_key()])


def url_safe(text):
    changed = base64.urlsafe_b64encode(base64.b64decode(text)).decode()
    assert changed != text and changed.endswith("=")
    return changed


SPELLINGS = [str, url_safe, lambda text: url_safe(text).rstrip("=")]


@pytest.mark.parametrize("payload_as", SPELLINGS)
@pytest.mark.parametrize("signature_as", SPELLINGS)
def test_either_base64_alphabet_is_accepted(payload_as, signature_as):
    envelope = dsse.sign(PAYLOAD, KEY)
    envelope["payload"] = payload_as(envelope["payload"])
    envelope["signatures"][0]["sig"] = signature_as(envelope["signatures"][0]["sig"])
    assert signer(envelope) == dsse.key_id(KEY.public_key())


@pytest.mark.parametrize("stray", ["*", " ", "é", "-___"])
def test_no_character_of_the_payload_is_skipped(stray):
    envelope = dsse.sign(PAYLOAD, KEY)
    with pytest.raises(RefusedError):
        signer(envelope | {"payload": stray + envelope["payload"]})


def test_a_damaged_signature_does_not_hide_a_valid_one():
    envelope = dsse.sign(PAYLOAD, KEY)
    envelope["signatures"].insert(0, {"sig": "not base64"})
    assert signer(envelope) == dsse.key_id(KEY.public_key())
