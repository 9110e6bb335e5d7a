"""A traffic forecast from its raw files: its error, its intervals against an attack, and their cost."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks.common import parser, print_header, print_row, start
from benchmarks.reach import Faults, reach
from benchmarks.stack import temporary_stack
from lipcore import Graph, Model, predict, read_files, split_of
from lipcore.models.examples import evenly
from lipcore.models.storage import from_bytes

REQUESTS: dict[str, dict[str, Any]] = {"Bound 2": {"lipschitz_bound": 2}, "No constraint": {"lipschitz_bound": None}}
TOLERANCES: dict[str, dict[str, Any]] = {
    "±1": {"absolute": 1},
    "±2 and 3 faulty": {"absolute": 2, "faulty": 3, "faulty_range": [0, 70]},
}
ATTACKED_WINDOWS = 6
ROUNDS = 200


def half_width(model: Model, graph: Graph, tolerance: dict[str, Any]) -> float:
    """The mean over all test windows."""
    answers = (predict(model, graph, snapshot=end, tolerance=tolerance) for end in split_of(model, graph)["test"])
    return (
        float(np.mean([one.upper - one.lower for one in answers if one.upper is not None and one.lower is not None]))
        / 2
    )


def looseness(model: Model, graph: Graph, tolerance: dict[str, Any]) -> float:
    """The certified width over the attacked one, for every output of some test windows."""
    certified = attacked = 0.0
    faults = Faults(tolerance["faulty"], *tolerance["faulty_range"]) if "faulty" in tolerance else None
    for end in evenly(split_of(model, graph)["test"], ATTACKED_WINDOWS):
        answer = predict(model, graph, snapshot=end, tolerance=tolerance)
        x = model.layout.cut(graph, end[None])[0]
        assert answer.lower is not None and answer.upper is not None
        least, most = reach(
            model, graph, x, np.full(x.shape, tolerance["absolute"]), np.arange(answer.lower.size), faults
        )
        if (least < answer.lower.ravel()).any() or (most > answer.upper.ravel()).any():
            raise SystemExit(f"An attack left an interval at snapshot {end}.")
        certified = certified + (answer.upper - answer.lower).sum()
        attacked = attacked + (most - least).sum()
    return certified / attacked


def cost(ask: Callable[..., object], tolerance: dict[str, Any]) -> str:
    """The two take turns, so that both meet the same machine."""
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for taken, given in zip(times, (None, tolerance), strict=True):
            began = time.perf_counter()
            ask(tolerance=given)
            taken.append(time.perf_counter() - began)
    plain, full = map(median, times)
    return f"{full / plain:.1f} ({1e3 * full:.1f} / {1e3 * plain:.1f} ms)"


def main() -> None:
    options = parser(__doc__, dataset="traffic-la")
    options.add_argument("--series", default="los_speed.csv", help="the readings, in the data set's folder")
    options.add_argument("--edges", default="los_adj.csv", help="the graph, in the same folder")
    arguments = options.parse_args()
    folder = start(arguments).with_suffix("")
    files = {"series": (folder / arguments.series).read_bytes(), "edges": (folder / arguments.edges).read_bytes()}
    graph = read_files(series=files["series"], edges=files["edges"])
    settings = {"LIPSERVE_THREADS": str(arguments.threads)}
    with temporary_stack(settings) as stack:
        dataset = stack.http.post("/datasets", files=files).raise_for_status().json()["id"]
        print_header("Model", "Test RMSE", "By step", "Bound", "Certified move for ±1", "Training (s)")
        results = []
        models = []
        for name, request in REQUESTS.items():
            job = stack.http.post("/train", json={"dataset": dataset, **request}).raise_for_status().json()
            results.append(result := stack.finished(job["id"])["result"])
            models.append(from_bytes(stack.http.get(f"/models/{result['model']}/weights").content))
            moved = half_width(models[-1], graph, {"absolute": 1})
            own = [f"{result['lipschitz_bound']:.2f}", f"±{moved:.2f}", f"{result['seconds']:.0f}"]
            print_row([name, *_errors(result["metrics"]), *own])
        for name, metrics in results[0]["baselines"].items():
            print_row([f"`{name}`", *_errors(metrics), "", "", ""])
        print()
        model = models[0]
        x = graph.x[-models[0].layout.window :]
        window = {"x": x, "edge_index": graph.edges.index, "edge_weight": graph.edges.weight}
        request = {"model": results[0]["model"], "x": x.tolist()}

        def post(**fields: Any) -> None:
            stack.http.post("/predict", json=request | fields).raise_for_status()

        print_header("Tolerance", "Certified move", "Width over an attack's", "Cost over HTTP", "Cost in Python")
        for name, tolerance in TOLERANCES.items():
            figures = f"±{half_width(model, graph, tolerance):.2f}", f"{looseness(model, graph, tolerance):.2f}"
            print_row([name, *figures, cost(post, tolerance), cost(partial(predict, model, window), tolerance)])
    if (band := model.error_band) is not None:
        held = (f"{share:.1%} for {level:.0%}" for level, share in band.test_coverage.items() if share is not None)
        print(f"\nThe statistical band held these shares of the test readings: {', '.join(held)}.")


def _errors(metrics: dict[str, Any]) -> tuple[str, str]:
    return f"{metrics['test']['rmse']:.2f}", " / ".join(f"{one['rmse']:.2f}" for one in metrics["test"]["per_output"])


if __name__ == "__main__":
    main()
