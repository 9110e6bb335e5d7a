"""Which device a worker computes on, found without loading PyTorch into the process that asks.

A process that has initialised CUDA cannot fork a usable child, so PyTorch is asked in a short-lived process of its
own, `worker.device_check`.
"""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from worker.errors import StartError

_CHECK = [sys.executable, "-P", "-m", "worker.device_check"]
_CHECK_SECONDS = 300

_DEVICE_FILES = ("nvidia*", "kfd", "dxg")
"""In /dev: the files of NVIDIA's driver, of ROCm, and of a GPU under WSL."""


@dataclass(frozen=True)
class WorkerDevice:
    device: str
    """`cpu`, `cuda` or `cuda:N`, and never `auto`."""
    gpu: str | None = None
    """The name of the GPU in use, such as "Tesla T4"."""
    gpu_problem: str | None = None
    """Why the device is `cpu` although the host has a GPU."""

    def describe(self) -> str:
        """Completes "The worker computes on ..."."""
        if self.gpu_problem:
            return f"cpu, because the GPU cannot be used: {self.gpu_problem}"
        return f"{self.device} ({self.gpu})." if self.gpu else f"{self.device}."


def find_device(setting: str) -> WorkerDevice:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`. Raises StartError if it names a GPU that cannot be used."""
    if setting == "cpu" or (setting == "auto" and not _host_has_gpu()):
        return WorkerDevice("cpu")
    device = check_gpu("cuda" if setting == "auto" else setting)
    if device.gpu_problem and setting != "auto":
        raise StartError(
            f"The device is {setting}, but {device.gpu_problem} To work without a GPU, give --device cpu or "
            "LIPSERVE_DEVICE=cpu, or with Compose, add docker-compose.cpu.yml."
        )
    return device


def _host_has_gpu() -> bool:
    """PyTorch takes seconds to load, so it is not asked on a host with no trace of a GPU's driver."""
    return bool(shutil.which("nvidia-smi")) or any(any(Path("/dev").glob(pattern)) for pattern in _DEVICE_FILES)


def check_gpu(device: str) -> WorkerDevice:
    """That GPU if PyTorch can compute on it, and otherwise the CPU with the reason."""
    try:
        process = subprocess.run([*_CHECK, device], capture_output=True, text=True, timeout=_CHECK_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return WorkerDevice("cpu", gpu_problem=f"PyTorch got no answer from the GPU within {_CHECK_SECONDS} s.")
    if process.returncode:
        message = process.stderr.strip().rpartition("\n")[2] or "no message"
        return WorkerDevice("cpu", gpu_problem=f"PyTorch ended with code {process.returncode} on the GPU ({message}).")
    return WorkerDevice(**json.loads(process.stdout.splitlines()[-1]))
