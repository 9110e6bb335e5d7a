"""Whatever a certificate, its weights, its envelope or a key holds, it is proven or refused."""

import base64
import hashlib
import json
from dataclasses import asdict

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from lipclient import dsse
from lipclient.checker import RefusedError, check
from lipcore import certify
from lipcore.models.storage import to_bytes
from tests.damage import BOTH, changed, changed_bytes, changed_tensors, outcomes
from tests.samples import model_of, random_case, random_equilibrium, star

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))


def certified(model, graph=None):
    certificate = json.loads(json.dumps(asdict(certify(model, graph))))
    del certificate["options_sha256"]
    return certificate, to_bytes(model)


def bound_to(certificate, weights):
    return json.dumps(certificate | {"weights_sha256": hashlib.sha256(weights).hexdigest()}).encode(), weights


@pytest.mark.parametrize("settles", [False, True])
def test_a_certificate_and_its_weights(settles):
    graph, model = (star(2), random_equilibrium(np.random.default_rng(0), {})) if settles else random_case(4, depth=2)
    certificate, weights = certified(model, graph)

    def attempt(chance):
        if chance.random() < 0.5:
            pair = json.dumps(changed(certificate, chance)).encode(), weights
        else:
            pair = bound_to(certificate, changed_tensors(weights, chance))
        assert check(*pair).startswith("Proven")

    assert outcomes(250, attempt, RefusedError) == BOTH


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'\\"window\\": null', b'\\"window\\": 1000000000000'), (b'"shape":[1,1]', b'"shape":["a",1000000000000]')],
)
def test_a_number_in_the_weights_is_not_allocated(old, new):
    certificate, weights = certified(model_of([({1: [[1]]}, [0])], classify=False))
    assert old in weights
    length = int.from_bytes(weights[:8], "little") + len(new) - len(old)
    with pytest.raises(RefusedError):
        check(*bound_to(certificate, length.to_bytes(8, "little") + weights[8:].replace(old, new)))


def test_an_envelope():
    envelope = dsse.sign(b'{"a": 1}', KEY)

    def attempt(chance):
        text = json.dumps(changed(envelope, chance) if chance.random() < 0.7 else envelope).encode()
        text = changed_bytes(text, chance) if chance.random() < 0.3 else text
        assert dsse.signer(text, [KEY.public_key()]) == dsse.key_id(KEY.public_key())
        assert base64.b64decode(json.loads(text)["payload"]) == b'{"a": 1}'

    assert outcomes(500, attempt, RefusedError) == BOTH
    with pytest.raises(RefusedError, match="over 64 signatures"):
        dsse.signer(json.dumps(envelope | {"signatures": envelope["signatures"] * 65}).encode(), [KEY.public_key()])


def test_a_key():
    bare = base64.b64encode(KEY.public_key().public_bytes_raw())
    pem = KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    listed = {"keys": [{"keyid": "a", "public_key": bare.decode()}]}

    def attempt(chance):
        forms = [changed_bytes(bare, chance), changed_bytes(pem, chance), json.dumps(changed(listed, chance)).encode()]
        assert all(len(dsse.key_id(key)) == 32 for key in dsse.read_keys(chance.choice(forms)))

    assert outcomes(500, attempt, RefusedError) == BOTH


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_as_windows_saves_it(encoding):
    bare = base64.b64encode(KEY.public_key().public_bytes_raw()).decode()
    for text in (bare, json.dumps({"public_key": bare})):
        assert dsse.read_keys(f"{text}\r\n".encode(encoding)) == [KEY.public_key()]


def test_broken_json_is_named_as_such():
    text = json.dumps(dsse.sign(b"{}", KEY), indent=1).replace("\n}", ",\n}").encode()
    for attempt in (lambda: dsse.signer(text, [KEY.public_key()]), lambda: check(text, b"")):
        with pytest.raises(RefusedError, match=r"valid JSON.*line 10"):
            attempt()
