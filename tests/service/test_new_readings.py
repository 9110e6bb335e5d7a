"""`POST /predict` with a form."""

import pytest

from tests.servers import refused

TABLE, EDGES = b"id,speed_mph,occupancy_percent\na,60,8\nb,20,45\n", b"from,to\na,b\n"


def test_a_form_with_edges_is_a_whole_graph_and_is_not_stored(http, trained):
    before = http.get("/datasets?limit=1").json()
    graph = {"x": [[60, 8], [20, 45]], "edges": [[0, 1]]}
    expected = http.post("/predict", json={"model": trained["model"], "graph": graph}).json()
    answer = http.post(f"/predict?model={trained['model']}", files={"readings": TABLE, "edges": EDGES}).json()
    assert (answer["node_ids"], answer["radius"]) == (["a", "b"], expected["radius"])
    assert http.get("/datasets?limit=1").json() == before


@pytest.mark.parametrize(
    ("query", "files", "words"),
    [
        ("", {"readings": TABLE}, "?model="),
        ("?model=roads", {"readings": TABLE}, "'a', which the graph lacks"),
        ("?model=roads", {"readings": b""}, "empty"),
        ("?model=roads", {"readings": TABLE, "nodes": TABLE}, "once"),
        ("?model=roads", {"series": TABLE, "nodes": TABLE}, "one file"),
        ("?model=roads", {"decimal": (None, "comma")}, "one file"),
        ("?model=roads", {"readings": TABLE, "tolerance": (None, "2")}, "query string"),
        ("?model=roads&dataset=d-1", {"readings": TABLE, "edges": EDGES}, "only one"),
    ],
)
def test_a_form_that_holds_no_readings_for_the_model_is_refused(http, trained, query, files, words):
    refused(http.post(f"/predict{query}", files=files), 422, words)
