"""The time of one epoch of a 16-16 GCN: under a bound with DFB, unconstrained, and unconstrained in PyG.

The contenders take turns in one process with the same threads. Each epoch has one forward pass, the training
and validation losses, the validation accuracy, a backward pass and a step of fused Adam.
"""

import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

from benchmarks.common import parser, print_header, print_row, start
from lipcore import Options, read_graph
from lipcore.device import choose_device
from lipcore.graph.graph import TRAIN, VALIDATION
from lipcore.train.loop import new_weights, train
from lipcore.train.objective import Objective
from lipcore.train.plan import Plan, plan_training
from lipcore.train.recipe import recipe_for

EPOCHS, PYG_EPOCHS, ROUNDS = 200, 30, 7


def ours(objective: Objective, limit: float | None) -> int:
    recipe = recipe_for(objective.plan, "signed")
    return train(objective, new_weights(objective, recipe), recipe, limit=limit).epochs


def plain_pyg(plan: Plan, device: torch.device) -> Callable[[], int]:
    x = torch.from_numpy(plan.inputs.standardise(plan.graph.x)).to(device)
    y = torch.from_numpy(plan.labels.values[0]).to(device)
    split = torch.from_numpy(plan.examples.split[0]).to(device)
    training, validation = ((split == part).nonzero()[:, 0] for part in (TRAIN, VALIDATION))
    edges = to_undirected(torch.from_numpy(plan.graph.edges.index))
    adjacency = to_torch_csr_tensor(edges, size=plan.graph.nodes).to(device)
    widths = [plan.graph.features, 16, 16, plan.labels.outputs]
    layers = torch.nn.ModuleList(GCNConv(*pair, cached=True) for pair in pairwise(widths)).to(device)
    optimiser = torch.optim.Adam(layers.parameters(), lr=0.01, weight_decay=5e-4, fused=True)

    def run() -> int:
        for _ in range(PYG_EPOCHS):
            signal = layers[0](x, adjacency)
            for layer in layers[1:]:
                signal = layer(signal.relu(), adjacency)
            loss, held_out = cross_entropy(signal[training], y[training]), signal.detach()[validation]
            accuracy = (held_out.argmax(dim=1) == y[validation]).float().mean()
            torch.stack([loss.detach(), cross_entropy(held_out, y[validation]), accuracy]).tolist()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return PYG_EPOCHS

    return run


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--device", default="auto")
    arguments = options.parse_args()
    warnings.filterwarnings("ignore", message="Sparse")
    graph, device = read_graph(start(arguments)), choose_device(arguments.device)
    plan = plan_training(graph, Options(input_scale="standard", epochs=EPOCHS, patience=2 * EPOCHS))
    objective = Objective(plan, device)
    contenders: dict[str, Callable[[], int]] = {
        "DFB, bound 10": partial(ours, objective, 10.0),
        "DFB, bound 3": partial(ours, objective, 3.0),
        "Unconstrained": partial(ours, objective, None),
        "Unconstrained, PyG": plain_pyg(plan, device),
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + ROUNDS):
        for name, run in contenders.items():
            began = time.perf_counter()
            epochs = run()
            times[name].append((time.perf_counter() - began) / epochs)
    # The first round only warms up.
    medians = {name: statistics.median(rounds[1:]) for name, rounds in times.items()}
    print_header(f"Epoch on {device}", "ms", "Against unconstrained", "Against PyG")
    for name, seconds in medians.items():
        ratios = (f"{seconds / medians[peer]:.2f}" for peer in ("Unconstrained", "Unconstrained, PyG"))
        print_row([name, f"{1000 * seconds:.1f}", *ratios])


if __name__ == "__main__":
    main()
