"""The route for predictions: its query string, and its answer as JSON or npz."""

import io
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response

from lipclient import answers
from service.context import authorized_context
from service.http.bodies import FORM, NPZ, read_body
from service.http.fields import (
    NEW_FILES,
    PREDICT,
)
from service.http.input_forms import InputForm
from service.http.rendering import render_json
from service.http.uploads import read_upload
from service.prediction.flattening import flat_fields
from service.prediction.predict import ParsedRequest, answer_prediction

_INPUT = InputForm(PREDICT)

router = APIRouter(tags=["prediction"])


@router.post(
    "/predict",
    response_model=answers.Prediction,
    responses={200: {"content": {NPZ: {}}}},
    openapi_extra=_INPUT.openapi,
)
async def predict(request: Request) -> Response:
    """Predictions with their certified bound, and for classes a certified radius per node. With `tolerance`, also an
    interval for each output and a verdict.

    The input is `graph`, `dataset`, `x` (on `dataset`, or on the model's training graph), or nothing (the
    training data). A form holds new readings as a file, or a whole graph. `Accept: application/x-npz` gets arrays back.
    """
    context = await authorized_context(request)
    query = _INPUT.read_query(request)
    encode = _as_npz if NPZ in request.headers.get("accept", "") else _as_json
    async with read_body(request, context.settings, forms=True) as body:
        upload = await read_upload(body, request.headers, NEW_FILES) if body.media_type == FORM else None

        def parse() -> ParsedRequest:
            form, warnings = _INPUT.read(body, upload, query)
            return ParsedRequest(form, encode, warnings, upload)

        return await answer_prediction(context, body, parse)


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
