"""Imports, against PyG itself."""

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional
from torch_geometric import nn as pyg
from torch_geometric.data import Data

from lipcore import InputError, certify, from_pyg, predict
from lipcore.pyg.description import from_state_file


class Stack(nn.Module):
    def __init__(self, first, second, act=functional.relu, end=lambda h: h):
        super().__init__()
        self.first = first
        self.second = second
        self.act = act
        self.end = end

    def forward(self, x, edge_index, edge_weight=None):
        def through(layer, h):
            weights = [edge_weight] if isinstance(layer, pyg.GCNConv | pyg.GraphConv) else []
            return layer(h, edge_index, *weights) if hasattr(layer, "propagate") else layer(h)

        hidden = functional.dropout(self.act(through(self.first, x)), training=self.training)
        return self.end(through(self.second, hidden))


class TakesData(Stack):
    def forward(self, data):
        return super().forward(data.x, data.edge_index).log_softmax(dim=1)


class OtherName(Stack):
    def forward(self, x, edge_index, w=None):
        return super().forward(x, edge_index, w)


class KeepsItsEmbedding(Stack):
    def forward(self, x, edge_index, edge_attr=None):
        self.embedding = self.first(edge_index=edge_index, x=(x, x), edge_weight=edge_attr)
        return self.second(self.embedding.relu(), edge_index, edge_attr)


def pair(kind, *, act=functional.relu, **arguments):
    return Stack(kind(3, 4, **arguments), kind(4, 3, **arguments), act)


MODULES = {
    "GCN": lambda: pyg.GCN(3, 4, 3, 2, dropout=0.5),
    "GCN with batch norm and a head": lambda: pyg.GCN(3, 4, 2, 2, norm="batch_norm", jk="last", act="tanh"),
    "GraphSAGE": lambda: pyg.GraphSAGE(3, 4, 2, 3),
    "improved": lambda: pair(pyg.GCNConv, improved=True, act=nn.SiLU()),
    "no loops": lambda: pair(pyg.GCNConv, add_self_loops=False, bias=False, act=torch.sigmoid),
    "not normalised": lambda: pair(pyg.GCNConv, normalize=False, act=nn.LeakyReLU(0.1, inplace=True)),
    "SAGE sum": lambda: pair(pyg.SAGEConv, aggr="sum", root_weight=False),
    "GraphConv": lambda: pair(pyg.GraphConv),
    "GraphConv mean": lambda: pair(pyg.GraphConv, aggr="mean"),
    "edge_attr": lambda: KeepsItsEmbedding(pyg.GraphConv(3, 4), pyg.GraphConv(4, 2)),
    "Sequential": lambda: pyg.Sequential(
        "x, edge_index", [(pyg.SAGEConv(3, 4), "x, edge_index -> x"), nn.ReLU(), nn.Dropout(), nn.Linear(4, 2)]
    ),
}


def graph(seed):
    random = torch.Generator().manual_seed(seed)
    index = (torch.rand(9, 9, generator=random) < 0.25).nonzero().T
    weight = 3 * torch.rand(index.shape[1], generator=random)
    return Data(x=torch.randn(9, 3, generator=random), edge_index=index, edge_weight=weight)


def run(module, data, x=None):
    weights = [] if isinstance(module, pyg.Sequential | pyg.GraphSAGE) else [data.edge_weight]
    return module(data.x if x is None else x, data.edge_index, *weights)


@pytest.mark.parametrize("name", MODULES)
def test_it_gives_pygs_outputs_under_a_true_bound(name):
    torch.manual_seed(0)
    module = MODULES[name]()
    run(module, graph(9))  # Moves a batch norm's statistics.
    model = from_pyg(module, edge_weight=True)
    assert module.training
    module.eval()
    for data in map(graph, range(3)):
        answer = predict(model, data)
        np.testing.assert_allclose(answer.scores, run(module, data).detach(), atol=1e-5, rtol=1e-5)
        jacobian = torch.autograd.functional.jacobian(lambda x, data=data: run(module, data, x), data.x, vectorize=True)
        assert torch.linalg.matrix_norm(jacobian.reshape(-1, 27), 2) <= answer.lipschitz_bound * (1 + 1e-6)


@pytest.mark.parametrize(("kind", "norm"), [(pyg.GCNConv, 7.2), (pyg.SAGEConv, 10)])
def test_the_operator_has_pygs_norm_on_a_star(kind, norm):
    leaves = torch.stack([torch.zeros(100, dtype=torch.long), torch.arange(1, 101)])
    star = Data(x=torch.ones(101, 3), edge_index=leaves)
    assert certify(from_pyg(pair(kind), star), star).graphs == pytest.approx(norm, abs=0.1)


def test_without_a_graph_the_certificate_says_which_graphs_it_covers():
    certificate = certify(from_pyg(pair(pyg.GCNConv)))
    assert (certificate.graphs, certificate.attained, certificate.graph_sha256) == (1, None, None)
    assert "every undirected graph" in certificate.statement


def test_a_module_that_takes_data_has_cached_its_graph_and_ends_in_a_softmax():
    module = TakesData(pyg.GCNConv(3, 4, cached=True), pyg.GCNConv(4, 2, cached=True)).eval()
    data = graph(0)
    theirs = module(data).detach()
    answer = predict(from_pyg(module, data, classes=["free", "jam"]), data)
    np.testing.assert_allclose(torch.tensor(answer.scores).log_softmax(dim=1), theirs, atol=1e-6)
    assert answer.classes == ("free", "jam")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pair(pyg.GATConv), "'first' is a GATConv"),
        (lambda: pyg.GCN(3, 4, 2, norm="layer_norm"), "is a LayerNorm"),
        (lambda: pyg.GCN(3, 4, 2, 2, jk="max"), "is a JumpingKnowledge"),
        (lambda: pair(pyg.SAGEConv, aggr="max"), "aggr of the SAGEConv 'first' is 'max'"),
        (lambda: pair(pyg.SAGEConv, normalize=True), "normalize of the SAGEConv"),
        (lambda: pair(pyg.GCNConv, flow="target_to_source"), "flow of"),
        (lambda: pair(pyg.GCNConv, act=functional.gelu), "runs gelu"),
        (lambda: pair(pyg.GCNConv, act=nn.PReLU()), "is a PReLU"),
        (lambda: pair(pyg.GCNConv, act=nn.LeakyReLU(-0.2)), "negative_slope of leaky_relu is -0.2"),
        (lambda: pair(pyg.GCNConv, act=nn.ELU(-1)), "alpha of elu is -1"),
        (lambda: pair(pyg.GCNConv, act=functional.relu6), "do not give the module's outputs"),
        (lambda: Stack(pyg.GCNConv(3, 4), pyg.GCNConv(4, 2), end=torch.tanh), "do not give the module's outputs"),
        (lambda: Stack(pyg.GCNConv(3, 4), pyg.SAGEConv(4, 2)), "GCNConv 'first' and SAGEConv 'second'"),
        (lambda: pair(pyg.GCNConv, improved=True), "Set edge_weight"),
        (lambda: OtherName(pyg.GCNConv(3, 4), pyg.GCNConv(4, 2)), "forward takes 'w'"),
        (lambda: pyg.GCN(-1, 4, 2), "no shape yet"),
    ],
)
def test_what_cannot_be_bounded_is_refused_by_name(make, words):
    with pytest.raises(InputError, match=words):
        from_pyg(make())


def test_repeated_edges_are_not_passed_over():
    data = graph(0)
    data.edge_index = data.edge_index.repeat(1, 2)
    data.edge_weight = data.edge_weight.repeat(2)
    with pytest.raises(InputError, match="coalesce"):
        from_pyg(pair(pyg.GraphConv), data)


GCN_LAYERS = [{"type": "GCNConv", "name": f"convs.{at}"} for at in range(3)]
POOL = {"type": "global_add_pool"}


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("GCN", {"model": "GCN"}),
        ("GCN", {"layers": GCN_LAYERS}),
        ("GraphSAGE", {"model": "GraphSAGE"}),
        ("GCN with batch norm and a head", {"model": "GCN", "jk": "last", "activation": "tanh"}),
    ],
)
def test_a_state_dict_with_a_description(name, description):
    module = MODULES[name]().eval()
    data = graph(0)
    model = from_state_file(safetensors.torch.save(module.state_dict()), description)
    np.testing.assert_allclose(predict(model, data).scores, run(module, data).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("description", "words"),
    [
        ({}, "either layers or model"),
        ({"model": "GraphSAGE"}, "Unknown tensor 'convs.0.lin_l.weight'"),
        ({"model": "GCN", "arguments": {"improvd": True}}, "Did you mean 'improved'"),
        ({"model": "GCN", "classes": [1, 1]}, "different classes"),
        ({"model": "GCN", "classes": [1, "a"]}, "mixed kinds"),
        ({"model": "GCN", "feature_names": ["a"]}, "3 inputs"),
        ({"model": "GCN", "negative_slope": 0.2}, "negative_slope is for"),
        ({"model": "GCN", "activation": "elu", "negative_slope": -1}, "negative_slope is -1"),
        ({"model": "GCN", "task": "graph_regression"}, "no pooling"),
        ({"layers": [*GCN_LAYERS, POOL], "task": "node_regression"}, "Add .activation.: true or false"),
        ({"layers": [POOL, *GCN_LAYERS]}, "only after a layer"),
        ({"layers": [GCN_LAYERS[0] | {"activation": True}, POOL, *GCN_LAYERS[1:]]}, "after the pooling"),
        ({"layers": GCN_LAYERS[:2]}, "convs.2.bias"),
        ({"layers": GCN_LAYERS[::-1]}, "in the order that they run"),
        ({"layers": [{"type": "GATConv", "name": "convs.0"}]}, "'convs.0' is a 'GATConv'"),
        ({"layers": [{"type": [], "name": "convs.0"}]}, "cannot bound"),
    ],
)
def test_a_description_that_does_not_fit_is_explained(description, words):
    with pytest.raises(InputError, match=words):
        from_state_file(safetensors.torch.save(MODULES["GCN"]().state_dict()), description)
