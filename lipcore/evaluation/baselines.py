"""The simple alternatives that training reports too: the last value, each node's usual value, and a ridge regression.

The last two are fitted on the training part of a model's own data, so they have had the same chance as that model.
"""

from dataclasses import replace

import numpy as np
import torch

from lipcore.errors import InputError
from lipcore.evaluation.contenders import Contender, class_indices, graph_rows, output_columns
from lipcore.evaluation.labels import ScoredLabels
from lipcore.evaluation.scores import Answers
from lipcore.graph.arrays import Array, Ints
from lipcore.graph.graph import TRAIN, UNLABELLED, Graph, Labels
from lipcore.models.matching import MatchedInput, match
from lipcore.models.seen import SeenLabels
from lipcore.numerics.rounding import Floats
from lipcore.training.linear.regression import LocalRegression, WholeRegression
from lipcore.training.metrics import node_mean
from lipcore.training.setup.plan import TrainingPlan, path_fits, plan_training


class NodeMean(Contender):
    def __init__(self, labels: ScoredLabels, record: list[SeenLabels], values: Floats) -> None:
        """`values` broadcasts to [rows, outputs]."""
        super().__init__("node_mean", labels, record)
        self.values = np.broadcast_to(values, (len(labels.rows), len(labels.names)))

    def answers(self, ends: Ints, device: torch.device) -> Answers:
        return Answers(values=np.broadcast_to(self.values, (len(ends), *self.values.shape)))


class Persistence(Contender):
    """A forecast's latest reading. For other tasks it is the node's latest earlier label, or else its usual value."""

    def __init__(self, labels: ScoredLabels, usual: NodeMean) -> None:
        super().__init__("persistence", labels, [])
        self._latest = labels.table
        if not labels.horizon:
            earlier = np.concatenate([usual.values[None], labels.table[:-1]])
            times = np.arange(len(earlier))[:, None, None] * ~np.isnan(earlier)
            self._latest = np.take_along_axis(earlier, np.maximum.accumulate(times, axis=0), axis=0)

    def answers(self, ends: Ints, device: torch.device) -> Answers:
        latest = self._latest[ends].astype(np.float64)
        return Answers(values=np.broadcast_to(latest, (*latest.shape[:2], len(self.labels.names))))


class Ridge(Contender):
    """Of the two regressions, it is the one that did better when the model was trained."""

    def __init__(self, labels: ScoredLabels, plan: TrainingPlan, matched: MatchedInput) -> None:
        super().__init__("ridge", labels, _record(plan))
        training = matched.model.training
        reported = training.baselines.get("ridge") if training and isinstance(training.baselines, dict) else None
        fits = plan.options.per_node and path_fits(plan.graph.nodes, plan.examples.layout.columns, plan.labels.outputs)
        is_whole = fits and isinstance(reported, dict) and reported.get("inputs") == WholeRegression.name
        fitted = WholeRegression(plan) if is_whole else LocalRegression(plan)
        ends = np.arange(matched.graph.snapshots)
        self._regression = fitted.on(replace(plan.examples, graph=matched.graph, ends=ends, order=matched.columns))
        self._rows = graph_rows(matched, labels)
        self._plan = plan

    def answers(self, ends: Ints, device: torch.device) -> Answers:
        fitted = self._regression(ends)
        outputs = self._plan.outputs
        raw = fitted.argmax(axis=-1) if self.labels.classes else outputs.units.offset + outputs.deviation * fitted
        return Answers(values=_as_scored(raw, self._plan.labels, self.labels)[:, self._rows])


def baseline_plan(matched: MatchedInput, training_data: Graph) -> TrainingPlan | None:
    """The plan by which the baselines are fitted, or None if `training_data` is not what this model could train on."""
    model = matched.model
    if model.training is not None and model.training.data_hash != training_data.hash:
        return None
    try:
        own = match(model, training_data)
        plan = plan_training(training_data, model.options, weekly=bool(model.clock and model.clock.weekly))
    except InputError:
        return None
    targets = plan.labels.classes or plan.labels.names or plan.labels.outputs
    same_outputs = targets == (model.classes or model.output_names or len(model.output_units.scale))
    same_nodes = bool(plan.options.per_node) <= (model.nodes is not None) and own.graph is training_data
    if not (same_outputs and same_nodes and own.columns is None and plan.examples.layout == model.layout):
        return None
    return replace(plan, forecast_parts=model.forecast_parts)


def fit_baselines(labels: ScoredLabels, source: tuple[TrainingPlan, MatchedInput] | None) -> list[Contender]:
    """`source` has a `baseline_plan`, and the scored data as that plan's model reads it."""
    usual = _mean_of_scored_data(labels) if source is None else _mean_of_training_data(labels, *source)
    baselines: list[Contender] = [Persistence(labels, usual), usual] if labels.graph.x.ndim == 3 else [usual]
    return baselines if source is None else [*baselines, Ridge(labels, *source)]


def _mean_of_training_data(labels: ScoredLabels, plan: TrainingPlan, matched: MatchedInput) -> NodeMean:
    ours = plan.graph
    theirs = matched.graph
    per_node = ours.x.ndim == 3 and (ours.nodes, ours.node_ids) == (theirs.nodes, theirs.node_ids)
    per_node |= matched.model.nodes is not None
    means = _means(plan.labels, plan.examples.split == TRAIN, per_node=per_node)
    values = _as_scored(means, plan.labels, labels)
    return NodeMean(labels, _record(plan), values[graph_rows(matched, labels)] if per_node else values)


def _mean_of_scored_data(labels: ScoredLabels) -> NodeMean:
    table = labels.table
    values = np.nan_to_num(table[..., 0], nan=UNLABELLED).astype(np.int64) if labels.classes else table
    own = Labels(values, labels.classes, None)
    means = _means(own, own.known, per_node=len(table) > 1)
    usual = NodeMean(labels, [], means.reshape(len(means), -1).astype(np.float64))
    usual.seen = ~usual.seen[0], ~usual.seen[1]
    return usual


@np.errstate(invalid="ignore")
def _means(labels: Labels, used: Array, *, per_node: bool) -> Array:
    """With a row for each node, or else one row for all."""
    if per_node:
        return node_mean(labels, used)
    pooled = labels.values.reshape(-1, 1, *labels.values.shape[2:])
    return node_mean(replace(labels, values=pooled), used.reshape(-1, 1))


def _as_scored(values: Array, own: Labels, labels: ScoredLabels) -> Floats:
    """From the classes or targets of the training data to the scored outputs, on a last axis."""
    if own.classes:
        return np.asarray(class_indices(own.classes, labels)[values][..., None])
    return values[..., output_columns(own.names, labels)].astype(np.float64)


def _record(plan: TrainingPlan) -> list[SeenLabels]:
    return [SeenLabels.of(plan.graph, plan.readout, plan.options.seed)]
