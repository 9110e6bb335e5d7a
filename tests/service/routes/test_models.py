import hashlib

import numpy as np

from tests.oracle import Dense
from tests.samples import roads
from tests.servers import refused, train


def test_the_certificate_is_about_the_weights_that_are_served(http, trained):
    certificate = http.get("/certificate/roads").json()
    weights = http.get("/models/roads/weights").content
    assert certificate["weights_sha256"] == hashlib.sha256(weights).hexdigest()
    assert (certificate["model"], certificate["graphs"]) == (trained["model"], "any")
    assert 0 < certificate["attained"] <= certificate["lipschitz_bound"] == trained["lipschitz_bound"] <= 5
    dense = Dense.of(weights, roads())
    document = roads()
    assert dense.jacobian_norm(dense.units(document["x"])) <= certificate["lipschitz_bound"]
    assert certificate["input_scale"] == dense.tensors["input_scale"].tolist()

    test = http.get("/models/roads/split").json()["test"]
    correct = np.array(trained["classes"])[dense(document["x"]).argmax(axis=1)] == document["y"]
    assert http.get("/models/roads").json()["metrics"]["test"]["accuracy"] == correct[test].mean()


def test_names_versions_and_promotion(stack, http, dataset):
    def version(seed, **more):
        return train(stack, dataset=dataset, name="Line.7", lipschitz_bound=1, epochs=1, seed=seed, **more)

    def meant(reference):
        return http.post("/predict", json={"model": reference, "nodes": [0]}).json()["model"]

    one = version(1)
    two = version(2)
    assert [(result["version"], result["current"]) for result in (one, two)] == [(1, True), (2, False)]
    assert (meant("Line.7"), meant("Line.7:2")) == (one["model"], two["model"])
    assert http.post(f"/models/{two['model']}/promote").json()["current"]
    assert meant("Line.7") == two["model"]
    refused(http.get("/models/line.7"), 404)
    refused(http.get("/certificate/Line.7:3"), 404, "It has 1, 2")

    again = version(1, promote=True)
    assert (again["model"], again["version"], again["current"]) == (one["model"], 3, True)
    refused(http.delete("/models/Line.7"), 409, "Promote another")
    assert http.delete("/models/Line.7:1").status_code == 204
    assert meant("Line.7") == one["model"]
    assert http.delete(f"/models/{two['model']}").status_code == 204
    refused(http.post("/predict", json={"model": two["model"]}), 404)
    assert two["model"] not in [model["id"] for model in http.get("/models").json()["items"]]
    assert http.delete("/models/Line.7").status_code == 204
    assert version(1)["version"] == 4
