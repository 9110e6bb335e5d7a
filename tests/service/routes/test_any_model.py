"""Whatever a model's file or description holds, importing and using it gives a result or an InputError."""

import json
from dataclasses import asdict

import numpy as np
import pytest
import safetensors.numpy

from lipcore import InputError, Options, certify, fit, read_graph
from lipcore.certification.certify import certify_unseen
from lipcore.inference.predict import run_prediction
from lipcore.models.matching import match
from lipcore.models.storage import to_bytes
from lipcore.networks.base import CPU
from service.http.uploads import read_description, read_model
from service.limits import admission
from tests.damage import BOTH, changed, changed_bytes, changed_tensors, outcomes
from tests.samples import communities, molecules, waves
from worker.config.limits import Limits

LIMITS = Limits.model_construct()
KINDS = {
    "classes": (communities(12), {"hops": [0, 2]}),
    "forecast": (waves(60, 3, minutes=5), {"window": 2, "linear_path": True}),
    "equilibrium": (molecules(6), {"architecture": "equilibrium", "message_width": 2, "contraction": 0.1}),
}


def used(model, graph):
    with admission.importing(model, None, LIMITS):
        json.dumps(asdict(certify_unseen(model)), allow_nan=False, ensure_ascii=False).encode()
    asked = {"tolerance": {"absolute": 1}}
    with admission.predicting(match(model, graph), asked, LIMITS) as checked:
        result = run_prediction(checked.request, CPU)
    assert (result.lower <= result.upper).all()
    json.dumps([model.classes, model.output_names, result.warnings], ensure_ascii=False).encode()


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_file(kind):
    document, options = KINDS[kind]
    graph = read_graph(document)
    content = to_bytes(fit(graph, Options(lipschitz_bound=1, epochs=1, hidden=[2], **options)))

    def attempt(chance):
        damage = changed_bytes if chance.random() < 0.1 else changed_tensors
        used(read_model(damage(content, chance), None, LIMITS), graph)

    assert outcomes(200, attempt, InputError) == BOTH


def test_a_state_dict_and_its_description():
    shapes = {"a.lin.weight": (2, 4), "a.bias": (2,), "n.running_mean": (2,), "n.running_var": (2,), "b.weight": (2, 2)}
    content = safetensors.numpy.save({name: np.ones(shape, np.float32) for name, shape in shapes.items()})
    layers = [{"type": "GCNConv", "name": "a", "improved": True}, {"type": "BatchNorm1d", "name": "n", "eps": 0}]
    description = {"layers": [*layers, {"type": "Linear", "name": "b"}], "edge_weight": True, "activation": "silu"}
    description |= {"classes": ["u", "v"], "feature_names": list("pqrs"), "model": None, "arguments": None}
    graph = read_graph(communities(6))

    def attempt(chance):
        file = content
        fields = description
        if chance.random() < 0.3:
            file = changed_tensors(content, chance)
        elif not isinstance(fields := changed(description, chance), dict):
            fields = {}
        model = read_model(file, fields, LIMITS)
        assert certify(model, graph).statement
        used(model, graph)

    assert outcomes(400, attempt, InputError) == BOTH


def test_a_description_is_read_exactly_or_its_fault_is_named():
    text = '{"classes": ["Zürich"]}'
    assert read_description(text.encode("utf-16"), LIMITS) == {"classes": ["Zürich"]}
    for content, words in [(text.encode("cp1252"), "0xfc"), (b'{"a": 1,\n}', "line 2"), (b"[" * 99, "nested 99 deep")]:
        with pytest.raises(InputError, match=words):
            read_description(content, LIMITS)
