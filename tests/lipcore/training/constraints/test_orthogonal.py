"""Orthogonal weights in layers with several hops."""

import json
from dataclasses import asdict

import numpy as np
import pytest
import torch

from lipclient import checker
from lipcore import Options, certify, fit, predict, to_pyg
from lipcore.models.storage import to_bytes
from tests.oracle import Dense
from tests.samples import communities

GRAPH = communities(nodes=30)
QUICK = {"weights": "orthogonal", "lipschitz_bound": 3, "hidden": [4, 4], "epochs": 30, "learning_rate": 0.1}
LAYERS = {
    "sage": {"architecture": "sage"},
    "against an attack": {"architecture": "sage", "adversarial_epsilon": 0.3},
    "poly with mean": {"hops": [0, 1, 3], "aggregation": "mean"},
    "poly with sum": {"hops": [1, 2], "aggregation": "sum"},
}


def check(certificate, weights):
    return checker.check(json.dumps(certificate).encode(), weights)


@pytest.fixture(scope="module", params=LAYERS)
def model(request):
    return fit(GRAPH, Options(**QUICK | LAYERS[request.param]))


def test_the_hops_share_one_orthogonal_matrix_and_use_the_whole_bound(model):
    for layer in model.network.layers:
        weights = torch.stack(list(layer.weights.values()))
        across_hops = torch.linalg.svdvals(weights.flatten(1))
        within_hops = torch.linalg.svdvals(weights)
        assert across_hops[1] < 1e-5 * across_hops[0]
        assert (within_hops[:, -1] > 0.9999 * within_hops[:, 0]).all()
    assert 2.5 < certify(model).lipschitz_bound <= 3


def test_the_bound_and_the_radii_hold_against_the_oracle(model):
    dense = Dense.of(to_bytes(model), GRAPH)
    radius = predict(model, GRAPH).radius
    assert dense.jacobian_norm(dense.units(GRAPH["x"])) <= certify(model).lipschitz_bound
    assert radius.min() > 0 and (dense.attack(GRAPH["x"], radius, steps=15) > 0).all()


def test_the_checker_proves_it_and_pyg_runs_it(model):
    certificate = json.loads(json.dumps(asdict(certify(model))))
    assert check(certificate, to_bytes(model)).startswith("Proven")
    with pytest.raises(checker.RefusedError):
        check(certificate | {"lipschitz_bound": 0.99 * certificate["lipschitz_bound"]}, to_bytes(model))
    edges = torch.tensor(GRAPH["edges"]).T
    outputs = to_pyg(model)(torch.tensor(GRAPH["x"], dtype=torch.float64), torch.cat([edges, edges.flip(0)], dim=1))
    np.testing.assert_allclose(outputs.detach(), predict(model, GRAPH).scores, atol=1e-6)


def test_a_signed_model_can_be_hardened_to_orthogonal_weights():
    signed = fit(GRAPH, Options(**QUICK | {"weights": "signed", "architecture": "sage", "lipschitz_bound": None}))
    hardened = fit(GRAPH, Options(**QUICK), init=signed)
    assert certify(hardened).product_bound <= 3
    assert hardened.training.metrics["train"]["accuracy"] > 0.8


@pytest.mark.parametrize("options", [{"architecture": "sage"}, {"hops": [1]}, {"hops": [0]}], ids=str)
def test_a_graph_with_no_edges_trains(options):
    model = fit(GRAPH | {"edges": []}, Options(**QUICK | options | {"epochs": 2, "aggregation": "sum"}))
    assert certify(model).lipschitz_bound <= 3


def test_auto_tries_them_for_sage_only_when_asked():
    for options, kind in (({}, "signed"), ({"activation": "maxmin"}, "orthogonal")):
        model = fit(GRAPH, Options(architecture="sage", hidden=[2], epochs=1, **options))
        assert {row["weights"] for row in model.training.sweep} == {kind}
