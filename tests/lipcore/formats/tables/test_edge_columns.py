"""The source, the target and the value of an edge are chosen by the ids that the nodes have."""

import pytest

from tests.files import read, refusal, said, weights

BUSES = "bus,load\n" + "".join(f"{bus},{bus}.5\n" for bus in range(1, 7))
LINES = [(5, 6), (1, 4), (2, 5), (4, 6), (1, 3)]
UNWEIGHTED = {(str(one), str(other)): 1 for one, other in LINES}


def lines(header, row, ends=LINES):
    return header + "".join(f"\n{row.format(n=n, a=a, b=b)}" for n, (a, b) in enumerate(ends, 1))


@pytest.mark.parametrize("name", ["{n}", "10{n}", "L{n}"])
@pytest.mark.parametrize(
    "header", ["name,bus0,bus1", "id,from,to", "Leitung,Von,Nach", "branch_id,sending,receiving", "k,p,q", ""]
)
def test_the_name_of_a_line_is_neither_an_end_nor_a_weight(header, name):
    assert weights(read(nodes=BUSES, edges=lines(header, name + ",{a},{b}"))) == UNWEIGHTED


def test_the_name_of_a_line_may_look_like_a_fraction():
    assert weights(read(nodes=BUSES, edges=lines("name,bus0,bus1", "2.{n},{a},{b}"))) == UNWEIGHTED


@pytest.mark.parametrize("header", ["from,to,id", "bus0,bus1,line", "p,q,line_no", "u,v,osmid"])
def test_the_name_of_a_line_may_come_last(header):
    graph = read(nodes=BUSES, edges=lines(header, "{a},{b},{n}"))
    assert weights(graph) == UNWEIGHTED and said(graph, "only", "edge_columns")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("rel_id,type,origin_id,destination_id,share", "{n},geo,{a},{b},{n}.5"),
        ("share,p,q", "{n}.5,{a},{b}"),
        ("", "{n},{a},{b},{n}.5"),
    ],
)
def test_a_value_is_found_among_keys(header, row):
    expected = {ends: n + 0.5 for n, ends in enumerate(UNWEIGHTED, 1)}
    assert weights(read(nodes=BUSES, edges=lines(header, row))) == expected


@pytest.mark.parametrize("header", ["line,p,q", ""])
def test_a_feeder_whose_lines_are_numbered_like_its_buses(header):
    chain = [(bus, bus + 1) for bus in range(1, 6)]
    graph = read(nodes=BUSES, edges=lines(header, "{n},{a},{b}", chain))
    assert weights(graph) == {(str(one), str(other)): 1 for one, other in chain}


def test_a_star_of_named_lines_is_not_a_list_with_weights_of_one():
    graph = read(nodes=BUSES, edges=lines("line,bus,parent", "{n},{a},{b}", [(bus, 1) for bus in (3, 4, 5, 6, 2)]))
    assert weights(graph) == {("1", bus): 1 for bus in "23456"}


def test_small_counts_stay_weights_although_they_are_ids_too():
    nodes = "id,load\n" + "".join(f"{node},1.5\n" for node in range(12))
    lanes = [2, 4, 1, 1, 1, 2, 3, 3, 1, 4, 2, 3]
    graph = read(nodes=nodes, edges="".join(f"{node},{(node + 1) % 12},{lanes[node]}\n" for node in range(12)))
    assert [weights(graph)[tuple(sorted([str(node), str((node + 1) % 12)]))] for node in range(12)] == lanes
    assert said(graph, "column 1, column 2, column 3", "edge_columns")


def test_two_readings_that_fit_equally_are_both_named():
    nodes = "id,load\nN,1.5\nE,2.5\nS,3.5\nW,4.5\n"
    edges = "p,q,r\nN,E,W\nE,S,N\nS,W,E\nW,N,S\n"
    refusal("'p,q'", "'q,r'", "edge_columns", nodes=nodes, edges=edges)
    assert ("E", "W") in weights(read(nodes=nodes, edges=edges, edge_columns="q,r"))


@pytest.mark.parametrize("cell", ["400;225;90", "400|225"])
def test_lists_inside_cells_do_not_decide_the_separator(cell):
    edges = lines("l_id,v_id_1,v_id_2,kv,circuits", "1{n},{a},{b}," + f"{cell},{cell}")
    assert weights(read(nodes=BUSES, edges=edges)) == UNWEIGHTED
