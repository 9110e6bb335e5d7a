"""Each part of a request either changes the answer as documented, or is reported."""

from dataclasses import replace

import numpy as np
import pytest

from lipcore import InputError, predict, read_files
from tests.samples import model_of, molecules

# Each output is its own feature, so an interval shows which feature a tolerance reached.
MODEL = replace(
    model_of([({0: np.eye(3)}, [0, 0, 0])], classify=False, architecture="sage"),
    feature_names=("flow", "heat", "plan"),
    output_names=("u", "v", "w"),
)
TRUSTING = replace(MODEL, network=replace(MODEL.network, trusted=(2,)))
GRAPH = {"x": [[1, 2, 3], [4, 5, 6]], "edges": [], "node_ids": ["a", "b"]}
EXACT = {"tolerance": {"absolute": 0}}
NONE = np.inf


def with_columns(*names):
    return {"x": np.ones((2, len(names))), "edges": [], "feature_names": names}


def half_width(answer):
    return ((answer.upper - answer.lower) / 2)[0].round(8).tolist()


@pytest.mark.parametrize(
    ("names", "absolute", "explained"),
    [
        (("heat", "flow", "plan", "spare"), [0, 2, 0], True),
        (("spare", "plan", "heat", "flow"), [0, 0, 2], True),
        (("heat", "flow", "plan", "spare"), [0, 2, 0, 9], False),
        (("spare", "plan", "flow", "heat"), [9, 0, 2, None], False),
        (("plan", "flow", "heat"), [0, 2, 0], False),
    ],
)
def test_a_list_of_tolerances_follows_the_columns_as_sent_beside_spare_ones(names, absolute, explained):
    answer = predict(MODEL, with_columns(*names), tolerance={"absolute": absolute})
    assert half_width(answer) == [2, 0, 0]
    assert ("in the order that they were sent" in " ".join(answer.warnings)) == explained
    assert ("['spare']" in " ".join(answer.warnings)) == ("spare" in names)


def test_a_list_that_fits_neither_count_of_columns_is_refused():
    with pytest.raises(InputError, match=r"2 entries, but x has 4 feature.*reads 3"):
        predict(MODEL, with_columns("heat", "flow", "plan", "spare"), tolerance={"absolute": [1, 2]})


@pytest.mark.parametrize(
    "tolerance",
    [
        {"absolute": {"flow": 1, "plan": 1}},
        {"relative": {"flow": 1, "plan": 0.1}},
        {"faulty": 1, "faulty_range": {"flow": [0, 9], "plan": [0, 9]}},
    ],
)
def test_an_error_in_a_trusted_feature_cannot_be_named(tolerance):
    with pytest.raises(InputError, match=r"'plan'.*trusted_features"):
        predict(TRUSTING, GRAPH, tolerance=tolerance)


def test_every_other_tolerance_says_that_trusted_features_are_exact():
    listed = predict(TRUSTING, GRAPH, tolerance={"absolute": [1, 0, 5]})
    assert half_width(listed) == [1, 0, 0] and "'plan'" in listed.warnings[0]
    for absolute in (1, [1, 1, 0], {"flow": 1, "plan": 0}):
        answer = predict(TRUSTING, GRAPH, tolerance={"absolute": absolute})
        assert not answer.warnings and "['plan'] are taken as exact" in answer.scope


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({"min": 5}, [5, 5, 5]),
        ({"min": None}, [-NONE] * 3),
        ({"min": [4.5, None, 0]}, [4.5, -NONE, 0]),
        ({"min": {"v": 7}}, [0, 7, -NONE]),
        ({"min": {"u": None}}, [-NONE, 1, -NONE]),
        ({}, [0, 1, -NONE]),
    ],
)
def test_a_nodes_own_limit_replaces_the_general_one(own, expected):
    limits = {"min": {"u": 0, "v": 1}, "max": 50, "nodes": {"b": own}}
    answer = predict(MODEL, GRAPH, nodes=["b", "a", "b"], limits=limits, **EXACT)
    assert answer.limits.min.tolist() == [expected, [0, 1, -NONE], expected]
    assert (answer.limits.max == 50).all()
    assert (answer.verdict[0] == "within").tolist() == (np.array([4, 5, 6]) > expected).tolist()


def test_limits_come_back_in_the_shape_of_one_snapshot():
    answer = predict(MODEL, GRAPH | {"x": [GRAPH["x"]] * 4}, limits={"max": {"u": 2}}, **EXACT)
    assert answer.verdict.shape == (4, 2, 3) and answer.limits.max.tolist() == [[2, NONE, NONE]] * 2
    assert predict(MODEL, GRAPH, **EXACT).limits is None


def test_without_ids_the_keys_are_positions():
    for key in (1, "1"):
        answer = predict(MODEL, GRAPH | {"node_ids": None}, limits={"nodes": {key: {"max": 0}}}, **EXACT)
        assert answer.limits.max[:, 0].tolist() == [NONE, 0]
    for nodes, words in (({"2": {}}, "from 0 to 1"), ({"a": {}}, "from 0 to 1"), ({1: {}, "1": {}}, "once")):
        with pytest.raises(InputError, match=words):
            predict(MODEL, GRAPH | {"node_ids": None}, limits={"nodes": nodes}, **EXACT)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ({"c": {"min": 1}}, "'c', which the graph lacks"),
        ({0: {"min": 1}}, "in quotes"),
        ([{"min": 1}], "object by node id"),
        ({"b": 45}, "object with min or max"),
        ({"b": {"minimum": 1}}, "Did you mean 'min'"),
        ({"b": {"min": "1"}}, "must be a number"),
        ({"b": {"min": [1, 2]}}, r"shape \[2\]"),
        ({"b": {"min": {"z": 1}}}, "does not predict"),
        ({"b": {"max": float("nan")}}, "NaN"),
        ({"a": {"max": -1}}, r"\('a'\).*Swap them"),
    ],
)
def test_a_bad_limit_is_refused_even_for_a_node_that_is_not_asked_for(nodes, words):
    with pytest.raises(InputError, match=words):
        predict(MODEL, GRAPH, nodes=["a"], limits={"min": 0, "nodes": nodes}, **EXACT)


def test_limits_by_node_are_refused_for_graphs():
    pooled = model_of([({1: np.eye(2)}, [0, 0])], classify=False, task="graph_regression", pooling="mean")
    with pytest.raises(InputError, match="for each graph"):
        predict(pooled, molecules(2), limits={"nodes": {"0": {"min": 1}}}, **EXACT)


@pytest.mark.parametrize("limits", [{}, {"min": None}, {"max": {}}, {"nodes": {"b": {"min": 1}}}])
def test_a_verdict_against_no_limit_is_reported(limits):
    assert "sets no limit" in predict(MODEL, GRAPH, nodes=["a"], limits=limits, **EXACT).warnings[0]


def test_a_flat_list_that_could_be_per_node_says_how_it_is_read():
    graph = {"x": np.zeros((3, 3)), "edges": []}
    assert "one limit per output" in predict(MODEL, graph, limits={"max": [1, 2, 3]}, **EXACT).warnings[0]


def test_a_list_by_position_is_reported_where_the_reader_sorted_the_rows():
    def answer(*ids):
        table = "time,sensor,flow,heat,plan\n" + "".join(f"2024-03-01 00:00,{node},1,2,3\n" for node in ids)
        return predict(MODEL, read_files(series=table.encode()), limits={"min": [[0] * 3, [9] * 3]}, **EXACT)

    assert not answer("s2", "s10").warnings
    unsorted = answer("s10", "s2")
    assert unsorted.node_ids == ("s2", "s10") and unsorted.limits.min[:, 0].tolist() == [0, 9]
    assert "order ['s2', 's10']" in unsorted.warnings[0]


@pytest.mark.parametrize(
    ("options", "sent", "asked", "words"),
    [
        ({}, {"edge_attr": [[2.0, 3.0]]}, {}, "edge_attr is ignored"),
        ({"use_edge_weights": False}, {"edge_weight": [2.0]}, {}, "does not read edge_weight"),
        ({}, {}, {"tighten": True}, "tighten has no effect"),
    ],
)
def test_a_field_that_has_no_effect_is_reported(options, sent, asked, words):
    model = replace(MODEL, options=replace(MODEL.options, **options))
    graph = GRAPH | {"edges": [[0, 1]]}
    assert not predict(model, graph).warnings
    assert words in predict(model, graph | sent, **asked).warnings[0]
