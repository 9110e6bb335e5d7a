"""Predictions, computed in the API's process on the CPU."""

import io
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Query, Request, Response

import lipcore
from lipcore import Graph, InputError
from lipcore.certify.certificate import UNCERTIFIED
from lipcore.errors import show
from lipcore.graph.arrays import Ints
from lipcore.graph.document import from_document
from lipcore.graph.nodes import select_nodes, with_readings
from service import answers
from service.bodies import NPZ, Body, RequestBody
from service.context import Context, Shared
from service.forms import PREDICT, READINGS, read_form, read_query_nodes

_EDGE_FIELDS = {"edge_index", "edges", "edge_weight", "edge_attr", "directed", "graph_index"}
"""An npz with any of these is a whole graph, and one without them is readings for a stored graph."""

router = APIRouter(tags=["prediction"])


@router.post("/predict", response_model=answers.Prediction, responses={200: {"content": {NPZ: {}}}})
async def predict(
    request: Request,
    body: RequestBody,
    context: Shared,
    model: Annotated[str | None, Query(description="For an npz body.")] = None,
    dataset: Annotated[str | None, Query(description="For an npz body.")] = None,
    nodes: Annotated[
        list[str] | None, Query(description='For an npz body: `0,17,"north"`. Bare digits are a position.')
    ] = None,
) -> Response:
    """Predictions with their certified bound, and for classes a certified radius per node.

    The input is `graph`, `dataset`, `x` (on `dataset`, or on the model's training graph), or nothing (the
    training data). `Accept: application/x-npz` gets arrays back.
    """
    query = {"model": model, "dataset": dataset, "nodes": nodes and read_query_nodes(nodes)}
    encode = _as_npz if NPZ in request.headers.get("accept", "") else _as_json
    return await context.compute(lambda: encode(_predict(context, *_read_request(body, query))))


def _read_request(body: Body, query: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    given = {name: value for name, value in query.items() if value is not None}
    document: dict[str, Any] = {}
    warnings: tuple[str, ...] = ()
    if body.is_npz:
        arrays, warnings = body.arrays()
        readings = {name: arrays[name] for name in READINGS if name in arrays}
        document = readings if "x" in arrays and not _EDGE_FIELDS & set(arrays) else {"graph": arrays}
    elif body.content or not given:
        document = body.json()
    for name in given:
        if document.get(name) is not None:
            raise InputError(f"{name} is both in the body and in the query string. Send it once.")
    form = read_form(PREDICT, document | given)
    if "model" not in form:
        raise InputError("The request names no model. Add model; with an npz body, as ?model=NAME.")
    return form, warnings


def _read_input(context: Context, model: str, form: dict[str, Any]) -> tuple[Graph, Ints]:
    """The graph, and the position in it of each row as the request orders them."""
    readings = {name: form[name] for name in READINGS if name in form}
    if "graph" in form:
        if readings:
            raise InputError(f"The request has both graph and {next(iter(readings))}. Put it inside graph.")
        graph = from_document(form["graph"])
        return graph, np.arange(graph.nodes)
    graph = context.graph(form["dataset"]) if "dataset" in form else context.training_graph(model)
    if not readings:
        return graph, np.arange(graph.nodes)
    if "x" not in readings:
        raise InputError(f"{next(iter(readings))} describes x, but there is no x. To pick rows, use nodes.")
    return with_readings(graph, readings)


def _predict(context: Context, form: dict[str, Any], warnings: tuple[str, ...]) -> dict[str, Any]:
    identifier = context.models.resolve(form["model"])
    model = context.model(identifier)
    graph, rows = _read_input(context, identifier, form)
    if "nodes" in form:
        as_sent = graph
        if "node_ids" in form and graph.node_ids:
            as_sent = replace(graph, node_ids=tuple(graph.node_ids[row] for row in rows))
        rows = rows[select_nodes(as_sent, form["nodes"])]
        warnings += _lookalikes(as_sent, form["nodes"])
    result = lipcore.predict(model, graph, nodes=rows, device="cpu")
    if result.scores is not None and not np.isfinite(result.scores).all():
        warnings += ("Some scores overflow float64. Their classes mean nothing, and their radii are 0.",)
    if reason := UNCERTIFIED.get(model.options.defence or ""):
        warnings += (f"The model has no certificate: {reason}.",)
    return {
        "model": identifier,
        "lipschitz_bound": result.lipschitz_bound,
        "node_ids": result.node_ids,
        "classes": result.classes,
        "class_names": model.output_names if model.classes else None,
        "target_names": None if model.classes else model.output_names,
        "predictions": result.predictions,
        "scores": result.scores,
        "radius": result.radius,
        "probabilistic_radius": result.probabilistic_radius,
        "abstained": result.abstained,
        "warnings": (*warnings, *graph.warnings),
    }


def _lookalikes(graph: Graph, nodes: list[int | str]) -> tuple[str, ...]:
    """A warning about a position that is also the id of another node."""
    ids = graph.node_ids or ()
    known = set(ids)
    both = [node for node in nodes if isinstance(node, int) and str(node) in known and ids[node] != str(node)]
    return (f"In nodes, {show(both)} are read as positions. To mean ids, put them in quotes.",) if both else ()


def _as_json(answer: dict[str, Any]) -> Response:
    if answer["abstained"] is not None:
        answer["predictions"] = answer["predictions"].astype(object)
        answer["predictions"][answer["abstained"]] = None
    content = orjson.dumps(answer, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, media_type="application/json")


def _as_npz(answer: dict[str, Any]) -> Response:
    arrays: dict[str, Any] = {name: np.asarray(value) for name, value in answer.items() if value is not None}
    arrays["warnings"] = arrays["warnings"].astype(str)
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return Response(file.getvalue(), media_type=NPZ)
