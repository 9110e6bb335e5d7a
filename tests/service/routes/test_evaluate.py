"""Back-tests and promotions, through the API, the client and the command."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest

import lipcore
from lipclient import Client, ConflictError
from lipcore.models.storage import to_bytes
from service.http.keys import ApiKeys
from tests.grids import case_file, grid_model, table
from tests.samples import corridor, npz
from tests.servers import command, refused, train, work_on
from worker.storage.folder import DataFolder
from worker.storage.models import Models
from worker.storage.names import Cause

SERIES = corridor(150, nodes=4)
PAST = SERIES | {"x": SERIES["x"][:100], "timestamps": SERIES["timestamps"][:100]}
OPTIONS = {"window": 3, "horizon": 2, "lipschitz_bound": 3, "epochs": 2, "hidden": [4]}


@pytest.fixture(scope="module")
def model():
    return lipcore.fit(PAST, lipcore.Options(**OPTIONS), device="cpu")


def biased(model, by):
    return replace(model, output_units=replace(model.output_units, offset=model.output_units.offset + by))


@pytest.fixture(scope="module")
def client(http):
    with Client(str(http.base_url)) as client:
        yield client


def test_a_back_test_by_the_command_from_a_table_with_no_edges(client, http, model, tmp_path):
    versions = [replace(model, file_options={"missing_value": -1}), biased(model, 5)]
    for version in versions:
        client.import_model(to_bytes(version), dataset=PAST, name="back-test")
    speeds = SERIES["x"][100:].copy()
    speeds[20, 1] = -1
    rows = [[time, *row] for time, row in zip(SERIES["timestamps"][100:], speeds[..., 0].tolist(), strict=True)]
    (tmp_path / "week.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in [["time", *SERIES["node_ids"]], *rows])
    )
    (tmp_path / "limits.csv").write_text("sensor;min\nn2;55,5\n")
    limits = ("--min", 40, "--limits", tmp_path / "limits.csv")
    url = ("--url", client.url)
    run = command("evaluate", "back-test", "back-test:2", tmp_path / "week.csv", *limits, "--json", *url)
    assert run.exit_code == 0, run.output
    job = json.loads(run.stdout)
    data = SERIES | {"x": speeds, "missing": speeds == -1, "timestamps": SERIES["timestamps"][100:]}
    expected = lipcore.evaluate(
        versions, data, limits={"min": 40, "nodes": {"n2": {"min": 55.5}}}, training_data=PAST, device="cpu"
    )
    result = job["result"]
    assert [scores["model"] for scores in result["models"]] == [client.model(f"back-test:{n}").id for n in (1, 2)]
    pairs = zip(
        [*result["models"], *result["baselines"].values()],
        [*expected.models, *expected.baselines.values()],
        strict=True,
    )
    for served, own in pairs:
        assert served["metrics"]["mae"] == pytest.approx(own.metrics["mae"])
        assert (served["alarms"], served["seen"], served["coverage"]) == (own.alarms, 0, own.coverage)

    by_step = list(
        csv.DictReader(io.StringIO(command("jobs", "wait", job["id"], "--by", "step", "--csv", *url).stdout))
    )
    assert [(row["model"], row["step"]) for row in by_step[1:3]] == [("back-test", "step 2"), ("back-test:2", "step 1")]
    assert float(by_step[1]["mae"]) == result["models"][0]["metrics"]["per_output"][1]["mae"]
    assert "false_alarms" in command("jobs", "show", job["id"], *url).stdout

    last = client.series(job["id"], "n1").outputs[1]
    assert (last.name, last.times[0], last.truth[16]) == ("step 2", "2024-03-02T02:00:00", None)
    np.testing.assert_allclose(last.predictions, expected.series.predictions[:, :, 1, 1], rtol=1e-6)
    refused(http.get(f"/jobs/{job['id']}/series?node=n9"), 404, "'n9'")
    asked = {"models": ["back-test"], "dataset": result["dataset"]}
    refused(http.post("/evaluate", json=asked | {"models": "back-test"}), 422, "a list")
    refused(http.post("/evaluate", json=asked | {"models": ["nobody"]}), 404, "nobody")
    refused(http.post("/evaluate", json=asked | {"start": "2031-01-01"}), 422, "leaves no snapshot")


def test_a_grid_is_back_tested_at_its_buses_and_branches(client, tmp_path):
    client.import_model(to_bytes(grid_model()), dataset=client.upload(grid=case_file()), name="tested-grid")
    (tmp_path / "loads.csv").write_bytes(table(1, 2))
    run = command("evaluate", "tested-grid", tmp_path / "loads.csv", "--ratings", "8=5", "--csv", "--url", client.url)
    assert run.exit_code == 0, run.output
    rows = list(csv.DictReader(io.StringIO(run.stdout)))
    assert [(row["model"], row["target"]) for row in rows[:3]] == [
        ("tested-grid", name) for name in ("vm_pu", "va_degree", "mva")
    ]
    assert int(rows[2]["hits"]) >= 2 and rows[-1]["model"] == "dc_power_flow"


def test_only_a_better_version_that_answers_the_same_requests_is_promoted(stack, client, model):
    client.import_model(to_bytes(biased(model, 30)), dataset=PAST, name="careful")
    dataset = client.upload(SERIES).id
    flags = ["--window", 3, "--horizon", 2, "--bound", 3, "--epochs", 2, "--hidden", 4, "--url", client.url]
    run = command("train", dataset, "--name", "careful", "--promote-if-better", "--json", *flags)
    better = json.loads(run.stdout)["result"]
    promotion = better["promotion"]
    assert (better["current"], promotion["previous_version"], promotion["labels"]) == (True, 1, 4 * (2 * 30 - 1))
    assert promotion["metrics"]["rmse"] < promotion["previous_metrics"]["rmse"]
    other = train(stack, dataset=dataset, name="careful", promote="if_better", **OPTIONS | {"horizon": 1})
    assert not other["current"] and "the horizon changed from 2 to 1" in other["promotion"]["reason"]

    assert "the horizon changed from 2 to 1" in command("models", "promote", "careful:3", "--url", client.url).stderr
    with pytest.raises(ConflictError, match="not the current version"):
        client.roll_back("careful:2")
    assert "version 2 again" in command("models", "rollback", "careful:3", "--url", client.url).stdout
    assert client.roll_back("careful").version == 1
    with pytest.raises(ConflictError, match="no earlier promotion"):
        client.roll_back("careful")
    history = [(entry.how, entry.previous_version, entry.version) for entry in client.promotions("careful")]
    assert history == [
        ("rollback", 2, 1),
        ("rollback", 3, 2),
        ("promote", 2, 3),
        ("if_better", 1, 2),
        ("import", None, 1),
    ]
    assert "if_better" in command("models", "history", "careful", "--url", client.url).stdout


def test_the_history_names_the_key_and_a_waiting_evaluation_keeps_its_models(alone, model):
    api = alone()
    key, secret = ApiKeys(api.app.state.context.folder).create("default", ["read", "train"])
    api.headers["Authorization"] = f"Bearer {secret}"
    dataset = api.post("/datasets", content=npz(**PAST)).json()["id"]
    api.post(f"/models?name=keyed&dataset={dataset}", content=to_bytes(model))
    job = work_on(
        api, api.post("/train", json={"dataset": dataset, "name": "keyed", "promote": True, **OPTIONS, "window": 2})
    )
    result = api.get(f"/jobs/{job}").json()["result"]
    assert result["current"] and "the window changed from 3 to 2" in result["warnings"][-1]
    history = api.get("/models/keyed/promotions").json()["items"]
    assert [(entry["how"], entry["by"], entry["job"]) for entry in history] == [
        ("train", key["id"], job),
        ("import", key["id"], None),
    ]

    waiting = api.post("/evaluate", json={"models": ["keyed", "keyed:1"], "dataset": dataset}).json()["id"]
    refused(api.delete("/models/keyed:1"), 409, waiting)
    refused(api.get(f"/jobs/{waiting}/series?node=n0"), 409, "queued")
    api.post(f"/jobs/{waiting}/cancel")
    assert api.delete("/models/keyed:1").status_code == 204
    refused(api.post("/models/keyed/rollback"), 409, "version 1, which was deleted")


def test_a_promotion_is_decided_against_the_version_that_it_replaces_and_only_once(model, tmp_path):
    models = Models(DataFolder(tmp_path))
    for offset in (1, 2):
        models.add(biased(model, offset), {"dataset": None}, name="raced", promote=False, by=None)
    models.publish(model, job="j-1", dataset="d-1", extra={})
    compared = []

    def decide(previous, _):
        compared.append(previous.number)
        models.promote("raced:2", by=None)
        return {"promoted": previous.number == 1, "reason": "Better than version 1 alone."}

    results = [models.result("j-1", name="raced", decide=decide, cause=Cause("if_better", None)) for _ in range(2)]
    assert compared == [1, 2] and results[0] == results[1]
    assert (results[0]["version"], results[0]["current"], results[0]["promotion"]["promoted"]) == (3, False, False)
