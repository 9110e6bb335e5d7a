"""`python -m worker.device_check cuda:0` tries that GPU, and prints a `WorkerDevice` as one line of JSON."""

import json
import sys
from dataclasses import asdict

import torch

from lipcore.device import gpu_problem
from worker.devices import WorkerDevice


def check(name: str) -> WorkerDevice:
    device = torch.device(name)
    if problem := gpu_problem(device):
        return WorkerDevice("cpu", gpu_problem=problem)
    try:
        torch.ones(1, device=device).sum().item()
    except RuntimeError as error:
        first_line = str(error).partition("\n")[0]
        return WorkerDevice("cpu", gpu_problem=f"a trial computation failed ({first_line}). Check nvidia-smi.")
    return WorkerDevice(name, gpu=torch.cuda.get_device_name(device))


if __name__ == "__main__":
    print(json.dumps(asdict(check(sys.argv[1]))))
