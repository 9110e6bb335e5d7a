"""Real processes for tests."""

import json
import subprocess
from contextlib import contextmanager, suppress

import psutil
import redis
from typer.testing import CliRunner

from benchmarks.processes import filter_living
from benchmarks.stack import wait_for
from lipclient import cli
from service.launcher.local_redis import find_server, server_command, socket_path
from worker.jobs.runner import run_job

FOREVER = {"lipschitz_bound": 1, "epochs": 1_000_000, "patience": 1_000_000}
"""Training options for a job that runs until it is stopped."""


@contextmanager
def running(arguments, **options):
    with subprocess.Popen(arguments, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def answers_ping(url):
    with suppress(redis.RedisError):
        return redis.Redis.from_url(url).ping()


@contextmanager
def running_redis(folder):
    with socket_path(folder) as socket, running(server_command(find_server(), folder, socket)):
        wait_for(lambda: answers_ping(f"unix://{socket}"))
        yield f"unix://{socket}"


def is_gone(process):
    return not filter_living(lambda one: one.status() != psutil.STATUS_ZOMBIE, [process])


def submit(stack, **request):
    response = stack.http.post("/train", json=request)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def train(stack, **request):
    job = stack.finished(submit(stack, **request))
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def work_on(client, response):
    """Runs, in this process, the job that an API without a worker has accepted. Gives its id."""
    assert response.status_code == 202, response.text
    context = client.app.state.context
    job = response.json()["id"]
    run_job(context.settings, context.folder, context.jobs, context.jobs.claim(job))
    return job


def command(*arguments):
    """Runs `lipserve` in this process."""
    return CliRunner().invoke(cli.app, list(map(str, arguments)))


def under_way(stack, job, attempt=1):
    return wait_for(lambda: (now := stack.job(job))["attempts"] == attempt and now["progress"])


def first_epoch(stack, job, attempt):
    """The epoch of that attempt's first report."""
    with stack.http.stream("GET", f"/jobs/{job}/events") as stream:
        events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        next(event for event in events if event.get("attempts") == attempt)
        return next(event["progress"]["epoch"] for event in events if "progress" in event)


def refused(response, status, *words):
    """Checks a problem document."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert [word for word in words if word not in problem["detail"]] == [], problem["detail"]
