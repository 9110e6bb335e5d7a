"""Fits the parts of a forecast that its network is then trained with."""

from dataclasses import replace

import numpy as np

from lipcore.forecasting.parts import CorrelationEdges, ForecastParts
from lipcore.graph.splits import splits_nodes
from lipcore.models.input_layout import target_feature
from lipcore.training.forecasting.consensus import fit_consensus
from lipcore.training.forecasting.history import FeatureHistory
from lipcore.training.forecasting.imputer import fit_imputer
from lipcore.training.setup.plan import TrainingPlan

_CORRELATED_NEIGHBOURS = 8
_MIN_CORRELATION = 0.3


def with_forecast_parts(plan: TrainingPlan) -> TrainingPlan:
    options = plan.options
    graph = plan.graph
    if options.task != "forecast":
        return plan
    has_peers = bool(options.per_node) and graph.nodes > 1 and not splits_nodes(graph)
    plan = replace(plan, forecast_parts=ForecastParts(imputer=fit_imputer(plan, has_peers=has_peers)))
    assert plan.forecast_parts is not None
    target = FeatureHistory(plan, target_feature(options, graph.feature_names, graph.features))
    # A warm start's network was trained with such edges or without, and it stays so.
    wanted = plan.start is None or bool(plan.start.forecast_parts and plan.start.forecast_parts.correlation_edges)
    edges = correlation_edges(target) if wanted and has_peers and _takes_correlation_edges(plan) else None
    consensus = fit_consensus(plan, target) if options.faults else None
    return replace(plan, forecast_parts=replace(plan.forecast_parts, consensus=consensus, correlation_edges=edges))


def _takes_correlation_edges(plan: TrainingPlan) -> bool:
    """Only symmetric normalisation keeps the bound whatever edges are added, and added edges have no `edge_attr`."""
    options = plan.options
    return options.aggregation == "sym" and options.layer_hops != (0,) and not plan.architecture.reads_edge_attr


def correlation_edges(history: FeatureHistory) -> CorrelationEdges | None:
    """Each weight goes with the square of the correlation. Together they weigh as much as the graph's own edges."""
    edges = history.plan.graph.edges
    neighbours, correlations = history.most_correlated(min(_CORRELATED_NEIGHBOURS, edges.nodes - 1))
    weights = np.where(correlations > _MIN_CORRELATION, correlations.astype(np.float64) ** 2, 0)
    if not weights.any():
        return None
    between_nodes = edges.weight[edges.index[0] != edges.index[1]].sum(dtype=np.float64) / (2 if edges.directed else 1)
    weights *= between_nodes / weights.sum() if between_nodes else 1
    return CorrelationEdges(neighbours=neighbours, weights=np.minimum(weights, 1e37).astype(np.float32))
