"""What the device `auto` stands for in `lipserve up`, found without loading PyTorch into the launcher."""

import subprocess
import sys
from contextlib import suppress

_COUNT = [sys.executable, "-P", "-c", "import torch; print(torch.cuda.device_count())"]


def each_gpu(device: str) -> str:
    """On a host with several GPUs, all that PyTorch may use, so that each gets a worker. Otherwise `device` itself."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        # PyTorch takes seconds to load, so it is asked only where the driver lists more than one.
        if device == "auto" and len(_output(["nvidia-smi", "-L"]).splitlines()) > 1:
            return ",".join(f"cuda:{number}" for number in range(int(_output(_COUNT)))) or device
    return device


def _output(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, check=True, text=True, timeout=120).stdout
