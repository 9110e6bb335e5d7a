"""Training jobs are checked here, and run in a worker."""

from typing import Any

from fastapi import APIRouter

from lipclient import answers
from lipcore import InputError, Options, read_graph
from service.context import Context
from service.http.bodies import RequestBody
from service.http.fields import OPTIONS, TRAIN, read_form
from service.limits import admission
from service.submitting import Submitting
from worker.jobs.kinds.train import plan_for

router = APIRouter(tags=["training"])


@router.post("/train", status_code=202, response_model=answers.Job)
async def train(submission: Submitting, body: RequestBody) -> Any:
    """Queue a training job. Whatever can be known to fail is refused first."""
    return await submission.queue("train", body, _check)


def _check(document: dict[str, Any], context: Context) -> dict[str, Any]:
    form = read_form(TRAIN, document)
    given = {name: value for name, value in form.items() if name in OPTIONS}
    model = context.models.resolve(form["init"]) if "init" in form else None
    if model is None:
        Options.from_mapping(given)
    name, promote = context.naming(form)
    if "graph" not in form and "dataset" not in form:
        if model is None:
            raise InputError("There is nothing to train on. Send dataset (an id from POST /datasets) or graph.")
        form["dataset"] = context.dataset_of(model)
    graph = read_graph(form["graph"]) if "graph" in form else context.graph(form["dataset"])
    admission.check_training(plan_for(graph, given, context.model(model) if model else None), context.settings)
    dataset = form.get("dataset") or context.datasets.add(graph)["id"]
    request = {"dataset": dataset, "options": given, "name": name, "promote": promote}
    return request | ({"model": model} if model else {})
