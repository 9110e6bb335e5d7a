"""Whether the service is alive, whether it can take work, and its metrics."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from lipclient import answers
from service.context import TeamContext
from service.feeds.gauges import FeedCollector
from service.http.problems import unavailable

router = APIRouter(tags=["health"])


@router.get("/healthz", response_model=answers.Health)
async def alive() -> Any:
    """Answers while the API's process runs."""
    return {"status": "ok"}


@router.get("/readyz", response_model=answers.Readiness)
def ready(context: TeamContext) -> Any:
    """Answers 200 if Redis and at least one worker answer, and 503 otherwise. It lists each worker's device."""
    if workers := context.jobs.worker_devices():
        # This route needs no key, so it does not tell the names of hosts.
        devices = [
            {"worker": name.partition("@")[0], **(asdict(device) if device else {})} for name, device in workers.items()
        ]
        return {"status": "ok", "workers": len(workers), "devices": devices}
    return unavailable("No worker answers. Start `lipserve worker` with the same Redis and data folder.")


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(context: TeamContext) -> Response:
    """Latency, queue depth, job outcomes and live workers, over all teams, and the gauges of this team's feeds."""
    return Response(context.metrics.text() + generate_latest(FeedCollector(context)), media_type=CONTENT_TYPE_LATEST)
