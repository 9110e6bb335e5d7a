"""The `lipserve` command against the real stack."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from benchmarks.stack import free_port
from lipclient import transport
from tests.samples import ROOT, communities, molecules
from tests.servers import command

HOUR = ROOT / "examples/traffic/last-hour.csv"
FOREVER = ("--bound", 1, "--epochs", 1_000_000, "--patience", 1_000_000)


@pytest.fixture(autouse=True)
def _in_a_shell(client, monkeypatch, tmp_path):
    monkeypatch.setenv("LIPSERVE_URL", client.url)
    monkeypatch.chdir(tmp_path)


def run(*arguments, code=0):
    result = command(*arguments)
    assert result.exit_code == code, (result.output, result.exception)
    return result


def rows(*arguments, **options):
    return list(csv.DictReader(io.StringIO(run(*arguments, "--csv", **options).stdout)))


def test_a_german_spreadsheet_leads_to_a_forecast_by_following_the_messages(tmp_path):
    names = ["Köln Süd", "=cmd()", "007", "Ring, Ost"]
    times = pd.date_range("2025-03-10", periods=300, freq="15min")
    table = pd.MultiIndex.from_product([times.strftime("%d.%m.%Y %H:%M"), names], names=["Zeit", "Messstelle"])
    readings = pd.DataFrame(np.random.default_rng(0).normal(90, 3, (1200, 2)).round(1), table, ["Tempo", "Fluss"])
    saved = {"sep": ";", "decimal": ",", "encoding": "cp1252"}
    readings.to_csv("messung.csv", **saved)
    readings.tail(56).to_csv("neu.csv", **saved)
    pd.DataFrame({"von": names[:-1], "nach": names[1:], "km": [1.2, 0.4, 2.2]}).to_csv("netz.csv", index=False, **saved)

    assert "--series" in run("train", "messung.csv", "netz.csv", code=2).stderr
    train = ("train", "--series", "messung.csv", "--edges", "netz.csv", "--bound", 2, "--epochs", 1)
    refusal = run(*train, code=2).stderr
    assert "4 nodes" in refusal and "set --decimal point" in refusal and "--forecast" in refusal
    trained = run(*train, "--name", "koeln", "--target", "Tempo", "--horizon", 2)
    assert "forecast of 2 step(s)" in trained.stdout and "\x1b" not in trained.output

    ask = ("predict", "koeln", "neu.csv", "--tolerance", "Tempo=3", "--nodes", '007,=cmd(),"Ring, Ost",Köln Süd')
    run(*ask, "--output", "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", encoding="utf-8-sig", dtype=str)
    assert list(written["node"][::2]) == ["007", "'=cmd()", "Ring, Ost", "Köln Süd"]
    assert list(map(float, written["lower"])) == np.ravel(json.loads(run(*ask, "--json").stdout)["lower"]).tolist()


def test_digits_are_ids_where_there_are_ids_and_else_positions(client, tmp_path):
    graph = communities()
    np.savez("plain.npz", **graph)
    np.savez("named.npz", **graph, node_ids=np.arange(90)[::-1].astype(str))
    model = json.loads(run("train", "plain.npz", "--bound", 3, "--epochs", 5, "--json").stdout)["result"]["model"]
    radius = client.predict(model).radius
    for file, position in (("plain.npz", 7), ("named.npz", 82)):
        (row,) = rows("predict", model, file, "--nodes", 7)
        assert (row["node"], float(row["radius"])) == ("7", radius[position])
    (row,) = rows("attack", model, "--epsilons", 1, "--steps", 2, "--method", "pgd", "--nodes", "0,1,2,3")
    assert float(row["certified_accuracy"]) <= float(row["attacked_accuracy"]) in (0, 0.25, 0.5, 0.75, 1)
    pooled = client.train(molecules(), lipschitz_bound=5, epochs=1).model
    assert [row["node"] for row in rows("predict", pooled, "--nodes", "3,1")] == ["3", "1"]


def test_json_is_the_answer_of_the_api(stack, classifier, forecaster):
    for model in (classifier.model, forecaster.model):
        expected = stack.http.post("/predict", json={"model": model, "tolerance": {"l2": 1}, "explain": True}).json()
        assert json.loads(run("predict", model, "--l2", 1, "--explain", "--json").stdout) == expected
        assert json.loads(run("certificate", model, "--json").stdout) == stack.http.get(f"/certificate/{model}").json()


def test_check_exits_by_the_verdicts(forecaster):
    ask = ("predict", forecaster.model, HOUR, "--check", "--tolerance", 2)
    assert {row["verdict"] for row in rows(*ask, "--min", -100)} == {"within"}
    assert "outside" in run(*ask, "--min", 35, code=7).stdout
    assert "--min" in run(*ask, code=2).stderr


def test_a_saved_certificate_verifies_until_it_is_changed(classifier, tmp_path):
    saved = run("certificate", classifier.model, "--save", "my audit")
    assert "Nothing is promised" in " ".join(saved.stdout.split()) and "'my audit/keys.json'" in saved.stderr
    verify = ("verify", "my audit/certificate.json", "my audit/model.safetensors", "--key", "my audit/keys.json")
    assert json.loads(run(*verify, "--json").stdout)["signer"]
    weights = tmp_path / "my audit/model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\1")
    assert json.loads(run(*verify, "--json", code=1).stdout)["proven"] is False


def test_stored_things_are_listed_shown_and_deleted(classifier, forecaster):
    assert any("client-roads:1*" in row["name"] for row in rows("models", "--limit", 0))
    assert "each node's usual value" in run("models", "show", "client-roads").stdout
    for model in (classifier.model, forecaster.model):
        run("models", "download", model, "weights")
        imported = run("models", "import", "weights", "--name", "shell-copy")
    assert "lipserve models promote shell-copy:2" in imported.stdout
    assert "version 2" in run("models", "promote", "shell-copy:2").stdout
    run("models", "delete", "shell-copy:1")
    run("models", "show", "shell-copy:1", code=3)
    dataset = json.loads(run("datasets", "upload", "--series", HOUR, "--ignore", "km1,km3", "--json").stdout)["id"]
    assert "8 nodes" in run("datasets", "show", dataset).stdout and rows("datasets", "--limit", 1)[0]["id"] == dataset
    run("datasets", "delete", dataset)
    run("datasets", "show", dataset, code=3)


def test_a_job_outlives_its_wait(classifier):
    job = run("train", classifier.dataset, *FOREVER, "--no-wait").stdout.strip()
    assert f"lipserve jobs cancel {job}" in run("jobs", "wait", job, "--timeout", 0.1, code=6).stderr
    run("jobs", "cancel", job)
    assert "cancelled" in run("jobs", "wait", job, code=1).stderr and "cancelled" in run("jobs", "show", job).stdout
    assert [(row["id"], row["status"]) for row in rows("jobs", "--limit", 1)] == [(job, "cancelled")]
    run("jobs", "delete", job)
    run("jobs", "show", job, code=3)


def test_a_terminal_gets_a_bar_and_ctrl_c_leaves_the_job_running(client, classifier):
    ours, theirs = pty.openpty()
    # A shell starts its background jobs with Ctrl-C ignored, and Python would keep it so.
    start = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); s.alarm(120); import lipclient.__main__"
    arguments = [sys.executable, "-c", start, "train", classifier.dataset, *map(str, FOREVER)]
    shown = b""
    with subprocess.Popen(arguments, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}) as process:
        os.close(theirs)
        while b"loss" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    job = next(client.jobs())
    client.cancel(job)
    assert (process.returncode, job.status) == (130, "running") and f"jobs wait {job.id}".encode() in shown


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["train"], 2, "--series"),
        (["train", "--series", "absent.csv"], 2, "absent.csv"),
        (["train", "--series", HOUR, "--bound", "tight"], 2, "a number or auto"),
        (["train", "--series", HOUR, "--bound", "-1"], 2, "--lipschitz-bound is -1"),
        (["predict", "absent"], 3, "`lipserve models`"),
        (["predict", "client-roads", "--json", "--csv"], 2, "Choose one"),
        (["predict", "client-roads", "-o", "no/folder.csv"], 2, "folder that exists"),
        (["predict", "client-roads", "--nodes", "nowhere"], 2, "nowhere"),
        (["attack", "client-roads"], 2, "--epsilons 1,2,5"),
    ],
)
def test_a_mistake_gets_a_remedy_and_its_exit_code(arguments, code, words, classifier):
    assert words in run(*arguments, code=code).stderr


def test_a_service_that_is_not_running_is_exit_code_5(monkeypatch):
    monkeypatch.setattr(transport, "_FIRST_PAUSE", 0)
    assert "lipserve up" in run("jobs", "--url", f"127.0.0.1:{free_port()}", code=5).stderr
