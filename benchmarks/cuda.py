"""Train, predict and certify on CUDA, and compare with the CPU. Exits 1 if they disagree, or without a GPU.

Training is in float32, where the devices round differently and drift apart, so only the accuracies are
compared. One model's float64 scores and radii must agree closely on both devices.
"""

import sys
import time
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.common import parser, print_header, print_row, start
from lipcore import Graph, InputError, Model, Options, certify, fit, predict, read_graph
from lipcore.device import choose_device

ACCURACY_GAP = 0.015
NUMBER_GAP = 1e-9

SETTINGS = {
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


def compare(name: str, graph: Graph, options: Options) -> bool:
    gpu, cpu = (_train(graph, options, device) for device in ("cuda", "cpu"))
    there, here = (predict(gpu.model, graph, device=device) for device in ("cuda", "cpu"))
    gap = max(float(np.abs(getattr(there, part) - getattr(here, part)).max()) for part in ("scores", "radius"))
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
    arguments = parser(__doc__).parse_args()
    try:
        choose_device("cuda")
    except InputError:
        sys.exit("PyTorch sees no GPU, so there is nothing to compare.")
    graph = read_graph(start(arguments))
    for device in ("cuda", "cpu"):
        fit(graph, Options(lipschitz_bound=10, epochs=2), device=device)
    print_header(
        "Model", "Test accuracy, CUDA / CPU", "Seconds, CUDA / CPU", "Largest gap in a score or radius", "Agree"
    )
    results = [compare(name, graph, replace(options, input_scale="standard")) for name, options in SETTINGS.items()]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
