"""The training job: POST /train."""

import time
from functools import partial
from typing import Any

from lipcore import Graph, InputError, Model, Options, read_graph
from lipcore.models.power_flow import FEATURES, TARGETS
from lipcore.registry import architecture_of
from lipcore.training.fit import assist_plan, fit_plan, plan_task
from lipcore.training.power_flow.plan import PowerFlowPlan
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import TrainingPlan
from lipcore.training.setup.warm_start import plan_from
from worker.config.limits import Limits
from worker.costs import cap, check_model
from worker.jobs.kinds.base import JOB_OVERHEAD_BYTES, Attempt, Catalog, JobKind
from worker.jobs.lease import Lease
from worker.jobs.shared_sweep import SharedSweep
from worker.jobs.store import JobStore
from worker.promotion import Promotion, plain_promotion, promotion_if_better, with_promotion
from worker.storage.catalog import JobCatalog, recorded_model
from worker.storage.datasets import Datasets
from worker.storage.folder import DataFolder
from worker.storage.models import Models
from worker.storage.names import Cause, Version

_NOT_OPTIONS = ("dataset", "graph", "init", "name", "promote")


class TrainingJob(JobKind):
    """Its request has `dataset`, `options`, `name` and `promote`, and for a warm start also `model`."""

    name = "train"
    verb_phrase = "trains a model"

    def plan(self, form: dict[str, Any], catalog: Catalog, limits: Limits) -> dict[str, Any]:
        options = {name: value for name, value in form.items() if name not in _NOT_OPTIONS}
        init = catalog.models.resolve(form["init"]) if "init" in form else None
        if init is None:
            Options.from_mapping(options)  # A bad option is reported before a graph is read.
        name, promote = catalog.models.read_naming(form)
        if "graph" in form:
            dataset = None
        elif "dataset" in form:
            dataset = catalog.datasets.resolve(form["dataset"])
        elif init:
            dataset = catalog.models.dataset_of(init)
        else:
            raise InputError("There is nothing to train on. Send dataset (an id from POST /datasets) or graph.")
        graph = read_graph(form["graph"]) if dataset is None else catalog.graph(dataset)
        check_training(_training_plan(graph, options, catalog.model(init) if init else None), limits)
        dataset = dataset or catalog.datasets.add(graph)["id"]
        request = {"dataset": dataset, "options": options, "name": name, "promote": promote}
        return request | ({"model": init} if init else {})

    def run(self, request: dict[str, Any], attempt: Attempt) -> dict[str, Any] | None:
        models = Models(attempt.folder)
        job = attempt.lease.job
        # An earlier attempt may have stored the model, and died before it could say so.
        if not models.receipt_path(job).exists():
            attempt.folder.check_free_space()
            graph = Datasets(attempt.folder).load(request["dataset"])
            device = attempt.device
            started = time.perf_counter()
            model = fit_plan(
                _stored_plan(request, graph, attempt.folder),
                device=device,
                progress=attempt.reporter,
                checkpoints=attempt.checkpoints,
                assistant=SharedSweep(attempt.folder, attempt.jobs, attempt.lease),
            )
            seconds = attempt.checkpoints.earlier_seconds + time.perf_counter() - started
            if not attempt.begin_publishing():
                return None
            extra = {"seconds": seconds, "device": device, "init": request.get("model")}
            models.publish(model, job=job, dataset=request["dataset"], extra=extra)
        decide = partial(_promotion, request, attempt)
        cause = Cause("if_better" if request["promote"] == "if_better" else "train", request.get("by"), job)
        result = models.result(job, name=request["name"], decide=decide, cause=cause)
        return with_promotion(result, result.get("promotion"))

    def assist(self, request: dict[str, Any], folder: DataFolder, jobs: JobStore, lease: Lease, device: str) -> None:
        plan = _stored_plan(request, Datasets(folder).load(request["dataset"]), folder)
        assert isinstance(plan, TrainingPlan)
        SharedSweep(folder, jobs, lease).assist(lambda progress: assist_plan(plan, device=device, progress=progress))


def _stored_plan(request: dict[str, Any], graph: Graph, folder: DataFolder) -> TrainingPlan | PowerFlowPlan:
    init = recorded_model(JobCatalog(folder), request["model"]) if "model" in request else None
    return _training_plan(graph, request["options"], init)


def _promotion(request: dict[str, Any], attempt: Attempt, previous: Version | None, model: str) -> Promotion | None:
    catalog = JobCatalog(attempt.folder)
    if request["promote"] == "if_better":
        return promotion_if_better(catalog, previous, model, request["dataset"], attempt.device)
    return plain_promotion(catalog, previous, model) if request["promote"] else None


def _training_plan(graph: Graph, options: dict[str, Any], init: Model | None) -> TrainingPlan | PowerFlowPlan:
    return plan_from(init, graph, options) if init else plan_task(graph, Options.from_mapping(options))


def check_training(plan: TrainingPlan | PowerFlowPlan, limits: Limits) -> float:
    """Refuse a job that is past the limits. Returns the estimate of its peak memory, in bytes."""
    if isinstance(plan, PowerFlowPlan):
        return _check_power_flow(plan, limits)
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
    passes = 3 if plan.attacks_in_loss else 1
    memory = costs.gradient_bytes(graph, share=batch * passes, steps=steps or 2)
    memory += (costs.operator(graph) + costs.forward(graph) + costs.bounds()).memory
    memory += JOB_OVERHEAD_BYTES + 8 * graph.x.size + costs.training_bytes(graph, examples=len(plan.examples.ends))
    remedy = "Use fewer or narrower hidden layers, a smaller batch_size or window, or a smaller graph"
    cap(limits, "max_job_memory_bytes").check(memory, "Training this model takes about {} bytes of memory", remedy)
    return memory


def _check_power_flow(plan: PowerFlowPlan, limits: Limits) -> float:
    options = plan.options
    costs = architecture_of(options).cost_model(
        options=options,
        hidden=options.hidden or (),
        inputs=len(FEATURES),
        outputs=len(TARGETS),
        own_nodes=plan.graph.nodes,
        path=False,
    )
    check_model(costs, limits)
    batch = min(options.batch_size or 1, options.scenarios or 1)
    memory = JOB_OVERHEAD_BYTES + plan.memory + costs.gradient_bytes(plan.graph, share=2 * batch, steps=2)
    remedy = "Ask for fewer scenarios or training_outages, or for narrower hidden layers"
    cap(limits, "max_job_memory_bytes").check(memory, "Training this model takes about {} bytes of memory", remedy)
    return memory
