"""`fit`: from a graph and options to a trained, certified model."""

from dataclasses import asdict, replace
from typing import Any

import torch

from lipcore.certification.certify import measure
from lipcore.checkpoints import Checkpoints
from lipcore.device import Device, choose_device
from lipcore.familiarity.fitting import fit_input_profile
from lipcore.formats.source import GraphSource, read_graph
from lipcore.graph.graph import Graph
from lipcore.inference.request import DEFAULT_COVERAGE
from lipcore.models.matching import match
from lipcore.models.model import Model, Training, function_hash, graph_hash, with_seen_labels
from lipcore.models.seen import SeenLabels, joined
from lipcore.options.training import Options
from lipcore.training.bound_search import Assistant, chance_warnings, choose_bound, first_kind_checkpoint
from lipcore.training.conformal import fit_error_band
from lipcore.training.forecasting.band import with_quantile_heads
from lipcore.training.forecasting.consensus import with_margin
from lipcore.training.forecasting.parts import with_forecast_parts
from lipcore.training.linear.regression import regressions, with_linear_path
from lipcore.training.loop import Report
from lipcore.training.metrics import predict_labels, score, score_baselines
from lipcore.training.power_flow.fit import fit_power_flow
from lipcore.training.power_flow.plan import PowerFlowPlan, is_power_flow_task, plan_power_flow
from lipcore.training.resume import TrainingCheckpointer
from lipcore.training.setup.plan import TrainingPlan, plan_training
from lipcore.training.setup.warm_start import non_default_options, plan_from
from lipcore.training.trainer import Trainer


@torch.inference_mode(False)
def fit(
    data: GraphSource,
    options: Options | None = None,
    *,
    init: Model | None = None,
    device: Device = "auto",
    progress: Report | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    """Train a model whose proven Lipschitz bound is at most `options.lipschitz_bound`.

    With `init`, training fine-tunes that model. It keeps the model's architecture, and its bound and units unless
    `options` sets others. `progress` is called after every epoch, and an exception from it ends the training. Training
    resumes from the state in `checkpoints`, and saves a new one after any epoch at which one is due.
    """
    graph = read_graph(data)
    options = options or Options()
    plan = plan_task(graph, options) if init is None else plan_from(init, graph, non_default_options(options))
    return fit_plan(plan, device=device, progress=progress, checkpoints=checkpoints)


def plan_task(graph: Graph, options: Options) -> TrainingPlan | PowerFlowPlan:
    return plan_power_flow(graph, options) if is_power_flow_task(graph, options) else plan_training(graph, options)


def fit_plan(
    initial_plan: TrainingPlan | PowerFlowPlan,
    *,
    device: Device,
    progress: Report | None,
    checkpoints: Checkpoints | None = None,
    assistant: Assistant | None = None,
) -> Model:
    """`fit` for a plan that is already checked: fits the baselines, trains, and then measures the model."""
    if isinstance(initial_plan, PowerFlowPlan):
        return fit_power_flow(initial_plan, device=device, progress=progress, checkpoints=checkpoints)
    plan, baselines = _prepare(initial_plan)
    device = choose_device(device)
    limit = plan.options.lipschitz_bound
    sweep: list[dict[str, Any]] = []
    if limit == "auto":
        model, epochs, sweep = choose_bound(plan, device, progress, checkpoints, assistant)
    else:
        objective = plan.architecture.new_objective(plan, device)
        trained = Trainer(objective, progress, TrainingCheckpointer(plan, device, checkpoints)).train(objective, limit)
        del objective  # It holds a copy of the inputs.
        model = trained.model
        epochs = trained.epochs
    if model.consensus is not None:
        model = with_margin(model, plan, device)
    measured = asdict(measure(match(model, plan.graph), device))
    operator_norm = measured.pop("operator_norm")
    attained = measured.pop("attained")
    predictions = predict_labels(model, plan, device)
    band = None if model.classes else fit_error_band(plan, predictions)
    if band is not None and model.forecast_parts is not None:
        band = with_quantile_heads(band, model, plan, predictions, device)
    warnings = [*plan.warnings, *chance_warnings(plan, sweep)]
    if not model.classes and (band is None or DEFAULT_COVERAGE not in band.factors):
        warnings.append(f"The validation part is too small for a statistical band of {DEFAULT_COVERAGE:.0%} coverage.")
    if measured["converged"] is False:
        warnings.append(f"The solve did not converge on the training data: its residual is {measured['residual']}.")
    training = Training(
        data_hash=plan.graph.hash,
        graph_hash=graph_hash(model, plan.graph),
        operator_norm=operator_norm,
        attained=attained,
        attained_by=function_hash(model),
        epochs=epochs,
        metrics=score(plan, predictions),
        sweep=sweep,
        warnings=warnings,
        baselines=baselines,
        measured={name: value for name, value in measured.items() if value is not None},
        seen=_seen_labels(plan),
    )
    model = replace(model, error_band=band, training=training)
    return replace(model, input_profile=fit_input_profile(model, plan.graph))


def assist_plan(initial_plan: TrainingPlan, *, device: Device, progress: Report | None) -> bytes:
    """The checkpoint that an `Assistant` hands to `fit_plan`."""
    plan, _ = _prepare(initial_plan)
    return first_kind_checkpoint(plan, choose_device(device), progress)


def _prepare(initial_plan: TrainingPlan) -> tuple[TrainingPlan, dict[str, dict[str, Any]]]:
    """Fits the parts that come before the layers. Also returns the scores of the baselines."""
    plan = with_forecast_parts(initial_plan)
    local, all_nodes = regressions(plan)
    baselines = score_baselines(plan, all_nodes if all_nodes is not None and all_nodes.error < local.error else local)
    return with_linear_path(plan, local, all_nodes), baselines


def _seen_labels(plan: TrainingPlan) -> tuple[SeenLabels, ...]:
    inherited = () if plan.start is None else with_seen_labels(plan.start, plan.graph).seen_labels
    return joined(inherited, SeenLabels.of(plan.graph, plan.readout, plan.options.seed))
