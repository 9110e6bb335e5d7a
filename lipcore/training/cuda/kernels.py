"""Compiles CUDA source at its first use with NVRTC, which PyTorch's CUDA build installs. No toolkit is needed."""

import ctypes
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

Launch = Callable[..., None]
"""Launches one thread block. It takes the kernel's name, and then a tensor for each pointer argument."""

THREADS = 256

_SELF_TEST = b'extern "C" __global__ void count_threads(int* count) { atomicAdd(count, 1); }'

_log = logging.getLogger(__name__)


@cache
def load_kernels(source: Path, device: torch.device) -> Launch | None:
    """Returns None if the kernels cannot be built. The caller then does their work on the host."""
    if device.type != "cuda":
        return None
    try:
        return _load(source, device)
    except Exception as error:  # The bindings raise many kinds, and differ between releases.
        _log.warning("%s cannot be built, so that work is done on the host, which is slower: %s", source.name, error)
        return None


def _checked(status: Any, *values: Any) -> Any:
    if int(status):
        raise RuntimeError(f"CUDA answered {status!r}")
    return values[0] if values else None


def compile_cubin(source: Path, architecture: str) -> bytes:
    from cuda.bindings import nvrtc

    program = _checked(*nvrtc.nvrtcCreateProgram(source.read_bytes() + _SELF_TEST, source.name.encode(), 0, [], []))
    try:
        flags = [f"--gpu-architecture={architecture}".encode(), b"--std=c++17"]
        _checked(*nvrtc.nvrtcCompileProgram(program, len(flags), flags))
        binary = bytearray(_checked(*nvrtc.nvrtcGetCUBINSize(program)))
        _checked(*nvrtc.nvrtcGetCUBIN(program, binary))
        return bytes(binary)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _load(source: Path, device: torch.device) -> Launch:
    from cuda.bindings import driver

    binary = compile_cubin(source, "sm_{}{}".format(*torch.cuda.get_device_capability(device)))
    with torch.cuda.device(device):
        torch.cuda.synchronize()  # This gives the thread its context.
        module = _checked(*driver.cuModuleLoadData(binary))
    function = cache(lambda name: _checked(*driver.cuModuleGetFunction(module, name.encode())))

    def launch(name: str, *tensors: Tensor) -> None:
        pointers = tuple(tensor.data_ptr() for tensor in tensors), (ctypes.c_void_p,) * len(tensors)
        with torch.cuda.device(device):
            stream = driver.CUstream(torch.cuda.current_stream().cuda_stream)
            _checked(*driver.cuLaunchKernel(function(name), 1, 1, 1, THREADS, 1, 1, 0, stream, pointers, 0))

    thread_count = torch.zeros(1, dtype=torch.int32, device=device)
    launch("count_threads", thread_count)
    if int(thread_count) != THREADS:
        raise RuntimeError("a trial kernel did not run")
    return launch
