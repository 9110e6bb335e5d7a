import numpy as np
import pytest

from lipcore import InputError, Options, certify, fit, predict, split_of
from lipcore.models.storage import from_bytes, to_bytes
from tests.oracle import Dense
from tests.samples import molecules


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"architecture": "gcn", "pooling": "sum"},
        {"architecture": "poly", "aggregation": "sum"},
        {"weights": "orthogonal", "hidden": [8]},
        {"architecture": "equilibrium"},
        {"architecture": "equilibrium", "solver": "fixed_point", "pooling": "sum", "aggregation": "mean"},
    ],
    ids=str,
)
def test_every_architecture_classifies_new_graphs(changes):
    graph = molecules()
    new = molecules(10, seed=1)
    model = from_bytes(to_bytes(fit(graph, Options(lipschitz_bound=50, epochs=30, batch_size=12, **changes))))
    answer = predict(model, new)
    oracle = Dense.of(to_bytes(model), new)
    assert model.options.task == "graph_classification" and answer.predictions.tolist() == new["y"]
    assert oracle.jacobian_norm(oracle.units(new["x"])) <= answer.lipschitz_bound
    assert certify(model).lipschitz_bound <= 50 and (answer.radius > 0).all()


@pytest.mark.parametrize("architecture", ["sage", "equilibrium"])
def test_a_sum_learns_a_number_that_grows_with_the_graph(architecture):
    graph = molecules()
    y = 100 + 3.0 * np.bincount(graph["graph_index"])[:, None]
    model = fit(graph | {"y": y}, Options(architecture=architecture, pooling="sum", lipschitz_bound=500, epochs=100))
    assert model.options.task == "graph_regression" and model.training.metrics["test"]["rmse"] < 0.2 * y.std()
    answer = predict(model, graph, tolerance={"absolute": 0.1}, limits={"max": 1000}, coverage=0.5)
    assert answer.verdict.shape == answer.statistical.lower.shape == (60, 1)


@pytest.mark.parametrize("architecture", ["sage", "equilibrium"])
def test_a_sum_learns_a_threshold_on_a_count(architecture):
    graph = molecules()
    y = (np.bincount(graph["graph_index"]) > 6).astype(int)
    model = fit(graph | {"y": y}, Options(architecture=architecture, pooling="sum", lipschitz_bound=5, epochs=60))
    assert predict(from_bytes(to_bytes(model)), graph).predictions.tolist() == y.tolist()


@pytest.mark.parametrize("changes", [{}, {"batch_size": 8}, {"architecture": "equilibrium"}], ids=str)
def test_a_node_task_over_many_graphs_is_split_by_graph(changes):
    graph = molecules()
    graph["y"] = np.argmax(graph["x"], axis=1)
    model = fit(graph, Options(**{"architecture": "sage", "lipschitz_bound": 10, "epochs": 30, **changes}))
    parts = [set(np.array(graph["graph_index"])[nodes]) for nodes in split_of(model, graph).values()]
    assert [len(part) for part in parts] == [36, 12, 12] and len(set.union(*parts)) == 60
    assert model.training.metrics["test"]["accuracy"] == 1


def test_pooling_needs_a_label_per_graph():
    graph = molecules()
    with pytest.raises(InputError, match="one label per graph"):
        fit(graph | {"y": np.argmax(graph["x"], axis=1)}, Options(pooling="sum"))
