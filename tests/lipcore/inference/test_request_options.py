"""Tolerances, limits and verdicts as a user gives and gets them."""

from dataclasses import replace

import numpy as np
import pytest

from lipcore import InputError, predict
from tests.samples import model_of, random_case

MODEL = replace(
    model_of([({0: [[1, 0], [0, 2]]}, [0, 0])], classify=False, architecture="sage", scale=[4, 1]),
    feature_names=("a", "b"),
    output_names=("u", "v"),
)
GRAPH = {"x": [[4, 1], [40, -2], [20, 3]], "edges": [], "feature_names": ["a", "b"]}
SWAPPED = {"x": np.array(GRAPH["x"])[:, ::-1], "edges": [], "feature_names": ["b", "a"]}


def half_width(graph=GRAPH, **tolerance):
    answer = predict(MODEL, graph, tolerance=tolerance)
    return ((answer.upper - answer.lower) / 2).round(8).tolist()


def test_tolerances_are_in_raw_units_and_add():
    assert half_width(absolute=2) == [[0.5, 4]] * 3
    assert half_width(absolute=[2, 0], relative=0.1) == [[0.6, 0.2], [1.5, 0.4], [1, 0.6]]
    assert half_width(l2=2) == [[2, 4]] * 3


def test_a_list_follows_the_columns_as_sent():
    assert half_width(SWAPPED, absolute=[0, 2]) == half_width(SWAPPED, absolute={"a": 2}) == [[0.5, 0]] * 3
    assert half_width(SWAPPED, faulty=1, faulty_range=[None, [0, 40]]) == [[5, 0]] * 3


def test_verdicts():
    def verdict(nodes=None, **limits):
        return predict(MODEL, GRAPH, nodes=nodes, tolerance={"absolute": [4, 0.5]}, limits=limits).verdict.tolist()

    assert verdict(min=4.5) == [["outside"] * 2, ["within", "outside"], ["undecided", "within"]]
    assert verdict(min=[None, -6], max={"u": 7}) == [["within"] * 2, ["outside", "within"], ["within"] * 2]
    assert verdict([2, 0], max=[[9, 9], [0, 0], [0, None]]) == [["outside", "within"], ["within"] * 2]
    assert verdict([1, 1], min=-(10**400)) == [["within"] * 2] * 2
    assert "covers nothing" in predict(MODEL, GRAPH, tolerance={"faulty_range": [0, 1]}).warnings[0]
    answer = predict(MODEL, GRAPH, tolerance={"absolute": 1})
    assert answer.verdict is None and "not contingency analysis" in answer.scope


@pytest.mark.parametrize("seed", [1, 3, 4, 9])
def test_picking_rows_or_snapshots_changes_no_answer(seed):
    graph, model = random_case(seed)
    asked = {"tolerance": {"absolute": 0.1, "faulty": 1, "faulty_range": [-1, 1]}, "explain": True}
    both = graph | {"x": np.stack([np.zeros_like(graph["x"]), graph["x"]])}
    whole = predict(model, both, **asked)
    some = predict(model, both, nodes=[2, 0], snapshot=-1, **asked)
    np.testing.assert_allclose(some.lower, whole.lower[1, [2, 0]])
    np.testing.assert_allclose(some.explain.effects, whole.explain.effects[1, [2, 0]])
    assert predict(model, graph, nodes=[], **asked).lower.shape == (0, 3)


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"tolerance": 2}, "tolerance is 2"),
        ({"tolerance": {}}, "empty"),
        ({"tolerance": {"absolut": 1}}, "Did you mean 'absolute'"),
        *(({"tolerance": {"absolute": bad}}, "absolute is") for bad in (-1, float("nan"), 1e39, "1", True, [[1]])),
        ({"tolerance": {"absolute": [1, 2, 3]}}, "3 entries, but x has 2"),
        ({"tolerance": {"relative": {"c": 1}}}, "'c', which is no feature"),
        ({"tolerance": {"absolute": 1, "l2": 1}}, "l2 alone"),
        ({"tolerance": {"faulty": 1}}, "no faulty_range"),
        ({"tolerance": {"faulty": 1, "faulty_range": [5, 1]}}, "low ≤ high"),
        ({"limits": {"min": 1}}, "limits needs tolerance"),
        ({"tolerance": {"l2": 1}, "limits": {"low": 1}}, "Unknown field of limits"),
        ({"tolerance": {"l2": 1}, "limits": {"min": 2, "max": 1}}, "Swap them"),
        ({"tolerance": {"l2": 1}, "limits": {"min": [1, 2, 3]}}, r"\[3, 2\]"),
        ({"tolerance": {"l2": 1}, "limits": {"min": float("nan")}}, "NaN"),
        ({"tolerance": {"l2": 1}, "limits": {"max": {"w": 1}}}, "'w', which the model does not predict"),
        ({"tolerance": {"l2": 1}, "limits": {"max": {"u": [1, 2]}}, "nodes": [0, 1]}, "one number per name"),
        ({"tolerance": {"l2": 1}, "limits": {"max": [[1, 2]] * 2}, "nodes": [0, 1]}, "every row of the input"),
        *(({"tolerance": {"faulty": 1, "faulty_range": bad}}, "covers no reading") for bad in ({}, [None, None])),
        ({"tolerance": {"absolute": {}}}, "covers no reading"),
        ({"coverage": 0.9}, "no statistical band"),
        ({"explain": "yes"}, "true or false"),
        ({"snapshot": 1}, "from -1 to 0"),
    ],
)
def test_a_bad_question_is_explained(asked, words):
    with pytest.raises(InputError, match=words):
        predict(MODEL, GRAPH, **asked)


def test_a_missing_reading_needs_a_range_and_must_not_be_trusted():
    graph = GRAPH | {"x": [[4, 1], [40, None], [20, 3]]}
    for tolerance in (None, {"absolute": 1}, {"faulty_range": {"a": [0, 1]}}):
        with pytest.raises(InputError, match=r"node 1, feature 1 is missing.*faulty_range"):
            predict(MODEL, graph, tolerance=tolerance)
    assert half_width(graph, faulty_range=[-1, 5]) == [[0, 0], [0, 6], [0, 0]]
    trusting = replace(MODEL, network=replace(MODEL.network, trusted=(1,)))
    with pytest.raises(InputError, match="trusted"):
        predict(trusting, graph, tolerance={"faulty_range": [-1, 5]})


def test_a_model_without_a_certificate_gives_no_interval():
    model = replace(MODEL, options=replace(MODEL.options, defence="jaccard", jaccard_threshold=0))
    with pytest.raises(InputError, match="need a certificate"):
        predict(model, GRAPH, tolerance={"absolute": 1})


def test_a_question_about_too_many_snapshots_is_refused():
    with pytest.raises(InputError, match="Pick one with snapshot"):
        predict(MODEL, GRAPH | {"x": np.zeros((200_000, 3, 2))}, tolerance={"absolute": 1})
