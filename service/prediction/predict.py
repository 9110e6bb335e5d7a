"""Predictions, computed in the API's process on the CPU."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from lipcore import Graph, InputError, Model, read_graph
from lipcore.errors import show
from lipcore.graph.nodes import with_readings
from lipcore.inference.inputs import match_readings, match_sent, match_stored
from lipcore.inference.predict import run_prediction
from lipcore.inference.result import Prediction
from lipcore.models.matching import MatchedInput
from lipcore.networks.base import CPU
from service.context import Context
from service.http.fields import QUESTION, READINGS
from service.http.uploads import Upload
from service.limits import admission
from service.prediction import files as predict_files
from service.prediction.prepared import PreparedRequest


def predict(
    context: Context,
    form: dict[str, Any],
    warnings: tuple[str, ...],
    upload: Upload | None = None,
    *,
    may_stand: bool = False,
) -> dict[str, Any]:
    """The fields of the answer to a checked `PREDICT` form. It computes, so call it off the event loop.

    Set `may_stand` only for a small body: a standing request holds on to what was sent, outside every limit.
    """
    identifier = context.models.resolve(form["model"])
    model = context.profiled_model(identifier)
    if upload and predict_files.holds_input(upload):
        form, guesses = _with_input_files(context, identifier, form, upload)
        warnings += tuple(guesses)
    elif upload:
        warnings += tuple(predict_files.unread_options(upload))
    dataset = None if "graph" in form else form.get("dataset") or context.models.dataset_of(identifier)
    graph = None if dataset is None else context.graph(dataset)
    matched = _read_input(model, graph, form)
    latest = {} if form.keys() & {"graph", "dataset", "x"} else {"snapshot": -1}
    asked = latest | {name: form[name] for name in QUESTION if name in form}
    if upload and "limits" in upload.files:
        asked["limits"], guesses = predict_files.with_limit_table(asked.get("limits"), upload, matched)
        warnings += tuple(guesses)
    with admission.predicting(matched, asked, context.settings) as admitted:
        fields = _fields(identifier, admitted.request.matched, run_prediction(admitted.request, CPU), form, warnings)
    if may_stand and graph and dataset and admitted.is_quick and (sent := _describe(form)):
        context.standing.keep((context.models, identifier, dataset, sent), PreparedRequest(graph, admitted.request))
    return fields


async def predict_again(context: Context, form: dict[str, Any], warnings: tuple[str, ...]) -> dict[str, Any] | None:
    """The same for new readings under a standing request, and otherwise None.

    It loads nothing and takes only milliseconds. So it runs on the event loop, which is far quicker than
    threads that pass the interpreter's lock around at each small array.
    """
    if (sent := _describe(form)) is None:
        return None
    identifier = context.models.resolve(form["model"])
    dataset = form.get("dataset") or context.models.dataset_of(identifier)
    standing = context.standing.find((context.models, identifier, dataset, sent))
    if standing is None or not context.datasets.has(dataset):
        return None
    request = standing.request.with_input(_read_input(standing.request.matched.model, standing.graph, form))
    if request is None:
        return None
    return _fields(identifier, request.matched, await standing.answer(request), form, warnings)


def _describe(form: dict[str, Any]) -> Hashable | None:
    """All that the cost of a request about new readings depends on, beside its model and its graph."""
    if "graph" in form or not isinstance(x := form.get("x"), np.ndarray):
        return None
    return x.shape, repr([form.get(name) for name in QUESTION])


def _fields(
    identifier: str, matched: MatchedInput, result: Prediction, form: dict[str, Any], warnings: tuple[str, ...]
) -> dict[str, Any]:
    model = matched.model
    warnings += _lookalikes(matched, form.get("nodes", ()))
    if result.scores is not None and not np.isfinite(result.scores).all():
        warnings += ("Some scores overflow float64. Their classes mean nothing, and their radii are 0.",)
    return {
        "model": identifier,
        "class_names": model.output_names if model.classes else None,
        "target_names": None if model.classes else model.output_names,
        **vars(result),
        "warnings": (*warnings, *result.warnings, *matched.graph.warnings),
    }


def _with_input_files(
    context: Context, identifier: str, form: dict[str, Any], upload: Upload
) -> tuple[dict[str, Any], list[str]]:
    """The request that the files stand for, and the guesses about them."""
    if given := [name for name in ("graph", *READINGS) if name in form]:
        raise InputError(f"The form has a file of readings or a grid, and {given[0]} in document. Send the input once.")
    whole = predict_files.holds_graph(upload)
    if whole and "dataset" in form:
        raise InputError("The request has both dataset and a file of edges or a grid. Send only one of them.")
    model = context.model(identifier)
    stored = None if whole else context.graph(form.get("dataset") or context.models.dataset_of(identifier))
    fields, guesses = predict_files.input_fields(upload, model, stored)
    latest = {"snapshot": -1} if model.options.window and not whole else {}
    return latest | form | fields, guesses


def _read_input(model: Model, stored: Graph | None, form: dict[str, Any]) -> MatchedInput:
    """`stored` is the graph of the data set, unless the form has its own."""
    readings = {name: form[name] for name in READINGS if name in form}
    if stored is None:
        if readings:
            raise InputError(f"The request has both graph and {next(iter(readings))}. Put it inside graph.")
        graph = read_graph(form["graph"])
        return replace(match_sent(model, graph), list_order=graph.reordered_from)
    if not readings:
        return match_stored(model, stored)
    if "x" not in readings:
        raise InputError(f"{next(iter(readings))} describes x, but there is no x. To pick rows, use nodes.")
    graph, order = with_readings(stored, readings)
    if (window := model.options.window) and graph.snapshots > window and "snapshot" not in form:
        raise InputError(
            f"x has {graph.snapshots} snapshots, but the forecast's window is {window}. Send the latest {window}, "
            "or say where the window ends with snapshot, such as -1."
        )
    if "reordered_from" in form:
        graph = replace(graph, reordered_from=form["reordered_from"])
    elif stored.reordered_from is not None and stored.node_ids and "node_ids" not in readings:
        warning = (
            f"The rows of x are taken in the data set's order of ids, {show(list(stored.node_ids[:7]))}, which is not "
            "that of the table that was uploaded. To be sure, send node_ids."
        )
        graph = replace(graph, warnings=(*graph.warnings, warning))
    matched = match_readings(model, graph, order, stored=stored)
    return replace(matched, list_order=graph.reordered_from) if graph.reordered_from else matched


def _lookalikes(matched: MatchedInput, nodes: list[int | str]) -> tuple[str, ...]:
    """A warning about a position that is also the id of another node."""
    ids = matched.model.readout.row_ids(matched.graph) or ()
    known = matched.graph.position_of if ids and nodes else {}
    both = [n for n in nodes if isinstance(n, int) and str(n) in known and ids[matched.order[n]] != str(n)]
    return (f"In nodes, {show(both)} are read as positions. To mean ids, put them in quotes.",) if both else ()
