"""Experimental: custom CUDA kernels and CUDA graphs for training.

No GPU has run this code yet, so it is off unless the environment has LIPSERVE_CUDA_KERNELS=1. By default a GPU runs the
same PyTorch code as a CPU, and the DFB projection runs on the host. `python -m benchmarks.cuda` compares the two.

- `projection.cu`: the DFB projection as CUDA kernels.
- `kernels.py`: compiles and launches them with NVRTC.
- `projected.py`: the trainable weights that use them.
- `replay.py`: captures a full-batch epoch as a CUDA graph, and can_replay it.
"""

import os

SETTING = "LIPSERVE_CUDA_KERNELS"


def kernels_enabled() -> bool:
    """The values that mean yes are those of the service's other Boolean settings."""
    return os.environ.get(SETTING, "").lower() in ("1", "true", "t", "yes", "y", "on")
