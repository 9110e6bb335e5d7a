"""The routes that queue the contingency analysis of a grid, and download its rows."""

import hashlib
from typing import Any

from fastapi import APIRouter, Request, Response

from lipclient import answers
from lipclient.answers.grids import ContingencyResult
from lipclient.commands.output import as_csv
from lipcore.models.power_flow import require_power_flow
from service.context import Context, TeamContext
from service.http.bodies import FORM, Body, UploadBody
from service.http.fields import CONTINGENCIES, NEW_FILES, SCREENING
from service.http.input_forms import InputForm
from service.http.query import check_query
from service.http.uploads import Upload, read_upload
from service.prediction.grid import read_grid_request
from service.submitting import SubmissionDependency
from worker.errors import ConflictError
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


@router.get("/jobs/{id}/rows", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def get_rows(id: str, context: TeamContext, request: Request) -> Response:
    """The rows of a contingency analysis as CSV, with the columns of `lipserve contingencies --csv`."""
    check_query(request.query_params, ())
    job = context.tickets.get(id)
    if job["kind"] != ContingencyJob.name or job["status"] != "succeeded":
        raise ConflictError(f"The job {id} has no rows. Only one from POST /contingencies that succeeded has them.")
    text = as_csv(ContingencyResult.model_validate(job["result"]).columns())
    # Without a byte order mark, a spreadsheet reads UTF-8 as another encoding.
    content = text.encode("utf-8" if text.isascii() else "utf-8-sig")
    return Response(content, media_type="text/csv", headers={"Content-Disposition": f'attachment; filename="{id}.csv"'})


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
