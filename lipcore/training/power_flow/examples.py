"""The examples of a `power_flow` training: the solved scenarios of each topology, beside its linear path's answers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lipcore.errors import TrainingError
from lipcore.graph.splits import PARTS
from lipcore.numerics.rounding import Floats
from lipcore.powerflow.linear import linear_path
from lipcore.powerflow.scenarios import make_scenarios
from lipcore.powerflow.topology import Topology
from lipcore.training.power_flow.plan import PowerFlowPlan


@dataclass(frozen=True, kw_only=True, eq=False)
class TopologyExamples:
    part: int
    topology: Topology
    schedule: Floats
    """[N, 3]: the readings at which the linear path is exact."""
    x: Floats
    """[S, N, 3]"""
    voltages: Floats
    """With `flows`: the AC solutions."""
    flows: Floats
    linear_voltages: Floats
    linear_flows: Floats


@dataclass(frozen=True, eq=False)
class Examples:
    topologies: list[TopologyExamples]
    unsolved: dict[int, int]
    """For each part of the split, how many scenarios had no power flow."""

    def of_part(self, part: int) -> list[TopologyExamples]:
        return [examples for examples in self.topologies if examples.part == part]

    def joined(self, name: str) -> Floats:
        """One field of all scenarios, in order."""
        return np.concatenate([getattr(examples, name) for examples in self.topologies])

    @property
    def split(self) -> Floats:
        return np.concatenate([np.full(len(examples.x), examples.part) for examples in self.topologies])


def solve_examples(plan: PowerFlowPlan, report: Callable[[int, int], None]) -> Examples:
    """`report` is called with the number of topologies that are done, and the number of all."""
    topologies = plan.topologies()
    seeds = np.random.SeedSequence(plan.options.seed).generate_state(len(topologies)).tolist()
    solved = []
    unsolved = dict.fromkeys(PARTS.values(), 0)
    guess = None
    for position, ((part, outages, count), seed) in enumerate(zip(topologies, seeds, strict=True)):
        report(position, len(topologies))
        topology = Topology(plan.system, outages=outages)
        path = linear_path(topology, guess)
        if path is None:
            unsolved[part] += count
            continue
        guess = path.voltages if guess is None else guess
        scenarios = make_scenarios(plan.system, [outages], count, seed=seed, ranges=plan.ranges, history=plan.history)
        unsolved[part] += scenarios.not_converged
        if len(scenarios.x):
            linear_voltages, linear_flows = path(scenarios.x)
            solved.append(
                TopologyExamples(
                    part=part,
                    topology=topology,
                    schedule=path.schedule,
                    x=scenarios.x,
                    voltages=scenarios.voltages,
                    flows=scenarios.flows,
                    linear_voltages=linear_voltages,
                    linear_flows=linear_flows,
                )
            )
    examples = Examples(solved, unsolved)
    for name, part in PARTS.items():
        if not examples.of_part(part):
            raise TrainingError(
                f"No power flow was found for any of the {unsolved[part]} scenarios of the {name} part. Check that the "
                "case solves, or lower load_range."
            )
    return examples
