"""Small requests that ask for much, sent to an API that the kernel allows little more memory than it has."""

import io
import json
import zipfile
from itertools import pairwise

import numpy as np
import pandas as pd
import psutil
import pytest
import safetensors.numpy

from benchmarks.processes import filter_living
from lipcore.models.storage import to_bytes
from tests.files import parquet
from tests.samples import model_of, npz, random_equilibrium, waves
from tests.servers import refused

HEADROOM = 400 * 2**20
FAR_HOPS = [0, 1, 2, 4, 8, 16, 32, 64, 128]


@pytest.fixture
def capped(stack):
    """The client. A refusal that came after its allocation would be a 503."""
    (api,) = filter_living(lambda one: any(c.status == "LISTEN" for c in one.net_connections("tcp")), stack.processes())
    before = api.rlimit(psutil.RLIMIT_DATA)
    api.rlimit(psutil.RLIMIT_DATA, (api.memory_info().data + HEADROOM, before[1]))
    yield stack.http
    api.rlimit(psutil.RLIMIT_DATA, before)


def claimed(**arrays):
    """An npz of headers alone. Each array is a type and a shape."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, (kind, shape) in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array_header_1_0(member, {"descr": kind, "fortran_order": False, "shape": shape})
    return file.getvalue()


def repeated(item, count):
    return b'{"x": [' + (item + b",") * count + item + b"]}"


BODIES = {
    "nodes": (lambda: claimed(x=("<f4", (10**9, 1))), 413, "1,000,000,000 nodes", "LIPSERVE_MAX_NODES"),
    "edges": (lambda: claimed(edge_index=("<i8", (2, 10**9))), 413, "1,000,000,000 edges", "LIPSERVE_MAX_EDGES"),
    "features": (lambda: npz(x=np.zeros((1, 10**7), bool)), 413, "10,000,000 columns", "LIPSERVE_MAX_FEATURES"),
    "targets": (lambda: npz(x=[[0]], y=np.zeros((1, 10**7), bool)), 413, "targets", "LIPSERVE_MAX_FEATURES"),
    "no width": (lambda: claimed(y=("<f4", (10**12, 0))), 413, "unpacks", "LIPSERVE_MAX_BODY_BYTES"),
    "empty text": (lambda: claimed(class_names=("<U0", (10**7,))), 413, "unpacks"),
    "many arrays": (lambda: claimed(**{f"a{n}": ("<f4", ()) for n in range(2000)}), 422, "2,000 arrays"),
    "far edge": (lambda: npz(x=[[0]], edge_index=[[0], [10**15]]), 422, "x has 1 nodes"),
    "far graph": (lambda: npz(x=[[0], [1]], graph_index=[0, 10**15]), 422, "no gaps"),
    "far class": (lambda: npz(x=[[0], [1]], y=[0, 10**15], class_names=["a"]), 422, "class_names"),
    "objects": (lambda: repeated(b"{}", 15 * 10**6), 413, "once parsed", "LIPSERVE_MAX_DOCUMENT_BYTES"),
    "lists": (lambda: repeated(b"[]", 8 * 10**6), 413, "45 times"),
    "nesting": (lambda: b'{"x":' * 33 + b"0" + b"}" * 33, 400, "nested 33 deep", "LIPSERVE_MAX_JSON_DEPTH"),
    "JSON features": (lambda: json.dumps({"x": [[0] * 100_001]}), 413, "100,001 columns"),
}


@pytest.mark.parametrize("kind", BODIES)
def test_a_body_is_refused_before_it_is_unpacked(capped, kind):
    make, *answer = BODIES[kind]
    refused(capped.post("/datasets", content=make()), *answer)


def test_a_graph_inside_a_request_has_the_same_limits(capped, trained):
    graph = {"x": [[0] * 100_001], "y": [0]}
    refused(capped.post("/train", json={"graph": graph}), 413, "LIPSERVE_MAX_FEATURES")
    refused(capped.post("/predict", json={"model": "roads", "graph": graph}), 413, "LIPSERVE_MAX_FEATURES")
    refused(capped.post("/predict?model=roads", content=claimed(x=("<f4", (10**9, 1)))), 413, "LIPSERVE_MAX_NODES")


def understated(content):
    """The footer of this Parquet file gives its one large size as a small one, in as many bytes."""
    import pyarrow.parquet as pq

    def spelt(number):
        return bytes((2 * number >> 7 * place) & 127 | 128 * (place < 3) for place in range(4))

    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    size = pq.ParquetFile(io.BytesIO(content)).metadata.row_group(0).total_byte_size
    changed = content[:start] + content[start:].replace(spelt(size), spelt(100))
    assert pq.ParquetFile(io.BytesIO(changed)).metadata.row_group(0).total_byte_size == 100
    return changed


def pivot(count):
    return ("time,sensor,speed\n" + "".join(f"{n},s{n},1\n" for n in range(count))).encode()


FORMS = {
    "columns": (lambda: {"series": b"0," * 10**7 + b"0\n"}, 413, "LIPSERVE_MAX_DOCUMENT_BYTES"),
    "pivot": (lambda: {"series": pivot(50_000)}, 413, "50,000 times by 50,000 sensors"),
    "far id": (lambda: {"nodes": b"1.5\n2.5\n", "edges": b"0,999999999999\n"}, 422, "999999999999"),
    "thin matrix": (lambda: {"nodes": b"1.5\n2.5\n", "edges": b"0," * 50_000 + b"0\n"}, 422, "square"),
    "runs": (lambda: {"series": parquet(pd.DataFrame({"a": np.zeros(2 * 10**7, bool)}))}, 413, "once unpacked"),
    "dictionary": (
        lambda: {"series": parquet(pd.DataFrame({"a": pd.Categorical.from_codes([0] * 9999, ["x" * 10**6])}))},
        *(413, "once unpacked"),
    ),
    "false footer": (
        lambda: {"series": understated(parquet(pd.DataFrame({"a": ["x" * 61 * 10**6]}), compression="zstd"))},
        *(413, "once unpacked"),
    ),
    "parts": (lambda: [("series", b"1")] * 5000, 413, "200 files"),
}


@pytest.mark.parametrize("kind", FORMS)
def test_a_form_is_refused_before_it_is_unpacked(capped, kind):
    make, *answer = FORMS[kind]
    refused(capped.post("/datasets", files=make()), *answer)


def test_a_gap_in_time_is_not_filled(capped):
    series = b"time,a\n0001-01-01 00:00:00,1\n0001-01-01 00:00:01,2\n9999-01-01 00:00:00,3\n"
    assert capped.post("/datasets", files={"series": series}).json()["snapshots"] == 3


@pytest.fixture(scope="module")
def graphs(http):
    """Each is a small upload."""
    nodes = 200_000
    path = {"x": np.zeros((nodes, 3), bool), "edges": np.c_[np.arange(999), np.arange(1, 1000)]}
    documents = {
        "wide": path | {"y": np.arange(nodes) % 3},
        "series": {"x": np.zeros((30, 50_000, 1), bool)},
        "long": {"x": np.zeros((10**6, 1, 3), bool)},
        "classes": {"x": np.zeros((2000, 1)), "y": np.arange(2000)},
        "waves": waves(),
    }
    return {name: http.post("/datasets", content=npz(**one)).json()["id"] for name, one in documents.items()}


@pytest.mark.parametrize(
    ("graph", "options", "answer"),
    [
        ("wide", {"hidden": [2048] * 64}, (413, "LIPSERVE_MAX_MODEL_BYTES")),
        ("wide", {"hidden": [2048] * 8}, (413, "LIPSERVE_MAX_JOB_MEMORY_BYTES")),
        ("wide", {"hidden": [10**9]}, (422, "2048")),
        ("wide", {"hops": [10**9]}, (422, "128")),
        ("series", {"hidden": [2048] * 2}, (413, "per_node")),
        ("series", {"linear_path": True}, (422, "linear path")),
        ("waves", {"window": 4096, "horizon": 1024}, (422, "5120")),
        ("classes", {}, (422, "2000 different classes")),
    ],
)
def test_a_training_that_cannot_fit_is_not_queued(capped, graphs, graph, options, answer):
    refused(capped.post("/train", json={"dataset": graphs[graph], **options}), *answer)


def model(widths, hops=(1,), **options):
    layers = [({k: np.full((b, a), 0.01) for k in hops}, np.zeros(b)) for a, b in pairwise(widths)]
    return to_bytes(model_of(layers, **({"hops": list(hops)} if len(hops) > 1 else {}), **options))


def imported(http, content):
    return http.post("/models", content=content).raise_for_status().json()["id"]


def test_a_small_model_that_is_costly_to_prove_is_not_imported(capped, graphs):
    refused(capped.post("/models", content=model([1, 50_000], classify=False)), 413, "Proving", "MAX_MEMORY_BYTES")
    low_rank = model([3, 2], defence="svd", svd_rank=512)
    refused(capped.post(f"/models?dataset={graphs['wide']}", content=low_rank), 413, "Certifying", "LIPSERVE_MAX_")


def test_a_tensor_counts_for_each_layer_that_names_it(stack):
    files = {"weights": safetensors.numpy.save({"a.weight": np.zeros((2048, 2048), np.float16)})}
    description = json.dumps({"layers": [{"type": "Linear", "name": "a"}] * 130})
    refused(stack.http.post("/models", files=files, data={"description": description}), 413, "MAX_MODEL_BYTES")


def test_a_header_that_claims_a_huge_tensor_is_refused(capped):
    header = json.dumps({"a": {"dtype": "F32", "shape": [10**6, 10**6], "data_offsets": [0, 4 * 10**12]}}).encode()
    for length in (len(header), 2**62):
        refused(capped.post("/models", content=length.to_bytes(8, "little") + header), 422, "not a whole")


@pytest.mark.parametrize(
    ("content", "graph", "asked", "words"),
    [
        (lambda: model([3, 300]), "wide", {"nodes": [0] * 10**6}, "The answer"),
        (lambda: model([3, 2048, 2]), "wide", {}, "LIPSERVE_MAX_MEMORY_BYTES"),
        (lambda: model([3, 2, 2, 2, 9], FAR_HOPS), "wide", {"tolerance": {"absolute": 1}}, "LIPSERVE_MAX_"),
        (lambda: model([3, 2]), "long", {}, "LIPSERVE_MAX_OPERATIONS"),
        (lambda: model([3, 1024, 2], defence="smoothing", smoothing_noise=1), "wide", {}, "LIPSERVE_MAX_OPERATIONS"),
        (lambda: model([3, 2], defence="svd", svd_rank=512), "wide", {}, "LIPSERVE_MAX_"),
        (lambda: model([3, 99], classify=False), "wide", {"explain": True}, "The answer"),
    ],
    ids=["repeats", "width", "hops", "snapshots", "smoothing", "rank", "explain"],
)
def test_a_costly_prediction_is_refused(capped, graphs, content, graph, asked, words):
    request = {"model": imported(capped, content()), "dataset": graphs[graph], **asked}
    refused(capped.post("/predict", json=request), 413, words)


def test_a_few_nodes_are_charged_for_their_neighbourhood_alone(capped, graphs):
    request = {"model": imported(capped, model([3, 2048, 2])), "dataset": graphs["wide"], "nodes": [0]}
    assert capped.post("/predict", json=request).is_success


def test_memory_that_runs_out_within_the_limits_is_a_503(capped, graphs):
    request = {"model": imported(capped, model([3, 1024, 2])), "dataset": graphs["wide"]}
    refused(capped.post("/predict", json=request), 503, "out of memory")
    assert capped.post("/predict", json={"model": request["model"], "graph": {"x": [[0, 0, 0]]}}).is_success


def test_a_slow_equilibrium_counts_its_steps(capped):
    graph = {"x": np.zeros((5000, 1, 3)).tolist()}
    slow = imported(capped, to_bytes(random_equilibrium(np.random.default_rng(0), {}, q=0.99)))
    refused(capped.post("/predict", json={"model": slow, "graph": graph}), 413, "LIPSERVE_MAX_OPERATIONS")
    assert capped.post("/predict", json={"model": slow, "graph": graph, "snapshot": 0}).is_success


def test_one_long_id_cannot_widen_every_entry_of_an_answer(capped):
    graph = {"x": [[0, 0, 0]] * 2, "node_ids": ["a" * 10**6, "b"]}
    request = {"model": imported(capped, model([3, 2])), "graph": graph, "nodes": [0] * 10**4}
    refused(capped.post("/predict", json=request), 413, "The answer")


def test_an_attack_that_cannot_fit_is_not_queued(capped, graphs):
    request = {"model": imported(capped, model([3, *[64] * 64, 3], (0, 1, 2, 3))), "dataset": graphs["wide"]}
    refused(capped.post("/attack", json=request | {"epsilons": [1]}), 413, "LIPSERVE_MAX_JOB_MEMORY_BYTES")
    for more in ({"epsilons": [1] * 33}, {"steps": 10**9}, {"restarts": 10**9}):
        refused(capped.post("/attack", json=request | {"epsilons": [1]} | more), 422, next(iter(more)))
