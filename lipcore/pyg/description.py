"""A model from a PyG `state_dict` and a description of its layers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Annotated, Any, Literal

import numpy as np
import safetensors
import safetensors.torch
from pydantic import Field
from torch import Tensor

from lipcore.errors import InputError, show, unknown_name
from lipcore.graph.caps import UNLIMITED, Cap
from lipcore.models.model import Model, Units
from lipcore.models.storage import from_bytes, to_bytes
from lipcore.operators.sparse import Normalisation
from lipcore.options.constraints import JsonObject, Range, items, one_of, require
from lipcore.options.training import Options
from lipcore.options.validation import FLAG, BaseOptions, Validator
from lipcore.pyg.folding import LayerFolder
from lipcore.pyg.state_dict import StateDictReader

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

POOLINGS = {"global_mean_pool": "mean", "global_add_pool": "sum"}

ACTIVATION_NAMES = ("relu", "leaky_relu", "elu", "tanh", "sigmoid", "silu")

_TASKS = ("node_classification", "node_regression", "graph_classification", "graph_regression")


@dataclass(frozen=True, kw_only=True)
class Description(BaseOptions):
    """What a `state_dict` does not say about its model."""

    layers: Annotated[tuple[JsonObject, ...], items(130)] | None = None
    """In the order that they run. Each has its `type`, its `name` in the `state_dict`, and its arguments. A
    `global_mean_pool` or `global_add_pool` has no name. `"activation": true` or `false` in an entry says whether the
    activation follows it."""

    model: Annotated[str, one_of("GCN", "GraphSAGE")] | None = None
    """Instead of `layers`: that class of `torch_geometric.nn`."""

    arguments: JsonObject | None = None
    """With `model`: those that it passes to each layer."""

    jk: Annotated[str, one_of("last")] | None = None
    """With `model`: its argument of that name."""

    act_first: bool | None = None
    """With `model`: its argument of that name, which puts the activation before the batch norm."""

    activation: Annotated[str, one_of(*ACTIVATION_NAMES)] = "relu"
    """By default it follows each layer but the last, after its batch norm."""

    negative_slope: Annotated[float, Range(0, 1000)] | None = None
    """For `leaky_relu`: its slope below 0. The default is 0.1, whereas PyTorch's is 0.01. For `elu`: its α, by
    default 1."""

    edge_weight: bool | None = None
    """Whether `GCNConv` and `GraphConv` are given edge weights. By default true; required with `improved`."""

    task: Annotated[str, one_of(*_TASKS)] | None = None
    """Whether the outputs are class scores, the default, or regression targets. A model that pools has a graph task. A
    classifier with one output z gets the two scores 0 and z."""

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
    state = StateDictReader(tensors, size)
    folder = LayerFolder(state.reserve)
    normalisations = dict[Normalisation, str]()
    for entry in _with_activations([_read_entry(entry) for entry in _entries(tensors, description)]):
        _add_entry(folder, entry, state)
        if entry.kind.endswith("Conv"):
            normalisation = _normalisation(entry.kind, entry.arguments, weighted=description.edge_weight)
            normalisations.setdefault(normalisation, str(entry))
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
    return _model(folder, next(iter(normalisations), Normalisation("sym", 0)), description)


@dataclass(frozen=True)
class _Entry:
    """One checked entry of `Description.layers`."""

    kind: str
    name: str
    arguments: dict[str, Any]
    activated: bool | None
    """Whether the activation follows it. None leaves that to `_with_activations`."""

    def __str__(self) -> str:
        return f"{self.kind} {show(self.name)}"


def _add_entry(folder: LayerFolder, entry: _Entry, state: StateDictReader) -> None:
    if entry.kind in POOLINGS:
        folder.add_pooling(POOLINGS[entry.kind])
    elif entry.kind == "BatchNorm1d":
        if folder.width is None:
            raise InputError(f"The {entry} comes before any layer. Scale x before you send it instead.")
        folder.add_batch_norm(*state.batch_norm(entry.name, folder.width, entry.arguments.get("eps", 1e-5)))
    elif folder.pooling and entry.kind != "Linear":
        raise InputError(f"The {entry} comes after the pooling, where only Linear and BatchNorm1d can. Remove it.")
    else:
        folder.add(state.layer(entry.kind, entry.name, folder.width))
    if entry.activated:
        folder.add_activation()


def _with_activations(entries: list[_Entry]) -> list[_Entry]:
    """By default the activation follows each layer but the last, or else that layer's batch norm."""
    settled: list[_Entry] = []
    for entry, following in zip_longest(entries, entries[1:]):
        activated = entry.activated
        if activated is None:
            stands_alone = entry.kind == "BatchNorm1d" and any(
                earlier.activated or earlier.kind in POOLINGS for earlier in settled[-1:]
            )
            ends_layer = following is not None and following.kind != "BatchNorm1d"
            activated = ends_layer and not stands_alone and entry.kind not in POOLINGS
            if activated and following.kind in POOLINGS:
                raise InputError(
                    f"The {entry} comes before the pooling, and models differ in whether the activation follows it. "
                    'Add "activation": true or false to its entry.'
                )
        settled.append(replace(entry, activated=activated))
    return settled


def _entries(tensors: Mapping[str, Tensor], description: Description) -> list[dict[str, Any]]:
    if bool(description.layers) == bool(description.model):
        raise InputError('The description must have either layers or model, such as {"model": "GCN"}.')
    if description.layers:
        if description.arguments or description.jk or description.act_first:
            raise InputError(
                "arguments, jk and act_first are for model. With layers, give each layer its own arguments."
            )
        return list(description.layers)
    entries = []
    kind = "GCNConv" if description.model == "GCN" else "SAGEConv"
    prefixes = {prefix[0] for name in tensors if (prefix := re.match(r"convs\.\d+\.", name))}
    for index in range(len(prefixes) or 1):
        entries.append({**(description.arguments or {}), "type": kind, "name": f"convs.{index}"})
        if f"norms.{index}.module.running_mean" in tensors:
            if description.act_first:
                entries[-1]["activation"] = True
            entries.append({"type": "BatchNorm1d", "name": f"norms.{index}.module"})
    if description.jk:
        entries.append({"type": "Linear", "name": "lin"})
    return entries


def _read_entry(entry: dict[str, Any]) -> _Entry:
    arguments = dict(entry)
    kind = arguments.pop("type", None)
    pools = isinstance(kind, str) and kind in POOLINGS
    name = _TEXT.check("The name of a layer", arguments.pop("name", "" if pools else None))
    if not isinstance(kind, str) or not (pools or kind in ARGUMENTS):
        raise InputError(
            f"The layer {show(name)} is a {show(kind)}, which lipserve cannot bound. "
            f"Use {', '.join([*ARGUMENTS, *POOLINGS])}."
        )
    validators = ARGUMENTS.get(kind, {}) | {"activation": FLAG}
    for argument, value in arguments.items():
        if argument not in validators:
            raise unknown_name(f"argument of {kind}", argument, ["type", "name", *validators])
        validators[argument].check(f"{argument} of the {kind} {show(name)}", value)
    return _Entry(kind, name, arguments, arguments.get("activation"))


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


def _identity_units(width: int) -> Units:
    return Units(np.zeros(width, np.float32), np.ones(width, np.float32))


def _task(requested: str | None, pooling: str | None) -> str:
    unit = "graph" if pooling else "node"
    if requested is not None and not requested.startswith(unit):
        raise InputError(
            f'task is "{requested}", but the model has {"a" if pooling else "no"} pooling, so it answers for each '
            f'{unit}. Set task to "{unit}_{requested.partition("_")[2]}".'
        )
    return requested or f"{unit}_classification"


def _model(folder: LayerFolder, normalisation: Normalisation, description: Description) -> Model:
    task = _task(description.task, folder.pooling)
    classifies = task.endswith("classification")
    one_logit = classifies and folder.width == 1
    network = folder.finish(description.activation, description.negative_slope, one_logit=one_logit).map(Tensor.float)
    if not all(tensor.isfinite().all() for tensor in network.tensors):
        raise InputError("A weight is NaN, or too large for float32. Import the model from before it diverged.")
    classes = description.classes or tuple(range(network.outputs))
    if classifies and not 2 <= len(set(classes)) == len(classes) == network.outputs:
        raise InputError(
            f"classes is {show(classes)}, but must list the {network.outputs} different classes that the model scores. "
            f'For numbers, set task to "{task.replace("classification", "regression")}".'
        )
    if description.classes and not classifies:
        raise InputError(f'classes is given, but task is "{task}". Leave one of them out.')
    if (names := description.feature_names) is not None and {len(names), len(set(names))} != {network.inputs}:
        raise InputError(
            f"feature_names is {show(names)}, but must name the model's {network.inputs} inputs, once each."
        )
    options = Options(
        task=task,
        architecture="sage" if any(0 in layer.weights for layer in network.layers) else "gcn",
        aggregation=normalisation.aggregation,
        self_loop_weight=normalisation.loop_weight,
        use_edge_weights=normalisation.weighted,
        hidden=tuple(layer.outputs for layer in network.layers[:-1]),
        activation=description.activation,
        negative_slope=description.negative_slope,
        linear_layers=network.linear_layers or None,
        head_layers=network.head_layers or None,
        pooling=folder.pooling,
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
