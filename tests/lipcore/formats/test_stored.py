import pytest

from lipcore import InputError, read_graph
from lipcore.formats.stored import load_graph, save_graph

WHOLE = {
    "x": [[[0.1, None], [2, 3]], [[4, 5], [6, 7]]],
    "edges": [["a", "é", 0.5]],
    "edge_attr": [[1, 2]],
    "directed": True,
    "y": [["up", None], ["down", "up"]],
    "split": [0, 2],
    "graph_index": [0, 0],
    "node_ids": ["a", "é"],
    "feature_names": ["p", "q"],
    "class_names": ["Down", "Up"],
    "timestamps": ["2012-03-01T00:00", "2012-03-01T00:05"],
}


@pytest.mark.parametrize("document", [WHOLE, {"x": [[1]], "y": [[None, 2.5]]}, {"x": [[1], [2]], "y": [True, False]}])
def test_a_graph_comes_back_whole(document, tmp_path):
    graph = read_graph(document)
    save_graph(graph, tmp_path / "g")
    assert load_graph(tmp_path / "g").hash == graph.hash


def test_a_later_format_or_a_cut_file_is_refused(tmp_path):
    path = tmp_path / "g"
    save_graph(read_graph(WHOLE), path)
    content = path.read_bytes()
    for changed, words in ((content.replace(b'version\\": 1', b'version\\": 3'), "Upgrade"), (content[:-3], "damaged")):
        path.write_bytes(changed)
        with pytest.raises(InputError, match=words):
            load_graph(path)
