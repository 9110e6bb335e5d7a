"""A feed against `predict` on the same windows, and against a plain loop over its own answers."""

from functools import cache

import numpy as np
import pytest

from lipcore import Feed, InputError, Options, fit, predict, read_files
from lipcore.feeds.adaptation import Totals, levels_of, scale_of
from tests import grids
from tests.samples import corridor, flows

DATA = corridor(snapshots=400)
IDS = DATA["node_ids"]
X = DATA["x"][..., 0]
TIMES = DATA["timestamps"]
RAIN = np.random.default_rng(0).random(X.shape)
RAINY = DATA | {"x": np.dstack([X, RAIN]), "feature_names": ["speed", "rain"]}
UNTIMED = DATA | {"timestamps": None}
REQUEST = {"tolerance": {"absolute": 1}, "limits": {"min": 35}}
SMALL = {"window": 4, "horizon": 2, "lipschitz_bound": 3, "epochs": 2}


@cache
def model_and_data(kind):
    data, options = {
        "timed": (DATA, SMALL),
        "untimed": (UNTIMED, SMALL),
        "rainy": (RAINY, SMALL | {"target": "speed", "known_features": ["rain"]}),
        "flows": (flows(), {"lipschitz_bound": 50, "epochs": 2}),
    }[kind]
    return fit(data, Options(**options)), data


def feed_of(kind="timed", **settings):
    return Feed(*model_and_data(kind), **settings)


def poll(step, sensors=range(8), scale=1.0):
    return TIMES[step], {IDS[row]: scale * float(X[step, row]) for row in sensors}


def snapshots(start, stop):
    return DATA | {"x": DATA["x"][start:stop], "timestamps": TIMES[start:stop]}


def comparable(state):
    answer = state.prediction
    arrays = answer and [answer.predictions, answer.statistical.lower, answer.statistical.upper]
    skipped = ("prediction", "received", "advanced", "warnings")
    rest = {name: value for name, value in vars(state).items() if name not in skipped}
    return rest, arrays and np.array(arrays).tolist()


@pytest.mark.parametrize("kind", ["timed", "untimed"])
def test_it_answers_as_predict_does_once_the_window_is_spanned(kind):
    feed = feed_of(kind, **REQUEST)
    for step in range(3):
        state = feed.add(*poll(step))
        assert state.prediction is None and "window of 4 steps" in state.warnings[0]
    feed.add(*poll(3))
    feed.add(*poll(4))
    state = feed.add(*poll(6, range(1, 8)))
    missing = np.zeros((4, 8, 1), bool)
    missing[2] = missing[3, 0] = True
    window = model_and_data(kind)[1] | {"x": DATA["x"][3:7], "missing": missing}
    expected = predict(model_and_data(kind)[0], window | {"timestamps": window["timestamps"] and TIMES[3:7]}, **REQUEST)
    for field in ("predictions", "lower", "upper", "verdict", "filled"):
        assert np.array_equal(getattr(state.prediction, field), getattr(expected, field))
    assert state.polls == 6 and "1 of the window's 4 steps of 900 s have no poll." in state.warnings


def test_the_scores_are_those_of_the_answers_that_it_gave():
    feed = feed_of()
    steps = [step for step in range(280, 400) if step % 17]
    answers = {step: feed.add(*poll(step, scale=0.8)).prediction for step in steps}
    errors = []
    held = []
    recent = []
    for step in steps:
        for ahead in range(2):
            if answer := answers.get(step - ahead - 1):
                truth = 0.8 * X[step]
                band = answer.statistical
                errors.append(np.abs(answer.predictions[:, ahead] - truth))
                held.append((band.lower[:, ahead] <= truth) & (truth <= band.upper[:, ahead]))
                recent.append(step > 399 - 96)
    scores = feed.state().scores
    assert scores["labels"] == np.size(errors) and scores["mae"] == pytest.approx(np.mean(errors))
    assert scores["coverage"] == np.mean(held) and scores["recent"]["coverage"] == np.mean(np.array(held)[recent])
    assert feed.state().band_scale != (1, 1)


def test_the_band_recovers_after_the_sensors_get_noisier():
    feed = feed_of()
    x = DATA["x"] + 6 * np.random.default_rng(0).normal(size=DATA["x"].shape)
    first_hours = feed.replay(DATA | {"x": x[:12], "timestamps": TIMES[:12]}).scores["coverage"]
    state = feed.replay(DATA | {"x": x[12:200], "timestamps": TIMES[12:200]})
    assert first_hours < 0.75 and 0.85 < state.scores["recent"]["coverage"] < 0.95 and min(state.band_scale) > 1.5


def test_the_share_of_misses_tends_to_the_nominal_one_whatever_the_errors():
    random = np.random.default_rng(0)
    totals = Totals.start(1)
    for step in range(3000):
        errors = random.standard_t(2, (5, 1)) * 20.0 ** (step // 300 % 2)
        levels = levels_of(errors, np.ones(1), np.ones(1))
        held = np.count_nonzero(np.abs(errors) <= scale_of(totals.log_scale))
        after = totals.after(np.zeros((2, 1)), levels, totals.log_scale, 0.9, 1)
        assert after.held - totals.held == held
        totals = after
    assert totals.held / totals.banded == pytest.approx(0.9, abs=0.02)


def messages(kind, random):
    """Each is part of a poll. Some polls are skipped, and some readings are missing."""
    for step in (step for step in range(20) if random.random() > 0.1):
        if kind == "flows":
            x, y = (model_and_data(kind)[1][name][step].tolist() for name in "xy")
            yield TIMES[step], dict(zip(IDS, x, strict=False))
            yield TIMES[step], {sensor: {"volts": truth[0]} for sensor, truth in zip(IDS, y, strict=False)}
            continue
        for half in np.split(random.permutation(8), 2):
            time, speeds = poll(step, half)
            speeds = {sensor: None if random.random() < 0.1 else speed for sensor, speed in speeds.items()}
            yield time, {sensor: {"speed": speed} for sensor, speed in speeds.items()} if kind == "rainy" else speeds
        if kind == "rainy":
            yield TIMES[step + 2], {sensor: {"rain": rain} for sensor, rain in zip(IDS, RAIN[step + 2], strict=True)}


@pytest.mark.parametrize("kind", ["timed", "untimed", "rainy", "flows"])
def test_the_order_of_late_repeated_and_partial_polls_does_not_matter(kind):
    random = np.random.default_rng(1)
    sent = list(messages(kind, random))
    shuffled = [sent[index] for index in random.permutation([*range(len(sent)), *range(0, len(sent), 5)])]
    feeds = [feed_of(kind, tolerance={"absolute": 0.1}) for _ in range(2)]
    for feed, order in zip(feeds, (sent, shuffled), strict=True):
        for message in order:
            feed.add(*message)
    in_order, out_of_order = (feed.state() for feed in feeds)
    assert in_order.prediction and in_order.scores["labels"] > 50
    assert comparable(in_order) == comparable(out_of_order)
    assert feeds[0].history().hash == feeds[1].history().hash


def test_a_table_gives_the_state_of_its_polls_one_by_one_and_a_file_keeps_it(tmp_path):
    feed = feed_of(**REQUEST)
    for step in range(30):
        state = feed.add(*poll(step))
    feed_of(path=tmp_path / "feed", **REQUEST).replay(snapshots(0, 30) | {"timestamps": None}, start=TIMES[0])
    assert comparable(feed_of(path=tmp_path / "feed", **REQUEST).state()) == comparable(state)


def test_known_features_come_from_polls_for_times_to_come():
    feed = feed_of("rainy")
    for step in range(4):
        feed.add(TIMES[step], dict(zip(IDS, RAINY["x"][step], strict=True)))
    for step in (4, 5):
        state = feed.add(TIMES[step], {sensor: {"rain": rain} for sensor, rain in zip(IDS, RAIN[step], strict=True)})
    window = RAINY | {"x": RAINY["x"][:4], "timestamps": TIMES[:4]}
    expected = predict(model_and_data("rainy")[0], window, future=RAIN[4:6, :, None])
    assert np.array_equal(state.prediction.predictions, expected.predictions) and state.time.startswith(TIMES[3])


def test_polls_that_jitter_share_a_step_and_one_between_steps_is_reported():
    feed = feed_of()
    for step in range(4):
        time, readings = poll(step)
        feed.add(f"{time}:02", dict(list(readings.items())[:4]))
        state = feed.add(f"{time}:{20 + step}", dict(list(readings.items())[4:]))
    assert not state.prediction.filled.any() and not state.warnings
    assert (
        "does not read the poll(s) at ['2024-03-01T00:22:00']" in feed.add("2024-03-01T00:22", poll(0)[1]).warnings[0]
    )


def test_silent_and_stuck_sensors():
    feed = feed_of()
    for step in range(14):
        time, readings = poll(step, range(8) if step < 11 else range(7))
        state = feed.add(time, readings | {"n1": 44.5} | ({"n2": None} if step > 11 else {}))
        assert state.stuck == ["n1"] * (step >= 9) and state.silent == ["n7"] * (step == 13)
    state = feed.add(*poll(14))
    assert state.silent == state.stuck == []


def test_storage_is_bounded_and_the_scores_go_on():
    feed = feed_of(keep_polls=100)
    feed.replay(snapshots(0, 150))
    state = feed.replay(snapshots(150, 300))
    assert state.polls == 300 and feed.history().timestamps[0].startswith(TIMES[200])
    assert comparable(state) == comparable(feed_of().replay(snapshots(0, 300)))
    database = feed._monitor._log.db
    assert all(database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] < 180 for table in ("polls", "scores"))
    with pytest.raises(InputError, match="older than all that the feed keeps"):
        feed.add(*poll(199))


def test_a_correction_and_a_new_sensor_are_kept_with_a_warning_and_can_be_trained_on():
    feed = feed_of()
    feed.replay(snapshots(0, 60))
    warnings = feed.add(TIMES[59], {"n0": 12.5, "n1": None, "new": 50}).warnings
    assert "does not know 1 sensor(s)" in warnings[0] and "1 reading(s) replace" in warnings[1]
    history = feed.history()
    assert history.node_ids == (*IDS, "new") and history.x[-1, :, 0].tolist() == [12.5, *X[59, 1:], 50]
    assert history.missing[:-1, 8].all() and history.missing.sum() == 59
    assert fit(history, Options(epochs=1), init=model_and_data("timed")[0]).node_ids == history.node_ids


@pytest.mark.parametrize(
    ("time", "readings", "words"),
    [
        ("yesterday", {"n0": 1}, "must be a time in ISO 8601"),
        ("2024-03-01T00:15Z", {"n0": 1}, "with a UTC offset, or all without"),
        ("2924-03-01T00:15", {"n0": 1}, "ahead of the clock"),
        (TIMES[1], {"n0": "61,5"}, "has '61,5', but must be a finite number"),
        (TIMES[1], {"n0": float("nan")}, "must be a finite number"),
        (TIMES[1], {"n0": True}, "must be a finite number"),
        (TIMES[1], {"n0": [1, 2]}, "a list with a value for each"),
        (TIMES[1], {"n0": {"sped": 1}}, "Unknown column 'sped'"),
        (TIMES[1], {"N0": 1}, "knows none of the sensors"),
        (TIMES[1], {"n0": 1} | {f"s{index}": 1 for index in range(200)}, "past the limit of 116"),
        (TIMES[1], [1, 2], "a list for all 8 sensors"),
    ],
)
def test_a_bad_poll_is_refused_and_changes_nothing(time, readings, words):
    feed = feed_of()
    before = feed.add(*poll(0))
    with pytest.raises(InputError, match=words):
        feed.add(time, readings)
    assert comparable(feed.state()) == comparable(before)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"limits": {"min": 3}}, "limits needs tolerance"), ({"step_seconds": 60}, "takes steps of 900 s")],
)
def test_settings_that_could_never_work_are_refused_at_once(settings, words):
    with pytest.raises(InputError, match=words):
        feed_of(**settings)


def test_a_grids_meter_that_falls_silent_is_not_taken_from_the_case():
    feed = Feed(grids.grid_model(), read_files(grid=grids.case_file()), tolerance=grids.TWO_PERCENT)
    x = grids.schedule()
    x[2, 0] = -50
    state = feed.add(TIMES[0], {"3": {"p_mw": -50, "vm_pu": 1.0}})
    expected = predict(grids.grid_model(), grids.readings(x), tolerance=grids.TWO_PERCENT)
    np.testing.assert_allclose(state.prediction.lower, expected.lower)
    assert "taken as in the case" in state.prediction.warnings[-1] and len(state.worst_verdicts["branch"]) == 7
    assert state.scores["per_output"][0]["mae"] == pytest.approx(abs(expected.predictions[2, 0] - 1))
    for step in (1, 2, 3):
        state = feed.add(TIMES[step], {"2": {"p_mw": -30.0 - step}})
    assert state.silent == ["3"] and set(state.prediction.statistical.verdict.flat) == {"undecided"}
    assert set(state.worst_verdicts["node"].values()) == {"undecided"}
