"""A trained model: f(x) = output_offset + output_scale · net((x − input_offset) / input_scale)."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from lipcore.graph.arrays import Array
from lipcore.graph.cache import operator_for
from lipcore.graph.graph import Edges, Label, digest
from lipcore.graph.operator import Operator
from lipcore.models.layered import Network
from lipcore.options import Options
from lipcore.rounding import Floats


@dataclass(frozen=True, eq=False)
class Units:
    """An offset and a positive scale per column, both float32."""

    offset: Array
    scale: Array

    def apply(self, values: Array) -> Floats:
        """(values − offset) / scale, in float64."""
        scaled: Floats = values - self.offset.astype(np.float64)
        scaled /= self.scale
        return scaled


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a model came about."""

    data_hash: str
    graph_hash: str
    operator_norm: float | None
    """μ on the training graph. This and `attained` are None for a model that has no certificate."""
    attained: float | None
    """A slope reached on the training graph by the model whose `function_hash` is `attained_by`."""
    attained_by: str
    epochs: int
    metrics: dict[str, dict[str, Any] | None]
    """For `train`, `validation` and `test`; None where that part has no labelled node."""
    sweep: list[dict[str, Any]]
    """Each model that an "auto" bound tried."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """Made by `fit` and `load`. The weights are float32 and on the CPU."""

    network: Network
    options: Options
    input_units: Units
    output_units: Units
    classes: tuple[Label, ...] | None = None
    """The label of each column of the scores. None for regression."""
    output_names: tuple[str, ...] | None = None
    feature_names: tuple[str, ...] | None = None
    training: Training | None = None
    file: tuple[str, bytes] | None = field(default=None, init=False, repr=False)
    """Its `function_hash` and bytes when loaded, so that the file's hash outlives changes in how files are written."""

    def operator(self, edges: Edges) -> Operator:
        """This model's M on a graph."""
        return operator_of(self.options, edges)


def operator_of(options: Options, edges: Edges) -> Operator:
    return operator_for(edges, aggregation=options.aggregation, self_loops=options.self_loops, rank=options.svd_rank)


def function_hash(model: Model) -> str:
    """Covers all that the model's outputs depend on."""
    network, options = model.network, model.options
    tensors = [tensor.detach() for layer in network.layers for tensor in (*layer.weights.values(), layer.bias)]
    units = [array for side in (model.input_units, model.output_units) for array in (side.offset, side.scale)]
    hops = [list(layer.weights) for layer in network.layers]
    defence = (options.defence, options.smoothing_noise, options.jaccard_threshold, options.svd_rank)
    header = [network.activation_name, hops, options.aggregation, options.self_loops, *defence]
    return digest(header, *(tensor.numpy() for tensor in tensors), *units)


_copies: WeakKeyDictionary[Model, tuple[str, Network]] = WeakKeyDictionary()


@torch.inference_mode(False)
def frozen_network(model: Model) -> Network:
    """A private copy of the present weights. Proofs are cached per layer, and a caller may edit a tensor in place."""
    present, known = function_hash(model), _copies.get(model)
    if known is None or known[0] != present:
        known = _copies[model] = present, model.network.map(lambda tensor: tensor.detach().clone())
    return known[1]
