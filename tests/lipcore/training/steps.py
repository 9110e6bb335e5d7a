"""Compares the CUDA projection kernels with the host's projection, step by step."""

import numpy as np
import torch

from lipcore import Options, read_graph
from lipcore.training.constraints.projected import ProjectedWeights
from lipcore.training.cuda.projected import CudaProjectedWeights
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import plan_training
from tests.samples import communities

SHAPES = {
    "gcn": ({"features": 20, "classes": 4}, {}),
    "sage": ({"features": 3, "classes": 3}, {"architecture": "sage", "hidden": [5, 4]}),
    "one layer": ({}, {"hidden": []}),
    "more outputs than inputs": ({"features": 2, "classes": 5}, {"hidden": [7, 1], "weights": "nonnegative"}),
    "poly": ({}, {"architecture": "poly", "aggregation": "mean", "hidden": [3, 6, 3], "trusted_features": [1]}),
    "largest": ({"nodes": 320, "features": 70, "classes": 32}, {"hidden": [64]}),
}


def assert_same_steps(shape, device, launch):
    data, options = SHAPES[shape]
    plan = plan_training(read_graph(communities(**data)), Options(**options))
    hyperparameters = hyperparameters_for(plan, plan.options.weights or "signed")
    host = ProjectedWeights(plan, hyperparameters, torch.device("cpu"))
    on_device = CudaProjectedWeights(plan, hyperparameters, device, launch)
    host.constrain(None)
    limit = host.bound() / 2
    random = torch.Generator().manual_seed(0)
    host.constrain(limit)
    on_device.constrain(limit)
    for size in (0.01, 0.1, 1, 5, 0.1, 0.01):
        gradient = size * (torch.randn(len(host.flat), generator=random) - 3 * host.flat.detach())
        for weights in (host, on_device):
            weights.flat.grad = gradient.to(weights.flat.device, copy=True)
            weights.step(_Descent(weights.flat))
        np.testing.assert_allclose(on_device.flat.grad.cpu(), host.flat.grad, rtol=1e-3, atol=1e-4 * size)
        for actual, expected in zip(on_device.matrices(), host.matrices(), strict=True):
            np.testing.assert_allclose(actual.detach().cpu(), expected.detach(), rtol=1e-3, atol=1e-4)
        np.testing.assert_allclose(on_device.duals, host.duals, atol=1e-3 * np.abs(host.duals).max())
        np.testing.assert_allclose(on_device.bound(), host.bound(), rtol=1e-5)
    assert host.duals[1 if shape in ("gcn", "sage", "poly") else 0].any(), "That layer was never projected."


class _Descent:
    def __init__(self, parameter):
        self.step = lambda: parameter.sub_(0.3 * parameter.grad)
