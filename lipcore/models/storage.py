"""Models as safetensors files. docs/storage.md describes the format."""

import json
import os
import tempfile
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array
from lipcore.models.layered import Layer, Network
from lipcore.models.model import Model, Training, Units, function_hash
from lipcore.options import DEFENCES, Options

FORMAT_VERSION = 1
METADATA_KEY = "lipserve"

_NAME_LISTS = ("classes", "output_names", "feature_names")


def save(model: Model, path: str | PathLike[str]) -> None:
    """Write a model. An existing file is replaced whole or not at all."""
    target = Path(path)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".lipcore-") as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(to_bytes(model))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def load(path: str | PathLike[str]) -> Model:
    """Read a model. No upper bound is read: each is proven from the weights when asked for."""
    return from_bytes(Path(path).read_bytes())


def to_bytes(model: Model) -> bytes:
    if model.file is not None and model.file[0] == function_hash(model):
        return model.file[1]
    tensors: dict[str, Array] = {}
    for side, units in (("input", model.input_units), ("output", model.output_units)):
        tensors |= {f"{side}_offset": units.offset, f"{side}_scale": units.scale}
    for position, layer in enumerate(model.network.layers):
        tensors |= {f"layers.{position}.weight.{hop}": w.numpy() for hop, w in layer.weights.items()}
        tensors[f"layers.{position}.bias"] = layer.bias.numpy()
    metadata = {
        "format_version": FORMAT_VERSION,
        **asdict(model.options),
        **{name: getattr(model, name) for name in _NAME_LISTS},
        "training": model.training and asdict(model.training),
    }
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, {METADATA_KEY: json.dumps(metadata, allow_nan=False)})


def from_bytes(content: bytes) -> Model:
    try:
        tensors = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        model = _assemble(tensors, json.loads(header["__metadata__"][METADATA_KEY]))
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"This is not a whole lipserve model ({type(error).__name__}: {str(error)[:120]}). "
            "Use a file from lipcore.save or from GET /models/{model}/weights."
        ) from None
    object.__setattr__(model, "file", (function_hash(model), content))
    return model


def _assemble(tensors: dict[str, Array], metadata: dict[str, Any]) -> Model:
    if metadata["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"The model has format version {show(metadata['format_version'])}, but this release reads "
            f"version {FORMAT_VERSION}. Upgrade lipserve."
        )
    options = Options.from_mapping({option.name: metadata[option.name] for option in fields(Options)})
    if options.hidden is None or options.activation is None:
        raise ValueError("its options lack hidden or activation")
    if (own := DEFENCES.get(options.defence or "")) and getattr(options, own) is None:
        raise ValueError(f"its options lack {own}")

    def take(name: str, *shape: int) -> Array:
        tensor = tensors.pop(name)
        if tensor.dtype != np.float32 or tensor.shape != shape or not tensor.size:
            raise ValueError(f"{name} is {tensor.dtype} {list(tensor.shape)}, not float32 {list(shape)}")
        if not np.isfinite(tensor).all() or (name.endswith("_scale") and (tensor <= 0).any()):
            raise ValueError(f"{name} has an entry that is not finite, or a scale that is not positive")
        return tensor.copy()

    widths = [len(tensors["input_scale"]), *options.hidden, len(tensors["output_scale"])]
    layers = []
    for position in range(len(widths) - 1):
        inputs, outputs = widths[position], options.rows_per_unit * widths[position + 1]
        names = {hop: f"layers.{position}.weight.{hop}" for hop in options.layer_hops}
        weights = {hop: torch.from_numpy(take(name, outputs, inputs)) for hop, name in names.items() if name in tensors}
        if not weights:
            raise ValueError(f"layer {position} has no weights")
        layers.append(Layer(weights, torch.from_numpy(take(f"layers.{position}.bias", outputs))))
    lists = {name: None if metadata[name] is None else tuple(metadata[name]) for name in _NAME_LISTS}
    model = Model(
        network=Network(tuple(layers), options.activation),
        options=options,
        input_units=Units(take("input_offset", widths[0]), take("input_scale", widths[0])),
        output_units=Units(take("output_offset", widths[-1]), take("output_scale", widths[-1])),
        classes=lists["classes"],
        output_names=lists["output_names"],
        feature_names=lists["feature_names"],
        training=metadata["training"] and Training(**metadata["training"]),
    )
    # A tensor that is not understood would be left out of the bound, so it must not be skipped.
    if tensors:
        raise ValueError(f"it has the unknown tensors {show(sorted(tensors))}")
    for name, count in zip(_NAME_LISTS, (widths[-1], widths[-1], widths[0]), strict=True):
        if (listed := lists[name]) is not None and len(listed) != count:
            raise ValueError(f"{name} has {len(listed)} entries, not {count}")
    recorded = (model.training.operator_norm, model.training.attained) if model.training else ()
    if not all(figure is None or 0 <= figure < np.inf for figure in recorded):
        raise ValueError("its operator_norm or attained slope is negative or not finite")
    if model.classes and len(model.classes) < 2:
        raise ValueError("a classifier must have two classes or more")
    if model.classes and (model.output_units.offset.any() or (model.output_units.scale != 1).any()):
        raise ValueError("a classifier must have an output_offset of 0 and an output_scale of 1")
    return model
