import json

from benchmarks.stack import wait_for
from tests.samples import roads
from tests.servers import command, work_on

TRAIN = {"name": "roads", "graph": roads(), "lipschitz_bound": 1, "epochs": 2}


def test_a_backup_restores_models_names_keys_and_unfinished_jobs(alone, tmp_path):
    client = alone()
    data = tmp_path / "data"
    copy = tmp_path / "copy"
    keys = [
        {"X-API-Key": command("keys", "create", "--team", team, "--data-dir", data).stdout.strip()}
        for team in ("default", "a-team")
    ]
    for seed, key in enumerate(keys * 2):
        work_on(client, client.post("/train", json=TRAIN | {"seed": seed}, headers=key))
    client.post("/models/roads:2/promote", headers=keys[1]).raise_for_status()
    waiting = client.post("/train", json=TRAIN, headers=keys[1])

    def state(api):
        paths = ("/models", "/datasets", "/certificate/roads?format=dsse", "/signing-keys")
        return [api.get(path, headers=key).raise_for_status().json() for key in keys for path in paths]

    before = state(client)
    wait_for(lambda: len([*data.rglob("tickets/*")]) == 1)
    assert "is whole" in command("backup", copy, "--data-dir", data).stdout
    assert "exists already" in command("backup", copy, "--data-dir", data).stderr
    assert "inside the data folder" in command("backup", data / "copy", "--data-dir", data).stderr
    assert all((copy / name).stat().st_mode & 0o077 == 0 for name in ("keys.json", "signing-key.json"))
    client.__exit__(None, None, None)
    for file in data.rglob("*.safetensors"):
        file.write_bytes(b"")
    client.app.state.context.jobs.of_team("a-team").cancel(waiting.json()["id"])

    restored = alone(data_dir=copy)
    assert state(restored) == before and restored.get("/models").status_code == 401
    wait_for(lambda: restored.get(waiting.headers["location"], headers=keys[1]).is_success)
    work_on(restored, waiting)
    assert restored.get(waiting.headers["location"], headers=keys[1]).json()["result"]["version"] == 3


def test_check_names_each_damaged_file(alone, tmp_path):
    client = alone()
    data = tmp_path / "data"
    job = work_on(client, client.post("/train", json=TRAIN))
    result = client.get(f"/jobs/{job}").json()["result"]
    for file in data.rglob("*.safetensors"):
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    name = data / "names/roads.json"
    name.write_text(json.dumps(json.loads(name.read_text()) | {"versions": [{"model": "m-" + "0" * 32}]}))
    done = command("check", "--data-dir", data)
    assert done.exit_code == 1 and all(word in done.stderr for word in (result["model"], result["dataset"], "m-000"))
