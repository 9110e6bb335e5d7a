"""The route for predictions: its query string, and its answer as JSON or npz."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response

from lipclient import answers
from lipcore import InputError
from lipcore.errors import show
from service.context import authorized_context
from service.http.bodies import FORM, NPZ, Body, read_body
from service.http.fields import (
    NEW_FILES,
    OF_EDGES,
    PREDICT,
    READINGS,
    check_query,
    read_form,
    read_query_nodes,
    read_query_value,
)
from service.http.rendering import render_json
from service.http.uploads import Upload, read_upload
from service.prediction.flattening import flat_fields
from service.prediction.predict import ParsedRequest, answer_prediction

_TEXT = "For an npz or a form."
_JSON = "For an npz or a form: the field of this name, as JSON."
_QUERY = {
    "model": _TEXT,
    "dataset": _TEXT,
    "nodes": 'For an npz or a form: `0,17,"north"`. Bare digits are a position.',
    "snapshot": _TEXT,
    **dict.fromkeys(("future", "tolerance", "limits", "coverage", "explain", "tighten"), _JSON),
}
"""The route reads these itself: FastAPI's parameters and dependencies would take as long as a small prediction."""

router = APIRouter(tags=["prediction"])


def _parameter(name: str, description: str) -> dict[str, Any]:
    kind = {"type": "array", "items": {"type": "string"}} if name == "nodes" else {"type": "string"}
    schema = {"anyOf": [kind, {"type": "null"}], "description": description, "title": name.title()}
    return {"name": name, "in": "query", "required": False, "schema": schema, "description": description}


@router.post(
    "/predict",
    response_model=answers.Prediction,
    responses={200: {"content": {NPZ: {}}}},
    openapi_extra={"parameters": [_parameter(*pair) for pair in _QUERY.items()]},
)
async def predict(request: Request) -> Response:
    """Predictions with their certified bound, and for classes a certified radius per node. With `tolerance`, also an
    interval for each output and a verdict.

    The input is `graph`, `dataset`, `x` (on `dataset`, or on the model's training graph), or nothing (the
    training data). A form holds new readings as a file, or a whole graph. `Accept: application/x-npz` gets arrays back.
    """
    context = await authorized_context(request)
    query = _read_query(request)
    encode = _as_npz if NPZ in request.headers.get("accept", "") else _as_json
    async with read_body(request, context.settings, forms=True) as body:
        upload = await read_upload(body, request.headers, NEW_FILES) if body.media_type == FORM else None

        def parse() -> ParsedRequest:
            form, warnings = _read_form(body, upload, query)
            return ParsedRequest(form, encode, warnings, upload)

        return await answer_prediction(context, body, parse)


def _read_query(request: Request) -> dict[str, Any]:
    if not request.scope["query_string"]:
        return {}
    check_query(texts := request.query_params, _QUERY, lists=("nodes",))
    query = {name: text if name in ("model", "dataset") else read_query_value(text) for name, text in texts.items()}
    if "nodes" in texts:
        query["nodes"] = read_query_nodes(texts.getlist("nodes"))
    return {name: value for name, value in query.items() if value is not None}


def _read_form(body: Body, upload: Upload | None, query: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The checked fields of the body and the query string together, and warnings about the body."""
    if upload and "document" in upload.files:
        body = replace(body, content=upload.files["document"], media_type="")
    document: dict[str, Any] = {}
    warnings: tuple[str, ...] = ()
    if body.is_npz:
        arrays, warnings = body.arrays("future")
        future = {"future": arrays.pop("future")} if "future" in arrays else {}
        readings = {name: arrays[name] for name in READINGS if name in arrays}
        document = readings if "x" in arrays and arrays.keys().isdisjoint(OF_EDGES) else {"graph": arrays}
        if document is readings and (unread := [name for name in arrays if name not in readings]):
            warnings += (f"The npz has no edges, so it is new readings, and {show(unread)} in it are not read.",)
        document |= future
    elif body.media_type != FORM and (body.content or not query):
        document = body.json_with_readings()
    for name in query:
        if document.get(name) is not None:
            raise InputError(f"{name} is both in the body and in the query string. Send it once.")
    form = read_form(PREDICT, document | query)
    if "model" not in form:
        raise InputError("The request names no model. Add model; with an npz or a form, as ?model=NAME.")
    return form, warnings


def _as_json(fields: dict[str, Any]) -> Response:
    if fields["abstained"] is not None:
        fields["predictions"] = fields["predictions"].astype(object)
        fields["predictions"][fields["abstained"]] = None
    return Response(render_json(fields), media_type="application/json")


def _as_npz(fields: dict[str, Any]) -> Response:
    arrays: dict[str, Any] = {name: np.asarray(value) for name, value in flat_fields(fields) if value is not None}
    arrays["warnings"] = arrays["warnings"].astype(str)
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return Response(file.getvalue(), media_type=NPZ)
