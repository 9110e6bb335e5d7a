"""Attack jobs are checked here, and run in a worker."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from lipclient import answers
from lipcore import AttackOptions, InputError
from lipcore.attacks.plan import plan_attack
from service.context import Context, Shared
from service.http.bodies import NPZ, RequestBody
from service.http.fields import ATTACK, ATTACK_OPTIONS, read_form
from service.limits import admission
from service.submitting import Submitting
from worker.errors import ConflictError, NotFoundError
from worker.jobs.store import Claim

router = APIRouter(tags=["attacks"])


@router.post("/attack", status_code=202, response_model=answers.Job)
async def attack(submission: Submitting, body: RequestBody) -> Any:
    """Queue a job that finds, for each budget, a score that is proven and one that an attack reached."""
    return await submission.queue("attack", body, _check)


def _check(document: dict[str, Any], context: Context) -> dict[str, Any]:
    form = read_form(ATTACK, document)
    if "model" not in form:
        raise InputError("The request names no model. Add model: an id, a name, or name:version.")
    given = {name: value for name, value in form.items() if name in ATTACK_OPTIONS}
    options = AttackOptions.from_mapping(given)
    model = context.models.resolve(form["model"])
    dataset = form.get("dataset") or context.dataset_of(model)
    admission.check_attack(plan_attack(context.model(model), context.graph(dataset), options), context.settings)
    return {"model": model, "dataset": dataset, "options": given}


@router.get("/jobs/{id}/perturbations", response_class=Response, responses={200: {"content": {NPZ: {}}}})
def get_perturbations(id: str, context: Shared) -> Response:
    """An npz whose `delta` is `[budgets, N, F]`, in raw units. `x + delta[i]` gives row i of the curve.

    For snapshots, `delta` has one more axis for those in `snapshots`, and for a forecast another for the window.
    """
    job = context.jobs.get(id)
    if job["kind"] != "attack":
        raise NotFoundError(f"The job {id} trains a model, so it has no perturbations. Use a job from POST /attack.")
    if job["status"] != "succeeded":
        raise ConflictError(f"The job {id} is {job['status']}. Only an attack that succeeded has perturbations.")
    path = context.perturbations.path(Claim(id, job["attempts"]))
    if not path.exists():
        raise NotFoundError(f"The perturbations of the job {id} are gone from the data folder. Run the attack again.")
    return FileResponse(path, media_type=NPZ, filename=f"{id}.npz")
