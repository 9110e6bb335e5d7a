"""Jobs on a real stack while its processes are killed at random. Exits 1 if a job is lost or a model is wrong."""

import argparse
import json
import random
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil
import torch

from benchmarks.common import print_header, print_row
from benchmarks.processes import map_living
from benchmarks.stack import Stack, temporary_stack, wait_for
from lipclient import checker
from lipcore import Options, fit
from lipcore.models.storage import to_bytes

GRAPH = json.loads((Path(__file__).parents[1] / "examples/roads.json").read_text())
ROLES = ("A job's process", "A worker's supervisor", "A worker", "The API", "Redis")
SETTINGS = {"LIPSERVE_THREADS": "1", "LIPSERVE_CHECKPOINT_SECONDS": "0.5", "LIPSERVE_LOG_LEVEL": "error"}


@dataclass(frozen=True)
class Kill:
    role: str
    time: float
    job: str | None = None
    attempt: int = 0


def ask(stack: Stack, method: str, path: str, **more: Any) -> httpx.Response:
    """As a careful client would: again, until the service is there."""

    def answer() -> httpx.Response | None:
        with suppress(httpx.TransportError):
            response = stack.http.request(method, path, **more)
            return None if response.status_code == httpx.codes.SERVICE_UNAVAILABLE else response.raise_for_status()
        return None

    return wait_for(answer, seconds=300)


def try_to_kill(stack: Stack, role: str, chance: random.Random) -> Kill | None:
    """Of the workers, only a busy one is taken. A supervisor's hold names its job."""
    with suppress(psutil.Error, IndexError):
        if role in ("The API", "Redis"):
            (stack.redis_processes() if role == "Redis" else stack.processes("service.server"))[0].kill()
            return Kill(role, time.time())
        open_files = map_living(psutil.Process.open_files, stack.processes("worker.app"))
        holds = [(p, Path(f.path)) for p, files in open_files.items() for f in files if "/holds/" in f.path]
        supervisor, hold = chance.choice([(p, hold) for p, hold in holds if p.ppid() != stack.process.pid])
        runner = supervisor.children()[0].children()[0]  # Between the two is the fork server.
        (runner, supervisor, psutil.Process(supervisor.ppid()))[ROLES.index(role)].kill()
        return Kill(role, time.time(), hold.stem, int(hold.suffix[1:]))
    return None


def kill_at_random(stack: Stack, arguments: argparse.Namespace, done: threading.Event) -> list[Kill]:
    chance = random.Random(arguments.seed)
    order = [role for _ in range(arguments.rounds) for role in chance.sample(ROLES, len(ROLES))]
    kills = []
    for role, pause in [(role, chance.uniform(0, 2 * arguments.pause)) for role in order]:
        while not done.wait(pause):
            if kill := try_to_kill(stack, role, chance):
                kills.append(kill)
                break
            pause = 0.1
    return kills


def events(stack: Stack, job: str) -> Iterator[tuple[float, dict[str, Any]]]:
    """An event's id starts with Redis's clock, in milliseconds."""
    for block in ask(stack, "GET", f"/jobs/{job}/events").text.split("\n\n"):
        fields = dict(line.split(": ", 1) for line in block.splitlines())
        if "data" in fields:
            yield int(fields["id"].partition("-")[0]) / 1000, json.loads(fields["data"])


def recovery(stack: Stack, kill: Kill) -> tuple[float, float] | None:
    """Seconds until the job was running again, and until it next reported. None if it had no further attempt."""
    later = events(stack, kill.job) if kill.job else iter(())
    for running, event in later:
        if event.get("attempts") == kill.attempt + 1:
            working = next(moment for moment, one in later if "progress" in one)
            return running - kill.time, working - kill.time
    return None


def faults(stack: Stack, requests: list[dict[str, Any]], jobs: list[dict[str, Any]]) -> Iterator[str]:
    """A job that was killed three times may fail, with that reason. An interrupted one must match a plain run."""
    models = ask(stack, "GET", "/models?limit=1000").json()["items"]
    stored = Counter((label["name"], model["id"]) for model in models for label in model["names"] or [{"name": None}])
    promised = Counter((job["result"]["name"], job["result"]["model"]) for job in jobs if job["result"])
    if stored != promised:
        yield f"The stored models and the jobs' results differ: {(stored - promised) + (promised - stored)}"
    if len(ask(stack, "GET", "/jobs?limit=1000").json()["items"]) != len(requests):
        yield "A request made two jobs."
    for options, job in zip(requests, jobs, strict=True):
        if job["status"] != "succeeded":
            if "3 times" not in job["error"]:
                yield f"{job['id']} failed: {job['error']}"
            continue
        model = job["result"]["model"]
        weights = ask(stack, "GET", f"/models/{model}/weights").content
        checker.check(ask(stack, "GET", f"/certificate/{model}").content, weights)
        if job["attempts"] > 1 and weights != to_bytes(fit(GRAPH, Options(**options))):
            yield f"{job['id']} has other weights than an uninterrupted run."


def without_redis(stack: Stack, dataset: str, model: str) -> str:
    """A frozen Redis is the slow case: it accepts a connection and never answers."""
    (redis,) = stack.redis_processes()
    redis.suspend()
    try:
        refusal = stack.http.post("/train", json={"dataset": dataset})
        others = [stack.http.post("/predict", json={"model": model}), stack.http.get(f"/certificate/{model}")]
    finally:
        redis.resume()
    return (
        f"With Redis frozen, /train answered {refusal.status_code} in {refusal.elapsed.total_seconds():.2f} s, "
        f"/predict {others[0].status_code} and /certificate {others[1].status_code}."
    )


def print_kills(stack: Stack, kills: list[Kill]) -> None:
    print_header("Killed", "Times", "Running again: median, s", "Worst", "Training again: median, s", "Worst")
    for role in ROLES:
        own = [kill for kill in kills if kill.role == role]
        columns = list(zip(*filter(None, (recovery(stack, kill) for kill in own)), strict=True))
        figures = [f"{pick(column):.1f}" for column in columns for pick in (statistics.median, max)]
        print_row([role, len(own), *(figures or [""] * 4)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100, help="at most 1000")
    parser.add_argument("--epochs", type=int, default=1500)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=100, help="the most times that each kind of process is killed")
    parser.add_argument("--pause", type=float, default=7, help="the mean seconds between kills")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    common = {"lipschitz_bound": 2, "input_scale": "standard", "epochs": arguments.epochs, "patience": arguments.epochs}
    requests = [common | {"seed": seed} for seed in range(arguments.jobs)]
    settings = SETTINGS | {"LIPSERVE_WORKERS": str(arguments.workers)}
    done = threading.Event()
    with (
        temporary_stack(settings) as stack,
        ThreadPoolExecutor(1) as pool,
    ):
        dataset = ask(stack, "POST", "/datasets", json=GRAPH).json()["id"]
        killing = pool.submit(kill_at_random, stack, arguments, done)

        def ended(path: str) -> Any:
            return wait_for(lambda: job if (job := ask(stack, "GET", path).json())["finished"] else None, seconds=300)

        try:
            paths: list[str] = []
            for number, options in enumerate(requests):
                body = options | {"dataset": dataset, "name": f"job-{number}"}
                key = {"Idempotency-Key": str(number)}
                paths.append(ask(stack, "POST", "/train", json=body, headers=key).headers["location"])
                if number >= 10:  # So that kills meet submissions from first to last.
                    ended(paths[-11])
            jobs = [ended(path) for path in paths]
        finally:
            done.set()
        print_kills(stack, killing.result())
        found = list(faults(stack, requests, jobs))
        results = [job["result"] for job in jobs if job["result"]]
        print(
            f"\n{len(jobs)} jobs: {len(results)} succeeded, {len(jobs) - len(results)} failed with a reason, "
            f"{sum(job['attempts'] > 1 for job in jobs)} were interrupted. {len(found)} faults."
        )
        print(without_redis(stack, dataset, results[0]["model"]))
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
