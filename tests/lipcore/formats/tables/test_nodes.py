import pytest

from tests.files import EDGES, NODES, WIDE, read, refusal, said, weights


def test_a_node_table_with_an_obvious_label():
    graph = read(nodes=NODES, edges=EDGES)
    assert graph.x.tolist() == [[31, 0.5], [45, -1.5], [22, 3]] and graph.feature_names == ("age", "score")
    assert (graph.labels.classes, graph.labels.values.tolist()) == (("ham", "spam"), [1, 0, -1])
    assert said(graph, "'label'", "set target")
    assert read(nodes="id,x,y\na,1,2\nb,3,4\n").labels is None


@pytest.mark.parametrize(
    ("cells", "options", "classes"),
    [
        (["3", "7.0"], {}, (3, 7)),
        (["TRUE", "false"], {}, (False, True)),
        (["01", "02"], {}, ("01", "02")),
        (["0.5", "1"], {}, None),
        (range(30), {}, None),
        (["3", "7"], {"target_type": "numbers"}, None),
        (["0.5", "1"], {"target_type": "classes"}, ("0.5", "1")),
    ],
)
def test_what_a_target_holds(cells, options, classes):
    nodes = "id,v,out\n" + "".join(f"n{row},1,{cell}\n" for row, cell in enumerate(cells))
    graph = read(nodes=nodes, target="out", **options)
    assert graph.labels.classes == classes and said(graph, "target_type") == (not options)


def test_several_targets_and_a_split():
    graph = read(nodes="id,v,p,q,split\na,1,2,3,train\nb,4,,6,Test\n", target=["q", "p"])
    assert graph.labels.names == ("q", "p") and graph.labels.values[0].tolist() == [3, 2]
    assert graph.split.tolist() == [0, 2] and graph.feature_names == ("v",)


def test_tables_with_no_header_or_no_ids():
    graph = read(nodes=NODES.partition("\n")[2], edges=EDGES, target="4")
    assert graph.node_ids == ("007", "Zürich", "773869") and graph.labels.classes == ("ham", "spam")
    for edges, pair in (("from,to\n0,2\n", ("0", "2")), ("from,to\n1,3\n", ("1", "3"))):
        graph = read(nodes="v\n0.5\n1.5\n2.5\n", edges=edges)
        assert weights(graph) == {pair: 1} and graph.edges.index.tolist() == [[0], [2]] and said(graph, "count")
    refusal("'Zürich'", "no ids", nodes="v\n0.5\n1.5\n", edges=EDGES)


def test_rows_that_are_not_nodes():
    refusal("row 5", "row 2", "series", nodes=NODES + "007,1,2,ham\n")
    refusal("row 5", "totals", nodes=NODES + "Total,98,2,\n")


def test_beside_a_series_it_orders_a_matrix():
    nodes = "index,sensor_id,latitude\n0,Zürich,1.5\n1,773869,2.5\n2,007,3.5\n"
    graph = read(series=WIDE, nodes=nodes, edges="0,2,0.5\n2,0,0\n0.5,0,0\n")
    assert weights(graph) == weights(read(series=WIDE, edges=EDGES))
    assert graph.node_ids == ("Zürich", "773869", "007") and graph.x[0, :, 0].tolist() == [40, 30.25, 61.5]
    assert read(series="1.5,2,3\n", nodes=nodes).node_ids == graph.node_ids
    assert said(read(series=WIDE, nodes=nodes + "3,spare,0\n"), "'spare'", "left out")
    refusal("'007'", "not '7'", series=WIDE, nodes=nodes.replace("007", "7"))
