"""The oracle is `predict`, asked for one window at a time, with the scores worked out here."""

from dataclasses import replace

import numpy as np
import pytest

from lipcore import InputError, Options, evaluate, fit, predict, read_graph
from lipcore.evaluation.promotion import compare, request_changes
from lipcore.models.model import with_seen_labels
from lipcore.models.storage import from_bytes, to_bytes
from lipcore.networks.base import CPU
from tests.samples import communities, corridor, flows, molecules

SERIES = corridor(260, nodes=5)
TIMES = SERIES["timestamps"]
QUICK = {"lipschitz_bound": 3, "epochs": 2, "hidden": [4]}


def part(start, stop, **more):
    return SERIES | {"x": SERIES["x"][start:stop].copy(), "timestamps": TIMES[start:stop]} | more


PAST = part(0, 200)


@pytest.fixture(scope="module")
def long():
    return fit(PAST, Options(window=4, horizon=3, **QUICK))


@pytest.fixture(scope="module")
def short():
    return fit(PAST, Options(window=6, horizon=2, **QUICK))


@pytest.mark.parametrize("tolerance", [None, {"absolute": 1}, {"relative": 0.02}])
def test_every_figure_is_that_of_single_predictions(long, short, tolerance):
    data = part(200, 224)
    data["x"][[9, 15], [1, 3]] = np.nan
    data["x"][12, 0] = 0
    speeds = data["x"][..., 0]
    data |= {"x": np.nan_to_num(data["x"]), "missing": np.isnan(data["x"])}
    limits = {"min": 40, "nodes": {"n2": {"min": 61}}}
    lowest = np.array([40, 40, 61, 40, 40])[:, None]
    result = evaluate([long, short], data, tolerance=tolerance, limits=limits, coverage=0.8, end=TIMES[222])
    ends = range(5, 21)
    truth = np.array([np.where(np.isnan(speeds[end, :, None]), np.nan, speeds[end + 1 : end + 3].T) for end in ends])
    known = ~np.isnan(truth)
    hours = np.array([[[int(TIMES[200 + end + step][11:13]) for step in (1, 2)]] * 5 for end in ends])
    assert (result.start, result.end) == (TIMES[206], TIMES[222])
    for position, (model, scores) in enumerate(zip((long, short), result.models, strict=True)):
        answers = [predict(model, data, snapshot=end, tolerance=tolerance, coverage=0.8) for end in ends]

        def stacked(read, answers=answers):
            return np.array([read(answer)[:, :2] for answer in answers])

        values = stacked(lambda answer: answer.predictions)
        errors = np.abs(values - truth)
        assert scores.metrics["labels"] == known.sum()
        assert scores.metrics["rmse"] == pytest.approx(np.sqrt(np.nanmean(errors**2)))
        assert scores.metrics["mape"] == pytest.approx(100 * np.mean(errors[truth > 0] / truth[truth > 0]))
        assert [step["mae"] for step in scores.metrics["per_output"]] == pytest.approx(np.nanmean(errors, axis=(0, 1)))
        assert [node["mae"] for node in scores.per_node] == pytest.approx(np.nanmean(errors, axis=(0, 2)))
        by_hour = {hour: np.nanmean(errors[hours == hour]) for hour in np.unique(hours)}
        assert {hour["hour"]: hour["mae"] for hour in scores.per_hour} == pytest.approx(by_hour)
        lower = stacked(lambda answer: answer.statistical.lower)
        inside = (lower <= truth) & (truth <= stacked(lambda answer: answer.statistical.upper))
        assert scores.coverage == pytest.approx(inside[known].mean())
        broken, raised = (truth < lowest)[known], (values < lowest)[known]
        counts = {"hits": broken & raised, "misses": broken & ~raised, "false_alarms": raised & ~broken}
        assert scores.alarms == {name: mask.sum() for name, mask in counts.items()} and all(scores.alarms.values())
        np.testing.assert_allclose(result.series.predictions[position], values, rtol=1e-6)
        np.testing.assert_allclose(result.series.lower[position], lower, rtol=1e-6)
        if tolerance is not None:
            within = (stacked(lambda answer: answer.lower) >= lowest)[known]
            outside = (stacked(lambda answer: answer.upper) < lowest)[known]
            assert scores.verdicts["decided"] == pytest.approx((within | outside).mean())
            assert scores.verdicts["within_but_broken"] == (within & broken).sum()
    last_value = np.nanmean(np.abs(speeds[5:21, :, None] - truth))
    assert result.baselines["persistence"].metrics["mae"] == pytest.approx(last_value)


def test_on_the_test_period_the_scores_are_those_of_training(long):
    result = evaluate(long, PAST, start=TIMES[160])
    reported = {"model 1": long.training.metrics, **long.training.baselines}
    assert set(result.baselines) == set(long.training.baselines)
    for scores in (*result.models, *result.baselines.values()):
        for name in ("snapshots", "nodes", "rmse", "mae", "mape"):
            assert scores.metrics[name] == pytest.approx(reported[scores.model]["test"][name], rel=1e-5)
        assert scores.seen == 0


def test_the_order_of_the_sensors_their_edges_and_strangers_do_not_matter(long):
    data = part(200, 230)
    expected = evaluate(long, data, training_data=PAST, limits={"nodes": {"n1": {"min": 50}}})
    x = data["x"][:, ::-1]
    ids = data["node_ids"][::-1]
    turned = {"x": x, "node_ids": ids, "edges": [[f"n{u}", f"n{v}"] for u, v in data["edges"]]}
    wider = {"x": np.concatenate([x[:, :1], x], axis=1), "node_ids": ["new", *ids]}
    for changes in (turned, turned | {"edges": []}, turned | wider, wider | {"edges": []}):
        result = evaluate(long, data | changes, training_data=PAST, limits={"nodes": {"n1": {"min": 50}}})
        for side in (
            lambda one: one.models[0],
            *(lambda one, name=name: one.baselines[name] for name in result.baselines),
        ):
            errors = [{node["node"]: node["mae"] for node in side(one).per_node} for one in (result, expected)]
            assert errors[0] == pytest.approx(errors[1]) and side(result).alarms == side(expected).alarms


def test_seen_goes_by_node_and_time_and_follows_a_warm_start(long):
    def seen(model, data):
        return evaluate(model, data).models[0].seen

    # Training and validation end at snapshot 159, and the labels are the 3 steps after each of 153 to 166.
    assert seen(from_bytes(to_bytes(long)), part(150, 170)) == pytest.approx((6 + 5 + 4) / 42)
    assert "35.7% of these labels" in evaluate(long, part(150, 170)).warnings[-1]
    assert seen(long, part(160, 200)) == 0
    assert seen(long, part(150, 170, node_ids=None)) is None
    assert seen(long, part(150, 170, timestamps=[f"{time}Z" for time in TIMES[150:170]])) is None
    tuned = fit(part(200, 260), Options(epochs=0), init=long)
    assert [seen(tuned, part(*span)) for span in ((0, 160), (160, 200), (200, 248), (245, 260))] == [1, 0, 1, 0]
    assert len(tuned.training.seen) == 1
    released = replace(long, training=replace(long.training, seen=None))
    assert seen(released, part(0, 100)) is None
    assert seen(with_seen_labels(released, read_graph(PAST)), part(0, 100)) == 1


def test_a_gap_in_time_and_a_day_as_the_period(long):
    kept = [*range(90, 120), *range(121, 200)]
    data = SERIES | {"x": SERIES["x"][kept], "timestamps": [TIMES[step] for step in kept]}
    result = evaluate(long, data, start="2024-03-02", end="2024-03-02")
    assert (result.start, result.end) == ("2024-03-02T00:00", "2024-03-02T23:45")
    assert result.models[0].metrics["snapshots"] == 95 - 2 - 6
    assert "6 window(s) span a gap" in result.warnings[0]


@pytest.mark.parametrize(
    ("changes", "fields", "words"),
    [
        ({}, {"start": "2030-01-01"}, "leaves no snapshot"),
        ({}, {"start": "last week"}, "ISO 8601"),
        ({}, {"end": "2024-03-02T00:00Z"}, "Leave the zone out"),
        ({}, {"start": -2}, "No forecast fits"),
        ({}, {"coverage": 0.42}, "model 1: coverage is 0.42"),
        ({"x": SERIES["x"][:200:2], "timestamps": TIMES[:200:2]}, {}, "steps of 900 s"),
        ({"missing": np.ones((200, 5, 1), bool)}, {}, "no label to score"),
    ],
)
def test_what_cannot_be_scored_is_refused(long, changes, fields, words):
    with pytest.raises(InputError, match=words):
        evaluate(long, PAST | changes, **fields)


@pytest.mark.parametrize("data", [communities(30), molecules(20), flows(30)], ids=["nodes", "graphs", "targets"])
def test_other_tasks_have_the_scores_of_training_over_all_parts(data, long):
    model = fit(data, Options(**QUICK))
    result = evaluate(model, data, tolerance={"absolute": 0.01})
    unit = "snapshots" if "target_names" in data else "graphs" if "graph_index" in data else "nodes"
    name = "mae" if "target_names" in data else "accuracy"
    reported = {"model 1": model.training.metrics, **model.training.baselines}
    for scores in (result.models[0], result.baselines["ridge"]):
        parts = [reported[scores.model][split] for split in ("train", "validation", "test")]
        sizes = [one[unit] for one in parts]
        assert scores.metrics[name] == pytest.approx(np.average([one[name] for one in parts], weights=sizes), rel=1e-4)
        assert scores.seen == pytest.approx(sum(sizes[:2]) / sum(sizes))
    if model.classes:
        verdicts = predict(model, data, tolerance={"absolute": 0.01}, tighten=True).verdict
        assert result.models[0].verdicts["stable"] == (verdicts == "stable").sum()
        assert evaluate(model, data | {"x": np.array(data["x"]) + 0.1}).models[0].seen is None
        with pytest.raises(InputError, match="Spell them alike"):
            evaluate(model, data | {"y": [f"class {label}" for label in data["y"]]})
    else:
        swapped = evaluate(model, data | {"y": data["y"][..., ::-1], "target_names": data["target_names"][::-1]})
        plain = evaluate(model, data).models[0].metrics["per_output"]
        assert swapped.models[0].metrics["per_output"][::-1] == plain
    with pytest.raises(InputError, match="different tasks"):
        evaluate([model, long], data)


def test_a_comparison_leaves_out_what_either_model_has_seen(long, short):
    biased = replace(long, output_units=replace(long.output_units, offset=long.output_units.offset + 30))
    found = compare(biased, long, read_graph(SERIES), CPU)
    assert found.is_better and found.labels == 5 * (3 * 100 - 3) and found.new["rmse"] < found.current["rmse"]
    assert not compare(long, biased, read_graph(SERIES), CPU).is_better
    assert not compare(long, long, read_graph(SERIES), CPU).is_better
    unfair = compare(biased, long, read_graph(part(0, 160)), CPU)
    assert not unfair.is_better and "no label that both" in unfair.reason
    assert request_changes(long, None, biased, None) == []
    changes = request_changes(long, None, replace(short, node_ids=("n0", "n1", "n2", "n3", "x")), None)
    assert changes == [
        "the nodes gained ['x'] and lost ['n4']",
        "the window changed from 4 to 6",
        "the horizon changed from 3 to 2",
    ]
