"""Which nodes' errors matter most to each answer: the envelope's largest terms."""

from dataclasses import replace

import numpy as np

from lipcore.certification.robustness.envelope import Envelope
from lipcore.certification.robustness.intervals import TERMS_BUDGET, OutputBounds, lead_network
from lipcore.certification.robustness.radius import PAIR, by_leader
from lipcore.errors import InputError
from lipcore.graph.arrays import Ints
from lipcore.numerics.rounding import FLOAT32_MAX, Floats
from lipcore.operators.powers import power_work

RANKED = 5

_NO_EFFECT = 1e-100
"""Rounding up leaves a trace under this from nodes that are out of reach."""


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def rank_nodes(enclosure: OutputBounds, rows: Ints, *, classes: bool) -> tuple[Ints, Floats]:
    """The nodes, and the most that each one's error can do alone.

    For numbers both are [n, outputs, RANKED], in the network's units. For classes they are [n, RANKED], and an effect
    is a share of the lead over the rival that the node helps most.
    """
    network = enclosure.network
    operator = enclosure.operator
    errors = enclosure.errors
    each = power_work(operator, network.total_hops, 1, width=2 * network.outputs)
    if each * len(rows) > TERMS_BUDGET and len(rows) > 1:
        raise InputError(
            f"explain covers up to {max(int(TERMS_BUDGET / each), 1)} rows on this graph, but {len(rows)} are asked "
            "for. Pick some with nodes."
        )
    alone = errors.with_all_faulty() if errors.faulty else errors
    ball = np.full(network.inputs, errors.ball)
    ball[list(network.trusted)] = 0
    envelope = Envelope(network, operator, alone.down + ball, alone.up + ball)
    unseen = np.zeros(operator.nodes)
    rates = enclosure.outputs.error.by_column
    if rates is not None:
        unseen = (PAIR if classes else 1) * np.maximum(envelope.down, envelope.up) @ rates
    count = min(RANKED, operator.nodes)
    shape = (len(rows), count) if classes else (len(rows), network.outputs, count)
    nodes = np.zeros(shape, np.int64)
    effects = np.zeros(shape)
    groups = by_leader(enclosure.outputs, rows) if classes else [(None, np.arange(len(rows)), np.zeros(0))]
    for leader, places, leads in groups:
        own = envelope if leader is None else replace(envelope, network=lead_network(network, leader))
        done = 0
        for terms in own.terms(rows[places]):
            falls, rises = np.split(np.where(terms < _NO_EFFECT, 0, terms) + unseen, 2, axis=1)
            some = slice(done, done := done + len(terms))
            sizes = (
                (falls / leads[some, :, None].clip(min=_NO_EFFECT)).max(axis=1) if classes else np.fmax(falls, rises)
            )
            sizes = np.fmin(sizes, FLOAT32_MAX)
            top = np.argpartition(-sizes, count - 1, axis=-1)[..., :count]
            top = np.take_along_axis(top, np.argsort(-np.take_along_axis(sizes, top, -1), kind="stable"), -1)
            nodes[places[some]] = top
            effects[places[some]] = np.take_along_axis(sizes, top, -1)
    return nodes, effects
