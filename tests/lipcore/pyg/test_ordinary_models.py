"""Models as people write them. The module itself is the oracle, and is what the attacks run on."""

import json
from dataclasses import asdict
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional
from torch_geometric import nn as pyg
from torch_geometric.data import Batch, Data

from lipclient import checker
from lipcore import AttackOptions, InputError, Options, attack, certify, fit, from_pyg, predict
from lipcore.errors import TooLargeError
from lipcore.graph.caps import Cap
from lipcore.models.storage import to_bytes
from lipcore.pyg.description import from_state_file

MEAN = pyg.global_mean_pool
SUM = pyg.global_add_pool
RELU = functional.relu
GCN = pyg.GCNConv
SAGE = pyg.SAGEConv


class Chain(nn.Module):
    def __init__(self, *steps):
        super().__init__()
        self.steps = steps
        self.parts = nn.ModuleList(step for step in steps if isinstance(step, nn.Module))

    def forward(self, x, edge_index, batch):
        for step in self.steps:
            if step in (MEAN, SUM, pyg.global_max_pool) or isinstance(step, pyg.aggr.Aggregation):
                x = step(x, batch)
            else:
                x = step(x, edge_index) if isinstance(step, pyg.MessagePassing) else step(x)
        return x


class TakesData(Chain):
    def forward(self, data):
        return super().forward(data.x, data.edge_index, data.batch)


class PoolsEverything(Chain):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index, None)


def norm(width):
    layer = nn.BatchNorm1d(width)
    for tensor in (layer.weight, layer.bias, layer.running_mean):
        nn.init.normal_(tensor)
    nn.init.uniform_(layer.running_var, 0.1, 2)
    layer.weight.data[0] = 0
    return layer


MODULES = {
    "a linear head": lambda: Chain(GCN(3, 4), RELU, GCN(4, 4), nn.Dropout(), nn.Linear(4, 2)),
    "a linear encoder": lambda: Chain(nn.Linear(3, 5), GCN(5, 4), torch.sigmoid, GCN(4, 2)),
    "a linear encoder for SAGE": lambda: Chain(pyg.Linear(3, 5), SAGE(5, 4), RELU, SAGE(4, 2)),
    "an encoder with no bias": lambda: Chain(nn.Linear(3, 5, bias=False), SAGE(5, 2)),
    "no activation": lambda: Chain(GCN(3, 4), GCN(4, 2)),
    "leaky_relu": lambda: Chain(GCN(3, 4), functional.leaky_relu, GCN(4, 2)),
    "a steep leaky_relu": lambda: Chain(GCN(3, 4), nn.LeakyReLU(4 / 3, inplace=True), GCN(4, 2)),
    "elu": lambda: Chain(SAGE(3, 4), nn.ELU(), SAGE(4, 2)),
    "a steep elu": lambda: Chain(GCN(3, 4), partial(functional.elu_, alpha=3.0), GCN(4, 2)),
    "a norm after the ReLU": lambda: Chain(GCN(3, 4), RELU, norm(4), GCN(4, 4), RELU, norm(4), nn.Linear(4, 2)),
    "a norm after the ReLU, for SAGE": lambda: Chain(SAGE(3, 4), RELU, norm(4), SAGE(4, 2), RELU, norm(2)),
    "one logit": lambda: Chain(GCN(3, 4), RELU, GCN(4, 1)),
    "a mean": lambda: Chain(GCN(3, 4), RELU, GCN(4, 4), MEAN, nn.Dropout(), nn.Linear(4, 2)),
    "a sum": lambda: Chain(GCN(3, 4), RELU, SUM, nn.Linear(4, 3)),
    "a sum with no head": lambda: Chain(GCN(3, 2), RELU, pyg.SumAggregation()),
    "a sum and one logit": lambda: Chain(SAGE(3, 4), SUM, norm(4), nn.Linear(4, 1)),
    "a mean and an MLP": lambda: Chain(GCN(3, 4), RELU, MEAN, pyg.MLP([4, 5, 3])),
    "a sum, then the activation": lambda: Chain(GCN(3, 4), SUM, nn.ELU(2), nn.Linear(4, 1)),
}


def graphs(count=3):
    random = torch.Generator().manual_seed(0)

    def graph(nodes):
        index = (torch.rand(nodes, nodes, generator=random) < 0.4).nonzero().T
        return Data(x=torch.randn(nodes, 3, generator=random), edge_index=index)

    return Batch.from_data_list([graph(3 + at % 3) for at in range(count)])


def built(name):
    torch.manual_seed(0)
    module = MODULES[name]().eval()
    for parameter_name, parameter in module.named_parameters():
        if parameter_name.endswith("bias"):
            nn.init.normal_(parameter, std=0.3)
    return module


def scores_of(module, data, x):
    outputs = module(x, data.edge_index, data.batch)
    return functional.pad(outputs, (1, 0)) if outputs.shape[1] == 1 else outputs


def least_margin(module, data, row, leader, radius):
    """Projected gradient descent within an ℓ2 ball."""
    change = torch.zeros_like(data.x)
    for _ in range(5):
        scores = scores_of(module, data, data.x + change.requires_grad_())[row]
        margin = scores[leader] - scores[torch.arange(len(scores)) != leader].max()
        (gradient,) = torch.autograd.grad(margin, change)
        change = change.detach() - radius * functional.normalize(gradient, dim=(0, 1))
        change *= (radius / change.norm()).clamp(max=1)
    return margin


@pytest.mark.parametrize("name", MODULES)
def test_it_is_the_module_and_no_attack_on_the_module_beats_its_proofs(name):
    module = built(name)
    data = graphs()
    model = from_pyg(module, data)
    answer = predict(model, data)
    np.testing.assert_allclose(answer.scores, scores_of(module, data, data.x).detach(), atol=1e-5, rtol=1e-5)
    for x in (data.x, -3 * data.x):
        jacobian = torch.autograd.functional.jacobian(partial(scores_of, module, data), x, vectorize=True)
        assert torch.linalg.matrix_norm(jacobian.reshape(-1, x.numel()), 2) <= answer.lipschitz_bound * (1 + 1e-6)
    row = int(answer.radius.argmax())
    assert answer.radius[row] > 0
    assert least_margin(module, data, row, answer.predictions[row], 0.999 * min(answer.radius[row], 1e3)) > 0
    assert checker.check(json.dumps(asdict(certify(model, data))).encode(), to_bytes(model))


@pytest.mark.parametrize(
    ("name", "constant"), [("leaky_relu", 1), ("a steep leaky_relu", 4 / 3), ("elu", 1), ("a steep elu", 3)]
)
def test_the_constant_of_an_activation_is_its_slope_or_1(name, constant):
    assert certify(from_pyg(built(name))).witness["activation_slope"] == constant


@pytest.mark.parametrize("make", [lambda: (nn.Linear(3, 8), GCN(8, 2)), lambda: (GCN(3, 8), nn.Linear(8, 2))])
def test_layers_with_nothing_between_them_are_bounded_as_one(make):
    module = Chain(*make())
    first, second = (weight.detach() for weight in module.parameters() if weight.ndim == 2)
    assert certify(from_pyg(module)).lipschitz_bound <= 1.0001 * torch.linalg.matrix_norm(second @ first, 2)


def test_an_activation_is_found_though_a_large_bias_hides_it():
    module = Chain(GCN(3, 4), RELU, GCN(4, 2))
    nn.init.constant_(module.parts[0].bias, 1e4)
    assert from_pyg(module).options.linear_layers is None


def test_one_logit_may_end_in_a_sigmoid_and_is_not_taken_for_a_number():
    steps = [GCN(3, 4), RELU, MEAN, nn.Linear(4, 1)]
    module = TakesData(*steps, nn.Sigmoid(), torch.squeeze)
    data = graphs()
    answer = predict(from_pyg(module, data, classes=["inert", "toxic"]), data)
    np.testing.assert_allclose(torch.tensor(answer.scores).softmax(dim=1)[:, 1], module(data).detach(), atol=1e-6)
    data.y = torch.tensor([[0.3], [2.0], [1.0]])
    with pytest.raises(InputError, match="Set task"):
        from_pyg(TakesData(*steps), data)
    numbers = predict(from_pyg(TakesData(*steps), data, task="graph_regression"), data).predictions
    np.testing.assert_allclose(numbers, answer.scores[:, 1:], atol=1e-6)
    with pytest.raises(InputError, match="do not give"):
        from_pyg(module, task="graph_regression")


def test_a_module_that_pools_everything_is_for_one_graph():
    module = PoolsEverything(GCN(3, 4), RELU, MEAN, nn.Linear(4, 2))
    one = graphs()[0]
    answer = predict(from_pyg(module, one), one)
    np.testing.assert_allclose(answer.scores, module(one.x, one.edge_index).detach(), atol=1e-6)
    with pytest.raises(InputError, match="pool each graph"):
        from_pyg(module, graphs())


@pytest.mark.parametrize(
    ("steps", "arguments", "words"),
    [
        ((RELU, pyg.global_max_pool), {}, "cannot bound"),
        ((RELU, MEAN, nn.Linear(4, 4), nn.Tanh()), {}, "runs relu and tanh"),
        ((nn.ELU(), nn.Linear(4, 4), nn.ELU(2)), {}, "elu and elu with slope 2"),
        ((MEAN,), {"task": "node_regression"}, 'Set task to "graph_regression"'),
        ((MEAN,), {"data": [graphs()]}, "Batch.from_data_list"),
    ],
)
def test_what_does_not_fit_is_refused(steps, arguments, words):
    with pytest.raises(InputError, match=words):
        from_pyg(Chain(GCN(3, 4), *steps, nn.Linear(4, 2)), **arguments)


@pytest.mark.parametrize("name", ["a linear encoder", "a steep elu", "a sum", "a sum, then the activation"])
def test_it_can_be_hardened_and_attacked(name):
    data = graphs(12)
    model = from_pyg(built(name), data)
    before = predict(model, data)
    data.y = torch.arange(len(before.scores)) % len(model.classes)
    unchanged = fit(data, Options(lipschitz_bound=None, epochs=0), init=model)
    np.testing.assert_allclose(predict(unchanged, data).scores, before.scores, atol=1e-4)
    hardened = fit(data, Options(lipschitz_bound=0.5, epochs=3), init=model)
    assert 0.3 < certify(hardened, data).lipschitz_bound <= 0.5
    assert attack(hardened, data, AttackOptions(epsilons=[1], steps=2, method="pgd"))


def test_pygs_own_class_with_the_activation_first():
    arguments = {"norm": "batch_norm", "act_first": True, "act": "leaky_relu", "jk": "last"}
    module = pyg.GCN(3, 4, 2, 2, **arguments)
    data = graphs()
    module(data.x, data.edge_index)  # Moves the batch norms' statistics.
    description = {"model": "GCN", "jk": "last", "act_first": True, "activation": "leaky_relu", "negative_slope": 0.01}
    for model in (from_pyg(module), from_state_file(safetensors.torch.save(module.state_dict()), description)):
        expected = module.eval()(data.x, data.edge_index).detach()
        np.testing.assert_allclose(predict(model, data).scores, expected, atol=1e-6)


def test_folding_cannot_make_a_small_file_large():
    state = safetensors.torch.save({"a.weight": torch.ones(1, 5000), "b.weight": torch.ones(5000, 1)})
    layers = [{"type": "Linear", "name": "a", "activation": False}, {"type": "Linear", "name": "b"}]
    with pytest.raises(TooLargeError):
        from_state_file(state, {"layers": layers}, size=Cap(10**6))
