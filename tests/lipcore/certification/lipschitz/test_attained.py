"""The search for a slope, on networks whose first layer is narrower than their input."""

import numpy as np
import pytest
import torch

from lipcore import Options, certify, fit
from lipcore.certification.lipschitz import attained
from lipcore.models.storage import to_bytes
from tests.oracle import Dense


def wide_graph(features=9):
    random = np.random.default_rng(0)
    edges = random.integers(12, size=(20, 2)).tolist()
    return {"x": random.normal(size=(12, features)), "edges": edges, "y": np.arange(12) % 2}


@pytest.mark.parametrize("trusted", [None, (0, 4)])
def test_a_linear_network_attains_its_bound_and_no_more_than_its_jacobian(trusted, monkeypatch):
    monkeypatch.setattr(attained, "_BLOCK_ENTRIES", 40)
    graph = wide_graph()
    model = fit(graph, Options(hidden=(), lipschitz_bound=2, epochs=5, trusted_features=trusted))
    slope = Dense.of(to_bytes(model), graph).jacobian_norm(torch.zeros(12, 9, dtype=torch.float64))
    certificate = certify(model)
    assert 0.999 * certificate.lipschitz_bound <= certificate.attained <= min(slope, certificate.lipschitz_bound)


@pytest.mark.parametrize(("architecture", "activation"), [("gcn", "relu"), ("sage", "tanh"), ("gcn", "silu")])
def test_the_narrow_search_reaches_as_far_as_one_over_all_columns(architecture, activation, monkeypatch):
    graph = wide_graph()
    options = Options(architecture=architecture, hidden=(4, 4), activation=activation, lipschitz_bound=2, epochs=20)
    model = fit(graph, options)
    monkeypatch.setattr(attained, "input_basis", lambda _: None)
    whole = certify(model, graph)
    assert 0.99 * whole.attained <= model.training.attained <= whole.lipschitz_bound
