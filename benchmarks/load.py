"""Over HTTP, on a fresh stack: many clients predict without a pause while a job trains.

The clients go round four kinds of request. A request is an error unless it gets a 200 with the same bytes as it got
from the idle service. The API's resident size is sampled five times a second. It exits 1 on any error.
"""

import io
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle, islice, pairwise
from typing import Any

import httpx
import numpy as np

from benchmarks.common import parser, print_header, print_row, start
from benchmarks.stack import Stack, temporary_stack, wait_for

SERVED = {"lipschitz_bound": 10, "input_scale": "standard", "epochs": 50}
ENDLESS = {"lipschitz_bound": 10, "input_scale": "standard", "epochs": 1_000_000, "patience": 1_000_000}
PERIODS = 6

_PICKED = list(range(10))
_SAMPLE_SECONDS = 0.2


@dataclass(frozen=True)
class Call:
    path: str
    content: bytes
    headers: dict[str, str]

    def send(self, http: httpx.Client) -> httpx.Response:
        return http.post(self.path, content=self.content, headers=self.headers)


@dataclass(frozen=True)
class Outcome:
    ended: float
    seconds: float
    error: str | None


def _calls(model: str, x: Any) -> list[Call]:
    """A few stored nodes; the same with intervals; and new readings for every node, as an npz and as a tensor."""
    file = io.BytesIO()
    raw = x.astype("<f4").tobytes()
    np.savez(file, x=x)
    stored = {"model": model, "nodes": _PICKED}
    tensor = {"name": "x", "shape": x.shape, "datatype": "FP32", "parameters": {"binary_data_size": len(raw)}}
    head = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    return [
        Call("/predict", json.dumps(stored).encode(), {}),
        Call("/predict", json.dumps(stored | {"tolerance": {"l2": 1}}).encode(), {}),
        Call(f"/predict?model={model}", file.getvalue(), {}),
        Call(f"/v2/models/{model}/infer", head + raw, {"Inference-Header-Content-Length": str(len(head))}),
    ]


def _client(stack: Stack, calls: list[tuple[Call, bytes]], number: int, stop: threading.Event) -> list[Outcome]:
    outcomes = []
    with httpx.Client(base_url=stack.http.base_url, timeout=60, trust_env=False) as http:
        for call, expected in islice(cycle(calls), number, None):
            began = time.perf_counter()
            try:
                response = call.send(http)
                error = None if response.content == expected else f"status {response.status_code}, another answer"
            except httpx.TransportError as failure:
                error = type(failure).__name__
            outcomes.append(Outcome(ended := time.perf_counter(), ended - began, error))
            if stop.is_set():
                break
    return outcomes


def _load(
    stack: Stack, calls: list[Call], *, clients: int, seconds: float
) -> tuple[list[Outcome], list[tuple[float, int]]]:
    """Every request's outcome, and the API's resident bytes at each moment."""
    expected = [(call, call.send(stack.http).raise_for_status().content) for call in calls]
    (api,) = stack.processes("service.server")
    stop = threading.Event()
    samples = [(time.perf_counter(), api.memory_info().rss)]
    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(_client, stack, expected, number, stop) for number in range(clients)]
        try:
            while samples[-1][0] < samples[0][0] + seconds:
                time.sleep(_SAMPLE_SECONDS)
                samples.append((time.perf_counter(), api.memory_info().rss))
        finally:
            stop.set()
    return [outcome for client in running for outcome in client.result()], samples


def _print_periods(outcomes: list[Outcome], samples: list[tuple[float, int]]) -> None:
    """A request counts in the period when it ended, and those still open at the end count in the last."""
    print_header("Seconds", "Requests", "Errors", "Median, s", "Slowest, s", "API median, GB", "API peak, GB")
    periods = np.array_split(np.array(samples), min(PERIODS, len(samples)))
    ends = [-np.inf, *(period[-1, 0] for period in periods[:-1]), np.inf]
    for period, (low, high) in zip(periods, pairwise(ends), strict=True):
        ended = [outcome for outcome in outcomes if low < outcome.ended <= high]
        waits = [outcome.seconds for outcome in ended]
        print_row(
            [
                f"to {period[-1, 0] - samples[0][0]:.0f}",
                len(ended),
                sum(outcome.error is not None for outcome in ended),
                *(f"{pick(waits):.2f}" if waits else "" for pick in (np.median, np.max)),
                *(f"{pick(period[:, 1]) / 1e9:.2f}" for pick in (np.median, np.max)),
            ]
        )


def _submit(stack: Stack, **request: Any) -> str:
    return str(stack.http.post("/train", json=request).raise_for_status().json()["id"])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--clients", type=int, default=32)
    options.add_argument("--seconds", type=float, default=60)
    arguments = options.parse_args()
    file = start(arguments)
    threads = {"LIPSERVE_THREADS": str(arguments.threads)}
    with temporary_stack(threads) as stack:
        dataset = stack.http.post("/datasets", content=file.read_bytes()).raise_for_status().json()["id"]
        if not (served := stack.finished(_submit(stack, dataset=dataset, **SERVED), seconds=600))["result"]:
            raise SystemExit(served["error"])
        job = _submit(stack, dataset=dataset, **ENDLESS)
        before = wait_for(lambda: stack.job(job)["progress"])
        with np.load(file) as arrays:
            calls = _calls(served["result"]["model"], arrays["x"])
        outcomes, samples = _load(stack, calls, clients=arguments.clients, seconds=arguments.seconds)
        after = stack.job(job)
        stack.http.post(f"/jobs/{job}/cancel")
    _print_periods(outcomes, samples)
    errors = Counter(outcome.error for outcome in outcomes if outcome.error)
    print(f"\n{len(outcomes)} requests, {errors.total()} errors. The API began at {samples[0][1] / 1e9:.2f} GB.")
    if (after["status"], after["attempts"]) != ("running", 1):
        raise SystemExit(f"The job did not train throughout: it is {after['status']}, in attempt {after['attempts']}.")
    print(f"The job trained for {after['progress']['epoch'] - before['epoch']} epochs meanwhile.")
    if errors:
        raise SystemExit(f"Errors: {dict(errors)}")


if __name__ == "__main__":
    main()
