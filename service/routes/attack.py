"""The routes that queue an attack job and download its perturbations."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from lipclient import answers
from service.context import TeamContext
from service.http.bodies import NPZ, RequestBody
from service.http.fields import ATTACK
from service.submitting import SubmissionDependency
from worker.errors import ConflictError, NotFoundError
from worker.jobs.kinds import JOB_KINDS
from worker.jobs.kinds.attack import AttackJob
from worker.jobs.lease import Lease

router = APIRouter(tags=["attacks"])


@router.post("/attack", status_code=202, response_model=answers.Job)
async def attack(submission: SubmissionDependency, body: RequestBody) -> Any:
    """Queue a job that finds, for each budget, a score that is proven and one that an attack reached."""
    return await submission.queue(AttackJob(), ATTACK, body)


@router.get("/jobs/{id}/perturbations", response_class=Response, responses={200: {"content": {NPZ: {}}}})
def get_perturbations(id: str, context: TeamContext) -> Response:
    """An npz whose `delta` is `[budgets, N, F]`, in raw units. `x + delta[i]` gives row i of the curve.

    For snapshots, `delta` has one more axis for those in `snapshots`, and for a forecast another for the window.
    """
    job = context.jobs.get(id)
    kind = JOB_KINDS[job["kind"]]
    if not kind.has_perturbations:
        raise NotFoundError(
            f"The job {id} {kind.verb_phrase}, so it has no perturbations. Use a job from POST /attack."
        )
    if job["status"] != "succeeded":
        raise ConflictError(f"The job {id} is {job['status']}. Only an attack that succeeded has perturbations.")
    path = context.perturbations.path(Lease(id, job["attempts"]))
    if not path.exists():
        raise NotFoundError(f"The perturbations of the job {id} are gone from the data folder. Run the attack again.")
    return FileResponse(path, media_type=NPZ, filename=f"{id}.npz")
