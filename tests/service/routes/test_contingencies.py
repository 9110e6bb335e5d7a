"""A `power_flow` model through the service: training, predictions, the contingency job, the client and the command."""

import csv
import io
import json

import numpy as np
import pytest

import lipcore
from lipclient import Client, answers
from lipcore.models.storage import from_bytes
from tests.grids import TWO_PERCENT, case_file, readings, schedule, table
from tests.servers import command, refused

RELATIVE = ("--relative", "p_mw=0.02,q_mvar=0.02")


@pytest.fixture(scope="module")
def client(http):
    with Client(str(http.base_url)) as connected:
        yield connected


@pytest.fixture(scope="module")
def model(http, grid):
    return from_bytes(http.get(f"/models/{grid}/weights").content)


@pytest.fixture
def lipserve(http, grid, tmp_path):
    def run(name, *arguments, loads=()):
        (tmp_path / "schedule.csv").write_bytes(table(*loads))
        schedule_file = [tmp_path / "schedule.csv"] if loads else []
        return command(name, grid, *schedule_file, *arguments, "--url", http.base_url)

    return run


def test_a_prediction_has_branches_and_the_physical_proof(http, grid, model):
    request = {"outages": ["3"], "tolerance": TWO_PERCENT, "prove": True}
    answer = http.post("/predict", json={"model": grid, **request}).raise_for_status().json()
    answers.Prediction.model_validate(answer)
    expected = lipcore.predict(model, **request)
    assert answer["physical"]["lower"] == expected.physical.lower.tolist()
    for branches in (answer["branches"], answer["physical"]["branches"]):
        assert (branches["from"][5], branches["to"][5], branches["verdict"][5]) == ("2", "6", "outside")
        assert branches["rating"][6] is None and branches["mva"][2] == 0
    refused(http.post("/predict", json={"model": grid, "outages": ["8"]}), 422, "cut off: '7'")


def test_other_models_refuse_outages(http, trained):
    for path, fields in (("/predict", {"outages": ["1"]}), ("/predict", {"prove": True}), ("/contingencies", {})):
        refused(http.post(path, json={"model": "roads", **fields}), 422, "needs a power_flow model")
    refused(http.get("/certificate/roads?outages=1"), 422, "needs a power_flow model")


def test_kserve_answers_with_the_tensors_that_it_lists(http, grid, model):
    listed = {tensor["name"]: tensor for tensor in http.get(f"/v2/models/{grid}").json()["outputs"]}
    inputs = [{"name": "outages", "shape": [1], "datatype": "BYTES", "data": ["6"]}]
    request = {"inputs": inputs, "parameters": {"prove": True, "limits_branches": '{"7": {"max": 1}}'}}
    outputs = {one["name"]: one for one in http.post(f"/v2/models/{grid}/infer", json=request).json()["outputs"]}
    assert all(listed[name]["datatype"] == output["datatype"] for name, output in outputs.items())
    assert outputs["branches_mva"]["data"] == lipcore.predict(model, outages=["6"]).branches.mva.tolist()
    assert outputs["physical_branches_verdict"]["data"][6] == "outside"


def test_the_other_routes_work_or_refuse(http, grid, alone):
    refused(http.post("/attack", json={"model": grid, "epsilons": [1]}), 422, "use prove")
    refused(http.post("/train", json={"init": grid}), 422, "Leave init out")
    refused(http.get(f"/models/{grid}/split"), 422, "no split")
    other = alone()
    imported = other.post("/models?name=copy", content=http.get(f"/models/{grid}/weights").content).json()
    assert imported["lipschitz_bound"] == http.get(f"/certificate/{grid}").json()["lipschitz_bound"]
    sent = {"x": schedule().tolist(), "feature_names": readings([])["feature_names"]}
    assert other.post("/predict", json={"model": "copy", **sent}).json()["branches"]["ids"][0] == "1"


@pytest.mark.parametrize("prove", [True, False])
def test_every_kind_of_input_gives_the_librarys_rows(client, grid, model, prove):
    x = np.stack([schedule() * [0.8, 0.8, 1], schedule()])
    backward = readings(x[:, ::-1]) | {"node_ids": list("7654321")}
    options = {"tolerance": TWO_PERCENT, "prove": prove, "contingencies": [["3"], ["8"]]}
    gap = table(0.8, 1).replace(b",3,-45,", b",3,,")
    for data in (gap, backward) if prove else (None,):
        result = client.contingencies(grid, data, progress=False, **options)
        assert result.model_dump()["rows"] == lipcore.contingencies(model, data, **options).rows
    listed = next(client.jobs())
    assert listed.result.rows is None and listed.result.counts == result.counts and "input" not in listed.request


def test_a_form_that_is_sent_twice_is_one_job(stack, http, grid):
    def send(loads):
        files = {"readings": table(loads), "limits": b"bus,vm_pu_min\n7,1.05\n"}
        query = {"model": grid, "outages": "1", "contingencies": "[]"}
        return http.post("/contingencies", params=query, files=files, headers={"Idempotency-Key": "grid"})

    job = send(1).json()["id"]
    assert send(1).json()["id"] == job
    refused(send(0.9), 422, "Idempotency-Key")
    [row] = stack.finished(job)["result"]["rows"]
    assert (row["outages"], row["status"]) == (["1"], "violated")
    assert row["violations"][0].keys() >= {"bus", "limit", "lower", "upper"} and "branch" not in row["violations"][0]


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"contingencies": [["99"]]}, 422, "no branch '99'"),
        ({"outages": ["8"]}, 422, "splits the grid"),
        ({"nodes": ["1"]}, 422, "nodes"),
        ({"x": [[1.0]], "feature_names": ["p_mw"], "node_ids": ["99"]}, 422, "99"),
        ({"x": [[[-9.0]]] * 25_000, "feature_names": ["p_mw"], "node_ids": ["2"]}, 413, "225,000 rows"),
    ],
)
def test_a_job_that_would_fail_is_refused(http, grid, fields, status, words):
    refused(http.post("/contingencies", json={"model": grid, **fields}), status, words)


def test_the_command_checks_that_every_row_is_proven_secure(lipserve):
    broken = lipserve("contingencies", *RELATIVE, "--check", "--allow-islanded", "--csv")
    rows = list(csv.DictReader(io.StringIO(broken.stdout)))
    assert broken.exit_code == 7 and rows[0]["status"] == "violated" and "tap control" in rows[0]["scope"]
    light = lipserve("contingencies", *RELATIVE, "--check", loads=[0.8])
    assert light.exit_code == 7 and "--allow-islanded" in light.stderr and "cuts off bus 7" in light.stdout
    assert "reactive limits" in " ".join(light.stderr.split())
    listed = ("--contingencies", "3,8,1+5", "--check", "--allow-islanded")
    assert lipserve("contingencies", *RELATIVE, *listed, loads=[0.8]).exit_code == 0
    assert lipserve("contingencies", *listed, "--no-prove", loads=[0.8]).exit_code == 7


def test_predict_checks_the_branches_and_the_proof_too(lipserve, tmp_path):
    assert lipserve("predict", *RELATIVE, "--prove", "--check").exit_code == 0
    overloaded = lipserve("predict", "--ratings", "8=5", "--check", "--branches", "--csv")
    assert overloaded.exit_code == 7 and '"8","6","7",True,5.0' in overloaded.stdout
    unproven = lipserve("predict", "--l2", "0.0001", "--prove", "--check")
    assert unproven.exit_code == 7 and "NOT proven" in unproven.stderr
    (tmp_path / "gap.csv").write_text("bus,p_mw,q_mvar\n3,,-14\n5,-40,-12\n")
    assert lipserve("predict", tmp_path / "gap.csv", "--check").exit_code == 7
    (tmp_path / "gap.csv").write_bytes(table(0.15).replace(b",3,-6.75,", b",3,,"))
    unfamiliar = lipserve("predict", tmp_path / "gap.csv", "--check", "--allow-unfamiliar", "--max", "vm_pu=1.2")
    assert unfamiliar.exit_code == 7 and "unfamiliar:" in unfamiliar.stderr and "outside" not in unfamiliar.stdout
    assert json.loads(lipserve("predict", "--outages", "1,5", "--json").stdout)["branches"]["from"][0] == "1"


def test_the_certificate_of_an_outage_verifies_offline(lipserve, tmp_path):
    assert "branch(es) 6 out" in " ".join(lipserve("certificate", "--outages", "6", "--save", tmp_path).stdout.split())
    checked = command("verify", tmp_path / "certificate.json", tmp_path / "model.safetensors")
    assert checked.exit_code == 0 and "['6'] out" in checked.stdout


def test_a_grid_with_another_schedule_stands_in_for_the_cases(client, grid):
    heavier = case_file().replace(b"\n3 1 45 14", b"\n3 1 50 14")
    x = schedule()
    x[2, 0] = -50
    expected = client.predict(grid, readings(x)).predictions
    assert np.array_equal(client.predict(grid, grid=heavier).predictions, expected)
    partial = b"bus,p_mw,q_mvar\n2,-30,-9\n5,-40,-12\n"
    assert np.array_equal(client.predict(grid, partial, dataset=client.upload(grid=heavier)).predictions, expected)
