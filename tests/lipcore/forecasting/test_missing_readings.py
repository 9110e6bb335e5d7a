"""Dead sensors, skipped polls, absent columns and unknown sensors, as a forecast's user meets them."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lipcore import AttackOptions, InputError, Options, attack, fit, predict, to_pyg
from tests.forecasts import WINDOW, DenseForecast, random_forecast, request_of
from tests.samples import corridor

DATA = corridor()
EXACT = {"tolerance": {"absolute": 0}}


@pytest.fixture(scope="module")
def model():
    return fit(DATA, Options(window=4, horizon=2, epochs=10, lipschitz_bound=None))


def window(end=-1, steps=4):
    picked = np.arange(len(DATA["x"]))[end] + np.arange(1 - steps, 1)
    return DATA | {"x": DATA["x"][picked], "timestamps": [DATA["timestamps"][step] for step in picked]}


def blanked(graph, *where):
    missing = np.zeros(graph["x"].shape, bool)
    missing[where] = True
    return graph | {"missing": missing}


def test_a_dead_sensor_in_a_jam_is_not_forecast_as_free(model):
    end = 400 + int(DATA["x"][400:-2, 3, 0].argmin())
    answer = predict(model, blanked(window(end), slice(None), 3), **EXACT, limits={"min": 35})
    assert DATA["x"][end, 3, 0] < 25 and DATA["x"][:, 3].mean() > 45
    assert answer.verdict[3, 0] == "outside" and answer.filled.tolist() == [node == 3 for node in range(8)]
    assert "4 missing reading(s) are taken at their filled value" in answer.scope
    assert any("send tolerance.faulty_range" in warning for warning in answer.warnings)


def test_with_a_range_the_intervals_hold_what_the_sensor_would_have_read(model):
    answer = predict(model, blanked(window(), slice(None), 3), tolerance={"faulty_range": [0, 80]})
    whole = predict(model, window()).predictions
    assert (answer.lower <= whole).all() and (whole <= answer.upper).all() and "filled value" not in answer.scope


def test_only_the_latest_reading_counts_as_filled(model):
    assert not predict(model, blanked(window(), 0, 3)).filled.any()
    assert predict(model, blanked(window(), -1, 3), nodes=["n3", "n1"]).filled.tolist() == [True, False]


def test_a_window_with_no_reading_is_refused(model):
    with pytest.raises(InputError, match="Every reading of the target in the window is missing"):
        predict(model, blanked(window(), slice(None)))


@pytest.mark.parametrize("skipped", [[0], [1], [1, 2]])
def test_a_skipped_poll_is_a_row_of_missing_readings(model, skipped):
    sent = window(steps=5)
    kept = [step for step in range(5) if step - 1 not in skipped]
    answer = predict(model, sent | {"x": sent["x"][kept], "timestamps": [sent["timestamps"][step] for step in kept]})
    np.testing.assert_array_equal(answer.predictions, predict(model, blanked(window(), skipped)).predictions)
    assert any(f"lacks {len(skipped)} poll(s)" in warning for warning in answer.warnings)
    assert answer.timestamps == predict(model, window()).timestamps


def test_another_sampling_rate_or_a_stub_of_a_window_is_refused(model):
    sent = window(steps=8)
    with pytest.raises(InputError, match="takes steps of 900 s"):
        predict(model, sent | {"x": sent["x"][::2], "timestamps": sent["timestamps"][::2]})
    with pytest.raises(InputError, match=r"2 snapshot\(s\) to read, but its window is 4"):
        predict(model, window(steps=2))


def test_an_unknown_sensor_is_left_out_with_a_warning(model):
    sent = window()
    x = np.concatenate([sent["x"][:, :1], sent["x"]], axis=1)
    edges = [[u + 1, v + 1] for u, v in sent["edges"]]
    graph = sent | {"x": x, "node_ids": ["new", *sent["node_ids"]], "edges": [*edges, [0, 1]]}
    answer = predict(model, graph)
    np.testing.assert_array_equal(answer.predictions, predict(model, sent).predictions)
    assert answer.node_ids == tuple(sent["node_ids"]) and any("['new']" in warning for warning in answer.warnings)
    for ambiguous in ({"nodes": [1]}, {**EXACT, "limits": {"min": np.zeros((8, 2))}}):
        with pytest.raises(InputError, match="positions are unclear"):
            predict(model, graph, **ambiguous)
    with pytest.raises(InputError, match="Spell the ids as they were in training"):
        predict(model, sent | {"node_ids": [name.upper() for name in sent["node_ids"]]})


@pytest.mark.parametrize("tolerance", [None, {"absolute": 1}, {"faulty": 1, "faulty_range": [0, 80]}])
@pytest.mark.parametrize("dead", [[], [3]])
def test_a_request_for_no_nodes_has_no_rows(model, tolerance, dead):
    robust = random_forecast(np.random.default_rng(0), nodes=8, hops=(0, 1))
    for one in (model, robust):
        answer = predict(one, blanked(window(), -1, dead), nodes=[], tolerance=tolerance, explain=bool(dead))
        assert answer.predictions.shape == (0, 2) and answer.filled.shape == (0,)


def test_a_tolerance_by_position_is_never_shifted_by_an_absent_column():
    random = np.random.default_rng(0)
    model = replace(random_forecast(random, features=3), feature_names=("speed", "flow", "occupancy"))
    sent = request_of(random.normal(size=(WINDOW, 6, 2))) | {"feature_names": ["occupancy", "speed"]}
    listed = predict(model, sent, tolerance={"absolute": [0.1, 2], "faulty_range": [[0, 1], [0, 80]], "faulty": 1})
    named = {"absolute": {"occupancy": 0.1, "speed": 2}, "faulty_range": {"occupancy": [0, 1], "speed": [0, 80]}}
    np.testing.assert_array_equal(listed.upper, predict(model, sent, tolerance=named | {"faulty": 1}).upper)
    assert "18 of them have no reading to be filled from, and enter as the training mean" in listed.warnings[-1]
    with pytest.raises(InputError, match=r"has 3 entries, but x has 2 feature\(s\) and lacks \['flow'\]"):
        predict(model, sent, tolerance={"absolute": [0.1, 50, 2]})


def test_a_reliable_position_that_is_also_another_nodes_id_gets_a_warning():
    random = np.random.default_rng(0)
    ids = tuple("123456")
    model = replace(random_forecast(random), node_ids=ids)
    sent = request_of(random.normal(size=(WINDOW, 6, 1))) | {"node_ids": ids}
    by_position, by_id = (
        predict(model, sent, tolerance={"faulty": 1, "faulty_range": [0, 9], "reliable": [node]}) for node in (3, "3")
    )
    assert "[3] are read as positions, which are the nodes ['4']" in by_position.warnings[0] and not by_id.warnings


def test_a_sensor_that_disagrees_is_the_first_suspect(model):
    end = 400 + int(DATA["x"][400:].min(axis=1).argmax())
    sent = window(end)
    assert predict(model, sent).suspects == []
    sent["x"][-1, 5] = 3
    assert predict(model, sent).suspects == ["n5"]


def test_training_fills_in_missing_readings_and_an_attack_goes_through_the_fills():
    data = DATA | {"missing": np.random.default_rng(0).random(DATA["x"].shape) < 0.1}
    model = fit(data, Options(window=4, horizon=2, epochs=2, lipschitz_bound=3, faults=1))
    assert any("are filled in" in warning for warning in model.training.warnings)
    for norm in ("l2", "linf"):
        result = attack(model, data, AttackOptions(epsilons=[3], norm=norm, snapshots=[450], steps=5, method="pgd"))
        row = result.curve[0]
        assert result.clean["rmse"] < row["attacked_rmse"] <= row["certified_rmse"]
        x = data["x"].copy()
        x[447:451] += result.delta(0)[0]
        errors = predict(model, data | {"x": x}, snapshot=450).predictions - DATA["x"][451:453, :, 0].T
        scored = ~data["missing"][451:453, :, 0].T & ~data["missing"][450]
        assert np.sqrt(np.mean(errors[scored] ** 2)) == pytest.approx(row["attacked_rmse"])


@pytest.mark.parametrize("seed", range(4))
def test_the_export_fills_and_clips_as_the_model_does(seed):
    random = np.random.default_rng(seed)
    options = {"faults": seed % 3, "hops": (0, 1), "correlated": bool(seed % 2), "target_range": (-2, None)}
    model = random_forecast(random, features=2, known_features=[1], **options)
    readings = random.normal(size=(WINDOW + 2, 6, 2))
    readings[random.random(readings.shape) < 0.1 + 0.2 * seed] = np.nan
    x = torch.tensor(readings)
    outputs = to_pyg(model)(x[:WINDOW], _both_ways(request_of(readings)["edges"]), future=x[WINDOW:, :, 1:])
    np.testing.assert_allclose(outputs.detach(), DenseForecast.of(model)(readings), atol=1e-10)


def _both_ways(edges):
    return torch.tensor([*edges, *(edge[::-1] for edge in edges)]).T
