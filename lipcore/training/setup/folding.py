"""Between a network in training units and one as it is stored.

Folding moves the standardisation, and the gains of the operator and of the pooling, into the weights.
"""

from dataclasses import replace

import torch
from torch import Tensor

from lipcore.models.model import Model
from lipcore.networks.device_graph import AnyNetwork
from lipcore.networks.layered import CPU, Layer, LayeredNetwork
from lipcore.numerics.rounding import Floats
from lipcore.training.setup.plan import TrainingPlan


def fold(plan: TrainingPlan, network: AnyNetwork) -> AnyNetwork:
    """`network` is in float64, on the CPU."""
    edges = plan.edge_scaling
    labels = None if edges is None else (edges.deviation, edges.units.offset.astype(float))
    return _rescaled(network, plan.inputs.spread, plan.operator_gain, plan.outputs.spread / plan.pooling_gain, labels)


def unfold(plan: TrainingPlan, model: Model) -> AnyNetwork:
    """The plan must have the model's offsets. Its scales may differ."""
    edges = plan.edge_scaling
    labels = None if edges is None else (1 / edges.deviation, -edges.units.offset / edges.deviation)
    columns = model.input_units.scale / plan.inputs.deviation
    rows = model.output_units.scale / plan.outputs.deviation
    network = model.network.to(CPU, torch.float64)
    return _rescaled(network, columns, 1 / plan.operator_gain, rows * plan.pooling_gain, labels)


def _rescaled(
    network: AnyNetwork, columns: Floats, gain: float, rows: Floats, labels: tuple[Floats, Floats] | None
) -> AnyNetwork:
    """For inputs times `columns`, M times `gain`, outputs times `rows`, and edge labels scaled and then shifted."""
    inputs = torch.from_numpy(columns)
    if isinstance(network, LayeredNetwork):
        layers = tuple(
            Layer({hop: w / (1 if at else inputs) / gain**hop for hop, w in layer.weights.items()}, layer.bias)
            for at, layer in enumerate(network.layers)
        )
        return _times_rows(replace(network, layers=layers), torch.from_numpy(rows))
    states = []
    for at, layer in enumerate(network.states):
        divisor = 1 if at else inputs
        layer = replace(layer, own=layer.own / divisor, neighbour=layer.neighbour / divisor, out=layer.out / gain)
        if layer.edge is not None and labels is not None:
            edge = layer.edge / torch.from_numpy(labels[0])
            layer = replace(layer, edge=edge, bias=layer.bias - edge @ torch.from_numpy(labels[1]))
        states.append(layer)
    return replace(network, states=tuple(states), readout=_times_rows(network.readout, torch.from_numpy(rows)))


def _times_rows(network: LayeredNetwork, rows: Tensor) -> LayeredNetwork:
    """A layer of `rgcn` has two rows for each output."""
    *earlier, last = network.layers
    rows = rows.repeat(last.outputs // len(rows))
    last = Layer({hop: weight * rows[:, None] for hop, weight in last.weights.items()}, last.bias * rows)
    constant = None if network.pooled_bias is None else network.pooled_bias * rows
    return replace(network, layers=(*earlier, last), pooled_bias=constant)
