"""What a back-test of a whole series costs, against asking for each of its windows in turn."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.common import parser, print_header, print_row, start
from lipcore import Options, evaluate, fit, predict, read_files

_SAMPLED_WINDOWS = 30
_JUDGED: dict[str, Any] = {"tolerance": {"absolute": 2}, "limits": {"min": 35}}


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    options = parser(__doc__, dataset="traffic-la")
    options.add_argument("--series", default="los_speed.csv", help="the readings, in the data set's folder")
    options.add_argument("--edges", default="los_adj.csv", help="the graph, in the same folder")
    arguments = options.parse_args()
    folder = start(arguments).with_suffix("")
    graph = read_files(series=folder / arguments.series, edges=folder / arguments.edges)
    model = fit(graph, Options(lipschitz_bound=2, epochs=1))
    with_gaps = replace(graph, missing=np.random.default_rng(0).random(graph.x.shape) < 0.01)
    ends = np.linspace(model.layout.window, graph.snapshots - 1, _SAMPLED_WINDOWS).astype(int).tolist()
    print_header("Request", "Windows", "Back-test (s)", "One prediction per window (s)")
    for name, data, fields in (
        ("Scores and band", graph, {}),
        ("With verdicts for ±2", graph, _JUDGED),
        ("The same, with 1% of readings missing", with_gaps, _JUDGED),
    ):
        started = time.process_time()
        windows = evaluate(model, data, training_data=graph, **fields).models[0].metrics["snapshots"]
        seconds = time.process_time() - started
        each = np.median([cpu_seconds(partial(predict, model, data, snapshot=end, **fields)) for end in ends])
        print_row([name, windows, f"{seconds:.1f}", f"{each * windows:.1f}"])


if __name__ == "__main__":
    main()
