import sys

import pytest
import torch

from worker import device_check, devices
from worker.devices import WorkerDevice, find_device
from worker.errors import StartError


@pytest.fixture
def check_with(monkeypatch):
    """Pretends that the host has a GPU, and that checking it runs the given Python code."""
    monkeypatch.setattr(devices, "_host_has_gpu", lambda: True)
    return lambda code: monkeypatch.setattr(devices, "_CHECK", [sys.executable, "-S", "-c", code])


@pytest.mark.parametrize(("setting", "device"), [("auto", "cuda"), ("cuda:1", "cuda:1")])
def test_a_usable_gpu_is_named(check_with, setting, device):
    check_with("import json, sys; print('A notice'); print(json.dumps({'device': sys.argv[1], 'gpu': 'T4'}))")
    assert find_device(setting) == WorkerDevice(device, gpu="T4")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("""print('{"device": "cpu", "gpu_problem": "the driver is old."}')""", "the driver is old"),
        ("raise ImportError('libcuda is missing')", "libcuda is missing"),
    ],
)
def test_an_unusable_gpu_stops_a_worker_only_if_it_was_asked_for(check_with, code, cause):
    check_with(code)
    found = find_device("auto")
    assert found.device == "cpu" and cause in found.gpu_problem
    assert find_device("cpu") == WorkerDevice("cpu")
    with pytest.raises(StartError, match=f"The device is cuda, but .*{cause}.*--device cpu"):
        find_device("cuda")


def test_a_gpu_that_hangs_is_given_up(check_with, monkeypatch):
    check_with("import time; time.sleep(600)")
    monkeypatch.setattr(devices, "_CHECK_SECONDS", 0.05)
    assert "no answer" in find_device("auto").gpu_problem


def test_a_host_without_a_gpu_has_no_problem(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(devices, "_DEVICE_FILES", ("no-such-device",))
    assert find_device("auto") == WorkerDevice("cpu")


def test_a_gpu_must_also_pass_a_trial_computation(monkeypatch):
    def busy(*_, **__):
        raise RuntimeError("CUDA error: the device is busy\nAdvice on debugging")

    monkeypatch.setattr(device_check, "gpu_problem", lambda device: None)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "T4")
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    assert device_check.check("cuda:1") == WorkerDevice("cuda:1", gpu="T4")
    monkeypatch.setattr(torch, "ones", busy)
    found = device_check.check("cuda:1")
    assert found.device == "cpu" and "(CUDA error: the device is busy)" in found.gpu_problem


def test_the_store_lists_the_devices_of_live_workers(jobs):
    gpu = WorkerDevice("cuda", gpu="T4")
    jobs.mark_alive("new@host", gpu)
    jobs.mark_alive("gone@host", gpu)
    jobs.mark_gone("gone@host")
    # A worker of an earlier release gives only this sign of life.
    jobs.redis.zadd(jobs.prefix + "workers", {"old@host": jobs.redis.time()[0]})
    assert jobs.worker_devices() == {"new@host": gpu, "old@host": None}
