"""Training, from data to a certified model."""

from dataclasses import replace
from typing import Any

from lipcore.certify.certificate import measure
from lipcore.device import Device, choose_device
from lipcore.formats.source import GraphSource, read_graph
from lipcore.models.model import Model, Training, function_hash
from lipcore.options import Options
from lipcore.train.auto import choose_bound
from lipcore.train.defence_objectives import DEFENCE_OBJECTIVES
from lipcore.train.finish import finish
from lipcore.train.loop import Report, new_weights, train
from lipcore.train.metrics import measure_metrics
from lipcore.train.objective import Objective
from lipcore.train.plan import plan_training
from lipcore.train.recipe import recipe_for


def fit(
    data: GraphSource,
    options: Options | None = None,
    *,
    device: Device = "auto",
    progress: Report | None = None,
) -> Model:
    """Train a model whose proven bound is at most `options.lipschitz_bound`.

    `progress` is called after every epoch; an exception from it ends the training.
    """
    plan = plan_training(read_graph(data), options or Options())
    objective = DEFENCE_OBJECTIVES.get(plan.options.defence or "", Objective)(plan, choose_device(device))
    limit = plan.options.lipschitz_bound
    sweep: list[dict[str, Any]] = []
    if limit == "auto":
        model, epochs, sweep = choose_bound(objective, progress)
    else:
        recipe = recipe_for(plan.options, plan.options.weights or "signed")
        run = train(objective, new_weights(objective, recipe), recipe, limit=limit, report=progress)
        model, epochs = finish(plan, recipe, run.network, limit=limit), run.epochs
    operator_norm, attained = measure(model, plan.graph, device=objective.device)
    training = Training(
        data_hash=plan.graph.hash,
        graph_hash=plan.graph.edges.hash,
        operator_norm=operator_norm,
        attained=attained,
        attained_by=function_hash(model),
        epochs=epochs,
        metrics=measure_metrics(model, plan, objective.device),
        sweep=sweep,
        warnings=list(plan.warnings),
    )
    return replace(model, training=training)
