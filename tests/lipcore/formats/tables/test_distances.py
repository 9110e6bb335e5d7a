import numpy as np
import pytest

from tests.files import read, refusal, said, weights

FOUR = "a,b,c,d\n1.5,2,3,4\n"
NEAR = "from,to,distance\na,b,100\nb,c,120\nc,d,900\nb,d,1000\n"


def test_a_sensor_that_the_default_would_isolate_keeps_its_nearest_edge():
    scale = np.std([100, 120, 900, 1000])
    graph = read(series=FOUR, edges=NEAR)
    expected = {("a", "b"): np.exp(-((100 / scale) ** 2)), ("b", "c"): np.exp(-((120 / scale) ** 2)), ("c", "d"): 0.1}
    assert weights(graph) == pytest.approx(expected) and said(graph, "1 edge(s)", "nearest")


def test_a_distance_to_itself_is_no_neighbour():
    assert weights(read(series=FOUR, edges=NEAR + "d,d,0\n"))["c", "d"] == pytest.approx(0.1)


def test_a_scale_that_is_given_may_isolate_a_sensor():
    graph = read(series=FOUR, edges=NEAR, distance_scale=200)
    assert set(weights(graph)) == {("a", "b"), ("b", "c")} and said(graph, "no neighbour", "'d'")


def test_distances_may_cover_more_sensors_than_the_readings():
    graph = read(series=FOUR, edges=NEAR + "d,far,70\nfar,away,9000\n")
    assert graph.hash == read(series=FOUR, edges=NEAR).hash and said(graph, "left out", "['far', 'away']")
    matrix = ",a,b,far\na,0,30,80\nb,30,0,50\nfar,80,50,0\n"
    assert read(series="a,b\n1.5,2\n", edges=matrix).hash == read(series="a,b\n1.5,2\n", edges="0,30\n30,0\n").hash


def test_other_ids_are_an_error_where_a_sensor_is_not_found_or_the_values_are_weights():
    refusal("'D'", "'d' has none", series=FOUR, edges=NEAR.replace(",d,", ",D,"))
    refusal("both 'a' and 'A'", series=FOUR, edges=NEAR + "A,c,70\n")
    refusal("'far'", "no readings", series=FOUR, edges=NEAR.replace("distance", "weight") + "d,far,70\n")
