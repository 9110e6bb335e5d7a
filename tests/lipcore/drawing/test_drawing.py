import numpy as np
import pytest
import torch

from lipcore import read_graph
from lipcore.drawing import view as drawing
from lipcore.drawing.view import draw
from lipcore.formats.npz import read_arrays
from lipcore.graph.coordinates import from_degrees
from tests.files import EDGES, WIDE, read, said
from tests.samples import GRAPH_KINDS, molecules, npz, random_graph, star

PATH = {"x": [[1], [2], [3]], "edges": [[0, 1], [1, 2]]}
POS = [[10, 5], [14, 5], [14, 7]]


def test_coordinates_are_kept_and_change_no_hash():
    class Data:
        def to_dict(self):
            return {"x": torch.ones(3, 1), "edge_index": torch.tensor([[0], [1]]), "pos": torch.tensor(POS)}

    graph = read_graph(PATH | {"pos": POS})
    assert graph.pos.tolist() == read_graph(Data()).pos.tolist() == POS and graph.hash == read_graph(PATH).hash
    assert draw(graph, graph.pos)["pos"].tolist() == [[0, 0], [1, 0], [1, 0.5]]


@pytest.mark.parametrize(
    "pos",
    [np.ones((3, 3)), np.ones((2, 2)), np.full((3, 2), np.inf), np.array(["a"]), np.zeros(3, "f4,f4"), np.array(1)],
)
def test_bad_coordinates_are_only_a_warning(pos):
    arrays, warnings = read_arrays(npz(**PATH, pos=pos))
    graph = read_graph(arrays)
    assert graph.pos is None and len(warnings + graph.warnings) == 1


def test_a_table_places_the_nodes_of_a_series_by_id():
    nodes = "sensor_id,Lat,Lon\nspare,1,1\n773869,60.5,20\n007,59.5,22\nZürich,,\n"
    graph = read(series=WIDE, edges=EDGES, nodes=nodes)
    assert graph.node_ids == ("773869", "007", "Zürich") and said(graph, "1 node(s)", "no place")
    np.testing.assert_allclose(
        graph.pos, np.vstack([from_degrees(np.array([[1, 1], [20, 60.5], [22, 59.5]]))[1:], [np.nan] * 2])
    )
    drawn = draw(graph, graph.pos)
    assert drawn["unplaced"] == 1 and drawn["pos"][2, 1] < drawn["pos"][:2, 1].min() and drawn["edges_left_out"] == 2
    unreadable = read(series=WIDE, edges=EDGES, nodes=nodes.replace("60.5", "60°30'N"))
    assert unreadable.pos is None and said(unreadable, "row 3", "ignored") and unreadable.hash == graph.hash


def test_a_map_keeps_its_shape_also_across_the_date_line():
    pos = from_degrees(np.array([[179, 59.5], [-179, 60.5]]))
    np.testing.assert_allclose(pos[1] - pos[0], [1, 1])


def test_coordinates_in_a_node_table_stay_features_unless_ignored():
    nodes = "id,x,y,load\n007,10,5,1\nZürich,14,5,2\n773869,14,7,3\n"
    both = read(nodes=nodes, edges=EDGES)
    apart = read(nodes=nodes, edges=EDGES, ignore="x,y")
    assert (both.feature_names, apart.feature_names) == (("x", "y", "load"), ("load",))
    assert both.pos.tolist() == apart.pos.tolist() == POS and read(nodes=nodes, edges=EDGES, target="y").pos is None


def lattice(side):
    nodes = np.arange(side**2).reshape(side, side)
    index = np.hstack([np.reshape(pair, (2, -1)) for pair in ((nodes[1:], nodes[:-1]), (nodes[:, 1:], nodes[:, :-1]))])
    return {"x": np.ones((side**2, 1)), "edge_index": index}


def two_communities(size=300):
    index = np.random.default_rng(0).integers(size, size=(2, 4 * size))
    return {"x": np.ones((2 * size, 1)), "edge_index": np.hstack([index, index + size, [[0], [size]]])}


@pytest.mark.parametrize("document", [lattice(9), lattice(25), two_communities(), molecules()])
def test_a_layout_puts_neighbours_near_each_other(document):
    drawn = draw(read_graph(document), None)
    pos = drawn["pos"]
    sources, targets = drawn["edge_index"]
    shuffled = np.random.default_rng(0).permutation(targets)
    near, far = (np.linalg.norm(pos[sources] - pos[ends], axis=1).mean() for ends in (targets, shuffled))
    assert near < far / 2 and len(np.unique(pos, axis=0)) == len(pos)


def test_a_layout_is_deterministic_and_in_the_unit_square():
    for document in [random_graph(np.random.default_rng(1), kind) for kind in GRAPH_KINDS] + [star(500)]:
        first, second = (draw(read_graph(document), None)["pos"] for _ in range(2))
        assert (
            first.shape == (len(document["x"]), 2) and (first == second).all() and first.min() >= 0 and first.max() <= 1
        )


def test_a_large_graph_is_thinned_and_a_collection_keeps_whole_graphs(monkeypatch):
    for name, limit in {"MAX_NODES": 49, "MAX_EDGES": 50, "_MAX_COLLECTION_NODES": 40}.items():
        monkeypatch.setattr(drawing, name, limit)
    graph = read_graph(lattice(9))
    drawn = draw(graph, None)
    assert drawn["nodes"].tolist() == np.arange(81).reshape(9, 9)[1:-1, 1:-1].ravel().tolist()
    assert drawn["edge_index"].shape == (2, 50) and drawn["edges_left_out"] == len(graph.edges) - 50
    assert set(np.diff(drawn["nodes"][drawn["edge_index"]], axis=0).flat) == {1, 9}
    graph = read_graph(molecules())
    sizes = np.bincount(draw(graph, None)["graph_index"])
    assert 32 < sizes.sum() <= 40 and sizes.tolist() == np.bincount(graph.graph_index)[: len(sizes)].tolist()
