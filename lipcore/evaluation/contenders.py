"""A model in a back-test. Its answers come from the code that serves predictions, so the two cannot disagree."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lipcore.errors import InputError, show
from lipcore.evaluation.labels import ScoredLabels
from lipcore.evaluation.scores import Answers
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.graph import Label
from lipcore.inference.cost import prediction_cost
from lipcore.inference.predict import run_batch
from lipcore.inference.request import PredictionRequest
from lipcore.models.matching import MatchedInput
from lipcore.models.seen import SeenLabels
from lipcore.numerics.rounding import Floats

_NO_CLASS = -2
"""For an abstention, or a class that the data lacks."""


class Contender(ABC):
    """A model or a baseline."""

    def __init__(self, name: str, labels: ScoredLabels, record: Sequence[SeenLabels]) -> None:
        self.name = name
        self.labels = labels
        matches = [[labels.of_rows(mask) for mask in entry.match(labels.graph, labels.readout)] for entry in record]
        surely, possibly = np.any(matches or np.zeros((1, 2, *labels.table.shape[:2])), axis=0)
        self.seen: tuple[Bools, Bools] = surely, possibly
        """[S, rows]: the labels that it was surely trained or validated on, and those that it may have been."""

    @abstractmethod
    def answers(self, ends: Ints, device: torch.device) -> Answers: ...


def answer_rows(matched: MatchedInput, labels: ScoredLabels) -> Ints:
    """For each scored row, its place in a prediction."""
    return labels.rows if matched.sent_rows is None else matched.sent_rows[labels.rows]


def graph_rows(matched: MatchedInput, labels: ScoredLabels) -> Ints:
    """For each scored row, its place in `matched.graph`."""
    rows = answer_rows(matched, labels)
    return matched.order[rows] if labels.readout.per_node else rows


def output_columns(names: Sequence[str] | None, labels: ScoredLabels) -> list[int]:
    """For each scored output, its place among a model's, which have these names."""
    if labels.horizon or names is None or None in labels.names:
        return list(range(len(labels.names)))
    return [names.index(name or "") for name in labels.names]


def class_indices(classes: Sequence[Label], labels: ScoredLabels) -> Floats:
    """For each of a model's classes, its index among the data's."""
    index_of = {label: index for index, label in enumerate(labels.classes or ())}
    return np.array([index_of.get(label, _NO_CLASS) for label in classes], np.float64)


class ModelContender(Contender):
    coverage: float | None = None
    """That of its statistical band."""

    def __init__(self, name: str, matched: MatchedInput, labels: ScoredLabels, record: Sequence[SeenLabels]) -> None:
        super().__init__(name, labels, record)
        self.matched = matched

    @abstractmethod
    def memory(self, batch: Ints) -> float:
        """An estimate of the peak for a batch of examples, in bytes."""


class GraphContender(ModelContender):
    """For every task but `power_flow`."""

    def __init__(self, name: str, matched: MatchedInput, labels: ScoredLabels, fields: Mapping[str, Any]) -> None:
        """`fields` may have the `tolerance` and `coverage` of a prediction."""
        model = matched.model
        super().__init__(name, matched, labels, model.seen_labels)
        self.warnings = list(matched.warnings)
        self._rows = answer_rows(matched, labels)
        asked = {
            "tolerance": fields.get("tolerance"),
            "coverage": fields.get("coverage"),
            "snapshot": int(labels.ends[0]),
        }
        if len(labels.ends) > 1:
            asked["tighten"] = False
        if model.imputer is None and asked["tolerance"] is None:
            matched = _filled_with_means(matched)
        self._request = PredictionRequest(matched, asked)
        self.warnings += [*self._request.certifier.warnings, *self._request.warnings]
        self.coverage = self._request.coverage
        self._incomplete = _has_missing(matched)
        self._complete_request = self._request
        if matched.graph.missing is not None and self._request.tolerance is not None:
            complete = replace(matched, graph=replace(matched.graph, missing=None))
            self._complete_request = PredictionRequest(complete, asked)
            self._check_missing()
        if model.classes:
            self._check_classes(model.classes)

    def memory(self, batch: Ints) -> float:
        return prediction_cost(self._request.at(batch), 0).peak.memory

    def _check_missing(self) -> None:
        """Intervals over a missing reading need its range, unless the model fills it in."""
        ends = self.labels.ends
        if self.matched.model.imputer is None and len(first := ends[self._incomplete[ends]][:1]):
            self._request.applied_tolerance.check_missing(np.isnan(self.matched.inputs(first)), first.tolist())

    def _check_classes(self, classes: tuple[Label, ...]) -> None:
        labelled = self.labels.classes or ()
        unknown = [label for label in labelled if label not in classes]
        if len(unknown) == len(labelled):
            raise InputError(
                f"y has the classes {show(labelled)}, but the model has {show(classes)}. Spell them alike."
            )
        if unknown:
            self.warnings.append(f"The model lacks the class(es) {show(unknown)}, so it gets all of those wrong.")

    def answers(self, ends: Ints, device: torch.device) -> Answers:
        fields = self._run(ends, device)
        model = self.matched.model
        if model.classes:
            values = class_indices(model.classes, self.labels)[fields["scores"].argmax(axis=-1)]
            values = np.where(fields.get("abstained", False), _NO_CLASS, values)
            stable = fields["verdict"][..., None] == "stable" if "verdict" in fields else None
            return Answers(values=values[..., None], stable=stable)
        columns = output_columns(model.output_names, self.labels)
        fields = {name: array[..., columns] for name, array in fields.items()}
        return Answers(
            values=fields["predictions"],
            band=(fields["band_lower"], fields["band_upper"]) if "band_lower" in fields else None,
            interval=(fields["lower"], fields["upper"]) if "lower" in fields else None,
        )

    def _run(self, ends: Ints, device: torch.device) -> dict[str, Array]:
        """With a tolerance, each pattern of missing readings has intervals of its own, so such an input runs alone."""
        alone = self._incomplete[ends] & (self._request.tolerance is not None)
        requests = [self._request.at(ends[[place]]) for place in np.flatnonzero(alone)]
        if not alone.all():
            requests.append(self._complete_request.at(ends[~alone]))
        parts = [_arrays(run_batch(request, device)) for request in requests]
        order = np.argsort(np.concatenate([request.ends for request in requests]))
        return {name: np.concatenate([part[name] for part in parts])[order][:, self._rows] for name in parts[0]}


def _arrays(fields: dict[str, Any]) -> dict[str, Array]:
    if (band := fields.get("statistical")) is not None:
        fields = fields | {"band_lower": band.lower, "band_upper": band.upper}
    return {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}


def _has_missing(matched: MatchedInput) -> Bools:
    """[S]: whether any snapshot that the input which ends there reads has a missing reading."""
    graph = matched.graph
    layout = matched.model.layout
    if graph.missing is None:
        return np.zeros(graph.snapshots, bool)
    read = graph.missing if matched.columns is None else graph.missing[..., matched.columns]
    so_far = np.append(0, read.reshape(graph.snapshots, -1).any(axis=1).cumsum())
    stops = np.arange(1, graph.snapshots + 1)
    return np.asarray(
        so_far.take(stops + layout.future_steps, mode="clip") > so_far.take(stops - layout.window, mode="clip")
    )


def _filled_with_means(matched: MatchedInput) -> MatchedInput:
    """As in training, for a model that has no other way to fill in a missing reading."""
    graph = matched.graph
    if graph.missing is None:
        return matched
    features = matched.model.layout.features
    means = np.zeros((graph.nodes, graph.features))
    means[:, slice(None) if matched.columns is None else matched.columns] = matched.model.input_units.offset[
        ..., :features
    ]
    return replace(matched, graph=replace(graph, x=np.where(graph.missing, means, graph.x), missing=None))
