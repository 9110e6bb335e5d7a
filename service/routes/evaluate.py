"""The routes that queue an evaluation job and read the predictions that it kept."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from lipclient import answers
from lipcore.errors import show
from service.context import TeamContext
from service.http.bodies import RequestBody
from service.http.fields import EVALUATE
from service.submitting import SubmissionDependency
from worker.errors import ConflictError, NotFoundError
from worker.jobs.kinds.evaluate import EvaluationJob
from worker.jobs.lease import Lease
from worker.storage.series import StoredSeries

router = APIRouter(tags=["evaluation"])


@router.post("/evaluate", status_code=202, response_model=answers.Job)
async def evaluate(submission: SubmissionDependency, body: RequestBody) -> Any:
    """Queue a job that scores several models and the simple baselines on the same labels."""
    return await submission.queue(EvaluationJob(), EVALUATE, body)


@router.get("/jobs/{id}/series", response_model=answers.Series)
def get_series(
    id: str,
    node: Annotated[str, Query(description="An id, or a position where there are no ids.")],
    context: TeamContext,
) -> Any:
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
