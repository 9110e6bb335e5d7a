"""The peak memory of each costly kind of prediction, import and job, beside the estimate by which the API admits it.

Every case starts cold: the model's proofs and the graph's operator are made within the measurement, and so is the
answer's JSON. A ratio above 1 means that a limit does not hold, and the command then exits with 1.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
import torch

from benchmarks.allocations import allocated_bytes
from benchmarks.common import machine, print_header, print_row
from lipcore import AttackOptions, Graph, Model, Options, attack, certify, read_graph
from lipcore.attacks.plan import plan_attack
from lipcore.inference.predict import run_prediction
from lipcore.models.matching import match
from lipcore.models.model import Units, sealed
from lipcore.networks.base import CPU
from lipcore.networks.equilibrium import EquilibriumNetwork, StateLayer
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.operators.cache import keep_only_operators_of
from lipcore.training.fit import fit_plan
from lipcore.training.setup.plan import plan_training
from service.limits import admission
from worker.config.limits import Limits

_NO_LIMITS = Limits.model_construct(
    max_memory_bytes=2**50, max_document_bytes=2**50, max_job_memory_bytes=2**50, max_operations=10**15
)

BOX = {"tolerance": {"absolute": 0.1}, "tighten": False}
TIGHTEN = {"tolerance": {"absolute": 0.1}, "tighten": True}
BALL = {"tolerance": {"l2": 0.5}}
FAULTY = {"tolerance": {"absolute": 0.1, "faulty": 2, "faulty_range": [-9, 9]}, "tighten": False}
EXPLAIN = {"explain": True}
BRIEF = {"epochs": 2, "lipschitz_bound": 5}
FEW_STEPS = {"epsilons": [0.5], "steps": 2}
FORECAST = {"task": "forecast", "window": 12, "horizon": 12}
JACCARD = {"defence": "jaccard", "jaccard_threshold": 0.01}
DEEP = {"architecture": "poly", "hops": [0, 1, 2, 4, 8]}
EQUILIBRIUM = {"architecture": "equilibrium", "message_width": 32}


@dataclass(frozen=True)
class Case:
    graph: str
    """`star`, `hubs`, `dense`, `ring`, or `pieces` for many graphs of ten nodes."""
    nodes: int
    widths: tuple[int, ...]
    """From the features to the outputs."""
    asked: dict[str, Any] | None = field(default_factory=dict)
    """The fields of `POST /predict`, or None to import the model on the graph."""
    options: dict[str, Any] = field(default_factory=dict)
    classes: bool = False
    rows: int | None = None
    """How many nodes are asked about, starting with the largest hub."""
    snapshots: int = 0
    path: bool = False
    """Whether the model has a linear path, and gains and biases for each node."""
    job: str | None = None
    """`train` or `attack`, with `asked` as its options."""

    def smaller(self, factor: int) -> "Case":
        nodes = max(self.nodes // factor // 10 * 10, 20)
        return replace(self, nodes=nodes, rows=self.rows and min(self.rows, nodes))


CASES = {
    "plain, wide hidden layer": Case("hubs", 20_000, (8, 256, 2), rows=15_000),
    "plain, many features": Case("hubs", 20_000, (500, 16, 2), options={"architecture": "sage"}),
    "plain, wide outputs": Case("star", 12_000, (4, 64, 100), rows=1),
    "plain, deep hops": Case("hubs", 20_000, (16, 64, 2), options=DEEP),
    "first use of a dense graph": Case("dense", 4000, (2, 2, 1), options={"aggregation": "mean"}),
    "first use of a large model": Case("ring", 40, (600, 600, 600, 2), BOX, {"trusted_features": [0]}),
    "radii, star": Case("star", 12_000, (4, 16, 4), classes=True),
    "radii, hubs": Case("hubs", 20_000, (4, 16, 16, 4), options={"architecture": "sage"}, classes=True),
    "radii, dense graph": Case("dense", 4000, (2, 2, 2), options={"aggregation": "mean"}, classes=True),
    "radii, deep hops": Case("hubs", 4000, (4, 8, 8, 4), options=DEEP, classes=True),
    "radii, ten nodes": Case("ring", 200_000, (16, 16, 4), classes=True, rows=10),
    "radii, many leaders": Case("ring", 4000, (200, 64, 40), classes=True),
    "box, wide hidden layers": Case("hubs", 20_000, (4, 128, 128, 1), BOX, {"activation": "silu"}),
    "box, many features": Case("hubs", 20_000, (200, 8, 1), {**BOX, "tolerance": {"relative": 0.1}}),
    "box, wide outputs": Case("star", 12_000, (4, 64, 100), BOX, rows=1),
    "box, deep hops": Case("hubs", 10_000, (4, 16, 16, 12), BOX, DEEP, rows=100),
    "box, many leaders": Case("ring", 400, (1000, 256, 16), BOX, {"trusted_features": [0]}, classes=True),
    "tighten, wide outputs": Case("star", 12_000, (4, 64, 100), TIGHTEN, rows=1),
    "tighten, wide hidden layers": Case("star", 12_000, (4, 128, 128, 1), TIGHTEN, {"activation": "silu"}, rows=2),
    "tighten, deep hops": Case("hubs", 2000, (4, 32, 4), TIGHTEN, DEEP, rows=20),
    "tighten, unasked": Case("ring", 300, (4, 16, 4), {"tolerance": {"absolute": 0.1}}, classes=True),
    "l2, wide outputs": Case("star", 6000, (4, 16, 50), BALL),
    "l2, deep hops": Case("ring", 10_000, (4, 8, 8, 4), BALL, DEEP),
    "faulty, wide outputs": Case("star", 12_000, (4, 64, 100), FAULTY, rows=5),
    "faulty, many features": Case("hubs", 10_000, (200, 8, 1), FAULTY, rows=200),
    "faulty, deep hops": Case("hubs", 4000, (4, 8, 8, 2), FAULTY, DEEP, rows=150),
    "faulty, all rows kept": Case("hubs", 440, (4, 8, 8, 2), FAULTY, DEEP),
    "explain, wide outputs": Case("star", 12_000, (4, 64, 100), EXPLAIN, rows=3),
    "explain, many rows": Case("hubs", 4000, (4, 8, 1), EXPLAIN),
    "explain, classes": Case("hubs", 4000, (4, 16, 8), BOX | EXPLAIN, DEEP, classes=True, rows=300),
    "linear path, plain": Case("ring", 400, (12, 8, 3), path=True),
    "linear path, faulty and explain": Case("ring", 400, (2, 8, 6), FAULTY | EXPLAIN, path=True),
    "linear path, tighten": Case("ring", 300, (12, 8, 3), TIGHTEN, {"trusted_features": [0]}, path=True),
    "linear path, classes": Case("ring", 300, (6, 8, 6), FAULTY, {"trusted_features": [0]}, classes=True, path=True),
    "linear path, one feature": Case("ring", 1000, (1, 4, 1), FAULTY | EXPLAIN, path=True),
    "pooling, radii": Case("pieces", 40_000, (4, 16, 4), options={**DEEP, "pooling": "mean"}, classes=True),
    "pooling, faulty": Case("pieces", 4000, (4, 16, 4), FAULTY | EXPLAIN, {"pooling": "sum"}),
    "equilibrium, plain": Case("dense", 1000, (4, 8, 2), options=EQUILIBRIUM),
    "equilibrium, radii": Case("hubs", 4000, (4, 8, 8, 3), options=EQUILIBRIUM, classes=True),
    "equilibrium, faulty": Case("star", 4000, (4, 8, 12), FAULTY, EQUILIBRIUM, rows=50),
    "smoothing": Case("ring", 1000, (4, 64, 8), options={"defence": "smoothing", "smoothing_noise": 1}, classes=True),
    "jaccard": Case("dense", 2000, (200, 16, 4), options=JACCARD, classes=True),
    "low rank": Case("hubs", 4000, (4, 16, 4), BOX, {"defence": "svd", "svd_rank": 50}, classes=True),
    "low rank, dense SVD": Case("hubs", 600, (4, 16, 4), options={"defence": "svd", "svd_rank": 5}, classes=True),
    "snapshots, plain": Case("ring", 200, (4, 16, 1), rows=1, snapshots=2000),
    "snapshots, box": Case("ring", 200, (4, 16, 16, 4), BOX, DEEP, rows=1, snapshots=500),
    "snapshots, whole answer": Case("ring", 200, (4, 16, 4), BOX, snapshots=300),
    "snapshots, classes": Case("ring", 200, (50, 16, 4), classes=True, rows=1, snapshots=100),
    "limits in the answer": Case("ring", 4000, (2, 50), BOX | {"limits": {"min": -1 / 3, "max": 1 / 3}}),
    "import, hubs": Case("hubs", 20_000, (64, 128, 4), None, {"architecture": "sage"}),
    "import, many features": Case("hubs", 10_000, (500, 4, 2), None),
    "import, wide outputs": Case("star", 6000, (4, 16, 300), None),
    "import, large model": Case("ring", 40, (600, 600, 600, 2), None),
    "import, linear path": Case("ring", 300, (6, 8, 6), None, path=True),
    "import, equilibrium": Case("hubs", 4000, (4, 8, 8, 3), None, EQUILIBRIUM),
    "train, classes": Case("hubs", 10_000, (64, 128, 4), BRIEF, classes=True, job="train"),
    "train, many features": Case("hubs", 4000, (500, 8, 4), BRIEF, classes=True, job="train"),
    "train, numbers": Case("hubs", 10_000, (4, 64, 64, 8), BRIEF, {"architecture": "sage"}, job="train"),
    "train, deep hops": Case("hubs", 4000, (4, 16, 4), BRIEF, DEEP, classes=True, job="train"),
    "train, large model": Case("ring", 100, (400, 400, 400, 2), BRIEF, classes=True, job="train"),
    "train, snapshots": Case("ring", 200, (4, 16, 2), BRIEF, snapshots=3000, job="train"),
    "train, forecast": Case("ring", 200, (1, 4, 12), BRIEF, FORECAST, snapshots=2000, job="train"),
    "train, linear path": Case("ring", 200, (4, 4, 4), BRIEF, {"linear_path": True}, snapshots=1200, job="train"),
    "train, equilibrium": Case("hubs", 1000, (4, 8, 3), BRIEF, EQUILIBRIUM, classes=True, job="train"),
    "attack, classes": Case("hubs", 4000, (64, 64, 4), FEW_STEPS, classes=True, job="attack"),
    "attack, numbers": Case("hubs", 4000, (4, 64, 8), FEW_STEPS | {"norm": "linf"}, job="attack"),
    "attack, snapshots": Case("ring", 200, (4, 16, 2), FEW_STEPS, snapshots=300, job="attack"),
}


def make_graph(case: Case) -> Graph:
    random = np.random.default_rng(0)
    nodes = np.arange(case.nodes)
    document: dict[str, Any] = {}
    if case.graph == "star":
        edges = [0 * nodes[1:], nodes[1:]]
    elif case.graph == "ring":
        edges = [nodes, np.roll(nodes, 1)]
    elif case.graph == "pieces":
        edges = [nodes, nodes // 10 * 10 + (nodes + 1) % 10]
        document["graph_index"] = nodes // 10
    else:
        sources = nodes.repeat(100 if case.graph == "dense" else 5)
        edges = [sources, (case.nodes * random.random(len(sources)) ** 3).astype(np.int64)]
    shape = (case.snapshots,) * bool(case.snapshots) + (case.nodes, case.widths[0])
    x = random.standard_normal(shape, np.float32)
    if case.job and case.classes:
        document["y"] = random.integers(case.widths[-1], size=shape[:-1])
    elif case.job and "horizon" not in case.options:
        document["y"] = random.standard_normal((*shape[:-1], case.widths[-1]), np.float32)
    return read_graph(document | {"x": x, "edge_index": np.unique(np.sort(edges, axis=0), axis=1)})


def make_model(case: Case) -> Model:
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator) * float(shape[-1] ** -0.5)

    inputs, *hidden, outputs = case.widths
    task = "classification" if case.classes else "regression"
    given = {"task": f"graph_{task}"} if "pooling" in case.options else {}
    if "message_width" not in case.options:
        given["activation"] = "relu"
    options = Options(**{"lipschitz_bound": None, "hidden": hidden, **given, **case.options})
    trusted = tuple(case.options.get("trusted_features", ()))
    network: LayeredNetwork | EquilibriumNetwork
    if width := options.message_width:
        states = tuple(
            StateLayer(
                own=draw(width, one),
                neighbour=draw(width, one),
                state=draw(width, other) / 8,
                out=draw(other, width),
                bias=draw(width),
            )
            for one, other in pairwise([inputs, *hidden])
        )
        sides = pairwise([hidden[-1], width, outputs])
        readout = tuple(Layer({0: draw(other, one)}, draw(other)) for one, other in sides)
        network = EquilibriumNetwork(states, LayeredNetwork(readout, "tanh"))
    else:
        layers = tuple(
            Layer({hop: draw(other, one) for hop in options.layer_hops}, draw(*[case.nodes] * case.path, other) / 99)
            for one, other in pairwise(case.widths)
        )
        network = LayeredNetwork(layers, options.activation or "relu", trusted=trusted)
        if case.path:
            path = draw(case.nodes * inputs, case.nodes * outputs)
            network = replace(network, linear_path=path, input_gain=draw(case.nodes, inputs).clamp(-1, 1))
    return Model(
        network=network,
        options=options,
        input_units=Units(np.zeros(inputs, np.float32), np.ones(inputs, np.float32)),
        output_units=Units(np.zeros(outputs, np.float32), np.ones(outputs, np.float32)),
        classes=tuple(range(outputs)) if case.classes else None,
    )


def _predict(model: Model, graph: Graph, asked: dict[str, Any]) -> float:
    with admission.predicting(match(model, graph), asked, _NO_LIMITS) as admitted:
        fields = vars(run_prediction(admitted.request, CPU))
        orjson.dumps(fields, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)
    return admitted.memory


def _import(model: Model, graph: Graph) -> float:
    with admission.importing(model, graph, _NO_LIMITS) as memory:
        certify(model, graph, device="cpu")
    return memory


def _train(graph: Graph, options: Options) -> float:
    plan = plan_training(graph, options)
    memory = admission.check_training(plan, _NO_LIMITS)
    fit_plan(plan, device="cpu", progress=None)
    return memory


def _attack(model: Model, graph: Graph, options: AttackOptions) -> float:
    memory = admission.check_attack(plan_attack(model, graph, options), _NO_LIMITS)
    attack(model, graph, options, device="cpu")
    return memory


def prepare(case: Case) -> Callable[[], float]:
    """The case's request, with nothing cached for it. Calling it returns admission's estimate in bytes."""
    keep_only_operators_of(())
    graph = make_graph(case)
    if case.job == "train":
        return partial(_train, graph, Options(hidden=case.widths[1:-1], **case.options, **case.asked or {}))
    model = sealed(make_model(case))
    if case.asked is None:
        return partial(_import, model, graph)
    if case.job == "attack":
        return partial(_attack, model, graph, AttackOptions(**case.asked))
    return partial(_predict, model, graph, case.asked | ({"nodes": list(range(case.rows))} if case.rows else {}))


def measure(case: Case) -> tuple[int, float]:
    """The peak and the estimate, in bytes."""
    request = prepare(case)
    estimates: list[float] = []
    _, peak = allocated_bytes(lambda: estimates.append(request()))
    return peak, estimates[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose names contain this text")
    parser.add_argument("--smaller", type=int, default=1, help="divide the number of nodes by this")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{machine()}\n")
    print_header("Path", "Nodes", "Widths", "Peak, MB", "Estimate, MB", "Peak / estimate")
    ratios = []
    for name, whole in CASES.items():
        if arguments.only in name:
            case = whole.smaller(arguments.smaller)
            peak, estimate = measure(case)
            ratios.append(peak / estimate)
            sizes = (f"{size / 1e6:.1f}" for size in (peak, estimate))
            print_row([name, f"{case.nodes:,}", "-".join(map(str, case.widths)), *sizes, f"{ratios[-1]:.2f}"])
    sys.exit(int(max(ratios, default=0) > 1))


if __name__ == "__main__":
    main()
