"""Training that starts from a model."""

import numpy as np
import pytest
import torch
from torch_geometric import nn as pyg

from lipcore import InputError, Options, certify, fit, from_pyg, predict
from tests.samples import communities, flows, molecules, waves

GRAPH = communities()


def outputs(model, graph):
    answer = predict(model, graph)
    return answer.scores if model.classes else answer.predictions


def moved(graph):
    """Other means and deviations, so that the optimiser's units differ from those of the first training."""
    changed = {name: 1.5 * np.asarray(graph[name]) + 0.3 for name in ("x", "edge_attr") if name in graph}
    return graph | changed


HEAD = {"hidden": [4, 4], "head_layers": 1, "pooling": "mean"}
LABELLED = molecules() | {"edge_attr": np.arange(len(molecules()["edges"]))[:, None] % 3 + 5.0}


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (GRAPH, {}),
        (GRAPH, {"architecture": "poly", "aggregation": "sum", "weights": "nonnegative", "input_scale": "standard"}),
        (GRAPH, {"weights": "orthogonal", "hidden": [4, 4], "trusted_features": [1]}),
        (GRAPH | {"x": np.array(GRAPH["x"]) * [1, 0, 1, 1]}, {"weights": "orthogonal", "hidden": [2]}),
        (GRAPH, {"weights": "orthogonal", "hops": [0, 2], "aggregation": "mean", "trusted_features": [1]}),
        (molecules(), {"weights": "orthogonal", "architecture": "sage", **HEAD}),
        (GRAPH, {"defence": "rgcn"}),
        (waves(100, minutes=60), {"window": 2, "output_scale": "standard"}),
        (LABELLED, {"architecture": "equilibrium", "hidden": [3, 2], "aggregation": "sum", "pooling": "sum"}),
    ],
    ids=["gcn", "poly", "orthogonal", "constant column", "filters", "head", "rgcn", "forecast", "equilibrium"],
)
def test_no_epoch_on_new_data_leaves_the_function_as_it_was(graph, options):
    first = fit(graph, Options(lipschitz_bound=None, epochs=5, **options))
    second = fit(moved(graph), Options(lipschitz_bound=None, epochs=0), init=first)
    np.testing.assert_allclose(outputs(second, graph), outputs(first, graph), rtol=1e-4, atol=1e-4)


def test_nodes_and_classes_are_matched_by_name():
    graph = waves(100)
    order = [3, 0, 5, 1, 4, 2]
    first = fit(graph, Options(window=2, lipschitz_bound=None, epochs=5))
    ids = [graph["node_ids"][node] for node in order]
    edges = [[graph["node_ids"][end] for end in edge] for edge in graph["edges"]]
    shuffled = graph | {"x": graph["x"][:, order], "node_ids": ids, "edges": edges}
    second = fit(shuffled, Options(lipschitz_bound=None, epochs=0), init=first)
    np.testing.assert_allclose(outputs(second, graph), outputs(first, graph), rtol=1e-5)

    first = from_pyg(pyg.GCN(4, 8, 2, 3), classes=[2, 0, 1])
    second = fit(GRAPH, Options(lipschitz_bound=None, epochs=0), init=first)
    np.testing.assert_allclose(outputs(second, GRAPH)[:, [2, 0, 1]], outputs(first, GRAPH), atol=1e-6)


@pytest.mark.parametrize("options", [{"lipschitz_bound": 3}, {"lipschitz_bound": "auto"}], ids=str)
def test_an_import_is_hardened_and_keeps_its_layers(options):
    torch.manual_seed(0)
    model = fit(GRAPH, Options(epochs=80, **options), init=from_pyg(pyg.GCN(4, 8, 1, 3, jk="last")))
    assert certify(model).lipschitz_bound <= (model.options.lipschitz_bound or np.inf)
    assert [list(layer.weights) for layer in model.network.layers] == [[1], [0]]
    assert model.training.metrics["test"]["accuracy"] > 0.85


def test_it_goes_on_under_the_same_bound_and_with_a_new_linear_path():
    options = {"lipschitz_bound": 30, "input_scale": "standard", "output_scale": "standard", "epochs": 2}
    first = fit(flows(100), Options(linear_path=True, hidden=[4], **options))
    second = fit(flows(100, seed=1), Options(epochs=2), init=first)
    assert second.options.input_scale == "standard"
    assert second.options.linear_path and certify(second).lipschitz_bound <= 30
    assert second.training.metrics["test"]["rmse"] < 0.1 * second.training.baselines["node_mean"]["test"]["rmse"]


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({}, {"hidden": [5]}, r"hidden is \(5,\), but the model in init has \(16, 16\)"),
        ({}, {"aggregation": "mean"}, "aggregation is 'mean'"),
        ({"x": np.ones((90, 2))}, {}, "expects 4"),
        ({"y": ["a", "b", "c"] * 30}, {}, "as its classes"),
        ({"y": np.ones((90, 3))}, {}, "node_classification"),
        ({"feature_names": list("bacd")}, {}, "not in the order"),
    ],
)
def test_what_does_not_fit_the_model_is_explained(change, options, words):
    graph = GRAPH | {"feature_names": list("abcd")}
    first = fit(graph, Options(lipschitz_bound=3, epochs=0))
    with pytest.raises(InputError, match=words):
        fit(graph | ({"feature_names": None} if "x" in change else {}) | change, Options(**options), init=first)


def test_a_defence_goes_on():
    first = fit(GRAPH, Options(defence="spectral", activation="maxmin", lipschitz_bound=3, epochs=2))
    assert fit(GRAPH, Options(epochs=2), init=first).options == first.options
