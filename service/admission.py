"""Refuses a model, a prediction or a job that would cost more than the limits allow, before any of it is spent."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lipcore import Graph, Model
from lipcore.attack.plan import AttackPlan
from lipcore.baselines.smoothing import SAMPLES
from lipcore.certify.explain import RANKED
from lipcore.certify.inputs import Matched
from lipcore.certify.intervals import TERMS_BUDGET
from lipcore.certify.settling import expected_steps
from lipcore.certify.subject import UNCERTIFIED
from lipcore.graph.neighbourhood import Neighbourhood
from lipcore.models.cost import Cost, Shape
from lipcore.models.equilibrium import Equilibrium
from lipcore.models.model import frozen_network
from lipcore.question import Question, may_narrow
from lipcore.train.plan import Plan
from lipcore.train.recipe import recipe_for
from service.caps import cap
from service.room import Room
from worker.limits import Limits

_COMPUTING = Room(small=2**28)

_NUMBER_BYTES, _WORD_BYTES = 64, 160
"""For each entry of an answer, with its copies and its JSON."""

_SNAPSHOT_BYTES, _SNAPSHOT_WORK = 512, 2e3
_PROOF_WORK = 5e5
"""What the calls for one snapshot's radii or intervals take, however small the graph."""

_QUICK = Cost(memory=2**23, operations=2e7)

_SEARCH_PASSES = 100
"""About what the search for an attained slope takes."""

_SMALLER = "Use fewer or narrower hidden layers, fewer outputs or shorter hops"


def check_model(shape: Shape, limits: Limits) -> None:
    """The API proves a model's bounds whenever it loads it, so they must be within its means too."""
    remedy = _SMALLER + (", or set per_node to false" if shape.own_nodes else "")
    cap(limits, "max_model_bytes").check(shape.stored_bytes, "The model takes {} bytes", remedy)
    _check(shape.bounds(), "Proving the bound of this model", _SMALLER, limits)


def check_training(plan: Plan, limits: Limits) -> None:
    options, graph = plan.options, plan.graph
    shape = Shape(
        options=options,
        hidden=recipe_for(plan, options.weights or "signed").hidden,
        inputs=plan.examples.frame.columns,
        outputs=plan.labels.outputs,
        own_nodes=graph.nodes if options.per_node else 0,
        path=bool(options.linear_path),
    )
    check_model(shape, limits)
    batch = min(options.batch_size or 1, graph.snapshots)
    steps = options.solver_steps if options.solver == "fixed_point" else None
    memory = shape.gradient_bytes(graph, share=batch, steps=steps or 1)
    memory += (shape.operator(graph) + shape.forward(graph)).memory
    remedy = "Use fewer or narrower hidden layers, a smaller batch_size or window, or a smaller graph"
    cap(limits, "max_job_memory_bytes").check(memory, "Training this model takes about {} bytes of memory", remedy)


def check_attack(plan: AttackPlan, limits: Limits) -> None:
    shape, graph = Shape.of(plan.model), plan.graph
    readings = len(plan.ends) * graph.nodes * shape.inputs
    memory = 16 * readings * (len(plan.options.epsilons) + 4) + shape.gradient_bytes(graph)
    memory += (shape.operator(graph) + shape.slopes(graph, rows=len(plan.targets), leaders=1)).memory
    remedy = "List fewer epsilons or snapshots, or use a smaller graph"
    cap(limits, "max_job_memory_bytes").check(memory, "This attack takes about {} bytes of memory", remedy)


@contextmanager
def importing(model: Model, graph: Graph | None, limits: Limits) -> Iterator[float]:
    """Around the certificate of an imported model. It gives the estimate of its memory, in bytes."""
    check_model(shape := Shape.of(model), limits)
    cost, what, remedy = shape.bounds(), "Certifying this model on dataset", "Import it with a smaller data set or none"
    if graph is not None:
        cost += shape.operator(graph) + Cost(shape.gradient_bytes(graph))
        _check(cost + shape.forward(graph), what, remedy, limits)
        passes = 10 * _steps(model, graph) if shape.settles else _SEARCH_PASSES
        _check(cost := cost + shape.forward(graph).repeated(passes), what, remedy, limits)
    with _turn(cost.memory, limits):
        yield cost.memory


@dataclass(frozen=True)
class Admitted:
    question: Question
    is_quick: bool
    """Whether it takes only milliseconds and little memory, whatever its readings."""
    memory: float
    """The estimate of its peak in bytes, with the answer."""


@contextmanager
def predicting(matched: Matched, asked: Mapping[str, Any], limits: Limits) -> Iterator[Admitted]:
    """Around a prediction. `asked` has the fields of its question, which are not checked yet."""
    model, graph, what = matched.model, matched.graph, "This prediction"
    remedy = "Ask about fewer nodes or one snapshot, leave out tolerance and explain, or use a smaller graph or model"
    cost, answer = _prediction(matched, asked, steps=1)
    cap(limits, "max_document_bytes").check(
        answer, "The answer takes about {} bytes", "Ask for fewer nodes or snapshots"
    )
    shape, question = Shape.of(model), None
    once = operator = shape.operator(graph)
    if isinstance(asked.get("nodes"), list) and may_narrow(matched):
        # A neighbourhood is found on the whole graph's operator, and its proofs read the whole graph's table.
        _check(once := once + shape.table(graph), what, remedy, limits)
        with _turn(once.memory, limits):
            question = Question(matched, asked)
        cost, _ = _prediction(matched, asked, steps=1, part=question.part)
    narrowed = question is not None and question.part is not None
    _check(total := cost + (once if narrowed else operator), what, remedy, limits)
    cost += Cost() if narrowed else operator
    with _turn(cost.memory + answer, limits):
        if (steps := _steps(model, graph)) > 1:
            _check(operator + _prediction(matched, asked, steps=steps)[0], what, remedy, limits)
        question = question or Question(matched, asked)
        small = total.operations <= _QUICK.operations and total.memory + answer + shape.stored_bytes <= _QUICK.memory
        yield Admitted(
            question,
            small and _held(graph) <= _QUICK.memory and not (shape.settles or question.tighten),
            total.memory + answer,
        )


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
    assert isinstance(network, Equilibrium)
    return expected_steps(network, model.operator(graph))


def _prediction(
    matched: Matched, asked: Mapping[str, Any], *, steps: int, part: Neighbourhood | None = None
) -> tuple[Cost, float]:
    """What it takes to compute on the graph or a part of it, once the operator is there, and the answer's bytes."""
    model, graph, shape = matched.model, part or matched.graph, Shape.of(matched.model)
    listed = len(asked["nodes"]) if isinstance(asked.get("nodes"), list) else matched.rows
    rows, tolerance, explain = min(listed, matched.rows), asked.get("tolerance"), asked.get("explain") is True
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
    answer = snapshots * _SNAPSHOT_BYTES + _answer_bytes(matched, listed, snapshots, bool(tolerance), explain)
    return (each + Cost(0, _SNAPSHOT_WORK)).repeated(snapshots), answer


def _answer_bytes(matched: Matched, rows: int, snapshots: int, tolerance: bool, explain: bool) -> float:
    """An array of text gives each entry the room of the longest."""
    model, graph = matched.model, matched.graph
    outputs, per_id = len(model.output_units.scale), 8 * graph.longest_id
    row: int
    if model.classes:
        row = _NUMBER_BYTES * outputs * (1 + 2 * tolerance) + 8 * max(len(str(label)) for label in model.classes)
        row += _WORD_BYTES
    else:
        bands = 1 + (model.error_band is not None)
        row = outputs * (_NUMBER_BYTES * (2 * bands - 1 + 2 * tolerance) + _WORD_BYTES * bands * tolerance)
    row += explain * RANKED * (1 if model.classes else outputs) * (_WORD_BYTES + per_id)
    return rows * (snapshots * row + per_id)


def _check(cost: Cost, what: str, remedy: str, limits: Limits) -> None:
    cap(limits, "max_memory_bytes").check(cost.memory, what + " takes about {} bytes of memory", remedy)
    cap(limits, "max_operations").check(cost.operations, what + " takes about {} operations", remedy)
