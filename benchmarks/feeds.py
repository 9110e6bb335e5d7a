"""Feeds: what a poll costs, whether kills lose one, the memory over a year, and how the band follows a drift."""

import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.common import parser, print_header, print_row, start
from benchmarks.stack import Stack, temporary_stack, wait_for
from lipcore import Feed, Graph, Model, Options, fit, predict, read_files, split_of
from lipcore.graph.arrays import Array
from lipcore.models.model import sealed
from lipcore.models.storage import to_bytes

REQUEST = {"tolerance": {"absolute": 2}, "limits": {"min": 35}}
POLLS_PER_DAY = 288
PARTS = ("cost", "kills", "memory", "drift")


def time_of(step: int) -> str:
    return (datetime(2012, 3, 1) + timedelta(minutes=5 * step)).isoformat()


def poll_of(graph: Graph, step: int) -> dict[str, Any]:
    speeds = graph.x[step % graph.snapshots, :, 0].tolist()
    return {"time": time_of(step), "readings": dict(zip(graph.node_ids or (), speeds, strict=True))}


def part_of(graph: Graph, x: Array, first: int) -> Graph:
    return replace(graph, x=x, timestamps=tuple(time_of(first + step) for step in range(len(x))))


def print_cost(stack: Stack, graph: Graph, rounds: int) -> None:
    """The two take turns on the same windows, and their bodies are written beforehand."""
    stack.http.put("/feeds/cost", json={"model": "traffic", **REQUEST}).raise_for_status()
    times: list[list[float]] = [[], []]
    for step in range(rounds + 24):
        window = range(step - 11, step + 1)
        plain = {"model": "traffic", "x": graph.x[window].tolist(), "timestamps": list(map(time_of, window)), **REQUEST}
        bodies = {"/feeds/cost/readings": json.dumps(poll_of(graph, step)), "/predict": json.dumps(plain)}
        for taken, (path, body) in zip(times, bodies.items(), strict=True):
            began = time.perf_counter()
            stack.http.post(path, content=body).raise_for_status()
            taken.append(time.perf_counter() - began)
    poll, forecast = (median(taken[24:]) for taken in times)
    print(
        f"A poll takes {poll / forecast:.2f} times as long as a forecast ({1e3 * poll:.1f} / {1e3 * forecast:.1f} ms)."
    )


def print_kills(stack: Stack, graph: Graph, feeds: int, polls: int) -> None:
    """A poll that got no answer is not sent again, so a feed may hold more than were accepted, but never fewer."""
    names = [f"/feeds/kills-{index}" for index in range(feeds)]
    for name in names:
        stack.http.put(name, json={"model": "traffic", **REQUEST}).raise_for_status()
    done = threading.Event()
    kills = {"API": 0, "Redis": 0}

    def kill() -> None:
        chance = random.Random(0)
        while not done.is_set():
            for role, victims in (("API", stack.processes("service.server")), ("Redis", stack.redis_processes())):
                with suppress(psutil.NoSuchProcess, IndexError):
                    victims[-1].kill()
                    kills[role] += 1
            done.wait(1)
            wait_for(stack.is_ready)
            done.wait(chance.uniform(0.5, 4))

    def replay(name: str) -> list[int]:
        accepted = []
        with httpx.Client(base_url=stack.http.base_url, timeout=120, trust_env=False) as http:
            for step in range(polls):
                try:
                    accepted += [step] * http.post(f"{name}/readings", json=poll_of(graph, step)).is_success
                except httpx.TransportError:
                    wait_for(lambda: time.sleep(1) or stack.is_ready())  # type: ignore[func-returns-value]
        return accepted

    with ThreadPoolExecutor(feeds + 1) as pool:
        replays = [pool.submit(replay, name) for name in names]
        killer = pool.submit(kill)
        accepted = [one.result() for one in replays]
        done.set()
        killer.result()
    lost = 0
    for name, steps in zip(names, accepted, strict=True):
        before = stack.http.get(name).raise_for_status().json()["polls"]
        again = stack.http.post(f"{name}/readings", json=[poll_of(graph, step) for step in steps or [0]]).json()
        lost += again["polls"] - before - (not steps and not before)
    print(
        f"{feeds} feeds accepted {sum(map(len, accepted))} of {feeds * polls} polls through {kills['API']} kills of "
        f"the API and {kills['Redis']} of Redis, and lost {lost}."
    )


def print_memory(stack: Stack, graph: Graph, days: int) -> None:
    """Each request has a day of polls."""
    feed = stack.http.put("/feeds/year", json={"model": "traffic", **REQUEST}).raise_for_status().json()
    print_header("Days", "Polls", "The API's memory (MB)", "The feed's files (MB)")
    for day in range(days):
        steps = range(day * POLLS_PER_DAY, (day + 1) * POLLS_PER_DAY)
        table = {"x": graph.x[np.array(steps) % graph.snapshots].tolist(), "timestamps": list(map(time_of, steps))}
        state = stack.http.post("/feeds/year/readings", json=table).raise_for_status().json()
        if day + 1 in (1, 7, 30, 90, 180, days):
            memory = stack.processes("service.server")[-1].memory_info().rss
            files = sum(path.stat().st_size for path in (stack.data_dir / "feeds" / feed["id"]).iterdir())
            print_row([day + 1, state["polls"], f"{memory / 1e6:.0f}", f"{files / 1e6:.0f}"])


def print_drift(model: Model, graph: Graph, part: str) -> None:
    """All speeds drop by a fifth after the first six hours of that part. Each row covers the next six hours."""
    first = int(split_of(model, graph)[part][0])
    hours = POLLS_PER_DAY // 4
    x = graph.x[first : first + 5 * hours].astype(np.float64)
    x[hours:] *= 0.8
    series = part_of(graph, x, first)
    feed = Feed(model, graph)
    served = {step: feed.add(time_of(first + step), x[step]).prediction for step in range(len(x))}
    bands: dict[str, Callable[[int], Any]] = {
        "adapted": served.__getitem__,
        "fixed": lambda step: predict(model, series, snapshot=step),
    }
    print_header("Hours after the drop", "The adapted band holds", "Its width", "The fixed band holds", "Its width")
    for begin in range(hours, len(x), hours):
        steps = range(begin, min(begin + hours, len(x) - model.network.outputs))
        cells = [cell for answer in bands.values() for cell in _held_and_width(map(answer, steps), x, steps)]
        print_row([f"{6 * begin // hours - 6} to {6 * begin // hours}", *cells])


def _held_and_width(answers: Iterator[Any], x: Array, steps: range) -> tuple[str, str]:
    lower, upper = np.array([(one.statistical.lower, one.statistical.upper) for one in answers]).swapaxes(0, 1)
    truth = np.array([x[step + 1 : step + 1 + lower.shape[-1], :, 0].T for step in steps])
    return f"{((lower <= truth) & (truth <= upper)).mean():.1%}", f"{(upper - lower).mean():.1f}"


def main() -> None:
    options = parser(__doc__, dataset="traffic-la")
    options.add_argument("--series", default="los_speed.csv", help="the readings, in the data set's folder")
    options.add_argument("--edges", default="los_adj.csv", help="the graph, in the same folder")
    options.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options.add_argument("--part", default="test", choices=["validation", "test"], help="where the drift begins")
    options.add_argument("--epochs", type=int, help="fewer, for a quick trial")
    options.add_argument("--rounds", type=int, default=300, help="of the polls that are timed")
    options.add_argument("--feeds", type=int, default=100, help="that are replayed at once")
    options.add_argument("--polls", type=int, default=40, help="for each of those")
    options.add_argument("--days", type=int, default=365)
    arguments = options.parse_args()
    folder = start(arguments).with_suffix("")
    graph = read_files(series=folder / arguments.series, edges=folder / arguments.edges)
    graph = part_of(graph, graph.x, 0)
    model = sealed(fit(graph, Options(lipschitz_bound=2, epochs=arguments.epochs)))
    if "drift" in arguments.only:
        print_drift(model, graph, arguments.part)
    if set(arguments.only) == {"drift"}:
        return
    document = {name: getattr(graph, name) for name in ("node_ids", "timestamps")}
    arrays = {"x": graph.x, "edge_index": graph.edges.index, "edge_weight": graph.edges.weight}
    document |= {name: array.tolist() for name, array in arrays.items()}
    settings = {"LIPSERVE_THREADS": str(arguments.threads)}
    with temporary_stack(settings) as stack:
        dataset = stack.http.post("/datasets", json=document).raise_for_status().json()["id"]
        stack.http.post(
            "/models", params={"name": "traffic", "dataset": dataset}, content=to_bytes(model)
        ).raise_for_status()
        if "cost" in arguments.only:
            print_cost(stack, graph, arguments.rounds)
        if "memory" in arguments.only:
            print_memory(stack, graph, arguments.days)
        if "kills" in arguments.only:
            print_kills(stack, graph, arguments.feeds, arguments.polls)


if __name__ == "__main__":
    main()
