"""The route that imports a model."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from starlette.datastructures import Headers

from lipclient import answers
from lipcore import InputError
from lipcore.errors import unknown_name
from lipcore.inference.inputs import unread_weights
from service.context import Caller, Context, TeamContext
from service.http.bodies import FORM, Body, UploadBody
from service.http.fields import IMPORT, read_form
from service.http.query import read_query_value
from service.http.uploads import parse_form, read_description, read_model
from service.limits import admission
from worker.promotion import plain_promotion, with_promotion
from worker.storage.models import summary

_Field = Annotated[str | None, Query(description="For a body that is the file itself: the form's field of this name.")]

router = APIRouter(tags=["models"])


@router.post("/models", status_code=201, response_model=answers.Model)
async def import_model(
    body: UploadBody,
    request: Request,
    response: Response,
    context: TeamContext,
    caller: Caller,
    description: _Field = None,
    dataset: _Field = None,
    name: _Field = None,
    promote: _Field = None,
) -> Any:
    """Import and certify a safetensors file: one from lipserve, or a PyG `state_dict` with a description."""
    query = {"description": description, "dataset": dataset, "name": name, "promote": promote}
    parts = [(key, text.encode()) for key, text in query.items() if text is not None]
    parts += await _form_parts(body, request.headers) if body.media_type == FORM else [("weights", body.content)]
    described = await context.store(lambda: _store(context, _read_parts(parts, context), caller))
    response.headers["Location"] = f"/models/{described['id']}"
    return described


async def _form_parts(body: Body, headers: Headers) -> list[tuple[str, bytes]]:
    form = await parse_form(body, headers)
    try:
        return [(k, v.encode() if isinstance(v, str) else await v.read()) for k, v in form.multi_items()]
    finally:
        await form.close()


def _read_parts(parts: list[tuple[str, bytes]], context: Context) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for name, content in parts:
        if name not in IMPORT:
            raise unknown_name("field", name, IMPORT)
        if name in document:
            raise InputError(f"{name} is given twice. Give it once.")
        if name == "weights":
            document[name] = content or None
        elif name == "description":
            document[name] = read_description(content, context.settings)
        else:
            text = content.decode("utf-8-sig", "replace").strip() or None
            document[name] = read_query_value(text) if name == "promote" else text
    form = read_form(IMPORT, document)
    if "weights" not in form:
        raise InputError("There is no weights file. With curl: -F weights=@FILE, or --data-binary @FILE.")
    return form


def _store(context: Context, form: dict[str, Any], caller: str | None) -> dict[str, Any]:
    name, promote = context.models.read_naming(form)
    dataset = context.datasets.resolve(form["dataset"]) if "dataset" in form else None
    content = form["weights"]
    model = read_model(content, form.get("description"), context.settings)
    graph = context.graph(dataset) if dataset else None
    with admission.importing(model, graph, context.settings):
        certificate = context.certify_import(model, dataset)
    record: dict[str, Any] = summary(model, certificate, dataset) | {"imported": True}
    if graph is not None:
        record["warnings"] = [*record["warnings"], *unread_weights(model, graph)]
    if dataset is None and isinstance(certificate.graphs, float) and certificate.case_sha256 is None:
        covers_undirected = model.options.aggregation == "sym_in" and certificate.row_sum is None
        warning = (
            f"With no dataset, the certificate covers only operators with a norm of at most {certificate.graphs:g}"
            + (", as on every undirected graph. " if covers_undirected else ", which your graph may pass. ")
            + "Each prediction has the bound for its own graph. Import it with dataset to certify it on that."
        )
        record |= {"warnings": [warning], "lipschitz_bound": certificate.lipschitz_bound if covers_undirected else None}
    try:
        unnamed: dict[str, Any] = {"id": "", "created": "", "names": [], "name": None, "version": None, "current": None}
        answers.Model.model_validate({**record, **unnamed}).model_dump_json()
        json.dumps(record, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"The file's record of its training is damaged ({str(error)[:120]}). Send the file as lipserve wrote it."
        ) from None
    previous = context.models.names.current(name) if name else None
    stored = context.models.describe(context.models.add(model, record, name=name, promote=bool(promote), by=caller))
    if promote:
        stored = with_promotion(stored, plain_promotion(context, previous, stored["id"]))
    if dataset not in (None, stored["dataset"]):
        stored["warnings"].append(f"This model was already here, and keeps its data set {stored['dataset']}.")
    return stored
