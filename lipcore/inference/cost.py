"""What a prediction will cost, estimated before it runs. `lipcore.models.cost` has the costs of the single steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lipcore.certification.robustness.explain import RANKED
from lipcore.certification.robustness.intervals import TERMS_BUDGET
from lipcore.graph.graph import Graph
from lipcore.inference.request import PredictionRequest, is_local
from lipcore.models.cost import Cost, CostModel
from lipcore.models.matching import MatchedInput
from lipcore.operators.neighbourhood import Neighbourhood
from lipcore.registry import architecture_of

_NUMBER_BYTES = 64
_WORD_BYTES = 160
"""For each entry of an answer, with its copies and its JSON."""

_UNFAMILIAR_NODES = 50
"""The most that an answer names for each snapshot."""

_REQUEST_BYTES = 2**20
"""For the small objects of any prediction."""

_SNAPSHOT_BYTES = 512
_SNAPSHOT_WORK = 2e3
_PROOF_WORK = 5e5
"""What the calls for one snapshot's radii or intervals take, however small the graph."""

_QUICK = Cost(memory=2**23, operations=2e7)


@dataclass(frozen=True, kw_only=True)
class PredictionCost:
    peak: Cost
    """Of the computation, with the graph's operator and tables."""
    working_bytes: float
    """The part of its memory that is still to be allocated once the request has been made."""
    is_quick: bool
    """Whether it takes only milliseconds and little memory, whatever its readings."""


def preparation_cost(matched: MatchedInput, asked: Mapping[str, Any]) -> Cost:
    """Of making the `PredictionRequest`. `asked` has its fields, which are not checked yet."""
    costs = CostModel.of(matched.model)
    graph = matched.graph
    has_tolerance = bool(asked.get("tolerance"))
    cost = costs.operator(graph) + _proofs(costs, has_tolerance=has_tolerance)
    if isinstance(asked.get("nodes"), list) and is_local(matched):
        # A neighbourhood is found on the whole graph's operator, and its proofs read the whole graph's table.
        cost += costs.table(graph) + Cost(_table_block_bytes(costs, matched, has_tolerance=has_tolerance))
    return cost


def prediction_cost(request: PredictionRequest, answer_bytes: float) -> PredictionCost:
    """Only the request knows whether a neighbourhood will do, and whether the intervals are tightened."""
    matched = request.matched
    graph = matched.graph
    costs = CostModel.of(matched.model)
    has_tolerance = request.tolerance is not None
    computed = request.neighbourhood or graph
    run = _snapshot_cost(costs, computed, request).repeated(len(request.ends))
    if matched.model.imputer is not None:
        run += Cost(costs.forecast_bytes(graph) * computed.nodes / graph.nodes)
    block_bytes = _block_bytes(costs, computed, request)
    proofs = _proofs(costs, has_tolerance=has_tolerance)
    total = run + costs.operator(graph)
    if request.neighbourhood is None:
        block_bytes = max(block_bytes, _table_block_bytes(costs, matched, has_tolerance=has_tolerance))
        working_bytes = total.memory
    else:
        total += costs.table(graph)
        working_bytes = run.memory
    memory = max(total.memory + answer_bytes + costs.stored_bytes, _graph_bytes(graph))
    is_small = total.operations <= _QUICK.operations and memory <= _QUICK.memory
    return PredictionCost(
        peak=total + proofs + Cost(block_bytes),
        working_bytes=working_bytes + proofs.memory + block_bytes,
        is_quick=is_small and not (request.certifier.iterates or request.tighten),
    )


def _proofs(costs: CostModel, *, has_tolerance: bool) -> Cost:
    return Cost(_REQUEST_BYTES + costs.proof_bytes(boxes=has_tolerance))


def _snapshot_cost(costs: CostModel, graph: Graph | Neighbourhood, request: PredictionRequest) -> Cost:
    """Once the operator is there."""
    certifier = request.certifier
    classifies = bool(request.matched.model.classes)
    rows = len(request.rows)
    predicted_classes = min(costs.outputs, rows) if classifies else 1
    cost = costs.forward(graph, steps=certifier.solver_steps).repeated(costs.passes)
    if not (classifies or request.tolerance or request.explain or certifier.iterates):
        # Snapshots are run many at a time, so the calls are shared.
        cost = Cost(cost.memory, min(cost.operations, graph.nodes * costs.stored_bytes + costs.terms(graph, rows=1)))
    elif certifier.certifies:
        cost += costs.slopes(graph, rows=rows, leaders=predicted_classes) + Cost(0, _PROOF_WORK)
        if request.tolerance or request.explain:
            cost += costs.intervals(graph, leaders=predicted_classes + classifies)
        if request.tolerance and request.tolerance.faulty:
            # Past their budget, the terms of a class's rows give way to a cheaper bound.
            cost += Cost(0, min(costs.terms(graph, rows=rows), predicted_classes * TERMS_BUDGET))
    return cost + Cost(0, _SNAPSHOT_WORK)


def _table_block_bytes(costs: CostModel, matched: MatchedInput, *, has_tolerance: bool) -> float:
    """Of the blocks in which the graph's table of row products is formed, if the request reads that table."""
    model = matched.model
    reads = model.classes or has_tolerance or architecture_of(model.options).certifier.iterates
    return costs.table_block_bytes(matched.graph) if reads else 0


def _block_bytes(costs: CostModel, graph: Graph | Neighbourhood, request: PredictionRequest) -> float:
    """The bytes of the work that is done a block at a time: snapshots, the terms of single nodes, and `tighten`."""
    rows = len(request.rows)
    tolerance = request.tolerance
    has_terms = request.explain or (tolerance is not None and bool(tolerance.faulty))
    terms = costs.term_bytes(graph, rows=rows) if has_terms else 0
    tighten = costs.tighten_bytes(graph, rows=rows) if request.tighten else 0
    return terms + tighten + costs.batch_bytes(graph, snapshots=len(request.ends), boxes=tolerance is not None)


def _graph_bytes(graph: Graph) -> int:
    """The bytes of a graph that no prediction's cost counts."""
    attr = graph.edges.attr
    return graph.x.nbytes + 4 * graph.nodes * graph.longest_id + (0 if attr is None else attr.nbytes)


def answer_size(matched: MatchedInput, asked: Mapping[str, Any]) -> float:
    """In bytes, from fields that are not checked yet. An array of text gives each entry the room of the longest."""
    model = matched.model
    graph = matched.graph
    rows = len(asked["nodes"]) if isinstance(asked.get("nodes"), list) else matched.rows
    snapshots = graph.snapshots if model.options.task != "forecast" and asked.get("snapshot") is None else 1
    outputs = len(model.output_units.scale)
    per_id = 8 * graph.longest_id
    tolerance = bool(asked.get("tolerance"))
    explain = asked.get("explain") is True
    row: int
    if model.classes:
        row = _NUMBER_BYTES * outputs * (1 + 2 * tolerance) + 8 * max(len(str(label)) for label in model.classes)
        row += _WORD_BYTES
    else:
        bands = 1 + (model.error_band is not None)
        row = outputs * (_NUMBER_BYTES * (2 * bands - 1 + 2 * tolerance) + _WORD_BYTES * bands * tolerance)
    row += explain * RANKED * (1 if model.classes else outputs) * (_WORD_BYTES + per_id)
    # The limits as applied, `min` and `max`, are given once for all snapshots.
    applied = 0 if asked.get("limits") is None else 2 * outputs * _NUMBER_BYTES
    unfamiliar = 0 if model.input_profile is None else min(graph.nodes, _UNFAMILIAR_NODES) * (_NUMBER_BYTES + per_id)
    return rows * (snapshots * row + applied + per_id) + snapshots * (unfamiliar + _SNAPSHOT_BYTES)
