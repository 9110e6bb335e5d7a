import json
import re
import struct
import sys
import tracemalloc
from contextlib import suppress

import httpx
import jsonschema
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from benchmarks.stack import clean_environment, free_port, wait_for
from lipcore.errors import InputError, TooLargeError
from service.http.bodies import Body
from service.kserve.fields import FIELDS
from service.kserve.request import LENGTH_HEADER, read_request
from service.kserve.tensors import DATATYPES, Sent
from tests.samples import ROOT, communities, molecules, roads, waves
from tests.servers import refused, running, train

X = np.array(roads()["x"])
INFER = "/v2/models/roads/infer"

both_ways = pytest.mark.parametrize("binary", [True, False], ids=["binary", "json"])


@pytest.fixture
def client(http, trained):
    with InferenceServerClient(f"127.0.0.1:{http.base_url.port}", network_timeout=120) as client:
        yield client


def tensors(binary=True, **values):
    arrays = {name: np.asarray(value) for name, value in values.items()}
    arrays = {name: array.astype(object) if array.dtype.kind == "U" else array for name, array in arrays.items()}
    return [
        InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)
        for name, array in arrays.items()
    ]


def predicted(http, **request):
    """What POST /predict answers, by the names of the outputs."""
    answer = http.post("/predict", content=json.dumps(request, default=np.ndarray.tolist)).raise_for_status().json()
    for side, none in (("min", -np.inf), ("max", np.inf)) if answer["limits"] else ():
        answer["limits"][side] = np.nan_to_num(np.array(answer["limits"][side], float), nan=none).tolist()
    for name in ("statistical", "limits", "explain", "solver"):
        answer |= {f"{name}_{part}": value for part, value in (answer.pop(name) or {}).items()}
    listed = {name: value if isinstance(value, list) else [value] for name, value in answer.items()}
    return {name: value for name, value in listed.items() if value != [None] and name != "model"}


def outputs(result):
    decode = np.frompyfunc(lambda item: item.decode() if isinstance(item, bytes) else item, 1, 1)
    return {one["name"]: decode(result.as_numpy(one["name"])).tolist() for one in result.get_response()["outputs"]}


def check_metadata(client, model, inputs, result):
    metadata = client.get_model_metadata(model)
    described = {one["name"]: one for one in metadata["outputs"]}
    pairs = [(output, described[output["name"]]) for output in result.get_response()["outputs"]]
    described = {one["name"]: one for one in metadata["inputs"]}
    pairs += [({"datatype": one.datatype(), "shape": one.shape()}, described[one.name()]) for one in inputs]
    for real, promised in pairs:
        assert real["datatype"] == promised["datatype"], promised
        assert all(axis in (-1, length) for length, axis in zip(real["shape"], promised["shape"], strict=True))


def test_health_and_server_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.get_server_metadata()["name"] == "lipserve"
    assert client.is_model_ready("roads") and client.is_model_ready("roads", "1")
    assert not client.is_model_ready("absent") and not client.is_model_ready("roads", "99")


@both_ways
def test_every_output_is_that_of_predict_to_the_last_bit(client, http, trained, binary):
    ids = roads()["node_ids"][::-1]
    expected = predicted(http, model="roads", x=X[::-1], node_ids=ids, tolerance={"absolute": [1, 2]}, explain=True)
    inputs = tensors(binary, x=X[::-1], node_ids=ids, tolerance_absolute=[1.0, 2.0])
    asked = [] if binary else [InferRequestedOutput(name, binary_data=False) for name in expected]
    result = client.infer("roads", inputs, outputs=asked, request_id="first", parameters={"explain": True})
    assert outputs(result) == expected and {"radius", "lower", "verdict", "lipschitz_bound"} <= set(expected)
    response = result.get_response()
    assert response.items() >= {"id": "first", "model_name": "roads", "model_version": "1"}.items()
    assert response["parameters"]["model"] == trained["model"]
    assert {"data" in output for output in response["outputs"]} == {not binary}
    check_metadata(client, "roads", inputs, result)


def test_a_whole_graph_with_json_and_binary_tensors_mixed(client, http):
    graph = {"x": X[:3], "edge_index": [[0, 1], [1, 2]], "edge_weight": [0.5, 3.0], "node_ids": ["a", "ß", "東"]}
    inputs = [tensors(position % 2, **{name: graph[name]})[0] for position, name in enumerate(graph)]
    asked = {"radius": True, "lipschitz_bound": False, "node_ids": True}
    result = client.infer(
        "roads",
        [*inputs, *tensors(nodes=["東", "ß"], directed=[True])],
        outputs=[InferRequestedOutput(name, binary) for name, binary in asked.items()],
    )
    expected = predicted(http, model="roads", graph=graph | {"directed": True}, nodes=[2, 1])
    assert list(outputs(result).items()) == [(name, expected[name]) for name in asked]


@both_ways
def test_empty_tensors_and_snapshots(client, http, binary):
    stacked = np.stack([X[:4], X[4:8]])
    result = client.infer("roads", tensors(binary, x=stacked, edge_index=np.zeros((2, 0), np.int32)))
    assert outputs(result) == predicted(http, model="roads", graph={"x": stacked, "edges": []})
    assert result.as_numpy("radius").shape == (2, 4)


@pytest.mark.parametrize("kind", [np.float16, ml_dtypes.bfloat16, np.float32, np.int8, np.uint16, np.int64, bool])
def test_readings_of_any_datatype(client, http, kind):
    x = X.astype(kind)
    assert outputs(client.infer("roads", tensors(x=x))) == predicted(http, model="roads", x=x.astype(float))


def test_parameters_mean_what_the_fields_do(client, http, dataset):
    expected = predicted(http, model="roads", nodes=[3, "s26"], tolerance={"faulty": 1, "faulty_range": [0, 90]})
    for tolerance in (
        {"tolerance": '{"faulty": 1, "faulty_range": [0, 90]}'},
        {"tolerance_faulty": 1, "tolerance_faulty_range": "[0, 90]"},
    ):
        parameters = {"nodes": "3,s26", "dataset": dataset, **tolerance}
        assert outputs(client.infer("roads", [], parameters=parameters, priority=1, timeout=10**6)) == expected


def test_json_is_neither_rounded_nor_stripped_of_its_warnings(http, trained):
    x = X.tolist()
    x[5][0] = None
    tolerance = {"absolute": 0.7, "faulty_range": [0, 90]}
    assert float(np.float32(0.7)) < 0.7
    request = {
        "inputs": [
            {"name": "x", "shape": X.shape, "datatype": "FP32", "data": x},
            {"name": "tolerance_absolute", "shape": [], "datatype": "FP32", "data": [0.7]},
        ],
        "parameters": {"tolerance_faulty_range": [0, 90]},
        "outputs": [{"name": "upper"}],
    }
    answer = http.post(INFER, json=request).json()
    expected = predicted(http, model="roads", x=x, tolerance=tolerance)
    assert answer["outputs"][0]["data"] == np.ravel(expected["upper"]).tolist()
    assert answer["parameters"]["warnings"].splitlines() == expected["warnings"] != []
    components = http.get("/openapi.json").json()["components"]
    for name, document in (("Inferred", answer), ("InferRequest", json.loads(json.dumps(request)))):
        jsonschema.validate(document, {"$ref": f"#/components/schemas/{name}", "components": components})


def test_a_forecast_with_limits(stack, http, client):
    graph = waves(minutes=30)
    options = {"window": 3, "horizon": 2, "lipschitz_bound": 2, "epochs": 3}
    model = train(stack, graph=graph | {"x": graph["x"].tolist()}, **options)["model"]
    window = {"x": graph["x"][-3:], "timestamps": graph["timestamps"][-3:]}
    inputs = tensors(**window, tolerance_absolute=[0.1], limits_min=[56.0, -np.inf])
    result = client.infer(model, inputs, parameters={"limits_max": 99, "coverage": 0.8, "explain": True})
    asked = {"tolerance": {"absolute": 0.1}, "limits": {"min": [56, None], "max": 99}, "coverage": 0.8}
    assert outputs(result) == predicted(http, model=model, **window, **asked, explain=True)
    assert {b"within", b"outside"} <= set(result.as_numpy("verdict").flat)
    assert "model_version" not in result.get_response()
    check_metadata(client, model, inputs, result)


def test_an_equilibrium_over_graphs(stack, http, client):
    model = train(stack, graph=molecules(20), architecture="equilibrium", lipschitz_bound=50, epochs=2)["model"]
    new = molecules(4, seed=1)
    graph = {"x": new["x"], "edge_index": np.transpose(new["edges"]), "graph_index": new["graph_index"]}
    result = client.infer(model, tensors(**graph))
    assert outputs(result) == predicted(http, model=model, graph=graph) and result.as_numpy("solver_converged").all()
    check_metadata(client, model, tensors(**graph), result)


def test_a_model_with_no_certificate_has_no_bound(stack, client):
    model = train(stack, graph=communities(), defence="smoothing", smoothing_noise=1, epochs=2)["model"]
    result = client.infer(model, [])
    assert result.as_numpy("abstained").dtype == bool and result.as_numpy("lipschitz_bound") is None
    check_metadata(client, model, [], result)
    with pytest.raises(InferenceServerException, match="no lipschitz_bound"):
        client.infer(model, [], outputs=[InferRequestedOutput("lipschitz_bound")])


def test_a_name_alone_means_its_current_version(stack, http, client, dataset):
    models = [train(stack, name="twice", dataset=dataset, lipschitz_bound=bound, epochs=2)["model"] for bound in (1, 2)]

    def answered(version=""):
        response = client.infer("twice", [], model_version=version).get_response()
        return response["model_version"], response["parameters"]["model"]

    assert answered() == ("1", models[0]) and answered("2") == ("2", models[1])
    http.post("/models/twice:2/promote").raise_for_status()
    assert answered() == ("2", models[1]) and answered("1") == ("1", models[0])
    assert client.get_model_metadata("twice", "1")["versions"] == ["1", "2"]
    assert client.get_model_metadata(models[0])["versions"] == []


def test_inference_needs_no_redis(stack, client, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "lipclient", "serve", "--port", str(port), "--data-dir", stack.data_dir]

    def readiness():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).status_code

    with running(command, env=clean_environment() | {"LIPSERVE_REDIS_URL": f"unix://{tmp_path}/absent.sock"}):
        assert wait_for(readiness) == 503
        with InferenceServerClient(f"127.0.0.1:{port}") as alone:
            assert alone.is_server_ready() and alone.is_model_ready("roads")
            assert alone.get_model_metadata("roads") == client.get_model_metadata("roads")
            assert outputs(alone.infer("roads", tensors(x=X))) == outputs(client.infer("roads", tensors(x=X)))


def test_the_client_reads_our_errors(client, http):
    for call, status, words in (
        (lambda: client.infer("absent", []), "404", "no model 'absent'"),
        (lambda: client.infer("roads", [], model_version="7"), "404", "no version '7'"),
        (lambda: client.infer("roads", tensors(x=X * np.nan)), "422", "x at node 0"),
        (lambda: client.infer("roads", tensors(x=X), request_compression_algorithm="gzip"), "415", "unpacked"),
        (lambda: client.infer("roads", [], outputs=[InferRequestedOutput("scores", class_count=1)]), "422", "scores"),
        (lambda: client.get_model_config("roads"), "404", "no route"),
    ):
        with pytest.raises(InferenceServerException, match=words) as caught:
            call()
        assert caught.value.status() == status and "exception occurred" not in caught.value.message()
    assert "error" not in http.get("/models/absent").json()


def one(name="x", shape=(1,), datatype="FP32", size=None, **rest):
    parameters = {} if size is None else {"parameters": {"binary_data_size": size}}
    return {"name": name, "shape": shape, "datatype": datatype, **parameters, **rest}


@pytest.mark.parametrize(
    ("document", "tail", "status", "words"),
    [
        ({"input": []}, b"", 422, "Did you mean 'inputs'"),
        ({"id": "\ud800"}, b"", 422, "valid Unicode"),
        ({"parameters": {"tolerence": 1}}, b"", 422, "Did you mean 'tolerance'"),
        ({"parameters": {"tolerance": "{}", "tolerance_l2": 1}}, b"", 422, "both tolerance and tolerance_l2"),
        ({"parameters": {"nodes": 1}, "inputs": [one("nodes", data=[1])]}, b"", 422, "an input and a parameter"),
        ({"outputs": [{"name": "radii"}]}, b"", 422, "Did you mean 'radius'"),
        ({"outputs": [{"name": "scores"}] * 2}, b"", 422, "twice"),
        ({"outputs": [{"name": "lower"}]}, b"", 422, "tolerance"),
        ({"inputs": [{"name": "x"}]}, b"", 422, "has no shape"),
        ({"inputs": [one("y", data=[1])]}, b"", 422, "Unknown input 'y'"),
        ({"inputs": [one("edge_weight", data=[1])]}, b"", 422, "no edge_index"),
        ({"inputs": [one("explain", [2], "BOOL", data=[True, True])]}, b"", 422, "one value"),
        ({"inputs": [one()]}, b"", 422, "either data or"),
        ({"inputs": [one(size=4, data=[1])]}, bytes(4), 422, "either data or"),
        ({"inputs": [one(shape=[-1, 2], data=[1, 2])]}, b"", 422, "shape is [-1, 2]"),
        ({"inputs": [one(shape=[2, 3], data=[[1, 2]] * 3)]}, b"", 422, "its data has [3, 2]"),
        ({"inputs": [one(datatype="INT8", data=[128])]}, b"", 422, "INT8 cannot hold"),
        ({"inputs": [one(datatype="BYTES", data=[1])]}, b"", 422, "quotes"),
        ({"inputs": [one(shape=[2**40, 2**40], size=4)]}, bytes(4), 413, "LIPSERVE_MAX_BODY_BYTES"),
        ({"inputs": [one(shape=[10**7 + 1, 1], size=4)]}, bytes(4), 413, "LIPSERVE_MAX_NODES"),
        ({"inputs": [one(shape=[1, 10**6], data=[1])]}, b"", 413, "LIPSERVE_MAX_FEATURES"),
        ({"inputs": [one(shape=[2, 2], size=4)]}, bytes(4), 422, "takes 16"),
        ({"inputs": [one(size=4)]}, bytes(3), 400, "3 bytes follow"),
        ({"inputs": [one(size=4)]}, bytes(5), 400, "5 bytes follow"),
        ({"inputs": [one(datatype="BOOL", size=1)]}, b"\2", 422, "true or false"),
        ({"inputs": [one(datatype="BYTES", size=5)]}, struct.pack("<I", 2**32 - 1) + b"a", 422, "not 1 texts"),
        ({"inputs": [one(datatype="BYTES", size=5)]}, struct.pack("<I", 1) + b"\xff", 422, "valid Unicode"),
    ],
)
def test_a_faulty_request_is_explained(http, trained, document, tail, status, words):
    head = json.dumps(document).encode()
    response = http.post(INFER, content=head + tail, headers={LENGTH_HEADER: str(len(head))})
    refused(response, status, words)
    assert response.json()["error"] == response.json()["detail"]


@pytest.mark.parametrize(("length", "status"), [("3", 400), ("1", 400), ("-2", 422), ("two", 422)])
def test_a_false_json_length(http, trained, length, status):
    refused(http.post(INFER, content=b"{}", headers={LENGTH_HEADER: length}), status)


@pytest.mark.parametrize("datatype", ["BYTES", "FP64", "BOOL"])
@pytest.mark.parametrize("shape", [(10**8,), (10**8, 0)])
@pytest.mark.parametrize("data", [[], memoryview(b"")], ids=["json", "binary"])
def test_a_shape_alone_allocates_nothing(datatype, shape, data):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="shape"):
            Sent("x", datatype, shape, data).array()
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("tensor", [one("node_ids", [10**8], "BYTES", 0), one("nodes", [10**8], "INT8", 0)])
def test_what_becomes_python_objects_is_charged_as_such(tensor):
    content = json.dumps({"inputs": [tensor]}).encode().ljust(2 * 10**6)
    with pytest.raises(TooLargeError, match="once read"):
        read_request(Body(content, "", 2**30), None)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=4), st.data())
def test_texts_survive_the_wire_and_a_cut_is_noticed(texts, data):
    content, length = InferenceServerClient.generate_request_body(tensors(nodes=np.array(texts, object)))
    (sent,) = read_request(Body(content, "", 2**20), length).inputs
    assert sent.array().tolist() == texts
    if texts:
        with pytest.raises(InputError):
            Sent("nodes", "BYTES", sent.shape, sent.data[: data.draw(st.integers(0, len(sent.data) - 1))]).array()


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_no_tensor_under_any_name_is_a_500(http, trained, data):
    inputs = [one("x", X.shape, "FP64", X.nbytes)]
    tail = X.tobytes()
    for name in data.draw(st.lists(st.sampled_from(FIELDS[1:]), min_size=1, max_size=3, unique=True)):
        datatype = data.draw(st.sampled_from(list(DATATYPES)))
        shape = data.draw(st.lists(st.integers(0, 3), max_size=3))
        size = int(np.prod(shape)) * DATATYPES[datatype].itemsize
        inputs.append(one(name, shape, datatype, size))
        tail += data.draw(st.binary(min_size=size, max_size=size))
    head = json.dumps({"inputs": inputs}).encode()
    response = http.post(INFER, content=head + tail, headers={LENGTH_HEADER: str(len(head))})
    assert response.status_code in (200, 404, 413, 422), response.text


def test_the_examples_work(http, trained, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    code = re.search("```python\n(.*?)```", (ROOT / "docs/how-to/kserve.md").read_text(), re.DOTALL)[1]
    exec(code.replace("8000", str(http.base_url.port)), {})
    assert capsys.readouterr().out.startswith("[b'jam' b'free']")
