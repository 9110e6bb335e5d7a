"""Exports a layered model as plain PyTorch Geometric modules."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import nn

from lipcore.errors import InputError
from lipcore.forecasting.parts import ForecastParts
from lipcore.models.model import Model
from lipcore.models.power_flow import refuse_power_flow
from lipcore.networks.activations import DEFAULT_NEGATIVE_SLOPES
from lipcore.networks.layered import LayeredNetwork
from lipcore.registry import architecture_of

if TYPE_CHECKING:
    from lipcore.pyg.plain import PlainGNN


def to_pyg(model: Model) -> nn.Module:
    """Return a module to call as `module(x, edge_index, edge_weight, batch)`.

    List each direction of an edge once. The input and output scaling is folded into the weights, so the module takes
    and returns raw units.
    """
    from lipcore.pyg.plain import MaxMin, PlainGNN, conv_of

    options = model.options
    normalisation = model.options.normalisation
    refuse_power_flow(model, "solves the equations of each topology, which PyG cannot do. Use lipcore.predict.")
    if not architecture_of(options).exports_to_pyg:
        kind = options.defence or options.architecture
        raise InputError(f'"{kind}" is not a plain stack of layers, so PyG has no modules for it. Use lipcore.predict.')
    assert isinstance(model.network, LayeredNetwork)
    network = model.network.exact
    input_scale = torch.tensor(model.input_units.scale).double()
    output_scale = torch.tensor(model.output_units.scale).double()
    offsets = {"input_offset": model.input_units.offset, "output_offset": model.output_units.offset}
    buffers = {name: torch.tensor(offset).double() for name, offset in offsets.items() if offset.any()}
    buffers |= {name: tensor.clone() for name, tensor in network.extras.items()}
    if (path := network.linear_path) is not None:
        nodes = len(path) // network.inputs
        buffers["linear_path"] = path / input_scale.repeat(nodes)[:, None] * output_scale.repeat(nodes)
    if network.pooled_bias is not None:
        buffers["output_offset"] = buffers.get("output_offset", 0) + buffers.pop("pooled_bias") * output_scale
    as_sage = (
        not normalisation.weighted and normalisation.loop_weight == 0 and normalisation.aggregation in ("mean", "sum")
    )
    convs = []
    for index, layer in enumerate(network.layers):
        row_scale = output_scale if layer is network.layers[-1] else torch.ones(layer.outputs)
        weights = {
            hop: weight / (1 if index else input_scale) * row_scale[:, None] for hop, weight in layer.weights.items()
        }
        if (bias := layer.bias * row_scale).ndim == 2:
            buffers[f"bias_{index}"] = bias
            bias = torch.zeros(layer.outputs)
        convs.append(conv_of(weights, bias, sage=normalisation.aggregation if as_sage else None))
    default_slope = DEFAULT_NEGATIVE_SLOPES.get(network.activation_name, 0.0)
    slope = default_slope if network.negative_slope is None else network.negative_slope
    activations: dict[str, Callable[[], nn.Module]] = {
        "relu": nn.ReLU,
        "leaky_relu": partial(nn.LeakyReLU, slope),
        "elu": partial(nn.ELU, slope),
        "tanh": nn.Tanh,
        "sigmoid": nn.Sigmoid,
        "silu": nn.SiLU,
    }
    act = activations.get(network.activation_name, MaxMin)()
    parts = model.forecast_parts
    reads_clock = bool(model.clock) and parts is None
    gnn = PlainGNN(
        convs,
        act,
        buffers,
        **vars(normalisation),
        pooling=options.pooling,
        clock=reads_clock,
        linear_layers=network.linear_layers,
        head_layers=network.head_layers,
    )
    return (gnn if parts is None else _as_forecast(gnn, model, parts)).eval()


def _as_forecast(gnn: "PlainGNN", model: Model, parts: ForecastParts) -> nn.Module:
    from lipcore.pyg.plain_forecast import PlainForecast

    arrays = {name.replace(".", "_"): array for name, array in parts.tensors.items()}
    for side, units in (("input", model.input_units), ("output", model.output_units)):
        arrays |= {f"{side}_offset": units.offset, f"{side}_scale": units.scale}
    return PlainForecast(
        gnn,
        {
            name: torch.tensor(array, dtype=torch.float64 if array.dtype.kind == "f" else None)
            for name, array in arrays.items()
        },
        known=model.layout.known,
        clock_columns=model.layout.clock_columns,
        target_range=model.output_units.limits or (-math.inf, math.inf),
    )
