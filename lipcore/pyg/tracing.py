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
from lipcore.formats.pyg import Data, read_adj_t
from lipcore.models.model import Model
from lipcore.pyg.calling import call_module, without_caches
from lipcore.pyg.comparison import check_on_data, check_on_probes, graph_of
from lipcore.pyg.description import ACTIVATION_NAMES, ARGUMENTS, POOLINGS, Description, from_state
from lipcore.pyg.steps import ActivationKey, Gap, Steps, final_steps, marker, steps_between

_PARAMETERLESS = (
    *("Dropout", "Identity", "Flatten", "ReLU", "LeakyReLU", "ELU", "Tanh", "Sigmoid", "SiLU"),
    *("Softmax", "LogSoftmax", "LogSigmoid", "MeanAggregation", "SumAggregation"),
)
"""Modules that are not traced as layers. Like plain functions, they are identified by their effect on the values."""

_PROBE_BATCH = torch.tensor([0] * 12 + [1] * 4)
"""The graph of each node of a probe."""

_PROBE_SCALES = ((1.0, 1.0), (100.0, 1.0), (1.0, 1e-3), (1.0, 1e3))
"""The scales of the features and of the edge weights on each probe graph. The extremes reveal a clamp."""


@dataclass(eq=False)
class _Call:
    """One call of a layer in the traced forward pass."""

    name: str
    layer: nn.Module
    input: Tensor
    weighted: bool
    gap: Gap
    """What ran since the previous layer."""
    output: Tensor


class _Trace(TorchFunctionMode):
    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self.gap = Gap()
        """What ran since the latest layer."""
        self._depth = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self._depth and not (name := getattr(func, "__name__", "__")).startswith("__get"):
            self.gap.record(name, args, kwargs or {})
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
        self.calls.append(_Call(name, layer, x.clone(), weighted, self.gap, x))
        self.gap = Gap()

    def leave(self, layer: nn.Module, args: Any, output: Tensor) -> Tensor:
        if self._depth == 1:
            self.calls[-1].output = marker(output)
            output = marker(output)
        self._depth -= 1
        return output


def _has_weights(arguments: dict[str, Any]) -> bool:
    """Return whether a convolution was given `edge_weight`, or a sparse `adj_t`, whose values are weights."""
    edges = arguments["edge_index"]
    return arguments.get("edge_weight") is not None or not isinstance(edges, Tensor) or edges.is_floating_point()


@torch.no_grad()
def from_pyg(
    module: nn.Module,
    data: Any = None,
    *,
    task: str | None = None,
    classes: Sequence[int | str] | None = None,
    feature_names: Sequence[str] | None = None,
    edge_weight: bool | None = None,
) -> Model:
    """Import a module that is called as `module(x, edge_index[, edge_weight][, batch])` or `module(data)`.

    The outputs are compared in evaluation mode on probe graphs, and on `data` as it is if that is given. By default the
    module is a classifier, of graphs if it pools and otherwise of nodes. A last softmax is left out, so the scores are
    logits. One logit z, with or without a last sigmoid, gives the scores 0 and z. Set `edge_weight` to false for a
    module that is used with no weights. The model keeps a profile of `data.x`, by which it flags unfamiliar input.
    """
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise InputError("The module has weights with no shape yet. Train it, or load its state_dict, first.")
    if data is not None and not (isinstance(data, Data) and isinstance(getattr(data, "x", None), Tensor)):
        raise InputError(
            f"data is a {type(data).__name__}, but must be a PyG Data with a tensor x. For many graphs, pass "
            "Batch.from_data_list(graphs). You can also leave it out."
        )
    uncached = without_caches(module)
    features = _feature_count(uncached, data)
    with_weights = edge_weight is not False
    probes = [_probe(features, *scales, like=data, weighted=with_weights) for scales in _PROBE_SCALES]
    trace, result = _trace(uncached, partial(call_module, uncached, probes[0], edge_weight=with_weights))
    calls = trace.calls
    if result.numel() == calls[-1].output.shape[-1]:
        # The module pools all that it is given, so it is for one graph at a time.
        for probe in probes:
            probe.batch = torch.zeros_like(_PROBE_BATCH)
    steps = _steps(trace, result, probes[0].batch)
    activation, negative_slope = _only_activation(steps)
    description = Description(
        layers=tuple(entry for call, after in zip(calls, steps, strict=True) for entry in _entries(call, after)),
        activation=activation,
        negative_slope=negative_slope,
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
    if task is None and calls[-1].output.shape[-1] == 1:
        _check_two_classes(data)
    check_on_data(model, module, data, edge_weight=with_weights)
    return replace(model, input_profile=fit_input_profile(model, graph_of(model, data)))


def _feature_count(module: nn.Module, data: Any) -> int:
    if data is None:
        return next((weight.shape[1] for weight in module.parameters() if weight.ndim == 2), 1)
    return int(data.x.shape[1])


def _check_two_classes(data: Any) -> None:
    """One output may be a logit or a regression target, and only the labels can tell."""
    y = data.y
    if isinstance(y, Tensor) and y.is_floating_point() and not set(y.nan_to_num().unique().tolist()) <= {-1, 0, 1}:
        raise InputError(
            "The module has one output, which by default is the logit of two classes, but data.y holds other numbers "
            'than 0 and 1. Set task, for example to "node_regression" or "graph_regression".'
        )


def _probe(features: int, feature_scale: float, weight_scale: float, *, like: Any, weighted: bool) -> Any:
    """Return a batch of two directed graphs, with a hub, self-loops, a node with no incoming edge and an isolated node.

    It has an `adj_t` if the `Data` in `like` has one, and an `edge_attr` of the same width. An `edge_attr` of one
    column repeats the weights. A wider one is unrelated to them, so a module that reads it fails the comparison.
    """
    import torch_geometric.data

    nodes = len(_PROBE_BATCH)
    generator = torch.Generator().manual_seed(0)
    linked = torch.rand(12, 12, generator=generator) < 0.3
    linked[:, 0] = True
    linked[1, 1] = True
    linked[:, 10:] = False
    linked[11] = False
    linked = torch.block_diag(linked, torch.ones(4, 4, dtype=torch.bool).triu(1))
    has_adj_t = getattr(like, "adj_t", None) is not None
    if has_adj_t:
        linked.fill_diagonal_(False)  # GCNConv adds a second self-loop to one in a sparse matrix.
    index = linked.nonzero().T
    weight = weight_scale * (0.2 + 2 * torch.rand(index.shape[1], generator=generator))
    x = feature_scale * torch.randn(nodes, features, generator=generator)
    probe = torch_geometric.data.Data(x=x, edge_index=index, batch=_PROBE_BATCH, num_graphs=2)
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
        matrix = torch.zeros(nodes, nodes)
        matrix[index[1], index[0]] = weight if has_values else 1
        probe.adj_t = matrix.to_sparse_csr()
        if like.edge_index is None:
            del probe.edge_index
    return probe


def _trace(module: nn.Module, run: Callable[[], Tensor]) -> tuple[_Trace, Tensor]:
    """Run the module with a `marker` in place of each layer's output. Returns the trace and the module's result."""
    trace = _Trace()
    hooks = []
    for name, layer in module.named_modules():
        is_layer = hasattr(layer, "propagate") or (next(layer.children(), None) is None and layer is not module)
        if is_layer and type(layer).__name__ not in _PARAMETERLESS:
            hooks.append(layer.register_forward_pre_hook(partial(trace.enter, name), with_kwargs=True))
            hooks.append(layer.register_forward_hook(trace.leave))
    with trace:
        result = run()
    for hook in hooks:
        hook.remove()
    if not trace.calls:
        raise InputError(f"The module runs no layer that lipserve knows. Use {', '.join(ARGUMENTS)}.")
    return trace, result


def _steps(trace: _Trace, result: Tensor, batch: Tensor) -> list[Steps]:
    """What follows each call, found by comparing its output with the next layer's input or the module's result."""
    steps = []
    for before, after in pairwise(trace.calls):
        if (between := steps_between(before.output, after.gap, after.input, batch)) is None:
            functions = ", ".join(dict.fromkeys(after.gap.functions)) or "nothing but takes another tensor"
            raise InputError(
                f"Between '{before.name}' and '{after.name}' it runs {functions}, "
                f"which lipserve cannot bound. There it can have one of {', '.join(ACTIVATION_NAMES)}, and a "
                f"{' or '.join(POOLINGS)}, but no skip connection."
            )
        steps.append(between)
    return [*steps, final_steps(trace.calls[-1].output, trace.gap, result, batch)]


def _only_activation(steps: list[Steps]) -> ActivationKey:
    used = list(dict.fromkeys(key for step in steps for key in (step.before, step.after) if key))
    if len(used) > 1:
        names = (name if slope is None else f"{name} with slope {slope:g}" for name, slope in used)
        raise InputError(f"The module runs {' and '.join(names)}, but a model has one activation. Use one of them.")
    return used[0] if used else ("relu", None)


def _entries(call: _Call, after: Steps) -> list[dict[str, Any]]:
    """The entries of a description for one layer, and for the pooling if that follows it."""
    kind = type(call.layer).__name__
    arguments = {name: getattr(call.layer, name) for name in ARGUMENTS[kind]}
    layer = {"type": kind, "name": call.name, "activation": bool(after.before), **arguments}
    return [layer, {"type": after.pooling, "activation": bool(after.after)}] if after.pooling else [layer]
