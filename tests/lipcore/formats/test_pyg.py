import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv

from lipcore import InputError, Options, certify, fit, predict, read_graph
from tests.samples import communities, model_of


def as_data(document):
    edges = torch.tensor(document["edges"]).T
    return Data(torch.tensor(document["x"]), torch.cat([edges, edges.flip(0)], dim=1), y=torch.tensor(document["y"]))


def test_the_public_functions_take_a_data_object():
    data = as_data(communities())
    data.train_mask = torch.arange(90) < 60
    data.test_mask = torch.arange(90) >= 60
    model = fit(data, Options(lipschitz_bound=5, epochs=100))
    correct = predict(model, data).predictions == data.y.numpy()
    assert model.training.metrics["test"] == {"nodes": 30, "accuracy": correct[60:].mean()}
    assert correct.mean() > 0.9
    assert certify(model, data).lipschitz_bound <= 5


def test_an_edge_listed_one_way_is_directed_as_in_pyg():
    x = torch.zeros(2, 1)
    assert read_graph(Data(x, torch.tensor([[0], [1]]))).edges.directed
    both = read_graph(Data(x, torch.tensor([[0, 1], [1, 0]])))
    assert both.hash == read_graph({"x": [[0], [0]], "edges": [[0, 1]]}).hash


def test_a_gcn_layer_matches_gcnconv_on_an_undirected_graph():
    data = as_data(communities())
    layer = GCNConv(4, 3)
    model = model_of([({1: layer.lin.weight.detach()}, layer.bias.detach())])
    np.testing.assert_allclose(predict(model, data).scores, layer(data.x, data.edge_index).detach(), atol=1e-5)


def test_a_batch_keeps_its_graphs():
    assert read_graph(Batch.from_data_list([as_data(communities(seed=seed)) for seed in range(3)])).graphs == 3


def test_something_else_is_refused():
    with pytest.raises(InputError, match="is not a graph"):
        read_graph([1, 2])
