"""Certified intervals for a `power_flow` model on one topology. They bound the model's outputs, and not the grid's.

The linear path and the network are bounded apart, and the two bounds are added. The path's is exact for a box.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lipcore.certification.power_flow.topology_model import State, TopologyModel, untrusted_scale
from lipcore.certification.robustness.envelope import Envelope
from lipcore.certification.robustness.explain import RANKED
from lipcore.certification.robustness.intervals import OutputBounds, PerturbationSet
from lipcore.certification.rounding.forward import evaluate
from lipcore.graph.arrays import Array, Ints
from lipcore.models.model import Model
from lipcore.models.power_flow import as_features
from lipcore.networks.base import CPU
from lipcore.numerics.rounding import Floats, gamma, round_up
from lipcore.powerflow.topology import mva_interval

_BLOCK_ENTRIES = 2**21
_NO_EFFECT = 1e-100


@dataclass(frozen=True, eq=False)
class Intervals:
    lower: Floats
    """With `upper`: the voltages, [S, N, 2]."""
    upper: Floats
    mva_lower: Floats
    """With `mva_upper`: each branch's apparent power at its more loaded end, [S, B]."""
    mva_upper: Floats

    def widened(self, voltages: Floats, mva: Floats) -> "Intervals":
        return Intervals(
            self.lower - voltages, self.upper + voltages, np.maximum(self.mva_lower - mva, 0), self.mva_upper + mva
        )


def in_raw_units(model: Model, sizes: Array | float) -> Floats:
    """From a side of a perturbation set to the three readings, [N, 3]. It rounds up, and keeps a 0."""
    raw = np.broadcast_to(sizes, model.input_units.offset.shape) * model.input_units.scale.astype(np.float64)
    return np.asarray(raw[:, :3] * (1 + gamma(4)))


def box_of(model: Model, errors: PerturbationSet) -> Floats:
    """The half-widths [N, 3] of the smallest box around the readings that holds the set's own box."""
    return in_raw_units(model, np.maximum(errors.down, errors.up))


@np.errstate(over="ignore", invalid="ignore")
def certified_intervals(
    model: TopologyModel, x: Floats, state: State, errors: Sequence[PerturbationSet], *, relax: bool = False
) -> Intervals:
    """Bounds on all that can be served for readings within `errors` of `x`. `state` is `model(x)`."""

    down = np.stack([in_raw_units(model.model, one.down) for one in errors])
    up = np.stack([in_raw_units(model.model, one.up) for one in errors])
    # The box of a missing reading is lopsided, so the path is bounded around its middle.
    middle = x + (up - down) / 2
    radius = np.where(up == down, up, round_up((up + down) / 2 + gamma(4) * (np.abs(x) + up + down), 4))
    centre = _joined(*model.path(middle))
    half_width = _joined(*model.path.half_widths(middle, radius))
    lower = centre - half_width
    upper = centre + half_width
    sizes = np.abs(centre) + half_width
    reaches = []
    for snapshot, one in enumerate(errors):
        beyond = _path_beyond_box(model, x[snapshot], one)
        reaches.append(_reach(model.model, one))
        correction = _correction_bounds(model, x[snapshot], one, relax)
        lower[snapshot] += correction[0] - beyond[0]
        upper[snapshot] += correction[1] + beyond[1]
        sizes[snapshot] += np.abs(correction).sum(axis=0) + beyond.sum(axis=0)
    lower_voltages, lower_flows = _split(model, lower - gamma(16) * sizes)
    upper_voltages, upper_flows = _split(model, upper + gamma(16) * sizes)
    # Buses that a closed switch joins share the set-point of their leader.
    system = model.system
    exact = np.broadcast_to(system.fixed, lower_voltages.shape).copy()
    exact[..., 0] &= np.stack(reaches)[:, system.leader[system.node_of_bus], 2] == 0
    flows = (lower_flows + upper_flows) / 2
    mva_lower, mva_upper = mva_interval(flows, round_up(np.maximum(upper_flows - flows, flows - lower_flows), 4))
    return Intervals(
        np.where(exact, state.voltages, lower_voltages),
        np.where(exact, state.voltages, upper_voltages),
        mva_lower * model.topology.in_service,
        mva_upper * model.topology.in_service,
    )


@np.errstate(over="ignore", invalid="ignore")
def estimated_intervals(
    model: TopologyModel, x: Floats, state: State, boxes: Floats, hull: PerturbationSet
) -> Intervals:
    """Far quicker than `certified_intervals`, for boxes [S, N, 3] only. It leaves out the network's rounding.

    The network's part is small, so it is bounded once for all snapshots, over a set `hull` that holds every box.
    """
    learned = model.correction
    voltages, flows = model.path.half_widths(x, boxes)
    moves = hull.envelope(learned.network, learned.operator, np.arange(learned.operator.nodes)).max(axis=0)
    correction = (moves * learned.output_factors)[None]
    voltages = voltages + correction
    flows = flows + (learned.at_branch_ends(correction) @ np.abs(learned.branch_readout)).swapaxes(0, 1)
    return Intervals(state.voltages - voltages, state.voltages + voltages, *mva_interval(state.flows, flows))


def _joined(voltages: Floats, flows: Floats) -> Floats:
    """[S, 2 N + 4 B], in the order of `LinearPath.rows`."""
    return np.concatenate([voltages.reshape(len(voltages), -1), flows.reshape(len(flows), -1)], axis=1)


def _split(model: TopologyModel, outputs: Floats) -> tuple[Floats, Floats]:
    voltages, flows = np.split(outputs, [model.system.fixed.size], axis=1)
    return voltages.reshape(len(outputs), -1, 2), flows.reshape(len(outputs), flows.shape[1] // 4, 4)


def _reach(model: Model, errors: PerturbationSet) -> Floats:
    """The most that each reading can be off, by all parts of the set together, [N, 3]."""
    faults = in_raw_units(model, np.maximum(errors.fault_down, errors.fault_up)) if errors.faulty else 0.0
    return np.asarray((box_of(model, errors) + faults + errors.ball * untrusted_scale(model)) * (1 + gamma(6)))


def _correction_bounds(model: TopologyModel, x: Floats, errors: PerturbationSet, relax: bool) -> Floats:
    """The least and the most that the network adds to each output, [2, 2 N + 4 B]."""
    learned = model.correction
    features = as_features(model.system, x)
    outputs = evaluate(learned.network, learned.operator, features, units=model.model.input_units, device=CPU)
    bounds = OutputBounds(learned.network, learned.operator, outputs, errors, relax=relax)
    ends = np.stack(bounds.of_outputs(np.arange(len(x))))
    voltages = (ends - learned.anchor) * learned.output_factors
    rounding = gamma(16) * (np.abs(ends).sum(axis=0) + np.abs(learned.anchor)) * learned.output_factors
    voltages += np.stack([-rounding, rounding])
    at_ends = learned.at_branch_ends(voltages)
    flows = at_ends @ np.maximum(learned.branch_readout, 0) + at_ends[:, ::-1] @ np.minimum(learned.branch_readout, 0)
    rounding = gamma(16) * np.abs(at_ends).sum(axis=1, keepdims=True) @ np.abs(learned.branch_readout)
    return _joined(voltages, (flows + np.concatenate([-rounding, rounding], axis=1)).swapaxes(0, 1))


def _path_beyond_box(model: TopologyModel, x: Floats, errors: PerturbationSet) -> Floats:
    """How far the ℓ2 ball and the faults can lower and raise each output of the linear path, [2, 2 N + 4 B]."""
    path = model.path
    outputs = path.voltages.size + path.flows.size
    moves = np.zeros((2, outputs))
    if not (errors.ball or errors.faulty):
        return moves
    moves += 2 * _joined(*path.rounding(x[None], _reach(model.model, errors)[None]))
    if errors.ball:
        voltages, flows = path.row_norms(untrusted_scale(model.model))
        moves += errors.ball * _joined(voltages[None], flows[None])
    if errors.faulty:
        sides = (in_raw_units(model.model, errors.fault_down), in_raw_units(model.model, errors.fault_up))
        for block, terms in _path_terms(model, np.arange(outputs), *sides):
            moves[:, block] += np.sort(terms, axis=-1)[..., -errors.faulty :].sum(axis=-1)
    return round_up(moves, errors.faulty + 12)


def _path_terms(model: TopologyModel, outputs: Ints, down: Floats, up: Floats) -> Iterator[tuple[slice, Floats]]:
    """Blocks of `outputs`, with how far each bus's readings alone can lower and raise them: [2, block, N]."""
    size = max(_BLOCK_ENTRIES // down.size, 1)
    for start in range(0, len(outputs), size):
        block = slice(start, start + size)
        rows = model.path.rows(outputs[block])
        falls = np.maximum(rows * down, -rows * up).sum(axis=-1)
        rises = np.maximum(rows * up, -rows * down).sum(axis=-1)
        yield block, np.stack([falls, rises])


@np.errstate(over="ignore", invalid="ignore")
def rank_buses(model: TopologyModel, errors: PerturbationSet, rows: Ints) -> tuple[Ints, Floats]:
    """The buses whose errors matter most to the voltages at `rows`, and the effect of each alone: [n, 2, RANKED]."""
    learned = model.correction
    per_bus = errors.with_all_faulty() if errors.faulty else errors
    ball = np.full(learned.network.inputs, errors.ball)
    ball[list(learned.network.trusted)] = 0
    down = per_bus.down + ball
    up = per_bus.up + ball
    network_terms = np.concatenate(list(Envelope(learned.network, learned.operator, down, up).terms(rows)))
    effects = np.stack(np.split(network_terms, 2, axis=1)) * learned.output_factors[rows, :, None]
    effects = effects.reshape(2, 2 * len(rows), -1)
    outputs = (2 * rows[:, None] + np.arange(2)).ravel()
    for block, terms in _path_terms(model, outputs, in_raw_units(model.model, down), in_raw_units(model.model, up)):
        effects[:, block] += terms
    sizes = effects.max(axis=0).reshape(len(rows), 2, -1)
    sizes[sizes < _NO_EFFECT] = 0
    ranked = np.argsort(-sizes, axis=-1, kind="stable")[..., :RANKED]
    return ranked, np.take_along_axis(sizes, ranked, axis=-1)
