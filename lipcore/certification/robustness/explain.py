"""Attribution for `explain`: the nodes whose perturbation can move an output most, by the envelope's terms."""

from dataclasses import replace

import numpy as np

from lipcore.certification.robustness.envelope import Envelope
from lipcore.certification.robustness.intervals import TERMS_BUDGET, FillMap, OutputBounds, margin_network
from lipcore.certification.robustness.radius import MARGIN_FACTOR, margins_by_class
from lipcore.errors import InputError
from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import FLOAT32_MAX, Floats
from lipcore.operators.powers import power_work

RANKED = 5
"""How many nodes are reported for each output."""

_NO_EFFECT = 1e-100
"""A term under this counts as 0. Rounding up leaves such traces for nodes outside the receptive field."""


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def rank_nodes(
    bounds: OutputBounds, rows: Ints, *, classes: bool, through_fills: FillMap | None = None
) -> tuple[Ints, Floats]:
    """The most influential nodes for each of `rows`, and a bound on the effect of perturbing each one alone.

    For regression, both arrays are [n, outputs, RANKED], and the effects are in network units. For classification
    (`classes`), they are [n, RANKED], and an effect is the largest fraction of any margin that the node can remove.
    """
    network = bounds.network
    operator = bounds.operator
    errors = bounds.errors
    work_per_row = power_work(operator, network.total_hops, 1, width=2 * network.outputs)
    if work_per_row * len(rows) > TERMS_BUDGET and len(rows) > 1:
        max_rows = max(int(TERMS_BUDGET / work_per_row), 1)
        raise InputError(
            f"explain covers up to {max_rows} rows on this graph, but {len(rows)} are asked for. Pick some with nodes."
        )
    envelope = Envelope(network, operator, *errors.of_single_nodes(network.trusted))
    tail_effect = np.zeros(operator.nodes)
    rates = bounds.outputs.error.by_column
    if rates is not None:
        tail_effect = (MARGIN_FACTOR if classes else 1) * np.maximum(envelope.down, envelope.up) @ rates
    count = min(RANKED, operator.nodes)
    shape = (len(rows), count) if classes else (len(rows), network.outputs, count)
    nodes = np.zeros(shape, np.int64)
    effects = np.zeros(shape)
    groups = margins_by_class(bounds.outputs, rows) if classes else [(None, np.arange(len(rows)), np.zeros(0))]
    for predicted, positions, margins in groups:
        class_envelope = (
            envelope if predicted is None else replace(envelope, network=margin_network(network, predicted))
        )
        done = 0
        for terms in class_envelope.terms(rows[positions]):
            batch = slice(done, done + len(terms))
            own = np.stack(np.split(np.where(terms < _NO_EFFECT, 0, terms) + tail_effect, 2, axis=1))
            falls, rises = bounds.node_effects(own, rows[positions[batch]], envelope, through_fills or np.asarray)
            done += len(terms)
            sizes = (
                (falls / margins[batch, :, None].clip(min=_NO_EFFECT)).max(axis=1) if classes else np.fmax(falls, rises)
            )
            sizes = np.fmin(sizes, FLOAT32_MAX)
            top = np.argpartition(-sizes, count - 1, axis=-1)[..., :count]
            top = np.take_along_axis(top, np.argsort(-np.take_along_axis(sizes, top, -1), kind="stable"), -1)
            nodes[positions[batch]] = top
            effects[positions[batch]] = np.take_along_axis(sizes, top, -1)
    return nodes, effects
