import numpy as np

from lipcore import read_graph
from lipcore.graph.splits import node_split


def split(seed=0, **document):
    graph = read_graph({"x": np.zeros((len(document["y"]), 1)), "edges": [], **document})
    return node_split(graph, graph.labels, seed=seed)


def test_each_class_is_split_60_20_20_and_unlabelled_nodes_are_left_out():
    y = np.repeat([0, 1, -1], [100, 10, 5])
    parts = split(y=y)
    assert np.bincount(parts[y == 0]).tolist() == [60, 20, 20]
    assert np.bincount(parts[y == 1]).tolist() == [6, 2, 2]
    assert (parts[y == -1] == -1).all()
    assert (parts != split(y=y, seed=1)).any()


def test_several_graphs_are_split_by_graph():
    parts = split(y=np.arange(40) % 2, graph_index=np.arange(40) // 4).reshape(10, 4)
    assert (parts == parts[:, :1]).all()
    assert np.bincount(parts[:, 0]).tolist() == [6, 2, 2]
