import json
import re
from types import SimpleNamespace

import pytest

from service.http import access
from service.http.keys import ApiKeys, check_exposure
from tests.samples import ROOT, roads
from tests.servers import command, refused, work_on
from worker.config.settings import Settings
from worker.errors import StartError
from worker.storage.folder import DataFolder

TRAIN = {"name": "roads", "graph": roads(), "lipschitz_bound": 1, "epochs": 2}
ROUTES = [
    (method.upper(), path)
    for path, methods in json.loads((ROOT / "openapi/openapi.json").read_text())["paths"].items()
    for method in methods
]


@pytest.fixture
def key(tmp_path):
    def create(*flags):
        made = command("keys", "create", "--data-dir", tmp_path / "data", *flags)
        assert made.exit_code == 0, made.output
        return {"Authorization": f"Bearer {made.stdout.strip()}"}

    return create


def test_each_route_needs_its_scope(alone, key):
    client = alone()
    keys = {scope: key("--scopes", scope) for scope in ("read", "predict", "train")}
    let_in = {}
    for method, path in ROUTES:
        status = {
            name: client.request(method, re.sub("{.*?}", "1", path), headers=headers).status_code
            for name, headers in {"nobody": {}, "stranger": {"Authorization": "Bearer x"}, **keys}.items()
        }
        let_in[method, path] = {name for name in status if status[name] not in (401, 403)}
    public = {path for (_, path), names in let_in.items() if names & {"nobody", "stranger"}}
    assert public <= {"/healthz", "/readyz", "/signing-keys", "/v2/health/live", "/v2/health/ready"}
    for (method, path), names in let_in.items():
        if path.endswith(("/predict", "/infer", "/feeds/{name}/readings")) and method == "POST":
            assert names == {"predict"}, path
        elif method != "GET":
            assert names == {"train"}, path
        elif path in ("/jobs/{id}", "/jobs/{id}/events"):
            assert names == {"read", "train"}, path
        elif path == "/whoami":
            assert names == set(keys)
        elif path not in public:
            assert names == ({"read", "predict"} if path.startswith("/v2") else {"read"}), path
    refused(client.post("/train", headers=keys["read"]), 403, "scope train", "only read")


def test_a_team_cannot_tell_anothers_things_from_none(alone, key):
    client = alone()
    ours = key("--team", "grid")
    theirs = key("--team", "roads")
    job = work_on(client, client.post("/train", json=TRAIN, headers=ours | {"Idempotency-Key": "1"}))
    result = client.get(f"/jobs/{job}", headers=ours).json()["result"]
    request = {"model": "roads", "epsilons": [1], "steps": 1}
    attack = work_on(client, client.post("/attack", json=request, headers=ours))
    model = result["model"]
    dataset = result["dataset"]
    assert client.post("/predict", json={"model": model}, headers=ours).is_success
    assert client.get(f"/jobs/{attack}/perturbations", headers=ours).is_success

    def answers(headers):
        given = {"/datasets": dataset, "/jobs": attack}
        found = [
            client.request(method, re.sub("{.*?}", given.get("/" + path.split("/")[1], model), path), headers=headers)
            for method, path in ROUTES
            if "{" in path and "/versions/" not in path and not path.endswith("/infer") and method != "PUT"
        ]
        found.append(client.put("/feeds/road", json={"model": model}, headers=headers))
        found += [client.post("/predict", json={"model": name}, headers=headers) for name in (model, "roads")]
        found += [client.post("/train", json=one, headers=headers) for one in ({"dataset": dataset}, {"init": model})]
        found.append(client.post("/attack", json=request, headers=headers))
        found.append(client.post("/evaluate", json={"models": [model], "dataset": dataset}, headers=headers))
        assert {one.status_code for one in found} == {404}
        assert [client.get(path, headers=headers).json()["items"] for path in (*given, "/models")] == [[]] * 3
        return [one.text for one in found]

    while_there = answers(theirs)
    assert answers(key()) == while_there
    for path in (f"/jobs/{attack}", f"/models/{model}", f"/datasets/{dataset}"):
        assert client.delete(path, headers=ours).status_code == 204
    assert answers(theirs) == while_there
    same = work_on(client, client.post("/train", json=TRAIN, headers=theirs | {"Idempotency-Key": "1"}))
    assert same != job and client.get("/models/roads", headers=theirs).json()["version"] == 1


def test_keys_are_hashed_and_take_effect_at_once_and_revoking_the_last_opens_nothing(alone, key, tmp_path):
    client = alone()
    folder = ("--data-dir", tmp_path / "data")
    work_on(client, client.post("/train", json=TRAIN))
    headers = key("--note", "night shift")
    secret = headers["Authorization"].split()[1]
    refused(client.get("/models"), 401, "Authorization: Bearer")
    assert client.get("/models").headers["www-authenticate"] == "Bearer"
    assert client.get("/models/roads", headers={"X-API-Key": secret}).is_success
    refused(client.get("/models", headers={"X-API-Key": b"\xff" + secret.encode()}), 401)
    stored = tmp_path / "data/keys.json"
    assert secret[-64:] not in stored.read_text() and stored.stat().st_mode & 0o077 == 0
    (listed,) = json.loads(command("keys", "list", "--json", *folder).stdout)
    assert listed["id"] in secret and "night shift" in command("keys", "list", *folder).stdout
    assert command("keys", "revoke", listed["id"], *folder).exit_code == 0
    refused(client.get("/models", headers=headers), 401, "revoked")
    refused(client.get("/models"), 401)
    stored.write_text("{")
    refused(client.get("/models"), 409, "keys.json is damaged")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("create", "--team", "../x"), "small letters"),
        (("create", "--scopes", "all"), "read, predict, train"),
        (("revoke", "k-1"), "keys list"),
    ],
)
def test_a_bad_keys_command_is_explained(tmp_path, arguments, words):
    done = command("keys", *arguments, "--data-dir", DataFolder(tmp_path).root)
    assert done.exit_code == 1 and words in done.stderr and not (tmp_path / "keys.json").exists()


def test_only_loopback_starts_without_keys(tmp_path):
    folder = DataFolder(tmp_path)
    for host in ("127.0.0.1", "127.8.0.1", "::1", "localhost"):
        check_exposure(Settings(host=host), folder)
    for host in ("0.0.0.0", "::", "", "192.0.2.1", "gpu1"):
        with pytest.raises(StartError, match="--allow-no-keys"):
            check_exposure(Settings(host=host), folder)
        check_exposure(Settings(host=host, allow_no_keys=True), folder)
    ApiKeys(folder).create("default", ["read"])
    check_exposure(Settings(host="0.0.0.0"), folder)


def test_an_exposed_service_that_loses_its_keys_stays_shut(alone):
    refused(alone(host="0.0.0.0").get("/models"), 401)


def test_a_page_from_another_origin_cannot_drive_it(alone):
    client = alone(allowed_hosts="Lip.example.org, b.example")
    here = {"Host": "127.0.0.1:8000"}
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "null"},
        {"Origin": "http://lip.example.org:3000"},
        {"Origin": "http://lip.example.org", "Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
        {"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"},
        {"Host": "127.0.0.1.rebound.example"},
    ):
        refused(client.post("/datasets", content=json.dumps(roads()), headers=here | headers), 403)
        refused(client.get("/datasets", headers=here | headers), 403)
    for headers in (
        {"Origin": "http://127.0.0.1:8000", "Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Host": "[::1]:8000"},
        {"Host": "localhost:8000"},
        {"Host": "lip.example.org"},
        {"Origin": "https://lip.example.org"},
    ):
        answer = client.get("/datasets", headers=here | headers)
        assert answer.json()["items"] == [] and "access-control-allow-origin" not in answer.headers
    assert client.get("/docs").headers["x-frame-options"] == "DENY"


def test_each_team_has_its_own_request_rate(alone, key, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100.0)
    monkeypatch.setattr(access, "time", clock)
    client = alone(max_requests_per_second=0.5)
    ours = key("--team", "a")
    theirs = key("--team", "b")
    answers = [client.get("/models", headers=ours) for _ in range(7)]
    assert [one.status_code for one in answers] == [200] * 5 + [429] * 2
    refused(answers[-1], 429, "0.5 requests a second", "LIPSERVE_MAX_REQUESTS_PER_SECOND")
    assert client.get("/models", headers=theirs).is_success and client.get("/healthz").is_success
    clock.monotonic = lambda: 100.0 + int(answers[-1].headers["retry-after"])
    assert [client.get("/models", headers=ours).status_code for _ in range(2)] == [200, 429]
