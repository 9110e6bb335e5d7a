import random

import numpy as np
import pytest

from lipcore.errors import TooLargeError
from tests.files import EDGES, LONG, SPEEDS, TIMES, WIDE, read, refusal, said, weights

SORTED = [0, 2, 1]


def test_a_long_table_with_classes():
    graph = read(series=LONG, edges=EDGES, target="State")
    assert (graph.node_ids, graph.feature_names) == (("007", "773869", "Zürich"), ("speed", "flow"))
    assert np.array_equal(graph.x[..., 0], np.array(SPEEDS)[:, SORTED]) and graph.timestamps == TIMES
    assert np.array_equal(np.array(graph.labels.classes)[graph.labels.values] == "jam", graph.x[..., 0] < 41)
    assert said(graph, "'state'", "classes", "target_type")
    assert weights(graph) == {("007", "Zürich"): 0.5, ("773869", "Zürich"): 2}


def test_targets_that_are_numbers():
    graph = read(series=LONG, target="flow")
    assert (graph.feature_names, graph.labels.names) == (("speed",), ("flow",))
    assert graph.labels.values[1, :, 0].tolist() == [10.5, 12.5, 11.5]
    assert said(graph, "left out", "'state'")
    assert read(series=LONG).labels is None
    refusal("Did you mean 'flow'", series=LONG, target="flw")
    refusal("ids or times", series=LONG, target="sensor")
    refusal("no column", series=LONG, target="speed, flow")


def test_a_target_that_is_the_only_reading_stays_the_feature():
    long = read(series=LONG, ignore="flow,state", target="speed")
    wide = read(series=WIDE, nodes="007,773869,Zürich", target="speed")
    assert long.labels is None and said(long, "stays as the feature") and long.hash == wide.hash
    refusal("wide", "id_column", series=WIDE, target="007")


def test_the_order_of_rows_does_not_matter():
    header, *rows = LONG.splitlines(keepends=True)
    random.Random(0).shuffle(rows)
    assert read(series=header + "".join(rows), edges=EDGES).hash == read(series=LONG, edges=EDGES).hash
    refusal("no fixed order", series=header + "".join(rows), edges="0,1,0\n1,0,1\n0,1,0\n")


def test_a_matrix_without_ids_follows_the_order_of_a_long_table():
    assert weights(read(series=LONG, edges="0,0.5,0\n0.5,0,2\n0,2,0\n")) == weights(read(series=LONG, edges=EDGES))


def test_a_long_table_with_other_names_or_none():
    expected = read(series=LONG).x
    renamed = read(series=LONG.replace("time,sensor", "when,loop"))
    assert np.array_equal(renamed.x, expected) and said(renamed, "'loop'", "id_column") and said(renamed, "'when'")
    assert np.array_equal(read(series=LONG.partition("\n")[2]).x, expected)
    untimed = read(series="".join(row.partition(",")[2] for row in LONG.splitlines(keepends=True)))
    assert np.array_equal(untimed.x, expected) and untimed.timestamps is None
    refusal("2 row(s) for 'a'", "time_column", series="sensor,v\na,1\nb,2\na,3\n")
    stated = read(series="k,n,v\n2,s10,1\n1,s10,2\n1,s9,3\n2,s9,4\n", time_column="k", id_column="2")
    assert stated.node_ids == ("s9", "s10") and stated.x[..., 0].tolist() == [[3, 2], [4, 1]]


def test_blank_cells_and_absent_rows_are_missing():
    graph = read(series=WIDE.replace("61.5", "").replace("41.5", "NA").replace("1250.5", "-1"), missing_value=-1)
    assert np.array_equal(graph.missing[..., 0], np.eye(3))
    graph = read(series=LONG.rstrip().rpartition("\n")[0], target="state")
    assert np.argwhere(graph.missing).tolist() == [[2, 1, 0], [2, 1, 1]] and graph.labels.known.sum() == 8
    assert read(series="a,b,c\n1,,dead\n2,,dead\n", missing_value="dead").missing.sum() == 4


def test_a_speed_of_zero_is_kept_with_a_warning():
    series = WIDE.replace("61.5", "0").replace("41.5", "0.0")
    graph = read(series=series)
    assert graph.missing is None and said(graph, "2 reading(s)", "missing_value")
    graph = read(series=series, missing_value=0)
    assert graph.missing.sum() == 2 and not said(graph, "missing_value")


def test_a_first_row_of_numbers():
    ids = read(series="101,102\n61,58\n60,57\n")
    assert ids.node_ids == ("101", "102") and said(ids, "series_header=false")
    assert read(series="101,102\n61,58\n60,57\n", series_header=False).snapshots == 3
    readings = read(series="61.5,58\n60,57\n")
    assert (readings.node_ids, readings.snapshots) == (None, 2) and said(readings, "series_header=true")
    refusal("no readings", "Guessed so far", "series_header=false", series="61,58\n60,57\n", edges="from,to\n0,1\n")
    refusal("row 1, column 1", "#DIV/0!", series="#DIV/0!,58.5\n60,57\n")
    refusal("'773869'", "column 1 and column 2", series="773869,773869\n61,58\n")


def test_an_index_is_not_a_sensor():
    assert read(series=",a,b\n0,1.5,2\n1,3,4\n").node_ids == ("a", "b")
    assert read(series=",time,a\n0,2024-03-01,2\n1,2024-03-02,4\n").node_ids == ("a",)
    assert read(series="id,step,a\n1,1,2.5\n2,2,4\n").node_ids == ("a",)
    assert read(series="id,step,sensor,v\n1,1,a,2.5\n2,1,b,4\n").feature_names == ("v",)
    refusal("column 1", "Name it", series=",a,b\n0.5,1,2\n1,3,4\n")


def test_times_across_the_header_are_refused():
    refusal("Transpose", series="sensor,2024-03-01,2024-03-02\na,1,2\nb,3,4\n")


@pytest.mark.parametrize(("limit", "words"), [(10**6, "limit of 1,000,000"), (2**30, "nearly every reading")])
def test_a_small_long_table_cannot_fill_the_memory(limit, words):
    series = "step,sensor,v\n" + "".join(f"{row},{row},1\n" for row in range(2000))
    assert isinstance(refusal(words, "Round the times", series=series, limit=limit), TooLargeError) == (limit < 2**30)
