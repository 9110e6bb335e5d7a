"""Training, from data to a certified model."""

from dataclasses import replace
from typing import Any

from lipcore.certify.certificate import measure
from lipcore.device import Device, choose_device
from lipcore.formats.source import GraphSource, read_graph
from lipcore.models.model import Model, Training, function_hash
from lipcore.options import Options
from lipcore.question import DEFAULT_COVERAGE
from lipcore.train.auto import choose_bound
from lipcore.train.batches import BatchObjective
from lipcore.train.conformal import fit_band
from lipcore.train.defence_objectives import DEFENCE_OBJECTIVES
from lipcore.train.finish import finish
from lipcore.train.linear import regressions, with_linear_path
from lipcore.train.loop import Report, new_weights, train
from lipcore.train.metrics import answers_of, score, score_baselines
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
    plain = plan_training(read_graph(data), options or Options())
    local, whole = regressions(plain)
    baselines = score_baselines(plain, whole if whole is not None and whole.error < local.error else local)
    plan = with_linear_path(plain, local, whole)
    usual = BatchObjective if plan.options.batch_size else Objective
    objective = DEFENCE_OBJECTIVES.get(plan.options.defence or "", usual)(plan, choose_device(device))
    limit = plan.options.lipschitz_bound
    sweep: list[dict[str, Any]] = []
    if limit == "auto":
        model, epochs, sweep = choose_bound(objective, progress)
    else:
        recipe = recipe_for(plan, plan.options.weights or "signed")
        run = train(objective, new_weights(objective, recipe), recipe, limit=limit, report=progress)
        model, epochs = finish(plan, recipe, run.network, limit=limit), run.epochs
    operator_norm, attained = measure(model, plan.graph, device=objective.device)
    answers = answers_of(model, plan, objective.device)
    band, warnings = None if model.classes else fit_band(plan, answers), list(plan.warnings)
    if not model.classes and (band is None or DEFAULT_COVERAGE not in band.factors):
        warnings.append(f"The validation part is too small for a statistical band of {DEFAULT_COVERAGE:.0%} coverage.")
    training = Training(
        data_hash=plan.graph.hash,
        graph_hash=plan.graph.edges.hash,
        operator_norm=operator_norm,
        attained=attained,
        attained_by=function_hash(model),
        epochs=epochs,
        metrics=score(plan, answers),
        sweep=sweep,
        warnings=warnings,
        baselines=baselines,
    )
    return replace(model, error_band=band, training=training)
