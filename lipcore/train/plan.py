"""Everything that can be checked and decided about a training run before it starts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lipcore.baselines.jaccard import pruned_operator
from lipcore.certify.inputs import refuse_missing
from lipcore.errors import InputError, show
from lipcore.graph.arrays import Array, Ints, first
from lipcore.graph.graph import TEST, TRAIN, VALIDATION, Graph, Labels
from lipcore.graph.operator import Operator
from lipcore.graph.splits import node_split
from lipcore.models.model import operator_of
from lipcore.options import DEFENCES, Options
from lipcore.rounding import power_up
from lipcore.train.scaling import Scaling, fit_scaling, unscaled

MOST_CLASSES = 1000

_WEIGHT_RANGE = 1e25
"""Stored weights are float32, so the factors that are folded into them must stay within this."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    graph: Graph
    labels: Labels
    options: Options
    """With `task`, `hops` and the options of a defence filled in."""
    operator_gain: float
    """The optimiser sees M divided by this, so that signals keep their size from layer to layer."""
    split: Array
    inputs: Scaling
    outputs: Scaling
    warnings: tuple[str, ...]

    @cached_property
    def operator(self) -> Operator:
        if self.options.defence == "jaccard":
            return pruned_operator(self.options, self.graph.edges, self.graph.x)
        return operator_of(self.options, self.graph.edges)

    def rows(self, part: int) -> Ints:
        return np.flatnonzero(self.split == part)

    @property
    def judging_rows(self) -> Ints:
        """The nodes that decide when to stop: the validation nodes, or the training nodes if there are none."""
        validation = self.rows(VALIDATION)
        return validation if len(validation) else self.rows(TRAIN)


def plan_training(graph: Graph, options: Options) -> Plan:
    """Raises `InputError` for data and options that cannot be trained together."""
    labels, task = _find_task(graph, options.task)
    refuse_missing(graph)
    split = node_split(graph, labels, seed=options.seed)
    training = split == TRAIN
    if not training.any():
        raise InputError("No node is both labelled in y and in the training part of split. Label some training nodes.")
    warnings: list[str] = []
    if labels.classes is not None:
        _check_classes(labels, training, options, warnings)
        outputs = unscaled(labels.outputs)
    else:
        outputs = _scale_targets(labels.values[training], options)
    if not (split == VALIDATION).any():
        warnings.append("No validation node has a label, so the training nodes decide when to stop.")
    if not (split == TEST).any():
        warnings.append("No test node has a label, so there is no test score.")
    inputs = fit_scaling(graph.x[training], options.input_scale, name="input_scale", of="feature")
    if inputs.constant.any():
        columns = np.flatnonzero(inputs.constant).tolist()
        warnings.append(
            f"{len(columns)} feature(s) are constant on the training nodes, so 1 stands in for their "
            f"deviation: {show(columns)}."
        )
    hops = options.layer_hops if options.architecture == "poly" else None
    return Plan(
        graph=graph,
        labels=labels,
        options=replace(_with_defence(options, inputs, task), task=task, hops=hops),
        operator_gain=_operator_gain(graph, options),
        split=split,
        inputs=inputs,
        outputs=outputs,
        warnings=tuple(warnings),
    )


def _find_task(graph: Graph, asked: str | None) -> tuple[Labels, str]:
    labels = graph.labels
    if graph.x.ndim == 3:
        raise InputError(
            f"x has the shape {list(graph.x.shape)}, but training takes one snapshot, [nodes, features]. "
            "Send one snapshot, or send them as separate graphs with graph_index."
        )
    if labels is None:
        raise InputError("The graph has no y, so there is nothing to learn. Add a label for each node.")
    if len(labels.values) != graph.nodes:
        raise InputError(
            f"y has one label for each of {graph.graphs} graphs, but the tasks on offer need one per node. "
            f"Send y with {graph.nodes} rows."
        )
    task = "node_regression" if labels.classes is None else "node_classification"
    if asked is None and graph.graph_index is not None and graph.graphs == graph.nodes:
        raise InputError(f'Each graph has one node, so y may be per node or per graph. Set task to "{task}".')
    if asked not in (None, task):
        shape = [graph.nodes] if labels.classes is None else [graph.nodes, 1]
        raise InputError(
            f'task is "{asked}", but y has the shape {list(labels.values.shape)}, which means "{task}". '
            f"Change task, or give y the shape {shape}."
        )
    return labels, task


def _check_classes(labels: Labels, training: Array, options: Options, warnings: list[str]) -> None:
    classes = labels.classes or ()
    if options.output_scale != "raw":
        raise InputError(f"output_scale is {show(options.output_scale)}, but scores have no units. Leave it out.")
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"y has {len(classes)} different classes, past the limit of {MOST_CLASSES}. If they are numbers "
            f"to predict, give y the shape [{len(training)}, 1]."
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


def _scale_targets(rows: Array, options: Options) -> Scaling:
    if (absent := np.asarray(np.isnan(rows).all(axis=0))).any():
        raise InputError(
            f"Target {first(absent)[0]} of y is missing on every training node. Label some, or drop the column."
        )
    return fit_scaling(rows, options.output_scale, name="output_scale", of="target")


def _with_defence(options: Options, inputs: Scaling, task: str) -> Options:
    if options.defence is None:
        return options
    if options.defence in ("smoothing", "rgcn") and task != "node_classification":
        raise InputError(f'defence "{options.defence}" is for classes, but y holds numbers. Choose another defence.')
    half = min(max(0.5 * inputs.typical_spread, 2e-30), 1e30)
    defaults = {"adversarial_epsilon": half / 2, "smoothing_noise": half, "jaccard_threshold": 0.0, "svd_rank": 50}
    changes: dict[str, Any] = {"lipschitz_bound": None} if options.lipschitz_bound == "auto" else {}
    if (own := DEFENCES[options.defence]) and getattr(options, own) is None:
        changes[own] = defaults[own]
    return replace(options, **changes)


def _operator_gain(graph: Graph, options: Options) -> float:
    if options.aggregation != "sum" or not (operator := operator_of(options, graph.edges)).norm:
        return 1.0
    gain = float(np.sqrt(np.mean(operator.carry(np.ones((operator.nodes, 1))) ** 2)))
    deepest = options.layer_hops[-1]
    if max(power_up(operator.norm, deepest), power_up(1 / gain, deepest)) > _WEIGHT_RANGE:
        raise InputError(
            f'With aggregation "sum", this graph multiplies a signal by up to {operator.norm:.3g} per hop, '
            f'which {deepest} hop(s) take out of the range of float32. Use "sym", or rescale edge_weight.'
        )
    return gain
