"""A trained model: f(x) = output_offset + output_scale · net((x − input_offset) / input_scale).

A forecast fills in missing readings before that, and may hold the result to its `consensus` and `target_range`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
import torch

from lipcore.forecasting.consensus import Consensus
from lipcore.forecasting.imputation import Fill, Imputer
from lipcore.forecasting.parts import ForecastParts
from lipcore.forecasting.quantiles import QuantileHeads
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.clock import Clock
from lipcore.graph.graph import Graph, Label, digest
from lipcore.models.input_layout import InputLayout, layout_of, target_feature
from lipcore.models.input_profile import InputProfile
from lipcore.models.seen import UNKNOWN, SeenLabels
from lipcore.networks.base import Network
from lipcore.networks.readouts import Readout, readout_of
from lipcore.numerics.rounding import UNIT_ROUNDOFF, Floats
from lipcore.operators.base import Operator
from lipcore.operators.cache import operator_for
from lipcore.options.training import Options
from lipcore.powerflow.case import Case


@dataclass(frozen=True, eq=False)
class Units:
    """An offset and a positive scale per column, both float32. The offset may have a row for each node."""

    offset: Array
    scale: Array
    limits: tuple[float, float] | None = None
    """For outputs: the raw range that they are clipped to. An open end is infinite."""

    def apply(self, values: Array) -> Floats:
        """(values − offset) / scale, in float64."""
        scaled: Floats = values - self.offset.astype(np.float64)
        scaled /= self.scale
        return scaled

    def at(self, nodes: Ints) -> "Units":
        return self if self.offset.ndim == 1 else replace(self, offset=self.offset[nodes])

    def restore(self, values: Floats) -> Floats:
        """offset + scale · values, within `limits`. What overflows is not finite."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self.clip(self.offset + self.scale * values)

    def restore_interval(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """`restore` of both ends, rounded outward."""
        lower = self.restore(lower)
        upper = self.restore(upper)
        rounding = 8 * UNIT_ROUNDOFF * (np.abs(self.offset) + np.maximum(np.abs(lower), np.abs(upper)))
        return self.clip(lower - rounding), self.clip(upper + rounding)

    def clip(self, raw: Floats) -> Floats:
        """An overflow stays as it is, so that it is noticed."""
        return raw if self.limits is None else np.where(np.isfinite(raw), raw.clip(*self.limits), raw)

    def impute(self, x: Array, imputer: Imputer | None, window: int) -> tuple[Array, Fill | None]:
        """Raw inputs with each NaN filled in, and the map that did it. With no imputer, a NaN becomes the offset."""
        missing = np.isnan(x)
        if not missing.any():
            return x, None
        if imputer is None:
            return np.where(missing, self.offset, x), None
        fill = imputer.fill_for(missing, self.offset, window)
        return fill.apply(x), fill


@dataclass(frozen=True, eq=False)
class ErrorBand:
    """The held-out error at a coverage was at most factors[coverage] · scale, in raw units."""

    scale: Array
    """[outputs] or [N, outputs], float32"""
    factors: dict[float, list[float]]
    test_coverage: dict[float, float | None]
    """The share of test labels that the band held."""
    heads: QuantileHeads | None = None
    """For a forecast: they multiply `scale`, on each side, by a width that depends on the input."""
    filled_factors: dict[float, list[float]] | None = None
    """With `heads`: the factors for a node whose latest reading was filled in."""


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a model came about."""

    data_hash: str
    graph_hash: str
    operator_norm: float | None
    """μ on the training graph. This and `attained` are None for a model that has no certificate."""
    attained: float | None
    """A slope reached on the training graph by the model whose `function_hash` is `attained_by`."""
    attained_by: str
    epochs: int
    metrics: dict[str, dict[str, Any] | None]
    """For `train`, `validation` and `test`; None where that part has no labelled node."""
    sweep: list[dict[str, Any]]
    """Each model that an "auto" bound tried."""
    warnings: list[str]
    baselines: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The same metrics for each simple alternative."""
    measured: dict[str, Any] = field(default_factory=dict)
    """What else the certificate needs to know of the training graph."""
    seen: tuple[SeenLabels, ...] | None = None
    """The labels that it, or a model that it started from, has seen. None for a file of version 3 or earlier."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """Made by `fit` and `load`. The weights are float32 and on the CPU."""

    network: Network
    options: Options
    input_units: Units
    output_units: Units
    classes: tuple[Label, ...] | None = None
    """The label of each column of the scores. None for regression."""
    output_names: tuple[str, ...] | None = None
    feature_names: tuple[str, ...] | None = None
    node_ids: tuple[str, ...] | None = None
    """For a model that fits only the nodes that it was trained on, where they have ids."""
    clock: Clock | None = None
    """For a forecast that was trained with timestamps."""
    forecast_parts: ForecastParts | None = None
    """For a forecast, unless it was stored in format 3 or earlier."""
    case: Case | None = None
    """For a model that was trained on a grid's file: the case that its answers are about."""
    file_options: dict[str, Any] | None = None
    """How its training files were read. `read_files` and the service apply that to new readings."""
    error_band: ErrorBand | None = None
    branch_error_band: ErrorBand | None = None
    """For a `power_flow` model: that of each branch's MVA, with a `scale` of [B, 1]."""
    input_profile: InputProfile | None = None
    """What the training inputs were like. No output or bound depends on it, so `function_hash` leaves it out."""
    training: Training | None = None
    file: tuple[str, bytes] | None = field(default=None, init=False, repr=False)
    """Its `function_hash` and bytes when loaded, so that the file's hash outlives changes in how files are written."""

    @cached_property
    def layout(self) -> InputLayout:
        options = self.options
        future_columns = len(options.known_features or ()) * (options.horizon or 0)
        window_columns = self.network.inputs - future_columns - (self.clock.columns if self.clock else 0)
        return layout_of(options, window_columns // (options.window or 1), self.feature_names, self.clock)

    @cached_property
    def target_feature(self) -> int:
        return target_feature(self.options, self.feature_names, self.layout.features)

    @property
    def imputer(self) -> Imputer | None:
        return self.forecast_parts.imputer if self.forecast_parts else None

    @property
    def consensus(self) -> Consensus | None:
        return self.forecast_parts.consensus if self.forecast_parts else None

    def impute(self, x: Array) -> tuple[Array, Fill | None]:
        """`x` is raw inputs, [..., N, columns], with NaN for a missing reading."""
        return self.input_units.impute(x, self.imputer, self.layout.window)

    @property
    def nodes(self) -> int | None:
        """How many nodes a graph must have, or None for any number."""
        offsets = (self.input_units.offset, self.output_units.offset)
        return self.network.nodes or next((len(offset) for offset in offsets if offset.ndim == 2), None)

    @property
    def readout(self) -> Readout:
        return readout_of(self.options)

    @property
    def seen_labels(self) -> tuple[SeenLabels, ...]:
        if self.training is None:
            return (UNKNOWN,)
        return self.training.seen or (SeenLabels(data_hash=self.training.data_hash, seed=self.options.seed),)

    def operator(self, graph: Graph) -> Operator:
        """This model's M on a graph, with its readout."""
        return operator_of(self.options, graph, self.forecast_parts)


def with_seen_labels(model: Model, graph: Graph) -> Model:
    """For a model whose file has no record of the labels that it has seen: with that, if `graph` is its own data."""
    training = model.training
    if training is None or training.seen is not None or training.data_hash != graph.hash:
        return model
    return replace(model, training=replace(training, seen=(SeenLabels.of(graph, model.readout, model.options.seed),)))


def output_limits(options: Options) -> tuple[float, float] | None:
    if options.target_range in (None, (None, None)):
        return None
    assert options.target_range is not None
    low, high = options.target_range
    return -np.inf if low is None else low, np.inf if high is None else high


def operator_of(options: Options, graph: Graph, parts: ForecastParts | None = None) -> Operator:
    edges = (
        graph.edges
        if parts is None or parts.correlation_edges is None
        else parts.correlation_edges.added_to(graph.edges)
    )
    operator = operator_for(edges, options.normalisation, rank=options.svd_rank)
    return readout_of(options).operator(operator, graph)


def graph_hash(model: Model, graph: Graph) -> str:
    """Covers all that this model reads of a graph, but for the readings."""
    members = model.readout.row_of_node(graph)
    attr = graph.edges.attr if model.network.edge_inputs else None
    return graph.edges.hash if members is None and attr is None else digest(graph.edges.hash, members, attr)


def function_hash(model: Model) -> str:
    """Covers all that the model's outputs depend on."""
    network = model.network
    options = model.options
    units = [array for side in (model.input_units, model.output_units) for array in (side.offset, side.scale)]
    header, extras = network.structure(options)
    if options.self_loop_weight is not None or options.use_edge_weights is not None:
        header += [options.self_loop_weight, options.use_edge_weights]
    if extras or network.trusted or options.window or options.pooling:
        header += [extras, network.trusted, options.window, options.pooling]
    if options.task == "power_flow" and model.case is not None:
        header += [model.case.hash]
    if model.forecast_parts is not None:
        header += [model.forecast_parts.hash, options.target_range, options.known_features, repr(model.clock)]
    return digest(header, *(tensor.detach().numpy() for tensor in network.tensors), *units)


_copies: WeakKeyDictionary[Model, tuple[str, Network]] = WeakKeyDictionary()
_sealed: WeakSet[Model] = WeakSet()


def sealed(model: Model) -> Model:
    """For an owner who never edits it, which spares `frozen_network` its hash of the weights at each use."""
    _sealed.add(model)
    return model


@torch.inference_mode(False)
def frozen_network(model: Model) -> Network:
    """A private copy of the present weights. Proofs are cached per layer, and a caller may edit a tensor in place."""
    if (known := _copies.get(model)) is not None and model in _sealed:
        return known[1]
    present = function_hash(model)
    if known is None or known[0] != present:
        model.network.check(classifies=bool(model.classes))
        known = _copies[model] = present, model.network.map(lambda tensor: tensor.detach().clone())
    return known[1]
