"""`lipcore.numerics.adam.Adam` against `torch.optim.Adam(fused=True)`: CPU time per epoch, and of the first use.

Both call the same fused kernel, so they train the same model. Only the Python around that kernel differs.
"""

import subprocess
import sys
import time
from collections.abc import Sequence
from statistics import median
from unittest.mock import patch

import torch

from benchmarks.common import parser, print_header, print_row, start
from benchmarks.speed.generated import hub_graph
from lipcore import Graph, Options, read_graph
from lipcore.networks.base import CPU
from lipcore.numerics.adam import Adam, Group
from lipcore.training import loop
from lipcore.training.objectives.full_batch import Objective
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import plan_training

_FIRST_USE = """
import time, torch, lipcore
from lipcore.numerics.adam import Adam, Group
imported = time.process_time()
weight = torch.ones(1, requires_grad=True)
weight.grad = torch.ones(1)
{optimiser}.step()
print(imported, time.process_time() - imported)
"""


class TorchAdam(Adam):
    """`torch.optim.Adam`, behind the interface that the training loop uses."""

    def __init__(self, groups: Sequence[Group], *, betas: tuple[float, float]) -> None:
        super().__init__(groups, betas=betas)
        param_groups = [{"params": group.parameters, "weight_decay": group.weight_decay} for group in groups]
        self._optimiser = torch.optim.Adam(param_groups, betas=betas, fused=True)

    def zero_grad(self) -> None:
        self._optimiser.zero_grad()

    def step(self) -> None:
        for param_group, group in zip(self._optimiser.param_groups, self.groups, strict=True):
            param_group["lr"] = group.rate
        self._optimiser.step()


def epoch_milliseconds(graph: Graph, *, epochs: int, rounds: int) -> list[float]:
    """The median for our Adam and for PyTorch's. They take turns, and the first round only warms up."""
    plan = plan_training(graph, Options(input_scale="standard", epochs=epochs, patience=2 * epochs))
    objective = Objective(plan, CPU)
    hyperparameters = hyperparameters_for(plan, "signed")
    times: dict[type[Adam], list[float]] = {Adam: [], TorchAdam: []}
    for _ in range(rounds + 1):
        for optimiser, samples in times.items():
            weights = loop.new_weights(objective, hyperparameters)
            with patch.object(loop, "Adam", optimiser):
                began = time.process_time()
                loop.train(objective, weights, hyperparameters, limit=3.0)
                samples.append(1000 * (time.process_time() - began) / epochs)
    return [median(samples[1:]) for samples in times.values()]


def first_use_seconds(optimiser: str, *, rounds: int) -> list[float]:
    """The medians, over new processes, of importing `lipcore` and of then taking the first step."""
    command = [sys.executable, "-c", _FIRST_USE.format(optimiser=optimiser)]
    samples = [subprocess.check_output(command).split() for _ in range(rounds)]
    return [median(map(float, column)) for column in zip(*samples, strict=True)]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rounds", type=int, default=5, help="repeats of each measurement")
    chosen = arguments.parse_args()
    dataset = read_graph(start(chosen))
    print_header("CPU time", "lipcore's Adam", "torch.optim.Adam")
    for name, graph, epochs in ((chosen.dataset, dataset, 50), ("100 nodes", read_graph(hub_graph(100, 300)), 200)):
        times = epoch_milliseconds(graph, epochs=epochs, rounds=chosen.rounds)
        print_row([f"An epoch on {name}", *(f"{milliseconds:.2f} ms" for milliseconds in times)])
    optimisers = ("Adam([Group([weight])], betas=(0.9, 0.99))", "torch.optim.Adam([weight], fused=True)")
    starts = [first_use_seconds(optimiser, rounds=chosen.rounds) for optimiser in optimisers]
    for position, name in enumerate(("Importing lipcore", "The first step after that")):
        print_row([name, *(f"{seconds[position]:.3f} s" for seconds in starts)])


if __name__ == "__main__":
    main()
