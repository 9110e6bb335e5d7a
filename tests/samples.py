"""Small graphs and hand-made models."""

import io
import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from lipcore import Model, Options
from lipcore.models.model import Units
from lipcore.networks.equilibrium import EquilibriumNetwork, StateLayer
from lipcore.networks.layered import Layer, LayeredNetwork, layer_settings
from tests.oracle import dense_operator

ROOT = Path(__file__).parent.parent
GRAPH_KINDS = ("random", "directed", "weighted", "directed weighted", "star", "path", "pieces", "no edges", "one node")
ACTIVATION_NAMES = ("relu", "leaky_relu", "tanh", "sigmoid", "silu", "maxmin")


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def roads():
    return json.loads((ROOT / "examples/roads.json").read_text())


def random_graph(random, kind, features=3):
    nodes = 1 if kind == "one node" else int(random.integers(4, 9))
    directed = "directed" in kind
    pairs = [(u, v) for u in range(nodes) for v in range(0 if directed else u, nodes) if random.random() < 0.4]
    pairs = {
        "star": [(0, leaf) for leaf in range(1, nodes)],
        "path": list(pairwise(range(nodes))),
        "pieces": [(u, v) for u, v in pairs if u % 2 == v % 2 and u],
        "no edges": [],
    }.get(kind, pairs)
    edges = [[u, v, float(10 ** random.uniform(-2, 1)) if "weighted" in kind else 1] for u, v in pairs]
    return {"x": random.normal(size=(nodes, features)).tolist(), "edges": edges, "directed": directed}


def star(leaves, features=3):
    return {"x": np.ones((leaves + 1, features)).tolist(), "edges": [[0, leaf + 1] for leaf in range(leaves)]}


def communities(nodes=90, classes=3, features=4, seed=0):
    """Classes that show both in the readings and in the edges."""
    random = np.random.default_rng(seed)
    y = np.arange(nodes) % classes
    x = 2 * np.eye(classes, features)[y] + random.normal(size=(nodes, features))
    linked = random.random((nodes, nodes)) < np.where(y[:, None] == y, 12, 0.5) / nodes
    return {"x": x.tolist(), "edges": np.argwhere(np.triu(linked, 1)).tolist(), "y": y.tolist()}


def model_of(layers, *, offset=0.0, scale=1.0, classify=True, **options):
    """`layers` holds ({hop: weight}, bias) pairs."""

    def tensor(values):
        return torch.tensor(np.asarray(values), dtype=torch.float32)

    built = tuple(Layer({hop: tensor(w) for hop, w in weights.items()}, tensor(bias)) for weights, bias in layers)
    options = Options(
        **{"activation": "relu", "lipschitz_bound": None, **options}, hidden=[layer.outputs for layer in built[:-1]]
    )
    inputs = np.ones(built[0].inputs, np.float32)
    outputs = np.ones(built[-1].outputs, np.float32)
    return Model(
        network=LayeredNetwork(built, options.activation, **layer_settings(options)),
        options=options,
        input_units=Units(inputs * np.float32(offset), inputs * np.float32(scale)),
        output_units=Units(0 * outputs, outputs),
        classes=tuple(range(len(outputs))) if classify else None,
    )


def random_model(random, *, size=1.0, nonnegative=False, depth=None, **fixed):
    options = {
        "architecture": str(random.choice(["gcn", "sage", "poly"])),
        "aggregation": str(random.choice(["sym", "mean", "sum"])),
        "activation": str(random.choice(ACTIVATION_NAMES)),
        **fixed,
    }
    if options["architecture"] == "poly":
        options["hops"] = random.choice(4, size=random.integers(1, 4), replace=False).tolist()
    hops = Options(**options, lipschitz_bound=None).layer_hops
    widths = [3, *(2 * random.integers(1, 3, size=random.integers(0, 4) if depth is None else depth - 1)), 3]
    draw = (lambda *shape: random.random(shape)) if nonnegative else (lambda *shape: random.normal(size=shape))
    layers = [
        ({hop: size * draw(outputs, inputs) for hop in hops}, 0.3 * size * random.normal(size=outputs))
        for inputs, outputs in pairwise(widths)
    ]
    return model_of(layers, offset=random.normal(size=3), scale=random.uniform(0.5, 2, size=3), **options)


def with_own_nodes(random, model, nodes, *, classify, path=0.3, trusted=None):
    """Adds all that a model for one set of nodes can have: offsets, biases and gains of either sign, and a path."""

    def tensor(*shape, size=1.0):
        return torch.tensor(size * random.uniform(-1, 1, shape), dtype=torch.float32)

    network = model.network
    inputs = model.network.inputs
    outputs = model.network.outputs
    network = replace(
        network,
        layers=tuple(Layer(layer.weights, layer.bias * tensor(nodes, layer.outputs)) for layer in network.layers),
        input_gain=tensor(nodes, inputs),
        output_gain=None if classify else tensor(nodes, outputs),
        linear_path=tensor(nodes * inputs, nodes * outputs, size=path) if path else None,
        trusted=tuple(trusted or ()),
    )
    raw = Units(tensor(nodes, outputs, size=50).numpy(), random.uniform(0.5, 3, outputs).astype(np.float32))
    return replace(
        model,
        network=network,
        options=replace(model.options, trusted_features=trusted),
        input_units=Units(tensor(nodes, inputs).numpy(), model.input_units.scale),
        output_units=model.output_units if classify else raw,
        classes=model.classes if classify else None,
    )


def random_case(seed, *, classify=False, **fixed):
    """A graph and a model for it. The seed goes through the activations, and through what a model may have."""
    random = np.random.default_rng(seed)
    graph = random_graph(random, GRAPH_KINDS[seed % 7])
    model = random_model(random, **{"activation": ACTIVATION_NAMES[seed % 6], "size": 0.7, **fixed})
    if seed % 5:
        own = {"path": 0.3 * (seed % 5 > 2), "trusted": [1] if seed % 5 in (2, 4) else None}
        return graph, with_own_nodes(random, model, len(graph["x"]), classify=classify, **own)
    return graph, model if classify else replace(model, classes=None)


def random_equilibrium(random, graph, *, q=0.4, size=1.0, nonnegative=False, hidden=(3,), trusted=None, **options):
    """Its contraction factor on this graph is at most q. With no negative weight, it has no bias."""

    def draw(*shape, factor=1.0):
        values = factor * (random.random(shape) if nonnegative else random.normal(size=shape))
        return torch.tensor(values * (len(shape) > 1 or not nonnegative), dtype=torch.float32)

    options = Options(architecture="equilibrium", hidden=hidden, message_width=4, trusted_features=trusted, **options)
    norm = 1 if options.aggregation == "sym" else np.linalg.norm(dense_operator(graph, options.aggregation, False), 2)
    states = []
    for inputs, outputs in pairwise([3, *hidden]):
        state = draw(4, outputs)
        out = draw(outputs, 4, factor=0.5)
        state *= q / (max(norm, 0.1) * np.linalg.norm(out.abs() @ state.abs(), 2))
        reads = {name: draw(4, inputs, factor=size / 2) for name in ("own", "neighbour")}
        edge = draw(4, 2) if "edge_attr" in graph else None
        states.append(StateLayer(**reads, state=state, out=out, bias=draw(4, factor=0.3), edge=edge))
    readout = LayeredNetwork(
        (Layer({0: draw(4, hidden[-1], factor=0.5)}, draw(4)), Layer({0: draw(3, 4)}, draw(3))), "tanh"
    )
    ones = np.ones(3, np.float32)
    return Model(
        network=EquilibriumNetwork(tuple(states), readout, tuple(trusted or ())),
        options=options,
        input_units=Units(draw(3).numpy(), random.uniform(0.5, 2, 3).astype(np.float32)),
        output_units=Units(0 * ones, ones),
        classes=(0, 1, 2),
    )


def joined(graphs):
    """Several graphs as one document."""
    starts = np.cumsum([0, *(len(graph["x"]) for graph in graphs)]).tolist()
    return {
        "x": [row for graph in graphs for row in graph["x"]],
        "edges": [[u + at, v + at, *w] for g, at in zip(graphs, starts, strict=False) for u, v, *w in g["edges"]],
        "directed": graphs[0].get("directed", False),
        "graph_index": np.repeat(np.arange(len(graphs)), np.diff(starts)).tolist(),
    }


def molecules(count=60, seed=0):
    """Paths of one-hot atoms. `y` says whether the two kinds mostly alternate, which no count of them can tell."""
    random = np.random.default_rng(seed)
    graphs = []
    y = np.arange(count) % 2
    for alternates in y:
        kinds = np.arange(2 * random.integers(2, 5)) % 2
        kinds = kinds if alternates else np.sort(kinds)
        graphs.append({"x": np.eye(2)[kinds].tolist(), "edges": list(pairwise(range(len(kinds))))})
    return joined(graphs) | {"y": y.tolist()}


def ring(nodes):
    return {"edges": [[node, (node + 1) % nodes] for node in range(nodes)], "node_ids": [f"n{i}" for i in range(nodes)]}


def waves(snapshots=300, nodes=6, minutes=None, seed=0):
    """Speeds on a ring, where each sensor follows the one before it a step later."""
    random = np.random.default_rng(seed)
    x = np.zeros((snapshots, nodes))
    for step in range(1, snapshots):
        x[step] = 0.9 * np.roll(x[step - 1], 1) + random.normal(size=nodes)
    graph = {"x": (50 + 3 * np.arange(nodes) + 2 * x)[..., None], **ring(nodes), "directed": True}
    if minutes:
        times = np.datetime64("2024-03-01T00:00") + minutes * np.arange(snapshots)
        graph["timestamps"] = times.astype(str).tolist()
    return graph


def corridor(snapshots=500, nodes=8, seed=0):
    """Speeds every 15 minutes on a ring, where jams come and go at all sensors together."""
    random = np.random.default_rng(seed)
    demand = np.zeros(snapshots)
    for step in range(1, snapshots):
        demand[step] = 0.95 * demand[step - 1] + 0.3 * random.normal()
    jam = 1 / (1 + np.exp(3 - 4 * (demand + np.sin(np.arange(snapshots) / 6))))
    speeds = 60 + np.arange(nodes) % 3 - jam[:, None] * (42 + np.arange(nodes) % 4)
    speeds = speeds + random.normal(size=speeds.shape) * (0.5 + 1.5 * jam[:, None])
    times = np.datetime64("2024-03-01T00:00") + 15 * np.arange(snapshots)
    return {"x": speeds[..., None], **ring(nodes), "timestamps": times.astype(str).tolist()}


def flows(snapshots=200, nodes=6, seed=0):
    """Two targets of very different sizes, which are nearly linear in the readings of all nodes."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(snapshots, nodes, 2)) * [20, 0.5] + [100, 0] * random.random((nodes, 1))
    mixed = ((x / [20, 0.5]).reshape(snapshots, -1) @ random.normal(size=(2 * nodes, 2 * nodes))).reshape(x.shape)
    y = (mixed + 0.02 * (x[..., 1:] / 0.5) ** 2) * [0.001, 5] + [1, 0]
    return {"x": x, "y": y, **ring(nodes), "feature_names": ["p", "q"], "target_names": ["volts", "degrees"]}
