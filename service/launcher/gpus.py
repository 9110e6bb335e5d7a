"""Expands the device `auto` for `lipserve up`, without loading PyTorch into the launcher."""

import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import compress

from worker.devices import check_gpu

_COUNT_GPUS = [sys.executable, "-P", "-c", "import torch; print(torch.cuda.device_count())"]

log = logging.getLogger("lipserve")


def expand_auto_device(device: str) -> str:
    """On a host with several GPUs, all that PyTorch can use, so that each gets a worker. Otherwise `device` itself."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        # PyTorch takes seconds to load, so it is asked only where the driver lists more than one.
        if device == "auto" and len(_output(["nvidia-smi", "-L"]).splitlines()) > 1:
            gpus = [f"cuda:{index}" for index in range(int(_output(_COUNT_GPUS)))]
            with ThreadPoolExecutor() as pool:
                return ",".join(compress(gpus, pool.map(_is_usable, gpus))) or device
    return device


def _is_usable(gpu: str) -> bool:
    """PyTorch also counts the GPUs that it cannot use, and a worker that was given one would refuse to start."""
    if problem := check_gpu(gpu).gpu_problem:
        log.warning("%s gets no worker, because %s", gpu, problem)
    return problem is None


def _output(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, check=True, text=True, timeout=120).stdout
