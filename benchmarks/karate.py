"""Zachary's karate club: how the two-dimensional states of an LP-GNN separate while it trains."""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch_geometric.datasets import KarateClub

from lipcore import Options, read_graph
from lipcore.graph.graph import TRAIN
from lipcore.networks.base import CPU, Network
from lipcore.networks.equilibrium import EquilibriumNetwork
from lipcore.training.loop import new_weights, train
from lipcore.training.objectives.mini_batches import MiniBatchObjective
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import plan_training

OPTIONS = Options(architecture="equilibrium", hidden=(2,), lipschitz_bound=100, epochs=200)
SHOWN = (0, 20, 50, 200)
_STYLES = (("#0072b2", "o"), ("#e69f00", "s"), ("#009e73", "^"), ("#cc79a7", "D"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("docs/images/karate.png"))
    plot = parser.parse_args().plot
    club = KarateClub()[0]
    y = club.y.numpy()
    document = {"x": club.x.numpy(), "edge_index": club.edge_index.numpy(), "y": y}
    plan = plan_training(read_graph(document | {"split": np.full(len(y), TRAIN)}), OPTIONS)
    objective = plan.architecture.new_objective(plan, CPU)
    hyperparameters = hyperparameters_for(plan, "signed")
    states = []
    scores = []
    assert isinstance(objective, MiniBatchObjective)
    (block,) = objective.blocks(TRAIN)

    @torch.no_grad()
    def watch(network: Network) -> None:
        assert isinstance(network, EquilibriumNetwork)
        states.append(network.unrolled(block.inputs, block.device_graph, steps=100, share=1, tolerance=1e-6).numpy())
        scores.append(float(objective.assess(network, [block], torch.zeros(())).validation_score))

    train(objective, new_weights(objective, hyperparameters), hyperparameters, limit=100, watch=watch)
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    for axes, epoch in zip(figure.subplots(1, len(SHOWN)), SHOWN, strict=True):
        for group, (colour, marker) in enumerate(_STYLES):
            axes.scatter(*states[epoch][y == group].T, marker=marker, color=colour)
        axes.set_title(f"Epoch {epoch}")
    figure.savefig(plot, dpi=80)
    print(f"{100 * scores[-1]:.0f}% of the {len(y)} members, all of them labelled in training, are placed rightly.")


if __name__ == "__main__":
    main()
