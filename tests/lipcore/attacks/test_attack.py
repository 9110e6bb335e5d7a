from dataclasses import replace

import numpy as np
import pytest

from lipcore import AttackOptions, CertificateError, InputError, Options, attack, fit, predict, split_of
from lipcore.certification.robustness import budget
from lipcore.networks.activations import ACTIVATIONS
from tests.samples import communities, model_of

GRAPH = communities() | {"feature_names": list("abcd")}
X = np.array(GRAPH["x"])
Y = np.array(GRAPH["y"])


@pytest.fixture(scope="module")
def model():
    return fit(GRAPH, Options(lipschitz_bound=5, epochs=100, input_scale=[1, 2, 0.5, 3]))


def run(model, graph=GRAPH, **options):
    return attack(model, graph, AttackOptions(**{"epsilons": [3], "steps": 20, "method": "smooth"} | options))


def check_replay(model, result, graph=GRAPH):
    """Inside the budget, on the allowed nodes, and with the score that the curve gives."""
    for position, row in enumerate(result.curve):
        delta = result.delta(position)
        assert not np.delete(delta, result.attacked_nodes, axis=0).any()
        order = 2 if result.options.norm == "l2" else np.inf
        assert np.linalg.norm((delta / model.input_units.scale).ravel(), order) <= row["epsilon"]
        answer = predict(model, graph | {"x": np.array(graph["x"]) + delta}, nodes=result.nodes)
        truth = np.array(graph["y"])[result.nodes]
        if model.classes:
            assert row["certified_accuracy"] <= row["attacked_accuracy"] == (answer.predictions == truth).mean()
        else:
            replayed = np.sqrt(np.nanmean((answer.predictions - truth) ** 2))
            assert row["certified_rmse"] >= row["attacked_rmse"] == pytest.approx(replayed)


@pytest.mark.parametrize(("norm", "size"), [("l2", 40), ("linf", 6)])
@pytest.mark.parametrize(
    ("method", "loss"), [("smooth", None), *((m, loss) for m in ("pgd", "apgd") for loss in ("ce", "dl", "dlr"))]
)
def test_each_method_does_harm_and_replays(model, method, loss, norm, size):
    result = run(model, method=method, loss=loss, norm=norm, epsilons=[size, 0], restarts=2)
    check_replay(model, result)
    assert result.nodes.tolist() == result.attacked_nodes.tolist() == split_of(model, GRAPH)["test"].tolist()
    attacked, clean = (row["attacked_accuracy"] for row in result.curve)
    assert clean == result.curve[1]["certified_accuracy"] == model.training.metrics["test"]["accuracy"]
    assert attacked < clean - 0.3


@pytest.mark.parametrize("norm", ["l2", "linf"])
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "orthogonal", "hidden": [8]},
        {"architecture": "sage", "aggregation": "mean", "activation": "silu"},
        {"architecture": "poly", "hops": [0, 2], "aggregation": "sum", "activation": "tanh"},
    ],
    ids=str,
)
@pytest.mark.parametrize("numbers", [False, True])
def test_every_architecture_and_task(options, norm, numbers):
    y = np.where(np.arange(90)[:, None] % [7, 11] == 3, np.nan, X[:, :2] * [1, 50] + [1000, 0])
    graph = GRAPH | {"directed": True, "y": y if numbers else Y}
    model = fit(graph, Options(lipschitz_bound=5, epochs=40, output_scale="standard" if numbers else "raw", **options))
    result = run(model, graph, epsilons=[0.1, 10], norm=norm, attacked_nodes="all")
    check_replay(model, result, graph)
    (metric, clean), last = *result.clean.items(), result.curve[-1]
    assert last["attacked_rmse"] > 1.1 * clean if numbers else last[f"attacked_{metric}"] < clean


def test_best_is_never_weaker_than_any_of_its_parts(model):
    def accuracy(**options):
        return run(model, epsilons=[12], nodes="all", **options).curve[0]["attacked_accuracy"]

    best = accuracy(method="best", steps=None)
    for part in ({"method": "apgd", "loss": "dl", "steps": 1000}, {"method": "pgd", "steps": 100}, {"steps": 300}):
        assert best <= accuracy(**part)
    assert best < accuracy(method="apgd", steps=1000)


def test_the_attack_meets_the_certificate_where_both_are_exact():
    graph = {"x": [[1.0], [2.0], [3.0], [4.0]], "edges": [], "y": [0] * 4}
    curve = run(model_of([({1: [[1], [0]]}, [0, 0])]), graph, epsilons=[0.9, 1.2, 2.5, 4, 9], steps=300).curve
    assert [(row["certified_accuracy"], row["attacked_accuracy"]) for row in curve] == [
        (share, share) for share in (1, 0.75, 0.5, 0.25, 0)
    ]


def test_nodes_out_of_reach_of_the_attacked_ones_are_safe():
    graph = {"x": [[1.0]] * 3, "edges": [[0, 1]], "y": [0] * 3, "node_ids": list("abc")}
    model = model_of([({1: [[1], [0]]}, [0, 0])])
    result = run(model, graph, epsilons=[100], nodes=["b", 2, "c"], attacked_nodes=["a"])
    check_replay(model, result, graph)
    assert (result.curve[0]["certified_accuracy"], result.curve[0]["attacked_accuracy"]) == (0.5, 0.5)


@pytest.mark.parametrize("method", ["smooth", "pgd", "apgd"])
def test_a_target_class_draws_the_nodes(model, method):
    result = run(model, target_class=2, epsilons=[60], nodes="all", method=method)
    assert (
        result.curve[0]["target_rate"] == (predict(model, GRAPH | {"x": X + result.delta(0)}).predictions == 2).mean()
    )
    assert result.curve[0]["target_rate"] > 0.9


def test_other_data_is_matched_by_its_own_labels_and_columns(model):
    swapped = GRAPH | {"x": X[:, ::-1], "feature_names": list("dcba"), "y": np.where(Y == 0, -1, Y)}
    result = run(model, swapped)
    same = run(model, nodes=np.flatnonzero(Y))
    assert result.curve[0]["attacked_accuracy"] == same.curve[0]["attacked_accuracy"]
    assert (result.delta(0) == same.delta(0)[:, ::-1]).all()


def test_readings_too_large_to_hold_the_change_stay_inside_the_budget():
    graph = {"x": [[2.0**53]], "edges": [], "y": [0]}
    model = model_of([({1: [[1], [0]]}, [100, 0])], offset=2.0**53)
    check_replay(model, run(model, graph, epsilons=[0.7, 1.9, 1e12]), graph)


def test_the_alarm_for_a_wrong_bound(model, monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "relu", replace(ACTIVATIONS["relu"], slope=0.1))
    with pytest.raises(CertificateError, match=r"BROKEN.*past the certified.*the bound allows.*inside its radius"):
        run(replace(model), epsilons=[20])


def test_the_alarm_for_a_wrong_collective_bound_or_ceiling(model, monkeypatch):
    monkeypatch.setattr(budget, "most_flips", lambda *_, **__: 0)
    monkeypatch.setattr(budget, "_largest_error", lambda _, sizes: np.linalg.norm(sizes))
    numbers = model_of([({1: [[1]]}, [0])], classify=False), {"x": [[1.0]], "edges": [], "y": [[0.0]]}
    for case in ((model, GRAPH), numbers):
        with pytest.raises(CertificateError, match="past the certified"):
            run(*case, epsilons=[20])


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({}, {"epsilons": []}, "epsilons is empty"),
        ({}, {"epsilons": [-1]}, "epsilons is"),
        ({}, {"loss": "ce"}, "loss of its own"),
        ({}, {"target_class": "2"}, r"knows the classes \(0, 1, 2\)"),
        ({}, {"attacked_nodes": []}, "holds no node"),
        ({}, {"nodes": [90]}, "from 0 to 89"),
        ({"y": None}, {}, "no y"),
        ({"y": [None, *Y[1:]]}, {"nodes": [0]}, "node 0 has no label"),
        ({"y": [7, *Y[1:]]}, {}, "the class 7"),
        ({"y": X}, {}, "predicts classes"),
        ({"directed": True}, {"nodes": "test"}, "no split"),
    ],
)
def test_what_cannot_be_attacked_is_refused(model, change, options, words):
    with pytest.raises(InputError, match=words):
        run(model, GRAPH | change, **options)


def test_dlr_needs_three_classes():
    with pytest.raises(InputError, match="only two classes"):
        run(model_of([({1: [[1], [0]]}, [0, 0])]), {"x": [[1]], "y": [0]}, method="pgd", loss="dlr")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weight", [1e30, 6.6e30, 1e31, 1e32])
@pytest.mark.parametrize("classify", [True, False])
def test_outputs_whose_squares_overflow(weight, classify):
    layers = [({1: [[weight]]}, [0])] * 4 + [({1: [[weight], [-weight]]}, [0, 0])]
    graph = {"x": [[1.0]], "edges": [], "y": [0] if classify else [[0.0, 0.0]]}
    model = model_of(layers, classify=classify, activation="leaky_relu")
    (row,) = run(model, graph, epsilons=[1.1], restarts=3).curve
    assert row["certified_accuracy"] == 0 if classify else row["attacked_rmse"] <= row["certified_rmse"] < np.inf


def test_a_change_at_the_edge_of_float32_still_replays():
    model = model_of([({1: [[1], [0]]}, [0, 1e7])], scale=1e30)
    for reading in np.linspace(1.1e37, 3e38, 12):
        graph = {"x": [[reading]], "edges": [], "y": [0]}
        check_replay(model, run(model, graph, epsilons=[1e12], method="pgd", steps=2), graph)


def test_a_larger_budget_never_has_a_higher_floor(model, monkeypatch):
    real = budget.most_flips
    calls = []
    monkeypatch.setattr(
        budget, "most_flips", lambda influence, **_: real(influence) if calls else calls.append(1) or 10**9
    )
    small, large = run(model, epsilons=[6, 6.001], nodes="all").curve
    assert small["certified_accuracy"] == large["certified_accuracy"] > 0
