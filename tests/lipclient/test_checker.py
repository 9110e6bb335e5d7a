"""The checker accepts what lipcore proves, and no false bound, whatever its witness."""

import ast
import copy
import hashlib
import json
import sys
from dataclasses import asdict, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from lipclient import checker
from lipclient.checker import RefusedError
from lipcore import Options, certify, fit
from lipcore.models.storage import metadata_text, to_bytes
from tests.oracle import Dense
from tests.samples import (
    GRAPH_KINDS,
    communities,
    model_of,
    random_case,
    random_equilibrium,
    random_graph,
    random_model,
    ring,
    waves,
)


def check(certificate, weights):
    return checker.check(json.dumps(certificate).encode(), weights)


def certified(model, graph=None):
    return json.loads(json.dumps(asdict(certify(model, graph)))), to_bytes(model)


def rebound(certificate, tensors, options):
    """A file that a forger wrote, and the certificate with its hashes."""
    text = json.dumps(options)
    content = safetensors.numpy.save(tensors, {"lipserve": text})
    hashes = {"weights_sha256": content, "options_sha256": text.encode()}
    return certificate | {name: hashlib.sha256(value).hexdigest() for name, value in hashes.items()}, content


def test_it_needs_only_the_standard_library():
    tree = ast.parse(Path(checker.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    names = {(getattr(node, "module", None) or node.names[0].name).split(".")[0] for node in imports}
    assert "fractions" in names and names <= sys.stdlib_module_names


@pytest.mark.parametrize("seed", range(42))
def test_every_layered_certificate_is_proven(seed):
    graph, model = random_case(seed, size=[0.7, 1e-5, 1e5][seed % 3])
    if seed % 10 == 0:
        pooling = ["sum", "mean"][seed % 20 // 10]
        model = replace(model, options=replace(model.options, task="graph_regression", pooling=pooling))
    certificate, weights = certified(model, graph)
    assert repr(certificate["lipschitz_bound"]) in check(certificate, weights)


@pytest.mark.parametrize("seed", range(18))
def test_every_equilibriums_certificate_is_proven(seed):
    random = np.random.default_rng(seed)
    graph = random_graph(random, GRAPH_KINDS[seed % 9])
    options = {"hidden": (3, 2, 1)[: 1 + seed % 3], "trusted": [1] * (seed % 2), "q": [0.3, 0.99][seed // 9]}
    model = random_equilibrium(random, graph, aggregation=["sym", "sum"][seed % 4 // 2], **options)
    assert "row sums" in check(*certified(model, graph))


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (communities(), {"weights": "orthogonal", "lipschitz_bound": 3, "hidden": [16, 16]}),
        (communities(), {"weights": "nonnegative", "lipschitz_bound": 1e-3}),
        (communities(), {"defence": "svd", "svd_rank": 5}),
        (waves(120, minutes=60), {"window": 3, "linear_path": True, "lipschitz_bound": 5, "input_scale": [0.1]}),
    ],
    ids=["orthogonal", "sparse", "low rank", "forecast"],
)
def test_a_trained_models_certificate_is_proven(graph, options):
    assert check(*certified(fit(graph, Options(epochs=3, **options)))).startswith("Proven")


def test_weights_of_zero_are_proven():
    assert check(*certified(model_of([({1: np.zeros((2, 3))}, [0, 0])] * 1))).startswith("Proven")


def numbers_in(node):
    """Each container with the key of a number in it."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield from [(node, key)] if type(value) is float else numbers_in(value)


def tight_case(seed):
    """A model whose true constant on its graph is known, and close to its bound."""
    random = np.random.default_rng(seed)
    graph = {"x": np.zeros((4, 3)), "edges": ring(4)["edges"]}
    if seed % 3 == 0:
        model = random_equilibrium(random, graph, nonnegative=True, hidden=(2, 1)[: 1 + seed % 2])
    elif seed % 3 == 1:
        model = random_model(random, nonnegative=True, activation="relu", size=1)
        graph["x"] += 1e3
    else:
        model = random_model(random, depth=1, architecture="gcn")
    oracle = Dense.of(to_bytes(model), graph)
    signal = oracle.units(graph["x"])
    slope = oracle.jacobian_norm(signal) if seed % 3 else np.linalg.norm(oracle.implicit_jacobian(signal), 2)
    return *certified(model, graph), float(slope)


CASES = [tight_case(seed) for seed in range(12)]
FORGERIES = st.sampled_from([0.0, -1.0, 1e-300, 1e-9, 0.5, 1 - 1e-6, 1 + 1e-6, 2.0, 1e9, 1e300, np.inf, np.nan])


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_no_forged_witness_proves_a_false_bound(data):
    honest, weights, slope = data.draw(st.sampled_from(CASES))
    assert slope > 0.999 * honest["lipschitz_bound"]
    forged = copy.deepcopy(honest)
    false = slope * data.draw(st.sampled_from([1 - 1e-9, 0.99, 0.5, 1e-6, 0.0]))
    method = data.draw(st.sampled_from(["envelope_bound", "product_bound"]))
    witness = forged["witness"]
    forged |= {"lipschitz_bound": false, "attained": 0, "envelope_bound": None, "product_bound": None, method: false}
    forged["method"] = method.removesuffix("_bound")
    # The first forgery is the best one: a single number shrunk by just the share that the false bound needs.
    places = [place for place in numbers_in(witness) if place[1] not in ("operator_norm", "row_sum")]
    factors = [false / honest[method], *data.draw(st.lists(FORGERIES, max_size=4))]
    for factor in factors:
        container, key = data.draw(st.sampled_from(places))
        container[key] *= factor
    with pytest.raises(RefusedError):
        check(forged, weights)


@pytest.mark.parametrize("seed", range(20))
def test_a_norm_is_accepted_just_above_the_truth_and_never_below(seed):
    random = np.random.default_rng(seed)
    rank = random.integers(1, 6)
    (rows, columns) = random.integers(1, 9, 2)
    matrix = random.normal(size=(rows, rank)) @ random.normal(size=(rank, columns)) * 10.0 ** random.integers(-30, 30)
    true = float(np.linalg.norm(matrix, 2))
    exact = [[*map(Fraction, row)] for row in matrix.tolist()]
    assert checker.norm(exact, true * (1 + 1e-9), "W") > true
    for claim in (true * (1 - 1e-14), 0, -true):
        with pytest.raises(RefusedError):
            checker.norm(exact, claim, "W")


@pytest.fixture(scope="module")
def honest():
    graph, model = random_case(4, activation="sigmoid", aggregation="mean", depth=2)
    return certified(model, graph)


@pytest.mark.parametrize(
    ("field", "change", "reason"),
    [
        ("lipschitz_bound", lambda bound: bound * 0.999, "not the smaller"),
        ("lipschitz_bound", lambda bound: bound * 1.001, "not the smaller"),
        ("lipschitz_bound", lambda bound: None, "promises nothing"),
        ("lipschitz_bound", str, "not a finite number"),
        ("linear_path_bound", lambda bound: bound * 0.999, "linear_path"),
        ("input_scale", lambda scale: [2 * scale[0], *scale[1:]], "input_scale"),
        ("output_scale", lambda scale: [*scale[:-1], scale[-1] / 2], "output_scale"),
        ("trusted_features", lambda columns: [], "trusted_features"),
        ("graphs", lambda norm: "any", 'needs aggregation "sym"'),
        ("graphs", lambda norm: 2 * norm, "operator_norm"),
        ("options_sha256", lambda digest: digest[::-1], "options_sha256"),
        ("attained", lambda slope: 1e9, "attained"),
        ("method", lambda method: "trust", "method"),
        ("format_version", lambda version: 99, "newer"),
        ("witness", lambda witness: witness | {"activation_slope": 0.2}, "activation_slope"),
        ("witness", lambda witness: witness | {"envelope_vector": [1, 0, 0]}, "envelope_vector"),
        ("witness", lambda witness: witness | {"weight_norms": witness["weight_norms"][:1]}, "malformed"),
        ("witness", lambda witness: None, "malformed"),
    ],
)
def test_a_changed_certificate_is_refused_with_the_reason(honest, field, change, reason):
    certificate, weights = honest
    with pytest.raises(RefusedError, match=reason):
        check(certificate | {field: change(certificate[field])}, weights)


def test_a_changed_file_is_refused_even_with_its_new_hash(honest):
    certificate, weights = honest
    with pytest.raises(RefusedError, match="weights_sha256"):
        check(certificate, weights[:-1] + bytes([weights[-1] ^ 1]))
    tensors = safetensors.numpy.load(weights)
    options = json.loads(metadata_text(weights))
    assert check(*rebound(certificate, tensors, options))
    first = next(name for name in tensors if name.startswith("layers.0.weight"))
    for changed, reason in [
        ({first: tensors[first] * np.float32(1.0001)}, "norm of layer 0"),
        ({first: tensors[first] * np.float32("nan")}, "malformed"),
        ({"output_gain": tensors["output_gain"] * 100}, "output_gain"),
        ({"layers.2.weight.0": tensors[first]}, "no bound covers"),
    ]:
        with pytest.raises(RefusedError, match=reason):
            check(*rebound(certificate, tensors | changed, options))
    for changed, reason in [
        ({"defence": "jaccard"}, "no certificate"),
        ({"defence": "svd"}, "envelope does not hold"),
        ({"format_version": 1}, "their format lacks"),
    ]:
        with pytest.raises(RefusedError, match=reason):
            check(*rebound(certificate, tensors, options | changed))


def test_the_envelope_is_refused_for_maxmin():
    layers = [({1: [[1], [0]]}, [0, 0]), ({1: [[0, 1]]}, [0])]
    certificate, weights = certified(model_of(layers, classify=False))
    assert certificate["lipschitz_bound"] < 1e-30
    options = json.loads(metadata_text(weights)) | {"activation": "maxmin"}
    with pytest.raises(RefusedError, match="maxmin"):
        check(*rebound(certificate, safetensors.numpy.load(weights), options))


def test_a_larger_graph_than_a_sum_was_proven_for_is_refused():
    model = model_of([({1: [[1]]}, [0])], classify=False, task="graph_regression", pooling="sum")
    certificate, weights = certified(model, {"x": np.ones((4, 1)), "edges": []})
    with pytest.raises(RefusedError, match="above product_bound"):
        check(certificate | {"largest_graph": 5}, weights)


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"null", b'{"payload": "!"}', b"[" * 100000, b'{"a": 1, "a": 2}'], ids=len
)
def test_what_is_no_certificate_is_refused(honest, content):
    with pytest.raises(RefusedError):
        checker.check(content, honest[1])
