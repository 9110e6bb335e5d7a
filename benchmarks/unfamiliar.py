"""The test for unfamiliar input: its false alarms, the mistakes that it flags, and what it adds to a prediction's time.

The test does not read the weights, so each model is trained for one epoch.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

from benchmarks.common import machine, parser, print_header, print_row
from lipcore import Graph, Model, Options, fit, predict, read_files, read_graph, split_of
from lipcore.graph.arrays import Array
from lipcore.models.examples import evenly

Mistake = Callable[[Array], Array]

RANDOM = np.random.default_rng(0)
GRAPH_SETS = ("facebook", "github", "deezer", "tu/mutag", "tu/proteins", "tu/nci1", "lpgnn/subgraph-15-7")
MAX_INPUTS = 400


def scaled(factor: float | list[float]) -> Mistake:
    return lambda x: x * factor


def shuffled(x: Array) -> Array:
    return x[..., RANDOM.permutation(x.shape[-2]), :]


def one_sensor(value: float) -> Mistake:
    return lambda x: np.where(np.arange(x.shape[-2])[:, None] == RANDOM.integers(x.shape[-2]), value, x)


def more_load(factor: float) -> Mistake:
    """The buses that draw power draw more, and the others inject what they did."""
    return lambda x: x * np.where((x[..., :1] < 0) & (np.arange(x.shape[-1]) < 2), factor, 1)


def one_load(x: Array) -> Array:
    bus = RANDOM.choice(np.flatnonzero(x[:, 0] < 0))
    return np.where(np.arange(len(x))[:, None] == bus, more_load(3)(x), x)


TRAFFIC: dict[str, Mistake] = {
    "km/h for mph": scaled(1.609344),
    "mph for km/h": scaled(1 / 1.609344),
    "m/s for mph": scaled(0.44704),
    "A flipped sign": scaled(-1),
    "Shuffled sensors": shuffled,
    "One sensor reads 0": one_sensor(0),
    "One sensor reads 255": one_sensor(255),
}
GRID: dict[str, Mistake] = {
    "kW for MW": scaled([1e3, 1e3, 1, 1, 1, 1]),
    "pu for MW": scaled([0.01, 0.01, 1, 1, 1, 1]),
    "A flipped sign": scaled([-1, -1, 1, 1, 1, 1]),
    "Loads times 1.3, generation unchanged": more_load(1.3),
    "Loads times 1.1, generation unchanged": more_load(1.1),
    "Swapped P and Q": lambda x: x[..., [1, 0, 2, 3, 4, 5]],
    "Shuffled buses": shuffled,
    "One load times 3": one_load,
}
ANY_GRAPH: dict[str, Mistake] = {"Times 1000": scaled(1e3), "Times 0.001": scaled(1e-3), "A flipped sign": scaled(-1)}


def with_readings(graph: Graph, x: Array) -> Graph:
    return replace(graph, x=x.astype(np.float32), labels=None, split=None)


def shares(model: Model, inputs: list[Graph], mistake: Mistake = lambda x: x) -> list[str]:
    """Of inputs that are flagged, and of the others that have a node named."""
    answers = [predict(model, with_readings(one, mistake(one.x))) for one in inputs]
    flagged = np.mean([bool(one.unfamiliar) for one in answers])
    named = np.mean([bool(one.unfamiliar_nodes) and not one.unfamiliar for one in answers])
    return [f"{flagged:.1%}", f"{named:.1%}"]


def added_time(model: Model, inputs: list[Graph], seconds: float = 2) -> str:
    """A plain prediction on new readings, with and without the test. The two take turns."""
    times: dict[Model, list[float]] = {replace(model, input_profile=None): [], model: []}
    for each in times:
        predict(each, inputs[0])
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times[model]) < 9:
        source = inputs[len(times[model]) % len(inputs)]
        for each, taken in times.items():
            graph = with_readings(source, source.x)
            began = time.process_time()
            predict(each, graph)
            taken.append(time.process_time() - began)
    without, tested = map(median, times.values())
    return f"{tested / without - 1:.0%} of {1e3 * without:.2f} ms"


def snapshots(name: str, graph: Graph, mistakes: dict[str, Mistake], *, tuning: bool, **options: Any) -> None:
    if tuning:
        kept = slice(8 * graph.snapshots // 10)
        labels = graph.labels and replace(graph.labels, values=graph.labels.values[kept])
        graph = replace(graph, x=graph.x[kept], labels=labels)
    model = fit(graph, Options(epochs=1, **options))
    window = model.options.window
    ends = split_of(model, graph)["test"]
    inputs = [with_readings(graph, graph.x[end + 1 - window : end + 1] if window else graph.x[end]) for end in ends]
    print(f"{name}: {len(inputs)} held-out inputs. The test adds {added_time(model, inputs)}.\n")
    print_header("Input", "Flagged", "Only nodes named")
    print_row(["Held out, unchanged", *shares(model, inputs)])
    for title, mistake in mistakes.items():
        print_row([title, *shares(model, inputs, mistake)])
    print()


def subgraphs(graph: Graph, groups: list[Array]) -> Iterator[Graph]:
    """The test reads no edges, so they are left out."""
    for nodes in groups:
        yield read_graph({"x": graph.x[nodes], "edges": []})


def any_graph(name: str, graph: Graph, *, tuning: bool) -> None:
    """Held-out graphs, or else random sets of 1 to 1,000 held-out nodes."""
    model = fit(graph, Options(epochs=1))
    rows = split_of(model, graph)["validation" if tuning else "test"]
    if graph.graphs > 1:
        members = rows if model.options.pooling else np.unique(graph.graph_of_node[rows])
        groups = [np.flatnonzero(graph.graph_of_node == member) for member in evenly(members, MAX_INPUTS)]
    else:
        groups = [RANDOM.choice(rows, size, replace=False) for size in np.geomspace(1, 1000, MAX_INPUTS).astype(int)]
    inputs = list(subgraphs(graph, groups))
    caught = [shares(model, inputs[::4], mistake)[0] for mistake in ANY_GRAPH.values()]
    print_row([f"`{name}`", len(inputs), *shares(model, inputs), *caught, added_time(model, [graph])])


def main() -> None:
    options = parser(__doc__, dataset="all")
    options.add_argument("--tuning", action="store_true", help="leave the test parts out, for choosing constants")
    arguments = options.parse_args()
    torch.set_num_threads(arguments.threads)
    print(f"{machine()}\n")
    data: Path = arguments.data
    measure = partial(snapshots, tuning=arguments.tuning)
    if arguments.dataset in ("all", "traffic-la"):
        folder = data / "traffic-la"
        roads = read_files(series=(folder / "los_speed.csv").read_bytes(), edges=(folder / "los_adj.csv").read_bytes())
        measure("traffic-la", roads, TRAFFIC)
    if arguments.dataset in ("all", "grid-ieee118"):
        grid = read_graph(data / "grid-ieee118.npz")
        measure("grid-ieee118", grid, GRID, input_scale="standard", output_scale="standard")
    if arguments.dataset not in ("traffic-la", "grid-ieee118"):
        print_header("Data set", "Inputs", "Flagged", "Only nodes named", *ANY_GRAPH, "Time added on the whole set")
        for name in GRAPH_SETS if arguments.dataset in ("all", "graphs") else [arguments.dataset]:
            any_graph(name, read_graph(data / f"{name}.npz"), tuning=arguments.tuning)


if __name__ == "__main__":
    main()
