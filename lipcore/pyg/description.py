"""A model from a PyG `state_dict` and a description of its layers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Literal

import numpy as np
import safetensors
import safetensors.torch
import torch
from pydantic import Field
from torch import Tensor

from lipcore.errors import InputError, show, unknown_name
from lipcore.graph.caps import UNLIMITED, Cap
from lipcore.models.model import Model, Units
from lipcore.models.storage import from_bytes, to_bytes
from lipcore.networks.layered import Layer, LayeredNetwork
from lipcore.operators.sparse import Normalisation
from lipcore.options.constraints import JsonObject, Range, items, one_of, require
from lipcore.options.training import Options
from lipcore.options.validation import FLAG, BaseOptions, Validator

_NAMES_SHOWN = 500
_LONGEST_NAME = 200

_TEXT = Validator(str)
_FLOW = Validator(Literal["source_to_target"])
_AGGREGATION = Validator(Literal["mean", "add", "sum"])
_FALSE = Validator(
    Annotated[bool, require(lambda on: not on), Field(title="false, since lipserve has no bound for it")]
)

ARGUMENTS: dict[str, dict[str, Validator]] = {
    "GCNConv": {
        "flow": _FLOW,
        "aggr": Validator(Literal["add", "sum"]),
        **dict.fromkeys(("improved", "add_self_loops", "normalize", "cached"), FLAG),
    },
    "SAGEConv": {"flow": _FLOW, "aggr": _AGGREGATION, "normalize": _FALSE, "project": _FALSE},
    "GraphConv": {"flow": _FLOW, "aggr": _AGGREGATION},
    "Linear": {},
    "BatchNorm1d": {"eps": Validator(Annotated[float, Range(0, 1)])},
}
"""The layers that can be imported, and those of their arguments that the tensors do not show."""

_TENSOR_KEYS = {
    "GCNConv": ({1: "lin.weight"}, "bias"),
    "SAGEConv": ({0: "lin_r.weight", 1: "lin_l.weight"}, "lin_l.bias"),
    "GraphConv": ({0: "lin_root.weight", 1: "lin_rel.weight"}, "lin_rel.bias"),
    "Linear": ({0: "weight"}, "bias"),
}
"""For each layer type, the `state_dict` key of the weight for each hop, and the key of the bias."""

ACTIVATION_NAMES = ("relu", "leaky_relu", "tanh", "sigmoid", "silu")


@dataclass(frozen=True, kw_only=True)
class Description(BaseOptions):
    """What a `state_dict` does not say about its model."""

    layers: Annotated[tuple[JsonObject, ...], items(130)] | None = None
    """In the order that they run. Each has its `type`, its `name` in the `state_dict`, and its arguments."""

    model: Annotated[str, one_of("GCN", "GraphSAGE")] | None = None
    """Instead of `layers`: that class of `torch_geometric.nn`."""

    arguments: JsonObject | None = None
    """With `model`: those that it passes to each layer."""

    jk: Annotated[str, one_of("last")] | None = None
    """With `model`: its argument of that name."""

    activation: Annotated[str, one_of(*ACTIVATION_NAMES)] = "relu"
    """After each layer but the last, and after its batch norm. `leaky_relu` has slope 0.1."""

    edge_weight: bool | None = None
    """Whether `GCNConv` and `GraphConv` are given edge weights. By default true; required with `improved`."""

    task: Annotated[str, one_of("node_classification", "node_regression")] = "node_classification"
    """Whether the outputs are class scores or regression targets."""

    classes: Annotated[tuple[Annotated[int, Range(-(2**53), 2**53)] | str, ...], items()] | None = None
    """The label of each score. By default 0, 1, and so on."""

    feature_names: Annotated[tuple[str, ...], items()] | None = None
    """To match columns by name."""


def from_state_file(content: bytes, description: Mapping[str, Any], *, size: Cap = UNLIMITED) -> Model:
    """`size` caps the bytes of the weights in float32. A tensor counts each time that a layer names it."""
    try:
        tensors = safetensors.torch.load(content)
    except (safetensors.SafetensorError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"The weights are not a safetensors file ({str(error)[:120]}). Write one with "
            "safetensors.torch.save_file(module.state_dict(), path). A pickle is never loaded."
        ) from None
    return from_state(tensors, Description.from_mapping(description), size=size)


def from_state(tensors: Mapping[str, Tensor], description: Description, *, size: Cap = UNLIMITED) -> Model:
    state = _StateDictReader(tensors, size)
    layers = list[Layer]()
    normalisations = dict[Normalisation, str]()
    for entry in _entries(tensors, description):
        kind, name, arguments = _read_entry(entry)
        if kind != "BatchNorm1d":
            layers.append(state.layer(kind, name, layers[-1].outputs if layers else None))
        elif layers:
            layers[-1] = state.fold_batch_norm(layers[-1], name, arguments.get("eps", 1e-5))
        else:
            raise InputError(
                f"The BatchNorm1d {show(name)} comes before any layer. Scale x before you send it instead."
            )
        if kind.endswith("Conv"):
            normalisation = _normalisation(kind, arguments, weighted=description.edge_weight)
            normalisations.setdefault(normalisation, f"{kind} {show(name)}")
    if unused := sorted(name for name in tensors.keys() - state.used if not name.endswith(".num_batches_tracked")):
        raise InputError(
            f"No layer of the description has the tensors {show(unused)}, so the bound would leave them out. Only "
            f"{', '.join(ARGUMENTS)} can be imported."
        )
    if len(normalisations) > 1:
        raise InputError(
            f"{' and '.join(list(normalisations.values())[:2])} combine neighbours in different ways, but a model has "
            "one operator. Use one kind of layer, with the same arguments."
        )
    return _model(layers, next(iter(normalisations), Normalisation("sym", 0)), description)


def _entries(tensors: Mapping[str, Tensor], description: Description) -> list[dict[str, Any]]:
    if bool(description.layers) == bool(description.model):
        raise InputError('The description must have either layers or model, such as {"model": "GCN"}.')
    if description.layers:
        if description.arguments or description.jk:
            raise InputError("arguments and jk are for model. With layers, give each layer its own arguments.")
        return list(description.layers)
    entries = []
    kind = "GCNConv" if description.model == "GCN" else "SAGEConv"
    prefixes = {prefix[0] for name in tensors if (prefix := re.match(r"convs\.\d+\.", name))}
    for index in range(len(prefixes) or 1):
        entries.append({**(description.arguments or {}), "type": kind, "name": f"convs.{index}"})
        if f"norms.{index}.module.running_mean" in tensors:
            entries.append({"type": "BatchNorm1d", "name": f"norms.{index}.module"})
    if description.jk:
        entries.append({"type": "Linear", "name": "lin"})
    return entries


def _read_entry(entry: dict[str, Any]) -> tuple[str, str, dict[str, Any]]:
    arguments = dict(entry)
    kind = arguments.pop("type", None)
    name = _TEXT.check("The name of a layer", arguments.pop("name", None))
    if not isinstance(kind, str) or kind not in ARGUMENTS:
        raise InputError(
            f"The layer {show(name)} is a {show(kind)}, which lipserve cannot bound. Use {', '.join(ARGUMENTS)}."
        )
    for argument, value in arguments.items():
        if argument not in ARGUMENTS[kind]:
            raise unknown_name(f"argument of {kind}", argument, ["type", "name", *ARGUMENTS[kind]])
        ARGUMENTS[kind][argument].check(f"{argument} of the {kind} {show(name)}", value)
    return kind, name, arguments


def _normalisation(kind: str, arguments: dict[str, Any], *, weighted: bool | None) -> Normalisation:
    """The adjacency normalisation that a PyG layer applies. PyG keeps a graph's self-loops as ordinary edges."""
    if weighted is None and arguments.get("improved"):
        raise InputError(
            "A GCNConv is improved, which PyG heeds only when it is given edge weights. Set edge_weight to true or "
            "false, as the module is used."
        )
    weighted = weighted is not False
    if kind == "GCNConv":
        normalises = arguments.get("normalize", True)
        loop_weight = 2 if weighted and arguments.get("improved") else 1
        loops = normalises and arguments.get("add_self_loops", True)
        return Normalisation("sym_in" if normalises else "sum", loop_weight if loops else 0, weighted)
    weighted = weighted and kind == "GraphConv"
    if arguments.get("aggr", "mean" if kind == "SAGEConv" else "sum") != "mean":
        return Normalisation("sum", 0, weighted)
    return Normalisation("mean_by_count" if weighted else "mean", 0, weighted)


class _StateDictReader:
    """Builds layers from tensors, and records which tensors were used and their total size."""

    def __init__(self, tensors: Mapping[str, Tensor], size: Cap) -> None:
        self._tensors = tensors
        self.used = set[str]()
        self._size = size
        self._bytes = 0

    def _take(self, name: str, *shape: int | None, default: float | None = None) -> Tensor:
        name = name.removeprefix(".")
        if (tensor := self._tensors.get(name)) is None:
            if default is None:
                known = [key[:_LONGEST_NAME] for key in islice(self._tensors, _NAMES_SHOWN)]
                raise unknown_name("tensor", name, known)
            return torch.full([size or 0 for size in shape], default, dtype=torch.float64)
        fits = tensor.ndim == len(shape) and all(
            expected in (None, actual) and actual > 0 for expected, actual in zip(shape, tensor.shape, strict=True)
        )
        if not fits or not tensor.is_floating_point():
            wanted = [size or "any" for size in shape]
            raise InputError(
                f"The tensor {show(name)} is {tensor.dtype} {list(tensor.shape)}, but must be floats of shape "
                f"{wanted}. List the layers in the order that they run."
            )
        self.used.add(name)
        self._bytes += 4 * tensor.numel()
        self._size.check(self._bytes, "The layers of the description take {} bytes or more", "Send a smaller model")
        return tensor.detach().cpu().double()

    def layer(self, kind: str, name: str, inputs: int | None) -> Layer:
        parts, bias = _TENSOR_KEYS[kind]
        main = self._take(f"{name}.{parts[max(parts)]}", None, inputs)
        present = {hop: part for hop, part in parts.items() if f"{name}.{part}".removeprefix(".") in self._tensors}
        weights = {hop: self._take(f"{name}.{part}", *main.shape) for hop, part in present.items()}
        return Layer(weights, self._take(f"{name}.{bias}", len(main), default=0))

    def fold_batch_norm(self, layer: Layer, name: str, eps: float) -> Layer:
        """Fold an evaluation-mode batch norm into a layer: W ← s·W and b ← s·(b − μ) + β, where s = γ / √(σ² + ε)."""
        mean = self._take(f"{name}.running_mean", layer.outputs)
        variance = self._take(f"{name}.running_var", layer.outputs)
        gain = self._take(f"{name}.weight", layer.outputs, default=1)
        shift = self._take(f"{name}.bias", layer.outputs, default=0)
        factor = gain / (variance + eps).sqrt()
        weights = {hop: weight * factor[:, None] for hop, weight in layer.weights.items()}
        return Layer(weights, (layer.bias - mean) * factor + shift)


def _identity_units(width: int) -> Units:
    return Units(np.zeros(width, np.float32), np.ones(width, np.float32))


def _model(layers: list[Layer], normalisation: Normalisation, description: Description) -> Model:
    network = LayeredNetwork(tuple(layers), description.activation).map(Tensor.float)
    if not all(tensor.isfinite().all() for tensor in network.tensors):
        raise InputError("A weight is NaN, or too large for float32. Import the model from before it diverged.")
    classifies = description.task == "node_classification"
    classes = description.classes or tuple(range(network.outputs))
    if classifies and not 2 <= len(set(classes)) == len(classes) == network.outputs:
        raise InputError(
            f"The model has {network.outputs} output(s), and classes is {show(classes)}, but a classifier needs "
            'a score for each of two or more different classes. For numbers, set task to "node_regression".'
        )
    if description.classes and not classifies:
        raise InputError('classes is given, but task is "node_regression". Leave one of them out.')
    if (names := description.feature_names) is not None and {len(names), len(set(names))} != {network.inputs}:
        raise InputError(
            f"feature_names is {show(names)}, but must name the model's {network.inputs} inputs, once each."
        )
    options = Options(
        task=description.task,
        architecture="sage" if any(0 in layer.weights for layer in layers) else "gcn",
        aggregation=normalisation.aggregation,
        self_loop_weight=normalisation.loop_weight,
        use_edge_weights=normalisation.weighted,
        hidden=tuple(layer.outputs for layer in layers[:-1]),
        activation=description.activation,
        lipschitz_bound=None,
        weights="signed",
    )
    model = Model(
        network=network,
        options=options,
        input_units=_identity_units(network.inputs),
        output_units=_identity_units(network.outputs),
        classes=classes if classifies else None,
        feature_names=names,
    )
    return from_bytes(to_bytes(model))
