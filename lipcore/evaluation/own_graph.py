"""Puts data that has no edges on the graph that a model was trained on, as a prediction does with new readings."""

from dataclasses import replace

import numpy as np

from lipcore.errors import InputError, show
from lipcore.graph.graph import Graph
from lipcore.graph.nodes import reordered
from lipcore.inference.sensors import realigned_readings
from lipcore.models.model import Model


def on_own_graph(graph: Graph, model: Model, own: Graph, warnings: list[str]) -> Graph:
    """`own` is the model's training data. Data that has edges, and a collection of graphs, stay as they are."""
    if len(graph.edges) or not len(own.edges) or max(graph.graphs, own.graphs) > 1:
        return graph
    warnings.append("The data has no edges, so it is put on the graph of the model's own data set.")
    if graph.node_ids and own.node_ids and set(graph.node_ids) != set(own.node_ids):
        readings = {name: getattr(graph, name) for name in ("x", "missing", "node_ids", "feature_names", "timestamps")}
        if (realigned := realigned_readings(model, own, readings)) is None:
            differing = sorted(set(graph.node_ids) ^ set(own.node_ids))
            raise InputError(
                f"The data has no edges, and differs from the model's graph in the node(s) {show(differing)}. Send "
                "the nodes of training, or upload the data with its edges."
            )
        warnings += realigned.warnings[:-1]
        graph = realigned.graph
    elif graph.nodes != own.nodes:
        raise InputError(
            f"The data has no edges and {graph.nodes} nodes, but the model's graph has {own.nodes}. Upload the data "
            "with its edges."
        )
    elif graph.node_ids and own.node_ids:
        graph = reordered(graph, np.array([own.position_of[node] for node in graph.node_ids]))
    return replace(graph, edges=own.edges, case=own.case)
