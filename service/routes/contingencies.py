"""The route that queues the contingency analysis of a grid."""

import hashlib
from typing import Any

from fastapi import APIRouter, Request

from lipclient import answers
from lipcore.models.power_flow import require_power_flow
from service.context import Context
from service.http.bodies import FORM, Body, UploadBody
from service.http.fields import CONTINGENCIES, NEW_FILES, SCREENING
from service.http.input_forms import InputForm
from service.http.uploads import Upload, read_upload
from service.prediction.grid import read_grid_request
from service.submitting import SubmissionDependency
from worker.jobs.kinds.contingencies import ContingencyJob

_INPUT = InputForm(CONTINGENCIES)

router = APIRouter(tags=["grids"])


@router.post("/contingencies", status_code=202, response_model=answers.Job, openapi_extra=_INPUT.openapi)
async def contingencies(submission: SubmissionDependency, body: UploadBody, request: Request) -> Any:
    """Queue a job that checks a grid's limits under each outage, with a `power_flow` model. The input is as for
    `POST /predict`.

    The case's impedances are taken as exact, and one slack takes up every imbalance. Generators' reactive limits, tap
    control and generator outages are left out.
    """
    context = submission.context
    query = _INPUT.read_query(request)
    upload = await read_upload(body, request.headers, NEW_FILES) if body.media_type == FORM else None
    identity = await context.store(lambda: _identity(body, upload, query))
    return await submission.queue_planned(ContingencyJob(), identity, lambda: _plan(context, body, upload, query))


def _identity(body: Body, upload: Upload | None, query: dict[str, Any]) -> dict[str, Any]:
    """A form is known by its parts, since the boundary between them changes each time that it is sent."""
    if not (upload or query or body.is_npz):
        return body.json()
    files = upload.files if upload else {"body": body.content}
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return {"query": query, "files": hashes, "options": upload and upload.options}


def _plan(context: Context, body: Body, upload: Upload | None, query: dict[str, Any]) -> dict[str, Any]:
    form, warnings = _INPUT.read(body, upload, query)
    model_id = context.models.resolve(form["model"])
    model = context.model(model_id)
    require_power_flow(model, "A contingency analysis")
    planned: dict[str, Any] = {"model": model_id}
    if upload or form.keys() - {"model", "dataset", *SCREENING}:
        planned["input"], form = read_grid_request(context, model, form, upload, warnings)
    elif "dataset" in form:
        planned["dataset"] = form["dataset"]
    options = {name: form[name] for name in SCREENING if name in form}
    return ContingencyJob().plan(planned | options, context, context.settings)
