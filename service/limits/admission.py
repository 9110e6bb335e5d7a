"""Refuses a model, a prediction or a job that would cost more than the limits allow, before any of it is spent."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from lipcore import Graph, Model
from lipcore.attacks.plan import AttackPlan
from lipcore.certification.certifier import UNCERTIFIED
from lipcore.certification.equilibrium.verified_solve import expected_steps
from lipcore.certification.robustness.explain import RANKED
from lipcore.certification.robustness.intervals import TERMS_BUDGET
from lipcore.defences.smoothing import SAMPLES
from lipcore.inference.request import PredictionRequest, may_narrow
from lipcore.models.cost import Cost, CostModel
from lipcore.models.matching import MatchedInput
from lipcore.models.model import frozen_network
from lipcore.networks.equilibrium import EquilibriumNetwork
from lipcore.operators.neighbourhood import Neighbourhood
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import TrainingPlan
from service.limits.caps import cap
from service.limits.memory_gate import MemoryGate
from worker.config.limits import Limits

_COMPUTING = MemoryGate(small=2**28)

_NUMBER_BYTES = 64
_WORD_BYTES = 160
"""For each entry of an answer, with its copies and its JSON."""

_UNFAMILIAR_NODES = 50
"""The most that an answer names for each snapshot."""

_REQUEST_BYTES = 2**20
"""For the small objects of any prediction."""

_JOB_BYTES = 2**26
"""For the samples and batches of a fixed size that any job works on."""

_SNAPSHOT_BYTES = 512
_SNAPSHOT_WORK = 2e3
_PROOF_WORK = 5e5
"""What the calls for one snapshot's radii or intervals take, however small the graph."""

_QUICK = Cost(memory=2**23, operations=2e7)

_SEARCH_PASSES = 100
"""About what the search for an attained slope takes."""

_SMALLER = "Use fewer or narrower hidden layers, fewer outputs or shorter hops"
_LIGHTER = (
    "Ask about fewer nodes or one snapshot, set tighten to false, leave out tolerance and explain, or use a smaller "
    "graph or model"
)


def check_model(shape: CostModel, limits: Limits) -> None:
    """The API proves a model's bounds whenever it loads it, so they must be within its means too."""
    remedy = _SMALLER + (", or set per_node to false" if shape.own_nodes else "")
    cap(limits, "max_model_bytes").check(shape.stored_bytes, "The model takes {} bytes", remedy)
    _check(shape.bounds(), "Proving the bound of this model", _SMALLER, limits)


def check_training(plan: TrainingPlan, limits: Limits) -> float:
    """It gives the estimate of the job's memory, in bytes."""
    options = plan.options
    graph = plan.graph
    shape = CostModel(
        options=options,
        hidden=hyperparameters_for(plan, options.weights or "signed").hidden,
        inputs=plan.examples.layout.columns,
        outputs=plan.labels.outputs,
        own_nodes=graph.nodes if options.per_node else 0,
        path=bool(options.linear_path),
    )
    check_model(shape, limits)
    batch = min(options.batch_size or 1, graph.snapshots)
    steps = options.solver_steps if options.solver == "fixed_point" else None
    memory = shape.gradient_bytes(graph, share=batch, steps=steps or 2)
    memory += (shape.operator(graph) + shape.forward(graph) + shape.bounds()).memory
    memory += _JOB_BYTES + 8 * graph.x.size + shape.training_bytes(graph, examples=len(plan.examples.ends))
    remedy = "Use fewer or narrower hidden layers, a smaller batch_size or window, or a smaller graph"
    cap(limits, "max_job_memory_bytes").check(memory, "Training this model takes about {} bytes of memory", remedy)
    return memory


def check_attack(plan: AttackPlan, limits: Limits) -> float:
    """It gives the estimate of the job's memory, in bytes."""
    shape = CostModel.of(plan.model)
    graph = plan.graph
    readings = len(plan.ends) * graph.nodes * shape.inputs
    memory = 16 * readings * (len(plan.options.epsilons) + 4) + shape.gradient_bytes(graph)
    memory += (shape.operator(graph) + shape.slopes(graph, rows=len(plan.targets), leaders=1)).memory
    memory += shape.forward(graph).memory + shape.proof_bytes(boxes=True)
    if plan.options.norm == "linf":
        memory += shape.intervals(graph, leaders=1).memory
    memory += max(shape.table_block_bytes(graph), _JOB_BYTES)
    remedy = "List fewer epsilons or snapshots, or use a smaller graph"
    cap(limits, "max_job_memory_bytes").check(memory, "This attack takes about {} bytes of memory", remedy)
    return memory


@contextmanager
def importing(model: Model, graph: Graph | None, limits: Limits) -> Iterator[float]:
    """Around the certificate of an imported model. It gives the estimate of its memory, in bytes."""
    check_model(shape := CostModel.of(model), limits)
    cost = shape.bounds()
    what = "Certifying this model on dataset"
    remedy = "Import it with a smaller data set or none"
    if graph is not None:
        cost += shape.operator(graph) + Cost(shape.gradient_bytes(graph, steps=2))
        _check(cost + shape.forward(graph), what, remedy, limits)
        passes = 10 * _steps(model, graph) if shape.settles else _SEARCH_PASSES
        _check(cost := cost + shape.forward(graph).repeated(passes), what, remedy, limits)
    with _turn(cost.memory, limits):
        yield cost.memory


@dataclass(frozen=True)
class Admitted:
    question: PredictionRequest
    is_quick: bool
    """Whether it takes only milliseconds and little memory, whatever its readings."""
    memory: float
    """The estimate of its peak in bytes, with the answer."""


@contextmanager
def predicting(matched: MatchedInput, asked: Mapping[str, Any], limits: Limits) -> Iterator[Admitted]:
    """Around a prediction. `asked` has the fields of its question, which are not checked yet.

    Preparing the question builds the graph's operator and proves the model's bound. Only then is it known whether
    a neighbourhood will do and whether the intervals are tightened, so the two stages are admitted in turn.
    """
    model = matched.model
    graph = matched.graph
    shape = CostModel.of(model)
    cost, answer = _prediction(matched, asked, steps=1)
    cap(limits, "max_document_bytes").check(
        answer, "The answer takes about {} bytes", "Ask for fewer nodes or snapshots"
    )
    check = partial(_check, what="This prediction", remedy=_LIGHTER, limits=limits)
    operator = shape.operator(graph)
    table = shape.table(graph)
    proofs = Cost(_REQUEST_BYTES + shape.proof_bytes(boxes=bool(asked.get("tolerance"))))
    if isinstance(asked.get("nodes"), list) and may_narrow(matched):
        # A neighbourhood is found on the whole graph's operator, and its proofs read the whole graph's table.
        check(preparing := operator + proofs + table + Cost(_table_blocks(matched, asked)))
    else:
        check(cost + (preparing := operator + proofs))
    with _turn(preparing.memory, limits):
        if (steps := _steps(model, graph)) > 1:
            check(operator + _prediction(matched, asked, steps=steps)[0])
        question = PredictionRequest(matched, asked)
    if question.part is None:
        total = cost + operator
        blocks = Cost(max(_table_blocks(matched, asked), _question_blocks(shape, graph, question)))
        held = total + proofs + blocks
    else:
        cost, _ = _prediction(matched, asked, steps=1, part=question.part)
        total = cost + operator + table
        blocks = Cost(_question_blocks(shape, question.part, question))
        held = cost + proofs + blocks
    check(peak := total + proofs + blocks)
    small = total.operations <= _QUICK.operations and total.memory + answer + shape.stored_bytes <= _QUICK.memory
    is_quick = small and _held(graph) <= _QUICK.memory and not (shape.settles or question.tighten)
    with _turn(held.memory + answer, limits):
        yield Admitted(question, is_quick, max(preparing.memory, peak.memory + answer))


def _table_blocks(matched: MatchedInput, asked: Mapping[str, Any]) -> float:
    """The bytes of the blocks in which the table of the graph is formed, if the question reads it."""
    model = matched.model
    reads = model.classes or asked.get("tolerance") or model.options.architecture == "equilibrium"
    return CostModel.of(model).table_block_bytes(matched.graph) if reads else 0


def _question_blocks(shape: CostModel, graph: Graph | Neighbourhood, question: PredictionRequest) -> float:
    """The bytes of the work that is done a block at a time: snapshots, the terms of single nodes, and `tighten`."""
    rows = len(question.rows)
    tolerance = question.tolerance
    has_terms = question.explain or (tolerance is not None and bool(tolerance.faulty))
    terms = shape.term_bytes(graph, rows=rows) if has_terms else 0
    tighten = shape.tighten_bytes(graph, rows=rows) if question.tighten else 0
    return terms + tighten + shape.batch_bytes(graph, snapshots=len(question.ends), boxes=tolerance is not None)


def _held(graph: Graph) -> int:
    """The bytes of a graph that no prediction's cost counts."""
    attr = graph.edges.attr
    return graph.x.nbytes + 4 * graph.nodes * graph.longest_id + (0 if attr is None else attr.nbytes)


@contextmanager
def _turn(memory: float, limits: Limits) -> Iterator[None]:
    with _COMPUTING.thread_turn(int(memory), limits.max_memory_bytes):
        try:
            yield
        except RuntimeError as error:
            # PyTorch has no error of its own for the host's memory.
            if "can't allocate memory" in str(error):
                raise MemoryError from error
            raise


def _steps(model: Model, graph: Graph) -> int:
    """Of an equilibrium's solve. It builds the operator, so check the memory first."""
    if model.options.architecture != "equilibrium":
        return 1
    network = frozen_network(model)
    assert isinstance(network, EquilibriumNetwork)
    return expected_steps(network, model.operator(graph))


def _prediction(
    matched: MatchedInput, asked: Mapping[str, Any], *, steps: int, part: Neighbourhood | None = None
) -> tuple[Cost, float]:
    """What it takes to compute on the graph or a part of it, once the operator is there, and the answer's bytes."""
    model = matched.model
    graph = part or matched.graph
    shape = CostModel.of(matched.model)
    listed = len(asked["nodes"]) if isinstance(asked.get("nodes"), list) else matched.rows
    rows = min(listed, matched.rows)
    tolerance = asked.get("tolerance")
    explain = asked.get("explain") is True
    snapshots = matched.graph.snapshots if model.options.task != "forecast" and asked.get("snapshot") is None else 1
    leaders = min(shape.outputs, rows) if model.classes else 1
    each = shape.forward(graph, steps=steps).repeated(1.1 * SAMPLES if model.options.smoothing_noise else 1)
    if not (model.classes or tolerance or explain or shape.settles):
        # Snapshots are run many at a time, so the calls are shared.
        each = Cost(each.memory, min(each.operations, graph.nodes * shape.stored_bytes + shape.terms(graph, rows=1)))
    elif model.options.defence not in UNCERTIFIED:
        each += shape.slopes(graph, rows=rows, leaders=leaders) + Cost(0, _PROOF_WORK)
        if tolerance or explain:
            each += shape.intervals(graph, leaders=leaders + bool(model.classes))
        if isinstance(tolerance, dict) and tolerance.get("faulty") and (terms := shape.terms(graph, rows=rows)):
            # Past their budget, the terms of a class's rows give way to a cheaper bound.
            each += Cost(0, min(terms, leaders * TERMS_BUDGET))
    answer = snapshots * _SNAPSHOT_BYTES + _answer_bytes(matched, asked, listed, snapshots)
    return (each + Cost(0, _SNAPSHOT_WORK)).repeated(snapshots), answer


def _answer_bytes(matched: MatchedInput, asked: Mapping[str, Any], rows: int, snapshots: int) -> float:
    """An array of text gives each entry the room of the longest."""
    model = matched.model
    graph = matched.graph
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
    return rows * (snapshots * row + applied + per_id) + snapshots * unfamiliar


def _check(cost: Cost, what: str, remedy: str, limits: Limits) -> None:
    cap(limits, "max_memory_bytes").check(cost.memory, what + " takes about {} bytes of memory", remedy)
    cap(limits, "max_operations").check(cost.operations, what + " takes about {} operations", remedy)
