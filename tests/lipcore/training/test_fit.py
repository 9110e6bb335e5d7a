import numpy as np
import pytest
import torch

from lipcore import InputError, Options, TrainingError, certify, fit, predict, split_of
from lipcore.models.storage import to_bytes
from tests.oracle import Dense, dense_operator
from tests.samples import ACTIVATION_NAMES, communities

GRAPH = communities()


def quick(graph=GRAPH, **options):
    return fit(graph, Options(**{"lipschitz_bound": 5, "epochs": 120} | options), device="cpu")


def regression():
    x = np.array(GRAPH["x"])
    smooth = dense_operator(GRAPH, "sym", True) @ x
    return GRAPH | {"y": np.stack([1.02 + 0.01 * smooth[:, 0], 300 * smooth[:, 1]], axis=1)}


@pytest.mark.parametrize(
    "options",
    [
        *({"activation": name} for name in ACTIVATION_NAMES if name != "maxmin"),
        *({"weights": "orthogonal", "activation": name} for name in ("maxmin", "relu")),
        *({"architecture": "sage", "aggregation": name} for name in ("sym", "mean", "sum")),
        {"weights": "orthogonal", "aggregation": "sum"},
        {"weights": "nonnegative"},
        {"architecture": "poly", "hops": [3, 0]},
        {"hidden": []},
        {"hidden": [8] * 5},
        {"input_scale": "standard"},
        {"input_scale": [1, 2, 3, 4]},
    ],
    ids=str,
)
def test_it_learns_and_meets_the_bound(options):
    model = quick(**options)
    certificate = certify(model)
    dense = Dense.of(to_bytes(model), GRAPH)
    assert 0 < certificate.attained <= certificate.lipschitz_bound <= 5
    assert dense.jacobian_norm(dense.units(GRAPH["x"])) <= certificate.lipschitz_bound
    test = split_of(model, GRAPH)["test"]
    accuracy = (dense(GRAPH["x"]).argmax(axis=1) == GRAPH["y"])[test].mean()
    assert model.training.metrics["test"]["accuracy"] == accuracy > 0.8


@pytest.mark.parametrize("weights", ["signed", "nonnegative", "orthogonal"])
@pytest.mark.parametrize("epochs", [0, 10])
def test_the_bound_holds_with_no_tolerance_at_any_size(weights, epochs):
    for bound, unit in ((1e-12, 1), (1e-5, 1e-8), (0.1, 1e8), (3, 1), (1e12, 1e-20)):
        model = quick(GRAPH | {"x": unit * np.array(GRAPH["x"])}, weights=weights, epochs=epochs, lipschitz_bound=bound)
        assert 0 < certify(model).lipschitz_bound <= bound


def test_the_kinds_of_weights_are_what_they_say():
    assert all((w >= 0).all() for layer in quick(weights="nonnegative").network.layers for w in layer.weights.values())
    for layer in quick(weights="orthogonal").network.layers:
        values = torch.linalg.svdvals(layer.weights[1])
        assert values[-1] > 0.9999 * values[0]


def test_an_unconstrained_model_still_reports_its_bound():
    model = quick(lipschitz_bound=None, activation="maxmin")
    assert model.options.lipschitz_bound is None
    assert 5 < certify(model).attained <= certify(model).lipschitz_bound


def test_the_seed_fixes_the_file():
    assert to_bytes(quick(epochs=30)) == to_bytes(quick(epochs=30)) != to_bytes(quick(epochs=30, seed=1))


def test_the_recorded_options_train_the_same_model():
    model = quick(epochs=30, architecture="poly")
    assert to_bytes(fit(GRAPH, model.options, device="cpu")) == to_bytes(model)


def test_test_labels_have_no_say():
    graph = GRAPH | {"split": np.arange(90) // 30}
    relabelled = graph | {"y": GRAPH["y"][:60] + [0] * 30}
    one, other = (quick(data, lipschitz_bound="auto", epochs=30) for data in (graph, relabelled))
    assert one.training.attained_by == other.training.attained_by


@pytest.mark.parametrize("weights", ["signed", "nonnegative", "orthogonal"])
def test_regression_fits_targets_of_any_size_in_raw_units(weights):
    graph = regression()
    graph["y"][::7, 0] = np.nan
    model = quick(graph, weights=weights, hidden=[8], epochs=400, lipschitz_bound=10, output_scale="standard")
    test = split_of(model, graph)["test"]
    errors = (predict(model, graph).predictions - graph["y"])[test]
    each = np.sqrt(np.nanmean(errors**2, axis=0))
    assert (each < 0.6 * np.nanstd(graph["y"], axis=0)).all()
    metrics = model.training.metrics["test"]
    assert [part["rmse"] for part in metrics["per_output"]] == pytest.approx(each)
    assert (metrics["rmse"], metrics["mae"]) == pytest.approx((np.nanmean(errors**2) ** 0.5, np.nanmean(abs(errors))))
    dense = Dense.of(to_bytes(model), graph)
    assert dense.jacobian_norm(dense.units(graph["x"])) <= certify(model).lipschitz_bound <= 10


def test_auto_keeps_the_best_certified_model_near_the_unconstrained_score():
    model = fit(GRAPH, Options(epochs=100))
    free, *_ = sweep = model.training.sweep
    (kept,) = [row for row in sweep if row["chosen"]]
    assert {row["weights"] for row in sweep} == {"signed", "orthogonal"}
    assert free["lipschitz_bound"] is None
    assert kept["validation_score"] >= 0.97 * free["validation_score"]
    assert kept["certified_score"] == max(row["certified_score"] or 0 for row in sweep) > free["certified_score"]
    assert certify(model).lipschitz_bound <= model.options.lipschitz_bound == kept["lipschitz_bound"]
    assert model.training.metrics["validation"]["accuracy"] == pytest.approx(kept["validation_score"])


def test_auto_for_regression():
    graph = regression()
    graph["y"] += 0.5 * graph["y"].std(axis=0) * np.random.default_rng(0).normal(size=(90, 2))
    model = fit(graph, Options(epochs=150, weights="signed", hidden=[8], output_scale="standard"))
    free, *_ = sweep = model.training.sweep
    (kept,) = [row for row in sweep if row["chosen"]]
    assert kept["validation_score"] <= 1.03 * free["validation_score"]
    assert kept["certified_score"] < free["certified_score"]


@pytest.mark.parametrize("labels", [["free", "jam", "slow"], [1, 2, 3], [3, 7, -4]])
def test_predictions_come_back_in_the_users_labels(labels):
    y = [labels[code] for code in GRAPH["y"]]
    answer = predict(quick(GRAPH | {"y": y}), GRAPH)
    assert answer.classes == tuple(sorted(labels))
    assert (answer.predictions == y).mean() > 0.9


def test_a_constant_column_is_not_blown_up():
    x = np.column_stack([GRAPH["x"], np.full(90, 14.62)])
    model = quick(GRAPH | {"x": x}, input_scale="standard")
    assert model.input_units.scale[-1] == 1
    assert "constant" in model.training.warnings[0]


def test_scaling_is_fitted_on_training_rows_alone():
    x = np.array(GRAPH["x"]) * np.where(np.arange(90) < 60, 1, 1e6)[:, None]
    model = quick(GRAPH | {"x": x, "split": np.repeat([0, 1, 2], [45, 15, 30])}, input_scale="standard")
    np.testing.assert_allclose(model.input_units.scale, x[:45].std(axis=0), rtol=1e-6)
    np.testing.assert_allclose(model.input_units.offset, x[:45].mean(axis=0), rtol=1e-6)


def test_a_class_with_one_example_trains_with_a_warning():
    assert "only one training example: [9]" in quick(GRAPH | {"y": [9, *GRAPH["y"][1:]]}).training.warnings[0]


def test_a_part_with_no_labels_has_no_score():
    model = quick(GRAPH | {"y": GRAPH["y"][:30] + [None] * 60, "split": np.arange(90) // 30})
    assert (model.training.metrics["validation"], model.training.metrics["test"]) == (None, None)
    assert len(model.training.warnings) == 2


@pytest.mark.parametrize("options", [{}, {"architecture": "sage", "aggregation": "sum"}, {"lipschitz_bound": "auto"}])
@pytest.mark.parametrize("graph", [GRAPH | {"edges": []}, {"x": [[1.0, 2, 3, 4]], "edges": [], "y": [[5.0]]}])
def test_graphs_without_edges_give_finite_predictions(graph, options):
    assert np.isfinite(predict(quick(graph, epochs=10, **options), graph).predictions).all()


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"y": [4] * 90}, {}, "single class 4"),
        ({"y": None}, {}, "no y"),
        ({"y": [None] * 90}, {}, "No node is both labelled"),
        ({"y": [[1.0, None]] * 90}, {}, "Target 1 of y is missing"),
        ({}, {"task": "node_regression"}, r"\[90, 1\]"),
        ({}, {"input_scale": [1, 2]}, "2 numbers, but the data has 4 features"),
        ({}, {"output_scale": "standard"}, "scores have no units"),
        ({"x": [[None, *row[1:]] for row in GRAPH["x"]]}, {}, "Feature 0 of x is missing"),
    ],
)
def test_what_cannot_be_trained_is_refused(change, options, words):
    with pytest.raises(InputError, match=words):
        quick(GRAPH | change, **options)


def test_a_diverged_loss_is_a_stated_failure():
    with pytest.raises(TrainingError, match="learning_rate"):
        quick(regression(), lipschitz_bound=None, learning_rate=10, hidden=[64] * 30)


def test_given_units_are_rounded_to_the_safe_side():
    model = quick(regression(), epochs=0, input_scale=[0.7, 0.1, 2, 1e-7], output_scale=[0.7, 0.1])
    assert (model.input_units.scale >= np.array([0.7, 0.1, 2, 1e-7])).all() and model.input_units.scale[2] == 2
    assert (model.output_units.scale <= np.array([0.7, 0.1])).all()


def test_it_trains_inside_inference_mode():
    with torch.inference_mode():
        assert fit(GRAPH, Options(lipschitz_bound=5, epochs=3)).training.epochs == 3


@pytest.mark.parametrize(("nodes", "bound", "warns"), [(90, "auto", True), (90, 5, False), (1500, "auto", False)])
def test_a_bound_that_is_chosen_on_few_labels_has_a_warning(nodes, bound, warns):
    model = quick(communities(nodes), lipschitz_bound=bound, weights="signed", epochs=40)
    assert [text.split(",")[0] for text in model.training.warnings] == warns * [
        "The bound was chosen on only 18 label(s)"
    ]
