"""Over HTTP, on a fresh stack: the time from POST /train to a first prediction, and the worker's peak memory.

The memory is the sum of the resident sizes of all the worker's processes, sampled 20 times a second, so
pages that they share count more than once.
"""

import time
from pathlib import Path
from typing import Any

from benchmarks.common import parser, print_header, print_row, start
from benchmarks.processes import resident_bytes
from benchmarks.stack import Stack, temporary_stack

REQUESTS: dict[str, dict[str, Any]] = {
    "Bound 10": {"lipschitz_bound": 10, "input_scale": "standard"},
    "Bound 3, orthogonal": {"lipschitz_bound": 3, "weights": "orthogonal", "input_scale": "standard"},
    "No options": {},
}


def measure(stack: Stack, file: Path, options: dict[str, Any]) -> list[str]:
    dataset = stack.http.post("/datasets", content=file.read_bytes()).raise_for_status().json()["id"]
    began = time.perf_counter()
    peak = 0
    job = stack.http.post("/train", json={"dataset": dataset, **options}).raise_for_status().json()
    while not job["finished"]:
        workers = stack.processes("worker.")
        for _ in range(10):
            peak = max(peak, resident_bytes(workers))
            time.sleep(0.05)
        job = stack.job(job["id"])
    if not (result := job["result"]):
        raise SystemExit(job["error"])
    moments = [began, time.perf_counter()]
    for _ in range(2):
        stack.http.post("/predict", json={"model": result["model"]}).raise_for_status()
        moments.append(time.perf_counter())
    return [
        f"{result['options']['weights']}, {result['lipschitz_bound']:.3g}, on {result['device']}",
        f"{100 * result['metrics']['test']['accuracy']:.1f}",
        f"{moments[1] - began:.0f}",
        f"{moments[2] - moments[1]:.1f}",
        f"{moments[3] - moments[2]:.2f}",
        f"{peak / 1e9:.2f}",
    ]


def main() -> None:
    arguments = parser(__doc__).parse_args()
    file = start(arguments)
    seconds = ("To a model, s", "First prediction, s", "Next prediction, s")
    print_header("Request", "Model", "Test accuracy", *seconds, "Worker, GB")
    for name, options in REQUESTS.items():
        threads = {"LIPSERVE_THREADS": str(arguments.threads)}
        with temporary_stack(threads) as stack:
            print_row([name, *measure(stack, file, options)])


if __name__ == "__main__":
    main()
