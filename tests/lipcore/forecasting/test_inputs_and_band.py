"""Known features, the calendar, the target's range, the band, and a network that changes."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from lipclient.checker import check
from lipcore import InputError, Options, certify, fit, predict, split_of
from lipcore.models.storage import from_bytes, to_bytes
from tests.samples import corridor, ring

SMALL = {"window": 3, "horizon": 2, "lipschitz_bound": 20}


def loads(days=120):
    """Daily loads that follow the day's temperature, and that halve on Sundays and on one Wednesday in each month."""
    random = np.random.default_rng(0)
    dates = np.datetime64("2024-01-01") + np.arange(days)
    holidays = dates[2::28]
    temperature = random.normal(size=(days, 4))
    rests = (np.arange(days) % 7 == 6) | np.isin(dates, holidays)
    load = np.where(rests, 50, 100)[:, None] + 10 * temperature
    graph = {"x": np.stack([temperature, load], axis=-1), "feature_names": ["temperature", "load"], **ring(4)}
    return graph | {"timestamps": dates.astype(str).tolist()}, holidays.astype(str).tolist()


LOADS, HOLIDAYS = loads()
PAST = LOADS | {"x": LOADS["x"][-5:-2], "timestamps": LOADS["timestamps"][-5:-2]}
FUTURE = LOADS["x"][-2:, :, :1]


@pytest.fixture(scope="module")
def load_model():
    options = {"target": "load", "known_features": ["temperature"], "holidays": HOLIDAYS, "epochs": 60, "hidden": []}
    return from_bytes(to_bytes(fit(LOADS, Options(**SMALL | {"lipschitz_bound": None}, **options, learning_rate=0.05))))


def test_known_features_and_the_calendar_explain_the_load(load_model):
    first_step = load_model.training.metrics["test"]["per_output"][0]
    assert first_step["rmse"] < 3 and 0 < first_step["mape"] < 4
    eve = LOADS["timestamps"].index(HOLIDAYS[-1]) - 1
    assert np.abs(predict(load_model, LOADS, snapshot=eve).predictions[:, 0] - LOADS["x"][eve + 1, :, 1]).max() < 8
    assert "Proven" in check(json.dumps(asdict(certify(load_model))).encode(), to_bytes(load_model))


def test_the_future_is_a_field_or_the_last_rows(load_model):
    missing = np.zeros(LOADS["x"].shape, bool)
    missing[-2:, :, 1] = True
    as_rows = predict(load_model, LOADS | {"missing": missing})
    as_field = predict(load_model, PAST, future=FUTURE.tolist())
    np.testing.assert_array_equal(as_rows.predictions, as_field.predictions)
    assert as_rows.timestamps == as_field.timestamps and as_field.timestamps[-1][:10] == LOADS["timestamps"][-1]
    assert not as_rows.warnings and not as_field.warnings
    assert "not their readings of the target" in predict(load_model, LOADS).warnings[0]


def test_the_future_follows_the_rows_as_they_were_sent(load_model):
    order = [1, 2, 3, 0]
    sent = PAST | {"x": PAST["x"][:, order, ::-1], "feature_names": ["load", "temperature"]}
    answer = predict(load_model, sent | {"node_ids": [f"n{node}" for node in order]}, future=FUTURE[:, order])
    np.testing.assert_allclose(answer.predictions, predict(load_model, PAST, future=FUTURE).predictions[order])


def test_a_tolerance_covers_the_future(load_model):
    answer = predict(load_model, PAST, future=FUTURE, tolerance={"absolute": {"temperature": 1}})
    warmer = predict(load_model, PAST, future=FUTURE + 1).predictions
    assert (answer.predictions[:, 0] + 5 < warmer[:, 0]).all() and (warmer <= answer.upper).all()


def test_an_absent_column_counts_as_missing_unless_it_is_the_target(load_model):
    only_load = PAST | {"x": PAST["x"][..., 1:], "feature_names": ["load"]}
    answer = predict(load_model, only_load, future=FUTURE)
    blank = PAST | {"missing": np.broadcast_to([True, False], PAST["x"].shape)}
    np.testing.assert_array_equal(answer.predictions, predict(load_model, blank, future=FUTURE).predictions)
    with pytest.raises(InputError, match="model expects 2"):
        predict(load_model, only_load | {"feature_names": ["temperature"]}, future=FUTURE)


@pytest.mark.parametrize(
    ("future", "message"),
    [
        (None, r"Send future as \[2, 4, 1\]"),
        (FUTURE[:1], r"future has the shape \[1, 4, 1\], but must be \[2, 4, 1\]"),
        (FUTURE * np.inf, r"future\[0, 0, 0\] is -?inf"),
    ],
)
def test_a_bad_future_is_refused(load_model, future, message):
    with pytest.raises(InputError, match=message):
        predict(load_model, PAST, future=future)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known_features": ["load"]}, "known_features has the target"),
        ({"holidays": ["25.12.2024"]}, "a date such as"),
        ({"target_range": [5, 5]}, "low < high"),
        ({"target_range": [0, 1]}, "Give the range in the units of the data"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(LOADS, Options(target="load", **options))


def test_the_default_range_only_knows_the_sign(load_model):
    assert load_model.options.target_range == (0, None)
    assert fit(LOADS, Options(target="temperature", epochs=0, **SMALL)).options.target_range == (None, None)


DATA = corridor()


@pytest.fixture(scope="module")
def traffic_model():
    return fit(DATA, Options(target_range=[10, 62], holidays=["2024-03-03"], epochs=8, **SMALL))


def test_the_band_follows_the_traffic_and_stays_in_the_range(traffic_model):
    ends = split_of(traffic_model, DATA)["test"]
    answers = [predict(traffic_model, DATA, snapshot=end, tolerance={"absolute": 0}) for end in ends]
    lower, upper = (np.stack([getattr(one.statistical, side)[:, 0] for one in answers]) for side in ("lower", "upper"))
    truth = DATA["x"][ends + 1, :, 0].clip(10, 62)
    held = (lower <= truth) & (truth <= upper)
    jammed = DATA["x"][ends, :, 0] < 45
    assert lower.min() >= 10 and upper.max() == 62 and min(held.mean(), held[jammed].mean()) > 0.8
    assert (upper - lower)[jammed].mean() > 1.3 * (upper - lower)[~jammed].mean()


def test_options_and_limits_that_have_no_effect_get_a_warning(traffic_model):
    assert traffic_model.training.warnings[0].startswith("holidays has no effect")
    assert "outside target_range" in traffic_model.training.warnings[1]
    answer = predict(traffic_model, DATA, tolerance={"absolute": 100}, limits={"max": 70})
    assert "limits.max has 70, which is not inside" in answer.warnings[-1]
    assert answer.lower.min() == 10 and answer.upper.max() == 62


def test_a_warm_start_keeps_the_sensors_that_stayed_and_learns_the_new_one():
    old = DATA | {"x": DATA["x"][:, :7], **ring(7)}
    init = fit(old, Options(faults=1, epochs=6, **SMALL))
    order = [7, 6, 5, 4, 3, 2, 1]
    new = DATA | {"x": DATA["x"][:, order], **ring(7), "node_ids": [f"n{node}" for node in order]}
    start = fit(new, Options(epochs=0), init=init)
    assert (
        start.training.warnings[0].endswith("1 are new: ['n7']. 1 are retired: ['n0'].") and start.options.faults == 1
    )
    np.testing.assert_allclose(start.network.layers[0].bias[1:], init.network.layers[0].bias[order[1:]], atol=1e-6)
    np.testing.assert_array_equal(start.input_units.offset[1:], init.input_units.offset[order[1:]])
    tuned = fit(new, Options(epochs=2), init=init)
    assert tuned.training.metrics["test"]["rmse"] < 1.2 * init.training.metrics["test"]["rmse"]
    assert predict(tuned, new).node_ids[0] == "n7"
    with pytest.raises(InputError, match="they share none"):
        fit(new | {"node_ids": list("abcdefg")}, init=init)
