"""The CUDA path, as far as a CPU can test it: the kernels compiled for CPU threads, and epochs on the meta device."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from lipcore import Options, TrainingError, fit
from lipcore.numerics.adam import Adam, Group
from lipcore.training.cuda import SETTING, kernels, replay
from lipcore.training.cuda.projected import SOURCE, CudaProjectedWeights
from lipcore.training.loop import new_weights
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import plan_training
from tests.lipcore.training.steps import SHAPES, assert_same_steps
from tests.lipcore.training.trainers import GRAPH, REGRESSION_GRAPH

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def on_threads(program, tmp_path_factory):
    built = tmp_path_factory.mktemp("kernels") / "kernels.so"
    flags = ["-O1", "-std=c++17", "-shared", "-fPIC", "-pthread", "-I", SOURCE.parent, "-o", built]
    subprocess.run([program("g++"), *flags, Path(__file__).with_name("threads.cpp")], check=True)
    library = ctypes.CDLL(built)

    def launcher(threads):
        def launch(name, *tensors):
            assert all(tensor.is_contiguous() for tensor in tensors)
            library.launch(library[name], threads, (ctypes.c_void_p * 6)(*(tensor.data_ptr() for tensor in tensors)))

        return launch

    return launcher


@pytest.fixture
def like_a_gpu(on_threads, monkeypatch):
    def begin():
        monkeypatch.setenv(SETTING, "1")
        monkeypatch.setattr(kernels, "load_kernels", lambda *_: on_threads(1))
        monkeypatch.setattr(replay, "can_replay", lambda *_: True)
        monkeypatch.setattr(replay, "EPOCHS_PER_SYNC", 4)

    return begin


@pytest.mark.parametrize(("value", "enabled"), [(None, False), ("", False), ("0", False), ("1", True), ("True", True)])
def test_kernels_and_cuda_graphs_are_used_only_if_the_setting_is_on(value, enabled, monkeypatch):
    monkeypatch.delenv(SETTING, raising=False)
    if value is not None:
        monkeypatch.setenv(SETTING, value)
    monkeypatch.setattr(kernels, "load_kernels", lambda *_: lambda *_: None)
    plan = plan_training(GRAPH, Options(lipschitz_bound=1))
    objective = Objective(plan, CPU)
    projected = new_weights(objective, hyperparameters_for(plan, "signed"))
    orthogonal = new_weights(objective, hyperparameters_for(plan, "orthogonal"))
    assert isinstance(projected, CudaProjectedWeights) == enabled
    assert not replay.can_replay(objective, orthogonal)
    objective.device = torch.device("cuda")
    assert replay.can_replay(objective, orthogonal) == enabled


@pytest.mark.parametrize(("shape", "threads"), [*((shape, 1) for shape in SHAPES), ("sage", 3)])
def test_the_kernels_take_the_steps_of_the_host(on_threads, shape, threads):
    assert_same_steps(shape, CPU, on_threads(threads))


@pytest.mark.parametrize("graph", [GRAPH, REGRESSION_GRAPH], ids=["classification", "regression"])
@pytest.mark.parametrize("options", [{}, {"weights": "orthogonal"}, {"lipschitz_bound": None}, {"epochs": 0}])
def test_queued_epochs_give_the_model_and_the_reports_of_single_ones(like_a_gpu, graph, options):
    defaults = {"lipschitz_bound": 0.5, "hidden": [4, 4], "epochs": 10, "learning_rate": 0.03}
    options = Options(**defaults | options)
    single = []
    queued = []
    expected = fit(graph, options, device="cpu", progress=single.append)
    like_a_gpu()
    model = fit(graph, options, device="cpu", progress=queued.append)
    assert [report.epoch for report in queued] == list(range(options.epochs + 1))
    for name in ("loss", "validation_loss", "lipschitz_bound"):
        np.testing.assert_allclose(*([getattr(report, name) for report in run] for run in (queued, single)), rtol=1e-3)
    for actual, wanted in zip(model.network.tensors, expected.network.tensors, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=2e-3)


def test_queued_epochs_stop_early_and_report_divergence(like_a_gpu, monkeypatch):
    like_a_gpu()
    model = fit(REGRESSION_GRAPH, Options(lipschitz_bound=None, learning_rate=1, patience=3, epochs=100), device="cpu")
    assert model.training.epochs < 100
    monkeypatch.setattr(Adam, "step", lambda self: self.groups[0].parameters[0].fill_(np.nan))
    with pytest.raises(TrainingError, match="at epoch 1"):
        fit(REGRESSION_GRAPH, Options(lipschitz_bound=1), device="cpu")


@pytest.mark.parametrize("options", [{}, {"architecture": "sage", "activation": "tanh"}, {"weights": "orthogonal"}])
def test_an_epoch_asks_for_no_value_and_leaves_no_tensor_on_the_host(options, monkeypatch):
    """Tensors on the meta device have no values, and do not mix with those on the CPU."""
    monkeypatch.setenv(SETTING, "1")
    monkeypatch.setattr(kernels, "load_kernels", lambda *_: lambda *_: None)
    monkeypatch.setattr(CudaProjectedWeights, "constrain", lambda self, limit: setattr(self, "limit", limit))
    monkeypatch.setattr(torch, "_fused_adam_", lambda *_, **__: None)  # It has no meta kernel.
    plan = plan_training(GRAPH, Options(lipschitz_bound=1, **options))
    objective = Objective(plan, torch.device("meta"))
    weights = new_weights(objective, hyperparameters_for(plan, plan.options.weights or "signed"))
    weights.constrain(1.0)
    epochs = replay.Replay(objective, weights, Adam([Group([*weights.decayed(), *weights.free()])], betas=(0.9, 0.99)))
    assert epochs.queue([0.1, 0.1]).is_meta and weights.decayed()[0].grad.is_meta
    with pytest.raises((RuntimeError, NotImplementedError), match="meta"):
        epochs.run([0.1])
