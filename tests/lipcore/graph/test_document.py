import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lipcore import InputError, read_graph
from lipcore.graph.document import FIELDS

X = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
BASE = {"x": X, "edges": [[0, 1], [1, 2]]}


@pytest.mark.parametrize(
    "edges",
    [
        {"edges": [[2, 1], [1, 0]]},
        {"edges": [[0, 1], [1, 0], [1, 2], [2, 1]]},
        {"edges": [[0, 1], [1, 2], [0, 1]]},
        {"edges": [[0, 1, 1.0], [1, 2, 1], [0, 2, 0]]},
        {"edge_index": [[1, 0, 1], [2, 1, 0]]},
        {"edge_index": np.array([[0, 1], [1, 2]], ">u2"), "x": np.asfortranarray(X, np.float16)},
    ],
)
def test_every_spelling_of_an_undirected_graph_is_the_same(edges):
    graph = read_graph({"x": X} | edges)
    assert (graph.hash, len(graph.edges)) == (read_graph(BASE).hash, 2)


def test_edges_by_id_match_edges_by_position():
    ids = {"node_ids": ["7", "north", "0"]}
    assert read_graph({"x": X, "edges": [["7", "north"], [1, "0"]]} | ids).hash == read_graph(BASE | ids).hash


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"edges": [[0, 1, 1], [1, 0, 2]]}, ["edge 0 (0 → 1)", "edge 1 (1 → 0)", "directed"]),
        ({"edges": [[0, 1, 1], [0, 1, 2]], "directed": True}, ["edge 1 (0 → 1)", "Merge"]),
        ({"edges": None, "edge_index": [[1, 2], [2, 3]]}, ["numbered from 1"]),
        ({"edges": None, "edge_index": [[0, 1], [1, 2], [0, 2]]}, ["[3, 2]", "field edges"]),
        ({"edges": None, "edge_index": [[0, -1], [1, 2]]}, ["edge_index[0][1] is -1"]),
        ({"edges": [[0, 1.5]]}, ["edges[0][1]", "whole number"]),
        ({"edge_index": [[0], [1]]}, ["both edges and edge_index"]),
        ({"edge_weight": [1, -2]}, ["edge 1 (1 → 2)", "-2"]),
        ({"edge_weight": [np.nan, 1]}, ["edge 0 (0 → 1)", "nan"]),
        ({"edge_weight": [1]}, ["edge_weight", "[2]"]),
        ({"edges": [["a", "z"]], "node_ids": ["a", "b", "c"]}, ["'z'", "no readings"]),
        ({"node_ids": ["a", "b", "a"]}, ["'a' twice"]),
        ({"directed": "false"}, ["directed", "true or false"]),
        *(({"x": [[1, 2], [3, 4], [5, bad]]}, ["node 2, feature 1"]) for bad in (np.nan, np.inf, 1e39, -(10**400))),
        ({"x": [[1, 2], [3], [5, 6]]}, ["x[1] has 1", "2 entries are expected"]),
        ({"x": [[1, 2], [3, "4"], [5, 6]]}, ["x[1][1]", "number"]),
        ({"x": [1, 2, 3]}, ["[3]", "[nodes, features]"]),
        ({"x": None}, ["no x"]),
        ({"y": [0, 1]}, ["[2]", "[3]"]),
        ({"y": [0.5, 1, 2]}, ["y[0] is 0.5", "[3, 1]"]),
        ({"y": ["a", 1, "b"]}, ["y[1]", "text"]),
        ({"y": [[1], [np.inf], [2]]}, ["y[1][0]"]),
        ({"split": [0, 1, 3]}, ["split[2] is 3"]),
        ({"train_mask": [1, 1, 0], "test_mask": [0, 1, 1]}, ["test_mask[1]"]),
        ({"graph_index": [0, 0, 1]}, ["1 → 2", "graphs 0 and 1"]),
        ({"timestamps": ["noon"]}, ["timestamps[0]", "ISO 8601"]),
        ({"edge_weights": [1, 1]}, ["'edge_weights'", "Did you mean 'edge_weight'"]),
    ],
)
def test_a_fault_is_named(change, words):
    with pytest.raises(InputError) as raised:
        read_graph(BASE | change)
    assert [word for word in words if word not in str(raised.value)] == []


def test_unlabelled_nodes():
    graph = read_graph({"x": [[0]] * 5, "edges": [], "y": [3, None, np.nan, -1, 7]})
    assert graph.labels.classes == (3, 7)
    assert graph.labels.known.tolist() == [True, False, False, False, True]
    assert "1 label(s) in y are -1" in graph.warnings[0]


@pytest.mark.parametrize("other", ["Café", " café ", "café.", "cafe\u0301", "\uff43afé"])
def test_labels_that_look_alike_stay_apart_with_a_warning(other):
    graph = read_graph(BASE | {"y": ["café", other, "cafe"]})
    assert len(graph.labels.classes) == 3
    assert repr(sorted(["café", other])) in graph.warnings[0]


def test_null_and_the_missing_mask_mean_the_same():
    by_null = read_graph(BASE | {"x": [[1, None], *X[1:]]})
    by_mask = read_graph(BASE | {"x": [[1, np.nan], *X[1:]], "missing": [[False, True], [0, 0], [0, 0]]})
    assert by_null.hash == by_mask.hash != read_graph(BASE | {"x": [[1, 0], *X[1:]]}).hash


def test_masks_are_a_split():
    masks = {"train_mask": [True, False, False], "val_mask": [0, 0, 1]}
    assert read_graph(BASE | masks).split.tolist() == [0, -1, 1]


ATOMS = st.none() | st.booleans() | st.integers(-2, 4) | st.integers() | st.floats() | st.text(max_size=2)
VALUES = st.recursive(ATOMS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner))


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(list(FIELDS)), VALUES | st.lists(VALUES, min_size=3, max_size=3), max_size=2))
def test_any_json_is_a_finite_graph_or_an_input_error(change):
    with contextlib.suppress(InputError):
        graph = read_graph(BASE | change)
        assert np.isfinite(graph.x).all()
        assert (graph.edges.index < graph.nodes).all()
        assert len(graph.hash) == 64


def test_a_list_of_numpy_rows_is_an_array():
    graph = read_graph({"x": [np.zeros(2), np.ones(2)], "edge_index": [np.array([0]), np.array([1])]})
    assert graph.hash == read_graph({"x": [[0, 0], [1, 1]], "edges": [[0, 1]]}).hash


def test_the_first_bad_label_is_named_whatever_the_hash_seed():
    labels = [f"label{node}\0" for node in range(500)]
    with pytest.raises(InputError, match="'label0"):
        read_graph({"x": [[0]] * 500, "y": labels})
