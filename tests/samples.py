"""Small graphs and hand-made models."""

import io
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from lipcore import Model, Options
from lipcore.models.layered import Layer, Network
from lipcore.models.model import Units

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
    inputs, outputs = np.ones(built[0].inputs, np.float32), np.ones(built[-1].outputs, np.float32)
    return Model(
        network=Network(built, options.activation),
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
