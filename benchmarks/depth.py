"""Time and memory of an equilibrium's training step, against the number of propagation steps."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from benchmarks.common import parser, print_header, print_row, start
from lipcore import Options, read_graph
from lipcore.formats.source import GraphSource
from lipcore.networks.base import CPU
from lipcore.training.loop import new_weights
from lipcore.training.objectives.unrolled import UnrolledObjective
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import plan_training

STEPS = (5, 10, 20, 40)
ROUNDS = 5


def _epoch(graph: GraphSource, options: Options) -> tuple[Callable[[], None], UnrolledObjective]:
    """Forward and backward over each mini-batch. No solve stops early, so each takes all of `solver_steps`."""
    plan = plan_training(read_graph(graph), options)
    objective = plan.architecture.new_objective(plan, CPU)
    assert isinstance(objective, UnrolledObjective)
    objective.tolerance = -1
    weights = new_weights(objective, hyperparameters_for(plan, "signed"))
    scores = objective(weights.network())

    def run() -> None:
        for _, loss in objective.losses(weights.network, scores):
            loss.backward()

    return run, objective


def kept_bytes(graph: GraphSource, options: Options) -> int:
    """What autograd keeps for the backward passes of an epoch, and the free states with their optimiser."""
    (run, objective) = _epoch(graph, options)
    kept = dict[int, Tensor]()

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.detach()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        run()
    for tensor in objective.held:
        keep(tensor)
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())


def seconds(graph: GraphSource, options: Options) -> float:
    run, _ = _epoch(graph, options)
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def main() -> None:
    graph = read_graph(start(parser(__doc__, dataset="lpgnn/subgraph-30-15").parse_args()))
    options = Options(architecture="equilibrium", batch_size=graph.graphs)
    print_header("Steps", "Lagrangian, MB", "Fixed point, MB", "Ratio", "Lagrangian, ms", "Fixed point, ms", "Ratio")
    for steps in STEPS:
        both = [replace(options, solver=solver, solver_steps=steps) for solver in ("lagrangian", "fixed_point")]
        pairs = [kept_bytes(graph, one) / 1e6 for one in both], [1000 * seconds(graph, one) for one in both]
        print_row([steps, *(f"{figure:.1f}" for ours, theirs in pairs for figure in (ours, theirs, theirs / ours))])


if __name__ == "__main__":
    main()
