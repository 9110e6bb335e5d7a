"""Fits a model's input profile to the training and validation sets of its data set."""

import copy

import numpy as np

from lipcore.familiarity.feature_detector import fit_features
from lipcore.familiarity.node_detector import MIN_SNAPSHOTS, fit_nodes
from lipcore.familiarity.readings import Readings
from lipcore.graph.arrays import Array
from lipcore.graph.graph import TRAIN, VALIDATION, Graph
from lipcore.graph.splits import snapshot_split, splits_nodes
from lipcore.models.input_profile import InputProfile
from lipcore.models.matching import match
from lipcore.models.model import Model


def with_input_profile(model: Model, graph: Graph) -> Model:
    """Return a copy of a stored or imported model, with a profile of the data set that it was trained on.

    The copy keeps `Model.file`, so a loaded model keeps its bytes, its hash and its certificate. Raises `InputError` if
    the model does not accept this graph.
    """
    profiled = copy.copy(model)
    object.__setattr__(profiled, "input_profile", fit_input_profile(model, graph))
    return profiled


def fit_input_profile(model: Model, graph: Graph) -> InputProfile | None:
    """Fit the detectors that apply to this model. Return None if the training set is empty."""
    matched = match(model, graph)
    graph = matched.graph
    readings = Readings(graph, matched.columns)
    parts = _parts(model, graph)
    if not (parts == TRAIN).any():
        return None
    features = fit_features(readings, parts)
    if model.nodes is None or graph.x.ndim == 2 or splits_nodes(graph):
        return InputProfile(features)
    training = np.flatnonzero(parts[:, 0] == TRAIN)
    validation = np.flatnonzero(parts[:, 0] == VALIDATION)
    if len(training) < MIN_SNAPSHOTS:
        return InputProfile(features)
    return InputProfile(features, fit_nodes(readings, training, validation, features))


def _parts(model: Model, graph: Graph) -> Array:
    """Return the split [S, N] of each node of each snapshot."""
    if graph.x.ndim == 3:
        return snapshot_split(graph)
    labels = graph.labels
    readout = model.readout
    if model.training is not None and labels is not None and len(labels.values) == readout.rows(graph):
        return readout.to_nodes(readout.split(graph, labels, seed=model.options.seed), graph)[None]
    # An imported model was trained elsewhere, so only a split that comes with the data says which nodes it saw.
    if graph.split is None:
        return np.full((1, graph.nodes), TRAIN)
    return (graph.split if len(graph.split) == graph.nodes else graph.split[graph.graph_of_node])[None]
