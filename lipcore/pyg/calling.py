"""Calls a user's PyG module on a `Data` object, whatever the signature of its `forward`."""

import copy
import inspect
from typing import Any

import torch
from torch import Tensor, nn

from lipcore.errors import InputError

WEIGHT_NAMES = ("edge_weight", "edge_attr")


def evaluation_copy(module: nn.Module) -> nn.Module:
    """Return a float32 copy on the CPU, in evaluation mode. A convolution keeps its cached graph."""
    # An activation that the module kept from training is part of an autograd graph, and cannot be deep-copied.
    detached = {}
    for layer in module.modules():
        for value in vars(layer).values():
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, Tensor):
                    detached[id(item)] = _float32_copy(item)
    return copy.deepcopy(module, detached).eval().to("cpu", torch.float32)


def without_caches(module: nn.Module) -> nn.Module:
    """Return an `evaluation_copy` with `cached=False`, so its convolutions use the graph of each call."""
    uncached = evaluation_copy(module)
    for layer in uncached.modules():
        if getattr(layer, "cached", False):
            vars(layer).update(cached=False, _cached_edge_index=None, _cached_adj_t=None)
    return uncached


def call_module(module: nn.Module, data: Any, *, edge_weight: bool) -> Tensor:
    """Return the module's output for a copy of `data`.

    A `forward` with one parameter gets the whole `Data`. Any other gets `x`, the edges, and each attribute for which it
    has a parameter. Without `data.batch`, a parameter `batch` gets one graph.
    If `edge_weight` is false, the parameters `edge_weight` and `edge_attr` get None.
    """
    data = copy.copy(data)
    for name, value in data.to_dict().items():
        if isinstance(value, Tensor):
            data[name] = _float32_copy(value)
    data.x = data.x.float()
    parameters = inspect.signature(module.forward).parameters
    takes_data = len(parameters) == 1 and "args" not in parameters
    keywords = _keyword_arguments(list(parameters.values()), data, edge_weight=edge_weight)
    edges = getattr(data, "adj_t", None) if data.edge_index is None else data.edge_index
    if list(parameters)[1:2] == ["adj_t"]:
        edges = getattr(data, "adj_t", edges)
    try:
        result = module(data) if takes_data else module(data.x, edges, **keywords)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The module failed on a graph with {data.x.shape[1]} features ({error!r:.200}). Its forward must take "
            "(x, edge_index), with or without edge_weight and batch, or one Data of which it reads only "
            "those. Pass data if it has other features, an adj_t, or an edge_attr with a second axis."
        ) from error
    if not isinstance(result, Tensor):
        raise InputError(
            f"The module returns a {type(result).__name__}, but must return one tensor, with a row per node or graph."
        )
    return result


def _float32_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", torch.float32 if tensor.is_floating_point() else tensor.dtype, copy=True)


def _keyword_arguments(parameters: list[inspect.Parameter], data: Any, *, edge_weight: bool) -> dict[str, Any]:
    attributes = data.to_dict()
    defaults = {parameter.name: parameter.default for parameter in parameters[2:]}
    keywords = {name: attributes[name] for name in defaults if name in attributes}
    for name in defaults.keys() - keywords.keys():
        if name.startswith("batch") and name != "batch_size":
            keywords[name] = attributes.get("batch", torch.zeros(len(data.x), dtype=torch.long))
    weights = [name for name in defaults if name in WEIGHT_NAMES]
    for name in weights:
        keywords[name] = attributes.get(name) if edge_weight else None
    if edge_weight and weights == ["edge_attr"] and keywords["edge_attr"] is None:
        keywords["edge_attr"] = attributes.get("edge_weight")
    unknown = [name for name in defaults if defaults[name] is None and not name.startswith(("batch", "num_"))]
    if edge_weight and unknown and not weights:
        raise InputError(
            f"forward takes '{unknown[0]}', which may be edge weights. Call it edge_weight if so, and otherwise pass "
            "edge_weight=False."
        )
    return keywords
