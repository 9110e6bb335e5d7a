"""`EvaluationPlan`: everything about a back-test that can be checked before a model runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lipcore.errors import InputError
from lipcore.evaluation.contenders import Contender, GraphContender, ModelContender, graph_rows, output_columns
from lipcore.evaluation.labels import ScoredLabels, find_labels
from lipcore.evaluation.own_graph import on_own_graph
from lipcore.evaluation.period import in_period
from lipcore.formats.reading import marker_warnings
from lipcore.graph.arrays import Ints
from lipcore.graph.graph import Graph
from lipcore.inference.inputs import match_sent
from lipcore.inference.limits import Limits, read_limits
from lipcore.models.examples import batches
from lipcore.models.model import Model

TrainingData = tuple[int, Graph]
"""The position of one of the models, and the data that it was trained on."""


@dataclass(frozen=True, kw_only=True, eq=False)
class EvaluationPlan:
    labels: ScoredLabels
    contenders: Sequence[ModelContender]
    baselines: Sequence[Contender] | None = None
    """None if they are still to be fitted, on `training_data`."""
    limits: Limits | None
    """Shaped like the labels of one example."""
    training_data: TrainingData | None = None
    branches: "EvaluationPlan | None" = None
    """For `power_flow` models, whose own plan is about the buses."""
    warnings: tuple[str, ...]

    @property
    def batches(self) -> list[Ints]:
        """Runs of examples that every model computes at once."""
        inputs = [contender.matched for contender in self.contenders]
        return batches(self.labels.ends, max(one.graph.nodes * one.model.network.widest for one in inputs))


def plan_on_graph(
    models: Sequence[Model],
    names: Sequence[str],
    graph: Graph,
    fields: Mapping[str, Any],
    training_data: TrainingData | None,
) -> EvaluationPlan:
    """For every task but `power_flow`."""
    warnings: list[str] = []
    if training_data is not None:
        graph = on_own_graph(graph, models[training_data[0]], training_data[1], warnings)
    inputs = []
    for name, model in zip(names, models, strict=True):
        with about(name):
            inputs.append(match_sent(model, graph))
    labels = find_labels(graph, inputs, in_period(graph, fields.get("start"), fields.get("end")), warnings)
    contenders = []
    for name, matched in zip(names, inputs, strict=True):
        with about(name):
            contenders.append(GraphContender(name, matched, labels, fields))
        warnings += [
            f"{name}: {warning}"
            for warning in (*contenders[-1].warnings, *marker_warnings(matched.model.file_options, graph))
        ]
    limits = None if fields.get("limits") is None else _read_limits(fields["limits"], contenders, labels, warnings)
    if fields.get("tolerance") is not None and limits is None and not labels.classes:
        warnings.append("Without limits there are no verdicts, so tolerance only widens the statistical band.")
    return EvaluationPlan(
        labels=labels, contenders=contenders, limits=limits, training_data=training_data, warnings=tuple(warnings)
    )


@contextmanager
def about(name: str) -> Iterator[None]:
    """Says in an error which model it is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None


def _read_limits(
    limits: object, contenders: Sequence[ModelContender], labels: ScoredLabels, warnings: list[str]
) -> Limits:
    """As the first of the models with the fewest outputs reads them."""
    matched = min((contender.matched for contender in contenders), key=lambda one: one.model.network.outputs)
    applied = read_limits(limits, matched, graph_rows(matched, labels), warnings)
    columns = output_columns(matched.model.output_names, labels)
    return Limits(applied.min[:, columns], applied.max[:, columns])
