import json
import re
import subprocess

import pytest

from tests.files import CASE, EDGES, LONG, WIDE, read
from tests.samples import ROOT
from tests.servers import refused


def upload(http, options=None, **files):
    return http.post("/datasets", data=options, files={name: text.encode() for name, text in files.items()})


def test_the_answer_says_what_was_understood(http):
    response = upload(http, {"missing_value": "1250.5", "layout": ""}, series=WIDE, edges="007,Zürich\n")
    assert response.status_code == 201
    answer = response.json()
    expected = {
        "nodes": 3,
        "edges": 1,
        "snapshots": 3,
        "feature_ranges": [{"name": None, "min": 30.25, "max": 61.5, "missing": 1}],
        "missing_readings": 1,
        "time": {"start": "2024-03-12T23:50:00", "end": "2024-03-13T00:00:00", "step_seconds": 300},
        "isolated_nodes": 1,
        "isolated_node_ids": ["773869"],
    }
    assert answer.items() >= expected.items() and any("edges_header" in warning for warning in answer["warnings"])
    assert http.get(response.headers["location"]).json() == answer | {"node_ids": ["007", "Zürich", "773869"]}


def test_json_is_described_too(http):
    answer = http.post("/datasets", json={"x": [[1], [4]], "y": [[0.5], [2]], "target_names": ["load"]}).json()
    assert answer["target_ranges"] == [{"name": "load", "min": 0.5, "max": 2, "missing": 0}]
    assert answer["isolated_node_ids"] == [0, 1]


def test_a_record_with_only_the_counts_is_completed(stack, http):
    answer = upload(http, grid=CASE).json()
    path = stack.data_dir / "datasets" / answer["id"] / "record.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps({name: value for name, value in record.items() if not re.search("range|isol", name)}))
    assert http.get("/datasets", params={"limit": 1}).json()["items"][0]["feature_ranges"] is None
    assert http.get(f"/datasets/{answer['id']}").json().items() >= answer.items()
    assert upload(http, grid=CASE).json() == answer


@pytest.mark.parametrize("target", ["flow,more", ["flow", "more"]])
def test_form_fields_are_the_library_options(http, target):
    series = LONG.replace("state", "more").replace("jam", "1").replace("free", "2")
    answer = upload(http, {"target": target, "directed": "True", "skip_rows": "0"}, series=series, edges=EDGES).json()
    graph = read(series=series, edges=EDGES, target=["flow", "more"], directed=True)
    assert answer["id"] == "d-" + graph.hash[:32] and answer["target_names"] == ["flow", "more"]


@pytest.mark.parametrize(
    ("options", "files", "words"),
    [
        ({"edge_value": "distance"}, {}, "Did you mean 'edge_values'"),
        ({"limit": "9"}, {}, "Unknown field 'limit'"),
        ({"directed": "maybe"}, {}, "directed is 'maybe'"),
        ({"directed": ["true", "false"]}, {}, "given 2 times"),
        ({"edges": "roads.csv"}, {}, "edges=@FILE"),
        ({}, {"edge": EDGES}, "Did you mean 'edges'"),
        ({}, {"edges": EDGES + "007,ghost,1\n"}, "'ghost'"),
        ({}, {"edges": ""}, "edges is empty"),
    ],
)
def test_a_bad_form_is_explained(http, options, files, words):
    refused(upload(http, options, series=WIDE, **files), 422, words)


def test_a_broken_form_is_explained(http):
    refused(http.post("/datasets", files=[("nodes", b"a\n1"), ("nodes", b"a\n2")]), 422, "two files")
    request = http.build_request("POST", "/datasets", files={"series": WIDE.encode(), "edges": EDGES.encode()})
    content = request.read()
    kind = request.headers["content-type"]
    for body, header in ((content[:-50], kind), (content, "multipart/form-data"), (b"x--", kind), (b"", kind)):
        refused(http.post("/datasets", content=body, headers={"content-type": header}), 400, "not a valid form")


def test_a_long_table_obeys_the_body_limit(http):
    series = "step,sensor,v\n" + "".join(f"{row},{row},1\n" for row in range(3000))
    refused(upload(http, series=series), 413, "60,000,000")


def test_the_example_in_the_manual(http, program, tmp_path):
    program("curl")
    page = (ROOT / "docs/how-to/files.md").read_text()
    script, shown = (re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1] for language in ("sh", "json"))
    script = script.replace("http://127.0.0.1:8000", str(http.base_url))
    answer = json.loads(subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, text=True, timeout=60))
    assert answer.items() >= json.loads(shown).items()
