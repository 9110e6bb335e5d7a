"""A model from a live PyG module. One run shows its layers and its activation, and more runs check the result."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lipcore.errors import InputError
from lipcore.exchange.description import ACTIVATION_NAMES, ARGUMENTS, Description, from_state
from lipcore.formats.source import read_graph
from lipcore.models.activations import ACTIVATIONS
from lipcore.models.layered import CPU
from lipcore.models.model import Model
from lipcore.serving import serve

_BETWEEN = ("Dropout", "Identity", "ReLU", "LeakyReLU", "Tanh", "Sigmoid", "SiLU", "Softmax", "LogSoftmax")
"""Modules that are judged by what they do to the signal, as functions are."""

_AGREEMENT = 1e-4
"""A share of the largest output. The module runs in float32."""


@dataclass(eq=False)
class _Call:
    name: str
    layer: nn.Module
    given: Tensor
    weighted: bool
    functions: list[str]
    """What ran since the layer before."""
    result: Tensor


class _Trace(TorchFunctionMode):
    def __init__(self) -> None:
        self.calls, self.functions, self._depth = list[_Call](), list[str](), 0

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
        arguments = [*args, *kwargs.values()]
        x = kwargs.get("x", arguments[0])
        x = x[0] if isinstance(x, tuple) else x
        weighted = kind in ("GCNConv", "GraphConv") and any(_is_weight(one) for one in arguments)
        self.calls.append(_Call(name, layer, x.clone(), weighted, self.functions, x))
        self.functions = []

    def leave(self, layer: nn.Module, args: Any, result: Tensor) -> None:
        if self._depth == 1:
            self.calls[-1].result = result.clone()
        self._depth -= 1


def _is_weight(value: object) -> bool:
    return isinstance(value, Tensor) and value.ndim == 1 and value.is_floating_point()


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

    The outputs are compared on probe graphs, and on `data` if that is given. A last softmax is left out, so the scores
    are logits. With `edge_weight` false, the module is never given weights.
    """
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise InputError("The module has weights with no shape yet. Train it, or load its state_dict, first.")
    if data is not None and not isinstance(getattr(data, "x", None), Tensor):
        raise InputError(f"data is a {type(data).__name__} with no tensor x. Pass a PyG Data, or leave it out.")
    # An activation that the module kept from training is part of an autograd graph, and cannot be copied.
    kept = {id(t): t.detach() for one in module.modules() for t in vars(one).values() if isinstance(t, Tensor)}
    own = copy.deepcopy(module, kept).eval().to(CPU, torch.float32)
    for layer in own.modules():
        if getattr(layer, "cached", False):
            vars(layer).update(cached=False, _cached_edge_index=None, _cached_adj_t=None)
    features = next((one.shape[1] for one in own.parameters() if one.ndim == 2), 1) if data is None else data.x.shape[1]
    probes, run = (
        [_probe(features, size) for size in (1, 100)],
        partial(_run, own, edge_weight=edge_weight is not False),
    )
    calls = _trace(own, partial(run, probes[0]))
    description = Description(
        layers=tuple(map(_entry, calls)),
        activation=_activation(calls),
        edge_weight=edge_weight if any(call.weighted for call in calls) else False,
        task=task,
        classes=None if classes is None else tuple(classes),
        feature_names=None if feature_names is None else tuple(feature_names),
    )
    tensors = {f"{c.name}.{k}".removeprefix("."): t for c in calls for k, t in c.layer.state_dict().items()}
    model = from_state(tensors, description)
    for probe in probes:
        _compare(model, probe, run(probe), "It may have a skip connection, a pooling, or a step after its last layer.")
    if data is not None:
        remedy = "lipserve counts a repeated edge once, and an edge of weight 0 not at all: coalesce the edges."
        _compare(model, data, run(data), f"{remedy} If the module is used with no weights, pass edge_weight=False.")
    return model


def _probe(features: int, size: float) -> Any:
    """Directed and weighted, with a hub, self-loops, a node with no edge in, and one with none at all."""
    from torch_geometric.data import Data

    random = torch.Generator().manual_seed(0)
    linked = torch.rand(12, 12, generator=random) < 0.3
    linked[:, 0], linked[1, 1], linked[:, 10:], linked[11] = True, True, False, False
    index = linked.nonzero().T
    weight = 0.2 + 2 * torch.rand(index.shape[1], generator=random)
    return Data(x=size * torch.randn(12, features, generator=random), edge_index=index, edge_weight=weight)


def _run(module: nn.Module, data: Any, *, edge_weight: bool) -> Tensor:
    data = copy.copy(data).cpu()
    weight = data.edge_weight.float() if edge_weight and data.edge_weight is not None else None
    data.x, data.edge_weight, data.edge_attr = data.x.float().clone(), weight, weight
    parameters = inspect.signature(module.forward).parameters
    names = list(parameters)
    weights = {name: weight for name in names if name in ("edge_weight", "edge_attr")}
    others = [name for name in names[2:] if parameters[name].default is None and not name.startswith(("batch", "num_"))]
    if edge_weight and others and not weights:
        raise InputError(
            f"forward takes '{others[0]}', which may be edge weights. Call it edge_weight if so, and otherwise pass "
            "edge_weight=False."
        )
    try:
        result = module(data) if len(names) == 1 and names != ["args"] else module(data.x, data.edge_index, **weights)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The module failed on a graph with {data.x.shape[1]} features ({error!r:.200}). Its forward must take "
            "(x, edge_index), with or without edge_weight, or one Data. Pass data if it has other features."
        ) from error
    if not isinstance(result, Tensor):
        raise InputError(
            f"The module returns a {type(result).__name__}, but must return one tensor, with a row per node."
        )
    return result


def _trace(module: nn.Module, run: Callable[[], Tensor]) -> list[_Call]:
    trace, hooks = _Trace(), []
    for name, layer in module.named_modules():
        whole = hasattr(layer, "propagate") or (next(layer.children(), None) is None and layer is not module)
        if whole and type(layer).__name__ not in _BETWEEN:
            hooks.append(layer.register_forward_pre_hook(partial(trace.enter, name), with_kwargs=True))
            hooks.append(layer.register_forward_hook(trace.leave))
    with trace:
        run()
    for hook in hooks:
        hook.remove()
    if not trace.calls:
        raise InputError(f"The module runs no layer that lipserve knows. Use {', '.join(ARGUMENTS)}.")
    return trace.calls


def _entry(call: _Call) -> dict[str, Any]:
    kind = type(call.layer).__name__
    return {"type": kind, "name": call.name, **{name: getattr(call.layer, name) for name in ARGUMENTS[kind]}}


def _close(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and bool((one - other).abs().max() <= _AGREEMENT * other.abs().max())


def _activation(calls: list[_Call]) -> str:
    possible = list(ACTIVATION_NAMES)
    for before, after in pairwise(calls):
        if isinstance(after.layer, nn.BatchNorm1d):
            fits = _close(before.result, after.given)
            wanted = "nothing, since a batch norm can only come straight after a layer"
        else:
            wanted = f"{' or '.join(possible)} (leaky_relu with slope 0.1), the same in each place"
            possible = [name for name in possible if _close(ACTIVATIONS[name].apply(before.result), after.given)]
            fits = bool(possible)
        if not fits:
            raise InputError(
                f"Between '{before.name}' and '{after.name}' it runs {', '.join(after.functions) or 'nothing'}, "
                f"which lipserve cannot bound. There it needs {wanted}."
            )
    return possible[0]


def _compare(model: Model, data: Any, theirs: Tensor, remedy: str) -> None:
    graph = read_graph(type(data)(x=data.x, edge_index=data.edge_index, edge_weight=data.edge_weight))
    ours = torch.from_numpy(serve(model, graph, graph.x, device=CPU).values)
    forms = [ours, ours.log_softmax(dim=1), ours.softmax(dim=1)] if model.classes else [ours, ours.squeeze(1)]
    if not any(_close(form, theirs.double()) for form in forms):
        raise InputError(f"The imported layers do not give the module's outputs. {remedy}")
