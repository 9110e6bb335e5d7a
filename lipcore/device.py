"""The choice of the device that computes."""

import re

import torch

from lipcore.errors import InputError, show

Device = str | torch.device


def choose_device(device: Device = "auto") -> torch.device:
    """Resolve "auto" (the GPU where there is one), "cpu", "cuda" or "cuda:N"."""
    name = str(device)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d{1,2})?", name):
        raise InputError(f"device is {show(name)}. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    chosen = torch.device(name)
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device is '{name}', but PyTorch sees {torch.cuda.device_count()} GPU(s). Use 'auto' or 'cpu'."
        )
    return chosen
