import subprocess
import sys

import torch

from benchmarks.adam import epoch_milliseconds
from lipcore import read_graph
from lipcore.numerics.adam import Adam, Group
from tests.samples import ROOT, communities


def test_the_steps_are_those_of_pytorch_to_the_bit():
    random = torch.Generator().manual_seed(0)
    parameters = [torch.randn(shape, generator=random).requires_grad_() for shape in ((3, 4), (), (5,))]
    torch_parameters = [tensor.detach().clone().requires_grad_() for tensor in parameters]
    groups = [Group(parameters[:2], 0.1, weight_decay=0.3), Group(parameters[2:], 0.2, maximise=True), Group([])]
    torch_groups = [
        {"params": torch_parameters[:2], "lr": 0.1, "weight_decay": 0.3},
        {"params": torch_parameters[2:], "lr": 0.2, "maximize": True},
    ]
    settings = {"betas": (0.5, 0.9), "eps": 1e-3}
    for optimiser, tensors in (
        (Adam(groups, **settings), parameters),
        (torch.optim.Adam(torch_groups, fused=True, **settings), torch_parameters),
    ):
        for step in range(9):
            optimiser.zero_grad()
            sum(tensor.sin().sum() for position, tensor in enumerate(tensors) if position != step % 4).backward()
            optimiser.step()
    assert all(map(torch.equal, parameters, torch_parameters))


def test_training_does_not_load_the_compiler():
    graph = {"x": [[0], [1]] * 10, "y": [0, 1] * 10, "edges": [[0, 1]]}
    script = f"import sys, lipcore; lipcore.fit({graph}, lipcore.Options(epochs=2)); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "lipcore.numerics.adam" in loaded and not {"torch._dynamo", "sympy"} & set(loaded)


def test_the_benchmark_times_both_optimisers():
    times = epoch_milliseconds(read_graph(communities()), epochs=2, rounds=1)
    assert len(times) == 2 and min(times) > 0
