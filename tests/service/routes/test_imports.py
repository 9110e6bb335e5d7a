import json

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from fastapi.testclient import TestClient
from torch_geometric.nn import GCN, GCNConv, GraphSAGE, Linear, global_add_pool

from lipclient import checker
from lipcore.models.storage import metadata_text
from service.app import create_app
from tests.samples import communities, molecules, roads
from tests.servers import refused, train
from worker.config.settings import Settings

GRAPH = communities()


@pytest.fixture
def elsewhere(tmp_path):
    """A second service, whose Redis is down: an import needs none."""
    with TestClient(create_app(Settings(data_dir=tmp_path, redis_url=f"unix://{tmp_path}/none"))) as client:
        yield client


@pytest.fixture(scope="module")
def state():
    torch.manual_seed(0)
    return safetensors.torch.save(GCN(4, 8, 2, 3).state_dict())


def test_a_pyg_model_is_imported_certified_hardened_and_attacked(stack, http, state):
    form = {"files": {"weights": state}, "data": {"description": '{"model": "GCN"}', "name": "theirs"}}
    first = http.post("/models", **form)
    assert first.status_code == 201 and http.get(first.headers["location"]).json()["imported"]
    assert checker.check(http.get("/certificate/theirs").content, http.get("/models/theirs/weights").content)
    assert len(http.post("/predict", json={"model": "theirs", "graph": GRAPH}).json()["radius"]) == 90
    for route, body in (("/predict", {"model": "theirs"}), ("/train", {"init": "theirs"})):
        refused(http.post(route, json=body), 422, "without a data set")

    form["data"]["dataset"] = http.post("/datasets", json=GRAPH).json()["id"]
    again = http.post("/models", **form).json()
    certificate = http.get("/certificate/theirs").json()
    assert (again["id"], again["version"]) == (first.json()["id"], 1)
    assert 0 < certificate["attained"] <= certificate["lipschitz_bound"] == again["lipschitz_bound"]
    refused(http.get("/models/theirs/split"), 422, "training data")
    refused(http.post("/train", json={"init": "theirs", "hidden": [3]}), 422, "the model in init")

    result = train(stack, init="theirs", name="theirs", lipschitz_bound=2, input_scale="standard", epochs=80)
    assert result["init"] == again["id"] and result["lipschitz_bound"] <= 2 and result["version"] == 2
    assert result["metrics"]["test"]["accuracy"] > 0.85
    later = train(stack, init="theirs:2", graph=communities(seed=1), epochs=5)
    assert (later["options"]["lipschitz_bound"], later["options"]["input_scale"]) == (2, "standard")
    job = http.post("/attack", json={"model": "theirs", "epsilons": [1], "steps": 2, "method": "pgd"}).json()
    assert stack.finished(job["id"])["result"]["nodes"] == 90


def test_a_graph_classifier_with_a_steep_activation_and_a_head(elsewhere):
    torch.manual_seed(0)
    parts = torch.nn.ModuleDict({"conv": GCNConv(2, 4), "hidden": Linear(4, 3), "out": Linear(3, 1)})
    layers = [
        {"type": "GCNConv", "name": "conv", "activation": True},
        {"type": "global_add_pool"},
        *({"type": "Linear", "name": name} for name in ("hidden", "out")),
    ]
    graph = molecules(6)
    form = {
        "description": json.dumps({"layers": layers, "activation": "elu", "negative_slope": 2.5}),
        "dataset": elsewhere.post("/datasets", json=graph).json()["id"],
    }
    model = elsewhere.post("/models", files={"weights": safetensors.torch.save(parts.state_dict())}, data=form).json()
    edges = torch.tensor(graph["edges"]).T
    act = torch.nn.ELU(2.5)
    hidden = act(parts["conv"](torch.tensor(graph["x"]), torch.cat([edges, edges.flip(0)], dim=1)))
    logits = parts["out"](act(parts["hidden"](global_add_pool(hidden, torch.tensor(graph["graph_index"])))))
    answer = elsewhere.post("/predict", json={"model": model["id"]}).json()
    np.testing.assert_allclose(np.diff(answer["scores"]), logits.detach(), atol=1e-5)
    assert min(answer["radius"]) > 0
    certificate = elsewhere.get(f"/certificate/{model['id']}")
    assert certificate.json()["witness"]["activation_slope"] == 2.5
    assert checker.check(certificate.content, elsewhere.get(f"/models/{model['id']}/weights").content)


def test_weights_in_a_data_sets_edge_attr_are_not_dropped_in_silence(elsewhere, state):
    graph = GRAPH | {"edge_attr": [[3.0]] * len(GRAPH["edges"])}
    form = {"description": '{"model": "GCN"}', "dataset": elsewhere.post("/datasets", json=graph).json()["id"]}
    model = elsewhere.post("/models", files={"weights": state}, data=form).json()
    answers = [
        elsewhere.post("/predict", json={"model": model["id"]} | sent).json() for sent in ({}, {"x": GRAPH["x"]})
    ]
    assert all("Weights go in edge_weight" in " ".join(one["warnings"]) for one in (model, *answers))
    refused(elsewhere.post("/predict", json={"model": model["id"], "graph": graph}), 422, "send them as edge_weight")


def test_our_own_export_moves_to_another_service(http, trained, elsewhere):
    answer = elsewhere.post("/models?name=moved", content=http.get("/models/roads:1/weights").content).json()
    assert (answer["id"], answer["metrics"]) == (trained["model"], trained["metrics"])
    here, there = (
        one.post("/predict", json={"model": answer["id"], "graph": roads()}).json() for one in (http, elsewhere)
    )
    np.testing.assert_allclose(here["radius"], there["radius"], rtol=1e-12)
    certificate = elsewhere.get("/certificate/moved").json()
    assert certificate["lipschitz_bound"] == trained["lipschitz_bound"] and certificate["attained"] is None


def test_no_damaged_record_gives_a_500(http, trained, elsewhere):
    weights = http.get(f"/models/{trained['model']}/weights").content
    tensors = safetensors.numpy.load(weights)
    metadata = json.loads(metadata_text(weights))
    values = [None, -1, 1e999, 10**400, "\ud800", [], [[], {}], [1.5, 2], {"a": [1]}]
    statuses = set()
    for value in values:
        changes = [{name: value} for name in metadata]
        changes += [{"training": metadata["training"] | {name: value}} for name in metadata["training"]]
        for change in changes[values.index(value) % 2 :: 2]:
            content = safetensors.numpy.save(tensors, {"lipserve": json.dumps(metadata | change)})
            response = elsewhere.post("/models", content=content)
            statuses.add(response.status_code)
            if response.is_success:
                model = response.json()["id"]
                statuses.add(elsewhere.get(f"/certificate/{model}?format=dsse").status_code)
                graph = {"x": roads()["x"][:2], "edges": [[0, 1]]}
                statuses.add(elsewhere.post("/predict", json={"model": model, "graph": graph}).status_code)
    assert statuses == {200, 201, 422} and elsewhere.get("/models").is_success


@pytest.mark.parametrize(
    ("form", "status", "words"),
    [
        ({}, 422, "needs a description"),
        ({"description": "{"}, 422, "an object"),
        ({"description": '{"model": "GAT"}'}, 422, '"GCN" or "GraphSAGE"'),
        ({"descripton": "{}"}, 422, "Did you mean 'description'"),
        ({"description": '{"model": "GCN"}', "dataset": "d-0"}, 404, "no data set"),
        ({"description": '{"model": "GCN"}', "promote": "true"}, 422, "Add a name"),
    ],
)
def test_a_bad_import_is_explained(http, state, form, status, words):
    refused(http.post("/models", files={"weights": state}, data=form), status, words)


def test_a_pickle_is_never_loaded(http):
    refused(http.post('/models?description={"model":"GCN"}', content=b"\x80\x04K\x01."), 422, "safetensors")
    refused(http.post("/models"), 422, "no weights file")


def test_a_bound_that_depends_on_the_graph_is_not_given_as_if_it_did_not(elsewhere):
    form = {"files": {"weights": safetensors.torch.save(GraphSAGE(4, 3, 1).state_dict())}}
    url = '/models?description={"model":"GraphSAGE"}'
    alone = elsewhere.post(url, **form).json()
    assert alone["lipschitz_bound"] is None and "which your graph may pass" in alone["warnings"][0]
    datasets = [elsewhere.post("/datasets", json=communities(seed=seed)).json()["id"] for seed in (0, 1)]
    first, second = (elsewhere.post(url, **form, data={"dataset": one}).json() for one in datasets)
    assert first["lipschitz_bound"] and not first["warnings"] and datasets[0] in second["warnings"][0]
