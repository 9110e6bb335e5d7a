"""`TrainingPlan`: everything that can be checked and decided about a training run before it starts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lipcore.errors import InputError, show
from lipcore.forecasting.parts import ForecastParts
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.graph import TEST, TRAIN, VALIDATION, Graph, Labels
from lipcore.graph.splits import snapshot_split
from lipcore.models.examples import Examples, examples_of, most_windows
from lipcore.models.input_layout import layout_of
from lipcore.models.model import Model, operator_of
from lipcore.networks.readouts import Readout, readout_of
from lipcore.numerics.rounding import power_up
from lipcore.operators.base import Operator
from lipcore.options.training import Options
from lipcore.registry import DEFENCES, architecture_of
from lipcore.training.setup.forecast import (
    check_known_features,
    clock_for,
    unlearnable_clock_columns,
    with_target_range,
)
from lipcore.training.setup.scaling import Scaling, fit_scaling, unscaled
from lipcore.training.setup.task import with_defaults, with_task

if TYPE_CHECKING:
    from lipcore.architectures.base import Architecture

MAX_CLASSES = 1000

_WEIGHT_RANGE = 1e25
"""Stored weights are float32, so the factors that are folded into them must stay within this."""

_MAX_PATH_ENTRIES = 2**24
_MAX_PATH_SIDE = 2048
"""A linear path's norm is proven on its shorter side, at a cost that grows with the cube of that."""


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingPlan:
    examples: Examples
    options: Options
    """The user's options, with the defaults of the task and of any defence filled in."""
    operator_gain: float
    """Training divides M by this, so that activations keep their size from layer to layer."""
    inputs: Scaling
    outputs: Scaling
    trusted: Bools
    """The input columns that an attacker cannot perturb. The bound does not cover them."""
    dead: Bools
    """The input columns from which nothing can be learned, such as constant ones. Their weights are zero."""
    warnings: tuple[str, ...]
    start: Model | None = None
    """The model to fine-tune, with its nodes and classes in this data's order."""
    path: Array | None = None
    """The weights of the linear path as they are stored, [N · input columns, N · outputs]."""
    path_norm: float = 0.0
    remainder: float | None = None
    """For regression, the linear path's residual as a fraction of the targets' standard deviation."""
    forecast_parts: ForecastParts | None = None
    """For a forecast, once they are fitted."""

    @property
    def graph(self) -> Graph:
        return self.examples.graph

    @property
    def labels(self) -> Labels:
        return self.examples.labels

    @property
    def architecture(self) -> "Architecture":
        return architecture_of(self.options)

    @property
    def readout(self) -> Readout:
        return readout_of(self.options)

    @cached_property
    def operator(self) -> Operator:
        return self.architecture.training_operator(self)

    @property
    def attacks_in_loss(self) -> bool:
        """Whether `adversarial_epsilon` adds an attack to the loss. An orthogonal classifier uses its bound."""
        options = self.options
        takes_bound = options.weights == "orthogonal" and self.labels.classes
        return bool(options.adversarial_epsilon and not options.defence and not takes_bound)

    @property
    def consensus_norm(self) -> float:
        parts = self.forecast_parts
        return parts.consensus.norm if parts and parts.consensus else 0.0

    def network_limit(self, limit: float) -> float:
        """The part of the model's Lipschitz bound that its network may take, beside any consensus."""
        norm = self.consensus_norm
        return math.sqrt((limit - norm) * (limit + norm)) if norm else limit

    def total_bound(self, layers_bound: float) -> float:
        """The model's Lipschitz bound, from that of its layers."""
        return math.hypot(layers_bound + self.path_norm, self.consensus_norm)

    @cached_property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.units(TRAIN)) / (self.options.batch_size or 1))

    def units(self, part: int) -> Ints:
        """The snapshots, or the graphs, that have a label in this split. Mini-batches are drawn from them."""
        if self.graph.x.ndim == 3:
            return self.examples.holding(part)
        rows = np.flatnonzero(self.examples.split[0] == part)
        return np.unique(self.graph.graph_of_node[rows]) if self.readout.per_node else rows

    @property
    def pooling_gain(self) -> float:
        """Training divides a pooled output by this. For sum pooling it is the mean number of nodes in a graph."""
        return self.readout.typical_gain(self.graph)

    @property
    def stretch(self) -> float:
        """The Lipschitz constant of the pooling. A mean counts as 1, so that the bound holds for any size of graph."""
        return self.operator.stretch if self.readout.grows_with_size else 1.0

    @property
    def pooling_factor(self) -> float:
        """The Lipschitz constant of the pooling, in training units."""
        return self.stretch / self.pooling_gain

    @cached_property
    def edge_scaling(self) -> Scaling | None:
        """The standardisation of `edge_attr`, fitted on the edges at training nodes, if the architecture reads it."""
        edges = self.graph.edges
        if not self.architecture.reads_edge_attr or edges.attr is None or not edges.attr.shape[1]:
            return None
        seen = edges.attr[_training_nodes(self.examples, self.options).sum(axis=0)[edges.index].any(axis=0)]
        return fit_scaling(seen if len(seen) else np.zeros((1, seen.shape[1])), "raw", name="edge_attr", of="column")

    def standard_edge_attr(self) -> Array | None:
        attr = self.graph.edges.attr
        scaling = self.edge_scaling
        return None if attr is None or scaling is None else scaling.standardise(attr)

    def raw_inputs(self, rows: Ints) -> Array:
        """[B, N, columns], with each missing value filled in."""
        imputer = self.forecast_parts.imputer if self.forecast_parts else None
        return self.inputs.units.impute(self.examples.inputs(rows), imputer, self.examples.layout.window)[0]

    @property
    def whole_inputs(self) -> Array | None:
        """`graph.x` itself, if it is the only example and needs no imputation or reordering. This saves a copy."""
        graph = self.graph
        return graph.x if graph.x.ndim == 2 and graph.missing is None and self.examples.order is None else None

    def standard_inputs(self, rows: Ints) -> Array:
        standard = self.inputs.standardise(self.raw_inputs(rows) if (x := self.whole_inputs) is None else x)
        standard = standard if x is None else standard[None]
        standard[..., self.dead] = 0
        return standard


def path_fits(nodes: int, inputs: int, outputs: int) -> bool:
    return nodes**2 * inputs * outputs <= _MAX_PATH_ENTRIES and nodes * min(inputs, outputs) <= _MAX_PATH_SIDE


def plan_training(graph: Graph, options: Options, *, weekly: bool | None = None) -> TrainingPlan:
    """Raises `InputError` for data and options that cannot be trained together. `weekly` is for `clock_for`."""
    options = with_task(graph, options)
    warnings = list[str]()
    layout = layout_of(options, graph.features, graph.feature_names, clock_for(graph, options, warnings, weekly=weekly))
    check_known_features(graph, options, layout)
    examples = examples_of(graph, layout, options)
    _check_parts(examples, options, warnings)
    options = with_target_range(graph, options, warnings)
    labels = examples.labels
    training = examples.split == TRAIN
    if labels.classes is not None:
        _check_classes(labels, training, options, warnings)
        outputs = unscaled(labels.outputs)
    else:
        scale = options.output_scale
        scale = scale * options.horizon if options.horizon and isinstance(scale, tuple) and len(scale) == 1 else scale
        outputs = fit_scaling(_training_rows(labels.values, training, options), scale, name="output_scale", of="target")
    trusted = layout.trusted_columns(options.trusted_features, graph.feature_names)
    if trusted.all():
        raise InputError(
            f"trusted_features is {show(options.trusted_features)}, which leaves no feature to certify. "
            "List only those that nobody can perturb."
        )
    if options.linear_path and not path_fits(graph.nodes, layout.columns, labels.outputs):
        raise InputError(
            f"A linear path here has {graph.nodes * layout.columns:,} × {graph.nodes * labels.outputs:,} weights, past "
            f"the limit of {_MAX_PATH_ENTRIES:,} in all and {_MAX_PATH_SIDE:,} on the shorter side. "
            "Leave linear_path out."
        )
    inputs, dead = _scale_inputs(examples, options, warnings)
    return TrainingPlan(
        examples=examples,
        options=_with_defence(options, inputs),
        operator_gain=_operator_gain(graph, options),
        inputs=inputs,
        outputs=outputs,
        trusted=trusted,
        dead=dead,
        warnings=tuple(warnings),
    )


def _training_rows(values: Array, training: Bools, options: Options) -> Array:
    """Selects the training values for `fit_scaling` from [S, N, columns]."""
    return np.where(training[..., None], values, np.nan) if options.per_node else values[training]


def _check_parts(examples: Examples, options: Options, warnings: list[str]) -> None:
    graph = examples.graph
    parts = np.unique(examples.split)
    if TRAIN not in parts and options.task == "forecast":
        raise InputError(
            f"Of the {graph.snapshots} snapshots, the training part holds no run of {options.window} (window) plus "
            f"{options.horizon} (horizon) without a gap in time and with readings of the target. Send more "
            "snapshots, or shorten them."
        )
    if TRAIN not in parts:
        raise InputError("No node is both labelled in y and in the training part of split. Label some training nodes.")
    if VALIDATION not in parts:
        warnings.append("No validation node has a label, so the training nodes decide when to stop.")
    if TEST not in parts:
        warnings.append("No test node has a label, so there is no test score.")
    if graph.missing is not None:
        how = "are filled in from other readings" if options.task == "forecast" else "enter as the training mean"
        warnings.append(
            f"{int(graph.missing.sum())} missing reading(s) {how}. None is a target, and a node "
            "is left out of loss and metrics while its own reading is missing."
        )
    if options.task == "forecast":
        skipped = graph.snapshots - examples.layout.window - examples.labels.outputs + 1 - len(examples.ends)
        if skipped and len(examples.ends) == most_windows(graph, examples.labels.outputs):
            warnings.append(
                f"To fit in memory, {len(examples.ends)} evenly spaced windows stand for all in loss and metrics."
            )
        elif skipped:
            warnings.append(f"{skipped} window(s) span a gap in time, and are left out of loss and metrics.")
        if graph.labels is not None:
            warnings.append("y is not used: a forecast predicts a feature of x.")
    if graph.x.ndim == 3 and graph.split is not None and graph.snapshots == graph.nodes:
        warnings.append("There are as many snapshots as nodes. split is read as one part per snapshot.")


def _training_nodes(examples: Examples, options: Options) -> Bools:
    """A mask of the nodes that are in the training set, [S, N]."""
    graph = examples.graph
    split = examples.split if graph.x.ndim == 2 else snapshot_split(graph)
    return np.asarray(readout_of(options).to_nodes(split, graph) == TRAIN)


def _scale_inputs(examples: Examples, options: Options, warnings: list[str]) -> tuple[Scaling, Bools]:
    graph = examples.graph
    layout = examples.layout
    x = graph.x if graph.missing is None else np.where(graph.missing, np.nan, graph.x)
    x = x.reshape(-1, graph.nodes, graph.features)
    training = _training_nodes(examples, options)
    scaling = fit_scaling(_training_rows(x, training, options), options.input_scale, name="input_scale", of="feature")
    if scaling.constant.any():
        columns = np.flatnonzero(scaling.constant).tolist()
        where = "at each node through the training snapshots" if options.per_node else "on the training nodes"
        warnings.append(
            f"{len(columns)} feature(s) are constant {where}, so 1 stands in for their deviation: {show(columns)}."
        )
    dead = scaling.constant if graph.x.ndim == 3 else ~(np.fmax.reduce(x[0]) > np.fmin.reduce(x[0]))
    dead_times = unlearnable_clock_columns(graph, layout.clock, warnings)
    return scaling.per_column(layout), layout.per_column(dead, time=dead_times)


def _check_classes(labels: Labels, training: Array, options: Options, warnings: list[str]) -> None:
    classes = labels.classes or ()
    if options.output_scale != "raw":
        raise InputError(f"output_scale is {show(options.output_scale)}, but scores have no units. Leave it out.")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"y has {len(classes)} different classes, past the limit of {MAX_CLASSES}. If they are numbers "
            "to predict, give y a last axis of length 1."
        )
    counts = np.bincount(labels.values[training], minlength=len(classes))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"The training nodes in y all have the single class {show(classes[counts.argmax()])}, but a "
            "classifier needs two or more. Label examples of another class (-1 means unlabelled)."
        )
    for count, wording in ((0, "no training example"), (1, "only one training example")):
        if rare := [classes[position] for position in np.flatnonzero(counts == count)]:
            warnings.append(f"{len(rare)} class(es) have {wording}: {show(rare)}.")


def _with_defence(options: Options, inputs: Scaling) -> Options:
    if options.defence is None:
        return options
    defence = DEFENCES[options.defence]
    if defence.only_classifies and options.task != "node_classification":
        raise InputError(f'defence "{options.defence}" is for classes, but y holds numbers. Choose another defence.')
    if options.lipschitz_bound == "auto":
        options = replace(options, lipschitz_bound=None)
    return with_defaults(options, defence.default_strength(min(max(inputs.typical_spread(), 4e-30), 2e30)))


def _operator_gain(graph: Graph, options: Options) -> float:
    if options.aggregation != "sum" or not (operator := operator_of(options, graph)).norm:
        return 1.0
    gain = float(np.sqrt(np.mean(operator.propagate_magnitudes(np.ones((operator.nodes, 1))) ** 2)))
    deepest = options.layer_hops[-1]
    if max(power_up(operator.norm, deepest), power_up(1 / gain, deepest)) > _WEIGHT_RANGE:
        raise InputError(
            f'With aggregation "sum", this graph multiplies a signal by up to {operator.norm:.3g} per hop, '
            f'which {deepest} hop(s) take out of the range of float32. Use "sym", or rescale edge_weight.'
        )
    return gain
