"""The client against the real stack."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Batch, Data

import lipclient
import lipcore
from lipclient import checker
from lipcore.models.storage import from_bytes
from tests.samples import ROOT, npz, roads
from tests.servers import FOREVER

TRAFFIC = ROOT / "examples/traffic"
ASKED = {"tolerance": {"absolute": 2}, "limits": {"min": 35}, "explain": True}


def test_every_spelling_of_a_graph_is_one_data_set(client, tmp_path):
    document = roads()
    arrays = {name: np.array(value) for name, value in document.items()}
    np.savez(tmp_path / "roads.npz", **arrays)
    mixed = document | {"edges": [[one, other, 1] for one, other in document["edges"]], "y": pd.Series(document["y"])}
    spellings = [document, arrays, mixed, ROOT / "examples/roads.json", str(tmp_path / "roads.npz"), npz(**arrays)]
    assert len({client.upload(one).id for one in spellings}) == 1


@pytest.mark.parametrize(
    ("index", "weights", "directed"),
    [([[0, 1, 2, 1], [1, 0, 1, 2]], [2, 2, 3, 3], False), ([[0, 1], [1, 0]], [2, 3], True), ([[0], [1]], [1], True)],
)
def test_a_pyg_graph_is_read_as_the_library_reads_it(client, index, weights, directed):
    x = torch.rand(3, 2, requires_grad=True)
    data = Data(x=x, edge_index=torch.tensor(index), edge_weight=torch.tensor(weights).bfloat16(), note="mine")
    stored = client.upload(data)
    graph = lipcore.read_graph(data)
    assert (stored.directed, stored.edges) == (directed, len(graph.edges)) and graph.edges.directed == directed
    assert client.upload(Batch.from_data_list([data, data])).graphs == 2


def test_frames_and_arrays_are_read_as_their_files(client):
    speeds, edges = (pd.read_csv(TRAFFIC / name) for name in ("speeds.csv", "distances.csv"))
    timed = speeds.assign(time=pd.to_datetime(speeds["time"])).set_index("time")
    expected = client.upload(series=TRAFFIC / "speeds.csv", edges=TRAFFIC / "distances.csv").id
    assert client.upload(series=speeds, edges=edges).id == expected
    assert client.upload(series=timed, edges=edges.set_axis(range(7, 7 + len(edges)))).id == expected
    matrix = np.array([[0, 0.5, 0], [0.5, 0, 0.25], [0, 0.25, 0]])
    ids = [30, 10, 20]
    series = pd.DataFrame(np.arange(12.5, 24).reshape(4, 3), columns=ids)
    forms = [matrix, pd.DataFrame(matrix), pd.DataFrame(matrix, ids, ids)]
    (stored,) = {client.upload(series=series, edges=form).id for form in forms}
    assert (client.dataset(stored).node_ids, client.dataset(stored).edges) == (["30", "10", "20"], 2)


def test_new_readings_in_any_form_get_the_answer_of_the_json_api(client, stack, forecaster):
    hour = pd.read_csv(TRAFFIC / "last-hour.csv", index_col="time", parse_dates=True)
    x = hour.to_numpy()[..., None]
    times = [moment.isoformat() for moment in hour.index]
    request = {"model": forecaster.model, "x": x.tolist(), "timestamps": times, "nodes": ["km19", "km1"], **ASKED}
    expected = stack.http.post("/predict", json=request).json()
    earlier = hour.set_axis(hour.index - pd.Timedelta(hours=1))
    for data in (
        TRAFFIC / "last-hour.csv",
        hour[hour.columns[::-1]],
        pd.concat([earlier, hour]),
        hour.reset_index().melt("time", var_name="sensor", value_name="speed"),
        {"x": x, "timestamps": hour.index},
        {"x": torch.tensor(x), "timestamps": hour.index.to_numpy()},
    ):
        answer = client.predict(forecaster, data, nodes=["km19", "km1"], **ASKED)
        for name in ("predictions", "lower", "upper"):
            np.testing.assert_allclose(getattr(answer, name), expected[name], rtol=1e-6)
        assert answer.verdict.tolist() == expected["verdict"] and answer.timestamps == expected["timestamps"]
    whole = client.predict(forecaster, hour, edges=TRAFFIC / "distances.csv", nodes=["km19", "km1"])
    np.testing.assert_allclose(whole.predictions, expected["predictions"], rtol=1e-6)
    frame = answer.to_frame()
    assert list(frame["node"]) == ["km19"] * 3 + ["km1"] * 3 and list(frame["time"]) == expected["timestamps"] * 2
    assert list(frame["statistical_upper"]) == answer.statistical.upper.ravel().tolist()
    assert frame["matter_most"][3].startswith(expected["explain"]["node_ids"][1][0][0])


def test_a_gap_in_new_readings_is_never_filled_in_silence(client, classifier, forecaster):
    x = np.array(roads()["x"])
    hour = pd.read_csv(TRAFFIC / "last-hour.csv")
    x[3, 1] = np.nan
    with pytest.raises(lipclient.InputError, match="node 3"):
        client.predict(classifier, x)
    with pytest.raises(lipclient.InputError, match="faulty_range"):
        client.predict(classifier, np.ma.masked_invalid(x))
    covered = client.predict(classifier, np.ma.masked_invalid(x), tolerance={"faulty_range": [0, 100]})
    assert "1 missing reading" in " ".join(covered.warnings)
    filled = client.predict(forecaster, hour.drop(columns="km3"))
    assert "lacks 1 sensor(s), whose readings count as missing: ['km3']" in " ".join(filled.warnings)
    assert filled.filled.tolist() == [node == "km3" for node in filled.node_ids]


def test_a_node_table_is_matched_by_id_and_column_name(client, classifier):
    document = roads()
    table = pd.DataFrame(document["x"], document["node_ids"], document["feature_names"]).assign(age=1.5)
    answer = client.predict(classifier, table.iloc[::-1, ::-1])
    expected = client.predict(classifier)
    assert answer.node_ids == expected.node_ids[::-1] and "'age'" in " ".join(answer.warnings)
    np.testing.assert_allclose(answer.radius, expected.radius[::-1], rtol=1e-4)


def test_a_question_too_long_for_a_url_still_works(client, classifier):
    nodes = np.arange(120).repeat(30)
    answer = client.predict(classifier, np.array(roads()["x"]), nodes=nodes)
    assert answer.predictions.tolist() == client.predict(classifier).predictions[nodes].tolist()


def test_an_attack_is_waited_for_with_progress_and_replays(client, classifier):
    reports = []
    job = client.wait(client.start_attack(classifier, epsilons=[6], steps=10, nodes="all"), progress=reports.append)
    attacked = client.predict(classifier, np.array(roads()["x"]) + client.perturbations(job)["delta"][0])
    assert (attacked.predictions == roads()["y"]).mean() == job.result.curve[0]["attacked_accuracy"]
    assert reports and reports[-1].epsilon == 6
    client.delete_job(job)
    with pytest.raises(lipclient.NotFoundError):
        client.job(job)


def test_a_model_is_downloaded_checked_imported_promoted_and_deleted(client, classifier, forecaster):
    weights = client.weights(classifier)
    assert checker.check(client.signed_certificate(classifier), weights).startswith("Proven")
    assert client.certificate("client-roads").lipschitz_bound == lipcore.certify(from_bytes(weights)).lipschitz_bound
    assert json.loads(client.signing_keys())["keys"]
    first, second = (client.import_model(client.weights(one), name="client-copy") for one in (classifier, forecaster))
    assert client.model("client-copy").id == first.id
    assert client.promote("client-copy:2").id == client.model("client-copy").id == second.id
    client.delete_model("client-copy:1")
    assert [(one.name, one.version) for one in client.model(classifier).names] == [("client-roads", 1)]
    assert {first.id, second.id} <= {model.id for model in client.models()}
    with pytest.raises(lipclient.ConflictError, match=classifier.model):
        client.delete_dataset(classifier.dataset)


def test_a_wait_can_end_before_the_job_and_a_cancelled_job_raises(client, classifier):
    with pytest.raises(lipclient.WaitTimeoutError) as late:
        client.train(classifier.dataset, timeout=0.3, **FOREVER)
    assert client.cancel(late.value.job).status == "cancelled"
    with pytest.raises(lipclient.JobError, match="cancelled") as failed:
        client.wait(late.value.job.id)
    assert failed.value.job.finished


def test_a_refusal_carries_the_servers_explanation(client, classifier):
    with pytest.raises(lipclient.InputError, match="lipschitz_bound") as refusal:
        client.train(classifier.dataset, lipshitz_bound=1)
    assert refusal.value.status == 422 and refusal.value.request_id


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda client: client.upload(), "either"),
        (lambda client: client.upload(roads(), directed=True), "either"),
        (lambda client: client.upload(TRAFFIC / "speeds.csv"), "series"),
        (lambda client: client.upload(pd.DataFrame({"a": [1]})), "series="),
        (lambda client: client.upload(series="absent.csv"), "absent.csv"),
        (lambda client: client.upload(series=[[1, 2]]), "a list"),
        (lambda client: client.upload({"x": [[1]], "edge_weights": []}), "edge_weights"),
        (lambda client: client.upload({"x": [[1, 2], [3]], "edges": []}), "[Rr]ow"),
        (lambda client: client.upload({"x": [[object()]]}), "cannot be sent"),
        (lambda client: client.predict("client-roads", b"{broken"), "JSON"),
        (lambda client: client.predict("client-roads", [[1, 2]], reader={"decimal": "comma"}), "table"),
        (lambda client: client.delete_model("../datasets/d-1"), "slash"),
        (lambda client: client.model(".."), "slash"),
        (lambda client: client.model(None), "NoneType"),
    ],
)
def test_bad_input_is_explained(client, call, words):
    with pytest.raises(lipclient.InputError, match=words):
        call(client)
