"""Feeds over HTTP, in the client and in the command."""

import fcntl
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from lipclient import Client
from service.app import create_app
from service.http.keys import ApiKeys
from tests.samples import ROOT, corridor
from tests.servers import command, refused, train
from worker.config.settings import Settings
from worker.storage.backup import back_up, faults
from worker.storage.folder import DataFolder

DATA = corridor()
IDS = DATA["node_ids"]
TIMES = DATA["timestamps"]
TABLE = pd.DataFrame(DATA["x"][..., 0], pd.Index(TIMES, name="time"), IDS)
REQUEST = {"tolerance": {"absolute": 1}, "limits": {"min": 35}}


@pytest.fixture(scope="module", autouse=True)
def model(stack):
    options = {"window": 4, "horizon": 2, "lipschitz_bound": 3, "epochs": 10}
    return train(stack, name="live", graph=DATA | {"x": DATA["x"].tolist()}, **options)


@pytest.fixture
def feed(http):
    assert http.put("/feeds/road", json={"model": "live", **REQUEST}).status_code == 201
    # Deleting the feed ends its event stream, so a test that waits for an event in vain fails.
    watchdog = Timer(40, http.delete, ["/feeds/road"])
    watchdog.start()
    yield "/feeds/road"
    watchdog.cancel()
    http.delete("/feeds/road")


@pytest.fixture(scope="module")
def client(http):
    with Client(str(http.base_url)) as client:
        yield client


def poll(step, **replaced):
    return {"time": TIMES[step], "readings": TABLE.iloc[step].to_dict() | replaced}


def send(http, feed, **request):
    response = http.post(f"{feed}/readings", **request)
    assert response.status_code == 200, response.text
    return response.json()


def gauges(http, **request):
    lines = http.get("/metrics", **request).text.splitlines()
    return {
        line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines if line.startswith("lipserve_feed")
    }


def test_the_first_prediction_is_that_of_predict(http, feed):
    answers = [send(http, feed, json=poll(step)) for step in range(4)]
    request = {"model": "live", "x": DATA["x"][:4].tolist(), "timestamps": TIMES[:4], **REQUEST}
    assert [answer["prediction"] for answer in answers] == [None] * 3 + [http.post("/predict", json=request).json()]
    assert http.get(feed).json() == {name: value for name, value in answers[-1].items() if name != "remaining"}
    assert [(one["name"], one["polls"]) for one in http.get("/feeds").json()["items"] if one["name"] == "road"] == [
        ("road", 4)
    ]


def test_every_form_of_a_table_gives_the_same_state(http, feed):
    polls = [poll(step) for step in range(8)]
    text = TABLE[:8].to_csv()
    requests = [
        {"json": polls},
        {"json": {"polls": polls}},
        {"json": {"x": DATA["x"][:8].tolist(), "timestamps": TIMES[:8]}},
        {"content": text},
        {"files": {"readings": TABLE[:8].iloc[::-1, ::-1].to_csv(sep=";", decimal=",").encode("utf-16")}},
        {"files": {"readings": TABLE[:8].to_csv(index=False).encode()}, "params": {"start": TIMES[0]}},
    ]
    states = []
    for request in requests:
        http.delete(feed)
        http.put(feed, json={"model": "live", **REQUEST})
        states.append(send(http, feed, **request))
    assert states[0]["scores"]["labels"] == 56
    assert all(state[name] == states[0][name] for state in states for name in ("polls", "scores", "prediction"))


def test_callers_at_once_lose_no_poll(http, feed):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda step: send(http, feed, json=poll(step)), range(40)))
    together = http.get(feed).json()
    http.put("/feeds/other", json={"model": "live", **REQUEST})
    in_order = send(http, "/feeds/other", json=[poll(step) for step in range(40)])
    http.delete("/feeds/other")
    assert all(together[name] == in_order[name] for name in ("polls", "scores", "prediction"))


def test_events_and_gauges_tell_of_a_jam_and_a_silent_sensor(http, client, feed):
    jam = int(np.flatnonzero(TABLE.max(axis=1).rolling(4).max() < 25)[0]) + 1
    calm = int(np.flatnonzero(TABLE.min(axis=1).rolling(4).min() > 55)[0]) + 1
    send(http, feed, content=TABLE[calm - 4 : calm].set_axis(TIMES[:4]).to_csv())
    events = client.feed_events("road")
    first = next(event for event in events if event.kind == "verdict")
    assert first.data["changes"] == [{"node": node, "from": None, "to": "within"} for node in IDS]
    send(http, feed, content=TABLE[jam - 4 : jam].set_axis(TIMES[4:8]).drop(columns="n0").to_csv())
    verdict = next(event for event in events if event.kind == "verdict")
    sensor = next(events)
    worst = http.get(feed).json()["worst_verdicts"]["node"]
    assert verdict.data["changes"] == [{"node": node, "from": "within", "to": worst[node]} for node in IDS]
    assert {"node": "n0", "from": "ok", "to": "silent"} in sensor.data["changes"]
    assert next(client.feed_events("road", after=verdict.id)) == sensor
    values = gauges(http)
    assert values['lipserve_feed_verdicts{feed="road",verdict="undecided"}'] == [*worst.values()].count("undecided")
    assert values['lipserve_feed_verdicts{feed="road",verdict="within"}'] == 0
    assert (
        values['lipserve_feed_silent_sensors{feed="road"}'] == 1
        and values['lipserve_feed_mae{feed="road",output="0"}'] > 5
    )
    http.delete(feed)
    assert list(events) == [] and not any('"road"' in name for name in gauges(http))


def test_promtool_accepts_the_gauges_and_the_example_rules(http, feed, program):
    send(http, feed, content=TABLE[:8].to_csv())
    promtool = program("promtool")
    subprocess.run([promtool, "check", "metrics"], input=http.get("/metrics").content, check=True)
    subprocess.run([promtool, "check", "rules", "alerts.yml"], cwd=ROOT / "examples/prometheus", check=True)
    subprocess.run([promtool, "test", "rules", "alerts-test.yml"], cwd=ROOT / "examples/prometheus", check=True)
    used = set(re.findall(r"lipserve_feed_\w+", (ROOT / "examples/prometheus/alerts.yml").read_text()))
    assert used <= {name.partition("{")[0] for name in gauges(http)}


def test_a_name_follows_its_promotion_and_the_scores_start_again(stack, http, feed, model):
    send(http, feed, content=TABLE[:120].to_csv())
    dataset = http.post(f"{feed}/dataset")
    assert dataset.status_code == 201 and dataset.json()["snapshots"] == 120
    newer = train(stack, name="live", init="live", dataset=dataset.json()["id"], epochs=1, promote=True)
    state = http.get(feed).json()
    assert state["prediction"]["model"] == newer["model"] and (state["polls"], state["scores"]["labels"]) == (120, 0)
    assert send(http, feed, json=poll(120))["scores"]["labels"] == 8
    assert http.post("/models/live/rollback").status_code == 200
    refused(http.delete(f"/models/{model['model']}"), 409, "feed 'road'")
    assert http.delete(f"/models/{newer['model']}").status_code == 204


def test_refusals(http, feed, trained):
    refused(http.put("/feeds/a b", json={"model": "live"}), 422, "name")
    refused(http.put("/feeds/x", json={}), 422, "names no model")
    refused(http.put("/feeds/x", json={"model": "roads"}), 422, "node_classification", "a feed takes a forecast")
    refused(http.put("/feeds/x", json={"model": "live", "tolerence": {}}), 422, "Did you mean 'tolerance'")
    refused(http.put("/feeds/x", json={"model": "live", "keep_polls": 10**6}), 422, "LIPSERVE_MAX_FEED_POLLS")
    refused(http.post("/feeds/x/readings", json=poll(0)), 404, "There is no feed 'x'")
    refused(http.get("/feeds/x/events"), 404, "There is no feed")
    refused(http.post(f"{feed}/dataset"), 422, "holds 0 poll(s)")
    refused(http.post(f"{feed}/readings", json=[]), 422, "Send at least one")
    refused(http.post(f"{feed}/readings", json=[poll(0), poll(1, n3="x")]), 422, "polls[1].readings['n3'] has 'x'")
    refused(http.post(f"{feed}/readings", json=poll(0) | {"model": "live"}), 422, "Unknown field of a poll 'model'")
    refused(http.post(f"{feed}/readings", content=TABLE[:5].to_csv(index=False)), 422, "no times", "start")
    assert http.get(feed).json()["polls"] == 0


def test_a_backup_has_the_feed_needs_no_redis_and_keeps_teams_apart(stack, http, feed, tmp_path):
    expected = send(http, feed, content=TABLE[:9].to_csv())
    back_up(DataFolder(stack.data_dir), tmp_path / "copy")
    folder = DataFolder(tmp_path / "copy")
    keys = ApiKeys(folder)
    own, sender, other = (
        {"X-API-Key": keys.create(team, scopes)[1]}
        for team, scopes in (("default", ["read", "train"]), ("default", ["predict"]), ("other", ["read", "predict"]))
    )
    with TestClient(create_app(Settings(data_dir=folder.root, redis_url=f"unix://{tmp_path}/absent"))) as copy:
        assert copy.get(feed, headers=own).json()["prediction"] == expected["prediction"]
        assert send(copy, feed, json=poll(9), headers=sender)["polls"] == 10
        assert copy.delete(feed, headers=sender).status_code == 403
        assert copy.post(f"{feed}/readings", json=poll(10), headers=other).status_code == 404
        assert gauges(copy, headers=own)['lipserve_feed_polls{feed="road"}'] == 10 and not gauges(copy, headers=other)
    back_up(folder, tmp_path / "damaged")
    for database in tmp_path.glob("damaged/feeds/*/feed.sqlite"):
        database.write_bytes(database.read_bytes()[:6000])
    with (tmp_path / "damaged/feeds/another.host").open("w") as claim:
        fcntl.flock(claim, fcntl.LOCK_SH)
        assert "on another host" in "".join(faults(DataFolder(tmp_path / "damaged")))
    assert "The feed 'road' cannot be read" in "".join(faults(DataFolder(tmp_path / "damaged")))


def test_the_command(http, tmp_path, monkeypatch):
    monkeypatch.setenv("LIPSERVE_URL", str(http.base_url))
    TABLE[:20].assign(n2=33.0).to_csv(tmp_path / "history.csv")
    (tmp_path / "limits.csv").write_text("sensor,min\nn1,99\n")
    made = command("feed", "set", "cli", "live", "--tolerance", 1, "--min", 1, "--limits", tmp_path / "limits.csv")
    assert made.exit_code == 0 and "There is no prediction." in made.stdout, made.output
    played = command("feed", "replay", "cli", tmp_path / "history.csv", "--interval", 0)
    assert "1 node(s) outside: n1." in played.stdout and "Stuck: n2." in played.stdout, played.output
    assert json.loads(command("feed", "show", "cli", "--json").stdout)["polls"] == 20
    assert "cli " in command("feed").stdout and command("feed", "dataset", "cli").stdout.startswith("d-")
    assert command("feed", "delete", "cli").exit_code == 0 and command("feed", "show", "cli").exit_code == 3


def test_a_grids_table_is_checked_like_a_schedule(http, grid):
    assert http.put("/feeds/grid", json={"model": grid}).status_code == 201
    for column, cell, words in (("P (MW)", "-500", "no numbers for p_mw"), ("p_mw", "-500 MW", "without units")):
        table = f"time,bus,{column},q_mvar\n{TIMES[0]},2,{cell},-9\n{TIMES[0]},3,{cell},-14\n"
        response = http.post("/feeds/grid/readings", content=table)
        assert response.status_code == 422 and words in response.text
    state = send(http, "/feeds/grid", content=f"time,bus,p_mw,vm_pu\n{TIMES[0]},2,-31,1.02\n")
    assert state["polls"] == state["scores"]["labels"] == 1 and state["advanced"] == state["received"]
    assert gauges(http)['lipserve_feed_advanced_timestamp_seconds{feed="grid"}'] > 0
    http.delete("/feeds/grid")
