import json
from dataclasses import asdict

import numpy as np
import pytest
import safetensors.numpy

from lipcore import InputError, Options, certify, fit, load, predict, save
from lipcore.models.storage import from_bytes, to_bytes
from tests.oracle import Dense
from tests.samples import GRAPH_KINDS, communities, random_graph, random_model


@pytest.fixture(scope="module")
def model():
    return fit(communities(), Options(lipschitz_bound=2, epochs=20, architecture="sage", input_scale="standard"))


def rewritten(model, tensors=None, **metadata):
    dense = Dense.of(to_bytes(model), communities())
    changed = safetensors.numpy.load(to_bytes(model)) | (tensors or {})
    return safetensors.numpy.save(changed, {"lipserve": json.dumps(dense.options | metadata)})


def test_a_reloaded_model_has_the_same_certificate_and_answers(model, tmp_path):
    save(model, tmp_path / "m.safetensors")
    loaded = load(tmp_path / "m.safetensors")
    assert certify(loaded) == certify(model)
    assert (loaded.options, loaded.training) == (model.options, model.training)
    assert (predict(loaded, communities()).radius == predict(model, communities()).radius).all()


@pytest.mark.parametrize("seed", range(27))
def test_the_file_means_what_the_documented_formula_says(seed):
    random = np.random.default_rng(seed)
    graph = random_graph(random, GRAPH_KINDS[seed % 9])
    content = to_bytes(random_model(random))
    expected = Dense.of(content, graph)(graph["x"])
    np.testing.assert_allclose(predict(from_bytes(content), graph).scores, expected, rtol=1e-9, atol=1e-12)


def test_changed_weights_do_not_inherit_the_certificate(model):
    weight = model.network.layers[0].weights[0].numpy()
    changed = from_bytes(rewritten(model, {"layers.0.weight.0": 50 * weight}))
    with pytest.raises(InputError, match="Pass the graph"):
        certify(changed)
    assert certify(changed, communities()).lipschitz_bound > 20


@pytest.mark.parametrize(
    ("tensors", "metadata", "words"),
    [
        ({}, {"format_version": 5}, "Upgrade lipserve"),
        ({"linear_path": np.ones(3, np.float32)}, {}, "linear_path"),
        ({"layers.0.weight.2": np.ones((16, 4), np.float32)}, {}, "layers.0.weight.2"),
        ({"layers.0.bias": np.full(16, np.nan, np.float32)}, {}, "not finite"),
        ({"input_scale": np.zeros(4, np.float32)}, {}, "not positive"),
        ({"output_scale": np.full(3, 2, np.float32)}, {}, "classifier"),
        ({}, {"feature_names": ["a", "a", "b", "c"]}, "3 different entries"),
        ({"input_gain": np.full((90, 4), 1.5, np.float32)}, {}, "gain outside"),
        ({"output_gain": np.ones((90, 3), np.float32)}, {}, "output_gain"),
        ({}, {"hidden": [8, 16]}, "layers.0.weight.0"),
    ],
)
def test_a_file_that_is_not_understood_whole_is_refused(model, tensors, metadata, words):
    with pytest.raises(InputError, match=words):
        from_bytes(rewritten(model, tensors, **metadata))


@pytest.mark.parametrize("part", ["training", "clock", "error_band"])
def test_an_empty_part_of_the_record_is_absent(model, part):
    assert getattr(from_bytes(rewritten(model, **{part: 0})), part) is None


def test_a_cut_file_is_refused(model):
    for length in (0, 5, 100, -1):
        with pytest.raises(InputError, match="not a whole lipserve model"):
            from_bytes(to_bytes(model)[:length])


def test_weights_edited_in_place_get_their_own_proofs(model):
    edited = from_bytes(to_bytes(model))
    graph = communities()
    before = predict(edited, graph)
    for weight in edited.network.layers[0].weights.values():
        weight.numpy()[:] *= 100
    after = predict(edited, graph)
    fresh = predict(from_bytes(to_bytes(edited)), graph)
    assert certify(edited, graph).lipschitz_bound > 99 * before.lipschitz_bound
    assert (after.radius == fresh.radius).all() and after.lipschitz_bound == fresh.lipschitz_bound


def test_a_record_that_does_not_fit_the_model_gives_no_certificate(model):
    record = asdict(model.training)
    changes = [{"attained": 99}, {"operator_norm": -3}, {"operator_norm": "x"}, {"operator_norm": 10**400}]
    for metadata in ({"aggregation": "sum"}, *({"training": record | change} for change in changes)):
        with pytest.raises(InputError):
            certify(from_bytes(rewritten(model, **metadata)))
