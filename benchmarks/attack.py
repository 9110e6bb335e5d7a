"""Certified and attacked test accuracy of a GCN, under one ℓ2 budget on the test nodes."""

from typing import Any

import numpy as np

from benchmarks.common import parser, print_header, print_row, start
from lipcore import AttackOptions, Graph, Options, attack, fit, read_graph

BUDGETS = (10, 30, 100)
_LONGER = {"weights": "orthogonal", "lipschitz_bound": 3, "epochs": 400}
MODELS: dict[str, dict[str, Any]] = {
    "Signed 16-16, bound 10": {"hidden": (16, 16), "lipschitz_bound": 10},
    "Orthogonal 64-64, bound 3": {"weights": "orthogonal", "hidden": (64, 64), "lipschitz_bound": 3},
    "Orthogonal 64-64-64, bound 3": {"weights": "orthogonal", "hidden": (64, 64, 64), "lipschitz_bound": 3},
    "Orthogonal 64-64-64, bound 3, 400 epochs": {**_LONGER, "hidden": (64, 64, 64)},
    "Orthogonal 128-128, bound 3, 400 epochs": {**_LONGER, "hidden": (128, 128)},
    "Orthogonal 128-128-128, bound 2.5, 600 epochs": {
        "weights": "orthogonal",
        "hidden": (128, 128, 128),
        "lipschitz_bound": 2.5,
        "epochs": 600,
    },
}


def measure(graph: Graph, options: Options, device: str) -> list[list[float]]:
    """Per budget: the clean, certified and attacked accuracy, and the certificate's seconds."""
    model = fit(graph, options, device=device)
    result = attack(model, graph, AttackOptions(epsilons=BUDGETS, method="best"), device=device)
    names = ("certified_accuracy", "attacked_accuracy", "certificate_seconds")
    return [[result.clean["accuracy"], *(row[name] for name in names)] for row in result.curve]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=1)
    options.add_argument("--device", default="auto")
    arguments = options.parse_args()
    graph = read_graph(start(arguments))
    print_header("Model", "Clean", *(f"ε = {budget}" for budget in BUDGETS), "Slowest certificate, s")
    for name, settings in MODELS.items():
        seeded = [Options(**settings, input_scale="standard", seed=seed) for seed in range(arguments.seeds)]
        runs = np.array([measure(graph, one, arguments.device) for one in seeded])
        means = 100 * runs.mean(axis=0)
        ranges = (f"{certified:.1f} … {attacked:.1f}" for _, certified, attacked, _ in means)
        print_row([name, f"{means[0, 0]:.1f}", *ranges, f"{runs[..., 3].max():.1f}"])


if __name__ == "__main__":
    main()
