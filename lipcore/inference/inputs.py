"""Matches the input of a prediction with a model, and reports each part of it that the model does not read."""

from collections.abc import Iterator
from dataclasses import replace

from lipcore.errors import show
from lipcore.graph.arrays import Ints
from lipcore.graph.edges import check_unread_attr
from lipcore.graph.graph import Graph
from lipcore.inference.sensors import may_lack, realigned_graph, with_absent_columns
from lipcore.models.matching import MatchedInput, match
from lipcore.models.model import Model


def match_sent(model: Model, graph: Graph) -> MatchedInput:
    """For a whole graph, whose named columns may be more than the model reads."""
    return _with_warnings(_match(model, graph), *_unmatched_columns(model, graph), *_unread_structure(model, graph))


def match_stored(model: Model, graph: Graph) -> MatchedInput:
    """For a stored data set as it is."""
    return _with_warnings(_match(model, graph), *unread_weights(model, graph))


def match_readings(model: Model, graph: Graph, order: Ints, *, stored: Graph) -> MatchedInput:
    """For new readings on the graph `stored`. A model without feature names takes those of that graph."""
    fits = len(stored.feature_names or ()) == model.layout.features
    names = model.feature_names or (stored.feature_names if fits else None)
    if stored.case is not None:
        graph = replace(graph, case=stored.case)
    matched = _match(model, graph, order, names)
    matched = _with_warnings(matched, *unread_weights(model, graph))
    if names is None:
        return _with_warnings(matched, *_unmatched_columns(model, graph))
    if graph.feature_names is None and stored.feature_names not in (None, names):
        return _with_warnings(
            matched,
            f"x has no feature_names, so its columns are read in the model's order, {show(list(names))}, which is "
            "not the data set's. Send feature_names.",
        )
    return matched


def _match(model: Model, graph: Graph, order: Ints | None = None, names: tuple[str, ...] | None = None) -> MatchedInput:
    warnings = []
    if absent := may_lack(model, graph.feature_names):
        graph = with_absent_columns(graph, absent)
        warnings.append(f"The input lacks the column(s) {show(absent)}, whose readings count as missing.")
    if (realigned := realigned_graph(model, graph)) is None:
        matched = match(model, graph, order, spare_columns=True, feature_names=names)
    else:
        matched = match(model, realigned.graph, spare_columns=True, feature_names=names)
        matched = replace(matched, sent_rows=realigned.sent_rows if order is None else realigned.sent_rows[order])
        warnings += realigned.warnings
    return _with_warnings(replace(matched, absent_columns=tuple(absent)) if absent else matched, *warnings)


def _with_warnings(matched: MatchedInput, *warnings: str) -> MatchedInput:
    return replace(matched, warnings=(*matched.warnings, *warnings)) if warnings else matched


def _unmatched_columns(model: Model, graph: Graph) -> Iterator[str]:
    if model.feature_names is None and graph.feature_names and graph.features > 1 and model.training:
        yield (
            f"The model was trained without feature_names, so the columns {show(list(graph.feature_names))} are "
            "taken by position. Check that they are in the order of training."
        )


def unread_weights(model: Model, graph: Graph) -> list[str]:
    """The module behind an imported model may have taken its weights from a data set's one column of `edge_attr`."""
    attr = graph.edges.attr
    if model.training is not None or attr is None or attr.shape[1] != 1 or model.options.use_edge_weights is False:
        return []
    return check_unread_attr(graph.edges, weighted=True, imported=False)


def _unread_structure(model: Model, graph: Graph) -> Iterator[str]:
    if model.nodes is not None and model.node_ids is None and graph.node_ids:
        yield (
            f"The model was trained without node_ids, so the nodes {show(list(graph.node_ids[:7]))} are taken by "
            "position. Check that they are in the order of training."
        )
    weighted = model.options.use_edge_weights is not False
    if not model.network.edge_inputs:
        yield from check_unread_attr(graph.edges, weighted=weighted, imported=model.training is None)
    if not weighted and (graph.edges.weight != 1).any():
        yield "The model does not read edge_weight: with use_edge_weights false, every edge has the weight 1."
