"""Test accuracy and certified test accuracy of a GCN, by kind of weights and bound."""

import numpy as np

from benchmarks.common import parser, print_header, print_row, start
from lipcore import Graph, Options, certify, fit, predict, read_graph, split_of

RADII = (1, 2, 5)
SETTINGS = [
    ("signed", None),
    *((weights, bound) for weights in ("signed", "nonnegative", "orthogonal") for bound in (10.0, 3.0)),
]


def measure(graph: Graph, options: Options, device: str) -> list[float]:
    """Accuracy, certified accuracy at each radius, the proven bound and the attained slope."""
    model = fit(graph, options, device=device)
    nodes = split_of(model, graph)["test"]
    answer = predict(model, graph, nodes=nodes, device=device)
    certificate = certify(model)
    assert graph.labels and answer.radius is not None and certificate.lipschitz_bound and certificate.attained
    correct = answer.predictions == np.array(graph.labels.classes)[graph.labels.values[nodes]]
    shares = [correct.mean(), *((correct & (answer.radius > radius)).mean() for radius in RADII)]
    return [*(100 * float(share) for share in shares), certificate.lipschitz_bound, certificate.attained]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--device", default="auto")
    arguments = options.parse_args()
    graph = read_graph(start(arguments))
    certified = [f"Certified at {radius}" for radius in RADII]
    print_header("Weights", "Bound asked", "Accuracy", *certified, "Bound proven", "Slope attained")
    for weights, bound in SETTINGS:
        seeded = [
            Options(
                weights=weights,
                hidden=(64, 64) if weights == "orthogonal" else (16, 16),
                lipschitz_bound=bound,
                input_scale="standard",
                seed=seed,
            )
            for seed in range(arguments.seeds)
        ]
        runs = np.array([measure(graph, one, arguments.device) for one in seeded])
        accuracy, *rest = runs.mean(axis=0)
        asked = "none" if bound is None else f"{bound:g}"
        print_row([weights, asked, f"{accuracy:.2f} ± {runs[:, 0].std():.2f}", *(f"{mean:.2f}" for mean in rest)])


if __name__ == "__main__":
    main()
