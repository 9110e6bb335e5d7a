import numpy as np
import pytest

from tests.files import EDGES, MATRIX, WIDE, read, refusal, said, weights

ROAD = {("007", "Zürich"): 0.5, ("773869", "Zürich"): 2}
FIVE = "a,b,c,d,e\n1,2,3,4,5\n"


@pytest.mark.parametrize(
    "edges",
    [
        EDGES,
        EDGES + "Zürich,007,0.5\n007,Zürich,0.5\n",
        "773869 Zürich  2\n007\tZürich 0.5\n".replace("\t", " "),
        "7.738690000000000000e+05,Zürich,2\n007,Zürich,0.5\n",
        "note,Weight,Target,Source\nx,0.5,007,Zürich\ny,2,773869,Zürich\n",
        ",up,down,share\n0,007,Zürich,0.5\n1,Zürich,773869,2\n",
        "id,neighbour,weight\n007,Zürich,0.5\nZürich,773869,2\n",
        MATRIX,
        "0,0.5,0\n0.5,0,2\n0,2,0\n",
        "773869,007,Zürich\n0,0,2\n0,0,0.5\n2,0.5,0\n",
        "773869,0,0,2\n007,0,0,0.5\nZürich,2,0.5,0\n",
        "id,773869,007,Zürich\nZürich,2,0.5,\n007,,,0.5\n773869,,,2\n",
        ",0,1,2\n0,0,0.5,0\n1,0.5,0,2\n2,0,2,0\n",
    ],
)
def test_every_layout_gives_one_graph(edges):
    graph = read(series=WIDE, edges=edges)
    assert weights(graph) == ROAD and graph.node_ids == ("007", "Zürich", "773869")


def test_a_matrix_without_ids_says_whose_order_it_follows():
    assert said(read(series=WIDE, edges="0,1,0\n1,0,1\n0,1,0\n"), "no ids", "'007', 'Zürich'")
    refusal("4 by 4", "5 sensors", series=FIVE, edges="0,1,0,0\n" * 4)
    refusal("square", series=FIVE, edges="0,1,0,0,0\n" * 4)
    refusal("square", series=FIVE, edges="0,1,0,0,0,0,0,0,0\n" * 3)


def test_three_numbered_nodes_in_three_columns():
    series = "0,1,2\n1.5,2,3\n"
    assert weights(read(series=series, edges="0,1,0\n1,0,1\n0,1,0\n")) == {("0", "1"): 1, ("1", "2"): 1}
    listed = "0,1,1\n1,2,1\n0,2,1\n"
    assert len(read(series=series, edges=listed).edges) == 3
    assert read(series=series, edges=listed, edge_layout="matrix").edges.directed


@pytest.mark.parametrize(
    ("edges", "words"),
    [
        (EDGES + "007,ghost,1\n", ["row 4, column 'to' is 'ghost'", "no readings"]),
        (EDGES.replace("007", "7"), ["'7'", "not '007'"]),
        ("ghost,007,1\n007,Zürich,1\n", ["row 1", "'ghost'"]),
        (MATRIX.replace("Zürich", "Bern"), ["header", "'Bern'", "no readings"]),
        (EDGES.replace("0.5", "-1"), ["row 2", "'007', 'Zürich'", "negative"]),
        (EDGES.replace("0.5", "nan"), ["row 2", "'007', 'Zürich'"]),
        (MATRIX.replace("0,2,0", "0,NaN,0"), ["row 4, column 'Zürich'"]),
        (EDGES + "Zürich,007,0.75\n", ["0.5 in row 2", "0.75 in row 4", "directed=true", "merge_edges"]),
        ("007,Zürich,\nZürich,773869,2\n007,773869,1\n", ["row 1, column 3 is empty"]),
        ("007\nZürich\n", ["one column"]),
    ],
)
def test_a_fault_is_named(edges, words):
    refusal(*words, series=WIDE, edges=edges)


@pytest.mark.parametrize(("how", "weight"), [("max", 0.75), ("min", 0.5), ("mean", 0.625), ("sum", 1.25)])
def test_repeats_merge_as_stated(how, weight):
    assert weights(read(series=WIDE, edges=EDGES + "Zürich,007,0.75\n", merge_edges=how))["007", "Zürich"] == weight


def test_a_file_that_is_plainly_directed():
    edges = EDGES + "Zürich,007,0.75\n773869,Zürich,1\n"
    graph = read(series=WIDE, edges=edges)
    assert weights(graph)["Zürich", "007"] == 0.75 and len(graph.edges) == 4 and said(graph, "directed=false")
    refusal("two values", series=WIDE, edges=edges, directed=False)
    assert said(read(series=WIDE, edges=EDGES), "undirected", "directed=true")
    one_way = "0,1,0\n0,0,0\n0,0,0\n"
    graph = read(series=WIDE, edges=one_way)
    assert graph.edges.directed and weights(graph) == {("007", "Zürich"): 1} and said(graph, "no neighbour", "773869")
    assert not read(series=WIDE, edges=one_way, directed=False).edges.directed


@pytest.mark.parametrize("options", [{}, {"edge_values": "distance", "directed": True}])
def test_a_distance_list_with_no_header_zero_distances_and_one_way_pairs(options):
    distances = {("a", "b"): 300, ("a", "a"): 0, ("b", "a"): 450, ("b", "c"): 0, ("c", "e"): 900, ("d", "e"): 2500}
    distances["b", "d"] = 700
    edges = "".join(f"{one},{other},{distance}\n" for (one, other), distance in distances.items())
    scale = np.std(list(distances.values()))
    expected = {pair: np.exp(-((distance / scale) ** 2)) for pair, distance in distances.items() if pair != ("d", "e")}
    graph = read(series=FIVE, edges=edges, **options)
    assert weights(graph) == pytest.approx(expected) and said(graph, "1 of 7", "distance_scale")


def test_distances_by_name_by_scale_and_in_a_matrix():
    graph = read(series=FIVE, edges="from,to,Distance (m)\na,b,100\nb,c,200\n", distance_scale=200)
    assert weights(graph) == pytest.approx({("a", "b"): np.exp(-0.25), ("b", "c"): np.exp(-1)})
    assert weights(read(series=FIVE, edges="from,to,cost\na,b,7\n")) == {("a", "b"): 1}
    assert weights(read(series=FIVE, edges="from,to,cost\na,b,7\n", edge_values="weight")) == {("a", "b"): 7}
    for far in ("inf", "0", "900"):
        graph = read(series=WIDE, edges=f"0,5,{far}\n5,0,5\n{far},5,0\n", edge_values="distance", distance_scale=5)
        between = {pair: weight for pair, weight in weights(graph).items() if pair[0] != pair[1]}
        assert between == pytest.approx(dict.fromkeys(ROAD, np.exp(-1)))


def test_columns_can_be_chosen():
    edges = "p,q,lanes,share\n007,Zürich,3,0.5\nZürich,773869,4,2\n"
    assert said(read(series=WIDE, edges=edges), "'lanes'", "edge_columns")
    assert weights(read(series=WIDE, edges=edges, edge_columns="p,q,share")) == ROAD


def test_the_first_unknown_id_is_named_whatever_the_hash_seed():
    edges = "from,to\n" + "".join(f"km{node},km{node + 1}\n" for node in range(500))
    refusal("the id 'km0'", series="1.5,2.5\n3.5,4.5\n", edges=edges)
