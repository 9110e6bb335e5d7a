from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric import nn as pyg

from lipcore import InputError, Options, fit, from_pyg, predict, to_pyg
from tests.oracle import dense_adjacency
from tests.samples import communities, random_case, random_equilibrium, star, waves


def edges_of(graph):
    """As PyG lists them."""
    graph = graph | {"x": np.asarray(graph["x"])[0] if np.ndim(graph["x"]) == 3 else graph["x"]}
    adjacency = dense_adjacency(graph, self_loops=False)
    for source, target, *weight in graph["edges"]:
        if source == target:
            adjacency[source, source] = np.float32(weight[0] if weight else 1)
    sources, targets = adjacency.T.nonzero()
    return torch.tensor(np.stack([sources, targets])), torch.tensor(adjacency[targets, sources])


@pytest.mark.parametrize("seed", range(45))
def test_every_layered_model_gives_the_same_outputs(seed):
    graph, model = random_case(seed, classify=seed % 2 == 1)
    changes = {}
    batch = None
    if seed % 15 < 10 and seed % 5 == 0:
        batch = torch.zeros(len(graph["x"]), dtype=torch.long)
        changes = {"task": "graph_regression", "pooling": ["sum", "mean"][seed % 2]}
        model = replace(model, network=replace(model.network, pooled_bias=None if seed % 2 else torch.arange(3.0)))
    if seed % 3 == 1:
        changes |= {"self_loop_weight": [0, 2][seed % 2], "use_edge_weights": seed % 4 > 0}
        changes |= {"aggregation": ["sym_in", "mean_by_count", "mean", "sym", "sum"][seed % 5]}
    model = replace(model, options=replace(model.options, **changes))
    answer = predict(model, graph)
    module = to_pyg(model)
    outputs = module(torch.tensor(graph["x"], dtype=torch.float64), *edges_of(graph), batch).detach()
    np.testing.assert_allclose(outputs, answer.scores if model.classes else answer.predictions, rtol=1e-9, atol=1e-9)
    assert all(type(conv).__module__.startswith("torch_geometric") for conv in module.convs)


def test_a_forecast_in_float32():
    graph = waves(120, minutes=60)
    model = fit(graph, Options(window=3, lipschitz_bound=5, epochs=2, linear_path=True))
    x = torch.tensor(graph["x"]).float()
    outputs = to_pyg(model)(x[-3:], edges_of(graph)[0], seconds=23 * 3600).detach()
    assert outputs.dtype == torch.float32
    np.testing.assert_allclose(outputs, predict(model, graph | {"x": x.numpy()}).predictions, atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", [pyg.GCN, pyg.GraphSAGE])
def test_a_hardened_model_loads_back_into_its_own_class(kind):
    graph = communities()
    module = kind(4, 8, 2, 3).eval()
    model = fit(graph, Options(lipschitz_bound=2, input_scale="standard", epochs=20), init=from_pyg(module))
    module.load_state_dict(to_pyg(model).state_dict())
    outputs = module(torch.tensor(graph["x"]), edges_of(graph)[0]).detach()
    np.testing.assert_allclose(outputs, predict(model, graph).scores, atol=1e-5)


def test_an_equilibrium_is_refused():
    with pytest.raises(InputError, match='"equilibrium" is not a plain stack'):
        to_pyg(random_equilibrium(np.random.default_rng(0), star(2)))


def test_an_edge_of_weight_zero_is_no_edge():
    model = from_pyg(pyg.GraphSAGE(3, 4, 2))
    graph = {"x": np.eye(3), "edges": [[0, 2, 1], [1, 2, 0]], "directed": True}
    outputs = to_pyg(model)(torch.eye(3), torch.tensor([[0, 1], [2, 2]]), torch.tensor([1.0, 0])).detach()
    np.testing.assert_allclose(outputs, predict(model, graph).scores, atol=1e-6)
