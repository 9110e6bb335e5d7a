"""Models as safetensors files. docs/reference/storage.md describes the format."""

import json
import os
import sys
import tempfile
from dataclasses import asdict, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array
from lipcore.graph.clock import Clock
from lipcore.models.forecast_storage import load_forecast_parts, load_quantile_heads
from lipcore.models.input_profile import MAX_FACTORS, TENSOR_PREFIX, FeatureProfile, InputProfile, NodeProfile
from lipcore.models.model import ErrorBand, Model, Training, Units, function_hash, output_limits
from lipcore.models.seen import SeenLabels
from lipcore.models.tensor_reader import TensorReader
from lipcore.options.files import FileOptions
from lipcore.options.training import Options
from lipcore.powerflow.case import Case
from lipcore.registry import architecture_of

FORMAT_VERSION = 4
METADATA_KEY = "lipserve"

_NAME_LISTS = ("classes", "output_names", "feature_names", "node_ids")

_DAMAGE = (
    *(safetensors.SafetensorError, ArithmeticError, AttributeError, LookupError),
    *(RecursionError, TypeError, ValueError),
)

_SINCE_VERSION_2 = (
    *("trusted_features", "window", "horizon", "target", "per_node", "linear_path", "batch_size"),
    *("pooling", "solver", "constraint_function", "state_learning_rate", "contraction", "message_width"),
    *("solver_steps", "self_loop_weight", "use_edge_weights", "node_ids", "clock", "error_band"),
)
"""A file of version 1 is read with null for each of these."""

_SINCE_VERSION_4 = {"faults": 0, "known_features": None, "target_range": None, "holidays": None}
"""A file of an earlier version is read with these values."""

_LAYER_SETTINGS = ("negative_slope", "linear_layers", "head_layers")
"""These options are null too before version 4."""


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
    tensors |= {name: tensor.numpy() for name, tensor in model.network.named_tensors.items()}
    if band := model.error_band:
        tensors["error_scale"] = band.scale
        tensors |= band.heads.tensors if band.heads else {}
    if branch_band := model.branch_error_band:
        tensors["branch_error_scale"] = branch_band.scale
    if model.forecast_parts is not None:
        tensors |= model.forecast_parts.tensors
    if model.case is not None:
        tensors["case"] = np.frombuffer(model.case.to_bytes(), np.uint8)
    if model.input_profile is not None:
        tensors |= model.input_profile.tensors
    metadata = {
        "format_version": FORMAT_VERSION,
        **asdict(model.options),
        **{name: getattr(model, name) for name in _NAME_LISTS},
        "clock": model.clock and {name: getattr(model.clock, name) for name in ("step", "zones", "weekly")},
        "error_band": band and _band_levels(band),
        **({"branch_error_band": _band_levels(branch_band)} if branch_band else {}),
        "training": model.training and asdict(model.training),
        "file_options": model.file_options,
    }
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, {METADATA_KEY: json.dumps(metadata, allow_nan=False)})


def _band_levels(band: ErrorBand) -> list[dict[str, Any]]:
    levels = []
    for coverage, factors in band.factors.items():
        levels.append({"coverage": coverage, "factors": factors, "test_coverage": band.test_coverage[coverage]})
        if band.filled_factors is not None:
            levels[-1]["filled_factors"] = band.filled_factors[coverage]
    return levels


def metadata_text(content: bytes) -> str:
    text: str = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"][METADATA_KEY]
    return text


def from_bytes(content: bytes) -> Model:
    try:
        model = _assemble(safetensors.numpy.load(content), json.loads(metadata_text(content)))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"This is not a whole lipserve model ({type(error).__name__}: {str(error)[:120]}). "
            "Use a file from lipcore.save or from GET /models/{model}/weights. A PyG state_dict needs a description."
        ) from None
    object.__setattr__(model, "file", (function_hash(model), content))
    return model


def _units(tensors: TensorReader, side: str, width: int) -> Units:
    return Units(tensors.row_or_rows(f"{side}_offset", width), tensors.take(f"{side}_scale", width))


def _assemble(arrays: dict[str, Array], metadata: dict[str, Any]) -> Model:
    if metadata["format_version"] not in (1, 2, 3, FORMAT_VERSION):
        raise InputError(
            f"The model has format version {show(metadata['format_version'])}, but this release reads "
            f"versions up to {FORMAT_VERSION}. Upgrade lipserve."
        )
    if metadata["format_version"] == 1:
        metadata = metadata | dict.fromkeys(_SINCE_VERSION_2)
    if metadata["format_version"] < 4:
        metadata = metadata | _SINCE_VERSION_4 | dict.fromkeys(_LAYER_SETTINGS)
    metadata = dict.fromkeys(Options.SCENARIO_OPTIONS) | metadata
    options = Options.from_mapping({option.name: metadata[option.name] for option in fields(Options)})
    architecture = architecture_of(options)
    tensors = TensorReader(arrays)
    network = architecture.load_network(tensors, options)
    lists = {name: None if metadata[name] is None else tuple(metadata[name]) for name in _NAME_LISTS}
    output_units = _units(tensors, "output", network.outputs // architecture.rows_per_unit)
    if file_options := metadata.get("file_options"):
        FileOptions.from_mapping(file_options)
    model = Model(
        network=network,
        options=options,
        input_units=_units(tensors, "input", network.inputs),
        output_units=replace(output_units, limits=output_limits(options)),
        classes=lists["classes"],
        output_names=lists["output_names"],
        feature_names=lists["feature_names"],
        node_ids=lists["node_ids"],
        file_options=file_options or None,
        clock=_clock(metadata["clock"], options) if metadata["clock"] else None,
        case=Case.from_bytes(tensors.left.pop("case").tobytes()) if "case" in tensors.left else None,
        training=_training(metadata["training"]) if metadata["training"] else None,
    )
    if metadata["format_version"] >= 4:
        model = replace(model, forecast_parts=load_forecast_parts(tensors, model))
    if metadata["error_band"]:
        model = replace(model, error_band=_error_band(tensors, model, metadata["error_band"]))
    if options.task == "power_flow" and (levels := metadata.get("branch_error_band")):
        scale = tensors.take("branch_error_scale", len(tensors.left["branch_error_scale"]), 1)
        model = replace(model, branch_error_band=_plain_band(scale, levels))
    if metadata["format_version"] >= 3 and any(name.startswith(TENSOR_PREFIX) for name in tensors.left):
        model = replace(model, input_profile=_input_profile(tensors, model.layout.features, model.nodes))
    # A tensor that is not understood would be left out of the bound, so it must not be skipped.
    if tensors.left:
        raise ValueError(f"it has the unknown tensors {show(sorted(tensors.left))}")
    _check(model, tensors.nodes)
    architecture.check_model(model)
    trusted = model.layout.trusted_columns(options.trusted_features, model.feature_names)
    return replace(model, network=network.with_trusted(tuple(np.flatnonzero(trusted).tolist())))


def _training(stored: dict[str, Any]) -> Training:
    seen = stored.get("seen")
    return replace(Training(**stored), seen=None if seen is None else tuple(map(SeenLabels.from_json, seen)))


def _clock(stored: dict[str, Any], options: Options) -> Clock:
    holidays = options.holidays or ()
    return Clock(float(stored["step"]), tuple(map(str, stored["zones"])), stored.get("weekly") is True, holidays)


def _band_factors(levels: list[dict[str, Any]], name: str, outputs: int) -> dict[float, list[float]]:
    rows = {float(level["coverage"]): [float(factor) for factor in level[name]] for level in levels}
    if not all(len(row) == outputs and all(0 <= factor < np.inf for factor in row) for row in rows.values()):
        raise ValueError("its error_band lacks a finite factor for each output")
    return rows


def _plain_band(scale: Array, levels: list[dict[str, Any]]) -> ErrorBand:
    test_coverage = {float(level["coverage"]): level["test_coverage"] for level in levels}
    return ErrorBand(scale, _band_factors(levels, "factors", scale.shape[-1]), test_coverage)


def _error_band(tensors: TensorReader, model: Model, levels: list[dict[str, Any]]) -> ErrorBand:
    outputs = model.network.outputs
    band = _plain_band(tensors.row_or_rows("error_scale", outputs), levels)
    if model.forecast_parts is None or "band.standardisation" not in tensors.left:
        return band
    filled_factors = _band_factors(levels, "filled_factors", outputs)
    return replace(band, heads=load_quantile_heads(tensors, model), filled_factors=filled_factors)


def _input_profile(tensors: TensorReader, width: int, nodes: int | None) -> InputProfile:
    def take(part: str, shapes: dict[str, tuple[int, ...]]) -> dict[str, Array]:
        arrays = {name: tensors.take(f"{TENSOR_PREFIX}{part}.{name}", *shape) for name, shape in shapes.items()}
        for name, array in arrays.items():
            if name.endswith(("seen", "_limits")) and (array[0] > array[1]).any():
                raise ValueError(f"its input profile has a lower end of {name} above the upper end")
            if name.endswith(("floor", "magnitude", "deviation", "noise", "_limit")) and (array < 0).any():
                raise ValueError(f"its input profile has a negative {name}")
        return arrays

    pairs: dict[str, tuple[int, ...]] = dict.fromkeys(
        ("seen", "reading_limits", "mean_limits", "magnitude_limits"), (2, width)
    )
    singles = dict.fromkeys(("floor", "mean", "magnitude", "deviation"), (width,))
    features = FeatureProfile(**take("features", pairs | singles))
    by_node = None
    if nodes is not None and (loadings := tensors.left.get(f"{TENSOR_PREFIX}nodes.loadings")) is not None:
        shapes = {
            "mean": (nodes, width),
            "noise": (nodes, width),
            "loadings": (nodes * width, min(loadings.shape[-1], MAX_FACTORS)),
            "reading_limits": (2, nodes, width),
            "mean_limits": (2, width),
            "least_peak": (width,),
            "least_correlation": (width,),
            "deviation": (width,),
            "distance_limit": (1,),
            "residual_limit": (1,),
        }
        by_node = NodeProfile(**take("nodes", shapes))
    if not features.deviation.all() or (by_node is not None and not by_node.noise.all()):
        raise ValueError("its input profile has a deviation or a noise of 0")
    return InputProfile(features, by_node)


def _check(model: Model, nodes: int | None) -> None:
    options = model.options
    layout = model.layout
    outputs = len(model.output_units.scale)
    forecasts = options.task == "forecast"
    if layout.features < 1 or layout.columns != model.network.inputs or (model.clock and not model.clock.step > 0):
        raise ValueError("its inputs do not fit its window and clock")
    if {options.window is None, options.target is None, options.horizon != outputs} != {not forecasts}:
        raise ValueError("a forecast, and nothing else, has a window, a target and a horizon of its outputs")
    if model.forecast_parts is None and any(getattr(options, name) for name in _SINCE_VERSION_4):
        raise ValueError("it has options of a forecast, but no imputer")
    if (layout.per_column(model.input_units.scale[: layout.features], time=1) != model.input_units.scale).any():
        raise ValueError("its input_scale differs between the steps of its window")
    if options.defence is not None and (nodes or forecasts or options.pooling):
        raise ValueError("a model with a defence answers for each node of one snapshot, on any nodes")
    if bool(options.pooling) != (options.task or "").startswith("graph") or (options.pooling and nodes):
        raise ValueError("a graph task, and nothing else, has a pooling, and then it has no tensor per node")
    texts = [*(model.output_names or ()), *(model.feature_names or ()), *(model.node_ids or ())]
    if not all(isinstance(text, str) for text in texts) or len(set(map(type, model.classes or ()))) > 1:
        raise ValueError("a name is not text, or its classes are of mixed kinds")
    if not all(
        isinstance(label, str) or (isinstance(label, int) and abs(label) <= 2**53) for label in model.classes or ()
    ):
        raise ValueError("a class is neither text nor a whole number")
    for name, count in zip(_NAME_LISTS, (outputs, outputs, layout.features, nodes), strict=True):
        if (listed := getattr(model, name)) is not None and {len(listed), len(set(listed))} != {count}:
            raise ValueError(f"{name} has {len(set(listed))} different entries among {len(listed)}, not {count}")
    training = model.training
    recorded = (training.operator_norm, training.attained, *training.measured.values()) if training else ()
    if not all(figure is None or 0 <= figure <= sys.float_info.max for figure in recorded):
        raise ValueError("its operator_norm, attained slope or another measurement is negative or not finite")
    if model.classes and len(model.classes) < 2:
        raise ValueError("a classifier must have two classes or more")
    if model.classes and (model.output_units.offset.any() or (model.output_units.scale != 1).any()):
        raise ValueError("a classifier must have an output_offset of 0 and an output_scale of 1")
    model.network.check(classifies=bool(model.classes))
