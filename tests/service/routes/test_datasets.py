import gzip
import json

import numpy as np
import pytest

from tests.samples import npz, roads
from tests.servers import refused

NPZ = {"content-type": "application/x-npz"}


def test_json_and_npz_give_one_data_set(http):
    document = roads()
    first = http.post("/datasets", json=document)
    assert first.status_code == 201
    expected = {"nodes": 120, "edges": 218, "features": 2, "snapshots": 1, "warnings": []}
    assert first.json().items() >= expected.items()
    both_ways = document | {"edges": [edge[::-1] for edge in document["edges"]] + document["edges"]}
    second = http.post("/datasets", content=npz(**both_ways, notes=[1]), headers=NPZ).json()
    assert second["id"] == first.json()["id"]
    assert "notes" in second["warnings"][0]
    assert http.get(first.headers["location"]).json()["node_ids"] == document["node_ids"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(http, dataset, encoding):
    assert http.post("/datasets", content=json.dumps(roads()).encode(encoding)).json()["id"] == dataset


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e39", "1e999", "9" * 400])
@pytest.mark.parametrize("path", ["/datasets", "/train", "/predict"])
def test_a_reading_that_is_not_finite_names_its_node_and_feature(http, trained, path, number):
    graph = f'{{"x": [[1, 2], [3, 4], [5, {number}]], "edges": []}}'
    body = {
        "/datasets": graph,
        "/train": f'{{"graph": {graph}}}',
        "/predict": f'{{"model": "roads", "graph": {graph}}}',
    }
    refused(http.post(path, content=body[path]), 422, "node 2, feature 1")


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b"", 400, "empty"),
        (b'{"x": [[1],]}', 400, "column 12"),
        (b"\x80\x04\x95\xff", 400, "UTF-8"),
        (b"[" * 100_000, 400, "nested"),
        (b'{"x": ' + b"9" * 5000 + b"}", 400, "digits"),
        (b"[1]", 422, "JSON object"),
        (b'{"x": [[1]], "node_ids": ["\\ud800"]}', 422, "Unicode"),
        (b'{"x": [[1]], "\\ud800": 1}', 422, "Unknown"),
        (b'{"x": [[1, 2], [3]]}', 422, "x[1] has 1 entries, but 2"),
        (npz(x=np.zeros((2, 2)))[:-9], 422, "not a whole .npz"),
        (npz(x=np.array([[None]])), 422, "pickled"),
        (npz(x=np.zeros((20_000, 1000), np.int8)), 413, "unpacks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_explained(http, content, status, words):
    refused(http.post("/datasets", content=content), status, words)


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(http):
    piece = b" " * 1_000_000
    for content in (piece * 61, iter([piece] * 61)):
        refused(http.post("/datasets", content=content), 413, "60,000,000")


def test_other_encodings_are_explained(http):
    refused(http.post("/datasets", files={"file": npz(x=[[1]])}), 422, "--data-binary")
    refused(http.post("/predict", files={"file": npz(x=[[1]])}), 422, "--data-binary")
    refused(http.post("/train", files={"file": npz(x=[[1]])}), 415, "--data-binary")
    refused(http.post("/datasets", content=gzip.compress(b"{}"), headers={"content-encoding": "gzip"}), 415, "gzip")


def test_pages_hold_each_data_set_once_while_others_come_and_go(http):
    ids = [http.post("/datasets", json={"x": [[number]]}).json()["id"] for number in range(5)]
    page = http.get("/datasets", params={"limit": 2}).json()
    seen = [item["id"] for item in page["items"]]
    assert http.delete(f"/datasets/{seen[-1]}").status_code == 204
    http.post("/datasets", json={"x": [[-1]]})
    while page["next"]:
        page = http.get(page["next"]).json()
        seen += [item["id"] for item in page["items"]]
    assert seen[:5] == ids[::-1] and len(seen) == len(set(seen))
    refused(http.get(f"/datasets/{seen[1]}"), 404, "no data set")


def test_a_data_set_that_a_model_needs_is_kept(http, dataset, trained):
    refused(http.delete(f"/datasets/{dataset}"), 409, "delete the models first")
    assert http.get(f"/datasets/{dataset}").is_success


@pytest.mark.parametrize("path", ["/datasets", "/models", "/jobs"])
def test_bad_paths_and_queries(http, path):
    for name in ("nothing", "%2E%2E", "%00", "é" * 300):
        refused(http.get(f"{path}/{name}"), 404, f"GET {path} lists them")
        refused(http.delete(f"{path}/{name}"), 404)
    refused(http.get(path, params={"limit": 0}), 422, "limit is '0'")
    refused(http.get(path, params={"cursor": "x"}), 422, "cursor")
    refused(http.get(path, params={"limt": 3}), 422, "Did you mean 'limit'")
    refused(http.put(path), 405, "PUT")
