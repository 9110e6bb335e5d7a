import base64
import json
import stat

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from typer.testing import CliRunner

from lipclient.cli import app


def lipserve(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def files(http, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = trained["model"]
    routes = {"plain": f"/certificate/{model}", "signed": f"/certificate/{model}?format=dsse", "keys": "/signing-keys"}
    for name, route in (routes | {"weights": f"/models/{model}/weights"}).items():
        (tmp_path / name).write_bytes(http.get(route).raise_for_status().content)
    return lambda name: json.loads((tmp_path / name).read_text())


def test_the_envelope_follows_dsse(files):
    envelope = files("signed")
    key = files("keys")["keys"][0]
    payload = base64.b64decode(envelope["payload"])
    kind = envelope["payloadType"]
    message = f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload
    load_pem_public_key(key["pem"].encode()).verify(base64.b64decode(envelope["signatures"][0]["sig"]), message)
    assert json.loads(payload) == files("plain") and envelope["signatures"][0]["keyid"] == key["keyid"]


def test_verify_takes_each_form_of_certificate_and_key(files, tmp_path):
    key = files("keys")["keys"][0]
    (tmp_path / "pem").write_text(key["pem"])
    for named in ("keys", "pem", key["public_key"]):
        result = lipserve("verify", "signed", "weights", "--key", named)
        assert result.exit_code == 0 and "Proven" in result.output and key["keyid"] in result.output
    assert lipserve("verify", "plain", "weights").exit_code == 0
    unkeyed = lipserve("verify", "signed", "weights")
    assert unkeyed.exit_code == 0 and "NOT checked" in unkeyed.output


def test_verify_refuses_with_the_reason(files, tmp_path):
    envelope = files("signed")
    true_but_changed = base64.b64encode(json.dumps(files("plain") | {"statement": "All is well."}).encode()).decode()
    changes = [{"payload": true_but_changed}, {"signatures": []}, {"signatures": [{"sig": "A" * 86 + "=="}]}]
    for position, change in enumerate([*changes, {"signatures": 3}]):
        (tmp_path / str(position)).write_text(json.dumps(envelope | change))
    for arguments, reason in [
        *(((position, "weights", "--key", "keys"), "no signature is valid") for position in range(4)),
        (("plain", "weights", "--key", "keys"), "has no signature"),
        (("signed", "weights", "--key", "plain"), "not an Ed25519 public key"),
        (("signed", "keys", "--key", "keys"), "malformed"),
        (("signed", "absent"), "No such file"),
    ]:
        result = lipserve("verify", *arguments)
        assert result.exit_code == 1 and reason in result.output and "Proven" not in result.output


def test_old_certificates_verify_after_a_rotation(files, stack, http, tmp_path):
    secret = stack.data_dir / "signing-key.json"
    before = json.loads(secret.read_text())["private_key"]
    assert lipserve("rotate-signing-key", "--data-dir", stack.data_dir).exit_code == 0
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600 and before not in secret.read_text()
    (tmp_path / "new").write_bytes(http.get(f"/certificate/{files('plain')['model']}?format=dsse").content)
    (tmp_path / "all").write_bytes(http.get("/signing-keys").content)
    assert [bool(key["retired"]) for key in files("all")["keys"]] == [False, True] and "private" not in str(
        files("all")
    )
    trials = [("signed", "all"), ("new", "all"), ("new", "keys")]
    assert [lipserve("verify", one, "weights", "--key", key).exit_code for one, key in trials] == [0, 0, 1]
    assert "not a data folder" in lipserve("rotate-signing-key", "--data-dir", tmp_path / "typo").output
