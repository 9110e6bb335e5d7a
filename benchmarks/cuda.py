"""Runs the GPU's tests, and compares plain PyTorch on CUDA with the custom kernels, with the CPU and with PyG.

The custom kernels and CUDA graphs are those that LIPSERVE_CUDA_KERNELS turns on. It exits with 1 on a fault, or without
a GPU. It needs only `lipcore`'s dependencies, PyG and pytest, and generates a graph of Facebook's size.

Training is in float32, where the devices round differently and drift apart, so only the accuracies are compared. One
model's float64 scores and radii must agree closely on both devices.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import machine, print_header, print_row
from benchmarks.speed import epoch
from benchmarks.speed.generated import hub_graph
from lipcore import Graph, Model, Options, certify, fit, predict, read_graph
from lipcore.training.cuda import SETTING

NODES = 22_470
EDGES = 171_002
TESTS = Path(__file__).parent.parent / "tests/lipcore/test_cuda.py"

ACCURACY_GAP = 0.015
NUMBER_GAP = 1e-9

PATHS = {"plain torch": "0", "custom kernels": "1"}
"""The value of LIPSERVE_CUDA_KERNELS for each way to train on a GPU."""

MODELS = {
    "gcn, signed": Options(lipschitz_bound=10),
    "gcn, nonnegative": Options(lipschitz_bound=10, weights="nonnegative"),
    "gcn, orthogonal": Options(lipschitz_bound=3, weights="orthogonal"),
    "sage, mean, tanh": Options(lipschitz_bound=100, architecture="sage", aggregation="mean", activation="tanh"),
}


@dataclass(frozen=True)
class Trained:
    model: Model
    accuracy: float
    seconds: float


def _train(graph: Graph, options: Options, device: str) -> Trained:
    began = time.perf_counter()
    model = fit(graph, options, device=device)
    assert model.training and model.training.metrics["test"]
    return Trained(model, model.training.metrics["test"]["accuracy"], time.perf_counter() - began)


def compare(name: str, graph: Graph, options: Options, cpu: Trained) -> bool:
    gpu = _train(graph, options, "cuda")
    on_gpu, on_cpu = (predict(gpu.model, graph, device=device) for device in ("cuda", "cpu"))
    gap = max(float(np.abs(getattr(on_gpu, part) - getattr(on_cpu, part)).max()) for part in ("scores", "radius"))
    certificate = certify(gpu.model, graph, device="cuda")
    bound = certificate.lipschitz_bound
    assert bound is not None and certificate.attained is not None and isinstance(options.lipschitz_bound, float)
    agrees = (
        abs(gpu.accuracy - cpu.accuracy) <= ACCURACY_GAP
        and gap <= NUMBER_GAP
        and bound == certify(gpu.model, graph, device="cpu").lipschitz_bound
        and certificate.attained <= bound <= options.lipschitz_bound
    )
    accuracies = f"{100 * gpu.accuracy:.2f} / {100 * cpu.accuracy:.2f}"
    print_row([name, accuracies, f"{gpu.seconds:.1f} / {cpu.seconds:.1f}", f"{gap:.0e}", "yes" if agrees else "NO"])
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-tests", action="store_true", help="only measure")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU, so there is nothing to compare.")
    results = [arguments.no_tests or not subprocess.call([sys.executable, "-m", "pytest", "-q", TESTS])]
    torch.set_num_threads(1)
    torch.set_float32_matmul_precision("highest")
    graph = read_graph(hub_graph(NODES, EDGES))
    print(f"{machine()}\n")
    print_header("Work", "CUDA path", "lipserve", "Peer", "Ratio")
    for path, value in PATHS.items():
        os.environ[SETTING] = value
        fit(graph, Options(lipschitz_bound=10, epochs=2), device="cuda")  # Warms up, and compiles the kernels.
        for architecture in ("gcn", "sage"):
            row = epoch.compare(
                "generated", graph, architecture, torch.device("cuda"), epochs=(400, 100), rounds=5, times=2
            )
            print_row([row.work, path, row.ours, row.peer, row.ratio])
    print()
    fit(graph, Options(lipschitz_bound=10, epochs=2), device="cpu")
    print_header(
        "Model", "Test accuracy, CUDA / CPU", "Seconds, CUDA / CPU", "Largest gap in a score or radius", "Agree"
    )
    for name, options in MODELS.items():
        standardised = replace(options, input_scale="standard")
        cpu = _train(graph, standardised, "cpu")
        for path, value in PATHS.items():
            os.environ[SETTING] = value
            results.append(compare(f"{name}, {path}", graph, standardised, cpu))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
