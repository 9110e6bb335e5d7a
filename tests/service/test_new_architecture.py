"""An architecture that is defined outside the package is trained, saved, served, certified and attacked.

This is also the worked example for anyone who adds one. It is one step of APPNP (Gasteiger et al., "Predict then
Propagate"): a perceptron, whose outputs Z are then mixed with the neighbours' as ¼ Z + ¾ M Z.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient
from torch import Tensor

from lipcore import AttackOptions, InputError, Options, attack, certify, fit, load, predict, save
from lipcore.architectures.base import Architecture
from lipcore.certification.layered import LayeredCertifier
from lipcore.certification.lipschitz.bounds import network_bounds
from lipcore.networks.base import Network
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.registry import ARCHITECTURES
from lipcore.training.constraints.base import TrainableWeights
from lipcore.training.finish import shrink
from service.app import create_app
from tests.oracle import dense_operator
from tests.samples import communities
from tests.servers import running_redis, work_on
from worker.config.settings import Settings

GRAPH = communities()
OPTIONS = {"architecture": "appnp", "lipschitz_bound": 2, "epochs": 60, "learning_rate": 0.05}


@dataclass(frozen=True, eq=False)
class AppnpNetwork(Network):
    encoder: Tensor
    bias: Tensor
    decoder: Tensor
    trusted: tuple = ()

    @property
    def inputs(self):
        return self.encoder.shape[1]

    @property
    def outputs(self):
        return len(self.decoder)

    @property
    def named_tensors(self):
        return {"encoder": self.encoder, "bias": self.bias, "decoder": self.decoder}

    def map(self, change):
        return replace(self, **{name: change(tensor) for name, tensor in self.named_tensors.items()})

    def forward(self, signal, graph):
        own = torch.tanh(signal @ self.encoder.T + self.bias) @ self.decoder.T
        return 0.25 * own + 0.75 * graph.propagate(own)

    def rescaled(self, rescaling):
        return replace(self, encoder=self.encoder / rescaling.inputs, decoder=self.decoder * rescaling.outputs[:, None])

    @cached_property
    def as_layers(self):
        """float64 holds these multiples of float32 weights exactly."""
        decoder = self.decoder.double()
        first = Layer({0: self.encoder.double()}, self.bias.double())
        second = Layer({0: 0.25 * decoder, 1: 0.75 * decoder}, decoder.new_zeros(self.outputs))
        return LayeredNetwork((first, second), "tanh", trusted=self.trusted)


class AppnpCertifier(LayeredCertifier):
    @classmethod
    def layers_of(cls, network):
        return network.as_layers


class AppnpWeights(TrainableWeights):
    """After each step, the decoder is scaled back to the bound."""

    def __init__(self, plan, width, device):
        generator = torch.Generator().manual_seed(plan.options.seed)
        shapes = [(width, plan.examples.layout.columns), (width,), (plan.labels.outputs, width)]
        tensors = [0.3 * torch.randn(shape, generator=generator) for shape in shapes]
        self._network = AppnpNetwork(*(tensor.to(device).requires_grad_() for tensor in tensors))
        self._spread = torch.from_numpy(plan.inputs.spread).to(device)

    def decayed(self):
        return [self._network.encoder, self._network.decoder]

    def free(self):
        return [self._network.bias]

    def network(self):
        return self._network

    def load(self, network):
        self.restore([network.encoder, network.decoder, network.bias])

    @torch.no_grad()
    def bound(self):
        encoder, decoder = self.decayed()
        return float(torch.linalg.matrix_norm(encoder / self._spread, 2) * torch.linalg.matrix_norm(decoder, 2))

    @torch.no_grad()
    def constrain(self, limit):
        self.limit = limit
        if limit is not None:
            self._network.decoder.mul_(min(limit / self.bound(), 1))

    def step(self, optimiser):
        optimiser.step()
        self.constrain(self.limit)


class Appnp(Architecture):
    certifier = AppnpCertifier
    self_loops = True

    def allowed_options(self, options):
        return {**super().allowed_options(options), "aggregation": ("sym",)}

    def default_hyperparameters(self, plan):
        return {"hidden": (8,), "activation": "tanh"}

    def new_weights(self, plan, hyperparameters, device):
        return AppnpWeights(plan, hyperparameters.hidden[0], device)

    def enforce_bound(self, plan, network, limit):
        def bound(stored):
            return network_bounds(stored.as_layers, operator_norm=1).best, 0

        return shrink(lambda factor: replace(network, decoder=factor * network.decoder), bound, limit)

    def load_network(self, tensors, options):
        width = options.hidden[0]
        shapes = {"encoder": (width, tensors.inputs), "bias": (width,), "decoder": (tensors.outputs, width)}
        return AppnpNetwork(**{name: tensors.weights(name, *shape) for name, shape in shapes.items()})


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "appnp", Appnp())


def test_in_the_library(tmp_path):
    save(fit(GRAPH, Options(**OPTIONS)), tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.training.metrics["test"]["accuracy"] > 0.8

    encoder, bias, decoder = (tensor.double().numpy() for tensor in model.network.tensors)
    own = np.tanh(model.input_units.apply(np.array(GRAPH["x"])) @ encoder.T + bias) @ decoder.T
    result = predict(model, GRAPH, tolerance={"absolute": 0.01})
    np.testing.assert_allclose(result.scores, 0.25 * own + 0.75 * dense_operator(GRAPH, "sym", True) @ own, atol=1e-12)
    assert (result.verdict == "stable").mean() > 0.8

    certificate = certify(model)
    assert 1 < certificate.attained <= certificate.lipschitz_bound <= 2
    (row,) = attack(model, GRAPH, AttackOptions(epsilons=[2], steps=20)).curve
    assert 0 < row["certified_accuracy"] <= row["attacked_accuracy"] < model.training.metrics["test"]["accuracy"]

    with pytest.raises(InputError, match='architecture "appnp" cannot use it'):
        Options(architecture="appnp", defence="svd")


def test_in_the_service(tmp_path):
    with (
        running_redis(tmp_path) as url,
        TestClient(create_app(Settings(data_dir=tmp_path / "data", redis_url=url))) as http,
    ):
        job = work_on(http, http.post("/train", json={"graph": GRAPH, "name": "new", **OPTIONS}))
        assert http.get(f"/jobs/{job}").json()["status"] == "succeeded"
        answer = http.post("/predict", json={"model": "new"}).json()
        assert np.mean(np.equal(answer["predictions"], GRAPH["y"])) > 0.8 and np.median(answer["radius"]) > 0
        assert answer["lipschitz_bound"] <= http.get("/certificate/new").json()["lipschitz_bound"] <= 2
        assert http.get("/v2/models/new").is_success
