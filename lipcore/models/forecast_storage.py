"""Reads the parts of a forecast from a model's file, and checks each rule that the proofs take for granted."""

import numpy as np

from lipcore.forecasting.consensus import Consensus
from lipcore.forecasting.imputation import MAX_DONORS, Donors, Imputer
from lipcore.forecasting.parts import CorrelationEdges, ForecastParts
from lipcore.forecasting.quantiles import QuantileHeads, feature_count
from lipcore.graph.arrays import Array, Ints
from lipcore.models.model import Model
from lipcore.models.tensor_reader import TensorReader


def load_forecast_parts(tensors: TensorReader, model: Model) -> ForecastParts | None:
    """None for a model that has none, as those of format 3 and earlier have."""
    if "imputer.max_age" not in tensors.left and not model.options.faults:
        return None
    if model.options.task != "forecast":
        raise ValueError("only a forecast has an imputer")
    layout = model.layout
    max_age = tensors.indices("imputer.max_age", layout.window + 1, layout.features)
    donors = _donors(tensors, layout.features, _nodes(model)) if "donors.nodes" in tensors.left else None
    has_edges = "correlation_edges.neighbours" in tensors.left
    return ForecastParts(
        imputer=Imputer(max_age=max_age, donors=donors),
        consensus=_consensus(tensors, model) if model.options.faults else None,
        correlation_edges=_correlation_edges(tensors, model) if has_edges else None,
    )


def _nodes(model: Model) -> int:
    if model.nodes is None:
        raise ValueError("it has tensors about other nodes, but no fixed nodes")
    return model.nodes


def _check_others(name: str, others: Ints) -> None:
    """`others` is [..., N, some]."""
    own = np.broadcast_to(np.arange(others.shape[-2])[:, None], (*others.shape[:-1], 1))
    if not np.diff(np.sort(np.concatenate([own, others], axis=-1))).all():
        raise ValueError(f"{name} lists a node twice, or lists a node for itself")


def _donors(tensors: TensorReader, features: int, nodes: int) -> Donors:
    count = min(tensors.left["donors.nodes"].shape[-1], MAX_DONORS)
    donors = Donors(
        nodes=tensors.indices("donors.nodes", nodes, features, nodes, count),
        covariance=tensors.take("donors.covariance", features, nodes, count, count),
        cross_covariance=tensors.take("donors.cross_covariance", features, nodes, count),
        suspect_limit=tensors.take("donors.suspect_limit", features, nodes),
    )
    _check_others("donors.nodes", donors.nodes)
    covariance = donors.covariance.astype(float)
    spectrum = np.linalg.eigvalsh(covariance)
    if (covariance != covariance.swapaxes(-1, -2)).any() or (spectrum[..., 0] <= 1e-13 * spectrum[..., -1]).any():
        raise ValueError("donors.covariance is not symmetric and positive definite")
    if (donors.suspect_limit <= 0).any():
        raise ValueError("donors.suspect_limit is not positive")
    return donors


def _consensus(tensors: TensorReader, model: Model) -> Consensus:
    nodes = _nodes(model)
    groups = 2 * model.options.faults
    horizon = model.network.outputs
    size, columns = tensors.left["consensus.weights"].shape[2:4]
    consensus = Consensus(
        peers=tensors.indices("consensus.peers", nodes, nodes, groups, size),
        columns=tensors.indices("consensus.columns", model.layout.readings, columns),
        weights=tensors.take("consensus.weights", nodes, groups, size, columns, horizon),
        bias=tensors.take("consensus.bias", nodes, groups, horizon),
        margin=tensors.take("consensus.margin", nodes, horizon),
    )
    _check_others("consensus.peers", consensus.peers.reshape(nodes, -1))
    if len(set(consensus.columns.tolist())) < columns or (consensus.margin < 0).any():
        raise ValueError("consensus.columns lists a column twice, or consensus.margin is negative")
    return consensus


def _correlation_edges(tensors: TensorReader, model: Model) -> CorrelationEdges:
    shape = _nodes(model), tensors.left["correlation_edges.neighbours"].shape[-1]
    edges = CorrelationEdges(
        neighbours=tensors.indices("correlation_edges.neighbours", shape[0], *shape),
        weights=tensors.take("correlation_edges.weights", *shape),
    )
    _check_others("correlation_edges.neighbours", edges.neighbours)
    if (edges.weights < 0).any() or model.options.aggregation != "sym" or model.options.architecture == "equilibrium":
        raise ValueError('correlation edges need layers with the aggregation "sym", and weights that are not negative')
    return edges


def load_quantile_heads(tensors: TensorReader, model: Model) -> QuantileHeads:
    layout = model.layout
    inputs = feature_count(layout.window, layout.clock_columns)
    weights: list[Array] = []
    biases = []
    while (name := f"band.{len(weights)}") + ".bias" in tensors.left:
        outputs = len(tensors.left[f"{name}.bias"])
        weights.append(tensors.take(f"{name}.weight", inputs, outputs))
        biases.append(tensors.take(f"{name}.bias", outputs))
        inputs = outputs
    standardisation = tensors.take("band.standardisation", 2)
    if not weights or inputs != 2 * model.network.outputs or standardisation[1] <= 0:
        raise ValueError("its band lacks two outputs for each step, or a positive deviation")
    return QuantileHeads(standardisation=standardisation, weights=tuple(weights), biases=tuple(biases))
