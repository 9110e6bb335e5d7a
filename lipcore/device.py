"""Chooses the CPU or a GPU, and explains why a GPU cannot be used."""

import re
import subprocess

import torch

from lipcore.errors import InputError, show

Device = str | torch.device

_OLDEST_DRIVER = {"12": 525, "13": 580}
"""The oldest branch of NVIDIA's Linux driver that runs each major version of CUDA."""


def choose_device(device: Device = "auto") -> torch.device:
    """Resolve "auto" (the GPU if PyTorch can use it, otherwise the CPU), "cpu", "cuda" or "cuda:N".

    Raises InputError, with the cause, if `device` names a GPU that cannot be used.
    """
    name = str(device)
    if name == "auto":
        usable = torch.cuda.is_available() and gpu_problem(torch.device("cuda")) is None
        return torch.device("cuda" if usable else "cpu")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"device is {show(name)}. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    chosen = torch.device(name)
    if chosen.type == "cuda" and (problem := gpu_problem(chosen)):
        raise InputError(f"device is '{name}', but {problem} To work without a GPU, use 'auto' or 'cpu'.")
    return chosen


def gpu_problem(device: torch.device) -> str | None:
    """The cause and the remedy if PyTorch cannot compute on this GPU, and otherwise None.

    This initialises CUDA, so a process that forks later must not call it.
    """
    if not torch.backends.cuda.is_built():
        return f"PyTorch {torch.__version__} is a CPU build, which uses no GPU. Install a CUDA build of PyTorch."
    # device_count() can count GPUs that an old driver cannot run, so is_available() comes first.
    if not torch.cuda.is_available():
        return _why_cuda_is_unavailable()
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        return f"PyTorch sees {count} GPU(s), numbered from 0. Name one of those."
    if torch.version.cuda is None:  # A ROCm build, whose architectures are not compute capabilities.
        return None
    major, minor = torch.cuda.get_device_capability(device)
    architectures = torch.cuda.get_arch_list()
    if architectures and not any(_runs_on(architecture, major, minor) for architecture in architectures):
        return (
            f"the GPU {torch.cuda.get_device_name(device)} has compute capability {major}.{minor}, and PyTorch "
            f"{torch.__version__} is built only for {', '.join(architectures)}. Use another GPU, or a build of "
            "PyTorch that supports this one."
        )
    return None


def _runs_on(architecture: str, major: int, minor: int) -> bool:
    """Machine code (`sm_86`) runs on later minor versions of its major one. PTX (`compute_86`) runs on all later."""
    kind, _, version = architecture.partition("_")
    built_for = divmod(int(version.rstrip("af")), 10)
    return built_for <= (major, minor) and (kind == "compute" or built_for[0] == major)


def _why_cuda_is_unavailable() -> str:
    driver = _driver_version()
    oldest = _OLDEST_DRIVER.get(str(torch.version.cuda).partition(".")[0])
    if driver is None:
        return (
            "no GPU was found: nvidia-smi is absent or lists none. Install NVIDIA's driver, and give a container "
            "access to the GPU."
        )
    if oldest and int(driver.partition(".")[0]) < oldest:
        return (
            f"the NVIDIA driver is version {driver}, and PyTorch's CUDA {torch.version.cuda} needs {oldest} or later. "
            "Upgrade the driver, or install a build of PyTorch for an older CUDA."
        )
    return f"CUDA sees no GPU, although the NVIDIA driver {driver} lists one. Check CUDA_VISIBLE_DEVICES."


def _driver_version() -> str | None:
    """Such as "580.65.06", or None if the driver is absent or has no GPU."""
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, check=True, text=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    version = re.match(r"\d+(\.\d+)+", listing)
    return version[0] if version else None
