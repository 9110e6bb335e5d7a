"""Names of data sets, short ids, the caller's identity, and previews."""

import json

from lipclient import Client
from tests.samples import roads
from tests.servers import command, refused, work_on

TRAIN = {"lipschitz_bound": 1, "epochs": 1}


def key(tmp_path, *flags):
    return {"X-API-Key": command("keys", "create", "--data-dir", tmp_path / "data", *flags).stdout.strip()}


def test_a_name_stands_for_a_data_set_and_changes_no_id(alone):
    client = alone()
    dataset = client.post("/datasets", json=roads()).json()["id"]
    named = client.post("/datasets?name=march", json=roads()).json()
    assert (named["id"], named["name"]) == (dataset, "march")
    again = client.post("/datasets?name=april", json=roads()).json()
    assert again["name"] == "march" and "keeps its name 'march'" in again["warnings"][-1]
    refused(client.post("/datasets?name=march", json=roads() | {"y": None}), 409, dataset, "already")
    assert len(client.get("/datasets").json()["items"]) == 1
    for name in ("a.csv", "", "d-12345678", 7):
        refused(client.patch("/datasets/march", json={"name": name}), 422, "name")
    refused(client.patch("/datasets/march", json={}), 422, "no name")

    job = client.post("/train", json=TRAIN | {"dataset": "march"})
    assert client.patch(f"/datasets/{dataset[:10]}", json={"name": "spring"}).json()["id"] == dataset
    refused(client.get("/datasets/march"), 404)
    refused(client.delete("/datasets/spring"), 409, job.json()["id"])
    model = client.get(f"/jobs/{work_on(client, job)}").json()["result"]["model"]
    refused(client.delete("/datasets/spring"), 409, model)
    asked = {"model": model[:10], "dataset": "spring"}
    assert client.post("/predict", json=asked).json()["model"] == model
    weights = client.get(f"/models/{model[:10]}/weights").content
    assert client.post("/models?dataset=spring", content=weights).json()["dataset"] == dataset
    jobs = {"/attack": asked | {"epsilons": [1]}, "/evaluate": {"models": [model[:10]], "dataset": "spring"}}
    for path, request in jobs.items():
        queued = client.post(path, json=request).json()
        assert queued["request"]["dataset"] == dataset
        client.post(f"/jobs/{queued['id']}/cancel")
    assert client.get("/datasets/spring/drawing").is_success and client.get("/datasets/spring/readings").is_success
    assert client.delete(f"/models/{model[:10]}").status_code == client.delete("/datasets/spring").status_code == 204
    assert client.post("/datasets", json=roads()).json()["name"] is None


def test_a_short_id_of_two_data_sets_deletes_neither(alone, tmp_path):
    client = alone()
    dataset = client.post("/datasets", json=roads()).json()["id"]
    twin = dataset[:10] + "0" * 24
    (tmp_path / "data/datasets" / twin).mkdir()
    refused(client.delete(f"/datasets/{dataset[:10]}"), 409, dataset, twin)
    refused(client.get(f"/datasets/{dataset[:9]}"), 404)


def test_names_stay_in_their_team_and_need_the_scope_train(alone, tmp_path):
    client = alone()
    assert client.get("/whoami").json()["key"] is None
    ours = key(tmp_path, "--team", "grid")
    reader = key(tmp_path, "--team", "grid", "--scopes", "read", "--note", "night shift")
    theirs = key(tmp_path, "--team", "roads")
    dataset = client.post("/datasets?name=march", json=roads(), headers=ours).json()["id"]
    for reference in ("march", dataset[:10]):
        assert client.get(f"/datasets/{reference}", headers=reader).json()["id"] == dataset
        for method in ("PATCH", "DELETE"):
            for headers, status in ((reader, 403), (theirs, 404)):
                refused(client.request(method, f"/datasets/{reference}", json={"name": "x"}, headers=headers), status)
    assert client.post("/datasets?name=march", json=roads() | {"y": None}, headers=theirs).status_code == 201
    caller = client.get("/whoami", headers=reader).json()
    assert caller.pop("key") in reader["X-API-Key"]
    assert caller == {"note": "night shift", "team": "grid", "scopes": ["read"]}


def test_a_preview_names_the_options_of_each_guess_and_stores_nothing(stack, http):
    before = http.get("/datasets").json()
    series = b"time;set layout;b\n01/03/2024;61,5;0\n02/03/2024;;40,25\n"
    edges = b"from,to\nset layout,b\n"
    with Client(str(http.base_url)) as client:
        unread = client.preview(series=series, edges=edges)
        read = client.preview(series=series, edges=edges, day_first=True)
        table = client.preview(nodes=b"id,speed,label\nset layout,1.5,jam\nb,2,\n", edges=edges).readings
    assert unread.problem.options == ["day_first"] and unread.summary is None
    assert read.readings.columns == ["time", "set layout", "b"] and read.edges.rows == [["set layout", "b", 1]]
    assert read.readings.rows == [["2024-03-01T00:00:00", 61.5, 0], ["2024-03-02T00:00:00", None, 40.25]]
    named = {option for note in read.notes for option in note.options}
    assert named >= {"decimal", "directed"} and "layout" not in named
    assert table.rows == [["set layout", 1.5, "jam"], ["b", 2, None]] and table.targets == [2]
    refused(http.post("/datasets/preview", json=roads()), 422, "form")
    assert http.get("/datasets").json() == before


def test_the_command_takes_names_and_short_ids(http, trained, tmp_path):
    def run(*arguments, code=0):
        done = command(*arguments, "--url", http.base_url)
        assert done.exit_code == code, done.output
        return done.stdout

    (tmp_path / "a.csv").write_text("time,a,b\n01/03/2024,1.5,2\n02/03/2024,3,4\n")
    files = ("--series", tmp_path / "a.csv")
    run("datasets", "preview", *files, code=2)
    assert "2024-03-02" in run("datasets", "preview", *files, "--day-first")
    dataset = json.loads(run("datasets", "upload", *files, "--day-first", "--name", "two-days", "--json"))["id"]
    assert f"two-days {dataset}" in run("datasets", "show", dataset[:10])
    run("datasets", "delete", "two-days")
    run("datasets", "rename", trained["dataset"][:10], "ten-sensors")
    model = trained["model"]
    assert run("predict", model[:10], "ten-sensors") == run("predict", model, trained["dataset"][:10])
    job = json.loads(run("evaluate", model[:10], "ten-sensors", "--json"))
    assert (job["request"]["models"], job["request"]["dataset"]) == ([model], trained["dataset"])
    run("datasets", "rename", "ten-sensors", "")
    assert "team default" in run("whoami")
    run("certificate", model[:10], "--save", tmp_path)
    assert model in command("verify", tmp_path / "certificate.json", tmp_path / "model.safetensors").stdout
