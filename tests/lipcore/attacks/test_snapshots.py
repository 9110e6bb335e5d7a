"""Attacks on snapshots, and the parts of gains, trusted features and a linear path in their certificates."""

import numpy as np
import pytest

from lipcore import AttackOptions, InputError, Options, attack, fit, predict, split_of
from tests.samples import flows, random_case, waves


@pytest.mark.parametrize("norm", ["l2", "linf"])
@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("seed", [1, 2, 3, 4, 9, 13])
def test_an_attack_replays_and_stays_behind_its_certificate(seed, classify, norm):
    graph, model = random_case(seed, classify=classify)
    random = np.random.default_rng(seed)
    x = random.normal(size=(3, *np.shape(graph["x"])))
    y = predict(model, graph | {"x": x}).predictions
    y = y if classify else y + 0.1 * random.normal(size=y.shape)
    y[0, 0] = -1 if classify else np.nan
    options = AttackOptions(epsilons=[0.05, 1], norm=norm, method="apgd", steps=15, attacked_nodes=[0, 1, 3])
    result = attack(model, graph | {"x": x, "y": y}, options)
    for row, point in enumerate(result.curve):
        delta = result.delta(row)
        sizes = np.linalg.norm((delta / model.input_units.scale).reshape(3, -1), 2 if norm == "l2" else np.inf, axis=1)
        assert (sizes <= point["epsilon"]).all()
        assert not delta[:, 2].any() and not delta[..., list(model.network.trusted)].any()
        replayed = predict(model, graph | {"x": x + delta}).predictions
        if classify:
            assert point["certified_accuracy"] <= point["attacked_accuracy"] == (replayed == y)[y >= 0].mean()
        else:
            assert point["attacked_rmse"] == pytest.approx(np.sqrt(np.nanmean((replayed - y) ** 2)))
            assert result.clean["rmse"] < point["attacked_rmse"] <= point["certified_rmse"]


def test_a_forecast_is_attacked_on_its_test_windows():
    graph = waves(snapshots=100, minutes=60)
    model = fit(graph, Options(window=3, horizon=2, lipschitz_bound=2, hidden=[16], epochs=60))
    result = attack(model, graph, AttackOptions(epsilons=[1], norm="linf"))
    ends = split_of(model, graph)["test"]
    delta = result.delta(0)
    (row,) = result.curve
    assert result.snapshots.tolist() == ends.tolist() and delta.shape == (len(ends), 3, 6, 1)
    assert result.clean["rmse"] == pytest.approx(model.training.metrics["test"]["rmse"])
    errors = []
    for end, change in zip(ends, delta, strict=True):
        window = {name: graph[name][end - 2 : end + 1] for name in ("x", "timestamps")}
        answer = predict(model, graph | window | {"x": window["x"] + change})
        errors.append(answer.predictions - graph["x"][end + 1 : end + 3, :, 0].T)
    assert row["attacked_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert result.clean["rmse"] + 0.3 < row["attacked_rmse"] <= row["certified_rmse"] < 1.4 * row["attacked_rmse"]
    picked = attack(model, graph, AttackOptions(epsilons=[0], snapshots=[graph["timestamps"][50], -3]))
    assert picked.snapshots.tolist() == [50, 97]
    with pytest.raises(InputError, match="whole horizon"):
        attack(model, graph, AttackOptions(epsilons=[1], snapshots=[-1]))


def test_a_linear_path_is_certified_tightly_and_missing_readings_stay_missing():
    graph = flows(snapshots=100)
    model = fit(graph, Options(input_scale="standard", lipschitz_bound=1000, hidden=[4], epochs=0))
    missing = np.zeros(graph["x"].shape, bool)
    missing[90, 2, 1] = True
    result = attack(model, graph | {"missing": missing}, AttackOptions(epsilons=[1], snapshots=[89, 90]))
    assert np.argwhere(result.delta(0) == 0).tolist() == [[1, 2, 1]]
    (row,) = attack(model, graph, AttackOptions(epsilons=[1], nodes=[0], attacked_nodes="all")).curve
    assert row["attacked_rmse"] <= row["certified_rmse"] < 1.05 * row["attacked_rmse"]
