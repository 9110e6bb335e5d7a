"""The routes that queue an evaluation job and read the predictions that it kept."""

import hashlib
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from lipclient import answers
from lipcore.errors import InputError, show
from service.context import Context, TeamContext
from service.http.bodies import FORM, Body, UploadBody
from service.http.fields import EVALUATE, EVALUATION_FILES, read_form
from service.http.uploads import Upload, read_upload
from service.prediction.files import with_node_limits
from service.submitting import SubmissionDependency
from worker.errors import ConflictError, NotFoundError
from worker.jobs.kinds.evaluate import EvaluationJob
from worker.jobs.lease import Lease
from worker.storage.series import StoredSeries

_Node = Annotated[str | None, Query(description="An id, or a position where there are no ids. By default the first.")]

router = APIRouter(tags=["evaluation"])


@router.post("/evaluate", status_code=202, response_model=answers.Job)
async def evaluate(submission: SubmissionDependency, body: UploadBody, request: Request) -> Any:
    """Queue a job that scores several models and the simple baselines on the same labels."""
    if body.media_type != FORM:
        return await submission.queue(EvaluationJob(), EVALUATE, body)
    upload = await read_upload(body, request.headers, EVALUATION_FILES)
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in upload.files.items()}
    return await submission.queue_planned(EvaluationJob(), hashes, lambda: _plan(submission.context, body, upload))


def _plan(context: Context, body: Body, upload: Upload) -> dict[str, Any]:
    """For a form, whose table of limits is read for the first model."""
    if "document" not in upload.files:
        raise InputError("The form has no document. Send the request's JSON as that file, beside limits.")
    form = read_form(EVALUATE, replace(body, content=upload.files["document"], media_type="").job_request())
    warnings: list[str] = []
    if "limits" in upload.files and form.get("models") and "dataset" in form:
        model = context.model(context.models.resolve(form["models"][0]))
        ids = dict.fromkeys([*(model.node_ids or ()), *(context.graph(form["dataset"]).node_ids or ())])
        form["limits"], warnings = with_node_limits(form.get("limits"), upload, ids, model.output_names or ())
    return EvaluationJob().plan(form, context, context.settings) | {"warnings": warnings}


@router.get("/jobs/{id}/series", response_model=answers.Series)
def get_series(id: str, context: TeamContext, node: _Node = None) -> Any:
    """An evaluation's predictions for one node over time, beside the truth."""
    job = context.jobs.get(id)
    if job["kind"] == EvaluationJob.name and job["status"] != "succeeded":
        raise ConflictError(f"The job {id} is {job['status']}. Only an evaluation that succeeded has a series.")
    if job["kind"] != EvaluationJob.name or not job["result"]["series"]:
        raise NotFoundError(f"The job {id} has no series. That takes an evaluation of numbers on several snapshots.")
    try:
        series = StoredSeries(context.folder).of_node(Lease(id, job["attempts"]), node)
    except FileNotFoundError:
        raise NotFoundError(f"The series of the job {id} is gone from the data folder. Evaluate again.") from None
    if series is None:
        raise NotFoundError(f"The job {id} did not score the node {show(node)}. Its per_node lists those that it did.")
    return series
