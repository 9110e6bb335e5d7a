"""The route for predictions: its query string, and its answer as JSON or npz."""

import io
from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Query, Request, Response

from lipclient import answers
from lipcore import InputError
from service import predicting
from service.bodies import FORM, NPZ, Body, UploadBody
from service.context import Shared
from service.flat import flat_fields
from service.forms import NEW_FILES, PREDICT, READINGS, read_form, read_query_nodes, read_query_value
from service.uploads import read_upload

_EDGE_FIELDS = {"edge_index", "edges", "edge_weight", "edge_attr", "directed", "graph_index"}
"""An npz with any of these is a whole graph, and one without them is readings for a stored graph."""

_Text = Annotated[str | None, Query(description="For an npz or a form.")]
_Json = Annotated[str | None, Query(description="For an npz or a form: the field of this name, as JSON.")]

router = APIRouter(tags=["prediction"])


@router.post("/predict", response_model=answers.Prediction, responses={200: {"content": {NPZ: {}}}})
async def predict(
    request: Request,
    body: UploadBody,
    context: Shared,
    model: _Text = None,
    dataset: _Text = None,
    nodes: Annotated[
        list[str] | None, Query(description='For an npz or a form: `0,17,"north"`. Bare digits are a position.')
    ] = None,
    snapshot: _Text = None,
    tolerance: _Json = None,
    limits: _Json = None,
    coverage: _Json = None,
    explain: _Json = None,
    tighten: _Json = None,
) -> Response:
    """Predictions with their certified bound, and for classes a certified radius per node. With `tolerance`, also an
    interval for each output and a verdict.

    The input is `graph`, `dataset`, `x` (on `dataset`, or on the model's training graph), or nothing (the
    training data). A form holds new readings as a file, or a whole graph. `Accept: application/x-npz` gets arrays back.
    """
    asked = {"snapshot": snapshot, "tolerance": tolerance, "limits": limits, "coverage": coverage}
    query = {name: read_query_value(text) for name, text in (asked | {"explain": explain, "tighten": tighten}).items()}
    query |= {"model": model, "dataset": dataset, "nodes": nodes and read_query_nodes(nodes)}
    encode = _as_npz if NPZ in request.headers.get("accept", "") else _as_json
    upload = await read_upload(body, request.headers, NEW_FILES) if body.media_type == FORM else None
    return await context.compute(lambda: encode(predicting.predict(context, *_read_request(body, query), upload)))


def _read_request(body: Body, query: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    given = {name: value for name, value in query.items() if value is not None}
    document: dict[str, Any] = {}
    warnings: tuple[str, ...] = ()
    if body.is_npz:
        arrays, warnings = body.arrays()
        readings = {name: arrays[name] for name in READINGS if name in arrays}
        document = readings if "x" in arrays and not _EDGE_FIELDS & set(arrays) else {"graph": arrays}
    elif body.media_type != FORM and (body.content or not given):
        document = body.json()
    for name in given:
        if document.get(name) is not None:
            raise InputError(f"{name} is both in the body and in the query string. Send it once.")
    form = read_form(PREDICT, document | given)
    if "model" not in form:
        raise InputError("The request names no model. Add model; with an npz or a form, as ?model=NAME.")
    return form, warnings


def _as_json(fields: dict[str, Any]) -> Response:
    if fields["abstained"] is not None:
        fields["predictions"] = fields["predictions"].astype(object)
        fields["predictions"][fields["abstained"]] = None
    content = orjson.dumps(fields, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, media_type="application/json")


def _as_npz(fields: dict[str, Any]) -> Response:
    arrays: dict[str, Any] = {name: np.asarray(value) for name, value in flat_fields(fields) if value is not None}
    arrays["warnings"] = arrays["warnings"].astype(str)
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return Response(file.getvalue(), media_type=NPZ)
