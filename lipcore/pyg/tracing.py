"""Imports a live PyG module. One traced forward pass reveals its layers and activation; more passes verify them."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lipcore.errors import InputError
from lipcore.familiarity.fitting import fit_input_profile
from lipcore.formats.pyg import read_adj_t
from lipcore.models.model import Model
from lipcore.networks.activations import ACTIVATIONS
from lipcore.pyg.calling import call_module, without_caches
from lipcore.pyg.comparison import check_on_data, check_on_probes, graph_of, is_close
from lipcore.pyg.description import ACTIVATION_NAMES, ARGUMENTS, Description, from_state

_PARAMETERLESS = ("Dropout", "Identity", "ReLU", "LeakyReLU", "Tanh", "Sigmoid", "SiLU", "Softmax", "LogSoftmax")
"""Modules that are not traced as layers. Like plain functions, they are identified by their effect on the values."""

_PROBE_SCALES = ((1.0, 1.0), (100.0, 1.0), (1.0, 1e-3), (1.0, 1e3))
"""The scales of the features and of the edge weights on each probe graph. The extremes reveal a clamp."""


@dataclass(eq=False)
class _Call:
    """One call of a layer in the traced forward pass."""

    name: str
    layer: nn.Module
    input: Tensor
    weighted: bool
    functions: list[str]
    """The names of the torch functions that ran since the previous layer."""
    output: Tensor


class _Trace(TorchFunctionMode):
    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self.functions: list[str] = []
        self._depth = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self._depth and not (name := getattr(func, "__name__", "__")).startswith("__get"):
            self.functions.append(name)
        return func(*args, **(kwargs or {}))

    def enter(self, name: str, layer: nn.Module, args: Any, kwargs: Any) -> None:
        self._depth += 1
        if self._depth > 1:
            return
        kind = type(layer).__name__
        if kind not in ARGUMENTS or not type(layer).__module__.startswith(("torch.", "torch_geometric.")):
            raise InputError(
                f"The layer '{name}' is a {kind}, which lipserve cannot bound. Use {', '.join(ARGUMENTS)}."
            )
        arguments = inspect.signature(layer.forward).bind(*args, **kwargs).arguments
        x = next(iter(arguments.values()))
        x = x[0] if isinstance(x, tuple) else x
        weighted = kind in ("GCNConv", "GraphConv") and _has_weights(arguments)
        self.calls.append(_Call(name, layer, x.clone(), weighted, self.functions, x))
        self.functions = []

    def leave(self, layer: nn.Module, args: Any, output: Tensor) -> None:
        if self._depth == 1:
            self.calls[-1].output = output.clone()
        self._depth -= 1


def _has_weights(arguments: dict[str, Any]) -> bool:
    """Return whether a convolution was given `edge_weight`, or a sparse `adj_t`, whose values are weights."""
    edges = arguments["edge_index"]
    return arguments.get("edge_weight") is not None or not isinstance(edges, Tensor) or edges.is_floating_point()


@torch.no_grad()
def from_pyg(
    module: nn.Module,
    data: Any = None,
    *,
    task: str = "node_classification",
    classes: Sequence[int | str] | None = None,
    feature_names: Sequence[str] | None = None,
    edge_weight: bool | None = None,
) -> Model:
    """Import a module that is called as `module(x, edge_index[, edge_weight])` or `module(data)`.

    The outputs are compared in evaluation mode on probe graphs, and on `data` as it is if that is given. A last softmax
    is left out, so the scores are logits. Set `edge_weight` to false for a module that is used with no weights.
    The model keeps a profile of `data.x`, by which it flags unfamiliar input.
    """
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise InputError("The module has weights with no shape yet. Train it, or load its state_dict, first.")
    if data is not None and not isinstance(getattr(data, "x", None), Tensor):
        raise InputError(f"data is a {type(data).__name__} with no tensor x. Pass a PyG Data, or leave it out.")
    uncached = without_caches(module)
    features = (
        next((weight.shape[1] for weight in uncached.parameters() if weight.ndim == 2), 1)
        if data is None
        else data.x.shape[1]
    )
    with_weights = edge_weight is not False
    probes = [_probe(features, *scales, like=data, weighted=with_weights) for scales in _PROBE_SCALES]
    calls = _trace(uncached, partial(call_module, uncached, probes[0], edge_weight=with_weights))
    description = Description(
        layers=tuple(map(_layer_description, calls)),
        activation=_activation(calls),
        edge_weight=edge_weight if any(call.weighted for call in calls) else False,
        task=task,
        classes=None if classes is None else tuple(classes),
        feature_names=None if feature_names is None else tuple(feature_names),
    )
    tensors = {
        f"{call.name}.{key}".removeprefix("."): tensor
        for call in calls
        for key, tensor in call.layer.state_dict().items()
    }
    model = from_state(tensors, description)
    check_on_probes(model, module, probes, edge_weight=with_weights)
    if data is None:
        return model
    check_on_data(model, module, data, edge_weight=with_weights)
    return replace(model, input_profile=fit_input_profile(model, graph_of(data)))


def _probe(features: int, feature_scale: float, weight_scale: float, *, like: Any, weighted: bool) -> Any:
    """Return a random directed graph with a hub, self-loops, a node with no incoming edge and an isolated node.

    It has an `adj_t` if the `Data` in `like` has one, and an `edge_attr` of the same width. An `edge_attr` of one
    column repeats the weights. A wider one is unrelated to them, so a module that reads it fails the comparison.
    """
    from torch_geometric.data import Data

    generator = torch.Generator().manual_seed(0)
    linked = torch.rand(12, 12, generator=generator) < 0.3
    linked[:, 0] = True
    linked[1, 1] = True
    linked[:, 10:] = False
    linked[11] = False
    has_adj_t = getattr(like, "adj_t", None) is not None
    if has_adj_t:
        linked.fill_diagonal_(False)  # GCNConv adds a second self-loop to one in a sparse matrix.
    index = linked.nonzero().T
    weight = weight_scale * (0.2 + 2 * torch.rand(index.shape[1], generator=generator))
    probe = Data(x=feature_scale * torch.randn(12, features, generator=generator), edge_index=index)
    attr = getattr(like, "edge_attr", None)
    width = attr.shape[1:] if isinstance(attr, Tensor) else torch.Size()
    if width.numel() != 1:
        probe.edge_attr = torch.rand(len(weight), *width, generator=generator)
    elif weighted:
        probe.edge_attr = weight.view(-1, *width)
    if weighted and not (has_adj_t and like.edge_index is None):
        probe.edge_weight = weight
    if has_adj_t:
        has_values = weighted and bool((read_adj_t(like.adj_t)[1] != 1).any())
        matrix = torch.zeros(12, 12)
        matrix[index[1], index[0]] = weight if has_values else 1
        probe.adj_t = matrix.to_sparse_csr()
        if like.edge_index is None:
            del probe.edge_index
    return probe


def _trace(module: nn.Module, run: Callable[[], Tensor]) -> list[_Call]:
    trace = _Trace()
    hooks = []
    for name, layer in module.named_modules():
        is_layer = hasattr(layer, "propagate") or (next(layer.children(), None) is None and layer is not module)
        if is_layer and type(layer).__name__ not in _PARAMETERLESS:
            hooks.append(layer.register_forward_pre_hook(partial(trace.enter, name), with_kwargs=True))
            hooks.append(layer.register_forward_hook(trace.leave))
    with trace:
        run()
    for hook in hooks:
        hook.remove()
    if not trace.calls:
        raise InputError(f"The module runs no layer that lipserve knows. Use {', '.join(ARGUMENTS)}.")
    return trace.calls


def _layer_description(call: _Call) -> dict[str, Any]:
    kind = type(call.layer).__name__
    return {"type": kind, "name": call.name, **{name: getattr(call.layer, name) for name in ARGUMENTS[kind]}}


def _activation(calls: list[_Call]) -> str:
    """Identify the activation, by comparing each layer's output with the next layer's input."""
    possible = list(ACTIVATION_NAMES)
    for before, after in pairwise(calls):
        if isinstance(after.layer, nn.BatchNorm1d):
            fits = is_close(before.output, after.input)
            wanted = "nothing, since a batch norm can only come straight after a layer"
        else:
            wanted = f"{' or '.join(possible)} (leaky_relu with slope 0.1), the same in each place"
            possible = [name for name in possible if is_close(ACTIVATIONS[name].apply(before.output), after.input)]
            fits = bool(possible)
        if not fits:
            raise InputError(
                f"Between '{before.name}' and '{after.name}' it runs {', '.join(after.functions) or 'nothing'}, "
                f"which lipserve cannot bound. There it needs {wanted}."
            )
    return possible[0]
