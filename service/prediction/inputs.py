"""The input of a prediction: a graph that was sent, a stored one, or a stored one with new readings."""

from dataclasses import replace
from typing import Any

import numpy as np

from lipcore import Graph, InputError, Model, read_graph
from lipcore.errors import show
from lipcore.formats.reading import marker_warnings
from lipcore.graph.nodes import with_readings
from lipcore.inference.inputs import match_readings, match_sent, match_stored
from lipcore.inference.sensors import realigned_readings
from lipcore.models.matching import MatchedInput
from service.context import Context
from service.http.fields import READINGS


def dataset_for(context: Context, model_id: str, form: dict[str, Any]) -> str:
    """The data set that the request names, or else the model's own."""
    return context.datasets.resolve(form.get("dataset") or context.models.dataset_of(model_id))


def latest_snapshot(model: Model, form: dict[str, Any]) -> dict[str, Any]:
    """The `snapshot` that means the latest. Known features that are not in `future` take the last rows."""
    return {"snapshot": -1 - (0 if "future" in form else model.layout.future_steps)}


def read_input(model: Model, stored: Graph | None, form: dict[str, Any]) -> MatchedInput:
    """Check the input, and match it to the model. `stored` is None if the form has a graph of its own."""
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
    realigned = realigned_readings(model, stored, readings)
    graph, order = (realigned.graph, stored.positions) if realigned else with_readings(stored, readings)
    if "missing" not in readings and (warnings := marker_warnings(model.file_options, graph)):
        graph = replace(graph, warnings=(*graph.warnings, *warnings))
    ahead = 0 if "future" in form else model.layout.future_steps
    if (window := model.options.window) and graph.snapshots > window + ahead and "snapshot" not in form:
        raise InputError(
            f"x has {graph.snapshots} snapshots, but the forecast's window is {window}. Send the latest {window}, "
            f"or say where the window ends with snapshot, such as {-1 - ahead}."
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
    if realigned:
        rows = np.append(matched.order if matched.sent_rows is None else matched.sent_rows, -1)
        notes = (*realigned.warnings, *matched.warnings)
        matched = replace(matched, sent_rows=rows[realigned.sent_rows], warnings=notes)
    return replace(matched, list_order=graph.reordered_from) if graph.reordered_from else matched
