"""A layered model to plain PyTorch Geometric modules."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from lipcore.errors import InputError
from lipcore.models.model import Model
from lipcore.networks.layered import LayeredNetwork
from lipcore.registry import architecture_of


def to_pyg(model: Model) -> nn.Module:
    """A module to call as `module(x, edge_index, edge_weight, batch)`, with each direction of an edge listed once.

    The scales are folded into the weights, so it takes and gives raw units.
    """
    from lipcore.pyg.plain import MaxMin, PlainGNN, conv_of

    options = model.options
    normalisation = model.options.normalisation
    if not architecture_of(options).exports_to_pyg:
        kind = options.defence or options.architecture
        raise InputError(f'"{kind}" is not a plain stack of layers, so PyG has no modules for it. Use lipcore.predict.')
    assert isinstance(model.network, LayeredNetwork)
    network = model.network.exact
    into, out_of = (torch.tensor(units.scale).double() for units in (model.input_units, model.output_units))
    offsets = {"input_offset": model.input_units.offset, "output_offset": model.output_units.offset}
    tables = {name: torch.tensor(offset).double() for name, offset in offsets.items() if offset.any()}
    tables |= {name: tensor.clone() for name, tensor in network.extras.items()}
    if (path := network.linear_path) is not None:
        nodes = len(path) // network.inputs
        tables["linear_path"] = path / into.repeat(nodes)[:, None] * out_of.repeat(nodes)
    if network.pooled_bias is not None:
        tables["output_offset"] = tables.get("output_offset", 0) + tables.pop("pooled_bias") * out_of
    as_sage = (
        not normalisation.weighted and normalisation.loop_weight == 0 and normalisation.aggregation in ("mean", "sum")
    )
    convs = []
    for at, layer in enumerate(network.layers):
        rows = out_of if layer is network.layers[-1] else torch.ones(layer.outputs)
        weights = {hop: w / (1 if at else into) * rows[:, None] for hop, w in layer.weights.items()}
        if (bias := layer.bias * rows).ndim == 2:
            tables[f"bias_{at}"] = bias
            bias = torch.zeros(layer.outputs)
        convs.append(conv_of(weights, bias, sage=normalisation.aggregation if as_sage else None))
    leaky = partial(nn.LeakyReLU, 0.1)
    kinds: dict[str, Callable[[], nn.Module]] = {
        "relu": nn.ReLU,
        "leaky_relu": leaky,
        "tanh": nn.Tanh,
        "sigmoid": nn.Sigmoid,
        "silu": nn.SiLU,
    }
    act = kinds.get(network.activation_name, MaxMin)()
    return PlainGNN(convs, act, tables, **vars(normalisation), pooling=options.pooling, clock=bool(model.clock)).eval()
