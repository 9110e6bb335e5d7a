from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from lipcore import Options, fit
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.operators.product import SparseProduct
from lipcore.training.objectives import full_batch
from lipcore.training.objectives.fused_pass import FusedPass
from tests.samples import communities


@pytest.mark.parametrize("activation", ["relu", "maxmin"])
@pytest.mark.parametrize("hops", [(1,), (0, 1)])
@pytest.mark.parametrize("widths", [(3, 6, 2), (3, 4, 4, 4, 4), (3, 8, 6, 6, 1)])
def test_outputs_and_gradients_are_those_of_dense_autograd_in_every_epoch(activation, hops, widths):
    random = np.random.default_rng(0)
    gain = 1.7

    def random_tensor(*shape):
        return torch.tensor(random.normal(size=shape), requires_grad=True)

    matrix = random.random((7, 7)) * (random.random((7, 7)) < 0.5)
    x = random_tensor(7, 3).detach()
    product = SparseProduct(csr_array(matrix), symmetric=False, device=torch.device("cpu"), dtype=torch.float64)
    dense = torch.tensor(matrix / gain)
    fused = FusedPass(product, {hop: dense @ x if hop else x for hop in hops}, gain)
    for _ in range(3):
        layers = tuple(Layer({hop: random_tensor(b, a) for hop in hops}, random_tensor(b)) for a, b in pairwise(widths))
        network = LayeredNetwork(layers, activation)
        cotangent = random_tensor(7, widths[-1]).detach()
        assert fused.supports(network)
        outputs = fused(network)
        expected = network(x, dense.matmul)
        torch.testing.assert_close(outputs, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad((y * cotangent).sum(), network.tensors) for y in (outputs, expected))
        )


@pytest.mark.parametrize("options", [{"architecture": "sage"}, {"aggregation": "sum", "activation": "tanh"}])
@pytest.mark.parametrize("regression", [False, True])
def test_the_order_of_the_nodes_in_training_changes_nothing(options, regression, monkeypatch):
    graph = communities() | {"directed": True}
    graph |= {"y": np.array(graph["x"])[:, :2]} if regression else {}
    options = Options(lipschitz_bound=3, epochs=5, **options)
    losses = []
    for entries in (range(0), range(10**6)):
        monkeypatch.setattr(full_batch, "_REORDERED_ENTRIES", entries)
        fit(graph, options, device="cpu", progress=lambda report: losses.append((report.loss, report.validation_loss)))
    np.testing.assert_allclose(losses[:6], losses[6:], rtol=1e-4)
