"""The choice of a device, on made-up hosts: PyTorch's answers are patched, and nvidia-smi is a script."""

import pytest
import torch

from lipcore import InputError, Options, fit
from lipcore.device import choose_device
from tests.samples import roads

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def host(monkeypatch, tmp_path):
    def pretend(*, cuda="13.0", driver="580.65.06", available=True, capability=(8, 9), architectures=CUDA_13):
        monkeypatch.setenv("PATH", str(tmp_path))
        if driver:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {driver}\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: cuda is not None)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
        # PyTorch counts with NVML, which also lists a GPU whose driver is too old.
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1 if cuda and driver else 0)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Test GPU")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: architectures)

    return pretend


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"cuda": None, "available": False}, "is a CPU build"),
        ({"driver": None, "available": False}, "no GPU was found"),
        ({"driver": "550.54.15", "available": False}, r"driver is version 550\.54\.15.*CUDA 13\.0 needs 580"),
        ({"cuda": "12.6", "driver": "470.82", "available": False}, r"470\.82.*CUDA 12\.6 needs 525"),
        ({"available": False}, "CUDA_VISIBLE_DEVICES"),
        ({"capability": (7, 0)}, r"Test GPU has compute capability 7\.0.*sm_75, sm_80"),
        ({"capability": (13, 0)}, r"compute capability 13\.0"),
    ],
)
def test_an_unusable_gpu_is_refused_with_its_cause_and_auto_avoids_it(host, facts, cause):
    host(**facts)
    with pytest.raises(InputError, match=cause):
        fit(roads(), Options(lipschitz_bound=1, epochs=1), device="cuda")
    assert choose_device("auto") == torch.device("cpu")


@pytest.mark.parametrize(
    "facts",
    [
        {"capability": (7, 5)},
        {"capability": (8, 9)},
        {"capability": (9, 0), "architectures": ["sm_90a"]},
        {"capability": (13, 0), "architectures": [*CUDA_13, "compute_120"]},
        {"cuda": "12.6", "driver": "550.54.15", "capability": (7, 0), "architectures": ["sm_70"]},
    ],
)
def test_a_usable_gpu_is_chosen(host, facts):
    host(**facts)
    assert choose_device("auto") == choose_device("cuda") == torch.device("cuda")
    with pytest.raises(InputError, match="sees 1 GPU"):
        choose_device("cuda:1")


def test_a_number_that_pytorch_cannot_parse_is_refused():
    with pytest.raises(InputError, match="cuda:N"):
        choose_device("cuda:01")
