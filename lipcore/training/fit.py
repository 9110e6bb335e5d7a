"""Training, from data to a certified model."""

from dataclasses import asdict, replace
from typing import Any

import torch

from lipcore.certification.certify import measure
from lipcore.checkpoints import Checkpoints
from lipcore.device import Device, choose_device
from lipcore.familiarity.fitting import fit_input_profile
from lipcore.formats.source import GraphSource, read_graph
from lipcore.inference.request import DEFAULT_COVERAGE
from lipcore.models.matching import match
from lipcore.models.model import Model, Training, function_hash, graph_hash
from lipcore.options.training import Options
from lipcore.training.bound_search import choose_bound
from lipcore.training.conformal import fit_band
from lipcore.training.finish import finish
from lipcore.training.linear.regression import regressions, with_linear_path
from lipcore.training.loop import Report, new_weights, train
from lipcore.training.metrics import answers_of, score, score_baselines
from lipcore.training.resume import TrainingCheckpointer
from lipcore.training.setup.hyperparameters import hyperparameters_for
from lipcore.training.setup.plan import TrainingPlan, plan_training
from lipcore.training.setup.warm_start import changed, plan_from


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
    """Train a model whose proven bound is at most `options.lipschitz_bound`.

    With `init`, training starts from that model, and keeps its shape and, where `options` has a default, its choice.
    `progress` is called after every epoch; an exception from it ends the training.
    Training goes on from the state in `checkpoints`, and offers it a new one after every epoch.
    """
    graph = read_graph(data)
    options = options or Options()
    plan = plan_training(graph, options) if init is None else plan_from(init, graph, changed(options))
    return fit_plan(plan, device=device, progress=progress, checkpoints=checkpoints)


def fit_plan(
    plain: TrainingPlan, *, device: Device, progress: Report | None, checkpoints: Checkpoints | None = None
) -> Model:
    local, whole = regressions(plain)
    baselines = score_baselines(plain, whole if whole is not None and whole.error < local.error else local)
    plan = with_linear_path(plain, local, whole)
    del local, whole
    objective = plan.architecture.new_objective(plan, choose_device(device))
    limit = plan.options.lipschitz_bound
    checkpointer = TrainingCheckpointer(objective, checkpoints)
    sweep: list[dict[str, Any]] = []
    if limit == "auto":
        model, epochs, sweep = choose_bound(objective, progress, checkpointer)
    else:
        hyperparameters = hyperparameters_for(plan, plan.options.weights or "signed")
        run = train(
            objective,
            new_weights(objective, hyperparameters),
            hyperparameters,
            limit=limit,
            report=progress,
            checkpointer=checkpointer,
        )
        model = finish(plan, hyperparameters, run.network, limit=limit)
        epochs = run.epochs
    device = objective.device
    del objective, checkpointer  # With their copies of the inputs.
    measured = asdict(measure(match(model, plan.graph), device))
    operator_norm = measured.pop("operator_norm")
    attained = measured.pop("attained")
    answers = answers_of(model, plan, device)
    band = None if model.classes else fit_band(plan, answers)
    warnings = list(plan.warnings)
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
        metrics=score(plan, answers),
        sweep=sweep,
        warnings=warnings,
        baselines=baselines,
        measured={name: value for name, value in measured.items() if value is not None},
    )
    model = replace(model, error_band=band, training=training)
    return replace(model, input_profile=fit_input_profile(model, plan.graph))
