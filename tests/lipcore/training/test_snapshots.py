"""Forecasts, and numbers and classes over snapshots."""

from functools import cache

import numpy as np
import pytest

from lipcore import InputError, Options, certify, fit, predict, split_of
from lipcore.models import examples
from lipcore.models.storage import from_bytes, to_bytes
from tests.oracle import Dense
from tests.samples import communities, flows, waves

WAVES = waves()
FLOWS = flows()
FORECAST = {"window": 3, "horizon": 2, "lipschitz_bound": 2}
STANDARD = {"input_scale": "standard", "output_scale": "standard"}


def quick(graph, **options):
    return fit(graph, Options(**{"epochs": 12, "hidden": [16], "lipschitz_bound": 5, **options}), device="cpu")


@cache
def forecaster():
    return quick(WAVES, **FORECAST, epochs=30)


def rmse(errors):
    return pytest.approx(np.sqrt(np.nanmean(np.square(errors))))


def test_a_forecast_beats_persistence_and_its_scores_are_those_of_what_is_served():
    model = from_bytes(to_bytes(forecaster()))
    speeds = WAVES["x"][..., 0]
    parts = split_of(model, WAVES)
    metrics = model.training.metrics
    baselines = model.training.baselines
    assert [(ends[0], ends[-1]) for ends in parts.values()] == [(2, 207), (209, 237), (239, 297)]
    truth = np.stack([speeds[parts["test"] + 1], speeds[parts["test"] + 2]], axis=-1)
    errors = np.stack([predict(model, WAVES, snapshot=end).predictions for end in parts["test"]]) - truth
    assert metrics["test"]["rmse"] == rmse(errors) and metrics["test"]["per_output"][1]["rmse"] == rmse(errors[..., 1])
    assert baselines["persistence"]["test"]["rmse"] == rmse(speeds[parts["test"], :, None] - truth)
    assert baselines["node_mean"]["test"]["rmse"] == pytest.approx(
        rmse(speeds[:210].mean(0)[:, None] - truth).expected, rel=0.01
    )
    assert metrics["test"]["rmse"] < 0.6 * baselines["persistence"]["test"]["rmse"]
    assert baselines["ridge"]["test"]["per_output"][0]["rmse"] == pytest.approx(2, rel=0.1)
    assert certify(model).attained <= certify(model).lipschitz_bound <= 2


def test_a_forecasts_file_follows_the_documented_layout():
    model = forecaster()
    window = WAVES["x"][-3:]
    oracle = Dense.of(to_bytes(model), WAVES | {"x": window[0]})
    np.testing.assert_allclose(predict(model, WAVES).predictions, oracle(window[..., 0].T))


def test_the_statistical_band_covers_what_it_says():
    model = forecaster()
    other = waves(seed=1)
    for coverage in (0.5, 0.9):
        bands = [predict(model, other, snapshot=end, coverage=coverage).statistical for end in range(2, 298)]
        truth = [other["x"][end + 1 : end + 3, :, 0].T for end in range(2, 298)]
        inside = np.mean([(band.lower <= y) & (y <= band.upper) for band, y in zip(bands, truth, strict=True)])
        assert inside == pytest.approx(coverage, abs=0.07) and bands[0].test_coverage == pytest.approx(inside, abs=0.07)
    plain = predict(model, WAVES)
    wide = predict(model, WAVES, tolerance={"absolute": 1}, limits={"min": 0})
    np.testing.assert_allclose(wide.statistical.upper - wide.upper, plain.statistical.upper - plain.predictions)
    assert (wide.statistical.verdict == "within").all() and "not certified" in wide.statistical.note
    with pytest.raises(InputError, match="more validation data"):
        predict(model, WAVES, coverage=0.99)


@pytest.mark.parametrize(("graph", "options"), [(WAVES, FORECAST), (FLOWS, {"lipschitz_bound": "auto", "epochs": 3})])
def test_test_snapshots_do_not_touch_the_model(graph, options):
    changed = {name: graph[name].copy() for name in ("x", "y") if name in graph}
    for array in changed.values():
        array[8 * len(array) // 10 :] *= 50
    one = quick(graph, **options)
    other = quick(graph | changed, **options)
    np.testing.assert_array_equal(*(predict(model, graph).statistical.upper for model in (one, other)))


def test_gaps_and_missing_readings_are_left_out():
    timed = waves(minutes=30)
    kept = np.r_[:100, 110:300]
    missing = np.random.default_rng(0).random(timed["x"].shape)[kept] < 0.05
    graph = timed | {"x": timed["x"][kept], "timestamps": [timed["timestamps"][i] for i in kept], "missing": missing}
    model = quick(graph, **FORECAST)
    assert to_bytes(model) == to_bytes(quick(graph | {"x": np.where(missing, 1e6, graph["x"])}, **FORECAST))
    parts = split_of(model, graph)
    speeds = np.where(missing, np.nan, graph["x"])[..., 0]
    assert sorted(set(range(90, 110)) - set(parts["train"])) == [98, 99, 100, 101]
    assert "4 window(s) span a gap" in str(model.training.warnings) and "missing" in str(model.training.warnings)
    errors = [speeds[parts["test"] + ahead] - speeds[parts["test"]] for ahead in (1, 2)]
    assert model.training.baselines["persistence"]["test"]["rmse"] == rmse(errors)
    assert "lacks 2 poll(s)" in str(predict(model, graph, snapshot=100).warnings)


def test_the_time_of_day_is_a_trusted_feature():
    timed = waves(minutes=120)
    timed["x"] = timed["x"] + 30 * np.sin(np.arange(300) * np.pi / 6)[:, None, None]
    options = {"window": 1, "horizon": 1, "lipschitz_bound": 0.01, "epochs": 30}
    model = from_bytes(to_bytes(quick(timed, **options)))
    blind = quick(timed | {"timestamps": None}, **options)
    assert model.training.metrics["test"]["rmse"] < 0.4 * blind.training.metrics["test"]["rmse"]
    answer = predict(model, timed, snapshot="2024-03-02T00:00:00", tolerance={"absolute": 1})
    assert answer.timestamps == ("2024-03-02T02:00:00",) and (answer.upper - answer.lower).max() < 0.05
    with pytest.raises(InputError, match="Send timestamps"):
        predict(model, timed | {"timestamps": None})
    zoned = timed | {"timestamps": [f"{time}+02:00" for time in timed["timestamps"]]}
    assert "UTC+02:00" in predict(model, zoned).warnings[0]


def test_a_linear_path_is_chosen_where_it_helps_and_is_no_worse_than_ridge():
    model = quick(FLOWS, **STANDARD, lipschitz_bound="auto")
    trained_errors, ridge = (
        scores["validation"]["per_output"] for scores in (model.training.metrics, model.training.baselines["ridge"])
    )
    certificate = certify(model)
    assert model.options.linear_path and certificate.lipschitz_bound < 1.5 * certificate.linear_path_bound
    assert all(error["rmse"] <= 1.01 * baseline["rmse"] for error, baseline in zip(trained_errors, ridge, strict=True))
    oracle = Dense.of(to_bytes(model), FLOWS | {"x": FLOWS["x"][0]})
    np.testing.assert_allclose(predict(model, FLOWS).predictions, oracle(FLOWS["x"]), rtol=1e-9, atol=1e-9)
    assert not quick(
        FLOWS | {"y": FLOWS["x"] + np.random.default_rng(1).normal(size=FLOWS["x"].shape)}
    ).options.linear_path


def test_the_path_ignores_missing_targets_and_a_few_missing_readings():
    random = np.random.default_rng(0)
    holes = {"y": np.where(random.random(FLOWS["y"].shape) < 0.1, np.nan, FLOWS["y"])}
    holes["missing"] = (random.random(FLOWS["x"].shape) < 0.01) & (np.arange(200) < 160)[:, None, None]
    clean, holed = (quick(graph, epochs=0, lipschitz_bound=None) for graph in (FLOWS, FLOWS | holes))
    assert holed.training.metrics["test"]["rmse"] < 1.3 * clean.training.metrics["test"]["rmse"]


@pytest.mark.parametrize("limit", [1e-3, 0.5, 50])
@pytest.mark.parametrize(
    "options",
    [
        {"linear_path": True, "trusted_features": ["q"], **STANDARD},
        {"linear_path": True, "weights": "orthogonal", "trusted_features": [0], "output_scale": [0.01, 2]},
        {"task": "forecast", "target": "q", "window": 2, "weights": "orthogonal", "hops": [0, 2], "hidden": [4]},
        {"linear_path": False, "weights": "nonnegative", "aggregation": "sum"},
        {"task": "forecast", "target": "q", "window": 2, "linear_path": True, "output_scale": [2]},
        {"per_node": False, "activation": "silu", "aggregation": "mean"},
    ],
)
def test_the_stored_weights_meet_the_bound(options, limit):
    model = quick(FLOWS, **options, lipschitz_bound=limit, epochs=2)
    oracle = Dense.of(to_bytes(model), FLOWS | {"x": FLOWS["x"][0]})
    point = oracle.units(np.hstack(FLOWS["x"][: options.get("window", 1)]))
    assert oracle.jacobian_norm(point, model.network.trusted) <= certify(model).lipschitz_bound <= limit
    assert to_bytes(fit(FLOWS, model.options, device="cpu")) == to_bytes(model)


@pytest.mark.parametrize("weights", ["signed", "orthogonal"])
def test_a_trusted_feature_costs_nothing(weights):
    graph = communities()
    options = {"lipschitz_bound": 1e-3, "weights": weights, "epochs": 100}
    model = quick(graph, trusted_features=[0, 1, 2], **options)
    assert model.training.metrics["test"]["accuracy"] > 0.8 and certify(model).lipschitz_bound <= 1e-3
    oracle = Dense.of(to_bytes(model), graph)
    assert (
        oracle.jacobian_norm(oracle.units(graph["x"]), [0, 1, 2])
        <= 1e-3
        < oracle.jacobian_norm(oracle.units(graph["x"]))
    )


@pytest.mark.parametrize("options", [{}, {"linear_path": True}, {"weights": "orthogonal"}, {"lipschitz_bound": "auto"}])
def test_classes_over_snapshots(options):
    slow = WAVES["x"][..., 0] < 50 + 3 * np.arange(6)
    graph = WAVES | {"y": np.where(slow, "jam", "free")}
    model = quick(graph, **options)
    answer = predict(model, graph, tolerance={"absolute": 0.5}, snapshot=250)
    scores = model.training
    assert scores.metrics["test"]["accuracy"] == (predict(model, graph).predictions == graph["y"])[240:].mean()
    assert scores.metrics["test"]["accuracy"] > 0.65 and "stable" in answer.verdict and answer.statistical is None
    assert scores.baselines["persistence"]["test"]["accuracy"] == (slow[240:] == slow[239:-1]).mean()
    assert scores.baselines["ridge"]["test"]["accuracy"] > 0.9


def test_a_split_that_holds_nodes_out_shares_all_weights():
    model = quick(WAVES | {"split": [0, 0, 0, 0, 1, 2]}, **FORECAST)
    assert model.nodes is None and split_of(model, WAVES | {"split": [0, 0, 0, 0, 1, 2]})["test"].tolist() == [5]
    assert predict(model, waves(nodes=9)).predictions.shape == (9, 2)


def test_a_model_with_its_own_nodes_matches_them_by_id():
    model = quick(FLOWS, epochs=1)
    order = [3, 5, 0, 1, 4, 2]
    ids = FLOWS["node_ids"]
    shuffled = {"x": FLOWS["x"][0, order], "node_ids": [ids[node] for node in order]}
    shuffled["edges"] = [[ids[source], ids[target]] for source, target in FLOWS["edges"]]
    asked = {"tolerance": {"absolute": 1}, "explain": True}
    plain = predict(model, FLOWS, snapshot=0, **asked)
    answer = predict(model, shuffled, **asked)
    np.testing.assert_allclose(answer.upper, plain.upper[order])
    assert (answer.explain.node_ids == plain.explain.node_ids[order]).all()
    assert (np.array(answer.node_ids)[answer.explain.nodes] == answer.explain.node_ids).all()
    for change, words in [({"edges": shuffled["edges"][1:]}, "linear_path"), (flows(nodes=7), "7 nodes")]:
        with pytest.raises(InputError, match=words):
            predict(model, shuffled | change)
    assert "edges differ" in predict(forecaster(), WAVES | {"edges": []}).warnings[0]


@pytest.mark.parametrize(
    ("graph", "options", "words"),
    [
        (WAVES, {"window": 299}, "take 302"),
        (WAVES, {"window": 250}, "no run of 250"),
        (WAVES | {"missing": np.ones(WAVES["x"].shape, bool)}, {}, "readings of the target"),
        (FLOWS, {"task": "forecast"}, "needs target"),
        (FLOWS, {"task": "forecast", "target": "volts"}, "'volts', which is no feature"),
        (FLOWS, {"window": 4}, "is for a forecast"),
        (FLOWS, {"trusted_features": ["p", 1]}, "no feature to certify"),
        (FLOWS, {"trusted_features": [2]}, "from 0 to 1"),
        (FLOWS, {"defence": "adversarial"}, "for one snapshot"),
        (FLOWS, {"linear_path": True, "per_node": False}, "per_node is false"),
        (waves(snapshots=30, nodes=900), {"linear_path": True}, "past the limit"),
        (communities(), {"linear_path": True}, "is for snapshots"),
        (communities(), {"task": "forecast"}, "Send snapshots"),
    ],
)
def test_what_cannot_be_trained_is_refused(graph, options, words):
    with pytest.raises(InputError, match=words):
        quick(graph, **options)


def test_no_window_reads_a_later_part_and_a_long_series_is_thinned(monkeypatch):
    graph = WAVES | {"split": np.repeat([2, 1, 0], 100)}
    assert [(ends[0], ends[-1]) for ends in split_of(quick(graph, **FORECAST, epochs=0), graph).values()] == [
        (202, 297),
        (102, 197),
        (2, 97),
    ]
    monkeypatch.setattr(examples, "_MAX_LABELS", 6 * 2 * 50)
    assert "50 evenly spaced windows" in str(quick(WAVES, **FORECAST, epochs=0).training.warnings)
