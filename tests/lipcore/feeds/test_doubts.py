"""A feed never reports `within` for what it cannot see."""

from dataclasses import replace

import numpy as np
import pytest

from lipcore import Feed, InputError, Options, fit, read_files
from tests import grids
from tests.lipcore.feeds.test_feed import IDS, RAIN, TIMES, X, feed_of, model_and_data, poll
from tests.samples import flows

LAX = {"tolerance": {"absolute": 1}, "limits": {"min": -1000}}


def grid_feed(model=None, data=None, **settings):
    return Feed(model or grids.grid_model(), data or read_files(grid=grids.case_file()), **settings)


def verdicts(state):
    return {verdict for some in state.worst_verdicts.values() for verdict in some.values()}


@pytest.mark.parametrize("ranged", [False, True])
def test_a_node_without_recent_readings_is_within_only_if_a_range_covers_them(ranged):
    feed = feed_of(limits=LAX["limits"], tolerance=LAX["tolerance"] | ({"faulty_range": [0, 80]} if ranged else {}))
    for step in range(8):
        state = feed.add(*poll(step, range(8) if step < 6 else range(7)))
    assert verdicts(state) == {"within"}
    assert feed.add(*poll(8, range(7))).worst_verdicts["node"]["n7"] == ("within" if ranged else "undecided")
    after_a_gap = feed.add(*poll(30, [0]))
    assert set(after_a_gap.prediction.verdict.flat) == {"within"} and not after_a_gap.prediction.unfamiliar
    assert [*after_a_gap.worst_verdicts["node"].values()] == ["within", *["within" if ranged else "undecided"] * 7]


def test_a_known_feature_is_no_sign_of_life_and_is_never_stuck():
    feed = feed_of("rainy")
    for step in range(12):
        readings = {sensor: {"rain": 0.3, "speed": float(X[step, row])} for row, sensor in enumerate(IDS)}
        state = feed.add(TIMES[step], readings | ({"n7": {"rain": RAIN[step, 7]}} if step > 8 else {}))
    assert (state.silent, state.stuck) == (["n7"], [])


def test_old_polls_do_not_advance_the_feed_and_say_why():
    feed = feed_of()
    first = feed.add(*poll(100))
    for step in (100, 99, 1):
        state = feed.add(*poll(step))
        assert state.advanced == first.advanced < state.received
        assert any("still for" in warning for warning in state.warnings) == (step == 1)
    assert feed.add(*poll(101)).advanced > state.received


def test_a_meter_stays_missing_however_long_it_is_silent():
    feed = grid_feed()
    feed.add(TIMES[1], {"3": {"p_mw": -50}, "5": {"p_mw": -40}, "1": {"p_mw": 100}})
    for step in range(2, 15):
        state = feed.add(TIMES[step], {"2": {"p_mw": -30 - step / 10}, "4": {"vm_setpoint_pu": 1.031}})
    assert (state.silent, state.stuck, verdicts(state)) == (["3"], [], {"undecided"})
    assert verdicts(feed.add(TIMES[14], {"3": {"p_mw": -50}, "1": {"p_mw": None}})) == {"within"}


def test_nothing_is_within_without_a_power_flow():
    model = replace(grids.grid_model(), input_profile=None)
    loads = {str(bus): {"p_mw": -12 * p, "q_mvar": -12 * q} for bus, _, p, q, _ in grids.BUSES}
    state = grid_feed(model).add(TIMES[0], loads)
    assert "within" in state.prediction.verdict and "No power flow" in state.prediction.doubt
    assert "within" not in verdicts(state)


def test_the_case_never_stands_in_for_a_misspelt_name():
    with pytest.raises(InputError, match=r"\['03'\], which the model's case lacks"):
        grid_feed().add(TIMES[0], {"2": {"p_mw": -30}, "03": {"p_mw": -400}})
    table = {"x": [[-400, -9]], "node_ids": ["2"], "feature_names": ["P", "q_mvar"], "edge_index": []}
    with pytest.raises(InputError, match="no numbers for p_mw"):
        grid_feed().replay(table, start=TIMES[0])


def test_a_power_flow_model_of_a_solved_history_is_scored_on_its_voltages():
    x = grids.schedule()
    solved = np.hstack([x[:, :2], grids.true_flow(x)[0]])
    history = {"x": np.stack([solved] * 2), "feature_names": ["p_mw", "q_mvar", "vm_pu", "va_degree"]}
    history |= {"node_ids": list("1234567"), "timestamps": TIMES[:2], "edge_index": [[0], [1]]}
    state = grid_feed(data=history).replay(history)
    assert state.scores["labels"] == 28 and state.scores["mae"] < 1e-6 and verdicts(state) == {"within"}


def test_a_target_with_the_name_of_a_feature_has_its_own_column():
    data = flows(snapshots=30) | {"target_names": ["p", "degrees"]}
    feed = Feed(fit(data, Options(epochs=1)), data)
    assert feed.replay(data | {"timestamps": TIMES[:30]}).scores["labels"] == data["y"].size
    history = feed.history()
    np.testing.assert_allclose(history.x, data["x"])
    np.testing.assert_allclose(history.labels.values, data["y"], rtol=1e-6)


def test_the_readings_stay_when_the_next_model_reads_more_columns(tmp_path):
    timed, data = model_and_data("timed")
    named = replace(timed, feature_names=("speed",)), data | {"feature_names": ["speed"]}
    for step in range(4):
        Feed(*(named if step > 1 else (timed, data)), path=tmp_path / "feed").add(*poll(step))
    history = feed_of("rainy", path=tmp_path / "feed").history()
    assert np.array_equal(history.x[..., 0], X[:4])


def test_a_poll_for_an_earlier_model_is_not_answered_from_the_case(tmp_path):
    feed_of(path=tmp_path / "feed").add(*poll(0))
    feed = grid_feed(path=tmp_path / "feed")
    state = feed.state()
    assert state.prediction is None and not verdicts(state) and "for an earlier model" in state.warnings[0]
    assert verdicts(feed.add(TIMES[1], {"2": {"p_mw": -31}})) == {"within"}
