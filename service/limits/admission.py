"""Refuses a model, a prediction or a job that would cost more than the limits allow, before any of it is spent."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lipcore import Graph, Model
from lipcore.attacks.plan import AttackPlan
from lipcore.certification.certifier import certifier_for
from lipcore.inference.cost import answer_size, prediction_cost, preparation_cost
from lipcore.inference.request import PredictionRequest
from lipcore.models.cost import Cost, CostModel
from lipcore.models.matching import MatchedInput
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import TrainingPlan
from service.limits.caps import cap
from service.limits.memory_gate import MemoryGate
from worker.config.limits import Limits

_COMPUTING = MemoryGate(small=2**28)

_JOB_BYTES = 2**26
"""For the samples and batches of a fixed size that any job works on."""

_SEARCH_PASSES = 100
"""About what the search for an attained slope takes."""

_SMALLER = "Use fewer or narrower hidden layers, fewer outputs or shorter hops"
_LIGHTER = (
    "Ask about fewer nodes or one snapshot, set tighten to false, leave out tolerance and explain, or use a smaller "
    "graph or model"
)


def check_model(costs: CostModel, limits: Limits) -> None:
    """The API proves a model's bounds whenever it loads it, so they must be within its means too."""
    remedy = _SMALLER + (", or set per_node to false" if costs.own_nodes else "")
    cap(limits, "max_model_bytes").check(costs.stored_bytes, "The model takes {} bytes", remedy)
    _check(costs.bounds(), "Proving the bound of this model", _SMALLER, limits)


def check_training(plan: TrainingPlan, limits: Limits) -> float:
    """It gives the estimate of the job's memory, in bytes."""
    options = plan.options
    graph = plan.graph
    costs = plan.architecture.cost_model(
        options=options,
        hidden=hyperparameters_for(plan, options.weights or "signed").hidden,
        inputs=plan.examples.layout.columns,
        outputs=plan.labels.outputs,
        own_nodes=graph.nodes if options.per_node else 0,
        path=bool(options.linear_path),
    )
    check_model(costs, limits)
    batch = min(options.batch_size or 1, graph.snapshots)
    steps = options.solver_steps if options.solver == "fixed_point" else None
    memory = costs.gradient_bytes(graph, share=batch, steps=steps or 2)
    memory += (costs.operator(graph) + costs.forward(graph) + costs.bounds()).memory
    memory += _JOB_BYTES + 8 * graph.x.size + costs.training_bytes(graph, examples=len(plan.examples.ends))
    remedy = "Use fewer or narrower hidden layers, a smaller batch_size or window, or a smaller graph"
    cap(limits, "max_job_memory_bytes").check(memory, "Training this model takes about {} bytes of memory", remedy)
    return memory


def check_attack(plan: AttackPlan, limits: Limits) -> float:
    """It gives the estimate of the job's memory, in bytes."""
    costs = CostModel.of(plan.model)
    graph = plan.graph
    readings = len(plan.ends) * graph.nodes * costs.inputs
    memory = 16 * readings * (len(plan.options.epsilons) + 4) + costs.gradient_bytes(graph)
    memory += (costs.operator(graph) + costs.slopes(graph, rows=len(plan.targets), leaders=1)).memory
    memory += costs.forward(graph).memory + costs.proof_bytes(boxes=True)
    if plan.options.norm == "linf":
        memory += costs.intervals(graph, leaders=1).memory
    memory += max(costs.table_block_bytes(graph), _JOB_BYTES)
    remedy = "List fewer epsilons or snapshots, or use a smaller graph"
    cap(limits, "max_job_memory_bytes").check(memory, "This attack takes about {} bytes of memory", remedy)
    return memory


@contextmanager
def importing(model: Model, graph: Graph | None, limits: Limits) -> Iterator[float]:
    """Around the certificate of an imported model. It gives the estimate of its memory, in bytes."""
    check_model(costs := CostModel.of(model), limits)
    cost = costs.bounds()
    what = "Certifying this model on dataset"
    remedy = "Import it with a smaller data set or none"
    if graph is not None:
        cost += costs.operator(graph) + Cost(costs.gradient_bytes(graph, steps=2))
        _check(cost + costs.forward(graph), what, remedy, limits)
        certifier = certifier_for(model, graph)
        passes = 10 * certifier.solver_steps if certifier.iterates else _SEARCH_PASSES
        _check(cost := cost + costs.forward(graph).repeated(passes), what, remedy, limits)
    with _turn(cost.memory, limits):
        yield cost.memory


@dataclass(frozen=True)
class Admitted:
    request: PredictionRequest
    is_quick: bool
    """Whether it takes only milliseconds and little memory, whatever its readings."""
    memory: float
    """The estimate of its peak in bytes, with the answer."""


@contextmanager
def predicting(matched: MatchedInput, asked: Mapping[str, Any], limits: Limits) -> Iterator[Admitted]:
    """Around a prediction. `asked` has the fields of its request, which are not checked yet.

    Making the request builds the graph's operator and proves the model's bound, so that step is admitted first.
    """
    answer_bytes = answer_size(matched, asked)
    remedy = "Ask for fewer nodes or snapshots"
    cap(limits, "max_document_bytes").check(answer_bytes, "The answer takes about {} bytes", remedy)
    preparation = preparation_cost(matched, asked)
    _check(preparation, "This prediction", _LIGHTER, limits)
    with _turn(preparation.memory, limits):
        request = PredictionRequest(matched, asked)
    cost = prediction_cost(request, answer_bytes)
    _check(cost.peak, "This prediction", _LIGHTER, limits)
    with _turn(cost.working_bytes + answer_bytes, limits):
        yield Admitted(request, cost.is_quick, max(preparation.memory, cost.peak.memory + answer_bytes))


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


def _check(cost: Cost, what: str, remedy: str, limits: Limits) -> None:
    cap(limits, "max_memory_bytes").check(cost.memory, what + " takes about {} bytes of memory", remedy)
    cap(limits, "max_operations").check(cost.operations, what + " takes about {} operations", remedy)
