import json

from lipcore import read_graph
from lipcore.graph.summary import summarise


def test_ranges_leave_out_what_is_missing():
    document = {
        "x": [[[5, None], [None, None], [7, None]]] * 4,
        "y": [[[1.5], [None], [-2]]] * 4,
        "feature_names": ["speed", "dead"],
        "edges": [[0, 2], [1, 1]],
        "timestamps": [f"2024-03-01T08:{minute}" for minute in ("00", "30", "35", "40")],
    }
    summary = json.loads(json.dumps(summarise(read_graph(document)), allow_nan=False))
    assert summary["feature_ranges"] == [
        {"name": "speed", "min": 5, "max": 7, "missing": 4},
        {"name": "dead", "min": None, "max": None, "missing": 12},
    ]
    assert summary["target_ranges"] == [{"name": None, "min": -2, "max": 1.5, "missing": 4}]
    assert (summary["missing_readings"], summary["unlabelled"]) == (16, 4)
    assert summary["time"] == {"start": "2024-03-01T08:00", "end": "2024-03-01T08:40", "step_seconds": 300}
    assert (summary["isolated_nodes"], summary["isolated_node_ids"]) == (1, [1])


def test_every_isolated_node_is_counted_and_the_first_are_named():
    summary = summarise(read_graph({"x": [[0]] * 150, "node_ids": [f"n{node}" for node in range(150)]}))
    assert summary["isolated_nodes"] == 150 and summary["isolated_node_ids"] == [f"n{node}" for node in range(100)]
