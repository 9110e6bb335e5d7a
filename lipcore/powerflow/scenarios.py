"""Seeded training scenarios for a case: loads, dispatch, set-points and outages, with their AC power flows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lipcore.numerics.rounding import Floats
from lipcore.powerflow.newton import solve, solve_many
from lipcore.powerflow.system import Ints, PowerSystem
from lipcore.powerflow.topology import Topology

_DRAWS_PER_DOUBLE = 20


@dataclass(frozen=True)
class ScenarioRanges:
    """Every draw is uniform. A generator is a bus that regulates its voltage and has a positive net injection."""

    load: tuple[float, float] = (0.7, 1.1)
    """The range of one factor on every injection."""
    load_noise: float = 0.1
    """Each other bus's P and Q vary by up to this share more, independently."""
    dispatch_noise: float = 0.1
    """Each generator's P varies by up to this share more."""
    setpoint_noise_pu: float = 0.005


@dataclass(frozen=True, eq=False)
class Scenarios:
    outages: tuple[tuple[str, ...], ...]
    """The branches out in each topology that has scenarios."""
    topology: Ints
    """[S]: each scenario's position in `outages`, in ascending order."""
    x: Floats
    voltages: Floats
    flows: Floats
    not_converged: int
    """The number of scenarios that were drawn and dropped, because no power flow was found."""
    islanding: tuple[tuple[str, ...], ...]
    """The outages that were passed over, because they split the grid."""


def make_scenarios(
    system: PowerSystem,
    outages: Sequence[tuple[str, ...]],
    per_topology: int | Sequence[int],
    *,
    seed: int,
    ranges: ScenarioRanges = ScenarioRanges(),
    history: Floats | None = None,
    on_topology: Callable[[], None] | None = None,
) -> Scenarios:
    """Draw and solve `per_topology` scenarios for each set of branches out. The empty set is the intact grid.

    With a `history` [H, N, 3], each scenario varies one of its snapshots, in which NaN stands for the case's value, and
    `ranges.load` is not applied. `on_topology` is called before each topology, and may raise to stop.
    """
    intact = Topology(system)
    guess = solve(intact, system.schedule)
    counts = [per_topology] * len(outages) if isinstance(per_topology, int) else per_topology
    kept = []
    islanding = []
    inputs = [np.empty((0, *system.schedule.shape))]
    voltages = [np.empty((0, len(system.bus_ids), 2))]
    flows = [np.empty((0, len(system.branch_ids), 4))]
    not_converged = 0
    for position, (branches, count) in enumerate(zip(outages, counts, strict=True)):
        if on_topology:
            on_topology()
        topology = Topology(system, branches)
        if topology.cut_off:
            islanding.append(topology.outages)
            continue
        x = draw_inputs(system, count, np.random.default_rng([seed, position]), ranges, history)
        solved = solve_many(topology, x, guess)
        converged = ~np.isnan(solved[:, 0, 0])
        not_converged += int((~converged).sum())
        if converged.any():
            kept.append(topology.outages)
            inputs.append(x[converged])
            voltages.append(solved[converged])
            flows.append(topology.flows(solved[converged]))
    return Scenarios(
        outages=tuple(kept),
        topology=np.repeat(np.arange(len(kept)), [len(x) for x in inputs[1:]]),
        x=np.concatenate(inputs),
        voltages=np.concatenate(voltages),
        flows=np.concatenate(flows),
        not_converged=not_converged,
        islanding=tuple(islanding),
    )


def draw_inputs(
    system: PowerSystem, count: int, random: np.random.Generator, ranges: ScenarioRanges, history: Floats | None = None
) -> Floats:
    """Return inputs [count, N, 3]. Generators and the slack share the change of load, in proportion to their output."""
    if history is None:
        x = np.repeat(system.schedule[None], count, axis=0)
        x[..., :2] *= random.uniform(*ranges.load, (count, 1, 1))
    else:
        x = history[random.integers(len(history), size=count)].astype(np.float64)
        x = np.where(np.isnan(x), system.schedule, x)
    is_regulated = system.bus_types[:, 0] == 0
    generates = is_regulated & (x[..., 0] > 0) & system.reads[:, 0]
    balance = x[..., 0].sum(axis=1, keepdims=True)
    noise = random.uniform(-1, 1, x.shape)
    x[..., 0] *= 1 + noise[..., 0] * np.where(generates, ranges.dispatch_noise, ranges.load_noise)
    x[..., 1] *= 1 + noise[..., 1] * ranges.load_noise
    # One draw for each node, so that buses which a switch joins keep equal set-points.
    x[..., 2] += noise[:, system.leader[system.node_of_bus], 2] * ranges.setpoint_noise_pu * is_regulated
    generation = x[..., 0] * generates
    total = generation.sum(axis=1, keepdims=True) + np.abs(balance)
    surplus = x[..., 0].sum(axis=1, keepdims=True) - balance
    x[..., 0] -= generation * np.divide(surplus, total, out=np.zeros(total.shape), where=total > 0)
    return x


def draw_outages(system: PowerSystem, singles: int, doubles: int, *, seed: int) -> list[tuple[str, ...]]:
    """Return up to that many distinct single and double outages that leave the grid connected, in a random order."""
    random = np.random.default_rng(seed)
    every = system.single_outages
    chosen: dict[tuple[str, ...], None] = {}
    for position in random.permutation(len(every)):
        if len(chosen) < singles and not Topology(system, every[position]).cut_off:
            chosen[every[position]] = None
    wanted = len(chosen) + doubles
    for _ in range(_DRAWS_PER_DOUBLE * doubles if len(every) > 1 else 0):
        if len(chosen) == wanted:
            break
        topology = Topology(system, [every[position][0] for position in random.choice(len(every), 2, replace=False)])
        if not topology.cut_off:
            chosen[topology.outages] = None
    listed = list(chosen)
    return [listed[position] for position in random.permutation(len(listed))]
