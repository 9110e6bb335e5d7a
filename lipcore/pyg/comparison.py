"""Checks that an imported model computes what its PyG module does, on probe graphs and on the user's own `Data`."""

import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lipcore.certification.certifier import certifier_for
from lipcore.errors import InputError
from lipcore.formats.pyg import read_data
from lipcore.graph.graph import Graph
from lipcore.models.model import Model
from lipcore.networks.base import CPU
from lipcore.pyg.calling import call_module, evaluation_copy, without_caches

_TOLERANCE = 1e-4
"""The relative difference that is put down to rounding. The module runs in float32."""

_COMPARED_FIELDS = ("x", "edge_index", "adj_t", "adj", "edge_weight", "directed")
"""The attributes of a `Data` that a layered model reads."""

_PROBE_HINT = (
    "It may have a skip connection, a pooling other than a mean or a sum, or a step after its last layer, or it "
    "may change the edges or their weights inside forward. Work those out beforehand, and pass them as "
    "data.edge_index and data.edge_weight."
)


def is_close(actual: Tensor, expected: Tensor) -> bool:
    return actual.shape == expected.shape and bool((actual - expected).abs().max() <= _TOLERANCE * expected.abs().max())


def output_forms(values: Tensor, *, classifies: bool) -> list[Tensor]:
    """What a module may return for the outputs [rows, width], with the axes of size 1 removed."""
    forms = [values]
    if classifies and values.shape[1] == 1:
        forms += [values.sigmoid(), functional.logsigmoid(values)]
    elif classifies:
        forms += [values.log_softmax(dim=1), values.softmax(dim=1)]
    return [form.squeeze() for form in forms]


def check_on_probes(model: Model, module: nn.Module, probes: list[Any], *, edge_weight: bool) -> None:
    uncached = without_caches(module)
    for probe in probes:
        if not _agrees(model, uncached, probe, edge_weight=edge_weight):
            raise InputError(f"The imported layers do not give the module's outputs. {_PROBE_HINT}")


def check_on_data(model: Model, module: nn.Module, data: Any, *, edge_weight: bool) -> None:
    """Compare on `data` as it is, and again with random features, since constant ones can hide a wrong operator."""
    _check_weights_are_named(model, data)
    randomised = copy.copy(data)
    randomised.x = torch.randn(data.x.shape, generator=torch.Generator().manual_seed(0))

    def agrees(candidate: nn.Module) -> bool:
        return all(_agrees(model, candidate, sample, edge_weight=edge_weight) for sample in (data, randomised))

    if not agrees(without_caches(module)):
        raise InputError(f"The imported layers do not give the module's outputs on data. {_likely_causes(model, data)}")
    if any(getattr(layer, "cached", False) for layer in module.modules()) and not agrees(evaluation_copy(module)):
        raise InputError(
            "A convolution has cached=True and holds other edges or weights than those of data, so the module ignores "
            "the graph that would be certified. Pass the Data that it was trained on, or load its state_dict into a "
            "new module."
        )


def _check_weights_are_named(model: Model, data: Any) -> None:
    """Refuse weights in `edge_attr`. A caller may pass them as `edge_weight`, which tracing cannot detect."""
    attr = data.edge_attr
    if not model.options.normalisation.weighted or data.edge_weight is not None or not isinstance(attr, Tensor):
        return
    if attr.shape[1:].numel() == 1 and (attr != 1).any():
        raise InputError(
            f"The module takes edge weights, and data has an edge_attr of shape {list(attr.shape)} but no edge_weight, "
            "which is the only place that lipserve reads weights from. If edge_attr holds the weights, set "
            "data.edge_weight = data.edge_attr.view(-1). If the module is used with no weights, pass edge_weight=False."
        )


def _agrees(model: Model, module: nn.Module, data: Any, *, edge_weight: bool) -> bool:
    """Compare the outputs, and also each convolution's aggregation, since a large bias can hide an error in that."""
    graph = graph_of(model, data)
    agreements: list[bool] = []
    convolutions: list[Any] = [layer for layer in module.modules() if hasattr(layer, "propagate")]
    compare = partial(_compare_aggregation, model, graph, agreements)
    hooks = [layer.register_propagate_forward_hook(compare) for layer in convolutions]
    module_output = call_module(module, data, edge_weight=edge_weight).double()
    for hook in hooks:
        hook.remove()
    model_output = torch.from_numpy(certifier_for(model, graph).evaluate(graph.x, CPU).values)
    forms = output_forms(model_output, classifies=bool(model.classes))
    if len(model.classes or ()) == 2 and not model_output[:, 0].any():
        forms += output_forms(model_output[:, 1:], classifies=True)
    return all(agreements) and any(is_close(form, module_output.squeeze()) for form in forms)


def _compare_aggregation(
    model: Model, graph: Graph, agreements: list[bool], layer: nn.Module, inputs: Any, output: Tensor
) -> None:
    """A `propagate` hook. For the layer's features h [N, F], it checks |output − M h| ≤ ε M |h| in every entry."""
    features = inputs[2]["x"]
    features = (features[0] if isinstance(features, tuple) else features).double()
    if features.shape != output.shape or len(features) != graph.nodes:
        agreements.append(False)
        return
    product = model.operator(graph).product(CPU, torch.float64)
    allowed = _TOLERANCE * product(features.abs()) + float(np.finfo(np.float32).tiny)
    agreements.append(bool(((output - product(features)).abs() <= allowed).all()))


def graph_of(model: Model, data: Any) -> Graph:
    """Return the part of a `Data` that an imported model reads."""
    attributes = data.to_dict()
    names = _COMPARED_FIELDS if model.readout.per_node else (*_COMPARED_FIELDS, "batch")
    return read_data({name: attributes[name] for name in names if name in attributes})


def _likely_causes(model: Model, data: Any) -> str:
    causes = []
    if warnings := graph_of(model, data).warnings:
        causes.append(
            f"{' '.join(warnings)} PyG counts every listed edge, so coalesce the edges and remove those of weight 0."
        )
    if data.edge_attr is not None:
        causes.append("lipserve reads weights only from edge_weight, so that must equal any edge_attr that is used.")
    elif data.edge_weight is not None:
        causes.append("If the module is used with no weights, pass edge_weight=False.")
    if "adj_t" in data:
        causes.append("PyG treats the self-loops and the values of an adj_t in its own way, so use edge_index instead.")
    if not model.readout.per_node and data.batch is not None:
        causes.append("The module must pool each graph of data.batch apart from the others.")
    if others := sorted(
        set(data.keys()) - {"x", "y", "edge_index", "adj_t", "edge_weight", "edge_attr", "batch", "ptr"}
    ):
        causes.append(f"The result must not depend on data's other attributes ({', '.join(others)}).")
    return " ".join(causes) or _PROBE_HINT
