"""However a module and its Data hold the edges, an import computes what the module does or is refused."""

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.data import Data
from torch_geometric.transforms import ToSparseTensor

from lipclient import errors, payloads
from lipcore import InputError, certify, from_pyg, predict, read_graph, to_pyg
from lipcore.graph.edges import check_unread_attr

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


class TakesData(nn.Module):
    def __init__(self, weights=lambda data: data.edge_weight, kind=pyg.GraphConv, edges="edge_index", **arguments):
        super().__init__()
        torch.manual_seed(0)
        self.first = kind(3, 4, **arguments)
        self.second = kind(4, 2, **arguments)
        self.weights = weights
        self.edges = edges

    def layers(self, x, edges, weights):
        rest = [edges] if weights is None else [edges, weights]
        return self.second(self.first(x, *rest).relu(), *rest)

    def forward(self, data):
        return self.layers(data.x, data[self.edges], self.weights(data))


class TakesAttr(TakesData):
    def forward(self, x, edge_index, edge_attr=None):
        return self.layers(x, edge_index, edge_attr)


class TakesWeight(TakesData):
    def forward(self, x, edge_index, edge_weight=None, gain=1.0):
        return self.layers(gain * x, edge_index, edge_weight)


RANDOM = torch.Generator().manual_seed(1)
X = torch.randn(9, 3, generator=RANDOM)
INDEX = ((torch.rand(9, 9, generator=RANDOM) < 0.3) | torch.eye(9, dtype=bool).roll(1, 0)).nonzero().T
WEIGHT = 1 + 3 * torch.rand(INDEX.shape[1], generator=RANDOM)
COLUMNS = torch.stack([WEIGHT.flip(0), WEIGHT], dim=1)
NO_LOOP = INDEX[0] != INDEX[1]


def graph(**attributes):
    return Data(**{"x": X, "edge_index": INDEX, **attributes})


def sparse(weighted=True, keep=NO_LOOP, layout=None):
    return ToSparseTensor(layout=layout)(
        graph(edge_index=INDEX[:, keep], edge_weight=WEIGHT[keep] if weighted else None)
    )


def flat_attr(data):
    return None if data.edge_attr is None else data.edge_attr.view(-1)


def nothing(data):
    return None


def run(module, data, x):
    if type(module) is TakesData:
        return module(data.clone().update({"x": x}))
    return module(x, data.edge_index, data.edge_attr if type(module) is TakesAttr else data.edge_weight)


def cached(on):
    module = TakesData(kind=pyg.GCNConv, cached=True)
    module(on)
    return module


def with_large_bias(module):
    module.second.lin_rel.bias.data += 1e7
    return module


BOTH = graph(edge_weight=WEIGHT, edge_attr=WEIGHT[:, None])
ACCEPTED = {
    "edge_attr that edge_weight repeats": lambda: (TakesData(flat_attr), BOTH),
    "the same, passed on as a column": lambda: (TakesAttr(), BOTH),
    "the same, indexed": lambda: (TakesData(lambda data: data.edge_attr[:, 0]), BOTH),
    "edge_attr that is not read": lambda: (TakesData(), graph(edge_weight=WEIGHT, edge_attr=COLUMNS)),
    "no weights are read": lambda: (TakesData(nothing), graph(edge_weight=WEIGHT, edge_attr=COLUMNS[:, :1])),
    "self-loops and one-way edges": lambda: (TakesWeight(kind=pyg.GCNConv), graph(edge_weight=WEIGHT)),
    "zero weights in a sum": lambda: (TakesData(), graph(edge_weight=WEIGHT * (WEIGHT > 2))),
    "a cache of this graph": lambda: (cached(BOTH), BOTH),
    "adj_t": lambda: (TakesData(nothing, pyg.GCNConv, "adj_t"), sparse()),
    "adj_t in COO": lambda: (TakesData(nothing, pyg.GraphConv, "adj_t"), sparse(layout=torch.sparse_coo)),
    "adj_t with no weights": lambda: (TakesData(nothing, pyg.SAGEConv, "adj_t"), sparse(weighted=False)),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_an_import_gives_the_modules_outputs_under_a_bound_that_holds_for_the_module(name):
    module, data = ACCEPTED[name]()
    model = from_pyg(module, data)
    np.testing.assert_allclose(predict(model, data).scores, run(module, data, X).detach(), atol=1e-4)
    bound = certify(model, data).lipschitz_bound
    random = torch.Generator().manual_seed(0)
    for _ in range(4):
        x = torch.randn(9, 3, generator=random)
        jacobian = torch.autograd.functional.jacobian(lambda x: run(module, data, x), x)
        assert torch.linalg.matrix_norm(jacobian.reshape(18, 27), 2) <= bound * (1 + 1e-6)


REPEATED = torch.cat([INDEX, INDEX[:, :3]], dim=1)
NAME_THE_WEIGHTS = r"data.edge_weight = data.edge_attr.view\(-1\)"
REFUSED = {
    "edge_attr [E, 1]": lambda: (TakesData(flat_attr), graph(edge_attr=WEIGHT[:, None]), NAME_THE_WEIGHTS),
    "edge_attr [E]": lambda: (TakesData(flat_attr), graph(edge_attr=WEIGHT), NAME_THE_WEIGHTS),
    "edge_attr as an argument": lambda: (TakesAttr(), graph(edge_attr=WEIGHT[:, None]), NAME_THE_WEIGHTS),
    "edge_attr for edge_weight": lambda: (TakesWeight(), graph(edge_attr=WEIGHT), NAME_THE_WEIGHTS),
    "edge_attr unlike edge_weight": lambda: (
        TakesAttr(),
        graph(edge_weight=WEIGHT, edge_attr=2 * WEIGHT),
        "must equal",
    ),
    "edge_attr read but absent": lambda: (TakesData(flat_attr), graph(edge_weight=WEIGHT), "edge_weight=False"),
    "one column of several": lambda: (
        TakesData(lambda data: data.edge_attr.view(data.num_edges, -1)[:, -1]),
        graph(edge_attr=COLUMNS),
        "inside forward",
    ),
    "inverted weights": lambda: (TakesData(lambda data: 1 / data.edge_weight), BOTH, "inside forward"),
    "weights clamped above": lambda: (TakesData(lambda data: data.edge_weight.clamp(max=50)), None, "inside forward"),
    "weights clamped below": lambda: (TakesData(lambda data: data.edge_weight.clamp(min=0.01)), None, "inside forward"),
    "another attribute": lambda: (TakesData(lambda data: data.length), graph(length=WEIGHT), "length"),
    "an optional attribute": lambda: (TakesData(lambda d: getattr(d, "length", None)), graph(length=WEIGHT), "length"),
    "an optional argument": lambda: (TakesWeight(), graph(gain=3.0), "gain"),
    "one-way edges called undirected": lambda: (TakesData(), graph(directed=False), "directed"),
    "repeats hidden by zero features": lambda: (
        TakesData(bias=False),
        graph(x=0 * X, edge_index=REPEATED),
        "coalesce",
    ),
    "repeats hidden by a large bias": lambda: (with_large_bias(TakesData()), graph(edge_index=REPEATED), "coalesce"),
    "zero weights in a mean": lambda: (TakesData(aggr="mean"), graph(edge_weight=WEIGHT * (WEIGHT > 2)), "weight 0"),
    "a cache of other weights": lambda: (cached(BOTH), graph(), "cached=True"),
    "self-loops in adj_t": lambda: (TakesData(nothing, pyg.GCNConv, "adj_t"), sparse(keep=WEIGHT > 0), "adj_t"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_module_that_lipserve_would_not_match_is_refused(name):
    module, data, words = REFUSED[name]()
    with pytest.raises(InputError, match=words):
        from_pyg(module, data)


def test_turning_weights_off_does_not_hide_those_that_the_module_takes_from_data():
    with pytest.raises(InputError, match="must equal any edge_attr"):
        from_pyg(TakesData(flat_attr), graph(edge_attr=WEIGHT[:, None]), edge_weight=False)


def test_the_users_data_and_module_are_left_as_they_were():
    module = TakesData(kind=pyg.GCNConv, cached=True).double()
    data = graph(x=X.double(), edge_weight=WEIGHT.double())
    from_pyg(module, data)
    assert module.training and module.first._cached_edge_index is None
    assert set(data.keys()) == {"x", "edge_index", "edge_weight"} and data.x.dtype == torch.float64


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_the_library_and_the_client_read_adj_t_as_its_edges(layout):
    data = sparse(keep=WEIGHT > 0, layout=layout)
    expected = read_graph(graph(edge_weight=WEIGHT)).hash
    assert read_graph(data).hash == read_graph(payloads.document_of(data)).hash == expected


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"adj": torch.eye(9)}, "in adj"),
        ({"adj_t": torch.ones(9, 9, 2)}, "one weight per edge"),
        ({"adj_t": torch.eye(9), "edge_weight": torch.ones(9)}, "beside adj_t"),
    ],
)
def test_edges_that_cannot_be_read_are_not_taken_for_none(attributes, words):
    with pytest.raises(InputError, match=words):
        read_graph(Data(x=X, **attributes))
    with pytest.raises(errors.InputError, match=words):
        payloads.document_of(Data(x=X, **attributes))


def test_an_unread_edge_attr_is_named_and_one_that_may_be_weights_is_refused():
    alone = read_graph(graph(edge_attr=WEIGHT[:, None])).edges
    with pytest.raises(InputError, match="send them as edge_weight"):
        check_unread_attr(alone, weighted=True, imported=True)
    assert "edge_attr is ignored" in check_unread_attr(alone, weighted=True, imported=False)[0]
    assert "edge_attr is ignored" in check_unread_attr(alone, weighted=False, imported=True)[0]
    assert not check_unread_attr(read_graph(BOTH).edges, weighted=True, imported=True)


def test_an_exported_module_reads_edges_as_lipserve_does():
    model = from_pyg(TakesData())
    exported = to_pyg(model)
    weights = torch.cat([WEIGHT, WEIGHT[:3]])
    expected = predict(model, graph(edge_index=REPEATED, edge_weight=weights)).scores
    np.testing.assert_allclose(exported(X, REPEATED, weights[:, None]).detach(), expected, atol=1e-5)
    for edges in [(INDEX, -WEIGHT), (INDEX, COLUMNS), (REPEATED, weights.cumsum(0)), (sparse().adj_t,)]:
        with pytest.raises(ValueError, match="edge"):
            exported(X, *edges)


def test_an_import_with_data_flags_input_that_is_unlike_it():
    data = graph(x=50 + X)
    model = from_pyg(TakesData(), data)
    assert not predict(model, data).unfamiliar
    assert predict(model, graph(x=1000 * data.x)).unfamiliar
