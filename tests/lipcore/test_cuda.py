from contextlib import contextmanager

import numpy as np
import pytest
import torch

from lipcore import AttackOptions, InputError, Options, attack, certify, fit, predict
from lipcore.device import choose_device
from lipcore.models.storage import to_bytes
from lipcore.registry import DEFENCES
from lipcore.training.cuda import SETTING, kernels, replay
from lipcore.training.cuda.projected import SOURCE
from tests.lipcore.training.steps import SHAPES, assert_same_steps
from tests.oracle import Dense
from tests.samples import GRAPH_KINDS, communities, molecules, random_graph, random_model

on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU.")


@pytest.fixture(params=["0", "1"], ids=["plain torch", "custom kernels"])
def both_paths(request, monkeypatch):
    monkeypatch.setenv(SETTING, request.param)


def test_the_device_is_chosen_by_itself():
    assert choose_device().type == ("cuda" if torch.cuda.is_available() else "cpu")
    with pytest.raises(InputError, match="GPU"):
        choose_device("cuda:99")


@contextmanager
def tf32_on():
    """Not through monkeypatch, whose undo deletes the attribute: it is not stored on the object, so that raises.

    The setter is that of `allow_tf32`, because it keeps PyTorch's old and new flags in step. After `fp32_precision`
    alone is set, whatever reads the old flag raises.
    """
    matmul = torch.backends.cuda.matmul
    allowed = matmul.allow_tf32
    precision = matmul.fp32_precision
    matmul.allow_tf32 = True
    try:
        yield
    finally:
        matmul.allow_tf32 = allowed
        matmul.fp32_precision = precision


def test_tf32_is_turned_on_and_restored():
    def flags():
        matmul = torch.backends.cuda.matmul
        return matmul.allow_tf32, matmul.fp32_precision, torch.get_float32_matmul_precision()

    before = flags()
    with tf32_on():
        assert flags() == (True, "tf32", "high")
    assert flags() == before


@on_gpu
@pytest.mark.parametrize("seed", range(27))
@tf32_on()
def test_cuda_serves_the_same_numbers_even_with_tf32_on(seed):
    random = np.random.default_rng(seed)
    graph = random_graph(random, GRAPH_KINDS[seed % 9])
    model = random_model(random)
    on_cuda, on_cpu = (predict(model, graph, device=device) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_cuda.scores, on_cpu.scores, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(on_cuda.radius, on_cpu.radius, rtol=1e-8)
    assert certify(model, graph, device="cuda").attained <= on_cpu.lipschitz_bound


@on_gpu
@pytest.mark.parametrize(
    "options",
    [{"weights": "signed"}, {"weights": "nonnegative"}, {"weights": "orthogonal"}, {"lipschitz_bound": "auto"}],
)
@pytest.mark.usefixtures("both_paths")
def test_cuda_trains_under_the_bound(options):
    graph = communities() | {"directed": True}
    model = fit(graph, Options(**{"lipschitz_bound": 5, "epochs": 120} | options), device="cuda")
    dense = Dense.of(to_bytes(model), graph)
    bound = certify(model).lipschitz_bound
    assert dense.jacobian_norm(dense.units(graph["x"])) <= bound <= (model.options.lipschitz_bound or bound)
    assert model.training.metrics["train"]["accuracy"] > 0.8


@on_gpu
@pytest.mark.parametrize("defence", [None, *DEFENCES])
@pytest.mark.usefixtures("both_paths")
def test_cuda_trains_and_attacks_each_defence(defence):
    graph = communities()
    model = fit(graph, Options(defence=defence, lipschitz_bound=None, epochs=100), device="cuda")
    result = attack(model, graph, AttackOptions(epsilons=[25], steps=20, restarts=2, nodes="all"), device="cuda")
    (row,) = result.curve
    assert (row["certified_accuracy"] or 0) <= row["attacked_accuracy"] < result.clean["accuracy"] - 0.3
    if defence != "smoothing":
        replayed = predict(model, graph | {"x": graph["x"] + result.delta(0)}, device="cpu")
        assert (replayed.predictions == graph["y"]).mean() == row["attacked_accuracy"]


@on_gpu
@pytest.mark.parametrize(
    "options", [{}, {"architecture": "equilibrium"}, {"architecture": "equilibrium", "solver": "fixed_point"}]
)
@pytest.mark.usefixtures("both_paths")
def test_cuda_trains_and_attacks_graph_tasks_and_equilibria(options):
    graph = molecules()
    model = fit(graph, Options(lipschitz_bound=50, epochs=30, batch_size=12, **options), device="cuda")
    on_cuda, on_cpu = (predict(model, graph, device=device) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_cuda.scores, on_cpu.scores, atol=1e-8)
    (row,) = attack(model, graph, AttackOptions(epsilons=[5], steps=10), device="cuda").curve
    assert row["certified_accuracy"] <= row["attacked_accuracy"] < model.training.metrics["test"]["accuracy"]


@on_gpu
@pytest.mark.parametrize("shape", SHAPES)
def test_the_kernels_take_the_steps_of_the_host(shape):
    assert_same_steps(shape, choose_device("cuda"), kernels.load_kernels(SOURCE, choose_device("cuda")))


@on_gpu
@pytest.mark.parametrize("options", [{}, {"architecture": "sage", "activation": "tanh"}, {"weights": "orthogonal"}])
def test_epochs_replay_a_graph_with_no_synchronisation_and_follow_the_cpu(options, monkeypatch):
    queue = replay.Replay.queue
    replayed = []

    def strictly(self, rates):
        # The first call allocates the buffers, and copies the transposed matrix to the device.
        torch.cuda.set_sync_debug_mode("error" if replayed else "default")
        try:
            return queue(self, rates)
        finally:
            torch.cuda.set_sync_debug_mode("default")
            replayed.append(self._graph is not None)

    monkeypatch.setenv(SETTING, "1")
    monkeypatch.setattr(replay.Replay, "queue", strictly)
    monkeypatch.setattr(replay, "EPOCHS_PER_SYNC", 5)
    options = Options(lipschitz_bound=2, hidden=[4, 4], epochs=14, **options)
    losses = []
    for device in ("cuda", "cpu"):
        fit(communities(), options, device=device, progress=lambda report: losses.append(report.loss))
    assert replayed == [options.weights != "orthogonal"] * 3
    np.testing.assert_allclose(losses[:15], losses[15:], rtol=2e-3)
