"""The route that queues a training job."""

from typing import Any

from fastapi import APIRouter

from lipclient import answers
from service.http.bodies import RequestBody
from service.http.fields import TRAIN
from service.submitting import SubmissionDependency
from worker.jobs.kinds.train import TrainingJob

router = APIRouter(tags=["training"])


@router.post("/train", status_code=202, response_model=answers.Job)
async def train(submission: SubmissionDependency, body: RequestBody) -> Any:
    """Queue a training job. Whatever can be known to fail is refused first."""
    return await submission.queue(TrainingJob(), TRAIN, body)
