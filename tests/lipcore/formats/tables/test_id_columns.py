"""The ids of a series or a node table are chosen by the ids that the edges use."""

import pytest

from tests.files import read, refusal, said

EDGES = "from,to\n0,1\n1,2\n"


def counted(header, start=0, day=1):
    rows = [(hour, sensor) for sensor in range(3) for hour in range(2)]
    return f"{header},time,entity,flow\n" + "".join(
        f"{start + row},2024-03-0{day} 0{hour}:00,{sensor},{sensor}{hour}.5\n"
        for row, (hour, sensor) in enumerate(rows)
    )


@pytest.mark.parametrize("start", [0, 700])
@pytest.mark.parametrize("header", ["record_id", "id", "OBJECTID", "seq", ""])
def test_a_row_counter_is_neither_the_id_nor_a_feature(header, start):
    graph = read(series=counted(header, start), edges=EDGES)
    assert (graph.node_ids, graph.feature_names) == (("0", "1", "2"), ("flow",))
    assert graph.x[..., 0].tolist() == [[0.5, 10.5, 20.5], [1.5, 11.5, 21.5]]


def test_a_row_counter_may_start_again_in_each_file():
    days = [counted("record_id", day=day).encode() for day in (1, 2)]
    assert read(series=days, edges=EDGES).x.shape == (4, 3, 1)
    days = [f"id,time,a\n1,2024-03-0{day} 07:00,5\n2,2024-03-0{day} 08:00,6\n".encode() for day in (1, 2)]
    assert read(series=days).node_ids == ("a",)


def test_a_reading_that_is_named_like_a_key_is_kept():
    series = "time,site,NO,NO2\n" + "".join(f"2024-03-01 07:00,s{site},{3 * site + 1},8\n" for site in range(5))
    assert read(series=series).feature_names == ("NO", "NO2")


def test_the_edges_show_whether_a_table_is_long_or_wide():
    graph = read(series="entity,flow\n0,5\n1,6\n2,7\n0,8\n1,9\n2,4\n", edges=EDGES)
    assert graph.x[..., 0].tolist() == [[5, 6, 7], [8, 9, 4]]
    slots = "date,slot,a,b\n2024-03-01,1,61,48\n2024-03-01,2,60,44\n"
    refusal("same time", "time_column", series=slots, edges="from,to\na,b\n")


def test_the_ids_of_nodes_are_those_that_the_edges_use():
    graph = read(nodes="id,code,load\n1,N7,1.5\n2,E2,2.5\n3,S9,3.5\n", edges="from,to\nN7,E2\nE2,S9\n")
    assert (graph.node_ids, graph.feature_names) == (("N7", "E2", "S9"), ("load",)) and said(graph, "'code'")


def test_two_columns_that_fit_equally_are_both_named():
    nodes = "p,q,load\n0,2,1.5\n1,0,2.5\n2,1,3.5\n"
    refusal("'p'", "'q'", "id_column", nodes=nodes, edges=EDGES)
    assert read(nodes=nodes, edges=EDGES, id_column="q").node_ids == ("2", "0", "1")


@pytest.mark.parametrize("times", [("time,", "2024-03-01 07:00,", "2024-03-01 07:05,"), ("", "", "")])
def test_a_dead_sensor_is_blamed_on_its_column_and_not_on_the_edges(times):
    files = {"series": "{}a,b,c\n{}down,61,55\n{}down,60,57\n".format(*times), "edges": "from,to\na,b\nb,c\n"}
    error = refusal("series, row 2, column 'a' is 'down'", "missing_value=down", **files)
    assert "edges" not in str(error)
    assert read(**files, missing_value="down").missing[..., 0].tolist() == [[True, False, False]] * 2


@pytest.mark.parametrize("row", ["{id},{north},{east}", "{n},{id},{east},{north}"])
def test_coordinates_without_a_header(row):
    places = [("a", 34.1, -118.3), ("b", 34.2, -118.1), ("c", 34.4, -118.2)]
    nodes = "".join(row.format(n=n, id=id, north=north, east=east) + "\n" for n, (id, north, east) in enumerate(places))
    named = "id,lat,lon\n" + "".join("{},{},{}\n".format(*place) for place in places)
    files = {"series": "a,b,c\n1.5,2,3\n", "edges": "from,to\na,b\nb,c\n"}
    graph = read(**files, nodes=nodes)
    assert graph.pos.tolist() == read(**files, nodes=named).pos.tolist() and said(graph, "latitude", "If that is wrong")
