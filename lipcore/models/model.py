"""A trained model: f(x) = output_offset + output_scale · net((x − input_offset) / input_scale)."""

from dataclasses import dataclass, field
from typing import Any

from lipcore.graph.arrays import Array
from lipcore.graph.graph import Edges, Label, digest
from lipcore.graph.operator import Operator, operator_for
from lipcore.models.layered import Network
from lipcore.options import Options


@dataclass(frozen=True, eq=False)
class Units:
    """An offset and a positive scale per column, both float32."""

    offset: Array
    scale: Array


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a model came about."""

    data_hash: str
    graph_hash: str
    operator_norm: float
    """μ on the training graph."""
    attained: float
    """A slope reached on the training graph by the weights whose hash is `attained_by`."""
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
    file: bytes | None = field(default=None, init=False, repr=False)
    """The bytes that it was loaded from, so that its hash outlives changes in how files are written."""

    def operator(self, edges: Edges) -> Operator:
        """This model's M on a graph."""
        return operator_for(edges, aggregation=self.options.aggregation, self_loops=self.options.self_loops)


def network_hash(network: Network) -> str:
    """Covers the weights, the biases and the activation."""
    tensors = [tensor for layer in network.layers for tensor in (*layer.weights.values(), layer.bias)]
    hops = [list(layer.weights) for layer in network.layers]
    return digest([network.activation_name, hops], *(tensor.numpy() for tensor in tensors))
